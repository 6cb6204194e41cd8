// One timer for each QP. Nothing counts down: a register holds a time before which no deadline lies, and when that
// time comes a scan names the QPs that are due and finds the next such time.
//
// Setting, asking and scanning share one pipeline of four cycles, which never waits. The scan takes the free turns.
module hca_timers
  import hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input logic    wipe_i,
    input number_t wipe_qpn_i,
    input ticks_t  now_i,

    input number_t qpn_i,  // To set or to ask about

    // At most every second cycle. A timer that runs already keeps its deadline, unless it restarts.
    input logic       set_i,
    input logic       runs_i,
    input logic       restarts_i,
    input logic       rnr_i,
    input logic [4:0] code_i,  // An RNR timer code, or else an ACK timeout

    input  logic ask_i,
    output logic answered_o,  // A pulse
    output logic expired_o,  // Until the next answer

    // A hint: the timer may have been set again since. One that is not taken is found by another scan.
    output number_t due_qpn_o,
    output logic    due_o,
    input  logic    due_taken_i,

    output ticks_t earliest_o,
    output logic   armed_o,  // Otherwise no timer runs, or a scan is still looking
    output logic   active_o
);
  localparam int BITS = $clog2(NUM_QPS);
  typedef logic [BITS-1:0] slot_t;
  typedef logic [33:0] duration_t;

  typedef struct packed {
    logic   running;
    ticks_t deadline;
  } timer_t;

  typedef enum logic [1:0] {NOTHING, SET, ASK, SCAN} action_e;

  // What is in the pipeline's second, third and fourth cycle
  action_e second_q, third_q, fourth_q;
  slot_t second_slot_q, third_slot_q, fourth_slot_q, highest_q, next_q;
  duration_t duration_q;
  timer_t fresh_q, stored, seen_q;
  ticks_t now_q;
  logic [BITS:0] running_q;
  logic runs_q, restarts_q, was_running, ran_q, passed_q, scanning_q, reached_q, scans, starts, watches, unused;

  // RNR timer codes run 10, 20, 30, 40, 60, 80, 120 us and so on, with 0 last. A tick is added for the one under way.
  function automatic duration_t duration_of(logic rnr, logic [4:0] code);
    logic [4:0] rank = code - 5'd2;
    if (!rnr) return (34'd4 << code) + 1'b1;
    if (code == 5'd1) return 34'd11;
    return ((rank[0] ? 34'd1875 : 34'd1250) << rank[4:1] >> 6) + 34'd2;
  endfunction

  assign scans      = scanning_q && !set_i && !ask_i;
  assign starts     = reached_q && armed_o && !scanning_q && second_q != SCAN && third_q != SCAN && fourth_q != SCAN;
  assign due_o      = fourth_q == SCAN && passed_q;
  assign due_qpn_o  = number_t'({1'b1, fourth_slot_q});
  assign watches    = seen_q.running && (fourth_q == SET || (fourth_q == SCAN && !(passed_q && due_taken_i)));
  assign active_o   = reached_q || scanning_q || second_q != NOTHING || third_q != NOTHING || fourth_q != NOTHING;
  assign unused     = ^qpn_i;

  hca_flags #(.DEPTH(NUM_QPS)) u_running (
      .clk_i, .write_i(third_q == SET || wipe_i), .write_number_i(wipe_i ? wipe_qpn_i : number_t'(third_slot_q)),
      .write_data_i(fresh_q.running), .number_i(number_t'(second_slot_q)), .data_o(was_running)
  );

  hca_state_ram #(.data_t(timer_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_deadlines (
      .clk_i, .write_i(third_q == SET || wipe_i), .write_address_i(wipe_i ? wipe_qpn_i : number_t'(third_slot_q)),
      .write_data_i(fresh_q), .read_i(ask_i || scans), .read_address_i(ask_i ? qpn_i : number_t'(next_q)), .read_data_o(stored)
  );

  always_ff @(posedge clk_i) begin
    now_q      <= now_i;
    second_q   <= rst_i ? NOTHING : set_i ? SET : ask_i ? ASK : scans ? SCAN : NOTHING;
    third_q    <= rst_i || (second_q == SET && runs_q == was_running && !restarts_q) ? NOTHING : second_q;
    fourth_q   <= rst_i ? NOTHING : third_q;
    answered_o <= fourth_q == ASK;

    if (set_i || ask_i || scans) second_slot_q <= scans ? next_q : slot_t'(qpn_i);
    if (set_i) begin
      runs_q     <= runs_i;
      restarts_q <= restarts_i;
      duration_q <= duration_of(rnr_i, code_i);
    end

    third_slot_q <= second_slot_q;
    ran_q        <= was_running;
    if (rst_i || second_q == SET) fresh_q <= '{running: runs_q && !rst_i, deadline: now_q + ticks_t'(duration_q)};

    if (third_q != NOTHING) begin
      fourth_slot_q <= third_slot_q;
      seen_q        <= third_q == SET ? fresh_q : stored;
      passed_q      <= stored.running && !tick_before(now_q, stored.deadline);
    end
    if (rst_i) begin
      running_q <= '0;
      highest_q <= '0;
    end else if (third_q == SET) begin
      running_q <= running_q + (BITS + 1)'(fresh_q.running) - (BITS + 1)'(ran_q);
      highest_q <= third_slot_q > highest_q ? third_slot_q : highest_q;
    end

    if (fourth_q == ASK) expired_o <= passed_q;
    if (watches && (!armed_o || tick_before(seen_q.deadline, earliest_o))) earliest_o <= seen_q.deadline;
    armed_o   <= !rst_i && running_q != '0 && !starts && (armed_o || watches);
    reached_q <= armed_o && !starts && !tick_before(now_q, earliest_o);

    scanning_q <= !rst_i && (starts || (scanning_q && !(scans && next_q == highest_q)));
    if (starts || scans) next_q <= starts ? '0 : next_q + 1'b1;
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (set_i) begin
      assert (rst_i || (!ask_i && second_q != SET)) else $error("timers were set or asked faster than they can follow");
      assert (rst_i || int'(running_q) <= NUM_QPS) else $error("more timers run than there are");
    end
    if (!rst_i) begin
      timers_full: cover (running_q == (BITS + 1)'(NUM_QPS));
      timers_empty: cover (running_q == '0 && armed_o);
    end
    if (third_q == SET && ran_q) assert (rst_i || running_q != '0) else $error("a timer runs that is not counted");
    if (scans) assert (rst_i || next_q <= highest_q) else $error("a scan ran past the last timer");
    if (starts) assert (rst_i || signed'(ticks_t'($past(now_q) - $past(earliest_o))) >= 0) else $error("a scan began before any timer could be due");
    if (wipe_i) assert (rst_i || highest_q == '0) else $error("a scan would look at timers that were never set");
  end
endmodule
