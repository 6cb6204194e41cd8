// Fetches the WQE that holds a job's scatter list: a receive, or the READ or atomic that a response belongs to.
// Jobs queue here in order while many such reads are in flight.
module hca_list_fetch
  import hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t control_i,

    input  job_t job_i,
    input  logic job_valid_i,
    output logic job_ready_o,

    output extent_t               fetch_o,
    output logic                  fetch_valid_o,
    input  logic                  fetch_ready_i,
    input  logic [DATA_WIDTH-1:0] beat_i,
    input  logic                  beat_error_i,
    input  logic                  beat_valid_i,

    // A job is offered once its WQE is there.
    output job_t      job_o,
    output list_t     list_o,
    output logic      job_valid_o,
    input  logic      job_ready_i,
    input  logic      read_i,
    input  line_t     read_line_i,
    output wqe_line_t line_o,

    output logic active_o
);
  typedef struct packed {
    number_t pd;
    ring_t   ring;
  } queue_t;

  hca_layout_pkg::rq_context_t rq;
  queue_t send_queue, receive_queue, queue;
  list_t list;
  wqe_line_t unused_line;
  line_t line_q, freed_q, filled;
  index_t index_q;
  logic takes, taken_q, fetches_q, requester_q, job_room, list_valid, unused_room, unused_valid, unused;

  assign rq     = control_i.given[$bits(rq)-1:0];
  assign queue  = requester_q ? send_queue : receive_queue;
  assign unused = ^{control_i, rq};

  assign job_ready_o = job_room && !fetches_q && !fetch_valid_o &&
                       line_t'(line_q - freed_q) <= line_t'(BUFFER_LINES - hca_layout_pkg::MAX_WQE_LINES);
  assign takes       = job_valid_i && job_ready_o;
  assign job_valid_o = list_valid && lines_arrived(filled, list_o.line, list_o.end_line);
  assign active_o    = takes || taken_q;
  assign list = '{
      log_lines: queue.ring.log_lines, line: line_q, end_line: line_q + (line_t'(fetches_q) << queue.ring.log_lines),
      pd: queue.pd
  };

  always_ff @(posedge clk_i) begin
    taken_q   <= takes;
    fetches_q <= takes && job_i.place inside {PLACE_LIST, PLACE_PROBE};
    if (takes) begin
      index_q     <= job_i.outcome.index;
      requester_q <= job_i.outcome.requester;
    end
    if (fetch_ready_i) fetch_valid_o <= 1'b0;
    if (fetches_q) begin
      fetch_o       <= '{address: wqe_address(queue.ring, index_q), length: span_t'(64) << queue.ring.log_lines};
      fetch_valid_o <= 1'b1;
      line_q        <= list.end_line;
    end
    if (job_ready_i) freed_q <= list_o.end_line;
    if (rst_i) begin
      taken_q       <= 1'b0;
      fetches_q     <= 1'b0;
      fetch_valid_o <= 1'b0;
      line_q        <= '0;
      freed_q       <= '0;
    end else begin
      lines_full: cover (line_t'(line_q - freed_q) == line_t'(BUFFER_LINES));
      lines_empty: cover (line_q == freed_q && line_q != '0);
    end
  end

  hca_ram #(.data_t(queue_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_send_queues (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i({
        control_i.given.pd,
        ring_of(control_i.given.sq_base[63:12], control_i.given.sq_log_depth, control_i.given.sq_log_lines)
      }),
      .read_i(takes), .read_address_i(job_i.outcome.qpn), .read_data_o(send_queue)
  );

  hca_ram #(.data_t(queue_t), .DEPTH(2 * NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_receive_queues (
      .clk_i, .write_i(control_i.store_rq), .write_address_i(control_i.number),
      .write_data_i({rq.pd, ring_of(rq.base[63:12], rq.log_depth, rq.log_lines)}),
      .read_i(takes), .read_address_i(job_i.outcome.rq), .read_data_o(receive_queue)
  );

  hca_fifo #(.data_t(job_t), .DEPTH(32)) u_jobs (
      .clk_i, .rst_i, .data_i(job_i), .valid_i(takes), .ready_o(job_room),
      .data_o(job_o), .valid_o(unused_valid), .ready_i(job_ready_i)
  );

  hca_fifo #(.data_t(list_t), .DEPTH(32), .SLACK(1)) u_lists (
      .clk_i, .rst_i, .data_i(list), .valid_i(taken_q), .ready_o(unused_room),
      .data_o(list_o), .valid_o(list_valid), .ready_i(job_ready_i)
  );

  hca_wqe_buffer #(.DATA_WIDTH(DATA_WIDTH)) u_buffer (
      .push_i('0), .push_valid_i(1'b0), .filled_o(filled), .reread_i(1'b0), .reread_line_i('0), .reread_o(unused_line), .*
  );

  // ---- Promises

  hca_stream_check #(extent_t) u_fetch_check (.clk_i, .rst_i, .data_i(fetch_o), .valid_i(fetch_valid_o), .ready_i(fetch_ready_i));
  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));

  always_ff @(posedge clk_i) begin
    if (fetch_valid_o) begin
      assert (rst_i || line_t'(line_q - freed_q) <= line_t'(BUFFER_LINES))
      else $error("more WQEs were fetched than the buffer holds");
    end
    if (job_ready_i) assert (rst_i || job_valid_o) else $error("a job ended before its WQE was there");
  end
endmodule
