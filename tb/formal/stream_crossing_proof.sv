// hca_stream_crossing hands out what it was given, once, in order and soon, and nothing from before a reset. Its
// hca_count_crossings change one bit at a time while the other side listens, so a bit that settles late does no harm.
module stream_crossing_proof (
    input logic step_i, in_clk_i, data_i, valid_i, out_clk_i, ready_i, follow_i,
    input hca_shell_pkg::reset_t in_reset_i, out_reset_i
);
  localparam int DEPTH = 2, LATENCY = 4;

  logic data_o, valid_o, ready_o, kept, forgets;

  reset_rules u_rules (.step_i, .clocks_i({out_clk_i, in_clk_i}), .resets_i({out_reset_i, in_reset_i}), .kept_o(kept));

  hca_stream_crossing #(.data_t(logic), .DEPTH(DEPTH)) u_dut (.*);

  // The solver chooses which entry to follow, so what holds for it holds for all.
  logic [2:0] count_q, starved_q;
  logic [1:0] ahead_q, written_q, read_q;
  logic in_ran_q = 1'b0, out_ran_q = 1'b0;
  logic follows_q, followed_q, enters, leaves;

  assign forgets = in_clk_i && in_reset_i.clear;
  assign enters  = in_clk_i && valid_i && ready_o && !in_reset_i.hold;
  assign leaves  = out_clk_i && valid_o && ready_i && !out_reset_i.hold;

  always_ff @(posedge step_i) begin
    count_q <= forgets ? '0 : count_q + 3'(enters) - 3'(leaves);
    if (forgets) follows_q <= 1'b0;
    else if (!follows_q) {follows_q, followed_q, ahead_q} <= {enters && follow_i, data_i, 2'(count_q) - 2'(leaves)};
    else if (leaves) {follows_q, ahead_q} <= {ahead_q != '0, ahead_q - 1'b1};
    starved_q <= out_reset_i.hold || valid_o || count_q == '0 ? '0 : starved_q + 3'(out_clk_i);
    in_ran_q  <= !in_reset_i.hold;
    out_ran_q <= !out_reset_i.hold;
    written_q <= u_dut.u_written.gray_q;
    read_q    <= u_dut.u_read.gray_q;
  end

  function automatic logic one_at_most(logic [1:0] changes);
    return (changes & (changes - 1'b1)) == '0;
  endfunction

  always_comb begin
    assume (kept);
    if (in_ran_q) assert (one_at_most(read_q ^ u_dut.u_read.gray_q));
    if (out_ran_q) assert (one_at_most(written_q ^ u_dut.u_written.gray_q));
    if (!out_reset_i.hold) begin
      assert (count_q <= 3'(DEPTH + 1) && starved_q <= 3'(LATENCY));
      if (valid_o) assert (count_q != '0);
      if (valid_o && follows_q && ahead_q == '0) assert (data_o == followed_q);
      cover (count_q == 3'(DEPTH + 1));
      cover (leaves && follows_q && ahead_q == '0);
    end
  end
endmodule
