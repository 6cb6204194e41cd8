// The CQE writer's ordering rule. Everything that it reports has come through hca_write_fence, which lets an item go
// only when the bus has answered every write issued before it.
// The proof follows one item, of the solver's choice, which is the only one that is 1.
module fence_proof (
    input logic clk_i, rst_i, issued_i, answer_valid_i, answer_error_i, item_i, item_valid_i, item_ready_i
);
  localparam int DEPTH = 4;

  logic was_reset_q = 1'b0;
  logic may_issue_o, item_ready_o, item_o, failed_o, item_valid_o, active_o;
  logic enters, leaves, following_q;
  logic [2:0] unanswered_q, owed_q;  // Writes: all, and those from before the followed item
  logic [2:0] uncounted, waiting;

  hca_write_fence #(.DEPTH(DEPTH)) u_dut (.*);

  assign enters    = item_valid_i && item_ready_o;
  assign leaves    = item_valid_o && item_ready_i;
  assign uncounted = u_dut.issued_q - u_dut.counted_q;
  assign waiting   = u_dut.u_items.used;

  always_ff @(posedge clk_i) begin
    was_reset_q  <= 1'b1;
    unanswered_q <= unanswered_q + 3'(issued_i) - 3'(answer_valid_i);
    if (answer_valid_i && owed_q != '0) owed_q <= owed_q - 1'b1;
    if (leaves && item_o) following_q <= 1'b0;
    if (enters && item_i) begin
      following_q <= 1'b1;
      owed_q      <= unanswered_q - 3'(answer_valid_i);
    end
    if (rst_i) {unanswered_q, owed_q, following_q} <= '0;
  end

  always_comb begin
    // Writes between the last counted one and the item at this place in the queue
    automatic logic [2:0] ahead = '0, previous = '0;
    automatic logic [3:0] entry = '0;
    automatic logic found = 1'b0;

    if (!was_reset_q) assume (rst_i);
    if (issued_i) assume (may_issue_o && !item_valid_i);
    if (item_valid_i) assume (item_ready_o);
    if (answer_valid_i) assume (unanswered_q != '0);
    if (following_q) assume (!item_i);

    if (was_reset_q && !rst_i) begin
      if (item_valid_o && item_o) assert (following_q && owed_q == '0);
      cover (leaves && item_o && unanswered_q != '0);
      cover (leaves && item_o && failed_o);
      cover (following_q && owed_q == 3'(DEPTH) && waiting == 3'(DEPTH));

      // Invariants, which make the above inductive
      assert (uncounted <= 3'(DEPTH) && waiting <= 3'(DEPTH) && unanswered_q <= uncounted);
      if (u_dut.u_item_check.waits_q) assert (item_valid_o && item_o == u_dut.u_item_check.offered_q);
      assert (unanswered_q == 3'(u_dut.issued_q - u_dut.answered_q));
      assert (u_dut.u_answers.used == 3'(u_dut.answered_q - u_dut.counted_q));
      for (int i = 0; i < DEPTH; i++) begin
        if (3'(i) < waiting) begin
          entry = u_dut.u_items.memory_q[2'(u_dut.u_items.read_q + 3'(i))];
          ahead = entry[3:1] - u_dut.counted_q;
          assert (ahead >= previous && ahead <= uncounted);
          if (entry[0]) assert (!found && owed_q == (ahead > u_dut.u_answers.used ? ahead - u_dut.u_answers.used : '0));
          found |= entry[0];
          previous = ahead;
        end
      end
      assert (found == following_q);
    end
  end
endmodule
