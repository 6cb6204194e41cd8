// Joins the resets of two clocks. A reset of either, of any length, holds both sides for at least four of their
// cycles. A side clears only while the other is held, and neither runs again before both have cleared.
// While one clock stands still, a reset holds the other side until it is back.
module hca_reset_crossing
  import hca_shell_pkg::*;
(
    input  logic   a_clk_i,
    input  logic   a_rst_i,
    output reset_t a_reset_o,

    input  logic   b_clk_i,
    input  logic   b_rst_i,
    input  logic   b_busy_i,  // Side a's reset must wait: after this cycle, side b is in the middle of something
    output reset_t b_reset_o
);
  logic a_request, a_grant, b_request, b_grant;

  hca_reset_handshake u_a (
      .clk_i(a_clk_i), .rst_i(a_rst_i), .busy_i(1'b0), .reset_o(a_reset_o),
      .request_o(a_request), .grant_i(b_grant), .request_i(b_request), .grant_o(a_grant)
  );

  hca_reset_handshake u_b (
      .clk_i(b_clk_i), .rst_i(b_rst_i), .busy_i(b_busy_i), .reset_o(b_reset_o),
      .request_o(b_request), .grant_i(a_grant), .request_i(a_request), .grant_o(b_grant)
  );
endmodule
