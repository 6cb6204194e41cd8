// Runs a frame through the ICRC's CRC-32, a whole beat a cycle. Bytes after the frame's end must be zero; the
// receiver allows for them in what it compares with, and the sender takes them out again.
module hca_icrc
  import hca_icrc_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,

    input logic [DATA_WIDTH-1:0] beat_i,
    input logic [3:0]            position_i,  // Of the beat in its frame; may stop counting at 8
    input logic                  valid_i,

    output logic [31:0] crc_o
);
  localparam int BYTES = DATA_WIDTH / 8;

  // The recipe starts from all ones and puts eight 0xFF bytes before the IP header. That equals starting from zero
  // with four 0xFF bytes, which can take the place of the Ethernet header's end.
  localparam logic [511:0] ZEROS = 512'({10{8'hff}});
  localparam logic [511:0] ONES =
      512'hffffffff << 8 * 10 |
      512'hff << 8 * 15 |  // TOS
      512'hff << 8 * 22 |  // TTL
      512'hffff << 8 * 24 |  // IP checksum
      512'hffff << 8 * 40 |  // UDP checksum
      512'hff << 8 * 46;  // FECN, BECN

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      automatic logic [DATA_WIDTH-1:0] beat = beat_i;
      automatic logic [31:0] crc = '0;
      for (int i = 0; i < 512 / DATA_WIDTH; i++) begin
        if (position_i == 4'(i)) beat = beat & ~ZEROS[DATA_WIDTH*i+:DATA_WIDTH] | ONES[DATA_WIDTH*i+:DATA_WIDTH];
      end
      if (position_i != '0) beat[31:0] ^= crc_o;
      for (int i = 0; i < BYTES; i++) begin
        crc ^= NIBBLES[2*(BYTES-1-i)][{beat[8*i+:4], 5'd0}+:32] ^ NIBBLES[2*(BYTES-1-i)+1][{beat[8*i+4+:4], 5'd0}+:32];
      end
      crc_o <= crc;
    end
  end
endmodule
