// A few bits for each QP or CQ, in distributed RAM: a read takes no cycle.
module hca_flags
  import hca_pkg::*;
#(
    parameter int WIDTH = 1,
    parameter int DEPTH = 2
) (
    input logic clk_i,

    input logic             write_i,
    input number_t          write_number_i,
    input logic [WIDTH-1:0] write_data_i,

    input  number_t          number_i,
    output logic [WIDTH-1:0] data_o
);
  localparam int BITS = $clog2(DEPTH);

  logic [WIDTH-1:0] flags_q[DEPTH];
  logic unused;

  assign unused = ^{write_number_i, number_i};
  assign data_o = flags_q[number_i[BITS-1:0]];

  always_ff @(posedge clk_i) begin
    if (write_i) flags_q[write_number_i[BITS-1:0]] <= write_data_i;
  end
endmodule
