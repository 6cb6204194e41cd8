// Holds the pause timers to the time that has passed: what is left of each is its quanta less that time, and at most
// a few steps more. A timer is not judged once the speed has changed under it.
module hca_pause_check #(
    parameter int COUNT = 2
) (
    input logic clk_i,
    input logic rst_i,

    input logic [7:0]             now_i,
    input logic [15:0]            speed_i,
    input logic [COUNT-1:0]       sets_i,
    input logic [COUNT-1:0][15:0] quanta_i,

    input logic                   level_i,  // The timers have caught up with the time
    input logic [COUNT-1:0]       running_i,
    input logic [COUNT-1:0][15:0] left_i
);
  localparam longint QUANTUM = 256, LATE_STEPS = 24;  // With a slow clock, a timer that is set first waits for the others to catch up

  logic [COUNT-1:0][63:0] due_q;  // What is left of each, in 1/256 quantum, with a sign
  logic [COUNT-1:0] judged_q;
  logic [15:0] speed_q;
  logic [7:0] seen_q;

  always_ff @(posedge clk_i) begin
    if (sets_i != '0 || (judged_q != '0 && (level_i || now_i != seen_q))) begin
      automatic logic [7:0] steps = now_i - seen_q;
      for (int i = 0; i < COUNT; i++) begin
        automatic longint due = longint'(due_q[i]) - longint'(steps) * longint'(speed_q);
        automatic longint left = QUANTUM * longint'(left_i[i]);
        automatic logic judged = judged_q[i] && speed_i == speed_q && !rst_i;
        if (judged) begin
          assert (running_i[i] ? left + QUANTUM > due : due <= 0) else $error("pause timer %0d runs fast", i);
          assert (!running_i[i] || !level_i || left <= due + QUANTUM + LATE_STEPS * longint'(speed_q))
          else $error("pause timer %0d runs slow", i);
        end
        due_q[i]    <= sets_i[i] ? QUANTUM * longint'(quanta_i[i]) : due;
        judged_q[i] <= sets_i[i] ? quanta_i[i] != '0 : judged && running_i[i];
      end
      {seen_q, speed_q} <= {now_i, speed_i};
    end
    if (rst_i) judged_q <= '0;
  end
endmodule
