// Counts the outstanding READs again, with periods that never wrap, and holds `full_i` and the periods to that count.
module hca_read_limit_check
  import hca_layout_pkg::*, hca_pkg::*, hca_requester_pkg::*;
#(
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic        wipe_i,
    input number_t     wipe_qpn_i,
    input read_limit_t limit_i,

    input read_news_e news_i,  // In the cycle before it is summed
    input number_t    qpn_i,

    input logic period_ends_i,
    input logic full_i
);
  localparam int PERIODS = 256;  // That the adapter can tell apart
  typedef logic [$clog2(NUM_QPS)-1:0] slot_t;

  int reads_q[NUM_QPS], heard_q[NUM_QPS];
  int period_q, cycles_q, recent_q, counted_q;  // The last two are the READs of the QPs heard of in this period, and in the last too
  read_news_e news_q;
  slot_t slot_q;
  logic full_q, aliased_q, unused;

  assign unused = ^{wipe_qpn_i, qpn_i, limit_i};

  always_ff @(posedge clk_i) begin
    if (wipe_i) reads_q[slot_t'(wipe_qpn_i)] <= 0;
    news_q <= rst_i ? READS_SAME : news_i;
    if (news_i != READS_SAME) slot_q <= slot_t'(qpn_i);

    if (rst_i) {period_q, cycles_q, recent_q, counted_q, full_q, aliased_q} <= '0;
    else if (news_q != READS_SAME || counted_q != 0 || full_q || full_i) begin
      if (news_q != READS_SAME) begin
        automatic int had = reads_q[slot_q], age = period_q - heard_q[slot_q];
        automatic int has = news_q == READS_CLEARED ? 0 : had + int'(news_q == READS_SENT) - int'(news_q == READS_ANSWERED);
        reads_q[slot_q] <= has;
        heard_q[slot_q] <= period_q;
        recent_q        <= recent_q + has - (age < 1 ? had : 0);
        counted_q       <= counted_q + has - (age < 2 ? had : 0);
        if (had != 0 && age >= PERIODS) aliased_q <= 1'b1;
      end else if (period_ends_i) {period_q, recent_q, counted_q} <= {period_q + 1, 32'd0, recent_q};

      cycles_q <= period_ends_i ? 0 : cycles_q + int'(full_i);
      full_q   <= limit_i.reads != '0 && counted_q >= int'(limit_i.reads);
      assert (aliased_q || full_i == full_q) else $error("%0d READs count, and the limit of %0d is misjudged", counted_q, limit_i.reads);
      assert (period_ends_i == (full_i && cycles_q >= 256 * int'(limit_i.period) && news_i == READS_SAME && news_q == READS_SAME))
      else $error("a period is misjudged after %0d cycles at the limit", cycles_q);
    end
  end
endmodule
