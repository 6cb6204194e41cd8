// Pause frames, of 802.1Qbb or of 802.3 Annex 31B. It says which priorities the peer has paused, and pauses the peer
// while the receive buffer is too full. All priorities share that buffer, so all that are lossless stop together.
module hca_flow_control
  import hca_layout_pkg::*, hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,
    input logic stop_i,  // A soft reset is coming, so no frame begins

    input flow_control_t settings_i,
    input logic [7:0]    now_i,  // In units of 64 ns

    input  pause_t pause_i,
    output logic   takes_pause_o,  // It is of the kind that is switched on
    output holds_t holds_o,

    input  fill_t fill_i,
    input  logic  awaits_transmit_i,  // The buffer cannot drain until a frame has left
    output logic  crowded_o,  // The peer is to stop
    output logic  pause_valid_o,
    input  logic  pause_ready_i,

    output counts_t counts_o,
    output logic    armed_o,  // It must be clocked in the next tick
    output logic    active_o
);
  localparam logic [15:0] RENEWAL = 16'h8000;  // Half of the pause that is sent

  logic [7:0] obeyed, paused, overdue_q;
  logic [7:0] standing_q;  // Paused ever since the count of ticks began
  logic [6:0] waited_q;
  logic endless, enabled, obeys, sends, stopped_q, pause_stands, timers_active, tick_q;

  assign enabled       = settings_i.plain || settings_i.priorities != '0;
  assign endless       = paused == '1 || (paused != '0 && settings_i.patience == '0);  // No frame will be evicted
  assign takes_pause_o = enabled && pause_i.plain == settings_i.plain;
  assign obeys         = pause_i.valid && takes_pause_o;
  assign obeyed        = !obeys ? '0 : settings_i.plain ? '1 : pause_i.classes & settings_i.priorities;
  assign pause_valid_o = enabled && !rst_i && !stop_i && (crowded_o ? !pause_stands : stopped_q);
  assign sends         = pause_valid_o && pause_ready_i;
  assign counts_o      = (obeys ? count(COUNTER_RX_PAUSES) : '0) | (sends ? count(COUNTER_TX_PAUSES) : '0);
  assign armed_o       = paused != '0 || pause_stands;
  assign active_o      = timers_active || obeys || pause_valid_o;
  assign holds_o       = '{paused: paused, overdue: overdue_q};

  hca_pause_timers #(.COUNT(9)) u_timers (
      .clk_i, .rst_i(rst_i || !enabled), .now_i, .speed_i(settings_i.speed), .sets_i({sends, obeyed}),
      .quanta_i({crowded_o ? RENEWAL : 16'd0, pause_i.quanta}), .running_o({pause_stands, paused}), .active_o(timers_active)
  );

  // Two adapters whose buffers each wait for the other's pause to end must not keep each other paused.
  always_ff @(posedge clk_i) begin
    if (rst_i || !enabled) {crowded_o, stopped_q} <= '0;
    else begin
      crowded_o <= 16'(fill_i) > (crowded_o ? settings_i.resume_at : settings_i.pause_above) && !(awaits_transmit_i && endless);
      if (sends) stopped_q <= crowded_o;
    end
  end

  // One count serves all priorities, so a pause that begins during another's may wait twice as long to be overdue.
  always_ff @(posedge clk_i) begin
    if (paused == '0 || endless) {overdue_q, standing_q} <= '0;
    else begin
      automatic logic expires = waited_q == settings_i.patience;
      automatic logic restarts = expires || standing_q == '0;
      tick_q     <= now_i[4];
      waited_q   <= restarts ? '0 : waited_q + 7'(now_i[4] != tick_q);
      standing_q <= paused & (restarts ? ~overdue_q : standing_q);
      overdue_q  <= paused & (overdue_q | (expires ? standing_q : '0));
    end
  end

  // ---- Promises

  hca_wait_check u_overdue_check (.clk_i, .rst_i, .waits_i(overdue_q != '0 && (paused == '1 || paused == '0)));
  hca_wait_check u_resume_check (.clk_i, .rst_i, .waits_i(crowded_o && 16'(fill_i) <= settings_i.resume_at && 16'(fill_i) <= settings_i.pause_above));
  hca_gap_check u_pause_check (.clk_i, .rst_i, .first_i(enabled && !crowded_o && 16'(fill_i) <= settings_i.pause_above), .then_i(crowded_o));
  hca_gap_check u_obey_check (.clk_i, .rst_i, .first_i(enabled && paused == '0 && !pause_i.valid), .then_i(paused != '0));
  hca_patience_check u_patience_check (
      .clk_i, .rst_i, .tick_i(now_i[4]), .patience_i(settings_i.patience), .paused_i(paused), .overdue_i(overdue_q)
  );
endmodule
