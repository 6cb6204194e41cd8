// hca_stream_crossing hands out what it was given, once, in order and soon, and nothing from before a reset. Its
// hca_count_crossings change one bit at a time while the other side listens, so a bit that settles late does no harm.
module stream_crossing_proof (
    input logic in_clk_i, in_rst_i, data_i, valid_i, out_clk_i, out_rst_i, ready_i, follow_i, step_i
);
  localparam int DEPTH = 4, LATENCY = 4;

  hca_shell_pkg::reset_t in_reset_i, out_reset_i;
  logic data_o, valid_o, ready_o;

  hca_reset_crossing u_reset (
      .a_clk_i(in_clk_i), .a_rst_i(in_rst_i), .a_reset_o(in_reset_i),
      .b_clk_i(out_clk_i), .b_rst_i(out_rst_i), .b_busy_i(1'b0), .b_reset_o(out_reset_i)
  );

  hca_stream_crossing #(.data_t(logic), .DEPTH(DEPTH)) u_dut (.*);

  // The solver chooses which entry to follow, so what holds for it holds for all.
  logic [2:0] count_q, ahead_q, starved_q, written_q, read_q;
  logic follows_q, followed_q, enters, leaves;

  assign enters = in_clk_i && valid_i && ready_o && !in_reset_i.hold;
  assign leaves = out_clk_i && valid_o && ready_i && !out_reset_i.hold;

  always_ff @(posedge step_i) begin
    count_q <= in_reset_i.clear ? '0 : count_q + 3'(enters) - 3'(leaves);
    if (in_reset_i.clear) follows_q <= 1'b0;
    else if (!follows_q) {follows_q, followed_q, ahead_q} <= {enters && follow_i, data_i, count_q - 3'(leaves)};
    else if (leaves) {follows_q, ahead_q} <= {ahead_q != '0, ahead_q - 1'b1};
    starved_q <= out_reset_i.hold || valid_o || count_q == '0 ? '0 : starved_q + 3'(out_clk_i);
    written_q <= u_dut.u_written.gray_q;
    read_q    <= u_dut.u_read.gray_q;
  end

  function automatic logic one_at_most(logic [2:0] changes);
    return (changes & (changes - 1'b1)) == '0;
  endfunction

  always_comb begin
    assume (step_i);
    if (!in_reset_i.hold) assert (one_at_most(read_q ^ u_dut.u_read.gray_q));
    if (!out_reset_i.hold) begin
      assert (one_at_most(written_q ^ u_dut.u_written.gray_q));
      assert (count_q <= 3'(DEPTH + 1) && starved_q <= 3'(LATENCY));
      if (valid_o) assert (count_q != '0);
      if (valid_o && follows_q && ahead_q == '0) assert (data_o == followed_q);
      cover (count_q == 3'(DEPTH + 1));
      cover (leaves && follows_q && ahead_q == '0);
    end
  end
endmodule
