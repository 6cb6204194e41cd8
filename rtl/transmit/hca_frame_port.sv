// The frame buffer's way out, to the MAC or into loopback. It puts the ICRC into the beats that come from the RAM.
// A beat that is not taken at once moves to a spare register, so neither ready reaches any further.
module hca_frame_port
  import hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic clear_i,

    output logic                  empty_o,  // A frame may begin
    output logic                  free_o,  // A beat may be read
    output logic                  stalled_o,  // By the MAC
    input  logic                  begins_i,
    input  logic                  loopback_i,  // With begins_i, as is the ICRC
    input  logic [31:0]           icrc_i,
    input  logic                  reads_i,
    input  logic                  last_i,
    input  span_t                 remaining_i,  // Bytes of the frame, from this beat on
    input  logic [DATA_WIDTH-1:0] beat_i,  // A cycle after reads_i

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    wire_valid_o,
    input  logic                    wire_ready_i,
    output logic                    loop_valid_o,
    input  logic                    loop_ready_i
);
  localparam int BYTES = DATA_WIDTH / 8;

  logic [DATA_WIDTH-1:0] spare_data_q;
  logic [BYTES-1:0] keep_q, spare_keep_q;
  logic [BYTES/2-1:0] icrc_halves_q;
  logic [31:0] icrc_q;
  logic valid_q, last_q, spare_q, spare_last_q, loopback_q, ready;

  assign empty_o      = !valid_q && !spare_q;
  assign free_o       = !spare_q;
  assign stalled_o    = spare_q && !loopback_q;
  assign wire_valid_o = !empty_o && !loopback_q;
  assign loop_valid_o = !empty_o && loopback_q;
  assign ready        = loopback_q ? loop_ready_i : wire_ready_i;
  assign keep_o       = spare_q ? spare_keep_q : keep_q;
  assign last_o       = spare_q ? spare_last_q : last_q;

  // The ICRC's first half always lands in an odd 16-bit lane.
  always_comb begin
    data_o = beat_i;
    if (spare_q) data_o = spare_data_q;
    else if (icrc_halves_q != '0) begin
      for (int i = 0; i < BYTES / 2; i++) if (icrc_halves_q[i]) data_o[16*i+:16] = icrc_q[16*(1-i%2)+:16];
    end
  end

  always_ff @(posedge clk_i) begin
    valid_q <= (reads_i || (valid_q && spare_q)) && !clear_i;
    spare_q <= !empty_o && !ready && !clear_i;
    if (begins_i) begin
      loopback_q <= loopback_i;
      icrc_q     <= icrc_i;
    end
    if (reads_i) begin
      last_q        <= last_i;
      keep_q        <= ~({BYTES{1'b1}} << remaining_i);
      icrc_halves_q <= (BYTES / 2)'((BYTES / 2 + 2)'(2'b11) << remaining_i[12:1] >> 2);
    end
    if (valid_q && !spare_q) begin
      spare_data_q <= data_o;
      spare_keep_q <= keep_q;
      spare_last_q <= last_q;
    end
  end

  // ---- Promises

  hca_stream_check #(logic [BYTES:0]) u_beat_check (
      .clk_i, .rst_i(clear_i), .data_i({last_o, keep_o}), .valid_i(!empty_o), .ready_i(ready)
  );

  always_ff @(posedge clk_i) begin
    if (reads_i) assert (clear_i || (begins_i ? empty_o : free_o)) else $error("a beat was read that had nowhere to go");
  end
endmodule
