// Copies bursts from the receive buffer to the bus, a beat a cycle, from any alignment to any other.
// Each beat is cut from two neighbouring words of the buffer, so a burst starts with one extra read.
//
//   READ   a word of the buffer
//   LATCH  that word, beside the one before it
//   SHIFT  the beat
module hca_mover
  import hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  move_t move_i,
    input  logic  move_valid_i,
    output logic  move_ready_o,

    output logic                  read_o,
    output rx_pointer_t           read_pointer_o,
    input  logic [DATA_WIDTH-1:0] read_data_i,
    output rx_pointer_t           freed_o,

    output write_t                  write_o,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] strobe_o,
    output logic                    valid_o,
    input  logic                    ready_i,

    output logic active_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int LOG_BYTES = $clog2(BYTES);
  typedef logic [LOG_BYTES-1:0] lane_t;

  typedef enum logic [2:0] {IDLE, EMPTY, PRIME, FIRST, REST} step_e;

  // How to make a beat of the word that has been read.
  typedef struct packed {
    logic        emits, literal;
    lane_t       shift, from, to;
    write_t      write;
    logic [63:0] value;
  } recipe_t;

  // ---- READ

  step_e state_q;
  move_t move, move_q;
  lane_t last_lane_q;
  logic [7:0] beats_q, left_q;  // Less one, each
  logic move_valid, advances, ends, takes, unused;

  assign advances = !valid_o || ready_i;
  assign ends     = state_q == EMPTY || (state_q inside {FIRST, REST} && left_q == '0);
  assign takes    = state_q == IDLE || (advances && ends);
  assign read_o   = advances && state_q inside {PRIME, FIRST, REST};
  assign unused   = ^{move_q.source, move_q.extent.length};

  hca_fifo #(.data_t(move_t), .DEPTH(32)) u_moves (
      .clk_i, .rst_i, .data_i(move_i), .valid_i(move_valid_i), .ready_o(move_ready_o),
      .data_o(move), .valid_o(move_valid), .ready_i(takes)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else if (takes) state_q <= !move_valid ? IDLE : move.extent.length == '0 ? EMPTY : PRIME;
    else if (advances) state_q <= state_q == PRIME ? FIRST : REST;

    if (takes && move_valid) begin
      automatic lane_t first_lane = lane_t'(move.extent.address);
      automatic span_t last_byte = span_t'(first_lane) + move.extent.length - 1'b1;
      move_q         <= move;
      read_pointer_o <= move.source - rx_pointer_t'(first_lane);
      last_lane_q    <= lane_t'(last_byte);
      beats_q        <= 8'(last_byte >> LOG_BYTES);
    end else if (read_o) read_pointer_o <= read_pointer_o + rx_pointer_t'(BYTES);

    if (read_o) left_q <= state_q == PRIME ? beats_q : left_q - 1'b1;

    if (rst_i) freed_o <= '0;
    else if (advances && ends && move_q.frees) freed_o <= move_q.free_to;
  end

  // ---- LATCH and SHIFT

  recipe_t latch_q, shift_q;
  logic [DATA_WIDTH-1:0] word_q, previous_q;
  logic latching_q, shifting_q;

  assign active_o = (takes && move_valid) || (advances && (state_q != IDLE || latching_q || shifting_q || valid_o));

  always_ff @(posedge clk_i) begin
    if (rst_i) {latching_q, shifting_q, valid_o} <= '0;
    else if (advances) {latching_q, shifting_q, valid_o} <= {read_o, latching_q, shifting_q && shift_q.emits};

    if (read_o) begin
      latch_q <= '{
          emits: state_q != PRIME, literal: move_q.literal, value: move_q.value, shift: lane_t'(read_pointer_o),
          from: state_q == FIRST ? lane_t'(move_q.extent.address) : '0, to: ends ? last_lane_q : '1,
          write: '{first: state_q == FIRST, last: ends, beats: beats_q, address: move_q.extent.address}
      };
    end

    if (advances && latching_q) begin
      shift_q    <= latch_q;
      word_q     <= read_data_i;
      previous_q <= word_q;
    end

    if (advances && shifting_q && shift_q.emits) begin
      automatic logic [2*DATA_WIDTH-1:0] pair = {word_q, previous_q};
      automatic logic [63:0] value = 64'({shift_q.value, shift_q.value} >> {shift_q.shift[2:0], 3'd0});
      data_o   <= shift_q.literal ? {(DATA_WIDTH / 64) {value}} : pair[{1'b0, shift_q.shift, 3'd0}+:DATA_WIDTH];
      strobe_o <= {BYTES{1'b1}} << shift_q.from & {BYTES{1'b1}} >> ~shift_q.to;
      write_o  <= shift_q.write;
    end
  end

  // ---- Promises

  hca_stream_check #(write_t) u_write_check (.clk_i, .rst_i, .data_i(write_o), .valid_i(valid_o), .ready_i(ready_i));
endmodule
