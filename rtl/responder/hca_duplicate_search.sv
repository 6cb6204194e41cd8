// Finds the READ or atomic that a duplicate, or a purged response, belongs to, newest first, and says where its
// response is to go on. A duplicate that is no longer on record is dropped. So is a duplicate READ that does not keep to
// the original's key, bytes and PSNs. A duplicate atomic has no length, and gets the saved result whatever it says.
module hca_duplicate_search
  import hca_roce_pkg::*, hca_pkg::*, hca_responder_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    // These stand from the start to the end
    input logic       start_i,
    input reply_t     reply_i,
    input logic [2:0] mtu_i,
    input slot_t      next_i,
    input reads_t     recorded_i,
    input slots_t     due_i,

    output logic        read_o,
    output slot_t       slot_o,
    input  read_entry_t entry_i,  // Two cycles later

    output logic         ends_o,
    output logic         admitted_o,  // With ends_o: the entry in slot_o is due
    output logic         rewinds_o,  // And takes cursor_o
    output read_cursor_t cursor_o
);
  typedef enum logic [2:0] {IDLE, FETCH, ARRIVE, MEASURE, MATCH, BOUND, DECIDE, MISSED} step_e;

  step_e state_q, state_d;
  reads_t searched_q;
  psn_t ordinal_q, last_q, asked_last_q, reached_q;
  length_t beyond_q, skipped_q;
  logic [63:0] offset_q;
  logic purged, same_kind_q, same_key_q, starts_inside_q, fits_q, behind_q, unused;

  assign purged     = is_purged(reply_i.kind);
  assign read_o     = state_q == FETCH;
  assign ends_o     = state_q inside {DECIDE, MISSED};
  assign admitted_o = state_q == DECIDE && (purged || fits_q);
  assign unused     = ^{reply_i, entry_i};

  // A purged response that is due anyway changes nothing.
  assign rewinds_o = admitted_o && (!purged || !due_i[slot_o] || behind_q);

  always_comb begin
    unique case (state_q)
      IDLE: state_d = start_i ? FETCH : IDLE;
      FETCH: state_d = ARRIVE;
      ARRIVE: state_d = MEASURE;
      MEASURE: state_d = MATCH;
      MATCH: state_d = same_kind_q && ordinal_q <= last_q ? BOUND : searched_q == recorded_i ? MISSED : FETCH;
      BOUND: state_d = DECIDE;
      DECIDE, MISSED: state_d = IDLE;
    endcase
  end

  always_ff @(posedge clk_i) begin
    state_q <= rst_i ? IDLE : state_d;
    if (state_d == FETCH) begin
      slot_o     <= (state_q == IDLE ? next_i : slot_o) - 1'b1;
      searched_q <= state_q == IDLE ? reads_t'(1) : searched_q + 1'b1;
    end
    if (state_q == MEASURE) begin
      same_kind_q  <= purged || entry_i.atomic == (reply_i.kind == REPLY_ATOMIC_AGAIN);
      same_key_q   <= entry_i.atomic || reply_i.key == entry_i.key;
      ordinal_q    <= reply_i.psn - entry_i.psn;
      last_q       <= last_packet(entry_i.length, mtu_i);
      asked_last_q <= last_packet(reply_i.length, mtu_i);
      offset_q     <= entry_i.atomic ? '0 : reply_i.operand - entry_i.operand;
    end
    if (state_q == MATCH) begin
      starts_inside_q <= offset_q <= 64'(entry_i.length);
      beyond_q        <= entry_i.length - length_t'(offset_q);
      reached_q       <= ordinal_q + asked_last_q;
      skipped_q       <= packet_offset(ordinal_q, mtu_i);
      behind_q        <= ordinal_q < entry_i.cursor.ordinal;
    end
    if (state_q == BOUND) begin
      fits_q <= same_key_q && starts_inside_q && reply_i.length <= beyond_q && reached_q <= last_q;
      cursor_o <= '{
          starts: !purged || ordinal_q == '0, ordinal: ordinal_q, offset: purged ? skipped_q : length_t'(offset_q),
          rest: purged ? entry_i.length - skipped_q : reply_i.length
      };
    end
  end
endmodule
