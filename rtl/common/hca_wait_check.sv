// Something may be kept waiting for at most so many cycles in a row. Like every checker, it drives nothing.
module hca_wait_check #(
    parameter int MOST = 1
) (
    input logic clk_i,
    input logic rst_i,

    input logic waits_i
);
  int waited_q;

  always_ff @(posedge clk_i) begin
    if (rst_i || !waits_i) waited_q <= 0;
    else begin
      waited_q <= waited_q + 1;
      assert (waited_q < MOST) else $error("a wait has lasted more than %0d cycles", MOST);
    end
  end
endmodule
