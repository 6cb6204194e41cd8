// Tells the outside when the adapter could as well not be clocked. Each stage says when it moves; nothing takes
// longer than QUIET cycles to get from one stage to the next.
module hca_idle
  import hca_pkg::*;
#(
    parameter int SOURCES = 1
) (
    input logic clk_i,
    input logic rst_i,

    input logic [SOURCES-1:0] active_i,

    input ticks_t earliest_i,
    input logic   armed_i,  // There is such a time
    input ticks_t time_offset_i,

    output logic        idle_o,
    output logic [63:0] deadline_o
);
  localparam int QUIET = 5;

  logic [SOURCES-1:0] active_q;  // Each comes late in its cycle
  logic [2:0] quiet_q;

  assign idle_o     = active_q == '0 && quiet_q == 3'(QUIET - 1);
  assign deadline_o = armed_i ? {earliest_i - time_offset_i, 10'd0} : '1;

  always_ff @(posedge clk_i) begin
    active_q <= rst_i ? '1 : active_i;
    if (active_q != '0) quiet_q <= '0;
    else if (!idle_o) quiet_q <= quiet_q + 1'b1;
  end

  // ---- Promises

  hca_gap_check #(QUIET - 1) u_gap_check (.clk_i, .rst_i, .first_i(active_q != '0), .then_i(idle_o));
  hca_wait_check #(QUIET - 1) u_wait_check (.clk_i, .rst_i, .waits_i(active_q == '0 && !idle_o));
endmodule
