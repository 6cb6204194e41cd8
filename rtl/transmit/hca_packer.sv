// Closes the gaps between the parts of a frame, a part a cycle. The last part must be all zeros. If it spills into
// another beat, an idle cycle must follow, in which that beat goes out.
module hca_packer
  import hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input chunk_t                part_i,
    input logic [DATA_WIDTH-1:0] part_data_i,
    input format_t               part_format_i,
    input logic                  part_valid_i,

    output logic [DATA_WIDTH-1:0] beat_o,
    output logic [6:0]            beat_count_o,  // Of the last beat's bytes
    output format_t               beat_format_o,
    output logic                  beat_last_o,
    output logic                  beat_valid_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  typedef logic [$clog2(BYTES)-1:0] lane_t;

  logic [DATA_WIDTH-1:0] rotated_q, held_q;
  lane_t fill_q, from_q;
  format_t format_q;
  logic [6:0] to_q;  // The rotated part covers bytes from_q to to_q, and wraps around into the next beat
  logic valid_q, last_q, spills_q, unused;

  assign unused = ^part_i;

  always_ff @(posedge clk_i) begin
    valid_q <= part_valid_i;
    if (part_valid_i) begin
      automatic lane_t turn = lane_t'(part_i.start) - fill_q;
      automatic logic [2*DATA_WIDTH-1:0] twice = {part_data_i, part_data_i};
      rotated_q <= twice[{1'b0, turn, 3'd0}+:DATA_WIDTH];
      from_q    <= fill_q;
      to_q      <= 7'(fill_q) + part_i.count;
      last_q    <= part_i.last;
      format_q  <= part_format_i;
      fill_q    <= part_i.last ? '0 : fill_q + lane_t'(part_i.count);
    end

    beat_valid_o <= spills_q || (valid_q && (last_q || to_q >= 7'(BYTES)));
    spills_q     <= valid_q && last_q && to_q > 7'(BYTES);
    if (valid_q) beat_format_o <= format_q;
    if (valid_q) begin
      automatic logic [DATA_WIDTH-1:0] fresh = {DATA_WIDTH{1'b1}} << {from_q, 3'd0};
      automatic logic [DATA_WIDTH-1:0] merged = held_q & ~fresh | rotated_q & fresh;
      held_q       <= to_q >= 7'(BYTES) ? rotated_q : merged;
      beat_o       <= merged;
      beat_count_o <= to_q;
      beat_last_o  <= last_q && to_q <= 7'(BYTES);
    end else if (spills_q) begin
      beat_o       <= '0;
      beat_count_o <= beat_count_o - 7'(BYTES);
      beat_last_o  <= 1'b1;
    end

    if (rst_i) begin
      fill_q       <= '0;
      valid_q      <= 1'b0;
      spills_q     <= 1'b0;
      beat_valid_o <= 1'b0;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (part_valid_i) begin
      assert (rst_i || !(valid_q && last_q && to_q > 7'(BYTES))) else $error("no idle cycle followed a spill");
    end
  end
endmodule
