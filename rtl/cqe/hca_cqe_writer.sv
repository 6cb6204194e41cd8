// The immediate-data CQE writer pipeline: completions in; CQEs, counts and events out, never before the data.
module hca_cqe_writer
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter int NUM_CQS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t    control_i,
    input  logic [1:0]  control_valid_i,
    output logic [1:0]  control_ready_o,
    output logic        barrier_done_o,
    output fault_t      fault_o,
    output cq_limit_t   cq_limit_o,
    input  logic [63:0] time_i,

    input  cq_doorbell_t doorbell_i,
    input  logic         doorbell_valid_i,
    output logic         doorbell_ready_o,

    // Payload writes, as they are issued and as the bus answers them
    input  logic issued_i,
    output logic may_issue_o,
    input  logic data_answer_valid_i,
    output logic retired_o,  // Those of one more completion have been answered

    input  completion_t completion_i,
    input  logic        completion_valid_i,
    output logic        completion_ready_o,

    // Completions that have passed those, and the send queues' ones among those as they leave the write fence
    input  finished_t finished_i,
    input  logic      finished_valid_i,
    output logic      finished_ready_o,
    output logic      send_left_o,
    output number_t   send_left_qpn_o,

    output reply_t  reply_o,
    output number_t reply_qpn_o,
    output logic    reply_valid_o,
    input  logic    reply_ready_i,
    output logic    late_done_o,

    output write_t                  write_o,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] strobe_o,
    output logic                    valid_o,
    input  logic                    ready_i,
    input  logic                    answer_valid_i,
    input  logic                    answer_error_i,  // Of either kind of answer

    output logic    events_lost_o,
    output logic    irq_o,
    output counts_t counts_o,
    output logic    active_o
);
  completion_t completion;
  cq_write_t cq_write, entry, valued;
  logic [63:0] value;
  tag_t done;
  number_t fatal_qpn;
  logic [4:0] active;
  logic write_failed, completion_valid, completion_ready, fatal_valid, fatal_ready, cq_write_valid, cq_write_ready;
  logic entry_valid, entry_room, done_failed, done_valid, cq_failed, cq_failed_ready, broken, sweep;

  assign active_o       = active != '0;
  assign barrier_done_o = done_valid && done.kind == CQ_WRITE_BARRIER;
  assign cq_failed      = done_valid && done_failed && done.kind == CQ_WRITE_ENTRY;

  assign completion_ready = finished_ready_o && !finished_valid_i;

  always_ff @(posedge clk_i) begin
    retired_o       <= !rst_i && completion_valid && completion_ready;
    send_left_o     <= !rst_i && completion_valid && completion_ready && completion.requester;
    send_left_qpn_o <= completion.qpn;
  end

  hca_write_fence #(.item_t(completion_t)) u_fence (
      .answer_valid_i(data_answer_valid_i), .item_i(completion_i), .item_valid_i(completion_valid_i), .item_ready_o(completion_ready_o),
      .item_o(completion), .failed_o(write_failed), .item_valid_o(completion_valid), .item_ready_i(completion_ready),
      .active_o(active[0]), .*
  );

  hca_reporter #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_reporter (
      .control_valid_i(control_valid_i[0]), .control_ready_o(control_ready_o[0]),
      .completion_i(finished_valid_i ? completion_of(finished_i) : completion), .write_failed_i(write_failed && !finished_valid_i),
      .completion_valid_i(completion_valid || finished_valid_i), .completion_ready_o(finished_ready_o),
      .fatal_qpn_i(fatal_qpn), .fatal_valid_i(fatal_valid), .fatal_ready_o(fatal_ready),
      .cq_write_o(cq_write), .cq_write_valid_o(cq_write_valid), .cq_write_ready_i(cq_write_ready), .active_o(active[1]), .*
  );

  hca_cq_rings #(.NUM_CQS(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_rings (
      .control_valid_i(control_valid_i[1]), .control_ready_o(control_ready_o[1]),
      .cq_write_i(cq_write), .cq_write_valid_i(cq_write_valid), .cq_write_ready_o(cq_write_ready),
      .entry_o(entry), .entry_valid_o(entry_valid), .entry_room_i(entry_room),
      .event_written_i(done_valid && !done_failed && done == {CQ_WRITE_ENTRY, number_t'(EVENT_QUEUE)}),
      .failed_cq_i(done.number), .failed_valid_i(cq_failed), .failed_ready_o(cq_failed_ready),
      .broken_o(broken), .refused_o(sweep), .active_o(active[2]), .*
  );

  hca_comp_counters #(.RAM_STYLE(RAM_STYLE)) u_counters (
      .clk_i, .rst_i, .word_i(comp_word_t'(cq_write.address[11:3])), .amount_i(cq_write.cqe[63:0]), .replaces_i(cq_write.kind == CQ_WRITE_SET),
      .valid_i(cq_write_valid && cq_write_ready && is_amount(cq_write.kind)), .value_o(value)
  );

  always_comb begin
    valued = entry;
    if (is_amount(entry.kind)) valued.cqe[63:0] = value;
  end

  always_ff @(posedge clk_i) counts_o <= entry_valid && is_amount(entry.kind) ? count(COUNTER_COMP_COUNTER_UPDATES) : '0;

  hca_entry_writer #(.DATA_WIDTH(DATA_WIDTH)) u_entry_writer (
      .entry_i(valued), .entry_valid_i(entry_valid), .entry_room_o(entry_room), .done_o(done), .done_failed_o(done_failed),
      .done_valid_o(done_valid), .done_ready_i(!cq_failed || cq_failed_ready), .active_o(active[3]), .*
  );

  hca_cq_sweeper #(.NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_sweeper (
      .cq_i(cq_limit_o.cq), .cq_broken_i(broken), .cq_valid_i(cq_limit_o.valid), .sweep_i(sweep),
      .refused_qpn_i(done.number), .refused_valid_i(done_valid && done_failed && done.kind inside {CQ_WRITE_WORD, CQ_WRITE_COUNT}),
      .fatal_qpn_o(fatal_qpn), .fatal_valid_o(fatal_valid), .fatal_ready_i(fatal_ready), .active_o(active[4]), .*
  );
endmodule
