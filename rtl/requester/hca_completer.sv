// The requester's half of the transport. It learns what has been sent from tx_done and what has arrived from
// responses; from them it finishes WQEs in order, goes back after a loss, waits out RNR NAKs, and flushes.
//
// An operation is picked, has its QP read for two cycles, and then runs in steps of two: one compares, and one updates
// by the rules of hca_requester_pkg. The next is read meanwhile. A packet that has left takes one step, and so does
// an ACK for each WQE that it finishes, on the same QP or on different ones.
module hca_completer
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_requester_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter bit EARLY_RESEND = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t     control_i,
    input  logic         control_valid_i,
    output logic         control_ready_o,
    output send_report_t report_o,  // With control_ready_o
    input  fault_t       fault_i,
    input  logic         to_self_i,  // The command's path leads to this port

    input  ticks_t now_i,
    output ticks_t earliest_o,
    output logic   armed_o,

    input send_doorbell_t doorbell_i,
    input logic           doorbell_valid_i,

    input  number_t flush_qpn_i,
    input  logic    flush_valid_i,
    output logic    flush_ready_o,

    input  tx_done_t tx_done_i,
    input  logic     tx_done_valid_i,
    output logic     tx_done_ready_o,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,
    input  logic   turn_i,  // The oldest frame that it holds may make jobs
    output logic   finished_o,  // That frame has made its last

    output progress_t progress_o,
    output logic      progress_valid_o,
    output logic      progress_wakes_o,  // It matters to the scheduler too
    input  logic      progress_room_i,  // For two more

    input  read_limit_t read_limit_i,
    output logic        reads_full_o,
    output share_e      share_o,

    output number_t job_qpn_o,  // A cycle before job_o
    output job_t    job_o,
    output logic    job_valid_o,
    input  logic    job_ready_i,

    output counts_t counts_o,
    output logic    active_o
);
  typedef enum logic [2:0] {NOTHING, TX_DONE, CONTROL, RESPONSE, ATTENTION} source_e;

  // ---- Picking an operation, and reading its QP

  source_e source, next_source_q;
  number_t qpn, next_qpn_q, attention_qpn, due_qpn, doorbell_qpn_q;
  requester_setting_t next_setting;
  requester_t stored;
  tx_done_t next_done_q;
  response_t next_response_q;
  psn_t next_psn_q;
  index_t next_tail, doorbell_tail_q;
  logic picks, reading_q, waiting_q, loads, control_taken_q, attention_first_q, attention_valid, due_valid, doorbell_q, unused;

  // What has left goes first, so that no response is seen before the packet that it answers.
  always_comb begin
    if (tx_done_valid_i) {source, qpn} = {TX_DONE, tx_done_i.qpn};
    else if (control_valid_i && !control_taken_q && !doorbell_q) {source, qpn} = {CONTROL, control_i.number};
    else if (frame_valid_i && !(attention_valid && attention_first_q)) {source, qpn} = {RESPONSE, frame_i.qpn};
    else {source, qpn} = {attention_valid ? ATTENTION : NOTHING, attention_qpn};
  end

  assign tx_done_ready_o = !reading_q && (!waiting_q || loads);
  assign picks           = tx_done_ready_o && source != NOTHING;
  assign frame_ready_o   = picks && source == RESPONSE;
  assign flush_ready_o   = !fault_i.valid;

  function automatic response_t response_of_frame();
    aeth_t aeth = frame_i.extension;
    logic unused_aeth = ^aeth;
    return '{
        known: frame_i.known, kept: frame_i.kept, is_ack: frame_i.opcode.operation == OP_ACKNOWLEDGE,
        data: frame_i.traits.data, last: frame_i.traits.last,
        refusal: frame_i.traits.aeth ? refusal_of(aeth.syndrome) : REFUSAL_NONE, syndrome: aeth.syndrome,
        length: frame_i.length, payload: frame_i.payload, free_to: frame_i.free_to, source_ip: frame_i.source_ip,
        stranger: frame_i.stranger, original: aeth.original
    };
  endfunction

  always_ff @(posedge clk_i) begin
    reading_q       <= !rst_i && picks;
    waiting_q       <= !rst_i && (reading_q || (waiting_q && !loads));
    control_taken_q <= !rst_i && !control_ready_o && (control_taken_q || (picks && source == CONTROL));
    doorbell_q      <= doorbell_valid_i;
    if (doorbell_valid_i) {doorbell_qpn_q, doorbell_tail_q} <= {doorbell_i.qpn, doorbell_i.tail};
    if (rst_i) attention_first_q <= 1'b0;
    else if (picks && source inside {RESPONSE, ATTENTION}) attention_first_q <= source == RESPONSE;
    if (picks) begin
      next_source_q   <= source;
      next_qpn_q      <= qpn;
      next_psn_q      <= tx_done_valid_i ? tx_done_i.psn : frame_i.psn;
      next_done_q     <= tx_done_i;
      next_response_q <= response_of_frame();
    end
  end

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_attention (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(fault_i.valid ? fault_i.failed : flush_valid_i || due_valid),
      .add_qpn_i(fault_i.valid ? fault_i.qpn : flush_valid_i ? flush_qpn_i : due_qpn),
      .qpn_o(attention_qpn), .valid_o(attention_valid), .ready_i(picks && source == ATTENTION)
  );

  hca_state_ram #(.data_t(requester_setting_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(requester_setting_t'{
        state: control_i.given.state, reliable: control_i.given.service == SERVICE_RC, mtu: control_i.given.mtu,
        retry_cnt: control_i.given.retry_cnt, rnr_retry: control_i.given.rnr_retry, timeout: control_i.given.timeout,
        early_resend: EARLY_RESEND && control_i.given.early_resend,
        loops: to_self_i, own_peer: to_self_i && control_i.given.path.qpn == 24'(control_i.number),
        counts_sends: control_i.given.counts_sends, peer_ip: control_i.given.path.ip
      }),
      .read_i(picks), .read_address_i(qpn), .read_data_o(next_setting)
  );

  hca_state_ram #(.data_t(index_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_tails (
      .clk_i, .write_i(doorbell_q || (control_valid_i && control_i.opcode == COMMAND_RESET_QP)),
      .write_address_i(doorbell_q ? doorbell_qpn_q : control_i.number),
      .write_data_i(doorbell_q ? doorbell_tail_q : control_i.given.sq_index),
      .read_i(picks), .read_address_i(qpn), .read_data_o(next_tail)
  );

  // ---- Comparing

  step_e state_q;
  source_e source_q;
  number_t qpn_q;
  requester_setting_t setting_q;
  operation_t op_q, op_d;
  tx_done_t done_q;
  response_t response_q;
  arrival_t arrival_q;
  facts_t facts_q;
  sample_t sample_q;
  short_record_t record;  // The one behind the head's; for SETTLE, the first that is not reported
  psn_t psn_q, psn_after_q;
  index_t tail_q;
  logic compares, compared_q, updates, admitted_q, plain_q, jobless_q, inject_q, room_q, ended_q, publishes_q, halts_q;
  logic in_error, nak_follows, asks_timer_q, timer_answered, timer_expired, timers_active, reads_active, impatient;

  assign loads    = waiting_q && state_q == IDLE;
  assign compares = loads || (state_q == TIMER ? timer_answered : state_q != IDLE && !compared_q);
  assign updates  = compared_q && room_q && (jobless_q || !job_valid_o) && (source_q != RESPONSE || turn_i);
  assign active_o = picks || reading_q || compares || updates || ended_q || timers_active || reads_active;
  assign unused   = ^{control_i, doorbell_i, frame_i, setting_q.peer_ip};

  function automatic step_e first_step();
    unique case (next_source_q)
      TX_DONE: return SENT;
      CONTROL: return COMMAND;
      RESPONSE: return ACKNOWLEDGE;
      ATTENTION: return TIMER;
      default: return IDLE;
    endcase
  endfunction

  function automatic logic is_from_peer();
    return next_response_q.source_ip == next_setting.peer_ip && !next_response_q.stranger;
  endfunction

  function automatic arrival_t arrival();
    span_t mtu = mtu_bytes(next_setting.mtu);
    return '{
        ready: next_setting.state != STATE_RESET && stored.started && !stored.failed,
        current: next_done_q.epoch == stored.epoch, fresh: !index_before(next_done_q.index, stored.sent),
        finished: index_before(next_done_q.index, stored.head), resent: psn_before(next_psn_q, stored.sent_psn),
        next_to_report: next_done_q.index == stored.reported,
        foreign: !next_setting.reliable || !is_from_peer(),
        stale: psn_before(next_psn_q, stored.unacked_psn) || !psn_before(next_psn_q, stored.sent_psn),
        empty: next_response_q.length == '0, fits_mtu: next_response_q.length <= mtu, fills_mtu: next_response_q.length == mtu
    };
  endfunction

  // A QP that has refused its own request lives on until the NAK has come round, which says what finished and what failed.
  function automatic logic is_dead(state_e state, logic own_peer);
    return state == STATE_ERR || (in_error && !(nak_follows && own_peer));
  endfunction

  function automatic operation_t started();
    operation_t op = '0;
    op.qp          = stored;
    op.holds_frame = next_source_q == RESPONSE && next_response_q.kept;
    op.own_nak     = next_source_q == RESPONSE && nak_follows && next_setting.own_peer && next_response_q.known &&
        is_from_peer() && next_response_q.refusal == REFUSAL_ERROR;
    return op;
  endfunction

  always_ff @(posedge clk_i) begin
    room_q       <= progress_room_i;
    asks_timer_q <= !rst_i && loads && next_source_q == ATTENTION;
    compared_q   <= !rst_i && (compares ? !(loads && next_source_q == ATTENTION) : compared_q && !updates);
    if (loads) begin
      source_q    <= next_source_q;
      qpn_q       <= next_qpn_q;
      setting_q   <= next_setting;
      tail_q      <= next_tail;
      done_q      <= next_done_q;
      response_q  <= next_response_q;
      psn_q       <= next_psn_q;
      psn_after_q <= next_psn_q + 1'b1;
      plain_q     <= next_source_q == TX_DONE || (next_response_q.is_ack && next_response_q.refusal == REFUSAL_NONE);
      arrival_q   <= arrival();
      sample_q <= EARLY_RESEND && next_setting.early_resend ? sample_of(stored.trip, stored.unacked_psn, next_psn_q, now_i[15:0]) : '0;
    end
    if (compares) begin
      admitted_q <= !loads;
      jobless_q  <= loads && next_source_q == TX_DONE && next_done_q.kind == DONE_REQUEST && !next_done_q.record.inject;
      inject_q   <= facts_q.early ? record.inject : op_q.qp.record.inject;
      facts_q <= facts_of(
          loads ? stored : op_q.qp, loads ? next_psn_q : psn_q, loads ? next_tail : tail_q,
          loads ? next_setting.rnr_retry : setting_q.rnr_retry,
          loads ? is_dead(next_setting.state, next_setting.own_peer) : is_dead(setting_q.state, setting_q.own_peer)
      );
    end
  end

  hca_flags #(.WIDTH(2), .DEPTH(NUM_QPS)) u_errors (
      .clk_i, .write_i(fault_i.valid), .write_number_i(fault_i.qpn), .write_data_i({fault_i.failed, fault_i.nak_follows}),
      .number_i(state_q == IDLE ? next_qpn_q : qpn_q), .data_o({in_error, nak_follows})
  );

  // ---- Updating

  logic live, records;

  assign job_qpn_o = qpn_q;
  assign live      = arrival_q.ready && !facts_q.dead;
  assign impatient = EARLY_RESEND && is_impatient(op_q.qp, setting_q);
  assign records   = state_q == SENT && done_q.kind == DONE_REQUEST && live && arrival_q.fresh &&
                     done_q.status == STATUS_SUCCESS && !done_q.purged;

  function automatic operation_t after_acknowledge(operation_t op);
    if (admitted_q || (response_q.known && live && !arrival_q.foreign && !arrival_q.stale)) begin
      if (!admitted_q && response_q.is_ack) begin
        op.counts = count_refusal(response_q.refusal, COUNTER_RX_SEQUENCE_NAKS, COUNTER_RX_RNR_NAKS, COUNTER_RX_ERROR_NAKS);
      end
      op = after_response(op, response_q, plain_q, psn_q, psn_after_q, arrival_q, facts_q, record, setting_q.retry_cnt);
      if (!admitted_q && sample_q.covers && op.restarts) op.qp.trip = sampled(op.qp.trip, sample_q.patience);
      if (op.step == IDLE && op.own_nak) op.step = SETTLE;
    end else begin
      op.counts = count(!response_q.known || !live ? COUNTER_DROP_NOT_READY
                      : arrival_q.foreign ? COUNTER_DROP_MISMATCH : COUNTER_DROP_STALE);
      op.step   = SETTLE;
    end
    return op;
  endfunction

  // Unless a step says otherwise, it is the last and makes no job.
  always_comb begin
    op_d        = op_q;
    op_d.step   = IDLE;
    op_d.job    = JOB_NONE;
    op_d.counts = '0;
    if (compared_q) begin
      unique case (state_q)
        SENT:
        if (done_q.kind == DONE_LOCAL) op_d = after_local(op_d, done_q, live);
        else if (done_q.kind != DONE_REQUEST) op_d.job = JOB_PASS;
        else if (live) op_d = after_sent(op_d, done_q, psn_after_q, arrival_q, facts_q.pending, setting_q.reliable, now_i[15:0]);
        COMMAND: op_d = after_command(op_d, control_i.opcode, control_i.given.sq_index, control_i.given.sq_psn);
        TIMER: if (setting_q.state != STATE_RESET) op_d = after_timer(op_d, facts_q.dead, timer_expired, impatient, setting_q.retry_cnt);
        ACKNOWLEDGE: op_d = after_acknowledge(op_d);
        SETTLE: op_d = after_settle(op_d, facts_q, setting_q.state == STATE_RESET);
        REPORT: if (inject_q) op_d = after_report(op_d);
        FLUSH:
        op_d = after_flush(op_d, facts_q, source_q == CONTROL,
                           source_q == CONTROL && control_i.opcode == COMMAND_RESUME_QP && !setting_q.reliable);
        IDLE: ;
      endcase
    end
    if (!EARLY_RESEND) op_d.qp.trip = '0;
  end

  function automatic completion_t passed_on();
    completion_t completion = '0;
    logic refused = done_q.status inside {STATUS_REM_ACCESS_ERR, STATUS_MW_BIND_ERR};
    completion.barrier   = done_q.kind == DONE_BARRIER;
    completion.kind      = ENTRY_REMOTE_READ;
    completion.length    = done_q.read_length;
    completion.completes = done_q.read_length != '0 && done_q.status == STATUS_SUCCESS;
    completion.reply.psn = psn_q;
    completion.reply.key = 32'(done_q.index);  // The replier's ticket
    if (done_q.status != STATUS_SUCCESS) begin
      completion.broke          = 1'b1;
      completion.events         = raise(refused ? EVENT_QP_ACCESS_ERR : EVENT_QP_FATAL);
      completion.reply.kind     = REPLY_ABORT;
      completion.reply.syndrome = refused ? NAK_ACCESS : NAK_OPERATION;
    end else if (done_q.purged) completion.reply.kind = done_q.is_ack ? REPLY_ACK_PURGED : REPLY_DATA_PURGED;
    return completion;
  endfunction

  function automatic job_t job_of(job_e kind);
    job_t job = '0;
    logic atomic = op_q.qp.record.awaits == AWAIT_ATOMIC;
    logic finishes_head = kind inside {JOB_RETIRE, JOB_FLUSH} || (kind == JOB_DATA && facts_q.psn_is_last);

    if (state_q == SENT && !(done_q.kind inside {DONE_REQUEST, DONE_LOCAL})) job.completion = passed_on();
    job.completion.qpn       = qpn_q;
    job.completion.requester = kind != JOB_PASS;
    job.completion.index     = state_q inside {SENT, REPORT} ? op_q.qp.reported : op_q.qp.head;
    job.completion.has_wqe   = kind inside {JOB_RETIRE, JOB_DATA, JOB_EARLY, JOB_FLUSH, JOB_LOCAL};
    job.frees                = kind inside {JOB_DATA, JOB_FREE} && response_q.kept;
    job.free_to              = response_q.free_to;
    job.source               = atomic ? '0 : response_q.payload;
    job.length               = atomic ? span_t'(ATOMIC_BYTES) : response_q.length;
    job.offset               = packet_offset(facts_q.ordinal, setting_q.mtu);
    job.value                = response_q.original;
    if (finishes_head) begin
      job.completion.completes = !facts_q.early;
      job.completion.releases  = facts_q.early;
      job.completion.signaled  = kind == JOB_FLUSH || op_q.qp.record.signaled;
    end

    unique case (kind)
      JOB_DATA: begin
        job.place   = op_q.qp.record.awaits == AWAIT_EMPTY ? PLACE_NONE : PLACE_LIST;
        job.exact   = facts_q.psn_is_last;
        job.literal = atomic;
      end
      JOB_EARLY: begin
        job.completion.completes = 1'b1;
        job.completion.signaled  = 1'b1;
        job.completion.slot_held = 1'b1;
      end
      JOB_LOCAL: {job.completion.completes, job.completion.signaled} = {1'b1, done_q.record.signaled};
      JOB_FLUSH: begin
        job.completion.status = op_q.status;
        job.completion.fails  = setting_q.reliable && op_q.status != STATUS_WR_FLUSH_ERR;
        if (facts_q.early && op_q.qp.injects) job.completion.events = raise(EVENT_INJECT_FAILED);
      end
      JOB_FAIL: job.completion.fails = 1'b1;
      JOB_DRAINED: job.completion.events = raise(EVENT_SQ_DRAINED);
      default: ;
    endcase
    if (setting_q.counts_sends && job.completion.requester && job.completion.completes && job.place == PLACE_NONE) job.place = PLACE_PROBE;
    // On loopback, programs count on a send's completion coming after its data.
    job.may_pass = kind inside {JOB_RETIRE, JOB_EARLY, JOB_DATA} && job.place == PLACE_NONE && !job.frees && setting_q.reliable && !setting_q.loops;
    return job;
  endfunction

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else if (loads) state_q <= first_step();
    else if (updates) state_q <= op_d.step;

    if (loads) op_q <= started();
    else if (updates) op_q <= op_d;

    if (updates && !jobless_q) job_o <= job_of(op_d.job);
    job_valid_o <= !rst_i && ((updates && op_d.job != JOB_NONE) || (job_valid_o && !job_ready_i));
    counts_o    <= updates ? op_d.counts : '0;
    ended_q     <= !rst_i && updates && op_d.step == IDLE;
    halts_q     <= !rst_i && updates && op_d.step == FLUSH && state_q != FLUSH;
    publishes_q <= source_q != TX_DONE || done_q.kind inside {DONE_REQUEST, DONE_LOCAL};
  end

  hca_state_ram #(.data_t(requester_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_requesters (
      .clk_i, .write_i(updates), .write_address_i(qpn_q), .write_data_i(op_d.qp),
      .read_i(picks), .read_address_i(qpn), .read_data_o(stored)
  );

  // ---- What the QPs share

  record_look_e look;
  record_move_e move;
  read_news_e read_news_q;
  logic clears;

  assign clears = state_q == FLUSH || (state_q == COMMAND && control_i.opcode == COMMAND_RESET_QP);
  assign look = state_q == IDLE && next_source_q == TX_DONE ? LOOK_FREE : state_q inside {SETTLE, REPORT} ? LOOK_UNREPORTED : LOOK_FOLLOWING;

  always_comb begin
    if (clears) move = RECORD_CLEAR;
    else if (records && facts_q.pending) move = RECORD_APPEND;
    else if (state_q == REPORT && inject_q) move = RECORD_REPORT;
    else move = op_d.job == JOB_RETIRE || (op_d.job == JOB_DATA && facts_q.psn_is_last) ? RECORD_FINISH : RECORD_KEEP;
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || !updates) read_news_q <= READS_SAME;
    else if (clears) read_news_q <= READS_CLEARED;
    else if (op_d.job == JOB_DATA) read_news_q <= facts_q.psn_is_last ? READS_ANSWERED : READS_PROGRESSED;
    else read_news_q <= records && done_q.record.awaits != AWAIT_ACK ? READS_SENT : READS_SAME;
  end

  hca_records #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_records (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number), .picks_i(picks), .pick_qpn_i(qpn), .loads_i(loads),
      .compares_i(compares), .look_i(look), .record_o(record), .updates_i(updates), .qpn_i(qpn_q), .move_i(move),
      .record_i(shortened(done_q.record)), .next_to_report_i(arrival_q.next_to_report), .early_i(facts_q.early), .share_o
  );

  hca_read_limit #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_read_limit (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number), .limit_i(read_limit_i),
      .news_i(read_news_q), .qpn_i(qpn_q), .full_o(reads_full_o), .active_o(reads_active)
  );

  // ---- Telling the others, in the cycle after an operation's last step

  // A failure is told before the flush, or WQEs would still be started after their completions.
  assign finished_o       = ended_q && source_q == RESPONSE;
  assign control_ready_o  = ended_q && source_q == CONTROL;
  assign progress_valid_o = (ended_q && publishes_q) || halts_q;
  assign progress_wakes_o = ended_q && op_q.wakes;
  assign progress_o = '{
      halted: !op_q.qp.started || op_q.qp.failed || op_q.qp.rnr_wait, failed: op_q.qp.failed, epoch: op_q.qp.epoch,
      locals_done: op_q.qp.locals_done, reads_done: op_q.qp.reads_done, head_psn: op_q.qp.head_psn, unacked_psn: op_q.qp.unacked_psn,
      sent_psn: op_q.qp.sent_psn, head: op_q.qp.head, qpn: qpn_q
  };
  assign report_o = '{
      head: op_q.qp.head, tail: tail_q, rnr_naks: op_q.qp.rnr_naks, retries: op_q.qp.retries, rnr_wait: op_q.qp.rnr_wait,
      draining: op_q.qp.draining, failed: op_q.qp.failed, unacked_psn: op_q.qp.unacked_psn, next_psn: op_q.qp.sent_psn,
      reserved0: '0, reserved1: '0
  };

  logic awaits_ack;

  assign awaits_ack = setting_q.reliable && setting_q.timeout != '0 && op_q.qp.unacked_psn != op_q.qp.sent_psn && !op_q.qp.resend_due;

  hca_timers #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_timers (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number), .now_i, .qpn_i(qpn_q),
      .set_i(ended_q && publishes_q), .runs_i(!op_q.qp.failed && setting_q.state != STATE_RESET && (op_q.qp.rnr_wait || awaits_ack)),
      .restarts_i(op_q.restarts), .rnr_i(op_q.qp.rnr_wait),
      .code_i(op_q.qp.rnr_wait ? response_q.syndrome[4:0] : impatient ? op_q.qp.trip.patience : setting_q.timeout),
      .ask_i(asks_timer_q), .answered_o(timer_answered), .expired_o(timer_expired),
      .due_qpn_o(due_qpn), .due_o(due_valid), .due_taken_i(!fault_i.valid && !flush_valid_i),
      .earliest_o, .armed_o, .active_o(timers_active)
  );

  // ---- Promises

  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));
  hca_turn_check u_turn_check (
      .clk_i, .rst_i, .serves_i(picks && source inside {RESPONSE, ATTENTION}), .served_i(int'(source == ATTENTION)),
      .waiting_i({attention_valid, frame_valid_i})
  );

  // A QP in RESET may never have been cleared.
  always_ff @(posedge clk_i) begin
    if (ended_q) begin
      if (!rst_i && setting_q.state != STATE_RESET && !op_q.qp.failed) begin
        automatic index_t unfinished = op_q.qp.sent - op_q.qp.head;
        assert (unfinished <= index_t'(WIDE_WINDOW)) else $error("more WQEs are unfinished than have records");
        assert (op_q.qp.reported - op_q.qp.head <= unfinished) else $error("a WQE completed before it was sent");
        assert (source_q != RESPONSE || !psn_before(op_q.qp.sent_psn, op_q.qp.unacked_psn))
        else $error("a PSN was acknowledged before it was sent");
        records_full: cover (unfinished == index_t'(WIDE_WINDOW));
        records_empty: cover (source_q == RESPONSE && op_q.wakes && unfinished == '0);
      end
    end
    if (updates && records) begin
      assert (rst_i || !facts_q.pending || op_q.qp.newest_psn - op_q.qp.unacked_psn < psn_t'(WIDE_WINDOW))
      else $error("a WQE was started beyond the window");
    end
    if (picks) assert (rst_i || tx_done_valid_i == (source == TX_DONE)) else $error("something went ahead of a packet that has left");
    if (updates && !rst_i) begin
      if (state_q == SENT && done_q.kind == DONE_REQUEST && live) begin
        assert (arrival_q.finished ? !arrival_q.fresh && done_q.index != op_q.qp.head : done_q.index + 1'b1 != op_q.qp.head)
        else $error("a WQE is taken for finished when it is not, or the reverse");
      end
      if (EARLY_RESEND && state_q == SENT && done_q.kind == DONE_REQUEST && live && op_d.qp.trip.timing && !op_q.qp.trip.timing) begin
        assert (done_q.asks && psn_after_q == op_d.qp.sent_psn && op_d.qp.sent_psn != op_q.qp.sent_psn && op_d.qp.trip.left_at == now_i[15:0])
        else $error("a packet is timed that has been sent before, or draws no answer");
      end
      if (op_d.qp.epoch != op_q.qp.epoch) assert (!op_d.qp.trip.timing) else $error("a packet is timed that will be sent twice");
      if (state_q == FLUSH && source_q != CONTROL && !facts_q.at_tail) begin
        assert ((op_d.step == FLUSH) == (int'(op_q.flushed) + 1 < FLUSH_TURN)) else $error("a turn of flushing has another length");
      end
      if (state_q == ACKNOWLEDGE && setting_q.early_resend) begin
        assert (int'(op_d.qp.trip.patience) + 1 >= int'(op_q.qp.trip.patience)) else $error("patience fell by more than a step");
        assert (!sample_q.covers || op_d.qp.trip.patience == op_q.qp.trip.patience || op_d.qp.trip.patience >= sample_q.patience)
        else $error("patience is less than the round trip calls for");
        if (!admitted_q && op_d.restarts && op_d.qp.unacked_psn != op_q.qp.unacked_psn) begin
          assert (window_t'(psn_q) != op_q.qp.trip.psn || !op_d.qp.trip.timing) else $error("an answer did not end its round trip");
        end
      end
    end
    if ($past(loads) && sample_q.covers && !rst_i) begin
      assert (16'($past(now_i[15:0]) - op_q.qp.trip.left_at) >> sample_q.patience == 16'd1 ||
              (sample_q.patience == 5'd1 && 16'($past(now_i[15:0]) - op_q.qp.trip.left_at) < 16'd2))
      else $error("a round trip is mismeasured");
    end
  end
endmodule
