// Fetches the WQE that holds a job's scatter list: a receive, or the READ or atomic that a response belongs to.
// Jobs queue here in order while many such reads are in flight. Once a WQE is there, its job's walks are offered
// beside the jobs, so that the walker runs ahead of them.
//
//   READ     the queue's ring is on its way
//   PLAN     the WQE's place in the ring and in the buffer
//   ADDRESS  the DMA read
module hca_list_fetch
  import hca_layout_pkg::*, hca_pkg::*, hca_ring_pkg::*, hca_scatter_pkg::*;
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

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_ready_i,

    output walk_t     walk_o,
    output logic      walk_valid_o,
    input  logic      walk_ready_i,  // No earlier walk needs its WQE any more
    input  logic      read_i,
    input  line_t     read_line_i,
    output wqe_line_t line_o,

    output logic active_o
);
  localparam int DEPTH = 64;  // More jobs than come during one read of host memory

  typedef struct packed {
    number_t pd;
    ring_t   ring;
  } queue_t;

  // What a job wants of its WQE.
  typedef struct packed {
    logic    probe, receive, exact, has_grh;
    index_t  index;
    span_t   length;
    length_t offset;
  } wanted_t;

  typedef struct packed {
    wanted_t    wanted;
    logic [2:0] log_lines;
    line_t      line, end_line;
    number_t    pd;
  } list_t;

  // ---- READ

  rq_context_t rq;
  queue_t send_queue, receive_queue;
  wanted_t wanted_q;
  logic takes, job_room, reading_q, planning_q, plans, unused;

  assign rq          = control_i.given[$bits(rq)-1:0];
  assign unused      = ^{control_i, rq};
  assign job_ready_o = job_room && !reading_q && (!planning_q || plans);
  assign takes       = job_valid_i && job_ready_o;

  always_ff @(posedge clk_i) begin
    reading_q  <= !rst_i && takes && has_list(job_i.place);
    planning_q <= !rst_i && (reading_q || (planning_q && !plans));
    if (takes) begin
      wanted_q <= '{
          probe: job_i.place == PLACE_PROBE, receive: !job_i.completion.requester, exact: job_i.exact,
          has_grh: job_i.completion.has_grh, index: job_i.completion.index, length: job_i.length, offset: job_i.offset
      };
    end
  end

  hca_fifo #(.data_t(job_t), .DEPTH(DEPTH)) u_jobs (
      .clk_i, .rst_i, .data_i(job_i), .valid_i(takes), .ready_o(job_room),
      .data_o(job_o), .valid_o(job_valid_o), .ready_i(job_ready_i)
  );

  hca_state_ram #(.data_t(queue_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_send_queues (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(queue_t'{
          pd: control_i.given.pd,
          ring: ring_of(control_i.given.sq_base[63:12], control_i.given.sq_log_depth, control_i.given.sq_log_lines)
      }),
      .read_i(takes), .read_address_i(job_i.completion.qpn), .read_data_o(send_queue)
  );

  hca_state_ram #(.data_t(queue_t), .DEPTH(2 * NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_receive_queues (
      .clk_i, .write_i(control_i.store_rq || control_i.move_rq), .write_address_i(control_i.number),
      .write_data_i(queue_t'{pd: rq.pd, ring: ring_of(rq.base[63:12], rq.log_depth, rq.log_lines)}),
      .read_i(takes), .read_address_i(job_i.completion.rq), .read_data_o(receive_queue)
  );

  // ---- PLAN and ADDRESS

  list_t planned_q;
  line_t freed_q;
  logic [51:0] page_q;
  logic [25:0] offset_q;  // In the ring
  logic addressing_q, addresses, line_room_q;

  assign plans     = planning_q && !addressing_q && line_room_q;
  assign addresses = addressing_q && (!fetch_valid_o || fetch_ready_i);

  always_ff @(posedge clk_i) begin
    addressing_q  <= !rst_i && (plans || (addressing_q && !addresses));
    fetch_valid_o <= !rst_i && (addresses || (fetch_valid_o && !fetch_ready_i));
    line_room_q   <= line_t'(planned_q.end_line - freed_q) <= line_t'(BUFFER_LINES - MAX_WQE_LINES);

    if (rst_i) planned_q.end_line <= '0;
    else if (plans) begin
      automatic queue_t queue = wanted_q.receive ? receive_queue : send_queue;
      planned_q <= '{
          wanted: wanted_q, log_lines: queue.ring.log_lines, pd: queue.pd,
          line: planned_q.end_line, end_line: planned_q.end_line + (line_t'(1) << queue.ring.log_lines)
      };
      page_q   <= queue.ring.page;
      offset_q <= 26'(wqe_address(ring_t'{page: '0, log_depth: queue.ring.log_depth, log_lines: queue.ring.log_lines}, wanted_q.index));
    end

    if (addresses) fetch_o <= '{address: {page_q, 12'd0} + 64'(offset_q), length: span_t'(LINE_BYTES) << planned_q.log_lines};
  end

  // ---- Walks

  list_t list, list_q;
  part_e part_q;
  line_t filled;
  wqe_line_t unused_line;
  logic list_valid, held_q, walks, done, loads, arrived, unused_room;

  hca_fifo #(.data_t(list_t), .DEPTH(DEPTH), .SLACK(1)) u_lists (
      .clk_i, .rst_i, .data_i(planned_q), .valid_i(addresses), .ready_o(unused_room),
      .data_o(list), .valid_o(list_valid), .ready_i(loads)
  );

  hca_wqe_buffer #(.DATA_WIDTH(DATA_WIDTH)) u_buffer (
      .push_i('0), .push_valid_i(1'b0), .filled_o(filled), .reread_i(1'b0), .reread_line_i('0), .reread_o(unused_line), .*
  );

  assign walks    = walk_valid_o && walk_ready_i;
  assign done     = walks && is_last_part(part_q, list_q.wanted.length);
  assign loads    = list_valid && (!held_q || done);
  assign arrived  = held_q && lines_arrived(filled, list_q.line, list_q.end_line);
  assign active_o = takes || reading_q || plans || addresses || loads || walks;

  assign walk_o = '{
      mode: list_q.wanted.probe ? WALK_PROBE : WALK_LIST, right: RIGHT_LOCAL_WRITE, receive: list_q.wanted.receive,
      exact: list_q.wanted.exact, log_lines: list_q.log_lines, line: list_q.line, index: list_q.wanted.index, pd: list_q.pd,
      length: part_q == PAYLOAD ? list_q.wanted.length : span_t'(hca_roce_pkg::IP_BYTES),
      offset: part_q == PAYLOAD ? list_q.wanted.offset : part_q == IP_HEADER ? length_t'(GRH_BYTES - hca_roce_pkg::IP_BYTES) : '0,
      qpn: '0, key: '0, address: '0
  };

  always_ff @(posedge clk_i) begin
    held_q       <= !rst_i && (loads || (held_q && !done));
    walk_valid_o <= !rst_i && arrived && !done;

    if (rst_i) list_q.end_line <= '0;
    else if (loads) list_q <= list;

    if (loads) part_q <= first_part(list.wanted.has_grh);
    else if (walks) part_q <= next_part(part_q);

    if (rst_i) freed_q <= '0;
    else if (walk_ready_i) freed_q <= held_q ? list_q.line : list_q.end_line;
  end

  // ---- Promises

  hca_stream_check #(extent_t) u_fetch_check (.clk_i, .rst_i, .data_i(fetch_o), .valid_i(fetch_valid_o), .ready_i(fetch_ready_i));
  hca_stream_check #(job_t) u_job_check (.clk_i, .rst_i, .data_i(job_o), .valid_i(job_valid_o), .ready_i(job_ready_i));
  hca_stream_check #(walk_t) u_walk_check (.clk_i, .rst_i, .data_i(walk_o), .valid_i(walk_valid_o), .ready_i(walk_ready_i));

  always_ff @(posedge clk_i) begin
    if (addresses && !rst_i) begin
      assert (line_t'(planned_q.end_line - freed_q) <= line_t'(BUFFER_LINES)) else $error("more WQEs were fetched than the buffer holds");
      lines_full: cover (line_t'(planned_q.end_line - freed_q) == line_t'(BUFFER_LINES));
      lines_empty: cover (planned_q.line == freed_q && freed_q != '0);
    end
  end
endmodule
