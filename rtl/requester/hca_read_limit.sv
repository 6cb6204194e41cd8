// Counts the READs and atomics that the adapter has outstanding over all QPs, and says when they reach the limit.
//
// A peer that has died must not keep the others' QPs waiting. So while the limit is reached, time is cut into
// periods, and a QP that has made no progress in this one or the last is not counted until it makes some.
module hca_read_limit
  import hca_layout_pkg::*, hca_pkg::*, hca_requester_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input logic        wipe_i,
    input number_t     wipe_qpn_i,
    input read_limit_t limit_i,

    input read_news_e news_i,  // At most every second cycle
    input number_t    qpn_i,

    output logic full_o,
    output logic active_o
);
  typedef logic [$clog2(NUM_QPS)+$bits(reads_t)-1:0] total_t;
  typedef logic [7:0] period_t;

  typedef struct packed {
    period_t period;  // Of its last news
    reads_t  reads;
  } tally_t;

  read_news_e reading_q, updating_q;
  number_t reading_qpn_q, updating_qpn_q;
  tally_t tally;
  reads_t reads, added_q, from_this_q, from_last_q;
  total_t this_q, last_q;  // The READs of the QPs whose last news came in this period, and in the last
  period_t period_q;
  logic [23:0] cycles_q;
  logic updates, sums_q, period_ends, unused;

  assign updates     = updating_q != READS_SAME;
  assign period_ends = cycles_q[23:8] >= limit_i.period && full_o && !updates && !sums_q;
  assign active_o    = full_o || reading_q != READS_SAME || updates || sums_q;
  assign unused      = ^limit_i;

  always_comb begin
    unique case (updating_q)
      READS_SENT: reads = tally.reads + 1'b1;
      READS_ANSWERED: reads = tally.reads - 1'b1;
      READS_PROGRESSED: reads = tally.reads;
      READS_CLEARED, READS_SAME: reads = '0;  // The second is for a wipe
      default: reads = '0;
    endcase
  end

  hca_state_ram #(.data_t(tally_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_tallies (
      .clk_i, .write_i(updates || wipe_i), .write_address_i(wipe_i ? wipe_qpn_i : updating_qpn_q),
      .write_data_i(tally_t'{period: period_q, reads: reads}),
      .read_i(news_i != READS_SAME), .read_address_i(qpn_i), .read_data_o(tally)
  );

  // Periods wrap, so a QP that was silent for very long can take away what it has not added.
  function automatic total_t less(total_t total, reads_t taken);
    return total > total_t'(taken) ? total - total_t'(taken) : '0;
  endfunction

  always_ff @(posedge clk_i) begin
    reading_q  <= rst_i ? READS_SAME : news_i;
    updating_q <= rst_i ? READS_SAME : reading_q;
    sums_q     <= updates && !rst_i;
    if (news_i != READS_SAME) reading_qpn_q <= qpn_i;
    if (reading_q != READS_SAME) updating_qpn_q <= reading_qpn_q;
    if (updates) begin
      added_q     <= reads;
      from_this_q <= tally.period == period_q ? tally.reads : '0;
      from_last_q <= tally.period == period_q - 1'b1 ? tally.reads : '0;
    end

    if (rst_i) {this_q, last_q, period_q} <= '0;
    else if (sums_q) {this_q, last_q} <= {less(this_q, from_this_q) + total_t'(added_q), less(last_q, from_last_q)};
    else if (period_ends) {this_q, last_q, period_q} <= {total_t'(0), this_q, period_q + 1'b1};

    if (rst_i || period_ends) cycles_q <= '0;
    else if (full_o) cycles_q <= cycles_q + 1'b1;
    full_o <= !rst_i && limit_i.reads != '0 && 32'(this_q) + 32'(last_q) >= 32'(limit_i.reads);
  end

  // ---- Promises

  hca_read_limit_check #(.NUM_QPS(NUM_QPS)) u_check (.news_i(updating_q), .qpn_i(updating_qpn_q), .period_ends_i(period_ends), .full_i(full_o), .*);

  always_ff @(posedge clk_i) begin
    if (updating_q == READS_ANSWERED) assert (rst_i || tally.reads != '0) else $error("a READ was answered that was not sent");
  end
endmodule
