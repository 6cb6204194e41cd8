// Sends what the responder owes, in request order: READ responses, atomic results, and behind them one ACK or NAK.
// The last MAX_READS READs and atomics of each QP stay on record for duplicates. QPs take turns, a packet each.
// It always takes its input, however long the wire is busy: an ACK that has not left is replaced by the next.
//
// An operation has its QP read for two cycles and updated in two more, while the next is read. Taking a reply is one,
// and a turn is another. A turn of a READ of several packets takes five cycles, because it waits for the entry.
module hca_replier
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_responder_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t control_i,
    input  logic     control_valid_i,
    output logic     control_ready_o,

    // Replies that have waited for memory, and those that need not
    input  reply_t  late_i,
    input  number_t late_qpn_i,
    input  logic    late_valid_i,
    output logic    late_ready_o,
    input  reply_t  early_i,
    input  number_t early_qpn_i,
    input  logic    early_valid_i,
    output logic    early_ready_o,

    output number_t answered_qpn_o,
    output reads_t  answered_o,
    output logic    answered_valid_o,

    output tx_request_t tx_request_o,
    output logic        tx_request_valid_o,
    input  logic        tx_request_ready_i,

    output logic active_o
);
  typedef logic [$clog2(NUM_QPS*MAX_READS)-1:0] address_t;
  localparam int QUEUED = 4;  // Packets between a turn and the gather stage

  typedef struct packed {
    logic       in_reset;
    logic [2:0] mtu;
    number_t    pd;
  } setting_t;

  typedef struct packed {
    logic        closed;  // The QP has failed: no new reply but a fatal NAK is taken
    logic        ack_due;
    logic [7:0]  syndrome;
    psn_t        psn;
    logic [23:0] msn;
    reads_t      answered, recorded;  // The second stops at MAX_READS
    slot_t       next;
    slots_t      due;
    slots_t      fresh;  // Its last PSN has never been answered
    slots_t      single;  // One packet answers it, so a turn need not wait to see the entry
  } replier_t;

  typedef enum logic [1:0] {IDLE, UPDATE, ANSWER, SEARCH} step_e;
  typedef enum logic [1:0] {NOTHING, REPLY, CONTROL, TURN} source_e;

  // ---- Picking an operation, and reading its QP

  source_e source, next_source_q;
  number_t qpn, next_qpn_q, turn_qpn;
  setting_t next_setting;
  replier_t stored;
  reply_t next_reply_q;
  logic [$clog2(QUEUED):0] promised_q;  // Places in the queue of packets. A turn takes one as it is picked
  logic has_room, may_pick, picks, reading_q, waiting_q, loads, control_taken_q, controlled_q, turn_valid, unused;

  always_comb begin
    if (control_valid_i && !control_taken_q) {source, qpn} = {CONTROL, control_i.number};
    else if (late_valid_i) {source, qpn} = {REPLY, late_qpn_i};
    else if (early_valid_i) {source, qpn} = {REPLY, early_qpn_i};
    else {source, qpn} = {turn_valid && has_room ? TURN : NOTHING, turn_qpn};
  end

  // One place is left over for an ACK that goes out in the same cycle.
  assign has_room      = int'(promised_q) < QUEUED - 1 && !control_valid_i;
  assign may_pick      = !reading_q && (!waiting_q || loads);
  assign picks         = may_pick && source != NOTHING;
  assign late_ready_o  = may_pick && !(control_valid_i && !control_taken_q);
  assign early_ready_o = late_ready_o && !late_valid_i;
  assign unused        = ^control_i;

  // A barrier must not overtake what is queued here, so the commands that are followed by one wait for that to leave.
  assign control_ready_o = controlled_q &&
      (promised_q == '0 || !(control_i.opcode inside {COMMAND_SYNC, COMMAND_RESET_QP, COMMAND_FAIL_QP}));

  always_ff @(posedge clk_i) begin
    reading_q       <= !rst_i && picks;
    waiting_q       <= !rst_i && (reading_q || (waiting_q && !loads));
    control_taken_q <= !rst_i && !control_ready_o && (control_taken_q || (picks && source == CONTROL));
    if (picks) begin
      next_source_q <= source;
      next_qpn_q    <= qpn;
      next_reply_q  <= late_valid_i ? late_i : early_i;
    end
  end

  hca_state_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(setting_t'{in_reset: control_i.given.state == STATE_RESET, mtu: control_i.given.mtu, pd: control_i.given.pd}),
      .read_i(picks), .read_address_i(qpn), .read_data_o(next_setting)
  );

  // ---- Updating the QP

  typedef enum logic [2:0] {DO_NOTHING, DO_CLEAR, DO_RECORD, DO_OWE, DO_OWE_AGAIN, DO_SEARCH, DO_ACK, DO_RESPOND} duty_e;

  step_e state_q, state_d;
  duty_e action_q;
  source_e source_q;
  number_t qpn_q;
  setting_t setting_q;
  replier_t qp_q, qp_d;
  reply_t reply_q;
  slot_t slot_q, found_slot;
  logic single_q, acks_at_once_q, acks, responds, updates, ends, ended_q, entry_dirty_q, search_ends, admitted;
  logic builder_busy, builder_active, built, built_last, built_last_psn, queue_frees;

  // The slot about to be overwritten holds the oldest entry.
  function automatic slot_t oldest(slots_t due, slot_t next);
    slots_t older = due & (slots_t'('1) << next);
    slot_t first = '0, first_older = '0;
    for (int i = MAX_READS - 1; i >= 0; i--) begin
      if (due[i]) first = slot_t'(i);
      if (older[i]) first_older = slot_t'(i);
    end
    return older != '0 ? first_older : first;
  endfunction

  function automatic duty_e action();
    if (next_source_q == CONTROL) return control_i.opcode inside {COMMAND_RESET_QP, COMMAND_FAIL_QP} ? DO_CLEAR : DO_NOTHING;
    if (next_setting.in_reset) return DO_NOTHING;
    if (next_source_q == TURN) return stored.due != '0 ? DO_RESPOND : stored.ack_due ? DO_ACK : DO_NOTHING;
    if (stored.closed && !is_fatal(next_reply_q.syndrome) && !is_purged(next_reply_q.kind)) return DO_NOTHING;
    unique case (next_reply_q.kind)
      REPLY_READ, REPLY_ATOMIC: return DO_RECORD;
      REPLY_READ_AGAIN, REPLY_ATOMIC_AGAIN, REPLY_DATA_PURGED: return stored.recorded != '0 ? DO_SEARCH : DO_NOTHING;
      REPLY_ACK_PURGED: return DO_OWE_AGAIN;
      // The ACK of a duplicate says less than anything that is already due.
      REPLY_ACK_AGAIN: return stored.ack_due ? DO_NOTHING : DO_OWE;
      default: return DO_OWE;
    endcase
  endfunction

  // An ACK waits only for the responses that are being built, which never wait themselves.
  assign loads    = waiting_q && state_q == IDLE;
  assign updates  = state_q == UPDATE && !(action_q == DO_ACK && builder_busy);
  assign acks     = updates && (action_q == DO_ACK || (action_q == DO_OWE && acks_at_once_q && has_room && !builder_busy));
  assign responds = state_q == UPDATE && action_q == DO_RESPOND;
  assign active_o = picks || reading_q || loads || state_q != IDLE || ended_q || builder_active;

  function automatic replier_t finished(replier_t qp);
    qp.answered      = qp.answered + reads_t'(qp.fresh[slot_q]);
    qp.due[slot_q]   = 1'b0;
    qp.fresh[slot_q] = 1'b0;
    return qp;
  endfunction

  function automatic replier_t updated(replier_t qp);
    unique case (action_q)
      DO_CLEAR: qp = '0;
      // Its response covers every packet before it.
      DO_RECORD: begin
        qp.due[qp.next]    = 1'b1;
        qp.fresh[qp.next]  = 1'b1;
        qp.single[qp.next] = single_q;
        qp.next            = qp.next + 1'b1;
        qp.recorded        = qp.recorded + reads_t'(qp.recorded != reads_t'(MAX_READS));
        qp.ack_due         = 1'b0;
        qp.msn             = reply_q.msn;
      end
      DO_OWE: begin
        qp.ack_due  = !acks;
        qp.syndrome = reply_q.syndrome;
        qp.psn      = reply_q.psn;
        qp.closed   = is_fatal(reply_q.syndrome);
        if (reply_q.kind == REPLY_ABORT) qp.due = '0;
        else qp.msn = reply_q.msn;
      end
      // The last ACK says all that the purged one did. A QP that has been failed since has none.
      DO_OWE_AGAIN: qp.ack_due = qp.syndrome != '0;
      DO_ACK: qp.ack_due = 1'b0;
      DO_RESPOND: if (qp.single[slot_q]) qp = finished(qp);
      DO_NOTHING, DO_SEARCH: ;
    endcase
    return qp;
  endfunction

  always_comb begin
    qp_d    = qp_q;
    state_d = state_q;
    unique case (state_q)
      IDLE: if (loads) state_d = UPDATE;
      UPDATE: begin
        qp_d = updated(qp_q);
        if (updates) state_d = action_q == DO_SEARCH ? SEARCH : responds && !qp_q.single[slot_q] ? ANSWER : IDLE;
      end
      // If a duplicate has cut in and asked for less, the rest of the original is still owed.
      ANSWER: begin
        if (built_last && (built_last_psn || !qp_q.fresh[slot_q])) qp_d = finished(qp_q);
        if (built) state_d = IDLE;
      end
      SEARCH: begin
        if (admitted) {qp_d.due[found_slot], qp_d.single[found_slot]} = 2'b10;
        if (search_ends) state_d = IDLE;
      end
    endcase
  end

  assign ends = state_q != IDLE && state_d == IDLE;

  always_ff @(posedge clk_i) begin
    state_q       <= rst_i ? IDLE : state_d;
    ended_q       <= !rst_i && ends;
    controlled_q  <= !rst_i && !control_ready_o && (controlled_q || (updates && source_q == CONTROL));
    entry_dirty_q <= updates && action_q == DO_RECORD;
    promised_q    <= rst_i ? '0 : promised_q + $bits(promised_q)'(picks && source == TURN) +
        $bits(promised_q)'(acks && source_q == REPLY) - $bits(promised_q)'(updates && source_q == TURN && action_q == DO_NOTHING) -
        $bits(promised_q)'(queue_frees);
    if (loads) begin
      action_q       <= action();
      source_q       <= next_source_q;
      qpn_q          <= next_qpn_q;
      setting_q      <= next_setting;
      reply_q        <= next_reply_q;
      slot_q         <= next_source_q == TURN ? oldest(stored.due, stored.next) : stored.next;
      single_q       <= next_reply_q.length <= length_t'(mtu_bytes(next_setting.mtu));
      acks_at_once_q <= stored.due == '0 && !turn_valid;
      qp_q           <= stored;
    end else if (ends) qp_q <= qp_d;
  end

  hca_state_ram #(.data_t(replier_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_repliers (
      .clk_i, .write_i(ends), .write_address_i(qpn_q), .write_data_i(qp_d), .read_i(picks), .read_address_i(qpn), .read_data_o(stored)
  );

  assign answered_qpn_o   = qpn_q;
  assign answered_o       = qp_q.answered;
  assign answered_valid_o = ended_q;

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_turns (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(ended_q && !setting_q.in_reset && (qp_q.ack_due || qp_q.due != '0)), .add_qpn_i(qpn_q),
      .qpn_o(turn_qpn), .valid_o(turn_valid), .ready_i(picks && source == TURN)
  );

  // ---- The record of READs and atomics

  read_entry_t entry, recorded, written;
  read_cursor_t rewound, advanced;
  logic cursor_dirty_q, searches, rewinds;

  assign recorded = '{
      atomic: reply_q.kind == REPLY_ATOMIC, psn: reply_q.psn, msn: reply_q.msn, length: reply_q.length, key: reply_q.key,
      operand: reply_q.operand, cursor: '{starts: 1'b1, ordinal: '0, offset: '0, rest: reply_q.length}
  };

  // A cursor is written in the cycle after its operation, while the entry is still on show.
  always_comb begin
    written = cursor_dirty_q ? entry : recorded;
    if (cursor_dirty_q) written.cursor = source_q == TURN ? advanced : rewound;
  end

  always_ff @(posedge clk_i) cursor_dirty_q <= !rst_i && ((state_q == ANSWER && built) || rewinds);

  hca_state_ram #(
      .data_t(read_entry_t), .address_t(address_t), .DEPTH(NUM_QPS * MAX_READS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)
  ) u_entries (
      .clk_i, .write_i(entry_dirty_q || cursor_dirty_q), .write_data_i(written),
      .write_address_i(address_t'({qpn_q, cursor_dirty_q && source_q == REPLY ? found_slot : slot_q})),
      .read_i(responds || searches), .read_address_i(address_t'({qpn_q, state_q == SEARCH ? found_slot : slot_q})), .read_data_o(entry)
  );

  hca_duplicate_search u_search (
      .clk_i, .rst_i, .start_i(updates && action_q == DO_SEARCH), .reply_i(reply_q), .mtu_i(setting_q.mtu), .next_i(qp_q.next),
      .recorded_i(qp_q.recorded), .due_i(qp_q.due), .read_o(searches), .slot_o(found_slot), .entry_i(entry),
      .ends_o(search_ends), .admitted_o(admitted), .rewinds_o(rewinds), .cursor_o(rewound)
  );

  hca_response_builder #(.QUEUED(QUEUED)) u_builder (
      .clk_i, .rst_i, .qpn_i(qpn_q), .pd_i(setting_q.pd), .mtu_i(setting_q.mtu),
      .ack_i(acks), .psn_i(qp_d.psn), .syndrome_i(qp_d.syndrome), .msn_i(qp_d.msn), .busy_o(builder_busy),
      .respond_i(responds), .fresh_i(qp_q.fresh[slot_q]), .single_i(qp_q.single[slot_q]), .entry_i(entry),
      .built_o(built), .last_o(built_last), .last_psn_o(built_last_psn), .cursor_o(advanced),
      .tx_request_o, .tx_request_valid_o, .tx_request_ready_i, .frees_o(queue_frees), .active_o(builder_active)
  );

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (ended_q && !rst_i) begin
      assert (int'(promised_q) <= QUEUED) else $error("more packets were promised a place than the queue has");
      reads_full: cover (qp_q.due == '1);
      reads_empty: cover (qp_q.due == '0 && action_q == DO_RESPOND);
    end
  end
endmodule
