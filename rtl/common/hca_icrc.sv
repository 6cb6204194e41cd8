// Runs a frame through the ICRC's CRC-32, a whole beat a cycle. Bytes after the frame's end must be zero; the
// receiver allows for them in what it compares with, and the sender takes them out again.
module hca_icrc
  import hca_icrc_pkg::*, hca_roce_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,

    input logic [DATA_WIDTH-1:0] beat_i,
    input logic [3:0]            position_i,  // Of the beat in its frame; may stop counting at its maximum
    input format_t               format_i,
    input logic                  valid_i,

    output logic [31:0] crc_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int MASKED_BEATS = (MAX_HEADER_BYTES - $bits(extension_t) / 8 + BYTES - 1) / BYTES;
  typedef logic [MASKED_BEATS*DATA_WIDTH-1:0] mask_t;

  // The recipe starts from all ones and puts eight 0xFF bytes before the IP header. That equals starting from zero
  // with four 0xFF bytes, which can take the place of the Ethernet header's end. What a router may change counts as ones.
  localparam mask_t ZEROS = mask_t'({10{8'hff}});
  localparam mask_t START = mask_t'(32'hffffffff) << 8 * 10, BYTE = mask_t'(8'hff), WORD = mask_t'(16'hffff);
  localparam mask_t IPV4 = START |
      BYTE << 8 * 15 |  // TOS
      BYTE << 8 * 22 |  // TTL
      WORD << 8 * 24 |  // IP checksum
      WORD << 8 * 40 |  // UDP checksum
      BYTE << 8 * 46;  // FECN, BECN
  localparam mask_t IPV6 = START |
      mask_t'(32'hffffff0f) << 8 * 14 |  // Traffic class and flow label
      BYTE << 8 * 21 |  // Hop limit
      WORD << 8 * 60 |  // UDP checksum
      BYTE << 8 * 66;  // FECN, BECN
  localparam mask_t TAGGED_ZEROS = mask_t'({14{8'hff}}), TAGGED_IPV4 = IPV4 << 8 * TAG_BYTES, TAGGED_IPV6 = IPV6 << 8 * TAG_BYTES;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      automatic logic [DATA_WIDTH-1:0] beat = beat_i;
      automatic logic [31:0] crc = '0;
      for (int i = 0; i < MASKED_BEATS; i++) begin
        if (position_i == 4'(i)) begin
          if (format_i.has_tag) begin
            beat &= ~TAGGED_ZEROS[DATA_WIDTH*i+:DATA_WIDTH];
            beat |= format_i.ipv6 ? TAGGED_IPV6[DATA_WIDTH*i+:DATA_WIDTH] : TAGGED_IPV4[DATA_WIDTH*i+:DATA_WIDTH];
          end else begin
            beat &= ~ZEROS[DATA_WIDTH*i+:DATA_WIDTH];
            beat |= format_i.ipv6 ? IPV6[DATA_WIDTH*i+:DATA_WIDTH] : IPV4[DATA_WIDTH*i+:DATA_WIDTH];
          end
        end
      end
      if (position_i != '0) beat[31:0] ^= crc_o;
      for (int i = 0; i < BYTES; i++) begin
        crc ^= NIBBLES[2*(BYTES-1-i)][{beat[8*i+:4], 5'd0}+:32] ^ NIBBLES[2*(BYTES-1-i)+1][{beat[8*i+4+:4], 5'd0}+:32];
      end
      crc_o <= crc;
    end
  end
endmodule
