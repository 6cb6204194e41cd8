// Computes the ICRC of frames that have zeros in its place. The CRC runs over whole beats, and two more steps take
// the surplus zeros out again. Frames are 2 bytes longer than a multiple of 4, so there are 6 + 4k of them.
module hca_icrc_maker
  import hca_icrc_pkg::*, hca_roce_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input logic [DATA_WIDTH-1:0] beat_i,
    input logic [6:0]            beat_count_i,
    input format_t               format_i,
    input logic                  beat_last_i,
    input logic                  beat_valid_i,

    output logic [31:0] icrc_o,
    output logic [12:0] frame_bytes_o,
    output logic        valid_o,

    output logic active_o
);
  localparam int BYTES = DATA_WIDTH / 8;

  logic [9:0] beats_q;
  logic [31:0] crc, half_q;
  logic [3:0] position_q;
  logic [3:0] words_q;  // k
  logic summed_q, halved_q;
  logic [12:0] frame_bytes_q;

  assign active_o = beat_valid_i || summed_q || halved_q;

  hca_icrc #(.DATA_WIDTH(DATA_WIDTH)) u_crc (
      .clk_i, .beat_i, .position_i(position_q), .format_i, .valid_i(beat_valid_i), .crc_o(crc)
  );

  function automatic logic [31:0] undo(logic [31:0] value, logic [1023:0] matrix, logic enable);
    logic [31:0] product = '0;
    if (!enable) return value;
    for (int i = 0; i < 32; i++) product ^= matrix[32*i+:32] & {32{value[i]}};
    return product;
  endfunction

  // Frames end at least two cycles apart, so words_q lasts through both steps.
  always_ff @(posedge clk_i) begin
    summed_q <= beat_valid_i && beat_last_i;
    halved_q <= summed_q;
    valid_o  <= halved_q;
    if (beat_valid_i) begin
      beats_q    <= beat_last_i ? '0 : beats_q + 1'b1;
      position_q <= beat_last_i ? '0 : position_q + 4'(position_q != '1);
      if (beat_last_i) begin
        words_q       <= 4'((7'(BYTES) - beat_count_i) >> 2);
        frame_bytes_q <= 13'(beats_q) * 13'(BYTES) + 13'(beat_count_i);
      end
    end
    if (summed_q) half_q <= undo(undo(undo(crc, UNDO_ZEROS[0], 1'b1), UNDO_ZEROS[1], words_q[0]), UNDO_ZEROS[2], words_q[1]);
    if (halved_q) begin
      icrc_o        <= ~undo(undo(half_q, UNDO_ZEROS[3], words_q[2]), UNDO_ZEROS[4], words_q[3]);
      frame_bytes_o <= frame_bytes_q;
    end
    if (rst_i) begin
      beats_q    <= '0;
      position_q <= '0;
      summed_q   <= 1'b0;
      halved_q   <= 1'b0;
      valid_o    <= 1'b0;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (summed_q) assert (rst_i || !halved_q) else $error("two frames ended in neighbouring cycles");
  end
endmodule
