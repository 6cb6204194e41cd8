// hca_reset_crossing keeps its header's promises, for any two clocks and any resets.
module reset_crossing_proof (
    input logic step_i, a_clk_i, a_rst_i, b_clk_i, b_rst_i, b_busy_i
);
  hca_shell_pkg::reset_t a_reset_o, b_reset_o;
  logic [1:0] ticks, holds, clears;
  logic was_busy_q = 1'b0;

  hca_reset_crossing u_dut (.*);

  assign ticks  = {b_clk_i, a_clk_i};
  assign holds  = {b_reset_o.hold, a_reset_o.hold};
  assign clears = {b_reset_o.clear, a_reset_o.clear};

  for (genvar side = 0; side < 2; side++) begin : g_side
    logic [3:0] held_q = '0;  // A bit for each of its edges in this hold
    logic [1:0] cleared_q = '0;  // Who has cleared during it

    always_ff @(posedge step_i) begin
      if (ticks[side]) held_q <= holds[side] ? {held_q[2:0], 1'b1} : '0;
      cleared_q <= ticks[side] && !holds[side] ? '0 : cleared_q | (ticks & clears & {2{held_q[0] || ticks[side]}});
    end

    always_comb begin
      if (clears[side]) assert (holds == '1);
      if (held_q[0] && !holds[side]) assert (held_q == '1 && cleared_q == '1);
      cover (held_q[0] && holds == '0);
    end
  end

  always_ff @(posedge b_clk_i) was_busy_q <= b_busy_i && !b_reset_o.hold;

  always_comb begin
    assume (step_i);
    if (a_rst_i) assert (a_reset_o.hold);
    if (b_rst_i) assert (b_reset_o.hold);
    else if (was_busy_q) assert (!b_reset_o.hold);
  end
endmodule
