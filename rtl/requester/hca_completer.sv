// The requester's half of the transport. It learns what has been sent from notices and what has arrived from
// responses; from them it finishes WQEs in order, goes back after a loss, waits out RNR NAKs, and flushes.
//
// One operation runs at a time on a copy of the QP's state, which is stored while the next one is picked.
module hca_completer
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t     control_i,
    input  logic         control_valid_i,
    output logic         control_ready_o,
    output send_report_t report_o,  // With control_ready_o
    input  fault_t       fault_i,
    input  logic [31:0]  ip_i,

    input  ticks_t now_i,
    output ticks_t earliest_o,
    output logic   armed_o,

    input send_doorbell_t doorbell_i,
    input logic           doorbell_valid_i,

    input  number_t flush_qpn_i,
    input  logic    flush_valid_i,
    output logic    flush_ready_o,

    input  tx_done_t notice_i,
    input  logic    notice_valid_i,
    output logic    notice_ready_o,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,

    output progress_t progress_o,
    output logic      progress_valid_o,
    output logic      progress_wakes_o,  // It matters to the scheduler too
    input  logic      progress_room_i,

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_ready_i,

    output counts_t counts_o,
    output logic    active_o
);
  localparam int WINDOW_BITS = $clog2(SEND_WINDOW);
  typedef logic [$clog2(NUM_QPS)+WINDOW_BITS-1:0] slot_t;

  typedef struct packed {
    state_e      state;
    service_e    service;
    logic [2:0]  mtu, retry_cnt, rnr_retry;
    logic [4:0]  timeout;
    logic        own_peer;  // The QP is connected to itself
    logic [31:0] peer_ip;
  } setting_t;

  typedef struct packed {
    logic        started, failed, draining, rnr_wait;
    logic        resend_due;  // It has gone back, and nothing of the new epoch has left yet
    logic        recovering;  // The gap at unacked_psn has been paid for
    logic        asked;  // A packet that must be answered has left since the last progress
    logic        injects;
    status_e     fault;  // Why the WQE at fault_index could not be sent. Those before it finish first
    epoch_t      epoch;
    reads_t      reads_done;
    logic [2:0]  retries;
    logic [15:0] rnr_naks;
    psn_t        head_psn, unacked_psn, sent_psn;
    index_t      head, reported, sent, fault_index;  // From head to reported: inject requests that completed early
  } requester_t;

  typedef enum logic [2:0] {IDLE, LOAD, RETIRE, JUDGE, SETTLE, REPORT, FLUSH} step_e;
  typedef enum logic [2:0] {NOTHING, NOTICE, CONTROL, RESPONSE, KICK} source_e;

  step_e state_q;
  source_e source, source_q;
  number_t qpn, qpn_q, kick_qpn, due_qpn;
  setting_t setting;
  requester_t stored, qp_q;
  record_t record;
  aeth_t aeth;
  refusal_e refusal;
  status_e status_q;  // For the next WQE to be flushed
  psn_t covered_q;  // The response acknowledges every PSN before this one
  index_t tail, record_index;
  logic [33:0] ticks_q;
  logic [$clog2(FLUSH_TURN)-1:0] flushed_q;
  logic steps, start, stores, dirty_q, wakes_q, restart_q, gap_q, holds_frame_q, kick_first_q, own_nak_q;
  logic kick_valid, due_valid, in_error, nak_follows, awaits_own_nak, dead, reliable, is_ack, timer_running, timer_expired, timer_runs;
  logic at_fault, beyond, retires, records, clears_tail, timers_active, unused;

  // ---- Picking an operation

  // A notice goes first, so that no response is seen before the packet that it answers.
  always_comb begin
    if (notice_valid_i) {source, qpn} = {NOTICE, notice_i.qpn};
    else if (control_valid_i && !doorbell_valid_i && !(dirty_q && source_q == CONTROL)) begin
      {source, qpn} = {CONTROL, control_i.number};
    end else if (frame_valid_i && !(dirty_q && source_q == RESPONSE) && !(kick_valid && kick_first_q)) begin
      {source, qpn} = {RESPONSE, frame_i.qpn};
    end else {source, qpn} = {kick_valid ? KICK : NOTHING, kick_qpn};
  end

  assign steps    = !job_valid_o || job_ready_i;
  assign start    = steps && state_q == IDLE && source != NOTHING && progress_room_i;
  assign stores   = steps && state_q == IDLE && dirty_q;
  assign active_o = start || (steps && (state_q != IDLE || dirty_q)) || timers_active;
  assign unused   = ^{control_i, doorbell_i, frame_i, aeth, record_index};

  assign notice_ready_o  = steps && state_q == LOAD && source_q == NOTICE;
  assign frame_ready_o   = stores && source_q == RESPONSE;
  assign control_ready_o = stores && source_q == CONTROL;
  assign flush_ready_o   = !fault_i.valid;
  assign clears_tail     = control_valid_i && control_i.opcode == COMMAND_RESET_QP;

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_kicks (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(fault_i.valid ? fault_i.failed : flush_valid_i || due_valid),
      .add_qpn_i(fault_i.valid ? fault_i.qpn : flush_valid_i ? flush_qpn_i : due_qpn),
      .qpn_o(kick_qpn), .valid_o(kick_valid), .ready_i(start && source == KICK)
  );

  // ---- State

  assign aeth     = frame_i.extension;
  assign is_ack   = frame_i.opcode.operation == OP_ACKNOWLEDGE;
  assign refusal  = frame_i.traits.aeth ? refusal_of(aeth.syndrome) : REFUSAL_NONE;
  assign reliable = setting.service == SERVICE_RC;
  assign dead     = (in_error && !awaits_own_nak) || setting.state == STATE_ERR;
  assign at_fault = qp_q.fault != STATUS_SUCCESS && qp_q.fault_index == qp_q.head;
  assign beyond   = psn_before(record.last_psn, covered_q);
  assign retires  = !at_fault && qp_q.head != qp_q.sent && record.awaits == AWAIT_ACK && beyond;
  assign records  = notice_ready_o && notice_i.kind == DONE_REQUEST && notice_i.status == STATUS_SUCCESS && !notice_i.purged;
  assign record_index = state_q == LOAD ? stored.head : state_q == RETIRE ? qp_q.head + 1'b1 : qp_q.reported;

  // A QP that has refused its own request lives on until the NAK has come round, which says what finished and what failed.
  assign awaits_own_nak = nak_follows && setting.own_peer;

  hca_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(setting_t'{
        state: control_i.given.state, service: control_i.given.service, mtu: control_i.given.mtu,
        retry_cnt: control_i.given.retry_cnt, rnr_retry: control_i.given.rnr_retry, timeout: control_i.given.timeout,
        own_peer: control_i.given.path.ip == ip_i && control_i.given.path.qpn == 24'(control_i.number),
        peer_ip: control_i.given.path.ip
      }),
      .read_i(start), .read_address_i(qpn), .read_data_o(setting)
  );

  hca_ram #(.data_t(requester_t), .DEPTH(NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_requesters (
      .clk_i, .write_i(stores), .write_address_i(qpn_q), .write_data_i(qp_q),
      .read_i(start), .read_address_i(qpn), .read_data_o(stored)
  );

  hca_ram #(.data_t(record_t), .address_t(slot_t), .DEPTH(NUM_QPS * SEND_WINDOW), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_records (
      .clk_i, .write_i(records), .write_address_i(slot_t'({qpn_q, notice_i.index[WINDOW_BITS-1:0]})),
      .write_data_i(notice_i.record), .read_i(steps && (state_q inside {LOAD, SETTLE} || (state_q == RETIRE && retires))),
      .read_address_i(slot_t'({qpn_q, WINDOW_BITS'(record_index)})), .read_data_o(record)
  );

  hca_ram #(.data_t(index_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_tails (
      .clk_i, .write_i(doorbell_valid_i || clears_tail), .write_address_i(doorbell_valid_i ? doorbell_i.qpn : control_i.number),
      .write_data_i(doorbell_valid_i ? doorbell_i.tail : control_i.given.sq_index),
      .read_i(start), .read_address_i(qpn), .read_data_o(tail)
  );

  hca_flags #(.WIDTH(2), .DEPTH(NUM_QPS)) u_errors (
      .clk_i, .write_i(fault_i.valid), .write_number_i(fault_i.qpn), .write_data_i({fault_i.failed, fault_i.nak_follows}),
      .number_i(qpn_q), .data_o({in_error, nak_follows})
  );

  assign timer_runs = !qp_q.failed && setting.state != STATE_RESET &&
      (qp_q.rnr_wait || (reliable && setting.timeout != '0 && qp_q.unacked_psn != qp_q.sent_psn && !qp_q.resend_due));

  hca_timers #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_timers (
      .set_i(stores && (timer_runs != timer_running || restart_q)), .set_qpn_i(qpn_q), .set_running_i(timer_runs),
      .set_ticks_i(ticks_q), .ask_i(start), .ask_qpn_i(qpn), .running_o(timer_running), .expired_o(timer_expired),
      .due_qpn_o(due_qpn), .due_valid_o(due_valid), .due_ready_i(!fault_i.valid && !flush_valid_i),
      .active_o(timers_active), .*
  );

  assign progress_valid_o = stores;
  assign progress_wakes_o = stores && wakes_q;
  assign progress_o = '{
      halted: !qp_q.started || qp_q.failed || qp_q.rnr_wait, failed: qp_q.failed, epoch: qp_q.epoch,
      reads_done: qp_q.reads_done, head_psn: qp_q.head_psn, unacked_psn: qp_q.unacked_psn, sent_psn: qp_q.sent_psn,
      head: qp_q.head, qpn: qpn_q
  };
  assign report_o = '{
      head: qp_q.head, tail: tail, rnr_naks: qp_q.rnr_naks, retries: qp_q.retries, rnr_wait: qp_q.rnr_wait,
      draining: qp_q.draining, failed: qp_q.failed, unacked_psn: qp_q.unacked_psn, next_psn: qp_q.sent_psn,
      reserved0: '0, reserved1: '0
  };

  // ---- Moves that the steps share

  // RNR timer codes run 10, 20, 30, 40, 60, 80, 120 us and so on, with 0 last. A tick is added for the one under way.
  function automatic logic [33:0] rnr_ticks(logic [4:0] code);
    logic [4:0] rank = code - 5'd2;
    if (code == 5'd1) return 34'd11;
    return ((rank[0] ? 34'd1875 : 34'd1250) << rank[4:1] >> 6) + 34'd2;
  endfunction

  task automatic new_job();
    job_o                   <= '0;
    job_o.outcome.qpn       <= qpn_q;
    job_o.outcome.requester <= 1'b1;
    job_o.outcome.index     <= qp_q.head;
    job_valid_o             <= 1'b1;
  endtask

  task automatic finish_head(logic signaled);
    logic early = qp_q.head != qp_q.reported;
    job_o.outcome.completes <= !early;
    job_o.outcome.releases  <= early;
    job_o.outcome.has_wqe   <= 1'b1;
    job_o.outcome.signaled  <= signaled;
    qp_q.head               <= qp_q.head + 1'b1;
    qp_q.head_psn           <= record.last_psn + 1'b1;
    if (!early) qp_q.reported <= qp_q.head + 1'b1;
    wakes_q <= 1'b1;
  endtask

  task automatic free_frame();
    job_o.frees   <= frame_i.kept;
    job_o.free_to <= frame_i.free_to;
    holds_frame_q <= 1'b0;
  endtask

  task automatic advance(psn_t psn);
    qp_q.unacked_psn <= psn;
    qp_q.retries     <= '0;
    qp_q.rnr_naks    <= '0;
    qp_q.recovering  <= 1'b0;
    qp_q.asked       <= 1'b0;
    restart_q        <= !qp_q.rnr_wait;
    wakes_q          <= 1'b1;
  endtask

  task automatic go_back(epoch_t epoch);
    qp_q.epoch      <= epoch + 1'b1;
    qp_q.resend_due <= 1'b1;
    qp_q.asked      <= 1'b0;
    qp_q.fault      <= STATUS_SUCCESS;
    wakes_q         <= 1'b1;
  endtask

  task automatic fail(status_e status);
    qp_q.failed   <= 1'b1;
    qp_q.rnr_wait <= 1'b0;
    qp_q.draining <= 1'b0;
    status_q      <= status;
    wakes_q       <= 1'b1;
    state_q       <= FLUSH;
  endtask

  task automatic retry(logic [2:0] retries, epoch_t epoch);
    if (retries >= setting.retry_cnt) fail(STATUS_RETRY_EXC_ERR);
    else begin
      qp_q.retries    <= retries + 1'b1;
      qp_q.recovering <= 1'b1;
      go_back(epoch);
    end
  endtask

  // ---- The first step of each operation

  task automatic load_request_notice();
    logic current = notice_i.epoch == stored.epoch;
    if (notice_i.purged) begin
      if (current) go_back(stored.epoch);
    end else if (notice_i.status != STATUS_SUCCESS) begin
      // A failed resend of what has been acknowledged since is nobody's error.
      if (current && index_before(notice_i.index, stored.head)) go_back(stored.epoch);
      else if (current) begin
        qp_q.fault       <= notice_i.status;
        qp_q.fault_index <= notice_i.index;
        state_q          <= SETTLE;
      end
    end else begin
      if (!index_before(notice_i.index, stored.sent)) qp_q.sent <= notice_i.index + 1'b1;
      if (psn_before(notice_i.psn, stored.sent_psn)) counts_o <= count(COUNTER_RESENT_PACKETS);
      else qp_q.sent_psn <= notice_i.psn + 1'b1;
      // The peer's time starts with the first packet that it must answer.
      if (current) begin
        qp_q.resend_due <= 1'b0;
        qp_q.asked      <= stored.asked || notice_i.asks;
        restart_q       <= !stored.asked && !stored.rnr_wait;
      end
      if (notice_i.record.inject) qp_q.injects <= 1'b1;
      covered_q <= notice_i.psn + 1'b1;
      state_q   <= !reliable ? RETIRE : notice_i.record.inject ? SETTLE : IDLE;
    end
  endtask

  // These only pass through, to keep their place among the jobs.
  task automatic load_other_notice();
    new_job();
    job_o.outcome.requester <= 1'b0;
    job_o.outcome.barrier   <= notice_i.kind == DONE_BARRIER;
    job_o.outcome.kind      <= ENTRY_REMOTE_READ;
    job_o.outcome.length    <= notice_i.read_length;
    job_o.outcome.completes <= notice_i.read_length != '0 && notice_i.status == STATUS_SUCCESS;
    job_o.outcome.reply.psn <= notice_i.psn;
    if (notice_i.purged) job_o.outcome.reply.kind <= notice_i.is_ack ? REPLY_ACK_PURGED : REPLY_DATA_PURGED;
    if (notice_i.status != STATUS_SUCCESS) begin
      job_o.outcome.broke          <= 1'b1;
      job_o.outcome.events         <= raise(notice_i.status == STATUS_REM_ACCESS_ERR ? EVENT_QP_ACCESS_ERR : EVENT_QP_FATAL);
      job_o.outcome.reply.kind     <= REPLY_ABORT;
      job_o.outcome.reply.syndrome <= notice_i.status == STATUS_REM_ACCESS_ERR ? NAK_ACCESS : NAK_OPERATION;
    end
    dirty_q <= 1'b0;
  endtask

  task automatic load_response(logic live);
    holds_frame_q <= frame_i.kept;
    covered_q     <= frame_i.psn + psn_t'(is_ack && refusal == REFUSAL_NONE);
    own_nak_q     <= awaits_own_nak && frame_i.known && frame_i.source_ip == setting.peer_ip && refusal == REFUSAL_ERROR;
    state_q       <= SETTLE;
    if (!frame_i.known || !live) counts_o <= count(COUNTER_DROP_NOT_READY);
    else if (!reliable || frame_i.source_ip != setting.peer_ip) counts_o <= count(COUNTER_DROP_MISMATCH);
    else if (frame_i.psn - stored.unacked_psn >= stored.sent_psn - stored.unacked_psn) counts_o <= count(COUNTER_DROP_STALE);
    else begin
      if (is_ack) counts_o <= count_refusal(refusal, COUNTER_RX_SEQUENCE_NAKS, COUNTER_RX_RNR_NAKS, COUNTER_RX_ERROR_NAKS);
      state_q <= RETIRE;
    end
  endtask

  task automatic load_control();
    unique case (control_i.opcode)
      COMMAND_RESET_QP: begin
        qp_q          <= '0;
        qp_q.head     <= control_i.given.sq_index;
        qp_q.reported <= control_i.given.sq_index;
        qp_q.sent     <= control_i.given.sq_index;
        wakes_q       <= 1'b1;
      end
      COMMAND_START_SEND: begin
        qp_q.started     <= 1'b1;
        qp_q.head_psn    <= control_i.given.sq_psn;
        qp_q.unacked_psn <= control_i.given.sq_psn;
        qp_q.sent_psn    <= control_i.given.sq_psn;
        go_back(stored.epoch);
      end
      COMMAND_DRAIN_QP: begin
        qp_q.draining <= !stored.failed;
        state_q       <= SETTLE;
      end
      COMMAND_RESUME_QP: begin
        qp_q.draining <= 1'b0;
        if (stored.failed) fail(STATUS_WR_FLUSH_ERR);
      end
      COMMAND_FAIL_QP: fail(STATUS_WR_FLUSH_ERR);
      default: ;
    endcase
  endtask

  task automatic load_kick();
    if (dead || stored.failed) fail(STATUS_WR_FLUSH_ERR);
    else if (timer_expired && stored.rnr_wait) begin
      qp_q.rnr_wait <= 1'b0;
      go_back(stored.epoch);
    end else if (timer_expired) begin
      counts_o <= count(COUNTER_TIMEOUTS);
      retry(stored.retries, stored.epoch);
    end
  endtask

  // ---- Later steps

  // Finishes one WQE that the response covers. Only its own response finishes a READ or atomic; one that reaches
  // beyond it shows a gap.
  task automatic retire();
    logic pending = qp_q.head != qp_q.sent;
    logic awaits_data = pending && record.awaits inside {AWAIT_DATA, AWAIT_ATOMIC};
    logic gap = awaits_data ? covered_q != qp_q.unacked_psn : pending && record.awaits == AWAIT_EMPTY && beyond;
    psn_t reached = awaits_data ? qp_q.unacked_psn : gap ? record.last_psn : covered_q;
    logic plain = source_q == NOTICE || (is_ack && refusal == REFUSAL_NONE);
    gap_q <= gap;
    if (retires) begin
      new_job();
      finish_head(record.signaled);
      advance(record.last_psn + 1'b1);
    end else if (at_fault) fail(qp_q.fault);
    else begin
      if (reached != qp_q.unacked_psn) advance(reached);
      if (gap || !plain) state_q <= JUDGE;
      else state_q <= holds_frame_q || qp_q.injects || qp_q.draining ? SETTLE : IDLE;
    end
  endtask

  task automatic take_data();
    logic ends = frame_i.psn == record.last_psn;
    logic expected;
    unique case (record.awaits)
      AWAIT_DATA: expected = frame_i.traits.data && frame_i.traits.last == ends &&
          (ends ? frame_i.length != '0 && frame_i.length <= mtu_bytes(setting.mtu) : frame_i.length == mtu_bytes(setting.mtu));
      AWAIT_EMPTY: expected = frame_i.traits.data && frame_i.traits.last && ends && frame_i.length == '0;
      AWAIT_ATOMIC: expected = !frame_i.traits.data && frame_i.length == '0;
      default: expected = 1'b0;
    endcase
    // Only an Acknowledge may carry a NAK.
    if (expected && refusal == REFUSAL_NONE) begin
      new_job();
      free_frame();
      job_o.place           <= record.awaits == AWAIT_EMPTY ? PLACE_NONE : PLACE_LIST;
      job_o.exact           <= ends;
      job_o.literal         <= record.awaits == AWAIT_ATOMIC;
      job_o.value           <= aeth.original;
      job_o.source          <= record.awaits == AWAIT_ATOMIC ? '0 : frame_i.payload;
      job_o.length          <= record.awaits == AWAIT_ATOMIC ? span_t'(ATOMIC_BYTES) : frame_i.length;
      job_o.offset          <= packet_offset(frame_i.psn - qp_q.head_psn, setting.mtu);
      job_o.outcome.has_wqe <= 1'b1;
      advance(frame_i.psn + 1'b1);
      if (ends) begin
        finish_head(record.signaled);
        qp_q.reads_done <= qp_q.reads_done + 1'b1;
      end
    end else fail(STATUS_BAD_RESP_ERR);
  endtask

  // What the response says of the oldest unacknowledged packet. While a resend is coming anyway, a NAK is old news.
  task automatic judge();
    logic resending = qp_q.rnr_wait || qp_q.resend_due;
    logic rnr_spent = setting.rnr_retry != RNR_RETRY_FOREVER && qp_q.rnr_naks >= 16'(setting.rnr_retry);
    state_q <= SETTLE;
    if (gap_q || (is_ack && refusal == REFUSAL_SEQUENCE)) begin
      if (!resending && !qp_q.recovering) retry(qp_q.retries, qp_q.epoch);
    end else if (!is_ack) take_data();
    else if (refusal == REFUSAL_RNR) begin
      if (!resending && rnr_spent) fail(STATUS_RNR_RETRY_EXC_ERR);
      else if (!resending) begin
        qp_q.rnr_wait   <= 1'b1;
        qp_q.rnr_naks   <= qp_q.rnr_naks + 16'(qp_q.rnr_naks != '1);
        qp_q.retries    <= '0;
        qp_q.recovering <= 1'b0;
        ticks_q         <= rnr_ticks(aeth.syndrome[4:0]);
        restart_q       <= 1'b1;
        wakes_q         <= 1'b1;
      end
    end else if (aeth.syndrome == NAK_INVALID) fail(STATUS_REM_INV_REQ_ERR);
    else if (aeth.syndrome == NAK_ACCESS) fail(STATUS_REM_ACCESS_ERR);
    else fail(aeth.syndrome == NAK_OPERATION ? STATUS_REM_OP_ERR : STATUS_BAD_RESP_ERR);
  endtask

  task automatic settle();
    if (holds_frame_q) begin
      new_job();
      free_frame();
    end else if (own_nak_q) begin
      // Also if the NAK came too late to fail a WQE
      new_job();
      job_o.outcome.fails <= 1'b1;
      own_nak_q           <= 1'b0;
    end else if (qp_q.failed || dead || setting.state == STATE_RESET) state_q <= IDLE;
    else if (at_fault) fail(qp_q.fault);
    else if (qp_q.injects && qp_q.reported != qp_q.sent) state_q <= REPORT;
    else begin
      if (qp_q.draining && qp_q.head == qp_q.sent) begin
        new_job();
        job_o.outcome.events <= raise(EVENT_SQ_DRAINED);
        qp_q.draining        <= 1'b0;
      end
      state_q <= IDLE;
    end
  endtask

  task automatic report_early();
    state_q <= IDLE;
    if (record.inject) begin
      new_job();
      job_o.outcome.index     <= qp_q.reported;
      job_o.outcome.completes <= 1'b1;
      job_o.outcome.has_wqe   <= 1'b1;
      job_o.outcome.signaled  <= 1'b1;
      job_o.outcome.slot_held <= 1'b1;
      qp_q.reported           <= qp_q.reported + 1'b1;
      state_q                 <= SETTLE;
    end
  endtask

  // The scheduler sees what is left of a long queue, and asks again.
  task automatic flush();
    if (qp_q.head != tail) begin
      new_job();
      finish_head(1'b1);
      job_o.outcome.status <= status_q;
      job_o.outcome.fails  <= reliable && status_q != STATUS_WR_FLUSH_ERR;
      if (qp_q.head != qp_q.reported && qp_q.injects) job_o.outcome.events <= raise(EVENT_INJECT_FAILED);
      qp_q.injects <= 1'b0;
      status_q     <= STATUS_WR_FLUSH_ERR;
      flushed_q    <= flushed_q + 1'b1;
      if (flushed_q == '1 && source_q != CONTROL) state_q <= SETTLE;
    end else begin
      if (source_q == CONTROL && control_i.opcode == COMMAND_RESUME_QP && !reliable && !dead) begin
        qp_q.failed      <= 1'b0;
        qp_q.sent        <= qp_q.head;
        qp_q.head_psn    <= qp_q.sent_psn;
        qp_q.unacked_psn <= qp_q.sent_psn;
        go_back(qp_q.epoch);
      end
      state_q <= SETTLE;
    end
  endtask

  always_ff @(posedge clk_i) begin
    counts_o <= '0;
    if (job_ready_i) job_valid_o <= 1'b0;

    if (steps) begin
      unique case (state_q)
        IDLE: begin
          dirty_q <= start;
          if (start) begin
            source_q <= source;
            qpn_q    <= qpn;
            state_q  <= LOAD;
            if (source inside {RESPONSE, KICK}) kick_first_q <= source == RESPONSE;
          end
        end

        LOAD: begin
          automatic logic live = setting.state != STATE_RESET && stored.started && !stored.failed && !dead;
          qp_q          <= stored;
          ticks_q       <= (34'd4 << setting.timeout) + 1'b1;
          flushed_q     <= '0;
          wakes_q       <= 1'b0;
          restart_q     <= 1'b0;
          holds_frame_q <= 1'b0;
          own_nak_q     <= 1'b0;
          state_q       <= IDLE;
          unique case (source_q)
            NOTICE: begin
              if (notice_i.kind != DONE_REQUEST) load_other_notice();
              else if (live) load_request_notice();
            end
            RESPONSE: load_response(live);
            CONTROL: load_control();
            default: if (setting.state != STATE_RESET) load_kick();
          endcase
        end

        RETIRE: retire();
        JUDGE: judge();
        SETTLE: settle();
        REPORT: report_early();
        FLUSH: flush();
        default: ;
      endcase
    end

    if (rst_i) begin
      state_q      <= IDLE;
      dirty_q      <= 1'b0;
      job_valid_o  <= 1'b0;
      kick_first_q <= 1'b0;
    end else if (stores && setting.state != STATE_RESET) begin
      records_full: cover (qp_q.sent - qp_q.head == index_t'(SEND_WINDOW));
      records_empty: cover (source_q == RESPONSE && wakes_q && qp_q.sent == qp_q.head);
    end
  end

  // ---- Promises

  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));

  // A QP in RESET may never have been cleared.
  always_ff @(posedge clk_i) begin
    if (stores) begin
      if (!rst_i && setting.state != STATE_RESET && !qp_q.failed) begin
        assert (qp_q.sent - qp_q.head <= index_t'(SEND_WINDOW)) else $error("more WQEs are unfinished than have records");
        assert (qp_q.reported - qp_q.head <= qp_q.sent - qp_q.head) else $error("a WQE completed before it was sent");
        assert (source_q != RESPONSE || !psn_before(qp_q.sent_psn, qp_q.unacked_psn))
        else $error("a PSN was acknowledged before it was sent");
      end
    end
  end
endmodule
