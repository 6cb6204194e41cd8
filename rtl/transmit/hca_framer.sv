// Lines up the parts of a frame for the packer: header, payload, and zeros for the padding and the ICRC. A part takes
// a cycle, and so does the beat that the zeros may spill into.
module hca_framer
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  header_t     header_i,
    input  logic [19:0] ip_sum_i,
    input  logic [6:0]  header_bytes_i,
    input  logic        has_payload_i,
    input  frame_info_t info_i,
    input  logic        header_valid_i,
    output logic        header_ready_o,

    input  chunk_t                chunk_i,
    input  logic [DATA_WIDTH-1:0] chunk_data_i,
    input  logic                  chunk_valid_i,
    output logic                  chunk_ready_o,

    input logic room_i,  // For all that is in the pipeline, and one part more

    output chunk_t                part_o,
    output logic [DATA_WIDTH-1:0] part_data_o,
    output format_t               part_format_o,
    output logic                  part_valid_o,
    output frame_info_t           info_o,  // With the last part

    output logic active_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  typedef logic [$clog2(BYTES)-1:0] lane_t;
  typedef enum logic [1:0] {HEADER, PAYLOAD, TRAILER, SPILL} step_e;

  step_e state_q;
  lane_t fill_q;  // Bytes of the frame so far, beyond whole beats
  logic [6:0] sent_q, remaining;  // Of the header
  logic [2:0] zeros_q;
  logic moves, header_ends;

  assign remaining      = header_bytes_i - sent_q;
  assign header_ends    = header_bytes_i / 7'(BYTES) == sent_q / 7'(BYTES);  // No header fills its last beat
  assign moves          = room_i && (state_q == HEADER ? header_valid_i : state_q == PAYLOAD ? chunk_valid_i : state_q == TRAILER);
  assign header_ready_o = moves && state_q == HEADER && header_ends;
  assign chunk_ready_o  = room_i && state_q == PAYLOAD;
  assign active_o       = moves || state_q == SPILL;

  always_ff @(posedge clk_i) begin
    part_valid_o <= moves && !rst_i;
    if (rst_i) begin
      state_q <= HEADER;
      sent_q  <= '0;
    end else begin
      unique case (state_q)
        HEADER:
        if (moves) begin
          automatic header_t header = header_i;
          automatic ip_t ip = ipv4_of(header_i.network);
          automatic logic [1023:0] bytes;
          ip.checksum = ip_checksum(ip_sum_i);
          if (!header_i.format.ipv6) header.network = ipv6_t'(ip);
          bytes = 1024'(bytes_of(header));
          part_format_o <= header_i.format;
          part_data_o <= bytes[{sent_q & ~7'(BYTES - 1), 3'd0}+:DATA_WIDTH];
          part_o      <= '{status: STATUS_SUCCESS, last: 1'b0, count: header_ends ? remaining : 7'(BYTES), start: '0};
          info_o      <= info_i;
          sent_q      <= header_ends ? '0 : sent_q + 7'(BYTES);
          fill_q      <= lane_t'(header_bytes_i);
          zeros_q     <= 3'(header_i.transport.pad) + 3'(ICRC_BYTES);
          if (header_ends) state_q <= has_payload_i ? PAYLOAD : TRAILER;
        end

        PAYLOAD:
        if (moves) begin
          part_data_o <= chunk_data_i;
          part_o      <= '{status: STATUS_SUCCESS, last: 1'b0, count: chunk_i.count, start: chunk_i.start};
          fill_q      <= fill_q + lane_t'(chunk_i.count);
          if (info_o.done.status == STATUS_SUCCESS) info_o.done.status <= chunk_i.status;
          if (chunk_i.last) state_q <= TRAILER;
        end

        TRAILER:
        if (moves) begin
          part_data_o <= '0;
          part_o      <= '{status: STATUS_SUCCESS, last: 1'b1, count: 7'(zeros_q), start: '0};
          state_q     <= 7'(fill_q) + 7'(zeros_q) > 7'(BYTES) ? SPILL : HEADER;
        end

        SPILL: state_q <= HEADER;
      endcase
    end
  end
endmodule
