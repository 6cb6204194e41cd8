// Sends what the responder owes, in request order: READ responses, atomic results, and behind them one ACK or NAK.
// QPs take turns, a packet each. It always takes its input, however long the wire is busy: an ACK that has not left is
// replaced by the next.
//
// Each QP has a slot in the history for each of its last MAX_READS READs and atomics, with just enough to judge a
// duplicate. Only a slot whose response is due has an entry as well: the QP's own, or else one from the pool. A request
// that finds neither is deferred, with all behind it: once the QP's earlier responses have left, a sequence NAK asks
// for it again. Its own entry is free by then, so no QP can starve another. Those NAKs are spaced out, or the duplicates
// that they bring would flood the receive queue.
//
// An operation has its QP read for two cycles and updated in two more, while the next is read. Taking a reply is one,
// and a turn is another. A turn of a READ of several packets takes five cycles, because it waits for the entry.
module hca_replier
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_replier_pkg::*;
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

    // The rate limiter: what it says of the QP that is next, and a QP that may send again
    output number_t pace_qpn_o,
    input  pace_t   pace_i,
    input  number_t wake_qpn_i,
    input  logic    wake_valid_i,
    output logic    wake_ready_o,

    output number_t answered_qpn_o,
    output reads_t  answered_o,
    output logic    answered_valid_o,

    output tx_request_t tx_request_o,
    output logic        tx_request_valid_o,
    input  logic        tx_request_ready_i,

    output counts_t counts_o,
    output logic    active_o
);
  localparam int QUEUED = 4;  // Packets between a turn and the gather stage
  localparam int ASKING_PAUSE = 512;  // Cycles between those NAKs: about what MAX_READS duplicates take
  localparam int POOLED = NUM_QPS * MAX_READS < POOLED_READS ? NUM_QPS * MAX_READS : POOLED_READS;

  typedef logic [$clog2(NUM_QPS*MAX_READS)-1:0] history_address_t;
  typedef logic [$clog2(NUM_QPS+POOLED)-1:0] entry_address_t;

  typedef struct packed {
    logic       in_reset;
    logic [2:0] mtu;
    number_t    pd;
  } setting_t;

  typedef enum logic [1:0] {NOTHING, REPLY, CONTROL, TURN} source_e;

  // ---- Picking an operation, and reading its QP

  source_e source, next_source_q;
  number_t qpn, next_qpn_q, turn_qpn, waiting_qpn, asking_qpn;
  setting_t next_setting;
  replier_t stored;
  reply_t next_reply_q;
  logic [$clog2(QUEUED):0] promised_q;  // Places in the queue of packets. A turn takes one as it is picked
  logic [$clog2(ASKING_PAUSE):0] pause_q;
  logic waiting_valid, asking_valid, may_ask, next_may_ask_q;
  logic has_room, may_pick, picks, reading_q, waiting_q, loads, control_taken_q, controlled_q, turn_valid, turn_first_q, unused;

  assign may_ask    = asking_valid && pause_q == '0;
  assign turn_valid = waiting_valid || may_ask;
  assign turn_qpn   = may_ask ? asking_qpn : waiting_qpn;

  always_comb begin
    if (control_valid_i && !control_taken_q) {source, qpn} = {CONTROL, control_i.number};
    else if (late_valid_i && !turn_first_q) {source, qpn} = {REPLY, late_qpn_i};
    else if (early_valid_i && !turn_first_q) {source, qpn} = {REPLY, early_qpn_i};
    else {source, qpn} = {turn_valid && has_room ? TURN : NOTHING, turn_qpn};
  end

  // One place is left over for an ACK that goes out in the same cycle.
  assign has_room      = int'(promised_q) < QUEUED - 1 && !control_valid_i;
  assign may_pick      = !reading_q && (!waiting_q || loads);
  assign picks         = may_pick && source != NOTHING;
  assign late_ready_o  = may_pick && !turn_first_q && !(control_valid_i && !control_taken_q);
  assign early_ready_o = late_ready_o && !late_valid_i;
  assign pace_qpn_o    = next_qpn_q;
  assign unused        = ^{control_i, pace_i.limited};

  // A barrier must not overtake what is queued here, so the commands that are followed by one wait for that to leave.
  assign control_ready_o = controlled_q &&
      (promised_q == '0 || !(control_i.opcode inside {COMMAND_SYNC, COMMAND_RESET_QP, COMMAND_FAIL_QP}));

  always_ff @(posedge clk_i) begin
    reading_q       <= !rst_i && picks;
    waiting_q       <= !rst_i && (reading_q || (waiting_q && !loads));
    control_taken_q <= !rst_i && !control_ready_o && (control_taken_q || (picks && source == CONTROL));
    // Duplicates come faster than they are looked up, and must not keep the responses from leaving.
    turn_first_q    <= turn_valid && has_room && (reading_q || waiting_q) && next_source_q == REPLY && is_searched(next_reply_q.kind);
    if (rst_i) pause_q <= '0;
    else if (pause_q != '0) pause_q <= pause_q - 1'b1;
    else if (picks && source == TURN && may_ask) pause_q <= $bits(pause_q)'(ASKING_PAUSE);
    if (picks) begin
      next_may_ask_q <= may_ask;
      next_source_q  <= source;
      next_qpn_q     <= qpn;
      next_reply_q   <= late_valid_i ? late_i : early_i;
    end
  end

  hca_state_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(setting_t'{in_reset: control_i.given.state == STATE_RESET, mtu: control_i.given.mtu, pd: control_i.given.pd}),
      .read_i(picks), .read_address_i(qpn), .read_data_o(next_setting)
  );

  // ---- Updating the QP
  //
  //   EVICT    a new request takes the slot of one that a duplicate has made due again
  //   ANSWER   the builder says how far a READ has come
  //   SEARCH   for a duplicate's slot; then WALK to its place in the QP's list, and
  //   RESTORE  its entry, and LINK the one before it to that; or, if it still has one,
  //   FETCH    that, let it ARRIVE, COMPARE the cursors and REWIND it

  typedef enum logic [3:0] {IDLE, UPDATE, EVICT, ANSWER, SEARCH, WALK, RESTORE, LINK, FETCH, ARRIVE, COMPARE, REWIND} step_e;
  typedef enum logic [3:0] {
    DO_NOTHING, DO_CLEAR, DO_RECORD, DO_OWE, DO_OWE_AGAIN, DO_DEFER_AGAIN, DO_SEARCH, DO_ACK, DO_RESPOND, DO_ASK_AGAIN
  } action_e;

  step_e state_q, state_d;
  action_e action_q;
  source_e source_q;
  number_t qpn_q;
  setting_t setting_q;
  replier_t qp_q, qp_d;
  reply_t reply_q;
  origin_t origin;
  slot_t slot_q, found_slot;
  slots_t ahead_q;  // The list's members before slot_q that the walk has not passed
  pooled_t at_q, previous_q, restored_q, following, vacant;
  logic single_q, acks_at_once_q, acks, responds, asks_again, records, updates, ends, ended_q, search_ends, admitted;
  logic sleeps_q, wants_turn, builder_busy, builder_active, built, built_last, built_last_psn, queue_frees;
  logic is_own, has_vacant, has_entry, has_previous_q, has_following_q, behind_deferred_q, places, finishes, abandons;

  function automatic action_e action();
    if (next_source_q == CONTROL) return control_i.opcode inside {COMMAND_RESET_QP, COMMAND_FAIL_QP} ? DO_CLEAR : DO_NOTHING;
    if (next_setting.in_reset) return DO_NOTHING;
    if (next_source_q == TURN) begin
      if (pace_i.shelved) return DO_NOTHING;
      if (stored.due != '0) return pace_i.closed || pace_i.waits ? DO_NOTHING : DO_RESPOND;
      return stored.asks_again && next_may_ask_q ? DO_ASK_AGAIN : may_ack(stored) ? DO_ACK : DO_NOTHING;
    end
    if (stored.closed && !is_fatal(next_reply_q.syndrome) && !is_purged(next_reply_q.kind)) return DO_NOTHING;
    if (is_searched(next_reply_q.kind)) return stored.recorded != '0 ? DO_SEARCH : DO_NOTHING;
    unique case (next_reply_q.kind)
      REPLY_READ, REPLY_ATOMIC: return DO_RECORD;
      REPLY_ACK_PURGED: return DO_OWE_AGAIN;
      // The ACK of a duplicate says less than anything that is already due.
      REPLY_ACK_AGAIN: return stored.ack_due ? DO_NOTHING : DO_OWE;
      REPLY_RECALL: return deferred_of(stored) != '0 ? DO_DEFER_AGAIN : stored.ack_due ? DO_NOTHING : DO_OWE;
      default: return DO_OWE;
    endcase
  endfunction

  // An ACK waits only for the responses that are being built, which never wait themselves.
  assign loads      = waiting_q && state_q == IDLE;
  assign updates    = state_q == UPDATE && !(action_q == DO_ACK && builder_busy) && !(action_q == DO_RECORD && qp_q.due[slot_q]);
  assign acks       = state_q == UPDATE && !builder_busy && (action_q == DO_ACK || (action_q == DO_OWE && acks_at_once_q && has_room));
  assign responds   = state_q == UPDATE && action_q == DO_RESPOND;
  assign asks_again = state_q == UPDATE && action_q == DO_ASK_AGAIN;
  assign records    = updates && action_q == DO_RECORD;
  assign active_o   = picks || reading_q || loads || state_q != IDLE || ended_q || builder_active || wake_valid_i || pause_q != '0;

  assign is_own    = qp_q.own_used && qp_q.own_slot == slot_q;
  assign has_entry = !behind_deferred_q && (!qp_q.own_used || has_vacant);
  assign places    = (records || state_q == RESTORE) && has_entry;
  assign abandons  = state_q == UPDATE && (action_q == DO_CLEAR || (action_q == DO_OWE && reply_q.kind == REPLY_ABORT));

  // If a duplicate has cut in and asked for less, the rest of the original is still owed.
  assign finishes = (responds && qp_q.single[slot_q]) || state_q == EVICT ||
                    (state_q == ANSWER && built && built_last && (built_last_psn || !qp_q.fresh[slot_q]));

  function automatic replier_t updated(replier_t qp);
    unique case (action_q)
      DO_CLEAR: qp = '0;
      DO_RECORD: begin
        qp = accepted(qp, reply_q.msn);
        qp = has_entry ? appended(qp, slot_q, single_q, vacant) : deferred(qp, !behind_deferred_q);
      end
      DO_OWE: qp = owing(qp, reply_q, acks);
      // The last ACK says all that the purged one did. A QP that has been failed since has none.
      DO_OWE_AGAIN: {qp.ack_due, qp.asks_again} = {qp.syndrome != '0, deferred_of(qp) != '0 && !qp.closed};
      DO_DEFER_AGAIN: qp.asks_again = 1'b1;
      DO_ACK: qp.ack_due = 1'b0;
      DO_ASK_AGAIN: qp.asks_again = 1'b0;
      default: ;
    endcase
    return qp;
  endfunction

  always_comb begin
    qp_d    = qp_q;
    state_d = state_q;
    if (finishes) qp_d = finished(qp_q, slot_q, following);
    else if (updates) qp_d = updated(qp_q);
    else if (state_q == RESTORE && !behind_deferred_q) begin
      if (has_entry) qp_d = inserted(qp_q, slot_q, vacant, has_previous_q, has_following_q);
      if (qp_q.fresh[slot_q]) qp_d.asks_again = !has_entry;
    end else if (state_q == REWIND) qp_d.single[slot_q] = 1'b0;

    unique case (state_q)
      IDLE: if (loads) state_d = UPDATE;
      UPDATE:
      if (updates) state_d = action_q == DO_SEARCH ? SEARCH : responds && !qp_q.single[slot_q] ? ANSWER : IDLE;
      else if (action_q == DO_RECORD) state_d = EVICT;
      EVICT: state_d = UPDATE;
      ANSWER: if (built) state_d = IDLE;
      SEARCH: if (search_ends) state_d = admitted ? WALK : IDLE;
      WALK: if (ahead_q == '0) state_d = qp_q.due[slot_q] ? FETCH : RESTORE;
      RESTORE: state_d = places && qp_q.own_used && has_previous_q ? LINK : IDLE;
      FETCH: state_d = ARRIVE;
      ARRIVE: state_d = COMPARE;
      COMPARE: state_d = REWIND;
      LINK, REWIND: state_d = IDLE;
      default: ;
    endcase
  end

  assign ends = state_q != IDLE && state_d == IDLE;

  always_ff @(posedge clk_i) begin
    state_q      <= rst_i ? IDLE : state_d;
    ended_q      <= !rst_i && ends;
    controlled_q <= !rst_i && !control_ready_o && (controlled_q || (updates && source_q == CONTROL));
    counts_o     <= records && !has_entry ? count(COUNTER_DEFERRED_READS) : '0;
    promised_q   <= rst_i ? '0 : promised_q + $bits(promised_q)'(picks && source == TURN) +
        $bits(promised_q)'(acks && source_q == REPLY) - $bits(promised_q)'(updates && source_q == TURN && action_q == DO_NOTHING) -
        $bits(promised_q)'(queue_frees);

    if (rst_i) qp_q <= '0;  // What the wipe writes
    else if (loads) qp_q <= stored;
    else if (state_q != IDLE) qp_q <= qp_d;

    if (loads) begin
      action_q          <= action();
      source_q          <= next_source_q;
      qpn_q             <= next_qpn_q;
      setting_q         <= next_setting;
      reply_q           <= next_reply_q.kind == REPLY_DATA_PURGED ? with_origin(next_reply_q, origin) : next_reply_q;
      sleeps_q          <= next_source_q == TURN && (pace_i.shelved || (pace_i.closed && stored.due != '0));
      slot_q            <= next_source_q == TURN ? slot_of_turn(stored) : stored.next;
      single_q          <= next_reply_q.length <= length_t'(mtu_bytes(next_setting.mtu));
      acks_at_once_q    <= (stored.due | stored.fresh) == '0 && !turn_valid;
      behind_deferred_q <= deferred_of(stored) != '0;
      at_q              <= stored.head;
    end else if (state_q == SEARCH) begin
      automatic slots_t older = older_than(found_slot, qp_q.next);
      slot_q            <= found_slot;
      ahead_q           <= listed_of(qp_q) & older;
      has_previous_q    <= (listed_of(qp_q) & older) != '0;
      has_following_q   <= (listed_of(qp_q) & ~older) != '0;
      behind_deferred_q <= (deferred_of(qp_q) & older) != '0;
    end else if (state_q == WALK && ahead_q != '0) begin
      ahead_q    <= ahead_q & (ahead_q - 1'b1);
      previous_q <= at_q;
      at_q       <= following;
    end else if (state_q == RESTORE) restored_q <= vacant;
  end

  hca_state_ram #(.data_t(replier_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_repliers (
      .clk_i, .write_i(ends || control_i.wipe), .write_address_i(control_i.wipe ? control_i.number : qpn_q), .write_data_i(qp_d),
      .read_i(picks), .read_address_i(qpn), .read_data_o(stored)
  );

  assign answered_qpn_o   = qpn_q;
  assign answered_o       = qp_q.answered;
  assign answered_valid_o = ended_q;
  assign wake_ready_o     = !ended_q;
  assign wants_turn       = !setting_q.in_reset && !sleeps_q && (qp_q.due != '0 || may_ack(qp_q));

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_turns (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(ended_q ? wants_turn : wake_valid_i), .add_qpn_i(ended_q ? qpn_q : wake_qpn_i),
      .qpn_o(waiting_qpn), .valid_o(waiting_valid), .ready_i(picks && source == TURN && !may_ask)
  );

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_asking (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(ended_q && !setting_q.in_reset && qp_q.asks_again && qp_q.due == '0), .add_qpn_i(qpn_q),
      .qpn_o(asking_qpn), .valid_o(asking_valid), .ready_i(picks && source == TURN && may_ask)
  );

  // ---- The pool

  logic borrows, has_list;

  assign borrows  = places && qp_q.own_used;
  assign has_list = listed_of(qp_q) != '0;

  hca_read_pool #(.ENTRIES(POOLED)) u_pool (
      .clk_i, .rst_i, .at_i(at_q), .following_o(following), .vacant_o(vacant), .has_vacant_o(has_vacant), .take_i(borrows),
      .link_i((borrows && (has_list || state_q == RESTORE)) || state_q == LINK),
      .from_i(state_q == RESTORE ? vacant : state_q == LINK ? previous_q : action_q == DO_RESPOND || state_q == EVICT ? at_q : qp_q.tail),
      .to_i(state_q == RESTORE ? at_q : state_q == LINK ? restored_q : vacant),
      .release_i((finishes && !is_own) || (abandons && has_list)), .first_i(at_q)
  );

  // ---- The history and the entries. Each is written in the cycle after its operation, while the old one is still on show.

  typedef enum logic [2:0] {WRITE_NONE, WRITE_NEW, WRITE_ADVANCED, WRITE_REWOUND, WRITE_RESTORED} write_e;

  write_e write_q;
  history_t history, history_q;
  read_entry_t entry, written;
  read_cursor_t rewound, advanced;
  entry_address_t entry_address_q;
  logic [63:0] original;
  logic recorded_q, searches, behind_q;

  // The larger of the two kinds has the low addresses, so that no adder is needed.
  function automatic entry_address_t entry_address(logic own, pooled_t pooled);
    entry_address_t owned = entry_address_t'(qpn_q) & entry_address_t'(NUM_QPS - 1);
    if (NUM_QPS >= POOLED) return own ? owned : entry_address_t'(NUM_QPS) | entry_address_t'(pooled);
    return own ? entry_address_t'(POOLED) | owned : entry_address_t'(pooled);
  endfunction

  always_comb begin
    written = entry;
    unique case (write_q)
      WRITE_NEW: begin
        written = '{
            msn: reply_q.msn, key: reply_q.key, operand: reply_q.operand,
            cursor: '{starts: 1'b1, ordinal: '0, offset: '0, rest: reply_q.length}
        };
      end
      WRITE_ADVANCED: written.cursor = advanced;
      WRITE_REWOUND: written.cursor = rewound;
      WRITE_RESTORED: written = '{msn: qp_q.msn, key: reply_q.key, operand: original, cursor: rewound};
      default: ;
    endcase
  end

  // A purged response that is due anyway changes nothing.
  always_ff @(posedge clk_i) begin
    recorded_q <= records;
    write_q    <= places ? (records ? WRITE_NEW : WRITE_RESTORED) : state_q == ANSWER && built ? WRITE_ADVANCED
                : state_q == REWIND && (behind_q || !is_purged(reply_q.kind)) ? WRITE_REWOUND : WRITE_NONE;
    if (records) history_q <= history_of(reply_q);
    if (state_q == COMPARE) behind_q <= rewound.ordinal < entry.cursor.ordinal;
    if (places) entry_address_q <= entry_address(!qp_q.own_used, vacant);
    else if (responds || state_q == FETCH) entry_address_q <= entry_address(is_own, at_q);
  end

  hca_state_ram #(
      .data_t(history_t), .address_t(history_address_t), .DEPTH(NUM_QPS * MAX_READS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)
  ) u_history (
      .clk_i, .write_i(recorded_q), .write_address_i(history_address_t'({qpn_q, slot_q})), .write_data_i(history_q),
      .read_i(responds || asks_again || searches), .read_address_i(history_address_t'({qpn_q, searches ? found_slot : slot_q})),
      .read_data_o(history)
  );

  hca_state_ram #(
      .data_t(read_entry_t), .address_t(entry_address_t), .DEPTH(NUM_QPS + POOLED), .FORWARD(0), .RAM_STYLE(RAM_STYLE)
  ) u_entries (
      .clk_i, .write_i(write_q != WRITE_NONE), .write_address_i(entry_address_q), .write_data_i(written),
      .read_i(responds || state_q == FETCH), .read_address_i(entry_address(is_own, at_q)), .read_data_o(entry)
  );

  hca_duplicate_search u_search (
      .clk_i, .rst_i, .start_i(state_q == UPDATE && action_q == DO_SEARCH), .reply_i(reply_q), .mtu_i(setting_q.mtu),
      .next_i(qp_q.next), .recorded_i(qp_q.recorded), .read_o(searches), .slot_o(found_slot), .history_i(history),
      .ends_o(search_ends), .admitted_o(admitted), .operand_o(original), .cursor_o(rewound)
  );

  hca_response_builder #(.QUEUED(QUEUED), .RAM_STYLE(RAM_STYLE)) u_builder (
      .clk_i, .rst_i, .qpn_i(qpn_q), .pd_i(setting_q.pd), .mtu_i(setting_q.mtu),
      .ack_i(acks), .psn_i(qp_d.psn), .syndrome_i(qp_d.syndrome), .msn_i(qp_d.msn), .busy_o(builder_busy),
      .respond_i(responds), .ask_again_i(asks_again), .fresh_i(qp_q.fresh[slot_q]), .single_i(qp_q.single[slot_q]),
      .history_i(history), .entry_i(entry),
      .redeem_i(reading_q && next_reply_q.kind == REPLY_DATA_PURGED), .ticket_i(ticket_t'(next_reply_q.key)), .origin_o(origin),
      .built_o(built), .last_o(built_last), .last_psn_o(built_last_psn), .cursor_o(advanced),
      .tx_request_o, .tx_request_valid_o, .tx_request_ready_i, .frees_o(queue_frees), .active_o(builder_active)
  );

  // ---- Promises

  hca_gap_check #(ASKING_PAUSE) u_asking_check (
      .clk_i, .rst_i, .first_i(picks && source == TURN && may_ask), .then_i(picks && source == TURN && may_ask)
  );

  always_ff @(posedge clk_i) begin
    if (ended_q && !rst_i) begin
      assert (int'(promised_q) <= QUEUED) else $error("more packets were promised a place than the queue has");
      assert (!qp_q.own_used || qp_q.due[qp_q.own_slot]) else $error("a QP's own entry is held for a response that is not due");
      assert (!qp_q.asks_again || deferred_of(qp_q) != '0) else $error("a NAK is due for no deferred request");
      assert (qp_q.fresh == '0 || qp_q.closed || qp_q.fresh[slot_t'(qp_q.answered)]) else $error("requests were answered out of order");
      reads_full: cover (qp_q.due == '1);
      reads_empty: cover (qp_q.due == '0 && action_q == DO_RESPOND);
    end
    if (picks && !rst_i) begin
      assert ((source == REPLY) == ((late_valid_i && late_ready_o) || (early_valid_i && early_ready_o))) else $error("a reply was lost, or seen twice");
    end
    if (records && !rst_i) begin
      assert (int'(qp_d.recorded) <= MAX_READS) else $error("more READs are on record than the history holds");
      assert (single_q || reply_q.length != length_t'(mtu_bytes(setting_q.mtu))) else $error("a response of one packet is taken for longer");
    end
  end
endmodule
