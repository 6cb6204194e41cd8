// One timer for each QP. Nothing counts down: a register holds a time before which no deadline lies, and when that
// time comes a scan names the QPs that are due and finds the next such time.
module hca_timers
  import hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t control_i,
    input ticks_t   now_i,

    input logic        set_i,  // Of the timer last asked about
    input number_t     set_qpn_i,
    input logic        set_running_i,
    input logic [33:0] set_ticks_i,

    // Answered in the next cycle
    input  logic    ask_i,
    input  number_t ask_qpn_i,
    output logic    running_o,
    output logic    expired_o,

    // A hint: the timer may have been set again since
    output number_t due_qpn_o,
    output logic    due_valid_o,
    input  logic    due_ready_i,

    output ticks_t earliest_o,
    output logic   armed_o,  // Otherwise no timer runs, or a scan is still looking
    output logic   active_o
);
  localparam int BITS = $clog2(NUM_QPS);

  typedef struct packed {
    logic   running;
    ticks_t deadline;
  } timer_t;

  timer_t timer, asked, scanned;
  ticks_t fresh_q;
  number_t number;
  logic [BITS-1:0] highest_q, next_q, slot_q;
  logic [BITS:0] running_q;
  logic scanning_q, scanned_q, fresh_valid_q, steps, starts, unused;

  assign timer  = '{running: set_running_i && !control_i.wipe, deadline: now_i + ticks_t'(set_ticks_i)};
  assign number = control_i.wipe ? control_i.number : set_qpn_i;
  assign unused = ^control_i;

  assign running_o   = asked.running;
  assign expired_o   = asked.running && !tick_before(now_i, asked.deadline);
  assign due_qpn_o   = number_t'({1'b1, slot_q});
  assign due_valid_o = scanned_q && scanned.running && !tick_before(now_i, scanned.deadline);
  assign steps       = !fresh_valid_q && (!due_valid_o || due_ready_i);
  assign starts      = !scanning_q && !scanned_q && armed_o && !tick_before(now_i, earliest_o);
  assign active_o    = starts || scanning_q || scanned_q;

  hca_ram #(.data_t(timer_t), .DEPTH(NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_asked (
      .clk_i, .write_i(set_i || control_i.wipe), .write_address_i(number), .write_data_i(timer),
      .read_i(ask_i), .read_address_i(ask_qpn_i), .read_data_o(asked)
  );

  hca_ram #(.data_t(timer_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_scanned (
      .clk_i, .write_i(set_i || control_i.wipe), .write_address_i(number), .write_data_i(timer),
      .read_i(scanning_q && steps), .read_address_i(number_t'(next_q)), .read_data_o(scanned)
  );

  task automatic watch(ticks_t deadline);
    if (!armed_o || tick_before(deadline, earliest_o)) earliest_o <= deadline;
    armed_o <= 1'b1;
  endtask

  always_ff @(posedge clk_i) begin
    fresh_valid_q <= set_i && set_running_i;
    if (set_i) begin
      fresh_q   <= timer.deadline;
      running_q <= running_q + (BITS + 1)'(set_running_i) - (BITS + 1)'(asked.running);
      if (set_qpn_i[BITS-1:0] > highest_q) highest_q <= set_qpn_i[BITS-1:0];
    end

    if (fresh_valid_q) watch(fresh_q);
    else if (starts) begin
      armed_o    <= 1'b0;
      next_q     <= '0;
      scanning_q <= 1'b1;
    end else if (steps) begin
      if (scanned_q && scanned.running && !due_valid_o) watch(scanned.deadline);
      scanned_q <= scanning_q;
      if (scanning_q) begin
        slot_q     <= next_q;
        next_q     <= next_q + 1'b1;
        scanning_q <= next_q != highest_q;
      end
    end

    if (running_q == '0 || rst_i) armed_o <= 1'b0;
    if (rst_i) begin
      running_q     <= '0;
      highest_q     <= '0;
      scanning_q    <= 1'b0;
      scanned_q     <= 1'b0;
      fresh_valid_q <= 1'b0;
    end else begin
      timers_full: cover (running_q == (BITS + 1)'(NUM_QPS));
      timers_empty: cover (running_q == '0 && armed_o);
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (set_i) assert (rst_i || int'(running_q) <= NUM_QPS) else $error("more timers run than there are");
  end
endmodule
