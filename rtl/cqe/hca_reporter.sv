// Turns each outcome whose data is visible into what the host and the peer are told: a reply that had to wait, a
// count, a CQE, events. It is also where a QP enters ERR, so that the first error is the one reported and every
// later completion of that queue is a flush.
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

    input  outcome_t outcome_i,
    input  logic     write_failed_i,
    input  logic     outcome_valid_i,
    output logic     outcome_ready_o,

    // A QP that can no longer report
    input  number_t fatal_qpn_i,
    input  logic    fatal_valid_i,
    output logic    fatal_ready_o,

    output reply_t  reply_o,
    output number_t reply_qpn_o,
    output logic    reply_valid_o,
    input  logic    reply_ready_i,
    output logic    late_done_o,

    output post_t post_o,
    output logic  post_valid_o,
    input  logic  post_ready_i,

    output logic active_o
);
  typedef struct packed {
    state_e      state;
    logic        reliable, count_writes, count_reads;
    number_t     send_cq, recv_cq;
    logic [58:0] status_block;
  } setting_t;

  typedef struct packed {
    logic        failed;
    status_e     send_status, recv_status;  // Once data could not be moved: what the side's next completion gets
    reads_t      reads_promised;  // READs that hold a place in the receive CQ
    logic [63:0] writes, reads;
  } reporter_t;

  typedef struct packed {
    events_t events;
    logic    barrier, refund, cqe, word, reply;
  } todo_t;

  typedef enum logic [1:0] {IDLE, LOAD, EMIT} step_e;
  typedef enum logic [1:0] {NOTHING, FATAL, CONTROL, OUTCOME} source_e;

  step_e state_q;
  source_e source, source_q;
  number_t qpn, qpn_q;
  setting_t setting;
  reporter_t stored, qp_q;
  todo_t todo_q, rest;
  status_e status_q;
  reads_t refund_q;
  logic nak_q, dirty_q, start, steps, ends, unused;

  always_comb begin
    if (fatal_valid_i) {source, qpn} = {FATAL, fatal_qpn_i};
    else if (control_valid_i) {source, qpn} = {CONTROL, control_i.number};
    else {source, qpn} = {outcome_valid_i ? OUTCOME : NOTHING, outcome_i.qpn};
  end

  assign start    = state_q == IDLE && source != NOTHING;
  assign rest     = todo_q & (todo_q - 1'b1);
  assign steps    = state_q == EMIT && (todo_q.reply ? reply_ready_i : !post_valid_o || post_ready_i);
  assign ends     = steps && rest == '0;
  assign active_o = state_q == EMIT ? steps : start || state_q == LOAD;
  assign unused   = ^control_i;

  assign fatal_ready_o   = start && source == FATAL;
  assign control_ready_o = ends && source_q == CONTROL;
  assign outcome_ready_o = ends && source_q == OUTCOME;
  assign late_done_o     = outcome_ready_o && outcome_i.late;
  assign reply_qpn_o     = qpn_q;
  assign reply_valid_o   = state_q == EMIT && todo_q.reply;

  always_comb begin
    reply_o = outcome_i.reply;
    if (nak_q) begin
      reply_o.kind     = REPLY_ACK;
      reply_o.syndrome = NAK_OPERATION;
    end
  end

  hca_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i({
        control_i.given.state, control_i.given.service == SERVICE_RC, control_i.given.count_writes,
        control_i.given.count_reads, control_i.given.send_cq, control_i.given.recv_cq,
        control_i.given.status_address[63:5]
      }),
      .read_i(start), .read_address_i(qpn), .read_data_o(setting)
  );

  hca_ram #(.data_t(reporter_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_reporters (
      .clk_i, .write_i(dirty_q || control_i.wipe), .write_address_i(control_i.wipe ? control_i.number : qpn_q),
      .write_data_i(qp_q), .read_i(start), .read_address_i(qpn), .read_data_o(stored)
  );

  // Only a QP's first error says why it has failed.
  function automatic events_t without_fatal(events_t events);
    for (int i = 0; i < $bits(events); i++) begin
      event_traits_t cause = event_traits(event_e'(i));
      logic unused_traits = ^cause;
      if (cause.fatal) events[i] = 1'b0;
    end
    return events;
  endfunction

  task automatic enter_error(logic nak_follows);
    qp_q.failed <= 1'b1;
    fault_o     <= '{valid: 1'b1, failed: 1'b1, nak_follows: nak_follows, qpn: qpn_q};
  endtask

  task automatic load_outcome();
    logic live = setting.state != STATE_RESET;
    status_e earlier = outcome_i.requester ? stored.send_status : stored.recv_status;
    logic was_broken = earlier != STATUS_SUCCESS;
    logic breaks = !was_broken && (outcome_i.broke || write_failed_i);
    logic sound = live && !was_broken && !breaks;
    status_e status = was_broken ? earlier
                    : !breaks ? outcome_i.status
                    : !outcome_i.has_wqe ? STATUS_WR_FLUSH_ERR
                    : outcome_i.broke ? outcome_i.status : STATUS_LOC_PROT_ERR;
    status_e later = outcome_i.completes && outcome_i.has_wqe ? STATUS_WR_FLUSH_ERR : status;
    // A READ holds its place in the CQ from its request until its last response.
    logic read_done = outcome_i.completes && outcome_i.kind == ENTRY_REMOTE_READ;
    logic promises = outcome_i.credit && !outcome_i.completes;
    logic redeems = read_done && sound && stored.reads_promised != '0;
    logic cqe = live && outcome_i.completes &&
        (outcome_i.has_wqe ? outcome_i.signaled || status != STATUS_SUCCESS : sound && (outcome_i.signaled || redeems));
    logic counts = sound && outcome_i.completes && status == STATUS_SUCCESS;
    logic counts_write = counts && setting.count_writes && outcome_i.kind inside {ENTRY_WRITE_IMM, ENTRY_REMOTE_WRITE};
    logic counts_read = counts && setting.count_reads && outcome_i.kind inside {ENTRY_REMOTE_READ, ENTRY_REMOTE_ATOMIC};
    // What follows a failed write must not look as if that write had landed.
    logic naks = setting.reliable && !outcome_i.requester && !outcome_i.broke &&
        (breaks || (was_broken && outcome_i.reply.kind inside {REPLY_READ, REPLY_ATOMIC}));
    events_t events = outcome_i.events;

    if (breaks && !outcome_i.has_wqe && events == '0) events = raise(EVENT_QP_FATAL);
    if (stored.failed) events = without_fatal(events);
    todo_q <= '{
        events: live ? events : '0, barrier: outcome_i.barrier, refund: outcome_i.credit && !promises && !cqe, cqe: cqe,
        word: counts_write || counts_read || (live && outcome_i.releases), reply: outcome_i.late || naks
    };
    status_q <= status;
    refund_q <= reads_t'((outcome_i.credit && !promises) || redeems);
    nak_q    <= naks;

    qp_q.reads_promised <= stored.reads_promised + reads_t'(promises) - reads_t'(redeems);
    if (counts_write) qp_q.writes <= stored.writes + 1'b1;
    if (counts_read) qp_q.reads <= stored.reads + 1'b1;
    if (was_broken || breaks) begin
      if (outcome_i.requester) qp_q.send_status <= later;
      else qp_q.recv_status <= later;
    end
    // The completer may be waiting for the responder's NAK, and only an error of its own ends that.
    if (live && (outcome_i.fails || breaks) && (!stored.failed || outcome_i.requester)) begin
      enter_error(naks || (outcome_i.reply.kind != REPLY_NONE && is_fatal(outcome_i.reply.syndrome)));
    end
  endtask

  task automatic post_word();
    // The status block has the write count, the read count and the released index, in that order.
    logic [1:0] word = outcome_i.releases ? 2'd2 : {1'b0, outcome_i.kind inside {ENTRY_REMOTE_READ, ENTRY_REMOTE_ATOMIC}};
    post_o.kind      <= POST_WORD;
    post_o.number    <= qpn_q;
    post_o.address   <= {setting.status_block, word, 3'd0};
    post_o.cqe[63:0] <= word[1] ? 64'(index_t'(outcome_i.index + 1'b1)) : word[0] ? qp_q.reads : qp_q.writes;
  endtask

  task automatic post_cqe();
    post_o.number            <= outcome_i.requester ? setting.send_cq : setting.recv_cq;
    post_o.refund            <= refund_q;
    post_o.solicited         <= outcome_i.solicited || status_q != STATUS_SUCCESS;
    post_o.cqe.kind          <= outcome_i.kind;
    post_o.cqe.status        <= status_q;
    post_o.cqe.wqe_index     <= outcome_i.has_wqe ? outcome_i.index : '0;
    post_o.cqe.has_wqe       <= outcome_i.has_wqe;
    post_o.cqe.slot_held     <= outcome_i.slot_held;
    post_o.cqe.length        <= 32'(outcome_i.length);
    post_o.cqe.immediate     <= outcome_i.immediate;
    post_o.cqe.has_immediate <= outcome_i.has_immediate;
    post_o.cqe.has_grh       <= outcome_i.has_grh;
    post_o.cqe.source_qpn    <= outcome_i.source_qpn;
  endtask

  task automatic post_event();
    event_e cause = EVENT_QP_FATAL;
    for (int i = $bits(events_t) - 1; i >= 0; i--) if (todo_q.events[i]) cause = event_e'(i);
    post_o.number    <= number_t'(EVENT_QUEUE);
    post_o.cqe.kind  <= ENTRY_EVENT;
    post_o.cqe.cause <= cause;
    if (cause == EVENT_SRQ_LIMIT) post_o.cqe.number <= outcome_i.rq;
    if (cause == EVENT_INJECT_FAILED) begin
      post_o.cqe.status    <= status_q;
      post_o.cqe.wqe_index <= outcome_i.index;
    end
  endtask

  always_ff @(posedge clk_i) begin
    dirty_q       <= state_q == LOAD;
    fault_o.valid <= 1'b0;
    if (post_ready_i) post_valid_o <= 1'b0;

    unique case (state_q)
      IDLE:
      if (start) begin
        source_q <= source;
        qpn_q    <= qpn;
        state_q  <= LOAD;
      end

      LOAD: begin
        qp_q    <= stored;
        todo_q  <= '0;
        state_q <= EMIT;
        if (source_q == OUTCOME) load_outcome();
        else if (source_q == FATAL) begin
          if (!stored.failed && !(setting.state inside {STATE_RESET, STATE_ERR})) begin
            todo_q.events <= raise(EVENT_QP_FATAL);
            enter_error(1'b0);
          end
        end else if (control_i.opcode == COMMAND_RESET_QP) begin
          qp_q          <= '0;
          todo_q.refund <= stored.reads_promised != '0;
          refund_q      <= stored.reads_promised;
          fault_o       <= '{valid: 1'b1, failed: 1'b0, nak_follows: 1'b0, qpn: qpn_q};
        end
      end

      EMIT:
      if (steps) begin
        todo_q <= rest;
        if (ends) state_q <= IDLE;
        if (todo_q != '0 && !todo_q.reply) begin
          post_o            <= '0;
          post_o.cqe.number <= qpn_q;
          post_valid_o      <= 1'b1;
          if (todo_q.word) post_word();
          else if (todo_q.cqe) post_cqe();
          else if (todo_q.refund) begin
            post_o.kind   <= POST_REFUND;
            post_o.number <= setting.recv_cq;
            post_o.refund <= refund_q;
          end else if (todo_q.barrier) post_o.kind <= POST_BARRIER;
          else post_event();
        end
      end

      default: ;
    endcase

    if (rst_i) begin
      state_q       <= IDLE;
      qp_q          <= '0;
      dirty_q       <= 1'b0;
      fault_o.valid <= 1'b0;
      post_valid_o  <= 1'b0;
    end
  end

  // ---- Promises

  hca_stream_check #(reply_t) u_reply_check (.clk_i, .rst_i, .data_i(reply_o), .valid_i(reply_valid_o), .ready_i(reply_ready_i));
  hca_stream_check #(post_t) u_post_check (.clk_i, .rst_i, .data_i(post_o), .valid_i(post_valid_o), .ready_i(post_ready_i));
endmodule
