// A table of state for a pipeline: a block RAM with a register behind it, and forwarding. Two cycles after `read_i`,
// `read_data_o` shows that entry, until the next read takes its place. What it shows is never stale: a write is seen
// in the next cycle, whether it came with the read, after it, or while the entry is shown. A read may start every cycle.
module hca_state_ram #(
    parameter type data_t = logic,
    parameter type address_t = logic [15:0],  // Its low bits choose the entry
    parameter int DEPTH = 2,
    parameter bit FORWARD = 1,  // Without it, the entry is as it was before the read's cycle: enough for settings
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,

    input logic     write_i,
    input address_t write_address_i,
    input data_t    write_data_i,

    input  logic     read_i,
    input  address_t read_address_i,
    output data_t    read_data_o
);
  localparam int BITS = $clog2(DEPTH);

  data_t stored, missed_data_q;
  logic [BITS-1:0] asked_q, shown_q;
  logic arrives_q, missed_q;

  hca_ram #(.data_t(data_t), .address_t(address_t), .DEPTH(DEPTH), .RAM_STYLE(RAM_STYLE)) u_memory (.read_data_o(stored), .*);

  always_ff @(posedge clk_i) begin
    if (FORWARD && write_i && write_address_i[BITS-1:0] == (arrives_q ? asked_q : shown_q)) read_data_o <= write_data_i;
    else if (arrives_q) read_data_o <= FORWARD && missed_q ? missed_data_q : stored;

    if (arrives_q) shown_q <= asked_q;
    arrives_q <= read_i;
    if (read_i) begin
      asked_q  <= read_address_i[BITS-1:0];
      missed_q <= write_i && write_address_i[BITS-1:0] == read_address_i[BITS-1:0];
      if (FORWARD && write_i) missed_data_q <= write_data_i;
    end
  end
endmodule
