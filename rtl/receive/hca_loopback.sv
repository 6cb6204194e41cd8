// Merges the frames that the adapter sends to itself into those from the wire. The wire cannot wait, so what it
// brings during such a frame is queued; otherwise it goes straight through.
module hca_loopback #(
    parameter int DATA_WIDTH = 512,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input logic [DATA_WIDTH-1:0]   wire_data_i,
    input logic [DATA_WIDTH/8-1:0] wire_keep_i,
    input logic                    wire_last_i,
    input logic                    wire_valid_i,

    input  logic [DATA_WIDTH-1:0]   loop_data_i,
    input  logic [DATA_WIDTH/8-1:0] loop_keep_i,
    input  logic                    loop_last_i,
    input  logic                    loop_valid_i,
    output logic                    loop_ready_o,
    input  logic                    room_i,  // A frame may begin

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,

    output logic active_o
);
  localparam int BEATS = 8 * 1024 / (DATA_WIDTH / 8);  // More than the longest frame

  typedef struct packed {
    logic                    last;
    logic [DATA_WIDTH/8-1:0] keep;
    logic [DATA_WIDTH-1:0]   data;
  } beat_t;

  beat_t queued;
  logic [$clog2(BEATS):0] backlog_q;
  logic queued_valid, diverts, in_frame_q, unused_room;

  assign diverts  = loop_ready_o || backlog_q != '0;
  assign active_o = diverts || valid_o || (loop_valid_i && room_i);

  hca_deep_fifo #(.data_t(beat_t), .DEPTH(BEATS), .SLACK(1), .RAM_STYLE(RAM_STYLE)) u_backlog (
      .clk_i, .rst_i, .data_i({wire_last_i, wire_keep_i, wire_data_i}), .valid_i(wire_valid_i && diverts),
      .ready_o(unused_room), .data_o(queued), .valid_o(queued_valid), .ready_i(!loop_ready_o)
  );

  always_ff @(posedge clk_i) begin
    valid_o <= loop_ready_o || (diverts ? queued_valid : wire_valid_i);
    if (loop_ready_o) begin
      data_o <= loop_data_i;
      keep_o <= loop_keep_i;
      last_o <= loop_last_i;
    end else if (queued_valid) begin
      data_o <= queued.data;
      keep_o <= queued.keep;
      last_o <= queued.last;
    end else if (wire_valid_i) begin
      data_o <= wire_data_i;
      keep_o <= wire_keep_i;
      last_o <= wire_last_i;
    end

    if (wire_valid_i) in_frame_q <= !wire_last_i;
    backlog_q <= backlog_q + $bits(backlog_q)'(wire_valid_i && diverts) - $bits(backlog_q)'(queued_valid && !loop_ready_o);
    if (loop_ready_o) loop_ready_o <= !loop_last_i;
    else loop_ready_o <= loop_valid_i && room_i && backlog_q == '0 && (wire_valid_i ? wire_last_i : !in_frame_q);

    if (rst_i) begin
      valid_o      <= 1'b0;
      loop_ready_o <= 1'b0;
      in_frame_q   <= 1'b0;
      backlog_q    <= '0;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (loop_ready_o) assert (rst_i || loop_valid_i) else $error("a frame in loopback has a gap");
  end
endmodule
