// The CQE writer pipeline. Every completion is a write with immediate that has taken a receive.
module cqe_bench
  import hca_layout_pkg::*, hca_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_i,
    input  logic [63:0]  now,
    input  logic         wipe,
    input  logic         store_qp,
    input  logic         store_cq,
    input  logic [4:0]   opcode,
    input  logic [15:0]  number,
    input  logic [511:0] given,
    input  logic         command_valid,
    output logic         command_ready,
    input  logic [63:0]  doorbell,
    input  logic         doorbell_valid,
    input  logic         issued,
    input  logic         data_answer_valid,
    input  logic [15:0]  completion_qpn,
    input  logic [15:0]  completion_index,
    input  logic [31:0]  completion_immediate,
    input  logic         completion_valid,
    output logic         completion_ready,
    output logic [63:0]  write_address,
    output logic         write_last,
    output logic [127:0] write_data,
    output logic [15:0]  write_strobe,
    output logic         write_valid,
    input  logic         write_ready,
    input  logic         answer_valid,
    input  logic         answer_error,
    output logic         irq
);
  control_t control;
  completion_t completion;
  write_t write;
  logic [1:0] control_ready;

  always_comb begin
    {control, completion} = '0;
    {control.wipe, control.store_qp, control.store_cq} = {wipe, store_qp, store_cq};
    {control.number, control.given} = {number, given};
    control.opcode = command_e'(opcode);
    {completion.qpn, completion.index, completion.immediate} = {completion_qpn, completion_index, completion_immediate};
    {completion.completes, completion.signaled, completion.has_wqe, completion.has_immediate} = '1;
    completion.kind = ENTRY_WRITE_IMM;
  end

  assign {write_address, write_last, command_ready} = {write.address, write.last, control_ready[1]};

  hca_cqe_writer #(.DATA_WIDTH(128), .NUM_QPS(4), .NUM_CQS(4)) u_dut (
      .clk_i, .rst_i, .control_i(control), .control_valid_i({command_valid, 1'b0}), .control_ready_o(control_ready),
      .barrier_done_o(), .fault_o(), .cq_limit_o(), .time_i(now),
      .doorbell_i(doorbell), .doorbell_valid_i(doorbell_valid), .doorbell_ready_o(),
      .issued_i(issued), .may_issue_o(), .data_answer_valid_i(data_answer_valid), .retired_o(),
      .completion_i(completion), .completion_valid_i(completion_valid && completion_ready), .completion_ready_o(completion_ready),
      .finished_i('0), .finished_valid_i(1'b0), .finished_ready_o(), .send_left_o(), .send_left_qpn_o(),
      .reply_o(), .reply_qpn_o(), .reply_valid_o(), .reply_ready_i(1'b1), .late_done_o(),
      .write_o(write), .data_o(write_data), .strobe_o(write_strobe), .valid_o(write_valid), .ready_i(write_ready),
      .answer_valid_i(answer_valid), .answer_error_i(answer_error), .events_lost_o(), .irq_o(irq), .counts_o(), .active_o()
  );
endmodule
