// A counter that another clock can read. It crosses in Gray code, so what is read is a value that it has had.
module hca_count_crossing
  import hca_shell_pkg::*;
#(
    parameter int WIDTH = 2
) (
    input  logic             in_clk_i,
    input  reset_t           in_reset_i,
    input  logic             step_i,
    output logic [WIDTH-1:0] in_count_o,

    input  logic             out_clk_i,
    input  logic             out_hold_i,
    output logic [WIDTH-1:0] out_count_o
);
  logic [WIDTH-1:0] next, gray_q, gray;

  assign next = in_count_o + 1'b1;

  always_ff @(posedge in_clk_i) begin
    if (in_reset_i.hold) in_count_o <= '0;
    else if (step_i) in_count_o <= next;

    if (in_reset_i.clear) gray_q <= '0;
    else if (step_i && !in_reset_i.hold) gray_q <= next ^ (next >> 1);
  end

  hca_synchronizer #(.WIDTH(WIDTH)) u_gray (.clk_i(out_clk_i), .rst_i(out_hold_i), .levels_i(gray_q), .levels_o(gray));

  always_ff @(posedge out_clk_i) begin
    for (int i = 0; i < WIDTH; i++) out_count_o[i] <= !out_hold_i && ^(gray >> i);
  end
endmodule
