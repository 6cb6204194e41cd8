// The WQE fetch pipeline: doorbells in, batches of buffered WQEs out, with many reads in flight.
module hca_wqe_fetch
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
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

    input  send_doorbell_t          doorbell_i,
    input  logic                    doorbell_valid_i,
    output logic                    doorbell_ready_o,
    input  logic [8*LINE_BYTES-1:0] push_i,
    output logic                    push_held_o,  // A doorbell still needs push_i

    input  progress_t progress_i,
    input  logic      progress_valid_i,  // A pulse
    output logic      progress_room_o,

    input  park_t park_i,
    input  logic  park_valid_i,
    output logic  park_ready_o,

    input  gate_t gate_i,
    input  logic  gate_valid_i,
    output logic  gate_ready_o,

    input  logic backlogged_i,
    input  logic reads_full_i,
    output logic contended_o,  // A batch waits that is not of the QP whose batch was last taken

    output number_t flush_qpn_o,
    output logic    flush_valid_o,
    input  logic    flush_ready_i,

    output extent_t               fetch_o,
    output logic                  fetch_valid_o,
    input  logic                  fetch_ready_i,
    input  logic [DATA_WIDTH-1:0] beat_i,
    input  logic                  beat_error_i,
    input  logic                  beat_valid_i,

    // A batch is offered once all its lines are there. They stay until freed.
    output batch_t    batch_o,
    output logic      batch_valid_o,
    input  logic      batch_ready_i,
    input  logic      read_i,
    input  line_t     read_line_i,
    output wqe_line_t line_o,
    input  logic      reread_i,
    input  line_t     reread_line_i,
    output wqe_line_t reread_o,
    input  line_t     freed_i,

    output logic active_o
);
  send_doorbell_t doorbell;
  progress_t progress;
  extent_t fetch;
  batch_t batch;
  number_t flush_qpn;
  line_t filled;
  logic doorbell_valid, doorbell_ready, progress_valid, progress_ready, flush_valid, flush_room, fetch_valid, fetch_room;
  logic batch_valid, batch_room, batch_waits, push, push_queued_q, push_held, scheduler_active;

  // Lines come in order, so the oldest batch lacks at most one block of them.
  assign batch_valid_o = batch_waits && line_t'(batch_o.end_line + ~filled) >= line_t'(MIN_RING_BYTES / LINE_BYTES);
  assign push_held_o   = push_queued_q || push_held;
  assign active_o      = scheduler_active || (flush_valid_o && flush_ready_i);

  always_ff @(posedge clk_i) begin
    if (rst_i) push_queued_q <= 1'b0;
    else if (doorbell_valid_i && doorbell_ready_o && doorbell_i.pushed) push_queued_q <= 1'b1;
    else if (doorbell_valid && doorbell_ready && doorbell.pushed) push_queued_q <= 1'b0;
  end

  // ---- How often the QP changes along the queue of batches. A batch that is taken counts a cycle later.

  number_t newest_q, taken_q;  // The QPs of the last batch in, and of the last out
  logic [$clog2(PACKETS_AHEAD):0] changes_q;
  logic taken, changed_q, bulk_started_q;

  assign taken       = batch_valid_o && batch_ready_i;
  assign contended_o = changes_q != '0;

  always_ff @(posedge clk_i) begin
    changed_q      <= !rst_i && taken && batch_o.qpn != taken_q;
    bulk_started_q <= !rst_i && taken && batch_o.lane == LANE_BULK;
    if (rst_i) {newest_q, taken_q, changes_q} <= '0;
    else begin
      if (batch_valid) newest_q <= batch.qpn;
      if (taken) taken_q <= batch_o.qpn;
      changes_q <= changes_q + $bits(changes_q)'(batch_valid && batch.qpn != newest_q) - $bits(changes_q)'(changed_q);
    end
  end

  // ---- The scheduler and its queues

  hca_fifo #(.data_t(send_doorbell_t), .DEPTH(16)) u_doorbells (
      .clk_i, .rst_i, .data_i(doorbell_i), .valid_i(doorbell_valid_i), .ready_o(doorbell_ready_o),
      .data_o(doorbell), .valid_o(doorbell_valid), .ready_i(doorbell_ready)
  );

  hca_fifo #(.data_t(progress_t), .DEPTH(8), .SLACK(4), .FULL(2)) u_progress (
      .clk_i, .rst_i, .data_i(progress_i), .valid_i(progress_valid_i), .ready_o(progress_room_o),
      .data_o(progress), .valid_o(progress_valid), .ready_i(progress_ready)
  );

  hca_scheduler #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_scheduler (
      .doorbell_i(doorbell), .doorbell_valid_i(doorbell_valid), .doorbell_ready_o(doorbell_ready),
      .progress_i(progress), .progress_valid_i(progress_valid), .progress_ready_o(progress_ready), .filled_i(filled),
      .flush_qpn_o(flush_qpn), .flush_valid_o(flush_valid), .flush_room_i(flush_room),
      .fetch_o(fetch), .fetch_valid_o(fetch_valid), .fetch_room_i(fetch_room),
      .batch_o(batch), .batch_valid_o(batch_valid), .batch_room_i(batch_room), .bulk_started_i(bulk_started_q),
      .push_o(push), .push_held_o(push_held), .active_o(scheduler_active), .*
  );

  hca_fifo #(.data_t(number_t), .DEPTH(8), .SLACK(SCHEDULER_SLACK), .FULL(2)) u_flushes (
      .clk_i, .rst_i, .data_i(flush_qpn), .valid_i(flush_valid), .ready_o(flush_room),
      .data_o(flush_qpn_o), .valid_o(flush_valid_o), .ready_i(flush_ready_i)
  );

  hca_fifo #(.data_t(extent_t), .DEPTH(8), .SLACK(SCHEDULER_SLACK)) u_fetches (
      .clk_i, .rst_i, .data_i(fetch), .valid_i(fetch_valid), .ready_o(fetch_room),
      .data_o(fetch_o), .valid_o(fetch_valid_o), .ready_i(fetch_ready_i)
  );

  hca_fifo #(.data_t(batch_t), .DEPTH(PACKETS_AHEAD), .SLACK(SCHEDULER_SLACK)) u_batches (
      .clk_i, .rst_i, .data_i(batch), .valid_i(batch_valid), .ready_o(batch_room),
      .data_o(batch_o), .valid_o(batch_waits), .ready_i(taken)
  );

  hca_wqe_buffer #(.DATA_WIDTH(DATA_WIDTH)) u_buffer (.push_valid_i(push), .filled_o(filled), .*);

  // ---- Promises

  hca_stream_check #(extent_t) u_fetch_check (.clk_i, .rst_i, .data_i(fetch_o), .valid_i(fetch_valid_o), .ready_i(fetch_ready_i));
  hca_stream_check #(number_t) u_flush_check (
      .clk_i, .rst_i, .data_i(flush_qpn_o), .valid_i(flush_valid_o), .ready_i(flush_ready_i)
  );
  hca_stream_check #(batch_t) u_batch_check (.clk_i, .rst_i, .data_i(batch_o), .valid_i(batch_valid_o), .ready_i(batch_ready_i));

  always_ff @(posedge clk_i) begin
    if (batch_valid && !rst_i) begin
      assert (batch_waits || changes_q == $bits(changes_q)'(changed_q)) else $error("an empty queue counts as contended");
    end
    if (changed_q) assert (rst_i || changes_q != '0) else $error("the QP changed more often at the head of the queue than at its tail");
    if (taken) assert (rst_i || batch_o.qpn == taken_q || contended_o) else $error("a batch of another QP has waited unseen");
  end
endmodule
