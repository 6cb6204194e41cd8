// Holds the segmenter to the limits of docs/sending.md that decide only when a packet goes: the share, the read limit, the
// turn and the rate. A packet that is sent must be within them all, and a QP that is parked must be at the one that is named.
module hca_pacing_check
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int TURN_BYTES = 1,
    parameter int BULK_TURN_BYTES = 1,
    parameter int FRESH_TURN_BYTES = 1,
    parameter int ACK_INTERVAL = 1
) (
    input logic clk_i,
    input logic rst_i,

    input logic  begins_i,  // A batch
    input lane_e lane_i,

    input logic  checks_i,
    input logic  pressed_i,  // Another QP waits, behind a backlog
    input pace_t pace_i,

    input logic      plans_i,
    input share_e    share_i,
    input logic      reads_full_i,
    input progress_t progress_i,

    // The plan, as it is emitted
    input logic   emits_i,
    input logic   sends_i,
    input logic   for_share_i,
    input logic   for_reads_i,
    input logic   for_rate_i,
    input logic   for_turn_i,
    input index_t index_i,
    input psn_t   psn_i,
    input int     ordinal_i,
    input int     mtu_i,
    input int     length_i,
    input longint message_bytes_i,
    input logic   reliable_i,
    input logic   fetches_i,  // It needs a response of its own
    input logic   asks_i,
    input logic   must_ask_i  // It ends its message or the window, or asks for data
);
  lane_e lane_q;
  pace_t pace_q;
  int spent_q, turn_q, share_q;
  logic first_q, asked_q, reads_full_q, unused;

  assign unused = ^{progress_i, pace_q};

  task automatic check_plan();
    logic is_new = signed'(psn_t'(psn_i - progress_i.sent_psn)) >= 0;
    logic at_share = reliable_i && is_new && ordinal_i == 0 && share_q != 0 && int'(index_t'(index_i - progress_i.head)) >= share_q;
    logic at_reads = fetches_i && is_new && reads_full_q && !(first_q && lane_q == LANE_READ);
    logic at_turn = spent_q >= turn_q || (turn_q == FRESH_TURN_BYTES && message_bytes_i > longint'(turn_q) && !fetches_i);
    logic may_pause = pace_q.limited || pace_q.closed || spent_q + mtu_i >= turn_q || (ordinal_i + 1) % ACK_INTERVAL == 0;
    assert (sends_i ? !at_share : !for_share_i || at_share) else $error("a QP was held to another share than %0d", share_q);
    assert (sends_i ? !at_reads : !for_reads_i || at_reads) else $error("a READ passed the limit, or waited without need");
    assert (sends_i ? !(asked_q && pace_q.closed) : !for_rate_i || pace_q.closed) else $error("a closed QP sent, or an open one waited");
    assert (sends_i ? !(asked_q && at_turn) : !for_turn_i || at_turn) else $error("a turn of %0d bytes is misjudged after %0d", turn_q, spent_q);
    assert (asked_q || !(for_rate_i || for_turn_i)) else $error("a QP paused without having asked for an ACK");
    assert (!sends_i || asks_i == (must_ask_i || may_pause)) else $error("a packet asks for an ACK without need, or fails to");
  endtask

  always_ff @(posedge clk_i) begin
    if (checks_i) begin
      pace_q <= pace_i;
      turn_q <= !pressed_i ? TURN_BYTES : lane_q == LANE_BULK ? BULK_TURN_BYTES : FRESH_TURN_BYTES;
    end
    if (plans_i) begin
      reads_full_q <= reads_full_i;
      share_q      <= share_i == SHARE_WINDOW ? 0 : share_i == SHARE_REDUCED ? REDUCED_SHARE : LEAST_SHARE;
    end
    if (emits_i && !rst_i) begin
      check_plan();
      if (sends_i) {spent_q, asked_q, first_q} <= {spent_q + length_i, asks_i, 1'b0};
    end
    if (begins_i) {lane_q, spent_q, asked_q, first_q} <= {lane_i, 32'd0, 2'b11};
  end
endmodule
