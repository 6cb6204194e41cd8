// The responder's half of the transport. It has each request judged, takes receives, keeps the sequence, and turns
// the packet into a job, in five cycles and without waiting for host memory.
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
    input  cq_limit_t   allowance_i,

    input number_t answered_qpn_i,
    input reads_t  answered_i,
    input logic    answered_valid_i,

    input  recv_doorbell_t doorbell_i,
    input  logic           doorbell_valid_i,
    output logic           doorbell_ready_o,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,

    output lookup_t lookup_o,
    output logic    lookup_valid_o,
    input  logic    lookup_ready_i,
    input  grant_t  grant_i,

    output job_t    job_o,
    output logic    job_valid_o,
    input  logic    job_ready_i,
    input  length_t probed_i,
    input  logic    probed_valid_i,

    output counts_t counts_o,
    output logic    active_o
);
  typedef enum logic [3:0] {IDLE, LOAD, QUEUE, GRANT, JUDGE, EMIT, PROBE, FLUSH, FINISH} step_e;
  typedef enum logic [2:0] {NOTHING, DOORBELL, CONTROL, PACKET, KICK} source_e;

  step_e state_q;
  logic [63:0] granted_q;
  source_e source, source_q;
  number_t number, number_q, kick_qpn, queue_number, queue_number_q, cq_number_q;
  responder_setting_t setting;
  responder_t stored, qp_q;
  receive_queue_t stored_queue, queue_q;
  recv_doorbell_t doorbell;
  rq_context_t rq;
  verdict_t verdict;
  op_traits_t packet;
  reth_t reth;
  atomic_eth_t atomic;
  deth_t deth;
  cq_index_t allowed, promised, promised_q;
  reads_t answered;
  length_t room_q;
  logic [$clog2(FLUSH_TURN)-1:0] flushed_q;
  logic qp_dirty_q, queue_dirty_q, cq_dirty_q, kicks_q, kick_first_q, room_exact_q;
  logic doorbell_valid, kick_valid, start, can_emit, in_error, dead, own_queue, queue_command, reads_queue, unused;

  // ---- Picking an operation

  // A receive that was posted before a packet came is seen before it.
  always_comb begin
    if (doorbell_valid) {source, number} = {DOORBELL, doorbell.rq};
    else if (control_valid_i) {source, number} = {CONTROL, control_i.number};
    else if (frame_valid_i && !(kick_valid && kick_first_q)) {source, number} = {PACKET, frame_i.qpn};
    else {source, number} = {kick_valid ? KICK : NOTHING, kick_qpn};
  end

  assign start    = state_q == IDLE && source != NOTHING && !(kicks_q && fault_i.valid);
  assign can_emit = !job_valid_o || job_ready_i;
  assign active_o = state_q == IDLE ? start || kicks_q : state_q inside {EMIT, FLUSH, FINISH} ? can_emit : state_q != PROBE;
  assign unused   = ^{control_i, fault_i.nak_follows, rq, packet, reth, atomic, deth};

  assign frame_ready_o   = state_q == EMIT && can_emit && verdict.action != DO_PROBE;
  assign control_ready_o = state_q == FINISH && can_emit;
  assign report_o = '{
      head: queue_q.head, tail: queue_q.tail, expected_psn: qp_q.expected_psn, failed: qp_q.failed || dead, reserved0: '0
  };

  hca_fifo #(.data_t(recv_doorbell_t), .DEPTH(16)) u_doorbells (
      .clk_i, .rst_i, .data_i(doorbell_i), .valid_i(doorbell_valid_i), .ready_o(doorbell_ready_o),
      .data_o(doorbell), .valid_o(doorbell_valid), .ready_i(state_q == LOAD && source_q == DOORBELL)
  );

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_kicks (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(fault_i.valid ? fault_i.failed : kicks_q), .add_qpn_i(fault_i.valid ? fault_i.qpn : number_q),
      .qpn_o(kick_qpn), .valid_o(kick_valid), .ready_i(start && source == KICK)
  );

  // ---- State

  assign rq            = control_i.given[$bits(rq)-1:0];
  assign packet        = frame_i.traits;
  assign reth          = frame_i.extension;
  assign atomic        = frame_i.extension;
  assign deth          = frame_i.extension;
  assign dead          = in_error || setting.state == STATE_ERR;
  assign own_queue     = setting.rq == number_q;
  assign queue_command = source_q == CONTROL && control_i.opcode inside {COMMAND_WRITE_RQ, COMMAND_ARM_SRQ};
  assign reads_queue   = state_q == IDLE ? start && source == DOORBELL : state_q == LOAD && source_q != DOORBELL;
  assign queue_number  = state_q == IDLE ? doorbell.rq : queue_command ? number_q : setting.rq;

  hca_ram #(.data_t(responder_setting_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i({
        control_i.given.state, control_i.given.service, control_i.given.mtu,
        control_i.given.remote_write, control_i.given.remote_read, control_i.given.remote_atomic,
        control_i.given.imm_without_recv, control_i.given.notify_writes, control_i.given.notify_reads,
        control_i.given.min_rnr_timer, control_i.given.max_dest_rd_atomic,
        control_i.given.pd, control_i.given.rq, control_i.given.recv_cq, control_i.given.qkey, control_i.given.path.ip
      }),
      .read_i(start), .read_address_i(number), .read_data_o(setting)
  );

  hca_ram #(.data_t(responder_t), .DEPTH(NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_responders (
      .clk_i, .write_i(qp_dirty_q), .write_address_i(number_q), .write_data_i(qp_q),
      .read_i(start), .read_address_i(number), .read_data_o(stored)
  );

  hca_ram #(.data_t(receive_queue_t), .DEPTH(2 * NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_queues (
      .clk_i, .write_i(queue_dirty_q), .write_address_i(queue_number_q), .write_data_i(queue_q),
      .read_i(reads_queue), .read_address_i(queue_number), .read_data_o(stored_queue)
  );

  hca_ram #(.data_t(reads_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_answered (
      .clk_i, .write_i(answered_valid_i), .write_address_i(answered_qpn_i), .write_data_i(answered_i),
      .read_i(start), .read_address_i(number), .read_data_o(answered)
  );

  // A CQ has room for one more entry while fewer have been promised than its writer allows.
  hca_ram #(.data_t(cq_index_t), .DEPTH(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_allowed (
      .clk_i, .write_i(allowance_i.valid), .write_address_i(allowance_i.cq), .write_data_i(allowance_i.total),
      .read_i(state_q == LOAD), .read_address_i(setting.cq), .read_data_o(allowed)
  );

  hca_ram #(.data_t(cq_index_t), .DEPTH(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_promised (
      .clk_i, .write_i(cq_dirty_q), .write_address_i(cq_number_q), .write_data_i(promised_q),
      .read_i(state_q == LOAD), .read_address_i(setting.cq), .read_data_o(promised)
  );

  hca_flags #(.DEPTH(NUM_QPS)) u_errors (
      .clk_i, .write_i(fault_i.valid), .write_number_i(fault_i.qpn), .write_data_i(fault_i.failed),
      .number_i(number_q), .data_o(in_error)
  );

  // All that is left of a WRITE is checked with each packet, so one that overruns its region changes no byte.
  assign lookup_valid_o = state_q == LOAD && source_q == PACKET && !packet.send;
  assign lookup_o = '{
      right: packet.write ? RIGHT_REMOTE_WRITE : packet.read ? RIGHT_REMOTE_READ : RIGHT_REMOTE_ATOMIC,
      pd: setting.pd,
      sge: packet.first ? {reth.key, packet.atomic ? ATOMIC_BYTES : reth.length, reth.address}
                        : {stored.key, 32'(stored.remaining), stored.address}
  };

  hca_responder_rules #(.IMMEDIATE(IMMEDIATE)) u_rules (
      .clk_i, .judge_i(state_q == JUDGE), .frame_i, .setting_i(setting), .qp_i(qp_q), .dead_i(dead || qp_q.failed),
      .has_receive_i(qp_q.holds || queue_q.head != queue_q.tail), .room_i(room_q), .room_exact_i(room_exact_q),
      .cq_has_room_i(1'((promised - allowed) >> ($bits(cq_index_t) - 1))), .reads_answered_i(answered),
      .key_allows_i(grant_i.allowed), .verdict_o(verdict)
  );

  // ---- Jobs

  task automatic new_job();
    job_o               <= '0;
    job_o.outcome.qpn   <= number_q;
    job_o.outcome.rq    <= setting.rq;
    job_o.outcome.index <= qp_q.holds ? qp_q.index : queue_q.head;
    job_o.outcome.kind  <= ENTRY_RECV;
    job_valid_o         <= 1'b1;
  endtask

  task automatic complete_receive(status_e status);
    job_o.outcome.completes <= 1'b1;
    job_o.outcome.has_wqe   <= 1'b1;
    job_o.outcome.signaled  <= 1'b1;
    job_o.outcome.status    <= status;
    qp_q.holds              <= 1'b0;
  endtask

  task automatic take_receive();
    if (!qp_q.holds) begin
      qp_q.holds    <= 1'b1;
      qp_q.index    <= queue_q.head;
      queue_q.head  <= queue_q.head + 1'b1;
      queue_dirty_q <= 1'b1;
      if (queue_q.tail - queue_q.head <= queue_q.limit) begin
        job_o.outcome.events[3'(EVENT_SRQ_LIMIT)] <= 1'b1;
        queue_q.limit <= '0;
      end
    end
  endtask

  task automatic reply(reply_e kind, logic [7:0] syndrome, psn_t psn);
    job_o.outcome.reply.kind     <= setting.service == SERVICE_RC ? kind : REPLY_NONE;
    job_o.outcome.reply.syndrome <= setting.service == SERVICE_RC ? syndrome : '0;
    job_o.outcome.reply.psn      <= psn;
  endtask

  task automatic accept_data();
    logic datagram = setting.service == SERVICE_UD;
    length_t offset = datagram ? length_t'(GRH_BYTES) : packet.first ? '0 : qp_q.offset;
    length_t length = length_t'(frame_i.length);
    logic [31:0] immediate = immediate_of(frame_i.extension, datagram, packet.reth);

    if (frame_i.kept) job_o.place <= packet.send ? PLACE_LIST : PLACE_BUS;
    job_o.offset                <= offset;
    job_o.outcome.kind          <= packet.send ? ENTRY_RECV : packet.immediate ? ENTRY_WRITE_IMM : ENTRY_REMOTE_WRITE;
    job_o.outcome.completes     <= packet.last;
    job_o.outcome.has_wqe       <= packet.send;
    job_o.outcome.has_immediate <= packet.immediate;
    job_o.outcome.immediate     <= packet.immediate ? flip32(immediate) : '0;
    job_o.outcome.has_grh       <= datagram;
    job_o.outcome.source_qpn    <= datagram ? deth.source_qpn : '0;
    job_o.outcome.solicited     <= frame_i.solicited;
    job_o.outcome.length        <= offset + length;
    reply(frame_i.ack_request ? REPLY_ACK : REPLY_NONE, SYNDROME_ACK, frame_i.psn);
    if (verdict.takes) take_receive();
    if (packet.last && (packet.send || verdict.takes)) complete_receive(STATUS_SUCCESS);

    qp_q.in_send   <= packet.send && !packet.last;
    qp_q.in_write  <= packet.write && !packet.last;
    qp_q.offset    <= offset + length;
    qp_q.key       <= lookup_o.sge.key;
    qp_q.address   <= lookup_o.sge.address + 64'(length);
    qp_q.remaining <= packet.send ? room_q : length_t'(lookup_o.sge.length) - length;
    qp_q.probed    <= room_exact_q;
  endtask

  task automatic accept();
    psn_t more = packet.read ? last_packet(length_t'(reth.length), setting.mtu) : '0;
    logic [23:0] msn = qp_q.msn + 24'(packet.last);
    job_o.outcome.reply.msn <= msn;
    job_o.outcome.credit    <= verdict.notifies;
    job_o.outcome.signaled  <= verdict.notifies;
    qp_q.msn                <= msn;
    qp_q.expected_psn       <= frame_i.psn + more + 1'b1;
    qp_q.nak_sent           <= 1'b0;
    cq_dirty_q              <= verdict.notifies;
    promised_q              <= promised + 1'b1;

    if (packet.read || packet.atomic) begin
      reply(packet.read ? REPLY_READ : REPLY_ATOMIC, SYNDROME_ACK, frame_i.psn);
      qp_q.reads_accepted <= qp_q.reads_accepted + 1'b1;
    end else accept_data();

    if (packet.atomic) begin
      job_o.place             <= frame_i.opcode.operation == OP_COMPARE_SWAP ? PLACE_CMP_SWAP : PLACE_FETCH_ADD;
      job_o.outcome.kind      <= ENTRY_REMOTE_ATOMIC;
      job_o.outcome.completes <= 1'b1;
      job_o.outcome.length    <= length_t'(ATOMIC_BYTES);
    end
  endtask

  // Every packet makes a job, if only to free its place in the receive buffer in turn.
  task automatic emit();
    new_job();
    job_o.frees                 <= frame_i.kept && verdict.action != DO_PROBE;
    job_o.free_to               <= frame_i.free_to;
    job_o.source                <= frame_i.payload;
    job_o.length                <= frame_i.length;
    job_o.address               <= granted_q;
    job_o.value                 <= atomic.swap_add;
    job_o.compare               <= atomic.compare;
    job_o.outcome.reply.msn     <= qp_q.msn;
    job_o.outcome.reply.operand <= reth.address;
    job_o.outcome.reply.key     <= reth.key;
    job_o.outcome.reply.length  <= packet.read ? length_t'(reth.length) : '0;
    counts_o                    <= verdict.counts;
    qp_dirty_q                  <= 1'b1;
    state_q                     <= IDLE;

    if (verdict.for_qp) begin
      job_o.outcome.events[3'(EVENT_COMM_EST)] <= !qp_q.established && setting.state == STATE_RTR && setting.service != SERVICE_UD;
      qp_q.established <= 1'b1;
    end

    unique case (verdict.action)
      DO_ACCEPT: accept();
      DO_ABANDON: begin
        qp_q.in_send  <= 1'b0;
        qp_q.in_write <= 1'b0;
      end
      DO_NAK: begin
        reply(REPLY_ACK, verdict.syndrome, qp_q.expected_psn);
        qp_q.nak_sent <= 1'b1;
      end
      DO_REPEAT: begin
        if (packet.read || packet.atomic) reply(packet.read ? REPLY_READ_AGAIN : REPLY_ATOMIC_AGAIN, SYNDROME_ACK, frame_i.psn);
        else reply(REPLY_ACK_AGAIN, SYNDROME_ACK, qp_q.expected_psn - 1'b1);
      end
      DO_PROBE: begin
        job_o.place <= PLACE_PROBE;
        state_q     <= PROBE;
      end
      DO_FAIL: begin
        reply(REPLY_ACK, verdict.syndrome, frame_i.psn);
        job_o.outcome.fails <= 1'b1;
        qp_q.failed         <= 1'b1;
        // An event reports the error only where no receive can.
        if (verdict.takes && verdict.syndrome == NAK_ACCESS) begin
          take_receive();
          complete_receive(STATUS_LOC_ACCESS_ERR);
          job_o.outcome.kind <= ENTRY_WRITE_IMM;
        end else job_o.outcome.events[3'(verdict.cause)] <= 1'b1;
      end
      default: ;
    endcase
  endtask

  task automatic flush();
    qp_q.failed <= 1'b1;
    qp_dirty_q  <= 1'b1;
    if (qp_q.holds || (own_queue && queue_q.head != queue_q.tail)) begin
      new_job();
      take_receive();
      complete_receive(STATUS_WR_FLUSH_ERR);
      flushed_q <= flushed_q + 1'b1;
      if (flushed_q == '1 && source_q != CONTROL) begin
        kicks_q <= 1'b1;
        state_q <= IDLE;
      end
    end else begin
      if (!own_queue && !qp_q.last_wqe_raised) begin
        new_job();
        job_o.outcome.events <= raise(EVENT_LAST_WQE);
        qp_q.last_wqe_raised <= 1'b1;
      end
      state_q <= source_q == CONTROL ? FINISH : IDLE;
    end
  endtask

  task automatic command();
    state_q       <= FINISH;
    qp_dirty_q    <= control_i.opcode inside {COMMAND_RESET_QP, COMMAND_START_RECV};
    queue_dirty_q <= queue_command;
    unique case (control_i.opcode)
      COMMAND_RESET_QP: qp_q <= '0;
      COMMAND_START_RECV: begin
        qp_q.started      <= 1'b1;
        qp_q.expected_psn <= control_i.given.rq_psn;
        qp_q.msn          <= control_i.given.msn;
      end
      COMMAND_FAIL_QP: state_q <= FLUSH;
      COMMAND_WRITE_RQ: queue_q <= '{shortest: '0, limit: '0, head: rq.index, tail: rq.index};
      COMMAND_ARM_SRQ: queue_q.limit <= control_i.argument;
      COMMAND_WRITE_CQ: begin
        cq_number_q <= number_q;
        promised_q  <= '0;
        cq_dirty_q  <= 1'b1;
      end
      default: ;
    endcase
  endtask

  always_ff @(posedge clk_i) begin
    counts_o      <= '0;
    qp_dirty_q    <= 1'b0;
    queue_dirty_q <= 1'b0;
    cq_dirty_q    <= 1'b0;
    if (!fault_i.valid) kicks_q <= 1'b0;
    if (job_ready_i) job_valid_o <= 1'b0;
    if (reads_queue) queue_number_q <= queue_number;

    unique case (state_q)
      IDLE:
      if (start) begin
        source_q <= source;
        number_q <= number;
        state_q  <= LOAD;
        if (source inside {PACKET, KICK}) kick_first_q <= source == PACKET;
      end

      LOAD:
      if (source_q == DOORBELL) begin
        queue_q          <= stored_queue;
        queue_q.tail     <= doorbell.tail;
        queue_q.shortest <= doorbell.shortest;
        queue_dirty_q    <= 1'b1;
        kicks_q          <= own_queue && stored.failed;
        state_q          <= IDLE;
      end else if (!lookup_valid_o || lookup_ready_i) begin
        qp_q    <= stored;
        state_q <= QUEUE;
      end

      QUEUE: begin
        automatic length_t shortest = stored_queue.shortest[31] ? '1 : length_t'(stored_queue.shortest);
        queue_q      <= stored_queue;
        cq_number_q  <= setting.cq;
        room_q       <= packet.first ? shortest : qp_q.remaining;
        room_exact_q <= !packet.first && qp_q.probed;
        flushed_q    <= '0;
        if (source_q == CONTROL) command();
        else if (source_q == PACKET) state_q <= packet.send ? JUDGE : GRANT;
        else state_q <= dead && setting.state != STATE_RESET ? FLUSH : IDLE;
      end

      GRANT: state_q <= JUDGE;

      JUDGE: begin
        granted_q <= grant_i.address;
        state_q   <= EMIT;
      end

      EMIT: if (can_emit) emit();

      PROBE:
      if (probed_valid_i) begin
        room_q       <= probed_i;
        room_exact_q <= 1'b1;
        state_q      <= JUDGE;
      end

      FLUSH: if (can_emit) flush();

      FINISH: if (can_emit) state_q <= IDLE;

      default: ;
    endcase

    if (rst_i) begin
      state_q      <= IDLE;
      job_valid_o  <= 1'b0;
      kicks_q      <= 1'b0;
      kick_first_q <= 1'b0;
    end else begin
      receives_empty: cover (queue_dirty_q && source_q == PACKET && queue_q.head == queue_q.tail);
      notifications_full: cover (state_q == EMIT && verdict.notifies && promised == allowed);
    end
  end

  // ---- Promises

  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));
  hca_stream_check #(lookup_t) u_lookup_check (
      .clk_i, .rst_i, .data_i(lookup_o), .valid_i(lookup_valid_o), .ready_i(lookup_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (probed_valid_i) assert (rst_i || state_q == PROBE) else $error("a receive's length came that was not asked for");
    if (frame_ready_o && verdict.action == DO_ACCEPT) begin
      assert (rst_i || !verdict.takes || qp_q.holds || queue_q.head != queue_q.tail)
      else $error("a receive was taken that was not posted");
    end
  end
endmodule
