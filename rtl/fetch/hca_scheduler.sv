// Decides which send WQEs to fetch next. QPs take turns, a batch each: the WQEs of one aligned 1 KiB block, which is
// one DMA read and never wraps. It never waits for a later stage, so that they can always hand work back to it.
module hca_scheduler
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t control_i,
    input  logic     control_valid_i,
    output logic     control_ready_o,
    input  logic     barrier_valid_i,
    output logic     barrier_ready_o,

    input  send_doorbell_t doorbell_i,
    input  logic           doorbell_valid_i,
    output logic           doorbell_ready_o,

    input  progress_t progress_i,
    input  logic      progress_valid_i,
    output logic      progress_ready_o,

    input  park_t park_i,
    input  logic  park_valid_i,
    output logic  park_ready_o,

    // A failed QP has WQEs to flush
    output number_t flush_qpn_o,
    output logic    flush_valid_o,
    input  logic    flush_ready_i,

    input line_t filled_i,
    input line_t freed_i,

    output extent_t fetch_o,
    output logic    fetch_valid_o,
    input  logic    fetch_ready_i,
    output logic    push_o,  // Instead of a fetch: the push register is the batch

    output batch_t batch_o,
    output logic   batch_valid_o,  // A pulse
    input  logic   batch_room_i,

    output logic active_o
);
  localparam int BLOCK_LINES = MIN_RING_BYTES / LINE_BYTES;

  typedef struct packed {
    logic       halted, failed;
    wait_e      waits;
    epoch_t     epoch;
    logic [7:0] unacked;
    index_t     head, next, tail;
  } queue_t;

  typedef enum logic [1:0] {IDLE, UPDATE, FETCH} step_e;
  typedef enum logic [2:0] {NOTHING, PARK, PROGRESS, DOORBELL, CONTROL, BARRIER, TURN} source_e;

  step_e state_q;
  source_e source, source_q;
  number_t qpn, qpn_q, turn_qpn;
  queue_t stored, queue_q;
  ring_t ring;
  line_t line_q;
  index_t posted, allowed;
  logic dirty_q, pushed_q, turn_valid, room, runnable, flushes, start, unused;

  assign room     = batch_room_i && !batch_valid_o && !fetch_valid_o &&
                    line_t'(line_q - freed_i) <= line_t'(BUFFER_LINES - BLOCK_LINES);
  assign posted   = queue_q.tail - queue_q.next;
  assign allowed  = queue_q.head + index_t'(SEND_WINDOW) - queue_q.next;
  assign runnable = !queue_q.halted && queue_q.waits == WAIT_NONE && posted != '0 && allowed != '0;
  assign flushes  = dirty_q && queue_q.failed && queue_q.head != queue_q.tail;
  assign start    = state_q == IDLE && source != NOTHING && (!flushes || flush_ready_i);
  assign unused   = ^{control_i, doorbell_i, progress_i};

  // A command sees the effect of every park, progress and doorbell before it.
  always_comb begin
    if (park_valid_i) {source, qpn} = {PARK, park_i.qpn};
    else if (progress_valid_i) {source, qpn} = {PROGRESS, progress_i.qpn};
    else if (doorbell_valid_i) {source, qpn} = {DOORBELL, doorbell_i.qpn};
    else if (control_valid_i) {source, qpn} = {CONTROL, control_i.number};
    else if (barrier_valid_i && room) {source, qpn} = {BARRIER, control_i.number};
    else {source, qpn} = {turn_valid && room ? TURN : NOTHING, turn_qpn};
  end

  assign park_ready_o     = state_q == UPDATE && source_q == PARK;
  assign progress_ready_o = state_q == UPDATE && source_q == PROGRESS;
  assign doorbell_ready_o = state_q == UPDATE && source_q == DOORBELL;
  assign control_ready_o  = state_q == UPDATE && source_q == CONTROL;
  assign barrier_ready_o  = state_q == UPDATE && source_q == BARRIER;
  assign flush_qpn_o      = qpn_q;
  assign flush_valid_o    = flushes;
  assign active_o         = state_q != IDLE || start || dirty_q;

  hca_ram #(.data_t(ring_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_rings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(ring_of(control_i.given.sq_base[63:12], control_i.given.sq_log_depth, control_i.given.sq_log_lines)),
      .read_i(start), .read_address_i(qpn), .read_data_o(ring)
  );

  hca_ram #(.data_t(queue_t), .DEPTH(NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_queues (
      .clk_i, .write_i(dirty_q || control_i.wipe), .write_address_i(control_i.wipe ? control_i.number : qpn_q),
      .write_data_i(queue_q), .read_i(start), .read_address_i(qpn), .read_data_o(stored)
  );

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_turns (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(dirty_q && runnable), .add_qpn_i(qpn_q),
      .qpn_o(turn_qpn), .valid_o(turn_valid), .ready_i(start && source == TURN)
  );

  function automatic queue_t empty_at(index_t index);
    return '{halted: 1'b1, failed: 1'b0, waits: WAIT_NONE, epoch: '0, unacked: '0, head: index, next: index, tail: index};
  endfunction

  always_ff @(posedge clk_i) begin
    batch_valid_o <= 1'b0;
    push_o        <= 1'b0;
    if (fetch_ready_i) fetch_valid_o <= 1'b0;

    unique case (state_q)
      IDLE: begin
        if (!flushes || flush_ready_i) dirty_q <= 1'b0;
        if (start) begin
          source_q <= source;
          qpn_q    <= qpn;
          state_q  <= UPDATE;
        end
      end

      UPDATE: begin
        // A doorbell need not queue for its turn when no other QP wants one.
        automatic logic fetches = source_q == TURN || (source_q == DOORBELL && room && !turn_valid);
        queue_q  <= stored;
        pushed_q <= source_q == DOORBELL && doorbell_i.pushed;
        state_q  <= fetches ? FETCH : IDLE;
        dirty_q  <= !fetches && source_q != BARRIER;
        unique case (source_q)
          // A park from another epoch is covered by that epoch's change.
          PARK:
          if (park_i.epoch == stored.epoch) begin
            queue_q.next <= index_before(park_i.index, stored.head) ? stored.head : park_i.index;
            if (park_i.mark == (park_i.waits == WAIT_HEAD ? stored.head[7:0] : stored.unacked)) begin
              queue_q.waits <= park_i.waits;
            end else queue_q.waits <= WAIT_NONE;
          end

          PROGRESS: begin
            queue_q.halted  <= progress_i.halted;
            queue_q.failed  <= progress_i.failed;
            queue_q.epoch   <= progress_i.epoch;
            queue_q.head    <= progress_i.head;
            queue_q.unacked <= progress_i.unacked_psn[7:0];
            if (progress_i.epoch != stored.epoch || stored.next - progress_i.head > index_t'(SEND_WINDOW)) begin
              queue_q.next <= progress_i.head;
            end
            if (progress_i.epoch != stored.epoch || progress_i.head != stored.head || stored.waits == WAIT_ACK) begin
              queue_q.waits <= WAIT_NONE;
            end
          end

          DOORBELL: queue_q.tail <= doorbell_i.tail;

          CONTROL:
          if (control_i.opcode == COMMAND_RESET_QP) queue_q <= empty_at(control_i.given.sq_index);
          else if (control_i.opcode inside {COMMAND_UPDATE_QP, COMMAND_RESUME_QP}) queue_q.waits <= WAIT_NONE;
          else dirty_q <= 1'b0;

          BARRIER: begin
            batch_o         <= '0;
            batch_o.barrier <= 1'b1;
            batch_o.line    <= line_q;
            batch_valid_o   <= 1'b1;
          end

          default: ;
        endcase
      end

      FETCH: begin
        if (runnable) begin
          automatic logic pushes = pushed_q && posted == 16'd1 && filled_i == line_q;
          automatic logic [2:0] log_lines = pushes ? '0 : ring.log_lines;
          automatic logic [4:0] wqes = rest_of_block(queue_q.next[4:0], ring.log_lines);
          automatic index_t most = posted < allowed ? posted : allowed;
          if (most < index_t'(wqes)) wqes = most[4:0];
          batch_o <= '{barrier: 1'b0, log_lines: log_lines, count: wqes, line: line_q, index: queue_q.next, qpn: qpn_q};
          fetch_o <= '{address: wqe_address(ring, queue_q.next), length: span_t'({wqes << log_lines, 6'd0})};
          batch_valid_o <= 1'b1;
          fetch_valid_o <= !pushes;
          push_o        <= pushes;
          line_q        <= line_q + (line_t'(wqes) << log_lines);
          queue_q.next  <= queue_q.next + index_t'(wqes);
        end
        dirty_q <= 1'b1;
        state_q <= IDLE;
      end

      default: ;
    endcase

    if (rst_i) begin
      queue_q       <= empty_at('0);
      state_q       <= IDLE;
      dirty_q       <= 1'b0;
      line_q        <= '0;
      batch_valid_o <= 1'b0;
      fetch_valid_o <= 1'b0;
      push_o        <= 1'b0;
    end else begin
      lines_full: cover (line_t'(line_q - freed_i) == line_t'(BUFFER_LINES));
      lines_empty: cover (line_q == freed_i && line_q != '0);
    end
  end

  // ---- Promises

  hca_stream_check #(extent_t) u_fetch_check (.clk_i, .rst_i, .data_i(fetch_o), .valid_i(fetch_valid_o), .ready_i(fetch_ready_i));
  hca_stream_check #(number_t) u_flush_check (
      .clk_i, .rst_i, .data_i(flush_qpn_o), .valid_i(flush_valid_o), .ready_i(flush_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (batch_valid_o) begin
      assert (rst_i || line_t'(line_q - freed_i) <= line_t'(BUFFER_LINES))
      else $error("more WQEs were fetched than the buffer holds");
    end
  end
endmodule
