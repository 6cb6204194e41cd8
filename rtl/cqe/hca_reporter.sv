// Turns each completion whose data is visible into what the host and the peer are told: a reply that had to wait,
// counts, a CQE, events. It is also where a QP enters ERR, so that the first error is the one reported and every
// later completion of that queue is a flush.
//
//   READ    the QP's tables are on their way
//   DECIDE  its next state, and the list of what is to be told
//   TELL    one item of that list a cycle
//
// An operation starts every second cycle, on any QP: what one decides reaches the next through the state RAM.
module hca_reporter
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t control_i,
    input  logic     control_valid_i,
    output logic     control_ready_o,
    output fault_t   fault_o,

    input  completion_t completion_i,
    input  logic        write_failed_i,
    input  logic        completion_valid_i,
    output logic        completion_ready_o,

    // A QP that can no longer report
    input  number_t fatal_qpn_i,
    input  logic    fatal_valid_i,
    output logic    fatal_ready_o,

    output reply_t  reply_o,
    output number_t reply_qpn_o,
    output logic    reply_valid_o,
    input  logic    reply_ready_i,
    output logic    late_done_o,

    output cq_write_t cq_write_o,
    output logic      cq_write_valid_o,
    input  logic      cq_write_ready_i,

    output logic active_o
);
  typedef struct packed {
    logic        live;  // Not in RESET
    logic        may_fail;  // Nor in ERR
    logic        reliable, count_writes, count_reads;
    number_t     send_cq, recv_cq;
    logic [58:0] status_block;
  } setting_t;

  typedef struct packed {
    logic        failed;
    status_e     send_status, recv_status;  // Once data could not be moved: what the side's next completion gets
    reads_t      reads_reserved;  // READs that hold a place in the receive CQ
    logic [63:0] writes, reads;
  } qp_t;

  // Told from the lowest bit up.
  typedef struct packed {
    events_t events;
    logic    barrier, refund, cqe, amount, remote_count, local_count, word, reply;
  } todo_t;

  typedef struct packed {
    qp_t     qp;
    todo_t   todo;
    fault_t  fault;
    status_e status;
    reads_t  refund;
    logic    naks;  // The reply becomes a NAK
    logic    remote_error;  // The peer's request has failed the QP
  } decision_t;

  typedef enum logic [1:0] {NOTHING, FATAL, CONTROL, COMPLETION} source_e;
  typedef enum logic [1:0] {WORD_WRITES, WORD_READS, WORD_RELEASED} word_e;  // As in status_block_t

  // ---- READ

  source_e source, source_q;
  number_t qpn, qpn_q;
  completion_t completion_q;
  setting_t setting;
  qp_t stored, qp_q;
  attachment_t local_counter, remote_counter;
  logic unreadable;
  logic write_failed_q, reading_q, deciding_q, dirty_q, has_room, starts, decides, unused;

  always_comb begin
    if (fatal_valid_i) {source, qpn} = {FATAL, fatal_qpn_i};
    else if (control_valid_i) {source, qpn} = {deciding_q ? NOTHING : CONTROL, control_i.number};
    else {source, qpn} = {completion_valid_i ? COMPLETION : NOTHING, completion_i.qpn};
  end

  assign has_room        = !reading_q && (!deciding_q || decides);
  assign starts          = has_room && source != NOTHING;
  assign fatal_ready_o   = has_room;
  assign completion_ready_o = has_room && !fatal_valid_i && !control_valid_i;
  assign control_ready_o = decides && source_q == CONTROL;
  assign unused          = ^control_i;

  always_ff @(posedge clk_i) begin
    reading_q  <= !rst_i && starts;
    deciding_q <= !rst_i && (reading_q || (deciding_q && !decides));
    if (starts) begin
      source_q       <= source;
      qpn_q          <= qpn;
      completion_q   <= completion_i;
      write_failed_q <= write_failed_i;
    end
  end

  hca_state_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(setting_t'{
          live: control_i.given.state != STATE_RESET, may_fail: !(control_i.given.state inside {STATE_RESET, STATE_ERR}),
          reliable: control_i.given.service == SERVICE_RC, count_writes: control_i.given.count_writes,
          count_reads: control_i.given.count_reads, send_cq: control_i.given.send_cq, recv_cq: control_i.given.recv_cq,
          status_block: control_i.given.status_address[63:5]
      }),
      .read_i(starts), .read_address_i(qpn), .read_data_o(setting)
  );

  hca_state_ram #(.data_t(qp_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_qps (
      .clk_i, .write_i(dirty_q || control_i.wipe), .write_address_i(control_i.wipe ? control_i.number : reply_qpn_o),
      .write_data_i(qp_q), .read_i(starts), .read_address_i(qpn), .read_data_o(stored)
  );

  hca_attachments #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_attachments (
      .clk_i, .write_i(control_i.wipe || (control_valid_i && control_i.opcode == COMMAND_ATTACH_COUNTERS)), .write_qpn_i(control_i.number),
      .given_i(control_i.given[$bits(attachments_t)-1:0]), .read_i(starts), .qpn_i(qpn), .requester_i(completion_i.requester),
      .work_i(completion_i.work), .kind_i(completion_i.kind), .local_o(local_counter), .remote_o(remote_counter), .unreadable_o(unreadable)
  );

  // ---- DECIDE

  // Only a QP's first error says why it has failed.
  function automatic events_t without_fatal(events_t events);
    for (int i = 0; i < $bits(events); i++) begin
      event_traits_t cause = event_traits(event_e'(i));
      logic unused_traits = ^cause;
      if (cause.fatal) events[i] = 1'b0;
    end
    return events;
  endfunction

  function automatic logic counts_as_read(entry_e kind);
    return kind inside {ENTRY_REMOTE_READ, ENTRY_REMOTE_ATOMIC};
  endfunction

  function automatic decision_t on_completion();
    decision_t next = '0;
    status_e earlier = completion_q.requester ? stored.send_status : stored.recv_status;
    logic was_broken = earlier != STATUS_SUCCESS;
    logic breaks = !was_broken && (completion_q.broke || write_failed_q);
    logic sound = setting.live && !was_broken && !breaks;
    status_e status = was_broken ? earlier
                    : !breaks ? completion_q.status
                    : !completion_q.has_wqe ? STATUS_WR_FLUSH_ERR
                    : completion_q.broke ? completion_q.status : STATUS_LOC_PROT_ERR;
    status_e later = completion_q.completes && completion_q.has_wqe ? STATUS_WR_FLUSH_ERR : status;
    // A READ holds its place in the CQ from its request until its last response.
    logic reserves = completion_q.cq_reserved && !completion_q.completes;
    logic redeems = completion_q.completes && completion_q.kind == ENTRY_REMOTE_READ && sound && stored.reads_reserved != '0;
    logic cqe = setting.live && completion_q.completes &&
        (completion_q.has_wqe ? completion_q.signaled || status != STATUS_SUCCESS : sound && (completion_q.signaled || redeems));
    logic counts = sound && completion_q.completes && completion_q.status == STATUS_SUCCESS;
    logic counts_write = counts && setting.count_writes && completion_q.kind inside {ENTRY_WRITE_IMM, ENTRY_REMOTE_WRITE};
    logic counts_read = counts && setting.count_reads && counts_as_read(completion_q.kind);
    // What follows a failed write must not look as if that write had landed.
    logic naks = setting.reliable && !completion_q.requester && !completion_q.broke &&
        (breaks || (was_broken && completion_q.reply.kind inside {REPLY_READ, REPLY_ATOMIC}));
    // The completer may be waiting for the responder's NAK, and only an error of its own ends that.
    logic fails = setting.live && (completion_q.fails || breaks) && (!stored.failed || completion_q.requester);
    events_t events = breaks && !completion_q.has_wqe && completion_q.events == '0 ? raise(EVENT_QP_FATAL) : completion_q.events;

    next.qp = '{
        failed: stored.failed || fails,
        send_status: (was_broken || breaks) && completion_q.requester ? later : stored.send_status,
        recv_status: (was_broken || breaks) && !completion_q.requester ? later : stored.recv_status,
        reads_reserved: reserves ? stored.reads_reserved + 1'b1 : redeems ? stored.reads_reserved - 1'b1 : stored.reads_reserved,
        writes: counts_write ? stored.writes + 1'b1 : stored.writes,
        reads: counts_read ? stored.reads + 1'b1 : stored.reads
    };
    next.todo = '{
        events: !setting.live ? '0 : stored.failed ? without_fatal(events) : events,
        barrier: completion_q.barrier, refund: completion_q.cq_reserved && !reserves && !cqe, cqe: cqe, amount: 1'b0,
        remote_count: remote_counter.counter != '0 && (counts || fails),
        local_count: local_counter.counter != '0 && setting.live && completion_q.completes && completion_q.has_wqe,
        word: counts_write || counts_read || (setting.live && completion_q.releases), reply: completion_q.late || naks
    };
    next.fault = '{
        valid: fails, failed: 1'b1, qpn: qpn_q,
        nak_follows: naks || (completion_q.reply.kind != REPLY_NONE && is_fatal(completion_q.reply.syndrome))
    };
    next.status = status;
    next.refund = reads_t'((completion_q.cq_reserved && !reserves) || redeems);
    next.naks   = naks;
    next.remote_error = !counts;
    return next;
  endfunction

  function automatic decision_t on_fatal();
    decision_t next = '0;
    logic fails = setting.may_fail && !stored.failed;
    next.qp          = stored;
    next.qp.failed   = stored.failed || fails;
    next.todo.events = fails ? raise(EVENT_QP_FATAL) : '0;
    next.fault       = '{valid: fails, failed: 1'b1, nak_follows: 1'b0, qpn: qpn_q};
    return next;
  endfunction

  function automatic decision_t on_command();
    decision_t next = '0;
    logic resets = control_i.opcode == COMMAND_RESET_QP;
    next.qp          = resets ? '0 : stored;
    next.todo.refund = resets && stored.reads_reserved != '0;
    next.todo.amount = control_i.opcode inside {COMMAND_SET_COUNT, COMMAND_ADD_COUNT};
    next.refund      = stored.reads_reserved;
    next.fault       = '{valid: resets, failed: 1'b0, nak_follows: 1'b0, qpn: qpn_q};
    return next;
  endfunction

  completion_t told_q;
  todo_t todo_q;
  status_e status_q;
  reads_t refund_q;
  number_t cq_q;
  logic [58:0] status_block_q;
  logic [51:0] counters_page_q;
  attachment_t local_counter_q, remote_counter_q;
  logic naks_q, unreadable_q, remote_error_q, tells;

  assign decides = deciding_q && todo_q == '0;

  always_ff @(posedge clk_i) begin
    dirty_q <= !rst_i && decides;
    if (rst_i) begin
      qp_q    <= '0;  // What the wipe writes
      todo_q  <= '0;
      fault_o <= '0;
    end else if (decides) begin
      automatic decision_t decision;
      if (source_q == COMPLETION) decision = on_completion();
      else if (source_q == FATAL) decision = on_fatal();
      else decision = on_command();
      qp_q           <= decision.qp;
      todo_q         <= decision.todo;
      fault_o        <= decision.fault;
      status_q       <= decision.status;
      refund_q       <= decision.refund;
      naks_q         <= decision.naks;
      told_q         <= completion_q;
      reply_qpn_o    <= qpn_q;
      cq_q           <= source_q == COMPLETION && completion_q.requester ? setting.send_cq : setting.recv_cq;
      status_block_q <= setting.status_block;
      {local_counter_q, unreadable_q}    <= {local_counter, unreadable};
      {remote_counter_q, remote_error_q} <= {remote_counter, decision.remote_error};
      if (source_q == CONTROL && control_i.opcode == COMMAND_MAP_COUNTERS) counters_page_q <= control_i.given[63:12];
    end else begin
      fault_o.valid <= 1'b0;
      if (tells) todo_q <= todo_q & (todo_q - 1'b1);
    end
  end

  // ---- TELL

  function automatic cq_write_t word_write();
    cq_write_t write = '0;
    word_e word = told_q.releases ? WORD_RELEASED : counts_as_read(told_q.kind) ? WORD_READS : WORD_WRITES;
    write.kind      = CQ_WRITE_WORD;
    write.number    = reply_qpn_o;
    write.address   = {status_block_q, word, 3'd0};
    write.cqe[63:0] = word == WORD_RELEASED ? 64'(index_t'(told_q.index + 1'b1)) : word == WORD_READS ? qp_q.reads : qp_q.writes;
    return write;
  endfunction

  // A command's mailbox and number stand until its barrier has arrived.
  function automatic cq_write_t count_write();
    cq_write_t write = '0;
    attachment_t attachment = todo_q.local_count ? local_counter_q : remote_counter_q;
    logic error = todo_q.local_count ? status_q != STATUS_SUCCESS || unreadable_q : remote_error_q;
    write.kind      = !todo_q.amount ? CQ_WRITE_COUNT : control_i.opcode == COMMAND_SET_COUNT ? CQ_WRITE_SET : CQ_WRITE_ADD;
    write.number    = reply_qpn_o;
    write.address   = {counters_page_q, todo_q.amount ? comp_word_t'(control_i.number) : {attachment.counter, error}, 3'd0};
    write.cqe[63:0] = todo_q.amount ? control_i.given[63:0] : attachment.bytes && !error ? 64'(told_q.length) : 64'd1;
    return write;
  endfunction

  function automatic cq_write_t cqe_write();
    cq_write_t write = '0;
    write.kind      = todo_q.cqe ? CQ_WRITE_ENTRY : todo_q.refund ? CQ_WRITE_REFUND : CQ_WRITE_BARRIER;
    write.number    = cq_q;
    write.refund    = refund_q;
    write.solicited = told_q.solicited || status_q != STATUS_SUCCESS;
    write.cqe = '{
        kind: told_q.kind, status: status_q, number: reply_qpn_o, wqe_index: told_q.has_wqe ? told_q.index : '0,
        has_wqe: told_q.has_wqe, slot_held: told_q.slot_held, length: told_q.requester ? '0 : 32'(told_q.length),
        immediate: told_q.immediate, has_immediate: told_q.has_immediate, has_grh: told_q.has_grh, source_qpn: told_q.source_qpn,
        service_level: told_q.reception.service_level, gid_index: told_q.reception.gid_index, ipv6: told_q.reception.ipv6,
        has_invalidated: told_q.has_invalidated, cause: event_e'(0), owner: 1'b0, timestamp: '0, reserved0: '0, reserved1: '0
    };
    return write;
  endfunction

  function automatic cq_write_t event_write();
    cq_write_t write = '0;
    event_e cause = EVENT_QP_FATAL;
    for (int i = $bits(events_t) - 1; i >= 0; i--) if (todo_q.events[i]) cause = event_e'(i);
    write.kind   = CQ_WRITE_ENTRY;
    write.number = number_t'(EVENT_QUEUE);
    write.cqe    = event_entry(cause, cause == EVENT_SRQ_LIMIT ? told_q.rq : reply_qpn_o);
    if (cause == EVENT_INJECT_FAILED) {write.cqe.status, write.cqe.wqe_index} = {status_q, told_q.index};
    return write;
  endfunction

  logic writes, unused_told;

  assign writes        = todo_q != '0 && !todo_q.reply && (!cq_write_valid_o || cq_write_ready_i);
  assign tells         = writes || (reply_valid_o && reply_ready_i);
  assign reply_valid_o = todo_q.reply;
  assign late_done_o   = reply_valid_o && reply_ready_i && told_q.late;
  assign active_o      = starts || reading_q || decides || tells;
  assign unused_told   = ^{told_q, completion_q.qpn};

  always_comb begin
    reply_o = told_q.reply;
    if (naks_q) {reply_o.kind, reply_o.syndrome} = {REPLY_ACK, NAK_OPERATION};
  end

  always_ff @(posedge clk_i) begin
    cq_write_valid_o <= !rst_i && (writes || (cq_write_valid_o && !cq_write_ready_i));
    if (writes) begin
      if (todo_q.word) cq_write_o <= word_write();
      else if (todo_q.local_count || todo_q.remote_count || todo_q.amount) cq_write_o <= count_write();
      else if (todo_q.cqe || todo_q.refund || todo_q.barrier) cq_write_o <= cqe_write();
      else cq_write_o <= event_write();
    end
  end

  // ---- Promises

  hca_stream_check #(reply_t) u_reply_check (.clk_i, .rst_i, .data_i(reply_o), .valid_i(reply_valid_o), .ready_i(reply_ready_i));
  hca_stream_check #(cq_write_t) u_write_check (
      .clk_i, .rst_i, .data_i(cq_write_o), .valid_i(cq_write_valid_o), .ready_i(cq_write_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (dirty_q) assert (rst_i || !deciding_q) else $error("an operation saw a QP before the last one had stored it");
    if (control_i.wipe && !rst_i) assert (qp_q == '0) else $error("the wipe stores something other than an empty QP");
  end
endmodule
