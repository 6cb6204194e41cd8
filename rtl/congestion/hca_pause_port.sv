// Puts pause frames between the frames on their way to the MAC. One that has begun is finished, across a soft reset too.
module hca_pause_port
  import hca_roce_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic power_on_i,

    input  logic [47:0] mac_i,
    input  logic        plain_i,
    input  logic [7:0]  priorities_i,
    input  logic        stops_i,  // For the longest time; otherwise the peer may go on
    input  logic        pause_valid_i,
    output logic        pause_ready_o,

    // Frames have no gaps, and a cycle lies between two.
    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] keep_i,
    input  logic                    last_i,
    input  logic                    valid_i,
    output logic                    ready_o,

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,
    input  logic                    ready_i
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int FRAME_BYTES = 60;  // Ethernet's shortest, without the FCS
  localparam int BEATS = (FRAME_BYTES + BYTES - 1) / BYTES;

  logic [47:0] mac_q;
  logic [7:0] priorities_q;
  logic [2:0] beat_q;
  logic plain_q, stops_q, sending_q, ends;

  assign pause_ready_o = !sending_q && !valid_i;
  assign ready_o       = !sending_q && ready_i;
  assign valid_o       = sending_q || valid_i;
  assign ends          = beat_q == 3'(BEATS - 1);

  // The first byte lowest.
  function automatic logic [511:0] frame();
    mac_control_t control = '{opcode: MAC_PAUSE, first: {16{stops_q}}, quanta: '0};
    if (!plain_q) begin
      {control.opcode, control.first} = {MAC_PRIORITY_PAUSE, 16'(priorities_q)};
      for (int i = 0; i < 8; i++) control.quanta[7-i] = {16{stops_q && priorities_q[i]}};
    end
    return 512'(flip_header({PAUSE_MAC, flip48(mac_q), ETHERTYPE_MAC_CONTROL, control, (8 * (MAX_HEADER_BYTES - PAUSE_BYTES))'(0)}));
  endfunction

  always_comb begin
    data_o           = data_i;
    {keep_o, last_o} = {keep_i, last_i};
    if (sending_q) begin
      data_o           = DATA_WIDTH'(frame() >> (BEATS == 1 ? 0 : DATA_WIDTH * int'(beat_q)));
      {keep_o, last_o} = {{BYTES{1'b1}} >> (ends ? BEATS * BYTES - FRAME_BYTES : 0), ends};
    end
  end

  always_ff @(posedge clk_i) begin
    if (power_on_i) sending_q <= 1'b0;
    else if (pause_valid_i && pause_ready_o) begin
      sending_q    <= 1'b1;
      beat_q       <= '0;
      mac_q        <= mac_i;
      plain_q      <= plain_i;
      priorities_q <= priorities_i;
      stops_q      <= stops_i;
    end else if (sending_q && ready_i) begin
      sending_q <= !ends;
      beat_q    <= beat_q + 1'b1;
    end
  end

  // ---- Promises

  hca_stream_check #(logic [BYTES:0]) u_beat_check (.clk_i, .rst_i(power_on_i), .data_i({last_o, keep_o}), .valid_i(valid_o), .ready_i);
endmodule
