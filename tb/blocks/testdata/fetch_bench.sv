// The WQE fetch pipeline, with the completer's and the segmenter's places left to the bench.
module fetch_bench
  import hca_layout_pkg::*, hca_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_i,
    input  logic         wipe,
    input  logic         store,
    input  logic [15:0]  number,
    input  logic [511:0] given,
    input  logic [63:0]  doorbell,
    input  logic         doorbell_valid,
    output logic         doorbell_ready,
    input  logic [511:0] push,
    input  logic [15:0]  progress_qpn,
    input  logic [15:0]  progress_head,
    input  logic [2:0]   progress_epoch,
    input  logic         progress_valid,
    output logic [63:0]  fetch_address,
    output logic [12:0]  fetch_length,
    output logic         fetch_valid,
    input  logic         fetch_ready,
    input  logic [127:0] beat,
    input  logic         beat_error,
    input  logic         beat_valid,
    output logic [15:0]  batch_qpn,
    output logic [15:0]  batch_index,
    output logic [7:0]   batch_line,
    output logic [4:0]   batch_count,
    output logic [2:0]   batch_log_lines,
    output logic         batch_valid,
    input  logic         batch_ready,
    input  logic [7:0]   read_line,
    output logic [511:0] line,
    output logic         line_error,
    input  logic [7:0]   freed
);
  control_t control;
  progress_t progress;
  batch_t batch;

  always_comb begin
    {control, progress} = '0;
    {control.wipe, control.store_qp, control.number, control.given} = {wipe, store, number, given};
    {progress.qpn, progress.head, progress.epoch} = {progress_qpn, progress_head, progress_epoch};
  end

  assign {batch_qpn, batch_index, batch_line} = {batch.qpn, batch.index, batch.line};
  assign {batch_count, batch_log_lines} = {batch.count, batch.log_lines};

  hca_wqe_fetch #(.DATA_WIDTH(128), .NUM_QPS(4)) u_dut (
      .clk_i, .rst_i, .control_i(control), .control_valid_i(1'b0), .control_ready_o(), .barrier_valid_i(1'b0), .barrier_ready_o(),
      .doorbell_i(doorbell), .doorbell_valid_i(doorbell_valid && doorbell_ready), .doorbell_ready_o(doorbell_ready),
      .push_i(push), .push_held_o(),
      .progress_i(progress), .progress_valid_i(progress_valid), .progress_room_o(),
      .gate_i('0), .gate_valid_i(1'b0), .gate_ready_o(), .backlogged_i(1'b0), .reads_full_i(1'b0), .contended_o(),
      .park_i('0), .park_valid_i(1'b0), .park_ready_o(), .flush_qpn_o(), .flush_valid_o(), .flush_ready_i(1'b1),
      .fetch_o({fetch_address, fetch_length}), .fetch_valid_o(fetch_valid), .fetch_ready_i(fetch_ready),
      .beat_i(beat), .beat_error_i(beat_error), .beat_valid_i(beat_valid),
      .batch_o(batch), .batch_valid_o(batch_valid), .batch_ready_i(batch_ready),
      .read_i(1'b1), .read_line_i(read_line), .line_o({line_error, line}), .reread_i(1'b0), .reread_line_i('0), .reread_o(),
      .freed_i(freed), .active_o()
  );
endmodule
