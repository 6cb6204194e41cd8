// A ring of 64-byte lines that WQE reads fill in order. Its user asks only for what has room, so it takes every beat.
module hca_wqe_buffer
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input logic [DATA_WIDTH-1:0] beat_i,
    input logic                  beat_error_i,
    input logic                  beat_valid_i,

    // A whole line at once, while no read is under way
    input logic [8*LINE_BYTES-1:0] push_i,
    input logic                    push_valid_i,

    output line_t filled_o,

    input  logic      read_i,
    input  line_t     read_line_i,
    output wqe_line_t line_o,

    // For a later stage
    input  logic      reread_i,
    input  line_t     reread_line_i,
    output wqe_line_t reread_o
);
  localparam int LANES = 8 * LINE_BYTES / DATA_WIDTH;
  localparam int BITS = $clog2(BUFFER_LINES);

  logic [8*LINE_BYTES-1:0] lines_q[BUFFER_LINES];
  logic errors_q[BUFFER_LINES];
  logic [2:0] lane_q;
  logic error_q, line_ends, unused;

  assign unused    = read_line_i[BITS] ^ reread_line_i[BITS];
  assign line_ends = push_valid_i || (beat_valid_i && lane_q == 3'(LANES - 1));

  always_ff @(posedge clk_i) begin
    for (int lane = 0; lane < LANES; lane++) begin
      if (push_valid_i || (beat_valid_i && lane_q == 3'(lane))) begin
        lines_q[filled_o[BITS-1:0]][DATA_WIDTH*lane+:DATA_WIDTH] <=
            push_valid_i ? push_i[DATA_WIDTH*lane+:DATA_WIDTH] : beat_i;
      end
    end
    if (beat_valid_i) begin
      lane_q  <= lane_q + 1'b1;
      error_q <= error_q || beat_error_i;
    end
    if (line_ends) begin
      errors_q[filled_o[BITS-1:0]] <= beat_valid_i && (error_q || beat_error_i);
      filled_o <= filled_o + 1'b1;
    end
    if (line_ends || rst_i) begin
      lane_q  <= '0;
      error_q <= 1'b0;
    end
    if (rst_i) filled_o <= '0;
  end

  always_ff @(posedge clk_i) begin
    if (read_i) line_o <= '{error: errors_q[read_line_i[BITS-1:0]], data: lines_q[read_line_i[BITS-1:0]]};
    if (reread_i) reread_o <= '{error: errors_q[reread_line_i[BITS-1:0]], data: lines_q[reread_line_i[BITS-1:0]]};
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (push_valid_i) begin
      assert (rst_i || (!beat_valid_i && lane_q == '0)) else $error("a line was pushed while a read was under way");
    end
  end
endmodule
