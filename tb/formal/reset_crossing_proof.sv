// hca_reset_crossing keeps its header's promises, for any two clocks and any resets.
module reset_crossing_proof (
    input logic step_i, a_clk_i, a_rst_i, b_clk_i, b_rst_i, b_busy_i
);
  hca_shell_pkg::reset_t a_reset_o, b_reset_o;
  logic [3:0] a_held_q = '0, b_held_q = '0;  // A bit for each edge in this hold
  logic was_busy_q = 1'b0;
  logic kept;

  hca_reset_crossing u_dut (.*);

  reset_rules u_rules (.step_i, .clocks_i({b_clk_i, a_clk_i}), .resets_i({b_reset_o, a_reset_o}), .kept_o(kept));

  always_ff @(posedge a_clk_i) a_held_q <= a_reset_o.hold ? {a_held_q[2:0], 1'b1} : '0;

  always_ff @(posedge b_clk_i) begin
    b_held_q   <= b_reset_o.hold ? {b_held_q[2:0], 1'b1} : '0;
    was_busy_q <= b_busy_i && !b_reset_o.hold;
  end

  always_comb begin
    assert (kept);
    if (a_rst_i || !(a_held_q inside {'0, '1})) assert (a_reset_o.hold);
    if (b_rst_i || !(b_held_q inside {'0, '1})) assert (b_reset_o.hold);
    if (was_busy_q && !b_rst_i) assert (!b_reset_o.hold);
    cover (!a_reset_o.hold && !b_reset_o.hold);
  end
endmodule
