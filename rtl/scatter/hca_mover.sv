// Copies bursts from the receive buffer to the bus, a beat a cycle, from any alignment to any other.
// Each beat is cut from two neighbouring words of the buffer, so a burst starts with one extra read.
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
    output spot_t                 read_spot_o,
    input  logic [DATA_WIDTH-1:0] read_data_i,
    output spot_t                 freed_o,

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

  move_t move;
  write_t write_q;
  lane_t first_lane, shift_q, from_q, to_q;
  logic [9:0] beats, reads_q;
  logic [DATA_WIDTH-1:0] previous_q;
  logic [63:0] value_q;
  logic move_valid, advances, ends, read_q, emits_q, literal_q;

  assign first_lane  = lane_t'(move.extent.address);
  assign beats       = beats_of(move.extent.address[5:0], move.extent.length, LOG_BYTES);
  assign advances    = !valid_o || ready_i;
  assign read_o      = advances && move_valid;
  assign read_spot_o = move.source - spot_t'(first_lane) + (spot_t'(reads_q) << LOG_BYTES);
  assign ends        = move.extent.length == '0 || reads_q == beats;
  assign active_o    = advances && (move_valid || read_q || valid_o);

  hca_fifo #(.data_t(move_t), .DEPTH(32)) u_moves (
      .clk_i, .rst_i, .data_i(move_i), .valid_i(move_valid_i), .ready_o(move_ready_o),
      .data_o(move), .valid_o(move_valid), .ready_i(read_o && ends)
  );

  always_ff @(posedge clk_i) begin
    if (advances) begin
      read_q  <= move_valid;
      emits_q <= move_valid && reads_q != '0;
      if (move_valid) begin
        reads_q   <= ends ? '0 : reads_q + 1'b1;
        shift_q   <= lane_t'(read_spot_o);
        from_q    <= reads_q == 10'd1 ? first_lane : '0;
        to_q      <= ends ? first_lane + lane_t'(move.extent.length) - 1'b1 : '1;
        literal_q <= move.literal;
        value_q   <= move.value;
        write_q   <= '{first: reads_q == 10'd1, last: ends, beats: 8'(beats - 1'b1), address: move.extent.address};
        if (move.extent.length == '0) freed_o <= move.source;
      end

      valid_o <= emits_q;
      if (read_q) previous_q <= read_data_i;
      if (emits_q) begin
        automatic logic [2*DATA_WIDTH-1:0] pair = {read_data_i, previous_q};
        automatic logic [63:0] value = 64'({value_q, value_q} >> {shift_q[2:0], 3'd0});
        data_o   <= literal_q ? {(DATA_WIDTH / 64) {value}} : pair[{1'b0, shift_q, 3'd0}+:DATA_WIDTH];
        strobe_o <= {BYTES{1'b1}} << from_q & {BYTES{1'b1}} >> ~to_q;
        write_o  <= write_q;
      end
    end

    if (rst_i) begin
      reads_q <= '0;
      read_q  <= 1'b0;
      emits_q <= 1'b0;
      valid_o <= 1'b0;
      freed_o <= '0;
    end
  end

  // ---- Promises

  hca_stream_check #(write_t) u_write_check (.clk_i, .rst_i, .data_i(write_o), .valid_i(valid_o), .ready_i(ready_i));
endmodule
