// After each `first_i`, at least so many cycles pass without a `then_i`.
module hca_gap_check #(
    parameter int LEAST = 1
) (
    input logic clk_i,
    input logic rst_i,

    input logic first_i,
    input logic then_i
);
  int left_q;

  always_ff @(posedge clk_i) begin
    if (left_q != 0) begin
      left_q <= left_q - 1;
      assert (rst_i || !then_i) else $error("a gap of %0d cycles was cut short by %0d", LEAST, left_q);
    end
    if (rst_i || first_i) left_q <= rst_i ? 0 : LEAST;
  end
endmodule
