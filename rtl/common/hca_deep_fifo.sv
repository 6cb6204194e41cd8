// A long queue in block RAM. An entry can leave two cycles after it came. SLACK and FULL are as in hca_fifo.
module hca_deep_fifo #(
    parameter type data_t = logic,
    parameter int DEPTH = 2,  // A power of two
    parameter int SLACK = 0,
    parameter int FULL = DEPTH - SLACK,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  data_t data_i,
    input  logic  valid_i,
    output logic  ready_o,

    output data_t data_o,
    output logic  valid_o,
    input  logic  ready_i
);
  localparam int BITS = $clog2(DEPTH);
  typedef logic [BITS:0] pointer_t;

  pointer_t write_q, read_q, used;
  logic read;

  assign used    = write_q - read_q;
  assign ready_o = used < pointer_t'(DEPTH - SLACK);
  assign read    = used != '0 && (!valid_o || ready_i);

  hca_ram #(.data_t(data_t), .address_t(pointer_t), .DEPTH(DEPTH), .RAM_STYLE(RAM_STYLE)) u_memory (
      .clk_i, .write_i(valid_i), .write_address_i(write_q), .write_data_i(data_i),
      .read_i(read), .read_address_i(read_q), .read_data_o(data_o)
  );

  always_ff @(posedge clk_i) begin
    if (valid_i) write_q <= write_q + 1'b1;
    if (read) read_q <= read_q + 1'b1;
    valid_o <= read || (valid_o && !ready_i);
    if (rst_i) begin
      write_q <= '0;
      read_q  <= '0;
      valid_o <= 1'b0;
    end else begin
      full: cover (int'(used) + int'(valid_o) >= FULL);
      empty: cover (used == '0 && valid_o && ready_i && !valid_i);
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (valid_i) assert (rst_i || !used[BITS]) else $error("an entry came to a full queue");
  end
endmodule
