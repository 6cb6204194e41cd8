// Finds the READ or atomic that a duplicate, or a purged response, belongs to, and says where its response is to go on.
// A duplicate that is no longer in the history is dropped. So is a duplicate READ that does not keep to the original's
// key, bytes and PSNs. A duplicate atomic has no length, and gets the saved result whatever it says.
//
//   SCAN     a slot each cycle, newest first, for one that does not start after the duplicate
//   FETCH    that slot again, and let it ARRIVE
//   MEASURE  the PSNs
//   UNCOVER  the original's address, and LOCATE the duplicate's from there
//   COMPARE  the starts, BOUND the ends, and DECIDE
module hca_duplicate_search
  import hca_roce_pkg::*, hca_pkg::*, hca_replier_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    // These stand from the start to the end
    input logic       start_i,
    input reply_t     reply_i,
    input logic [2:0] mtu_i,
    input slot_t      next_i,
    input reads_t     recorded_i,

    output logic     read_o,
    output slot_t    slot_o,
    input  history_t history_i,  // Two cycles later

    output logic         ends_o,
    output logic         admitted_o,  // With ends_o: slot_o is due. The rest stands until the next start
    output logic [63:0]  operand_o,  // The original's
    output read_cursor_t cursor_o
);
  localparam int LAG = 3;  // Cycles from a read to its comparison's result

  typedef enum logic [3:0] {IDLE, SCAN, FETCH, ARRIVE, MEASURE, UNCOVER, LOCATE, COMPARE, BOUND, DECIDE} step_e;

  step_e state_q, state_d;
  reads_t left_q;  // Slots to be compared
  psn_t ordinal_q, last_q, asked_last_q, reached_q;
  length_t length_q, beyond_q, skipped_q;
  logic [63:31] upper_q;
  logic [32:0] start_q;
  logic [31:0] offset_q;
  logic [LAG-1:0] scanned_q;
  logic purged, compared, starts_before_q, same_kind_q, starts_inside_q, fits_q, unused;

  assign purged     = is_purged(reply_i.kind);
  assign compared   = state_q == SCAN && scanned_q[LAG-1];
  assign read_o     = state_q inside {SCAN, FETCH};
  assign ends_o     = state_q == DECIDE;
  assign admitted_o = fits_q;
  assign operand_o  = history_i.atomic ? 64'(history_i.digest) : {upper_q, start_q[30:0]};
  assign unused     = ^reply_i;

  always_comb begin
    unique case (state_q)
      IDLE: state_d = start_i ? SCAN : IDLE;
      SCAN: state_d = !compared ? SCAN : starts_before_q ? FETCH : left_q == reads_t'(1) ? DECIDE : SCAN;
      FETCH: state_d = ARRIVE;
      ARRIVE: state_d = MEASURE;
      MEASURE: state_d = UNCOVER;
      UNCOVER: state_d = LOCATE;
      LOCATE: state_d = COMPARE;
      COMPARE: state_d = BOUND;
      BOUND: state_d = DECIDE;
      DECIDE: state_d = IDLE;
      default: state_d = IDLE;
    endcase
  end

  always_ff @(posedge clk_i) begin
    state_q <= rst_i ? IDLE : state_d;
    if (start_i) begin
      slot_o    <= next_i - 1'b1;
      left_q    <= recorded_i;
      scanned_q <= '0;
      fits_q    <= 1'b0;
    end else if (state_q == SCAN) begin
      slot_o          <= state_d == FETCH ? slot_o + slot_t'(LAG) : slot_o - 1'b1;
      left_q          <= left_q - reads_t'(compared);
      scanned_q       <= {scanned_q[LAG-2:0], 1'b1};
      starts_before_q <= !psn_before(reply_i.psn, history_i.psn);
    end else if (state_q == MEASURE) begin
      same_kind_q <= purged || history_i.atomic == (reply_i.kind == REPLY_ATOMIC_AGAIN);
      ordinal_q   <= reply_i.psn - history_i.psn;
      length_q    <= length_of(history_i);
      upper_q     <= reply_i.operand[63:31] - 33'(reply_i.operand[31] != history_i.digest.odd);
    end else if (state_q == UNCOVER) begin
      start_q      <= history_i.atomic ? '0 : history_i.digest.start ^ cover_of(reply_i.key, upper_q);
      last_q       <= last_packet(length_q, mtu_i);
      asked_last_q <= last_packet(reply_i.length, mtu_i);
    end else if (state_q == LOCATE) begin
      offset_q <= history_i.atomic ? '0 : reply_i.operand[31:0] - {upper_q[31], start_q[30:0]};
    end else if (state_q == COMPARE) begin
      starts_inside_q <= start_q[32:31] == '0 && offset_q <= 32'(length_q);
      beyond_q        <= length_q - length_t'(offset_q);
      reached_q       <= ordinal_q + asked_last_q;
      skipped_q       <= packet_offset(ordinal_q, mtu_i);
    end else if (state_q == BOUND) begin
      fits_q <= same_kind_q && starts_inside_q && reply_i.length <= beyond_q && reached_q <= last_q;
      cursor_o <= '{
          starts: !purged || ordinal_q == '0, ordinal: ordinal_q, offset: purged ? skipped_q : length_t'(offset_q),
          rest: purged ? length_q - skipped_q : reply_i.length
      };
    end
  end
endmodule
