// Hands each frame to the responder or the completer, and merges their jobs. Both may hold frames at once, but they
// take turns at making jobs for them, so that jobs, and the freeing of the receive buffer, keep the order of the wire.
//
// A SEND with Invalidate can wait for the transmit side, and that waits for the completer. So no frame follows it here
// until it has finished, or the completer might be holding that one and waiting for its turn.
module hca_dispatch
  import hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,

    // Index 0 is the responder, 1 the completer.
    output frame_t     frame_o,
    output logic [1:0] frames_valid_o,
    input  logic [1:0] frames_ready_i,
    output logic [1:0] turns_o,
    input  logic [1:0] finished_i,  // The cycle after a frame's last step
    input  job_t       responder_job_i,
    input  job_t       completer_job_i,
    input  logic [1:0] jobs_valid_i,
    output logic [1:0] jobs_ready_o,

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_ready_i,

    output logic active_o
);
  localparam int MOST = 6;  // Frames in the two stages: each reads for one, works on one, and may just have finished one

  logic [MOST-1:0] owners_q;  // Oldest lowest
  logic [$clog2(MOST+1)-1:0] held_q;
  logic is_response, takes, hands_over, finishes, invalidates_q, empty, choice;

  assign is_response   = for_requester(frame_i);
  assign frame_ready_o = frames_valid_o == '0 && !invalidates_q;
  assign takes         = frame_valid_i && frame_ready_o;
  assign empty         = frames_valid_o == '0 && held_q == '0;
  assign hands_over    = (frames_valid_o & frames_ready_i) != '0;
  assign finishes      = finished_i != '0;
  assign turns_o       = {owners_q[0] && !jobs_valid_i[0], !owners_q[0] && !jobs_valid_i[1]};
  assign active_o      = takes || (invalidates_q && empty);

  always_ff @(posedge clk_i) begin
    if (takes) frame_o <= frame_i;
    invalidates_q <= !rst_i && (takes ? frame_i.traits.ieth : invalidates_q && !empty);
    if (rst_i || hands_over) frames_valid_o <= '0;
    else if (takes) frames_valid_o <= 2'b01 << is_response;

    if (rst_i) held_q <= '0;
    else if (hands_over || finishes) begin
      automatic logic [MOST-1:0] owners = owners_q;
      for (int i = 0; i < MOST; i++) if (int'(held_q) == i) owners[i] = frames_valid_o[1];
      owners_q <= owners >> finishes;
      held_q   <= held_q + $bits(held_q)'(hands_over) - $bits(held_q)'(finishes);
    end
  end

  assign job_o        = choice ? completer_job_i : responder_job_i;
  assign job_valid_o  = jobs_valid_i != '0;
  assign jobs_ready_o = 2'(job_ready_i) << choice;

  hca_arbiter #(.COUNT(2)) u_arbiter (
      .clk_i, .rst_i, .requests_i(jobs_valid_i), .choice_o(choice), .take_i(job_valid_o && job_ready_i)
  );

  // ---- Promises

  hca_stream_check #(frame_t) u_frame_check (.clk_i, .rst_i, .data_i(frame_o), .valid_i(frames_valid_o != '0), .ready_i(hands_over));
  hca_turn_check u_turn_check (.clk_i, .rst_i, .serves_i(job_valid_o && job_ready_i), .served_i(int'(choice)), .waiting_i(jobs_valid_i));

  always_ff @(posedge clk_i) begin
    if (hands_over) assert (rst_i || int'(held_q) < MOST) else $error("more frames are held than can be kept in order");
    if (finishes) assert (rst_i || (held_q != '0 && finished_i == 2'b01 << owners_q[0])) else $error("a frame finished out of turn");
  end
endmodule
