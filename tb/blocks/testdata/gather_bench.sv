// The inline gather pipeline, with the WQE buffer and the region table that it reads.
module gather_bench
  import hca_layout_pkg::*, hca_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_i,
    input  logic         store,
    input  logic [15:0]  number,
    input  logic [511:0] given,
    input  logic [511:0] push,
    input  logic         push_valid,
    output logic [7:0]   filled,
    input  logic [7:0]   request_line,
    input  logic         request_inline,
    input  logic [30:0]  request_offset,
    input  logic [12:0]  request_length,
    input  logic         request_valid,
    output logic         request_ready,
    output logic [63:0]  fetch_address,
    output logic [12:0]  fetch_length,
    output logic         fetch_valid,
    input  logic         fetch_ready,
    input  logic [127:0] beat,
    input  logic         beat_error,
    input  logic         beat_valid,
    output logic [12:0]  packet_length,
    output logic         packet_valid,
    output logic [127:0] chunk_data,
    output logic [5:0]   chunk_start,
    output logic [6:0]   chunk_count,
    output logic [4:0]   chunk_status,
    output logic         chunk_last,
    output logic         chunk_valid,
    input  logic         chunk_ready
);
  control_t control;
  tx_request_t request;
  packet_t packet;
  chunk_t chunk;
  lookup_t lookups[2];
  grant_t grant;
  wqe_line_t wqe_line;
  line_t read_line;
  logic read;
  logic lookup_valid;
  logic [1:0] lookups_ready;

  always_comb begin
    {control, request} = '0;
    {control.store_mr, control.number, control.given} = {store, number, given};
    control.opcode = COMMAND_WRITE_MR;
    {request.is_inline, request.walk.line, request.walk.offset} = {request_inline, request_line, request_offset};
    {request.walk.log_lines, request.walk.length, request.packet.length} = {3'd4, request_length, request_length};
  end

  assign packet_length = packet.length;
  assign {chunk_start, chunk_count, chunk_status, chunk_last} = {chunk.start, chunk.count, chunk.status, chunk.last};
  assign lookups[1] = '0;

  hca_gather #(.DATA_WIDTH(128)) u_dut (
      .clk_i, .rst_i, .request_i(request), .request_valid_i(request_valid), .request_ready_o(request_ready),
      .response_i('0), .response_valid_i(1'b0), .response_ready_o(),
      .read_o(read), .read_line_o(read_line), .line_i(wqe_line), .freed_o(),
      .lookup_o(lookups[0]), .lookup_valid_o(lookup_valid), .lookup_ready_i(lookups_ready[0]), .grant_i(grant),
      .payload_starts_o(), .backlogged_o(),
      .fetch_o({fetch_address, fetch_length}), .fetch_valid_o(fetch_valid), .fetch_ready_i(fetch_ready),
      .beat_i(beat), .beat_error_i(beat_error), .beat_valid_i(beat_valid),
      .packet_o(packet), .packet_valid_o(packet_valid), .packet_ready_i(1'b1),
      .chunk_o(chunk), .chunk_data_o(chunk_data), .chunk_valid_o(chunk_valid), .chunk_ready_i(chunk_ready), .active_o()
  );

  hca_wqe_buffer #(.DATA_WIDTH(128)) u_buffer (
      .clk_i, .rst_i, .beat_i('0), .beat_error_i(1'b0), .beat_valid_i(1'b0), .push_i(push), .push_valid_i(push_valid),
      .filled_o(filled), .read_i(read), .read_line_i(read_line), .line_o(wqe_line),
      .reread_i(1'b0), .reread_line_i('0), .reread_o()
  );

  hca_regions #(.NUM_MRS(4), .CLIENTS(2)) u_regions (
      .clk_i, .rst_i, .control_i(control),
      .lookups_i(lookups), .lookups_valid_i({1'b0, lookup_valid}), .lookups_ready_o(lookups_ready), .grant_o(grant),
      .windows_on_i(1'b0), .asks_o(), .window_number_o(), .window_i('0)
  );
endmodule
