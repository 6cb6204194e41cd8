// The requester's rules, as functions from one state of a QP to the next. hca_completer runs them: it gathers the
// facts in one cycle, so that no comparison is left for the cycle that applies a rule.
package hca_requester_pkg;
  import hca_layout_pkg::*;
  import hca_roce_pkg::*;
  import hca_pkg::*;

  localparam int WINDOW_BITS = $clog2(WIDE_WINDOW);
  typedef logic [WINDOW_BITS-1:0] window_t;

  // A WQE is started only inside the window, so every unfinished one but the newest ends inside it. The low bits of
  // its last PSN therefore say all.
  typedef struct packed {
    await_e  awaits;
    logic    signaled, inject;
    window_t last_psn;
  } short_record_t;

  // What a step looks at in the pool of records, and what it then does there
  typedef enum logic [1:0] {LOOK_FREE, LOOK_FOLLOWING, LOOK_UNREPORTED} record_look_e;
  typedef enum logic [2:0] {RECORD_KEEP, RECORD_APPEND, RECORD_FINISH, RECORD_REPORT, RECORD_CLEAR} record_move_e;

  // What a step has done to a QP's outstanding READs and atomics
  typedef enum logic [2:0] {READS_SAME, READS_SENT, READS_PROGRESSED, READS_ANSWERED, READS_CLEARED} read_news_e;

  typedef struct packed {
    state_e      state;
    logic        reliable;
    logic [2:0]  mtu, retry_cnt, rnr_retry;
    logic [4:0]  timeout;
    logic        early_resend;
    logic        counts_sends;
    logic        loops;  // Its peer is on this adapter
    logic        own_peer;  // The QP is connected to itself
    logic [31:0] peer_ip;
  } requester_setting_t;

  // For early_resend. One packet at a time is timed, and none that has been sent twice.
  typedef struct packed {
    logic        timing;
    window_t     psn;
    logic [15:0] left_at;  // In ticks
    logic [4:0]  patience;  // As an ACK timeout: how long to wait before sending again
  } round_trip_t;

  localparam logic [4:0] FIRST_PATIENCE = 5'd3;  // 33 us

  typedef struct packed {
    logic          started, failed, draining, rnr_wait;
    logic          resend_due;  // It has gone back, and nothing of the new epoch has left yet
    logic          recovering;  // The gap at unacked_psn has been paid for
    logic          asked;  // A packet that must be answered has left since the last progress
    logic          last_asked;  // The last packet to leave must be answered
    logic          injects;
    round_trip_t   trip;
    logic          locals_done;
    status_e       fault;  // Why the WQE at fault_index could not be sent. Those before it finish first
    epoch_t        epoch;
    reads_t        reads_done;
    logic [2:0]    retries;
    logic [15:0]   rnr_naks;
    short_record_t record;  // The head's
    psn_t          head_psn, unacked_psn, sent_psn;
    psn_t          newest_psn;  // The last of the newest WQE
    index_t        head, reported, sent, fault_index;  // From head to reported: inject requests that completed early
  } requester_t;

  // What the requester needs of a response
  typedef struct packed {
    logic        known, kept, is_ack, data, last;
    refusal_e    refusal;
    logic [7:0]  syndrome;
    span_t       length;
    rx_pointer_t payload, free_to;
    logic [31:0] source_ip;
    logic        stranger;
    logic [63:0] original;
  } response_t;

  typedef enum logic [2:0] {IDLE, SENT, COMMAND, TIMER, ACKNOWLEDGE, SETTLE, REPORT, FLUSH} step_e;

  typedef enum logic [3:0] {
    JOB_NONE,
    JOB_PASS,  // A response's or barrier's tx_done, which only keeps its place among the jobs
    JOB_RETIRE, JOB_DATA, JOB_EARLY, JOB_FLUSH, JOB_LOCAL,
    JOB_FREE,  // Only the frame's space
    JOB_FAIL, JOB_DRAINED
  } job_e;

  // An operation under way
  typedef struct packed {
    step_e                         step;  // The next
    job_e                          job;  // Of the last step
    counts_t                       counts;  // Likewise
    logic                          wakes;  // The scheduler must hear of it
    logic                          restarts;  // The timer
    logic                          holds_frame;
    status_e                       status;  // For the next WQE to be flushed
    logic [$clog2(FLUSH_TURN)-1:0] flushed;
    logic                          own_nak;
    requester_t                    qp;
  } operation_t;

  // Facts that are gathered once, as an operation starts
  typedef struct packed {
    logic ready;  // Started, and not failed
    logic current, fresh, finished, resent, next_to_report;  // Of a packet that has left
    logic foreign, stale, empty, fits_mtu, fills_mtu;  // Of a response
  } arrival_t;

  // Facts that are gathered before each step. `psn` is the packet's.
  typedef struct packed {
    logic dead;
    logic pending, early, unreported, at_fault, at_tail, rnr_spent;
    logic psn_is_unacked, last_is_unacked, psn_is_last, psn_past_last;
    psn_t last_psn;  // The head's
    psn_t ordinal;  // Of the packet in the head's message
  } facts_t;

  // What a response says of the round trip, if it is good
  typedef struct packed {
    logic       covers;  // The packet that is timed
    logic [4:0] patience;
  } sample_t;

  function automatic short_record_t shortened(record_t record);
    logic unused = ^record.last_psn;
    return '{awaits: record.awaits, signaled: record.signaled, inject: record.inject, last_psn: window_t'(record.last_psn)};
  endfunction

  function automatic facts_t facts_of(requester_t qp, psn_t psn, index_t tail, logic [2:0] rnr_retry, logic dead);
    logic unused = ^qp;
    logic newest = qp.head + 1'b1 == qp.sent;
    window_t unacked = window_t'(qp.unacked_psn);
    window_t to_last = qp.record.last_psn - unacked;
    psn_t to_psn = psn - qp.unacked_psn;
    logic near = to_psn < psn_t'(WIDE_WINDOW);
    logic [23-WINDOW_BITS:0] lap = qp.unacked_psn[23:WINDOW_BITS];
    return '{
        dead: dead, pending: qp.head != qp.sent, early: qp.head != qp.reported, unreported: qp.injects && qp.reported != qp.sent,
        at_fault: qp.fault != STATUS_SUCCESS && qp.fault_index == qp.head, at_tail: qp.head == tail,
        rnr_spent: rnr_retry != RNR_RETRY_FOREVER && qp.rnr_naks >= 16'(rnr_retry),
        psn_is_unacked: psn == qp.unacked_psn,
        last_is_unacked: newest ? qp.newest_psn == qp.unacked_psn : qp.record.last_psn == unacked,
        psn_is_last: newest ? psn == qp.newest_psn : near && window_t'(psn) == qp.record.last_psn,
        psn_past_last: newest ? psn_before(qp.newest_psn, psn) : !near || window_t'(to_psn) > to_last,
        last_psn: newest ? qp.newest_psn : {qp.record.last_psn < unacked ? lap + 1'b1 : lap, qp.record.last_psn},
        ordinal: psn - qp.head_psn
    };
  endfunction

  // ---- Early resends

  // A timeout of n lasts 4 << n ticks, so the logarithm of the round trip makes two to four of them.
  function automatic sample_t sample_of(round_trip_t trip, psn_t unacked_psn, psn_t psn, logic [15:0] now);
    logic [15:0] elapsed = now - trip.left_at;
    psn_t to_psn = psn - unacked_psn;
    sample_t sample = '{covers: trip.timing && to_psn >= psn_t'(window_t'(trip.psn - window_t'(unacked_psn))), patience: 5'd1};
    logic unused = ^{trip, elapsed};
    for (int i = 2; i < $bits(elapsed); i++) if (elapsed[i]) sample.patience = 5'(i);
    return sample;
  endfunction

  // Patience rises at once, and falls a step for each round trip.
  function automatic round_trip_t sampled(round_trip_t trip, logic [4:0] patience);
    trip.timing   = 1'b0;
    trip.patience = patience >= trip.patience ? patience : trip.patience - 1'b1;
    return trip;
  endfunction

  // Whether the timer runs for the QP's patience, and not for its timeout. Silence means nothing until the peer has been asked.
  function automatic logic is_impatient(requester_t qp, requester_setting_t setting);
    logic unused = ^{qp, setting};
    return setting.early_resend && qp.trip.patience < setting.timeout && (qp.asked || qp.last_asked);
  endfunction

  // ---- Moves that the steps share

  function automatic operation_t advanced(operation_t op, psn_t psn);
    op.qp.unacked_psn = psn;
    op.qp.retries     = '0;
    op.qp.rnr_naks    = '0;
    op.qp.recovering  = 1'b0;
    op.qp.asked       = 1'b0;
    op.restarts       = !op.qp.rnr_wait;
    op.wakes          = 1'b1;
    return op;
  endfunction

  function automatic operation_t head_finished(operation_t op, logic early, psn_t last_psn, short_record_t following);
    op.qp.head     = op.qp.head + 1'b1;
    op.qp.head_psn = last_psn + 1'b1;
    op.qp.record   = following;
    op.wakes       = 1'b1;
    if (!early) op.qp.reported = op.qp.head;
    return op;
  endfunction

  function automatic operation_t rewound(operation_t op);
    op.qp.epoch       = op.qp.epoch + 1'b1;
    op.qp.resend_due  = 1'b1;
    op.qp.asked       = 1'b0;
    op.qp.trip.timing = 1'b0;
    op.qp.fault       = STATUS_SUCCESS;
    op.wakes          = 1'b1;
    return op;
  endfunction

  function automatic operation_t failed(operation_t op, status_e status);
    op.qp.failed   = 1'b1;
    op.qp.rnr_wait = 1'b0;
    op.qp.draining = 1'b0;
    op.status      = status;
    op.wakes       = 1'b1;
    op.step        = FLUSH;
    return op;
  endfunction

  function automatic operation_t retried(operation_t op, logic [2:0] retry_cnt);
    if (op.qp.retries >= retry_cnt) return failed(op, STATUS_RETRY_EXC_ERR);
    op.qp.retries    = op.qp.retries + 1'b1;
    op.qp.recovering = 1'b1;
    return rewound(op);
  endfunction

  function automatic operation_t rnr_waiting(operation_t op);
    op.qp.rnr_wait   = 1'b1;
    op.qp.rnr_naks   = op.qp.rnr_naks + 16'(op.qp.rnr_naks != '1);
    op.qp.retries    = '0;
    op.qp.recovering = 1'b0;
    op.restarts      = 1'b1;
    op.wakes         = 1'b1;
    return op;
  endfunction

  function automatic status_e status_of_nak(logic [7:0] syndrome);
    unique case (syndrome)
      NAK_INVALID: return STATUS_REM_INV_REQ_ERR;
      NAK_ACCESS: return STATUS_REM_ACCESS_ERR;
      NAK_OPERATION: return STATUS_REM_OP_ERR;
      default: return STATUS_BAD_RESP_ERR;
    endcase
  endfunction

  // ---- The steps

  // A request has left, or could not.
  function automatic operation_t after_sent(
      operation_t op, tx_done_t done, psn_t next_psn, arrival_t arrival, logic pending, logic reliable, logic [15:0] now
  );
    logic unused = ^{done, arrival};
    window_t first_psn = window_t'(op.qp.sent_psn);  // If the packet is new
    if (done.purged || done.status != STATUS_SUCCESS) begin
      if (!arrival.current) return op;
      // A failed resend of what has been acknowledged since is nobody's error.
      if (done.purged || arrival.finished) return rewound(op);
      op.qp.fault       = done.status;
      op.qp.fault_index = done.index;
      op.step           = SETTLE;
      return op;
    end

    if (arrival.fresh) begin
      op.qp.sent       = done.index + 1'b1;
      op.qp.newest_psn = done.record.last_psn;
      if (!pending) op.qp.record = shortened(done.record);
    end
    if (arrival.resent) op.counts = count(COUNTER_RESENT_PACKETS);
    else op.qp.sent_psn = next_psn;
    // The peer's time starts with the first packet that it must answer.
    if (arrival.current) begin
      op.restarts      = !op.qp.asked && !op.qp.rnr_wait;
      op.qp.resend_due = 1'b0;
      op.qp.asked      = op.qp.asked || done.asks;
      op.qp.last_asked = done.asks;
      if (done.asks && !arrival.resent && !op.qp.trip.timing) begin
        op.qp.trip = '{timing: 1'b1, psn: first_psn, left_at: now, patience: op.qp.trip.patience};
      end
    end

    if (!reliable) op.step = ACKNOWLEDGE;
    else if (done.record.inject) begin
      op.qp.injects = 1'b1;
      if (arrival.fresh && arrival.next_to_report && op.qp.fault == STATUS_SUCCESS) begin
        op.qp.reported = op.qp.sent;
        op.job         = JOB_EARLY;
      end else op.step = SETTLE;
    end
    return op;
  endfunction

  // The head was a bind or a local invalidate. It has no PSN, and nothing else has been sent.
  function automatic operation_t after_local(operation_t op, tx_done_t done, logic live);
    logic unused = ^done;
    op.qp.locals_done = !op.qp.locals_done;
    if (!live) return op;
    if (done.status != STATUS_SUCCESS) return failed(op, done.status);
    op.qp.head     = op.qp.head + 1'b1;
    op.qp.reported = op.qp.head;
    op.qp.sent     = op.qp.head;
    op.job         = JOB_LOCAL;
    op.wakes       = 1'b1;
    return op;
  endfunction

  function automatic logic is_awaited(response_t response, await_e awaits, arrival_t arrival, logic ends);
    logic unused = ^{response, arrival};
    // Only an Acknowledge may carry a NAK.
    if (response.refusal != REFUSAL_NONE) return 1'b0;
    unique case (awaits)
      AWAIT_DATA: return response.data && response.last == ends && (ends ? !arrival.empty && arrival.fits_mtu : arrival.fills_mtu);
      AWAIT_EMPTY: return response.data && response.last && ends && arrival.empty;
      AWAIT_ATOMIC: return !response.data && arrival.empty;
      AWAIT_ACK: return 1'b0;
    endcase
  endfunction

  // Finishes one WQE that the response covers, or else hears what it says of the oldest unacknowledged packet. A plain
  // ACK covers its own PSN, and any other response those before it. Only its own response finishes a READ or atomic;
  // one that reaches beyond it shows a gap.
  function automatic operation_t after_response(
      operation_t op, response_t response, logic plain, psn_t psn, psn_t next_psn, arrival_t arrival, facts_t facts,
      short_record_t following, logic [2:0] retry_cnt
  );
    logic unused = ^facts;
    await_e awaits = op.qp.record.awaits;
    logic covers_head = facts.pending && (facts.psn_past_last || (plain && facts.psn_is_last));
    logic covers_any = plain || !facts.psn_is_unacked;
    logic awaits_data = facts.pending && awaits inside {AWAIT_DATA, AWAIT_ATOMIC};
    logic gap = awaits_data ? covers_any : awaits == AWAIT_EMPTY && covers_head;
    // While a resend is coming anyway, a NAK is old news.
    logic resending = op.qp.rnr_wait || op.qp.resend_due;

    op.step = op.holds_frame || op.qp.draining || op.qp.fault != STATUS_SUCCESS || facts.unreported ? SETTLE : IDLE;
    if (facts.at_fault) return failed(op, op.qp.fault);
    if (awaits == AWAIT_ACK && covers_head) begin
      op.job = JOB_RETIRE;
      if (facts.psn_past_last) op.step = ACKNOWLEDGE;
      return advanced(head_finished(op, facts.early, facts.last_psn, following), facts.last_psn + 1'b1);
    end
    if (!awaits_data && (gap ? !facts.last_is_unacked : covers_any)) begin
      if (gap || !plain) op.step = ACKNOWLEDGE;
      return advanced(op, gap ? facts.last_psn : plain ? next_psn : psn);
    end
    if (gap || (response.is_ack && response.refusal == REFUSAL_SEQUENCE)) begin
      return resending || op.qp.recovering ? op : retried(op, retry_cnt);
    end
    if (response.is_ack) begin
      if (response.refusal != REFUSAL_RNR) return failed(op, status_of_nak(response.syndrome));
      return resending ? op : facts.rnr_spent ? failed(op, STATUS_RNR_RETRY_EXC_ERR) : rnr_waiting(op);
    end
    if (!is_awaited(response, awaits, arrival, facts.psn_is_last)) return failed(op, STATUS_BAD_RESP_ERR);

    op.job         = JOB_DATA;
    op.holds_frame = 1'b0;
    op.step        = op.qp.draining || op.qp.fault != STATUS_SUCCESS || facts.unreported ? SETTLE : IDLE;
    if (facts.psn_is_last) begin
      op               = head_finished(op, facts.early, facts.last_psn, following);
      op.qp.reads_done = op.qp.reads_done + 1'b1;
    end
    return advanced(op, next_psn);
  endfunction

  function automatic operation_t after_command(operation_t op, command_e opcode, index_t sq_index, psn_t sq_psn);
    unique case (opcode)
      COMMAND_RESET_QP: begin
        op.qp          = '0;
        op.qp.head     = sq_index;
        op.qp.reported = sq_index;
        op.qp.sent     = sq_index;
        op.wakes       = 1'b1;
      end
      COMMAND_START_SEND: begin
        op                = rewound(op);
        op.qp.started     = 1'b1;
        op.qp.head_psn    = sq_psn;
        op.qp.unacked_psn = sq_psn;
        op.qp.sent_psn    = sq_psn;
        op.qp.trip        = '{patience: FIRST_PATIENCE, default: '0};
      end
      COMMAND_DRAIN_QP: begin
        op.qp.draining = !op.qp.failed;
        op.step        = SETTLE;
      end
      COMMAND_RESUME_QP: begin
        op.qp.draining = 1'b0;
        if (op.qp.failed) op = failed(op, STATUS_WR_FLUSH_ERR);
      end
      COMMAND_FAIL_QP: op = failed(op, STATUS_WR_FLUSH_ERR);
      default: ;
    endcase
    return op;
  endfunction

  // The QP has asked for attention: it has failed, has more to flush, or its timer may be due.
  function automatic operation_t after_timer(operation_t op, logic dead, logic expired, logic impatient, logic [2:0] retry_cnt);
    if (dead || op.qp.failed) return failed(op, STATUS_WR_FLUSH_ERR);
    if (!expired) return op;
    if (op.qp.rnr_wait) begin
      op.qp.rnr_wait = 1'b0;
      return rewound(op);
    end
    if (impatient) begin
      op.counts           = count(COUNTER_EARLY_RESENDS);
      op.qp.trip.patience = op.qp.trip.patience + 1'b1;
      op.qp.recovering    = 1'b1;
      return rewound(op);
    end
    op.counts = count(COUNTER_TIMEOUTS);
    return retried(op, retry_cnt);
  endfunction

  // Whatever is left to do, one thing a step.
  function automatic operation_t after_settle(operation_t op, facts_t facts, logic in_reset);
    logic unused = ^facts;
    if (op.holds_frame) begin
      op.job         = JOB_FREE;
      op.holds_frame = 1'b0;
      op.step        = SETTLE;
    end else if (op.own_nak) begin
      // Also if the NAK came too late to fail a WQE
      op.job     = JOB_FAIL;
      op.own_nak = 1'b0;
      op.step    = SETTLE;
    end else if (!op.qp.failed && !facts.dead && !in_reset) begin
      if (facts.at_fault) return failed(op, op.qp.fault);
      if (facts.unreported) op.step = REPORT;
      else if (op.qp.draining && !facts.pending) begin
        op.job         = JOB_DRAINED;
        op.qp.draining = 1'b0;
      end
    end
    return op;
  endfunction

  function automatic operation_t after_report(operation_t op);
    op.job         = JOB_EARLY;
    op.qp.reported = op.qp.reported + 1'b1;
    op.step        = SETTLE;
    return op;
  endfunction

  // Only a command flushes a long queue in one go. Otherwise the scheduler sees what is left, and asks again.
  function automatic operation_t after_flush(operation_t op, facts_t facts, logic commanded, logic resumes);
    logic unused = ^facts;
    op.step = SETTLE;
    if (!facts.at_tail) begin
      if (op.flushed != '1 || commanded) op.step = FLUSH;
      op            = head_finished(op, facts.early, facts.last_psn, op.qp.record);
      op.job        = JOB_FLUSH;
      op.qp.injects = 1'b0;
      op.status     = STATUS_WR_FLUSH_ERR;
      op.flushed    = op.flushed + 1'b1;
    end else if (resumes && !facts.dead) begin
      op                = rewound(op);
      op.qp.failed      = 1'b0;
      op.qp.sent        = op.qp.head;
      op.qp.head_psn    = op.qp.sent_psn;
      op.qp.unacked_psn = op.qp.sent_psn;
    end
    return op;
  endfunction
endpackage
