// Copies a packet's inline data out of its WQE, a beat a cycle.
module hca_copier
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  logic       start_i,
    input  line_t      first_line_i,  // Of the WQE
    input  logic [9:0] offset_i,
    input  span_t      length_i,
    output logic       busy_o,

    output logic      read_o,
    output line_t     read_line_o,
    input  wqe_line_t line_i,

    input  logic                  room_i,  // For the chunk on its way, and one more
    output chunk_t                chunk_o,
    output logic [DATA_WIDTH-1:0] chunk_data_o,
    output logic                  chunk_valid_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int LOG_BYTES = $clog2(BYTES);
  localparam int LOG_LINE = $clog2(LINE_BYTES);
  typedef logic [$bits(line_t)+LOG_LINE-1:0] position_t;  // A byte of the WQE buffer

  position_t position_q;
  span_t stop_q;  // The end of the data, counting from the start of position_q's beat
  chunk_t chunk_q;
  logic [LOG_LINE-1:0] lane_q;

  assign read_o       = busy_o && room_i;
  assign read_line_o  = position_q[LOG_LINE+:$bits(line_t)];
  assign chunk_data_o = line_i.data[DATA_WIDTH*lane_q+:DATA_WIDTH];
  assign chunk_o = '{
      status: line_i.error ? STATUS_LOC_QP_OP_ERR : chunk_q.status, last: chunk_q.last, count: chunk_q.count, start: chunk_q.start
  };

  always_ff @(posedge clk_i) begin
    chunk_valid_o <= read_o && !rst_i;
    if (rst_i) busy_o <= 1'b0;
    else if (start_i) begin
      automatic position_t position = {first_line_i, LOG_LINE'($bits(send_wqe_t) / 8)} + position_t'(offset_i);
      position_q <= position;
      stop_q     <= span_t'(position[LOG_BYTES-1:0]) + length_i;
      busy_o     <= 1'b1;
    end else if (read_o) begin
      automatic logic last = stop_q <= span_t'(BYTES);
      automatic logic [5:0] start = 6'(position_q[LOG_BYTES-1:0]);
      chunk_q    <= '{status: STATUS_SUCCESS, last: last, count: (last ? 7'(stop_q) : 7'(BYTES)) - 7'(start), start: start};
      lane_q     <= position_q[LOG_LINE-1:0] >> LOG_BYTES;
      position_q <= (position_q | position_t'(BYTES - 1)) + 1'b1;
      stop_q     <= stop_q - span_t'(BYTES);
      busy_o     <= !last;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (start_i) assert (rst_i || (!busy_o && length_i != '0)) else $error("a copy is empty, or began during another");
  end
endmodule
