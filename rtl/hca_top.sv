// An RDMA host channel adapter for RoCEv2. This file only wires the stages together; docs/architecture.md has the
// picture and docs/programming.md the ports.
module hca_top
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 1024,
    parameter int NUM_CQS = 2048,
    parameter int NUM_MRS = 4096,
    parameter int IMMEDIATE = 1,
    parameter string RAM_STYLE = "block",
    parameter int GID_TABLE = 1,
    parameter int CONGESTION = 1
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [63:0] time_i,
    output logic        idle_o,
    output logic [63:0] deadline_o,
    output logic        irq_o,

    input  logic [11:0] s_axil_awaddr,
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [63:0] s_axil_wdata,
    input  logic [7:0]  s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [1:0]  s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic [11:0] s_axil_araddr,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [63:0] s_axil_rdata,
    output logic [1:0]  s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,

    output logic [1:0]              m_axi_awid,
    output logic [63:0]             m_axi_awaddr,
    output logic [7:0]              m_axi_awlen,
    output logic [2:0]              m_axi_awsize,
    output logic [1:0]              m_axi_awburst,
    output logic                    m_axi_awvalid,
    input  logic                    m_axi_awready,
    output logic [DATA_WIDTH-1:0]   m_axi_wdata,
    output logic [DATA_WIDTH/8-1:0] m_axi_wstrb,
    output logic                    m_axi_wlast,
    output logic                    m_axi_wvalid,
    input  logic                    m_axi_wready,
    input  logic [1:0]              m_axi_bid,
    input  logic [1:0]              m_axi_bresp,
    input  logic                    m_axi_bvalid,
    output logic                    m_axi_bready,
    output logic [1:0]              m_axi_arid,
    output logic [63:0]             m_axi_araddr,
    output logic [7:0]              m_axi_arlen,
    output logic [2:0]              m_axi_arsize,
    output logic [1:0]              m_axi_arburst,
    output logic                    m_axi_arvalid,
    input  logic                    m_axi_arready,
    input  logic [1:0]              m_axi_rid,
    input  logic [DATA_WIDTH-1:0]   m_axi_rdata,
    input  logic [1:0]              m_axi_rresp,
    input  logic                    m_axi_rlast,
    input  logic                    m_axi_rvalid,
    output logic                    m_axi_rready,

    input logic [DATA_WIDTH-1:0]   s_axis_tdata,
    input logic [DATA_WIDTH/8-1:0] s_axis_tkeep,
    input logic                    s_axis_tlast,
    input logic                    s_axis_tvalid,

    output logic [DATA_WIDTH-1:0]   m_axis_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_tkeep,
    output logic                    m_axis_tlast,
    output logic                    m_axis_tvalid,
    input  logic                    m_axis_tready
);
  hca_parameter_check #(
      .DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .NUM_MRS(NUM_MRS), .IMMEDIATE(IMMEDIATE),
      .GID_TABLE(GID_TABLE), .CONGESTION(CONGESTION)
  ) u_parameter_check ();

  localparam bit HAS_IMMEDIATE = IMMEDIATE != 0, HAS_GID_TABLE = GID_TABLE != 0, HAS_CONGESTION = CONGESTION != 0;
  localparam int MOST = NUM_CQS > NUM_MRS ? NUM_CQS : NUM_MRS;

  // Stages that carry out commands, and after them the others that report activity
  localparam int FETCH = 0, SEGMENTER = 1, TRANSMIT = 2, COMPLETER = 3, RESPONDER = 4, REPLIER = 5, SCATTER = 6, KEYS = 7;
  localparam int PACING = 8, CQE = 9, CONTROLLED = CQE + 2;
  localparam int GATHER = 10, RECEIVE = 11, LISTS = 12, MOVER = 13, REGISTERS = 14, COMMANDS = 15, READS = 16;
  localparam int DISPATCH = 17, WRITES = 18;
  // Clients of the region table, the most urgent first
  localparam int KEY_RESPONDER = 0, KEY_SCATTER = 1, KEY_GATHER = 2;

  // ---- Host side

  control_t control;
  fault_t fault;
  ticks_t earliest, alarm, time_offset;
  send_report_t send_report;
  recv_report_t recv_report;
  qp_report_t report;
  mw_report_t mw_report;
  counts_t transmit_counts, receive_counts, completer_counts, responder_counts, replier_counts, cqe_counts;
  counts_t congestion_counts, segmenter_counts;
  span_t sent_bytes, received_bytes;
  lookup_t lookups[3];
  grant_t grant;
  extent_t fetches[READ_ID_COUNT];
  write_t writes[2];
  logic [DATA_WIDTH-1:0] payload_data, report_data;
  logic [DATA_WIDTH/8-1:0] write_strobes[2];
  logic [8*LINE_BYTES-1:0] push;
  logic [63:0] word, now, counted, congestion_word;
  logic [$bits(counter_e)-1:0] counter;
  logic [47:0] mac;
  logic [31:0] ip;
  number_t management, vector_number;
  gid_table_t gids;
  address_vector_t vector;
  logic route_valid, vector_valid, to_self;
  logic [WRITES:0] active;
  logic [CONTROLLED-1:0] control_valid, control_ready;
  logic [READ_ID_COUNT-1:0] fetches_valid, fetches_ready, beats_valid;
  logic [2:0] mailbox_word, lookups_valid, lookups_ready;
  logic [1:0] writes_valid, writes_ready, answers_valid;
  logic busy, events_lost, push_held, mailbox_valid, command_valid, barrier_valid, barrier_ready, barrier_done;
  logic send_bell, send_bell_ready, recv_bell, recv_bell_ready, cq_bell, cq_bell_ready, beat_error, read_failed, answer_error;
  logic [15:0] stall_limit;
  overload_t overload;
  read_limit_t read_limit;
  logic congestion_valid, congestion_room, alarm_armed;
  logic timers_armed, command_waits, reset_valid, stop, rst;

  // The registers and the DMA ports take only rst_i: their buses go on across a soft reset.
  hca_reset u_reset (.request_i(reset_valid), .stop_o(stop), .rst_o(rst), .*);

  hca_registers #(
      .DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .NUM_MRS(NUM_MRS), .IMMEDIATE(HAS_IMMEDIATE),
      .GID_TABLE(HAS_GID_TABLE), .CONGESTION(HAS_CONGESTION)
  ) u_registers (
      .congestion_valid_o(congestion_valid), .congestion_room_i(congestion_room), .congestion_word_i(congestion_word),
      .wiping_i(control.wipe || stop), .busy_i(busy), .events_lost_i(events_lost), .report_i(report), .counter_o(counter),
      .count_i(counted), .mac_o(mac), .ip_o(ip), .management_o(management), .push_o(push), .push_held_i(push_held), .word_o(word),
      .now_o(now), .time_offset_o(time_offset), .stall_limit_o(stall_limit), .overload_o(overload), .read_limit_o(read_limit), .reset_valid_o(reset_valid),
      .mw_report_i(mw_report), .mailbox_word_o(mailbox_word), .mailbox_valid_o(mailbox_valid), .route_valid_o(route_valid), .command_valid_o(command_valid),
      .send_doorbell_valid_o(send_bell), .send_doorbell_ready_i(send_bell_ready),
      .recv_doorbell_valid_o(recv_bell), .recv_doorbell_ready_i(recv_bell_ready),
      .cq_doorbell_valid_o(cq_bell), .cq_doorbell_ready_i(cq_bell_ready), .active_o(active[REGISTERS]), .*
  );

  hca_commands #(.ENTRIES(MOST > 2 * NUM_QPS ? MOST : 2 * NUM_QPS), .STAGES(CONTROLLED)) u_commands (
      .clk_i, .rst_i(rst), .word_i(word), .mailbox_word_i(mailbox_word), .mailbox_valid_i(mailbox_valid),
      .command_valid_i(command_valid), .busy_o(busy),
      .control_o(control), .control_valid_o(control_valid), .control_ready_i(control_ready),
      .barrier_valid_o(barrier_valid), .barrier_ready_i(barrier_ready), .barrier_done_i(barrier_done), .waits_o(command_waits),
      .send_report_i(send_report), .send_report_valid_i(control_ready[COMPLETER]),
      .recv_report_i(recv_report), .recv_report_valid_i(control_ready[RESPONDER]), .report_o(report),
      .active_o(active[COMMANDS])
  );

  hca_gid_table #(.GID_TABLE(HAS_GID_TABLE)) u_gid_table (
      .clk_i, .rst_i(rst), .word_i(word), .word_number_i(mailbox_word), .word_valid_i(route_valid), .control_i(control),
      .mac_i(mac), .ip_i(ip), .gids_o(gids), .vector_o(vector), .vector_number_o(vector_number), .vector_valid_o(vector_valid),
      .to_self_o(to_self)
  );

  local_work_t local_work;
  invalidation_t invalidation;
  counts_t key_counts;
  logic local_work_valid, local_work_done, invalidation_valid, invalidation_done, key_refused, windows_on;
  logic grant_held, responder_job_leaves, payload_starts, payload_passes, keys_wait;

  hca_keys #(.NUM_MRS(NUM_MRS), .RAM_STYLE(RAM_STYLE)) u_keys (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[KEYS]), .control_ready_o(control_ready[KEYS]), .report_o(mw_report),
      .lookups_i(lookups), .lookups_valid_i(lookups_valid), .lookups_ready_o(lookups_ready), .grant_o(grant),
      .work_i(local_work), .work_valid_i(local_work_valid), .work_done_o(local_work_done),
      .invalidation_i(invalidation), .invalidation_valid_i(invalidation_valid), .invalidation_done_o(invalidation_done),
      .refused_o(key_refused), .grant_held_i(grant_held), .job_left_i(responder_job_leaves),
      .payload_started_i(payload_starts), .payload_passed_i(payload_passes), .awaits_payload_o(keys_wait),
      .windows_on_o(windows_on), .counts_o(key_counts), .active_o(active[KEYS])
  );

  hca_counters u_counters (
      .clk_i, .rst_i(rst),
      .counts_i(congestion_counts | transmit_counts | receive_counts | completer_counts | responder_counts | cqe_counts |
                key_counts | segmenter_counts | replier_counts),
      .sent_bytes_i(sent_bytes), .received_bytes_i(received_bytes),
      .bus_errors_i({read_failed, m_axi_bvalid && answer_error}), .index_i(counter), .count_o(counted)
  );

  hca_dma_read #(.DATA_WIDTH(DATA_WIDTH)) u_dma_read (
      .stop_i(stop), .fetches_i(fetches), .fetches_valid_i(fetches_valid), .fetches_ready_o(fetches_ready),
      .beats_valid_o(beats_valid), .beat_error_o(beat_error), .burst_failed_o(read_failed), .active_o(active[READS]), .*
  );

  hca_dma_write #(.DATA_WIDTH(DATA_WIDTH)) u_dma_write (
      .writes_i(writes), .payload_data_i(payload_data), .report_data_i(report_data), .strobes_i(write_strobes),
      .valid_i(writes_valid), .ready_o(writes_ready),
      .stop_i(stop), .answers_valid_o(answers_valid), .answer_error_o(answer_error), .active_o(active[WRITES]), .*
  );

  hca_idle #(.SOURCES($bits(active) + 1)) u_idle (
      .active_i({active, stop || m_axi_rvalid || m_axi_bvalid || s_axis_tvalid || m_axis_tvalid}),
      .earliest_i(alarm), .armed_i(alarm_armed), .time_offset_i(time_offset), .*
  );

  // ---- Doorbell to wire

  batch_t batch;
  park_t park;
  progress_t progress;
  tx_request_t request, response;
  packet_t packet, outgoing;
  marking_t marking;
  gate_t gate;
  share_e share;
  logic contended, backlogged, reads_full;
  pace_t request_pace, response_pace;
  number_t paced_request_qpn, paced_response_qpn;
  logic [DATA_WIDTH-1:0] tx_data;
  logic [DATA_WIDTH/8-1:0] tx_keep;
  holds_t holds;
  eviction_t eviction;
  logic outgoing_valid, outgoing_ready, tx_last, tx_valid, tx_ready, gate_valid, gate_ready, wake_valid, wake_ready;
  chunk_t chunk;
  tx_done_t tx_done;
  number_t flush_qpn;
  line_t wqe_read_line, wqe_reread_line, wqes_freed;
  wqe_line_t wqe_line, wqe_line_again;
  logic wqe_read, wqe_reread;
  logic [DATA_WIDTH-1:0] chunk_data;
  logic batch_valid, batch_ready, park_valid, park_ready, progress_valid, progress_wakes, progress_room;
  logic flush_valid, flush_ready, request_valid, request_ready, response_valid, response_ready;
  logic packet_valid, packet_ready, chunk_valid, chunk_ready, loop_valid, loop_ready, tx_done_valid, tx_done_ready;

  hca_wqe_fetch #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_wqe_fetch (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[FETCH]), .control_ready_o(control_ready[FETCH]),
      .barrier_valid_i(barrier_valid), .barrier_ready_o(barrier_ready),
      .doorbell_i(word), .doorbell_valid_i(send_bell), .doorbell_ready_o(send_bell_ready), .push_i(push), .push_held_o(push_held),
      .progress_i(progress), .progress_valid_i(progress_wakes), .progress_room_o(progress_room),
      .park_i(park), .park_valid_i(park_valid), .park_ready_o(park_ready),
      .gate_i(gate), .gate_valid_i(gate_valid), .gate_ready_o(gate_ready),
      .backlogged_i(backlogged), .reads_full_i(reads_full), .contended_o(contended),
      .flush_qpn_o(flush_qpn), .flush_valid_o(flush_valid), .flush_ready_i(flush_ready),
      .fetch_o(fetches[READ_ID_SEND_WQE]), .fetch_valid_o(fetches_valid[READ_ID_SEND_WQE]),
      .fetch_ready_i(fetches_ready[READ_ID_SEND_WQE]),
      .beat_i(m_axi_rdata), .beat_error_i(beat_error), .beat_valid_i(beats_valid[READ_ID_SEND_WQE]),
      .batch_o(batch), .batch_valid_o(batch_valid), .batch_ready_i(batch_ready),
      .read_i(wqe_read), .read_line_i(wqe_read_line), .line_o(wqe_line), .freed_i(wqes_freed),
      .reread_i(wqe_reread), .reread_line_i(wqe_reread_line), .reread_o(wqe_line_again), .active_o(active[FETCH])
  );

  hca_segmenter #(.NUM_QPS(NUM_QPS), .IMMEDIATE(HAS_IMMEDIATE), .RAM_STYLE(RAM_STYLE)) u_segmenter (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[SEGMENTER]), .control_ready_o(control_ready[SEGMENTER]),
      .progress_i(progress), .progress_valid_i(progress_valid),
      .batch_i(batch), .batch_valid_i(batch_valid), .batch_ready_o(batch_ready),
      .read_o(wqe_read), .read_line_o(wqe_read_line), .line_i(wqe_line),
      .contended_i(contended), .backlogged_i(backlogged), .reads_full_i(reads_full), .share_i(share),
      .pace_qpn_o(paced_request_qpn), .pace_i(request_pace), .counts_o(segmenter_counts),
      .park_o(park), .park_valid_o(park_valid), .park_ready_i(park_ready),
      .work_o(local_work), .work_valid_o(local_work_valid), .work_done_i(local_work_done), .work_refused_i(key_refused),
      .request_o(request), .request_valid_o(request_valid), .request_ready_i(request_ready), .active_o(active[SEGMENTER])
  );

  hca_gather #(.DATA_WIDTH(DATA_WIDTH), .RAM_STYLE(RAM_STYLE)) u_gather (
      .clk_i, .rst_i(rst), .request_i(request), .request_valid_i(request_valid), .request_ready_o(request_ready),
      .response_i(response), .response_valid_i(response_valid), .response_ready_o(response_ready),
      .read_o(wqe_reread), .read_line_o(wqe_reread_line), .line_i(wqe_line_again), .freed_o(wqes_freed),
      .lookup_o(lookups[KEY_GATHER]), .lookup_valid_o(lookups_valid[KEY_GATHER]),
      .lookup_ready_i(lookups_ready[KEY_GATHER]), .grant_i(grant), .payload_starts_o(payload_starts),
      .fetch_o(fetches[READ_ID_PAYLOAD]), .fetch_valid_o(fetches_valid[READ_ID_PAYLOAD]),
      .fetch_ready_i(fetches_ready[READ_ID_PAYLOAD]),
      .beat_i(m_axi_rdata), .beat_error_i(beat_error), .beat_valid_i(beats_valid[READ_ID_PAYLOAD]),
      .packet_o(packet), .packet_valid_o(packet_valid), .packet_ready_i(packet_ready),
      .chunk_o(chunk), .chunk_data_o(chunk_data), .chunk_valid_o(chunk_valid), .chunk_ready_i(chunk_ready),
      .backlogged_o(backlogged), .active_o(active[GATHER])
  );

  assign payload_passes = chunk_valid && chunk_ready && chunk.last;

  hca_transmit #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .GID_TABLE(HAS_GID_TABLE), .RAM_STYLE(RAM_STYLE)) u_transmit (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[TRANSMIT]), .control_ready_o(control_ready[TRANSMIT]),
      .power_on_i(rst_i), .purge_i(purge_t'{stop: stop, command_waits: command_waits || (busy && keys_wait), tick: now[10], stall_limit: stall_limit}),
      .mac_i(mac), .ip_i(ip), .management_i(management), .progress_i(progress), .progress_valid_i(progress_valid),
      .gids_i(gids), .vector_i(vector), .vector_number_i(vector_number), .vector_valid_i(vector_valid), .marking_i(marking),
      .holds_i(holds), .eviction_o(eviction), .packet_i(outgoing), .packet_valid_i(outgoing_valid), .packet_ready_o(outgoing_ready),
      .chunk_i(chunk), .chunk_data_i(chunk_data), .chunk_valid_i(chunk_valid), .chunk_ready_o(chunk_ready),
      .data_o(tx_data), .keep_o(tx_keep), .last_o(tx_last),
      .wire_valid_o(tx_valid), .wire_ready_i(tx_ready), .loop_valid_o(loop_valid), .loop_ready_i(loop_ready),
      .tx_done_o(tx_done), .tx_done_valid_o(tx_done_valid), .tx_done_ready_i(tx_done_ready),
      .counts_o(transmit_counts), .sent_bytes_o(sent_bytes), .active_o(active[TRANSMIT])
  );

  // ---- Wire to transport

  frame_t frame, dispatched;
  job_t responder_job, completer_job, job;
  completion_t completion;
  reply_t late_reply;
  cq_limit_t cq_limit;
  number_t answered_qpn, late_qpn;
  reads_t answered;
  length_t probed;
  rx_pointer_t payload_pointer, payload_freed;
  logic [DATA_WIDTH-1:0] payload;
  logic [1:0] offered, accepted, turns, finished, jobs_valid, jobs_ready;
  logic frame_valid, frame_ready, payload_read, job_valid, job_ready, answered_valid, probed_valid;
  logic late_valid, late_ready, late_done, early_valid, early_ready;

  heard_t heard;
  pause_t pause;
  fill_t fill;
  logic takes_cnps, takes_pause, crowded;

  hca_receive #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .GID_TABLE(HAS_GID_TABLE), .RECALL(HAS_CONGESTION), .RAM_STYLE(RAM_STYLE)) u_receive (
      .clk_i, .rst_i(rst), .recalls_i(overload.recalls), .mac_i(mac), .ip_i(ip), .management_i(management),
      .control_i(control), .gids_i(gids), .vector_i(vector),
      .takes_cnps_i(takes_cnps), .takes_pauses_i(takes_pause), .heard_o(heard), .pause_o(pause), .fill_o(fill), .crowded_i(crowded),
      .wire_data_i(s_axis_tdata), .wire_keep_i(s_axis_tkeep), .wire_last_i(s_axis_tlast), .wire_valid_i(s_axis_tvalid),
      .loop_data_i(tx_data), .loop_keep_i(tx_keep), .loop_last_i(tx_last),
      .loop_valid_i(loop_valid), .loop_ready_o(loop_ready), .loop_presses_i(keys_wait),
      .frame_o(frame), .frame_valid_o(frame_valid), .frame_ready_i(frame_ready),
      .read_i(payload_read), .read_pointer_i(payload_pointer), .read_data_o(payload), .freed_i(payload_freed),
      .counts_o(receive_counts), .received_bytes_o(received_bytes), .active_o(active[RECEIVE])
  );

  finished_t passed;
  number_t completer_job_qpn, send_left_qpn;
  logic completer_job_valid, completer_job_ready, passed_valid, passed_ready, send_left, unused_overload;

  assign unused_overload = ^overload;

  hca_dispatch u_dispatch (
      .clk_i, .rst_i(rst), .frame_i(frame), .frame_valid_i(frame_valid), .frame_ready_o(frame_ready),
      .frame_o(dispatched), .frames_valid_o(offered), .frames_ready_i(accepted), .turns_o(turns), .finished_i(finished),
      .responder_job_i(responder_job), .completer_job_i(completer_job),
      .jobs_valid_i(jobs_valid), .jobs_ready_o(jobs_ready),
      .job_o(job), .job_valid_o(job_valid), .job_ready_i(job_ready), .active_o(active[DISPATCH])
  );

  hca_responder #(.NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .IMMEDIATE(HAS_IMMEDIATE), .RAM_STYLE(RAM_STYLE)) u_responder (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[RESPONDER]), .control_ready_o(control_ready[RESPONDER]),
      .report_o(recv_report), .fault_i(fault), .cq_limit_i(cq_limit),
      .answered_qpn_i(answered_qpn), .answered_i(answered), .answered_valid_i(answered_valid),
      .doorbell_i(word), .doorbell_valid_i(recv_bell), .doorbell_ready_o(recv_bell_ready),
      .frame_i(dispatched), .frame_valid_i(offered[0]), .frame_ready_o(accepted[0]), .turn_i(turns[0]), .finished_o(finished[0]),
      .lookup_o(lookups[KEY_RESPONDER]), .lookup_valid_o(lookups_valid[KEY_RESPONDER]),
      .lookup_ready_i(lookups_ready[KEY_RESPONDER]), .grant_i(grant), .grant_held_o(grant_held), .windows_on_i(windows_on),
      .invalidation_o(invalidation), .invalidation_valid_o(invalidation_valid),
      .invalidation_done_i(invalidation_done), .invalidation_refused_i(key_refused),
      .job_o(responder_job), .job_valid_o(jobs_valid[0]), .job_ready_i(jobs_ready[0]), .probed_i(probed), .probed_valid_i(probed_valid),
      .counts_o(responder_counts), .active_o(active[RESPONDER])
  );

  assign responder_job_leaves = jobs_valid[0] && jobs_ready[0];

  hca_completer #(.NUM_QPS(NUM_QPS), .EARLY_RESEND(HAS_CONGESTION), .RAM_STYLE(RAM_STYLE)) u_completer (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[COMPLETER]), .control_ready_o(control_ready[COMPLETER]),
      .report_o(send_report), .fault_i(fault), .to_self_i(to_self), .now_i(now[63:10]), .earliest_o(earliest), .armed_o(timers_armed),
      .doorbell_i(word), .doorbell_valid_i(send_bell),
      .flush_qpn_i(flush_qpn), .flush_valid_i(flush_valid), .flush_ready_o(flush_ready),
      .tx_done_i(tx_done), .tx_done_valid_i(tx_done_valid), .tx_done_ready_o(tx_done_ready),
      .frame_i(dispatched), .frame_valid_i(offered[1]), .frame_ready_o(accepted[1]), .turn_i(turns[1]), .finished_o(finished[1]),
      .progress_o(progress), .progress_valid_o(progress_valid), .progress_wakes_o(progress_wakes), .progress_room_i(progress_room),
      .read_limit_i(read_limit), .reads_full_o(reads_full), .share_o(share),
      .job_qpn_o(completer_job_qpn), .job_o(completer_job), .job_valid_o(completer_job_valid), .job_ready_i(completer_job_ready),
      .counts_o(completer_counts), .active_o(active[COMPLETER])
  );

  hca_bypass #(.NUM_QPS(NUM_QPS)) u_bypass (
      .clk_i, .rst_i(rst), .enabled_i(overload.bypass), .wipe_i(control.wipe), .wipe_number_i(control.number),
      .next_qpn_i(completer_job_qpn), .job_i(completer_job), .job_valid_i(completer_job_valid), .job_ready_o(completer_job_ready),
      .job_valid_o(jobs_valid[1]), .job_ready_i(jobs_ready[1]), .left_i(send_left), .left_qpn_i(send_left_qpn),
      .finished_o(passed), .finished_valid_o(passed_valid), .finished_ready_i(passed_ready)
  );

  hca_replier #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_replier (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[REPLIER]), .control_ready_o(control_ready[REPLIER]),
      .late_i(late_reply), .late_qpn_i(late_qpn), .late_valid_i(late_valid), .late_ready_o(late_ready),
      .early_i(completion.reply), .early_qpn_i(completion.qpn), .early_valid_i(early_valid), .early_ready_o(early_ready),
      .answered_qpn_o(answered_qpn), .answered_o(answered), .answered_valid_o(answered_valid),
      .tx_request_o(response), .tx_request_valid_o(response_valid), .tx_request_ready_i(response_ready),
      .pace_qpn_o(paced_response_qpn), .pace_i(response_pace), .wake_qpn_i(gate.qpn), .wake_valid_i(wake_valid), .wake_ready_o(wake_ready),
      .counts_o(replier_counts), .active_o(active[REPLIER])
  );

  // ---- Congestion

  hca_congestion #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .CONGESTION(HAS_CONGESTION), .RAM_STYLE(RAM_STYLE)) u_congestion (
      .clk_i, .rst_i(rst), .power_on_i(rst_i), .stop_i(stop), .control_i(control),
      .control_valid_i(control_valid[PACING]), .control_ready_o(control_ready[PACING]),
      .word_i(word), .word_number_i(mailbox_word), .word_valid_i(congestion_valid), .word_room_o(congestion_room),
      .read_number_i(s_axil_araddr[5:3]), .read_data_o(congestion_word), .mac_i(mac),
      .now_i(now), .earliest_i(earliest), .armed_i(timers_armed), .earliest_o(alarm), .armed_o(alarm_armed),
      .heard_i(heard), .takes_cnps_o(takes_cnps), .pause_i(pause), .takes_pause_o(takes_pause), .fill_i(fill), .crowded_o(crowded),
      .awaits_transmit_i(keys_wait),
      .gate_o(gate), .gate_valid_o(gate_valid), .gate_ready_i(gate_ready), .wake_valid_o(wake_valid), .wake_ready_i(wake_ready),
      .request_qpn_i(paced_request_qpn), .request_pace_o(request_pace),
      .request_i(request.packet), .request_valid_i(request_valid), .request_ready_i(request_ready),
      .response_qpn_i(paced_response_qpn), .response_pace_o(response_pace),
      .response_i(response.packet), .response_valid_i(response_valid), .response_ready_i(response_ready),
      .packet_i(packet), .packet_valid_i(packet_valid), .packet_ready_o(packet_ready),
      .packet_o(outgoing), .packet_valid_o(outgoing_valid), .packet_ready_i(outgoing_ready), .marking_o(marking),
      .holds_o(holds), .eviction_i(eviction),
      .data_i(tx_data), .keep_i(tx_keep), .last_i(tx_last), .valid_i(tx_valid), .ready_o(tx_ready),
      .data_o(m_axis_tdata), .keep_o(m_axis_tkeep), .last_o(m_axis_tlast), .valid_o(m_axis_tvalid), .ready_i(m_axis_tready),
      .counts_o(congestion_counts), .active_o(active[PACING])
  );

  // ---- Transport to memory

  job_t listed_job;
  walk_t walk;
  move_t move;
  line_t list_read_line;
  wqe_line_t list_line;
  logic list_read, walk_valid, walk_ready;
  logic listed_valid, listed_ready, move_valid, move_ready, may_issue, retired, completion_valid, completion_ready;

  hca_list_fetch #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_list_fetch (
      .clk_i, .rst_i(rst), .control_i(control), .job_i(job), .job_valid_i(job_valid), .job_ready_o(job_ready),
      .fetch_o(fetches[READ_ID_SCATTER]), .fetch_valid_o(fetches_valid[READ_ID_SCATTER]),
      .fetch_ready_i(fetches_ready[READ_ID_SCATTER]),
      .beat_i(m_axi_rdata), .beat_error_i(beat_error), .beat_valid_i(beats_valid[READ_ID_SCATTER]),
      .job_o(listed_job), .job_valid_o(listed_valid), .job_ready_i(listed_ready),
      .walk_o(walk), .walk_valid_o(walk_valid), .walk_ready_i(walk_ready),
      .read_i(list_read), .read_line_i(list_read_line), .line_o(list_line), .active_o(active[LISTS])
  );

  hca_scatter #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS)) u_scatter (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[SCATTER]), .control_ready_o(control_ready[SCATTER]),
      .job_i(listed_job), .job_valid_i(listed_valid), .job_ready_o(listed_ready),
      .walk_i(walk), .walk_valid_i(walk_valid), .walk_ready_o(walk_ready),
      .read_o(list_read), .read_line_o(list_read_line), .line_i(list_line),
      .lookup_o(lookups[KEY_SCATTER]), .lookup_valid_o(lookups_valid[KEY_SCATTER]),
      .lookup_ready_i(lookups_ready[KEY_SCATTER]), .grant_i(grant),
      .fetch_o(fetches[READ_ID_ATOMIC]), .fetch_valid_o(fetches_valid[READ_ID_ATOMIC]),
      .fetch_ready_i(fetches_ready[READ_ID_ATOMIC]),
      .beat_i(m_axi_rdata), .beat_error_i(beat_error), .beat_valid_i(beats_valid[READ_ID_ATOMIC]),
      .move_o(move), .move_valid_o(move_valid), .move_ready_i(move_ready && may_issue), .retired_i(retired),
      .probed_o(probed), .probed_valid_o(probed_valid),
      .reply_valid_o(early_valid), .reply_ready_i(early_ready), .late_done_i(late_done),
      .completion_o(completion), .completion_valid_o(completion_valid), .completion_ready_i(completion_ready), .active_o(active[SCATTER])
  );

  hca_mover #(.DATA_WIDTH(DATA_WIDTH)) u_mover (
      .clk_i, .rst_i(rst), .move_i(move), .move_valid_i(move_valid), .move_ready_o(move_ready),
      .read_o(payload_read), .read_pointer_o(payload_pointer), .read_data_i(payload), .freed_o(payload_freed),
      .write_o(writes[WRITE_ID_PAYLOAD]), .data_o(payload_data), .strobe_o(write_strobes[WRITE_ID_PAYLOAD]),
      .valid_o(writes_valid[WRITE_ID_PAYLOAD]), .ready_i(writes_ready[WRITE_ID_PAYLOAD]), .active_o(active[MOVER])
  );

  hca_cqe_writer #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .RAM_STYLE(RAM_STYLE)) u_cqe_writer (
      .clk_i, .rst_i(rst), .control_i(control),
      .control_valid_i(control_valid[CQE+:2]), .control_ready_o(control_ready[CQE+:2]),
      .barrier_done_o(barrier_done), .fault_o(fault), .cq_limit_o(cq_limit), .time_i(now),
      .doorbell_i(word), .doorbell_valid_i(cq_bell), .doorbell_ready_o(cq_bell_ready),
      .issued_i(move_valid && move.extent.length != '0), .may_issue_o(may_issue),
      .data_answer_valid_i(answers_valid[WRITE_ID_PAYLOAD]), .retired_o(retired),
      .completion_i(completion), .completion_valid_i(completion_valid), .completion_ready_o(completion_ready),
      .finished_i(passed), .finished_valid_i(passed_valid), .finished_ready_o(passed_ready),
      .send_left_o(send_left), .send_left_qpn_o(send_left_qpn),
      .reply_o(late_reply), .reply_qpn_o(late_qpn), .reply_valid_o(late_valid), .reply_ready_i(late_ready), .late_done_o(late_done),
      .write_o(writes[WRITE_ID_REPORT]), .data_o(report_data), .strobe_o(write_strobes[WRITE_ID_REPORT]),
      .valid_o(writes_valid[WRITE_ID_REPORT]), .ready_i(writes_ready[WRITE_ID_REPORT]),
      .answer_valid_i(answers_valid[WRITE_ID_REPORT]), .answer_error_i(answer_error),
      .events_lost_o(events_lost), .irq_o, .counts_o(cqe_counts), .active_o(active[CQE])
  );
endmodule
