// Lets a send completion that waits for no memory go straight to the reporter, past the jobs of other queues. It does so
// only while its own send queue has no job on the long way, and the reporter takes it first, so a queue keeps its order.
//
// Two tables count the jobs of each send queue that have entered that way and left it. QPs share their entries, which
// costs only time.
module hca_bypass
  import hca_pkg::*;
#(
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic    enabled_i,
    input logic    wipe_i,
    input number_t wipe_number_i,

    // The completer's jobs, and those of them that take the long way
    input  number_t next_qpn_i,  // That of job_i, in the idle cycle that comes before each
    input  job_t    job_i,
    input  logic    job_valid_i,
    output logic    job_ready_o,
    output logic    job_valid_o,  // It is withdrawn if the job may pass after all
    input  logic    job_ready_i,

    // A send queue's job has reached the reporter by that way
    input logic    left_i,
    input number_t left_qpn_i,

    output finished_t finished_o,
    output logic      finished_valid_o,
    input  logic      finished_ready_i
);
  localparam int SLOTS = NUM_QPS < 64 ? NUM_QPS : 64;

  typedef logic [7:0] tally_t;  // More than list_fetch, scatter and the write fence hold

  tally_t entered_q[SLOTS], left_q[SLOTS];
  logic [$clog2(SLOTS)-1:0] slot, left_slot, wiped;
  logic clear_q, passes, has_room, enters, unused;

  assign slot        = $bits(slot)'(job_valid_i ? job_i.completion.qpn : next_qpn_i);
  assign left_slot   = $bits(slot)'(left_qpn_i);
  assign wiped       = $bits(slot)'(wipe_number_i);
  assign passes      = job_valid_i && job_i.may_pass && clear_q;
  assign job_valid_o = job_valid_i && !passes;
  assign job_ready_o = passes ? has_room : job_ready_i;
  assign enters      = job_valid_o && job_ready_i && job_i.completion.requester;
  assign unused      = ^{job_i, next_qpn_i, left_qpn_i, wipe_number_i};

  always_ff @(posedge clk_i) begin
    clear_q <= enabled_i && entered_q[slot] == left_q[slot];
    if (wipe_i || enters) entered_q[wipe_i ? wiped : slot] <= wipe_i ? '0 : entered_q[slot] + 1'b1;
    if (wipe_i || left_i) left_q[wipe_i ? wiped : left_slot] <= wipe_i ? '0 : left_q[left_slot] + 1'b1;
  end

  hca_fifo #(.data_t(finished_t), .DEPTH(32)) u_finished (
      .clk_i, .rst_i, .valid_i(passes && has_room), .ready_o(has_room),
      .data_i(finished_t'{
          completes: job_i.completion.completes, signaled: job_i.completion.signaled, slot_held: job_i.completion.slot_held,
          releases: job_i.completion.releases, index: job_i.completion.index, qpn: job_i.completion.qpn
      }),
      .data_o(finished_o), .valid_o(finished_valid_o), .ready_i(finished_ready_i)
  );

  // ---- Promises

  hca_stream_check #(finished_t) u_finished_check (.clk_i, .rst_i, .data_i(finished_o), .valid_i(finished_valid_o), .ready_i(finished_ready_i));
  hca_gap_check u_enabled_check (.clk_i, .rst_i, .first_i(!enabled_i), .then_i(passes));

  always_ff @(posedge clk_i) begin
    if (passes && !rst_i) begin
      assert (job_i.place == PLACE_NONE && !job_i.frees) else $error("a job with data has passed others");
      assert (entered_q[slot] == left_q[slot]) else $error("a job has passed one of its own queue");
    end
    if (left_i) assert (rst_i || entered_q[left_slot] != left_q[left_slot]) else $error("more of a send queue's jobs left than had entered");
  end
endmodule
