// RAM with one write and one read port. Data comes a cycle after `read_i` and stays until the next read.
// The low bits of an address choose the entry.
module hca_ram #(
    parameter type data_t = logic,
    parameter type address_t = logic [15:0],
    parameter int DEPTH = 2,
    parameter bit FORWARD = 0,  // A read sees the write of its own cycle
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

  (* ram_style = RAM_STYLE *) logic [$bits(data_t)-1:0] memory_q[DEPTH];
  logic unused;

  if (RAM_STYLE != "block" && RAM_STYLE != "ultra" && RAM_STYLE != "distributed" && RAM_STYLE != "auto") begin : g_bad_style
    $fatal(1, "RAM_STYLE must be block, ultra, distributed or auto");
  end

  assign unused = ^{write_address_i, read_address_i};

  always_ff @(posedge clk_i) begin
    if (read_i) begin
      if (FORWARD && write_i && write_address_i[BITS-1:0] == read_address_i[BITS-1:0]) read_data_o <= write_data_i;
      else read_data_o <= memory_q[read_address_i[BITS-1:0]];
    end
    if (write_i) memory_q[write_address_i[BITS-1:0]] <= write_data_i;
  end
endmodule
