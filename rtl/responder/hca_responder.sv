// The responder's half of the transport. It has each request judged, takes receives, keeps the sequence, and turns
// the packet into a job, without waiting for host memory.
//
// Its two stages take four cycles each. The first reads the QP, and then the receive queue and CQ that it names. The
// second has the region looked up while the rules measure and judge, and then writes. Doorbells take no turn in either.
module hca_responder
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_responder_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter int NUM_CQS = 4,
    parameter bit IMMEDIATE = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t     control_i,
    input  logic         control_valid_i,
    output logic         control_ready_o,
    output recv_report_t report_o,  // With control_ready_o
    input  fault_t       fault_i,
    input  cq_limit_t    cq_limit_i,

    input number_t answered_qpn_i,
    input reads_t  answered_i,
    input logic    answered_valid_i,

    input  recv_doorbell_t doorbell_i,
    input  logic           doorbell_valid_i,
    output logic           doorbell_ready_o,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,
    input  logic   turn_i,  // The oldest frame that it holds may make jobs
    output logic   finished_o,  // That frame has made its last

    output lookup_t lookup_o,
    output logic    lookup_valid_o,
    input  logic    lookup_ready_i,
    input  grant_t  grant_i,
    output logic    grant_held_o,  // For one of the next two jobs

    input  logic          windows_on_i,
    output invalidation_t invalidation_o,
    output logic          invalidation_valid_o,
    input  logic          invalidation_done_i,
    input  logic          invalidation_refused_i,

    output job_t    job_o,
    output logic    job_valid_o,
    input  logic    job_ready_i,
    input  length_t probed_i,
    input  logic    probed_valid_i,

    output counts_t counts_o,
    output logic    active_o
);
  typedef enum logic [2:0] {IDLE, MEASURE, JUDGE, EMIT, PROBE, COMMAND, FLUSH, FINISH} step_e;
  typedef enum logic [1:0] {NOTHING, CONTROL, PACKET, ATTENTION} source_e;

  // ---- Picking an operation, and reading its tables

  source_e source, next_source_q;
  number_t number, next_number_q, attention_qpn, queue_number, cq_number;
  frame_t next_frame_q;
  responder_setting_t next_setting;
  responder_t stored;
  posted_t posted;
  taken_t stored_taken;
  cq_index_t allowed, promised;
  reads_t answered;
  logic [2:0] reading_q;  // A bit for each cycle since the pick
  logic picks, waiting_q, loads, control_taken_q, attention_first_q, attention_valid, names_queue_q, names_cq_q, unused;

  always_comb begin
    if (control_valid_i && !control_taken_q) {source, number} = {CONTROL, control_i.number};
    else if (frame_valid_i && !(attention_valid && attention_first_q)) {source, number} = {PACKET, frame_i.qpn};
    else {source, number} = {attention_valid ? ATTENTION : NOTHING, attention_qpn};
  end

  assign picks         = reading_q == '0 && (!waiting_q || loads) && source != NOTHING;
  assign frame_ready_o = picks && source == PACKET;
  assign queue_number  = names_queue_q ? next_number_q : next_setting.rq;
  assign cq_number     = names_cq_q ? next_number_q : next_setting.cq;

  always_ff @(posedge clk_i) begin
    reading_q       <= rst_i ? '0 : {reading_q[1:0], picks};
    waiting_q       <= !rst_i && (reading_q[2] || (waiting_q && !loads));
    control_taken_q <= !rst_i && !control_ready_o && (control_taken_q || (picks && source == CONTROL));
    if (rst_i) attention_first_q <= 1'b0;
    else if (picks && source != CONTROL) attention_first_q <= source == PACKET;
    if (picks) begin
      next_source_q <= source;
      next_number_q <= number;
      next_frame_q  <= frame_i;
      names_queue_q <= source == CONTROL && control_i.opcode inside {COMMAND_WRITE_RQ, COMMAND_ARM_SRQ};
      names_cq_q    <= source == CONTROL && control_i.opcode == COMMAND_WRITE_CQ;
    end
  end

  hca_state_ram #(.data_t(responder_setting_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(responder_setting_t'{
        state: control_i.given.state, service: control_i.given.service, mtu: control_i.given.mtu,
        remote_write: control_i.given.remote_write, remote_read: control_i.given.remote_read,
        remote_flush: control_i.given.remote_flush, remote_atomic_write: control_i.given.remote_atomic_write,
        remote_atomic: control_i.given.remote_atomic, imm_without_recv: control_i.given.imm_without_recv,
        notify_writes: control_i.given.notify_writes, notify_reads: control_i.given.notify_reads,
        min_rnr_timer: control_i.given.min_rnr_timer, max_reads: control_i.given.max_dest_rd_atomic, pd: control_i.given.pd,
        rq: control_i.given.rq, cq: control_i.given.recv_cq, qkey: control_i.given.qkey, peer_ip: control_i.given.path.ip
      }),
      .read_i(picks), .read_address_i(number), .read_data_o(next_setting)
  );

  hca_state_ram #(.data_t(reads_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_answered (
      .clk_i, .write_i(answered_valid_i), .write_address_i(answered_qpn_i), .write_data_i(answered_i),
      .read_i(picks), .read_address_i(number), .read_data_o(answered)
  );

  hca_state_ram #(.data_t(cq_index_t), .DEPTH(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_allowed (
      .clk_i, .write_i(cq_limit_i.valid), .write_address_i(cq_limit_i.cq), .write_data_i(cq_limit_i.total),
      .read_i(reading_q[1]), .read_address_i(cq_number), .read_data_o(allowed)
  );

  // All that is left of a WRITE is checked with each packet, so one that overruns its region changes no byte.
  reth_t next_reth;

  assign next_reth      = next_frame_q.extension;
  assign lookup_valid_o = loads && next_source_q == PACKET && !next_frame_q.traits.send;
  assign lookup_o = '{
      right: right_of(next_frame_q.traits, next_reth.immediate), pd: next_setting.pd, qpn: next_number_q,
      sge: next_frame_q.traits.first
          ? sge_t'{key: next_reth.key, length: next_frame_q.traits.atomic ? ATOMIC_BYTES : next_reth.length, address: next_reth.address}
          : sge_t'{key: stored.key, length: 32'(stored.remaining), address: stored.address}
  };

  // ---- Judging

  step_e state_q, state_d;
  source_e source_q;
  number_t qpn_q, queue_number_q, cq_number_q;
  frame_t frame_q;
  responder_setting_t setting_q;
  responder_t qp_q, qp_d;
  taken_t taken_q, taken_d;
  verdict_t judged, verdict;
  advance_t advance;
  grant_t grant, grant_q;
  op_traits_t packet;
  reth_t reth;
  rq_context_t rq;
  cq_index_t allowed_q, promised_q;
  reads_t answered_q;
  index_t tail_q;
  length_t room_q;
  logic [$clog2(FLUSH_TURN)-1:0] flushed_q;
  logic [LOOKUP_CYCLES-1:0] looking_q;
  logic room_exact_q, in_error, dead_q, own_queue_q, measured_q, has_posted_q, at_limit_q, reliable;
  logic tears, emits, commands, flushes, flushes_receive, claims, resumes_q, invalidated_q;

  assign packet   = frame_q.traits;
  assign reth     = frame_q.extension;
  assign rq       = control_i.given[$bits(rq)-1:0];
  assign reliable = setting_q.service == SERVICE_RC;
  assign grant    = looking_q[LOOKUP_CYCLES-1] ? grant_i : grant_q;
  assign tears    = packet.confirmed && packet.write && grant.address[2:0] != '0;  // Aligned in its region, but not on the bus
  assign verdict  = judged.needs_key && (!grant.allowed || tears) ? without_key(judged, reliable) : judged;
  assign unused   = ^{control_i, fault_i.nak_follows, rq, packet, reth, next_reth, frame_q.source_ip, grant.window};

  // A SEND with Invalidate is accepted only if its key can be, and that answer stands in for a grant.
  assign invalidation_o       = '{qpn: qpn_q, pd: setting_q.pd, key: immediate_of(frame_q.extension, 1'b0, 1'b0)};
  assign invalidation_valid_o = state_q == EMIT && packet.ieth && judged.action == DO_ACCEPT && !invalidated_q;
  assign grant_held_o         = job_valid_o || (state_q inside {MEASURE, JUDGE, EMIT} && !packet.send);

  assign loads           = waiting_q && state_q == IDLE && !resumes_q;
  assign emits           = state_q == EMIT && !job_valid_o && turn_i && !invalidation_valid_o;
  assign commands        = state_q == COMMAND;
  assign flushes         = state_q == FLUSH && measured_q && !job_valid_o;
  assign flushes_receive = qp_q.holds || (own_queue_q && has_posted_q);
  assign control_ready_o = state_q == FINISH && !job_valid_o;
  assign active_o = picks || reading_q != '0 || loads || state_d != state_q || flushes || looking_q != '0 || resumes_q;
  assign report_o = '{head: taken_q.head, tail: tail_q, expected_psn: qp_q.expected_psn, failed: qp_q.failed || dead_q, reserved0: '0};

  hca_flags #(.DEPTH(NUM_QPS)) u_errors (
      .clk_i, .write_i(fault_i.valid), .write_number_i(fault_i.qpn), .write_data_i(fault_i.failed),
      .number_i(next_number_q), .data_o(in_error)
  );

  hca_responder_rules #(.IMMEDIATE(IMMEDIATE)) u_rules (
      .clk_i, .measure_i(state_q == MEASURE), .judge_i(state_q == JUDGE), .frame_i(frame_q), .setting_i(setting_q), .qp_i(qp_q),
      .dead_i(dead_q || qp_q.failed), .has_receive_i(qp_q.holds || taken_q.head != tail_q), .room_i(room_q),
      .room_exact_i(room_exact_q), .promised_i(promised_q), .allowed_i(allowed_q), .reads_answered_i(answered_q),
      .windows_on_i, .verdict_o(judged), .advance_o(advance)
  );

  // A queue that is long takes several turns to flush, unless a command waits for it.
  always_comb begin
    state_d = state_q;
    unique case (state_q)
      IDLE:
      if (loads && next_source_q != ATTENTION) state_d = next_source_q == PACKET ? MEASURE : COMMAND;
      else if (loads && (in_error || next_setting.state == STATE_ERR) && next_setting.state != STATE_RESET) state_d = FLUSH;
      MEASURE: state_d = JUDGE;
      JUDGE: state_d = EMIT;
      EMIT: if (emits) state_d = judged.action == DO_PROBE ? PROBE : IDLE;
      PROBE: if (probed_valid_i) state_d = JUDGE;
      COMMAND: state_d = control_i.opcode == COMMAND_FAIL_QP ? FLUSH : FINISH;
      FLUSH:
      if (flushes && source_q == CONTROL) state_d = flushes_receive ? FLUSH : FINISH;
      else if (flushes && (!flushes_receive || flushed_q == '1)) state_d = IDLE;
      FINISH: if (control_ready_o) state_d = IDLE;
    endcase
  end

  always_ff @(posedge clk_i) begin
    state_q    <= rst_i ? IDLE : state_d;
    looking_q  <= rst_i ? '0 : {looking_q[LOOKUP_CYCLES-2:0], lookup_valid_o};
    measured_q <= state_q != IDLE && !flushes;
    finished_o <= !rst_i && emits && judged.action != DO_PROBE;
    if (looking_q[LOOKUP_CYCLES-1]) grant_q <= grant_i;
    else if (invalidation_done_i) grant_q.allowed <= !invalidation_refused_i;
    invalidated_q <= state_q == EMIT && (invalidated_q || invalidation_done_i);
    if (loads) begin
      source_q       <= next_source_q;
      qpn_q          <= next_number_q;
      queue_number_q <= queue_number;
      cq_number_q    <= cq_number;
      frame_q        <= next_frame_q;
      setting_q      <= next_setting;
      tail_q         <= posted.tail;
      allowed_q      <= allowed;
      promised_q     <= promised;
      answered_q     <= answered;
      dead_q         <= in_error || next_setting.state == STATE_ERR;
      own_queue_q    <= next_setting.rq == next_number_q;
    end
    if (loads || probed_valid_i) begin
      room_q       <= probed_valid_i ? probed_i : next_frame_q.traits.first ? posted.shortest : stored.remaining;
      room_exact_q <= probed_valid_i || (!next_frame_q.traits.first && stored.probed);
    end
    if (state_q != IDLE) begin
      has_posted_q <= taken_q.head != tail_q;
      at_limit_q   <= tail_q - taken_q.head <= taken_q.limit;
    end
    if (loads || flushes) flushed_q <= loads ? '0 : flushed_q + 1'b1;
  end

  // ---- Writing

  function automatic responder_t after_packet(responder_t qp);
    if (verdict.for_qp) qp.established = 1'b1;
    unique case (verdict.action)
      DO_ACCEPT: begin
        qp.msn          = advance.msn;
        qp.expected_psn = advance.psn;
        qp.nak_sent     = 1'b0;
        if (is_recorded(packet)) qp.reads_accepted = qp.reads_accepted + 1'b1;
        else begin
          qp.in_send   = packet.send && !packet.last;
          qp.in_write  = packet.write && !packet.last;
          qp.offset    = advance.offset;
          qp.address   = advance.address;
          qp.remaining = advance.remaining;
          qp.probed    = room_exact_q;
          if (packet.first) qp.key = reth.key;
          if (verdict.takes && !qp.holds) qp.index = taken_q.head;
          if (verdict.takes || packet.send) qp.holds = !packet.last;
        end
      end
      DO_ABANDON: {qp.in_send, qp.in_write} = '0;
      DO_NAK: qp.nak_sent = 1'b1;
      DO_FAIL: begin
        qp.failed = 1'b1;
        if (fails_receive(verdict)) qp.holds = 1'b0;
      end
      default: ;
    endcase
    return qp;
  endfunction

  always_comb begin
    qp_d    = qp_q;
    taken_d = taken_q;
    claims  = 1'b0;
    if (state_q == EMIT) begin
      qp_d   = after_packet(qp_q);
      claims = !qp_q.holds && ((verdict.action == DO_ACCEPT && verdict.takes) || fails_receive(verdict));
    end else if (state_q == FLUSH) begin
      qp_d.failed = 1'b1;
      qp_d.holds  = 1'b0;
      claims      = flushes_receive && !qp_q.holds;
      if (!flushes_receive && !own_queue_q) qp_d.last_wqe_raised = 1'b1;
    end else if (commands) begin
      unique case (control_i.opcode)
        COMMAND_RESET_QP: qp_d = '0;
        COMMAND_START_RECV: {qp_d.started, qp_d.expected_psn, qp_d.msn} = {1'b1, control_i.given.rq_psn, control_i.given.msn};
        COMMAND_WRITE_RQ: taken_d = '{limit: '0, head: rq.index};
        COMMAND_ARM_SRQ: taken_d.limit = control_i.argument;
        default: ;
      endcase
    end
    if (claims) taken_d = '{limit: at_limit_q ? '0 : taken_q.limit, head: taken_q.head + 1'b1};
  end

  function automatic job_t receive_job(logic completes, status_e status);
    job_t job = '0;
    job.completion.qpn       = qpn_q;
    job.completion.rq        = setting_q.rq;
    job.completion.index     = qp_q.holds ? qp_q.index : taken_q.head;
    job.completion.kind      = ENTRY_RECV;
    job.completion.completes = completes;
    job.completion.has_wqe   = completes;
    job.completion.signaled  = completes;
    job.completion.status    = completes ? status : STATUS_SUCCESS;
    if (claims && at_limit_q) job.completion.events = raise(EVENT_SRQ_LIMIT);
    return job;
  endfunction

  function automatic job_t flush_job();
    job_t job = receive_job(flushes_receive, STATUS_WR_FLUSH_ERR);
    if (!flushes_receive) job.completion.events = raise(EVENT_LAST_WQE);
    return job;
  endfunction

  function automatic reply_t reply_to_packet();
    reply_t reply = '{
        kind: REPLY_NONE, syndrome: SYNDROME_ACK, psn: frame_q.psn, msn: verdict.action == DO_ACCEPT ? advance.msn : qp_q.msn,
        length: packet.read ? length_t'(reth.length) : '0, key: reth.key, operand: reth.address
    };
    unique case (verdict.action)
      // A FLUSH or an ATOMIC WRITE is answered like an empty READ, and so only once all before it is in memory.
      DO_ACCEPT: reply.kind = packet.atomic ? REPLY_ATOMIC : is_recorded(packet) ? REPLY_READ : frame_q.ack_request ? REPLY_ACK : REPLY_NONE;
      DO_NAK: {reply.kind, reply.syndrome, reply.psn} = {REPLY_ACK, verdict.syndrome, qp_q.expected_psn};
      DO_FAIL: {reply.kind, reply.syndrome} = {REPLY_ACK, verdict.syndrome};
      DO_REPEAT:
      if (is_recorded(packet)) reply.kind = packet.atomic ? REPLY_ATOMIC_AGAIN : REPLY_READ_AGAIN;
      else {reply.kind, reply.psn} = {frame_q.recalled ? REPLY_RECALL : REPLY_ACK_AGAIN, qp_q.expected_psn - 1'b1};
      default: reply.syndrome = '0;
    endcase
    if (!reliable) {reply.kind, reply.syndrome} = '0;
    return reply;
  endfunction

  function automatic job_t with_data(job_t job);
    deth_t deth = frame_q.extension;
    logic datagram = setting_q.service == SERVICE_UD;
    logic unused_deth = ^deth;
    if (frame_q.kept) job.place = packet.send ? PLACE_LIST : PLACE_BUS;
    job.completion.kind          = packet.send ? ENTRY_RECV : packet.immediate ? ENTRY_WRITE_IMM : ENTRY_REMOTE_WRITE;
    job.completion.completes     = packet.last;
    job.completion.has_wqe       = job.completion.has_wqe || packet.send;
    job.completion.has_immediate = packet.immediate;
    job.completion.immediate     = packet.immediate || packet.ieth ? flip32(immediate_of(frame_q.extension, datagram, packet.reth)) : '0;
    job.completion.has_invalidated = packet.ieth;
    job.completion.has_grh       = datagram;
    job.completion.source_qpn    = datagram ? deth.source_qpn : '0;
    job.completion.reception     = datagram ? frame_q.reception : '0;
    job.completion.solicited     = frame_q.solicited;
    job.completion.length        = advance.offset;
    return job;
  endfunction

  // Every packet makes a job, if only to free its place in the receive buffer in turn.
  function automatic job_t packet_job();
    atomic_eth_t atomic = frame_q.extension;
    logic unused_atomic = ^atomic;
    logic accepts = verdict.action == DO_ACCEPT;
    job_t job = receive_job(accepts ? packet.last && (packet.send || verdict.takes) : fails_receive(verdict),
                            accepts ? STATUS_SUCCESS : STATUS_LOC_ACCESS_ERR);
    job.frees            = frame_q.kept && verdict.action != DO_PROBE;
    job.free_to          = frame_q.free_to;
    job.source           = frame_q.payload;
    job.length           = frame_q.length;
    job.offset           = verdict.action == DO_PROBE ? '0 : advance.start;
    job.address          = grant.address;
    job.value            = atomic.swap_add;
    job.compare          = atomic.compare;
    job.completion.reply = reply_to_packet();
    // After a probe the packet is judged again, from the same state.
    if (verdict.for_qp && verdict.action != DO_PROBE && !qp_q.established && setting_q.state == STATE_RTR &&
        setting_q.service != SERVICE_UD) begin
      job.completion.events |= raise(EVENT_COMM_EST);
    end

    if (accepts) begin
      job.completion.cq_reserved = verdict.notifies;
      job.completion.signaled    = job.completion.signaled || verdict.notifies;
      if (packet.atomic) begin
        job.place                = frame_q.opcode.operation == OP_COMPARE_SWAP ? PLACE_CMP_SWAP : PLACE_FETCH_ADD;
        job.completion.kind      = ENTRY_REMOTE_ATOMIC;
        job.completion.completes = 1'b1;
        job.completion.length    = length_t'(ATOMIC_BYTES);
      end else if (packet.send || packet.write) job = with_data(job);
    end else if (verdict.action == DO_PROBE) job.place = PLACE_PROBE;
    else if (verdict.action == DO_FAIL) begin
      job.completion.fails = 1'b1;
      // An event reports the error only where no receive can.
      if (fails_receive(verdict)) job.completion.kind = packet.send ? ENTRY_RECV : ENTRY_WRITE_IMM;
      else begin
        job.completion.events |= raise(verdict.cause);
        job.completion.kind = packet.write ? ENTRY_REMOTE_WRITE : packet.read ? ENTRY_REMOTE_READ : packet.atomic ? ENTRY_REMOTE_ATOMIC : ENTRY_RECV;
      end
    end
    return job;
  endfunction

  always_ff @(posedge clk_i) begin
    if (loads) begin
      qp_q    <= stored;
      taken_q <= stored_taken;
    end else if (flushes) begin
      qp_q    <= qp_d;
      taken_q <= taken_d;
    end
    if (state_q == EMIT && !job_valid_o) job_o <= packet_job();
    else if (flushes) job_o <= flush_job();
    job_valid_o <= !rst_i && (emits || (flushes && (flushes_receive || (!own_queue_q && !qp_q.last_wqe_raised))) ||
                              (job_valid_o && !job_ready_i));
    counts_o    <= emits ? verdict.counts : '0;
  end

  hca_state_ram #(.data_t(responder_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_responders (
      .clk_i, .write_i(emits || flushes || commands), .write_address_i(qpn_q), .write_data_i(qp_d),
      .read_i(picks), .read_address_i(number), .read_data_o(stored)
  );

  hca_state_ram #(.data_t(taken_t), .DEPTH(2 * NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_taken (
      .clk_i, .write_i(emits || flushes || commands), .write_address_i(queue_number_q), .write_data_i(taken_d),
      .read_i(reading_q[1]), .read_address_i(queue_number), .read_data_o(stored_taken)
  );

  hca_state_ram #(.data_t(cq_index_t), .DEPTH(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_promised (
      .clk_i, .write_address_i(cq_number_q), .write_data_i(commands ? '0 : promised_q + 1'b1),
      .write_i(commands ? control_i.opcode == COMMAND_WRITE_CQ : emits && verdict.action == DO_ACCEPT && verdict.notifies),
      .read_i(reading_q[1]), .read_address_i(cq_number), .read_data_o(promised)
  );

  // ---- Doorbells, and the QPs that have receives to flush

  recv_doorbell_t doorbell_q;
  logic doorbell_valid_q, rings, marks, flushing, revives_q;

  // A failed QP is marked before its queue is read, so a doorbell is either seen by that flush or brings about another.
  assign marks            = reading_q[1] && (next_source_q == ATTENTION ||
                            (next_source_q == CONTROL && control_i.opcode inside {COMMAND_FAIL_QP, COMMAND_RESET_QP}));
  assign doorbell_ready_o = !doorbell_valid_q || rings;
  assign rings            = doorbell_valid_q && !control_i.store_rq && !fault_i.valid && !resumes_q && !revives_q;

  always_ff @(posedge clk_i) begin
    doorbell_valid_q <= !rst_i && (doorbell_ready_o ? doorbell_valid_i : 1'b1);
    if (doorbell_valid_i && doorbell_ready_o) doorbell_q <= doorbell_i;
    resumes_q <= !rst_i && (resumes_q ? fault_i.valid : flushes && flushes_receive && state_d == IDLE);
  end

  hca_state_ram #(.data_t(posted_t), .DEPTH(2 * NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_posted (
      .clk_i, .write_i(rings || control_i.store_rq), .write_address_i(control_i.store_rq ? control_i.number : doorbell_q.rq),
      .write_data_i(control_i.store_rq ? posted_t'{shortest: '0, tail: rq.index}
                  : posted_t'{shortest: doorbell_q.shortest[31] ? '1 : length_t'(doorbell_q.shortest), tail: doorbell_q.tail}),
      .read_i(reading_q[1]), .read_address_i(queue_number), .read_data_o(posted)
  );

  hca_flags #(.DEPTH(NUM_QPS)) u_flushing (
      .clk_i, .write_i(marks || control_i.wipe), .write_number_i(control_i.wipe ? control_i.number : next_number_q),
      .write_data_i(!control_i.wipe && (in_error || next_setting.state == STATE_ERR) && next_setting.state != STATE_RESET),
      .number_i(doorbell_q.rq), .data_o(flushing)
  );

  number_t revived_qpn_q;

  // A QP's own queue has the QP's number, and shared ones have lower numbers.
  always_ff @(posedge clk_i) begin
    revives_q <= !rst_i && (revives_q ? fault_i.valid || resumes_q : rings && flushing && doorbell_q.rq[$clog2(NUM_QPS)]);
    if (rings) revived_qpn_q <= doorbell_q.rq;
  end

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_attention (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(fault_i.valid ? fault_i.failed : resumes_q || revives_q),
      .add_qpn_i(fault_i.valid ? fault_i.qpn : resumes_q ? qpn_q : revived_qpn_q),
      .qpn_o(attention_qpn), .valid_o(attention_valid), .ready_i(picks && source == ATTENTION)
  );

  // ---- Promises

  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));
  hca_stream_check #(invalidation_t) u_invalidation_check (
      .clk_i, .rst_i, .data_i(invalidation_o), .valid_i(invalidation_valid_o), .ready_i(invalidation_done_i)
  );
  hca_turn_check u_turn_check (
      .clk_i, .rst_i, .serves_i(picks && source != CONTROL), .served_i(int'(source == ATTENTION)), .waiting_i({attention_valid, frame_valid_i})
  );

  always_ff @(posedge clk_i) begin
    if (lookup_valid_o) assert (rst_i || lookup_ready_i) else $error("the responder was kept waiting for the region table");
    if (probed_valid_i) assert (rst_i || state_q == PROBE) else $error("a receive's length came that was not asked for");
    if (emits && !rst_i) begin
      assert (looking_q[LOOKUP_CYCLES-2:0] == '0) else $error("a packet was decided before its region had answered");
      assert (!claims || has_posted_q) else $error("a receive was taken that was not posted");
      receives_empty: cover (claims && taken_d.head == tail_q);
      notifications_full: cover (verdict.notifies && promised_q == allowed_q);
    end
    if (flushes && flushes_receive && source_q != CONTROL) begin
      assert (rst_i || (state_d == FLUSH) == (int'(flushed_q) + 1 < FLUSH_TURN)) else $error("a turn of flushing has another length");
    end
  end
endmodule
