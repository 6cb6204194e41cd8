// Packets and their payload in, Ethernet frames out.
module hca_transmit
  import hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter bit GID_TABLE = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,
    input logic power_on_i,

    input  control_t        control_i,
    input  logic            control_valid_i,
    output logic            control_ready_o,
    input  logic [47:0]     mac_i,
    input  logic [31:0]     ip_i,
    input  number_t         management_i,
    input  gid_table_t      gids_i,
    input  address_vector_t vector_i,
    input  number_t         vector_number_i,
    input  logic            vector_valid_i,
    input  marking_t        marking_i,
    input  holds_t          holds_i,
    output eviction_t       eviction_o,

    input progress_t progress_i,
    input logic      progress_valid_i,
    input purge_t    purge_i,

    input  packet_t packet_i,
    input  logic    packet_valid_i,
    output logic    packet_ready_o,

    input  chunk_t                chunk_i,
    input  logic [DATA_WIDTH-1:0] chunk_data_i,
    input  logic                  chunk_valid_i,
    output logic                  chunk_ready_o,

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    wire_valid_o,
    input  logic                    wire_ready_i,
    output logic                    loop_valid_o,
    input  logic                    loop_ready_i,

    output tx_done_t tx_done_o,
    output logic     tx_done_valid_o,
    input  logic     tx_done_ready_i,

    output counts_t counts_o,
    output span_t   sent_bytes_o,
    output logic    active_o
);
  header_t header;
  frame_info_t header_info, info;
  chunk_t part;
  format_t part_format, beat_format;
  span_t frame_bytes;
  logic [DATA_WIDTH-1:0] part_data, beat;
  logic [31:0] icrc;
  logic [19:0] sum;
  logic [6:0] header_length, beat_count;
  logic [3:0] active;
  logic has_payload, header_valid, header_ready, room, part_valid, beat_last, beat_valid, icrc_valid;

  assign active_o = active != '0 || part_valid;

  hca_header_builder #(.NUM_QPS(NUM_QPS), .GID_TABLE(GID_TABLE), .RAM_STYLE(RAM_STYLE)) u_header_builder (
      .header_o(header), .ip_sum_o(sum), .header_bytes_o(header_length), .has_payload_o(has_payload),
      .info_o(header_info), .header_valid_o(header_valid), .header_ready_i(header_ready), .active_o(active[0]), .*
  );

  hca_framer #(.DATA_WIDTH(DATA_WIDTH)) u_framer (
      .header_i(header), .ip_sum_i(sum), .header_bytes_i(header_length), .has_payload_i(has_payload),
      .info_i(header_info), .header_valid_i(header_valid), .header_ready_o(header_ready), .room_i(room),
      .part_o(part), .part_data_o(part_data), .part_format_o(part_format), .part_valid_o(part_valid), .info_o(info),
      .active_o(active[1]), .*
  );

  hca_packer #(.DATA_WIDTH(DATA_WIDTH)) u_packer (
      .clk_i, .rst_i, .part_i(part), .part_data_i(part_data), .part_format_i(part_format), .part_valid_i(part_valid),
      .beat_o(beat), .beat_count_o(beat_count), .beat_format_o(beat_format), .beat_last_o(beat_last), .beat_valid_o(beat_valid)
  );

  hca_icrc_maker #(.DATA_WIDTH(DATA_WIDTH)) u_icrc_maker (
      .clk_i, .rst_i, .beat_i(beat), .beat_count_i(beat_count), .format_i(beat_format), .beat_last_i(beat_last),
      .beat_valid_i(beat_valid), .icrc_o(icrc), .frame_bytes_o(frame_bytes), .valid_o(icrc_valid), .active_o(active[2])
  );

  hca_frame_buffer #(.DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_frame_buffer (
      .room_o(room), .info_i(info), .info_valid_i(part_valid && part.last), .beat_i(beat), .beat_last_i(beat_last),
      .beat_valid_i(beat_valid), .icrc_i(icrc), .frame_bytes_i(frame_bytes), .icrc_valid_i(icrc_valid), .active_o(active[3]), .*
  );
endmodule
