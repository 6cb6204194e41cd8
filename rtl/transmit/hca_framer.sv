// Lines up the parts of a frame for the packer: header, payload, and zeros for the padding and the ICRC.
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
    input  frame_info_t      label_i,
    input  logic        header_valid_i,
    output logic        header_ready_o,

    input  chunk_t                chunk_i,
    input  logic [DATA_WIDTH-1:0] chunk_data_i,
    input  logic                  chunk_valid_i,
    output logic                  chunk_ready_o,

    input logic room_i,  // For all that is in the pipeline, and one part more

    output chunk_t                part_o,
    output logic [DATA_WIDTH-1:0] part_data_o,
    output logic                  part_valid_o,
    output frame_info_t                label_o,  // With the last part

    output logic active_o
);
  localparam int BYTES = DATA_WIDTH / 8;

  typedef enum logic [1:0] {HEADER, PAYLOAD, TRAILER, GAP} step_e;

  step_e state_q;
  logic [6:0] sent_q, remaining;
  logic [1:0] pad_q;
  logic moves;

  assign remaining      = header_bytes_i - sent_q;
  assign moves          = room_i && (state_q == HEADER ? header_valid_i : state_q == PAYLOAD ? chunk_valid_i : state_q == TRAILER);
  assign header_ready_o = moves && state_q == HEADER && remaining <= 7'(BYTES);
  assign chunk_ready_o  = room_i && state_q == PAYLOAD;
  assign active_o       = moves || state_q == GAP;

  always_ff @(posedge clk_i) begin
    part_valid_o <= moves;
    if (state_q == GAP) state_q <= HEADER;

    if (moves) begin
      part_o <= '0;
      unique case (state_q)
        HEADER: begin
          automatic header_t header = header_i;
          automatic logic [1023:0] bytes;
          header.ip.checksum = ip_checksum(ip_sum_i);
          bytes = 1024'(flip_header(header));
          part_data_o  <= bytes[{sent_q & ~7'(BYTES - 1), 3'd0}+:DATA_WIDTH];
          part_o.count <= header_ready_o ? remaining : 7'(BYTES);
          sent_q       <= header_ready_o ? '0 : sent_q + 7'(BYTES);
          pad_q        <= header_i.pad;
          label_o      <= label_i;
          if (header_ready_o) state_q <= has_payload_i ? PAYLOAD : TRAILER;
        end

        PAYLOAD: begin
          part_data_o  <= chunk_data_i;
          part_o.start <= chunk_i.start;
          part_o.count <= chunk_i.count;
          if (label_o.done.status == STATUS_SUCCESS) label_o.done.status <= chunk_i.status;
          if (chunk_i.last) state_q <= TRAILER;
        end

        default: begin
          part_data_o  <= '0;
          part_o.count <= 7'(pad_q) + 7'(ICRC_BYTES);
          part_o.last  <= 1'b1;
          state_q      <= GAP;
        end
      endcase
    end

    if (rst_i) begin
      state_q      <= HEADER;
      sent_q       <= '0;
      part_valid_o <= 1'b0;
    end
  end
endmodule
