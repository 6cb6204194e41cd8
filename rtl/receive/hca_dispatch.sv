// Hands each frame to the responder or the completer, one at a time, and merges their jobs. A frame is not offered
// while the other still holds a job, so jobs free the receive buffer in the order of its frames.
module hca_dispatch
  import hca_layout_pkg::*, hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  frame_t frame_i,
    input  logic   frame_valid_i,
    output logic   frame_ready_o,

    // Index 0 is the responder, 1 the completer.
    output logic [1:0] offered_o,
    input  logic [1:0] finished_i,
    input  job_t       responder_job_i,
    input  job_t       completer_job_i,
    input  logic [1:0] jobs_valid_i,
    output logic [1:0] jobs_ready_o,

    output job_t job_o,
    output logic job_valid_o,
    input  logic job_ready_i
);
  logic is_response, choice, unused;

  assign is_response   = frame_i.traits.response && frame_i.opcode.transport == 3'(SERVICE_RC);
  assign offered_o[0]  = frame_valid_i && !is_response && (!jobs_valid_i[1] || jobs_ready_o[1]);
  assign offered_o[1]  = frame_valid_i && is_response && (!jobs_valid_i[0] || jobs_ready_o[0]);
  assign frame_ready_o = finished_i != '0;
  assign unused        = ^frame_i;

  assign job_o        = choice ? completer_job_i : responder_job_i;
  assign job_valid_o  = jobs_valid_i != '0;
  assign jobs_ready_o = 2'(job_ready_i) << choice;

  hca_arbiter #(.COUNT(2)) u_arbiter (
      .clk_i, .rst_i, .requests_i(jobs_valid_i), .choice_o(choice), .take_i(job_valid_o && job_ready_i)
  );

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (frame_ready_o) begin
      assert (rst_i || (frame_valid_i && finished_i == 2'b01 << is_response))
      else $error("a stage finished a frame that was not its own");
    end
  end
endmodule
