// Decides which send WQEs to fetch next. QPs take turns, a batch each: the WQEs of one aligned 1 KiB block, which is
// one DMA read and never wraps. It never waits for a later stage, so that they can always hand work back to it.
//
// An operation enters in every cycle, on the same QP or another, and passes four steps: pick, read, update, issue.
module hca_scheduler
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_ring_pkg::*;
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

    input  gate_t gate_i,
    input  logic  gate_valid_i,
    output logic  gate_ready_o,

    input line_t filled_i,
    input line_t freed_i,
    input logic  backlogged_i,
    input logic  reads_full_i,
    input logic  bulk_started_i,  // A pulse: the segmenter has taken a batch of the bulk lane

    // Each of these three is a pulse, into a queue whose room is for SCHEDULER_SLACK more.
    output number_t flush_qpn_o,  // A failed QP that has WQEs to flush
    output logic    flush_valid_o,
    input  logic    flush_room_i,
    output extent_t fetch_o,
    output logic    fetch_valid_o,
    input  logic    fetch_room_i,
    output batch_t  batch_o,
    output logic    batch_valid_o,
    input  logic    batch_room_i,

    output logic push_o,  // Instead of a fetch: the push register is the batch
    output logic push_held_o,

    output logic active_o
);
  localparam int BLOCK_LINES = MIN_RING_BYTES / LINE_BYTES;
  typedef logic [$clog2(BLOCK_LINES)-1:0] place_t;  // Of a WQE in its block
  typedef logic [$clog2(WIDE_WINDOW):0] window_t;  // Enough of an index to tell apart those in the window

  // `next` is at most a window ahead of `head`.
  typedef struct packed {
    logic   halted, failed, wide;
    logic   closed;  // By the rate limiter
    lane_e  lane;
    wait_e  waits;
    epoch_t epoch;
    psn_t   unacked;
    index_t head, next;
  } queue_t;

  typedef enum logic [3:0] {NOTHING, PARK, PROGRESS, GATE, DOORBELL, RESET, WAKE, BARRIER, TURN} source_e;

  typedef struct packed {
    source_e source;
    logic    fetches, pushed, halted, failed, wide, closed;
    lane_e   lane;  // A park's, or the one whose turn it is
    wait_e   waits;
    epoch_t  epoch;
    psn_t    mark;  // A park's, or the oldest unacknowledged PSN
    index_t  index;  // A park's, or the new head or tail
    number_t qpn;
  } operation_t;

  operation_t picked, reading_q, updating_q, issuing_q;
  queue_t queue, updated, queue_q;
  ring_t ring;
  index_t tail, tail_q;
  number_t turn_qpn, runnable_qpn_q;
  lane_e turn_lane, runnable_lane_q;
  line_t line_q;
  logic [3:0] blocks_q;  // That the buffer had room for, a cycle ago
  logic [3:0] recent_q;  // The cycles whose operations may have taken one since
  logic picks, picks_q, room, room_q, commands_next, turn_valid, runnable_q, issues, unused;

  // ---- Pick. A command sees the effect of every park, progress and doorbell before it.

  assign room   = room_q && blocks_q > 4'($countones(recent_q));
  assign picks  = picked.source != NOTHING;
  assign unused = ^{control_i, doorbell_i, progress_i, issuing_q, queue_q};

  assign park_ready_o     = picks_q;
  assign progress_ready_o = park_ready_o && !park_valid_i;
  assign gate_ready_o     = progress_ready_o && !progress_valid_i;
  assign doorbell_ready_o = gate_ready_o && !gate_valid_i;
  assign commands_next    = doorbell_ready_o && !doorbell_valid_i;
  assign control_ready_o  = commands_next && control_valid_i;
  assign barrier_ready_o  = commands_next && !control_valid_i && barrier_valid_i && room;

  always_comb begin
    picked = '0;
    if (park_valid_i) begin
      {picked.source, picked.qpn, picked.index} = {PARK, park_i.qpn, park_i.index};
      {picked.epoch, picked.mark, picked.waits} = {park_i.epoch, park_i.mark, park_i.waits};
      picked.lane                               = park_i.lane;
    end else if (progress_valid_i) begin
      {picked.source, picked.qpn, picked.index} = {PROGRESS, progress_i.qpn, progress_i.head};
      {picked.epoch, picked.mark}               = {progress_i.epoch, progress_i.unacked_psn};
      {picked.halted, picked.failed}            = {progress_i.halted, progress_i.failed};
    end else if (gate_valid_i) begin
      {picked.source, picked.qpn, picked.closed} = {GATE, gate_i.qpn, gate_i.closed};
    end else if (doorbell_valid_i) begin
      // A doorbell need not queue for its turn when no other QP wants one.
      {picked.source, picked.qpn, picked.index} = {DOORBELL, doorbell_i.qpn, doorbell_i.tail};
      {picked.fetches, picked.pushed}           = {room && !turn_valid, doorbell_i.pushed};
    end else if (control_valid_i) begin
      {picked.qpn, picked.index, picked.wide} = {control_i.number, control_i.given.sq_index, control_i.given.wide_window};
      if (control_i.opcode == COMMAND_RESET_QP) picked.source = RESET;
      if (control_i.opcode inside {COMMAND_UPDATE_QP, COMMAND_RESUME_QP}) picked.source = WAKE;
    end else begin
      {picked.qpn, picked.lane, picked.fetches} = {turn_qpn, turn_lane, !barrier_valid_i};
      if (room && (barrier_valid_i || turn_valid)) picked.source = barrier_valid_i ? BARRIER : TURN;
    end
    if (!picks_q) {picked.source, picked.pushed} = {NOTHING, 1'b0};
  end

  always_ff @(posedge clk_i) begin
    picks_q  <= flush_room_i;
    room_q   <= fetch_room_i && batch_room_i;
    blocks_q <= 4'(line_t'(freed_i + line_t'(BUFFER_LINES) - line_q) / line_t'(BLOCK_LINES));
    recent_q <= rst_i ? '0 : {recent_q[2:0], picks && picked.fetches};
    if (rst_i) {reading_q, updating_q, issuing_q} <= '0;
    else if (active_o) begin
      reading_q  <= picked;
      updating_q <= reading_q;
      issuing_q  <= updating_q;
    end
  end

  hca_turns #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_turns (
      .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(runnable_q), .add_qpn_i(runnable_qpn_q), .add_lane_i(runnable_lane_q),
      .bulk_unused_i(issuing_q.source == TURN && issuing_q.lane == LANE_BULK && !issues),
      .qpn_o(turn_qpn), .lane_o(turn_lane), .valid_o(turn_valid), .ready_i(picked.source == TURN), .*
  );

  // ---- Read. A new tail is stored a step early, so that its own doorbell can fetch up to it.

  hca_state_ram #(.data_t(ring_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_rings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(ring_of(control_i.given.sq_base[63:12], control_i.given.sq_log_depth, control_i.given.sq_log_lines)),
      .read_i(picks), .read_address_i(picked.qpn), .read_data_o(ring)
  );

  hca_state_ram #(.data_t(index_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_tails (
      .clk_i, .write_i(control_i.wipe || reading_q.source inside {DOORBELL, RESET}),
      .write_address_i(control_i.wipe ? control_i.number : reading_q.qpn), .write_data_i(control_i.wipe ? '0 : reading_q.index),
      .read_i(picks), .read_address_i(picked.qpn), .read_data_o(tail)
  );

  hca_state_ram #(.data_t(queue_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_queues (
      .clk_i, .write_i(control_i.wipe || !(updating_q.source inside {NOTHING, BARRIER})),
      .write_address_i(control_i.wipe ? control_i.number : updating_q.qpn), .write_data_i(updated),
      .read_i(picks), .read_address_i(picked.qpn), .read_data_o(queue)
  );

  // ---- Update

  function automatic queue_t empty_at(index_t index, logic wide);
    return '{
        halted: 1'b1, failed: 1'b0, wide: wide, closed: 1'b0, lane: LANE_FRESH, waits: WAIT_NONE, epoch: '0, unacked: '0,
        head: index, next: index
    };
  endfunction

  function automatic window_t window_end(window_t head, logic wide);
    return head + window_t'(wide ? WIDE_WINDOW : SEND_WINDOW);
  endfunction

  // A park from another epoch is covered by that epoch's change.
  function automatic queue_t parked(queue_t q, epoch_t epoch, index_t index, wait_e waits, psn_t mark, lane_e lane);
    if (epoch != q.epoch) return q;
    q.lane  = lane;
    q.next  = index_before(index, q.head) ? q.head : index;
    q.waits = mark == (waits == WAIT_HEAD ? psn_t'(q.head) : q.unacked) ? waits : WAIT_NONE;
    return q;
  endfunction

  function automatic queue_t progressed(queue_t q, operation_t progress);
    logic unused_fields = ^{q, progress};
    return '{
        halted: progress.halted, failed: progress.failed, epoch: progress.epoch, unacked: progress.mark, head: progress.index,
        wide: q.wide, closed: q.closed, lane: progress.epoch != q.epoch ? LANE_FRESH : q.lane,
        next: progress.epoch != q.epoch || index_before(q.next, progress.index) ? progress.index : q.next,
        waits: progress.epoch != q.epoch || progress.index != q.head || q.waits == WAIT_ACK ? WAIT_NONE : q.waits
    };
  endfunction

  // A batch ends at the tail, at the end of the window or at the end of its block, whichever comes first. A QP that
  // has more after a whole block is bulk. One that has changed lanes still stands in the old one, and lets that turn go by.
  function automatic queue_t fetched(queue_t q, lane_e lane, index_t posted, logic [2:0] log_lines);
    index_t in_block = block_mask(log_lines);
    index_t next_block = (q.next | in_block) + 1'b1;
    window_t limit = window_end(window_t'(q.head), q.wide);
    logic has_tail = ((posted ^ q.next) & ~in_block) == '0 && place_t'(posted) >= place_t'(q.next);
    logic has_limit = ((limit ^ window_t'(q.next)) & ~window_t'(in_block)) == '0;
    if (q.halted || q.closed || q.waits != WAIT_NONE || q.lane != lane) return q;
    if (has_tail || window_t'(next_block) == window_t'(posted)) q.lane = LANE_FRESH;
    else if (q.lane != LANE_FRESH || (q.next & in_block) == '0) q.lane = LANE_BULK;
    if (has_limit && !(has_tail && place_t'(posted) < place_t'(limit))) q.next[$bits(place_t)-1:0] = place_t'(limit);
    else q.next = has_tail ? posted : next_block;
    return q;
  endfunction

  always_comb begin
    updated = queue;
    unique case (updating_q.source)
      PARK: updated = parked(queue, updating_q.epoch, updating_q.index, updating_q.waits, updating_q.mark, updating_q.lane);
      PROGRESS: updated = progressed(queue, updating_q);
      GATE: updated.closed = updating_q.closed;
      DOORBELL, TURN: if (updating_q.fetches) updated = fetched(queue, updating_q.lane, tail, ring.log_lines);
      RESET: updated = empty_at(updating_q.index, updating_q.wide);
      WAKE: updated.waits = WAIT_NONE;
      BARRIER: ;
      NOTHING: updated = empty_at('0, 1'b0);  // For a wipe
    endcase
  end

  // ---- Issue

  index_t first_q;
  logic [63:0] base_q;
  logic [25:0] offset_q;
  logic [2:0] log_lines_q;
  logic [4:0] wqes, lines;
  logic changed, pushes;

  assign changed = !(issuing_q.source inside {NOTHING, BARRIER});
  assign wqes    = queue_q.next[4:0] - first_q[4:0];
  assign lines   = wqes << log_lines_q;
  assign issues  = changed && issuing_q.fetches && queue_q.next[4:0] != first_q[4:0];
  assign pushes  = issues && issuing_q.pushed && wqes == 5'd1 && queue_q.next == tail_q && filled_i == line_q;

  assign fetch_o       = '{address: base_q + 64'(offset_q), length: span_t'({lines, 6'd0})};
  assign fetch_valid_o = issues && !pushes;
  assign flush_qpn_o   = issuing_q.qpn;
  assign flush_valid_o = changed && queue_q.failed && queue_q.head != tail_q;
  assign push_held_o   = reading_q.pushed || updating_q.pushed || issuing_q.pushed || push_o;
  assign active_o      = picks || reading_q.source != NOTHING || updating_q.source != NOTHING || issuing_q.source != NOTHING;

  always_ff @(posedge clk_i) begin
    if (updating_q.source != NOTHING) begin
      queue_q     <= updated;
      tail_q      <= tail;
      first_q     <= queue.next;
      base_q      <= {ring.page, 12'd0};
      offset_q    <= 26'(wqe_address(ring_t'{page: '0, log_depth: ring.log_depth, log_lines: ring.log_lines}, queue.next));
      log_lines_q <= ring.log_lines;
    end

    runnable_qpn_q  <= issuing_q.qpn;
    runnable_lane_q <= queue_q.lane;
    runnable_q <= changed && !queue_q.halted && !queue_q.closed && queue_q.waits == WAIT_NONE && queue_q.next != tail_q &&
        window_t'(queue_q.next) != window_end(window_t'(queue_q.head), queue_q.wide);

    push_o        <= pushes && !rst_i;
    batch_valid_o <= (issues || issuing_q.source == BARRIER) && !rst_i;
    if (rst_i) line_q <= '0;
    else if (issues) begin
      automatic line_t end_line = pushes ? line_q + 1'b1 : line_q + line_t'(lines);
      line_q <= end_line;
      batch_o <= '{
          barrier: 1'b0, log_lines: pushes ? '0 : log_lines_q, count: wqes, line: line_q, end_line: end_line, index: first_q,
          lane: issuing_q.lane, qpn: issuing_q.qpn
      };
    end else if (issuing_q.source == BARRIER) batch_o <= '{barrier: 1'b1, lane: LANE_FRESH, line: line_q, end_line: line_q, default: '0};
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (batch_valid_o && !rst_i) begin
      assert (line_t'(line_q - freed_i) <= line_t'(BUFFER_LINES)) else $error("more WQEs were fetched than the buffer holds");
      lines_full: cover (line_t'(line_q - freed_i) == line_t'(BUFFER_LINES));
      lines_empty: cover (batch_o.line == freed_i && freed_i != '0);
    end
    if (issues) begin
      assert (rst_i || queue_q.next - queue_q.head <= index_t'(queue_q.wide ? WIDE_WINDOW : SEND_WINDOW))
      else $error("a WQE beyond the window was fetched");
    end
    if (updating_q.source != NOTHING && !rst_i) begin
      if (updating_q.epoch == queue.epoch && updating_q.source == PARK && updating_q.index - queue.head <= index_t'(WIDE_WINDOW)) begin
        assert (updated.next == updating_q.index) else $error("a QP will not go on where it was parked");
      end
      if (updating_q.epoch == queue.epoch && updating_q.source == PROGRESS && queue.next - updating_q.index <= index_t'(WIDE_WINDOW)) begin
        assert (updated.next == queue.next) else $error("progress has moved the WQE to fetch next");
      end
      if (updating_q.fetches && updated.next != queue.next) begin
        assert (updated.next != tail || updated.lane == LANE_FRESH) else $error("a QP with nothing left to fetch counts as bulk");
        assert (updated.lane == LANE_BULK || window_t'(updated.next) == window_t'(tail) || updated.next - queue.next <= block_mask(ring.log_lines))
        else $error("a QP with more after a whole block does not count as bulk");
      end
      assert (updated.next - updated.head < 16'h8000) else $error("a finished WQE is to be fetched");
    end
    if (fetch_valid_o && issuing_q.pushed && first_q + 1'b1 == tail_q) begin
      assert (rst_i || filled_i != line_q) else $error("a WQE is fetched that came with its doorbell");
    end
    if (picks && !rst_i) begin
      assert ({park_valid_i && park_ready_o, progress_valid_i && progress_ready_o, gate_valid_i && gate_ready_o, doorbell_valid_i && doorbell_ready_o} ==
              {picked.source == PARK, picked.source == PROGRESS, picked.source == GATE, picked.source == DOORBELL})
      else $error("one operation was taken, and another picked");
    end
  end
endmodule
