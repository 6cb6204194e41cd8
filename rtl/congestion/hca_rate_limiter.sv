// A token bucket for each QP that software or DCQCN has limited. A packet is charged once it is made, and a QP that is in
// debt is closed until that is repaid. So is one whose frames have been evicted, until its pause ends. Any other QP is
// not looked at.
//
// One operation runs at a time, on a QP's state from RAM. The limited QPs stand in a list, and a round of visits fills
// their buckets and runs their timers: in every tick, or in every 32nd while none of them can need it sooner.
module hca_rate_limiter
  import hca_layout_pkg::*, hca_pkg::*, hca_congestion_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t     control_i,
    input  logic         control_valid_i,
    output logic         control_ready_o,
    output rate_report_t report_o,

    input moment_t         now_i,
    input dcqcn_t          dcqcn_i,
    input dcqcn_decrease_t decrease_i,
    input dcqcn_increase_t increase_i,

    input  rate_limit_t limit_i,
    input  logic        limit_valid_i,
    output logic        limit_ready_o,

    // Pulses. Those that come faster than they can be acted on are lost, and their cause will bring more.
    input number_t    cnp_qpn_i,
    input logic       cnp_valid_i,
    input eviction_t  eviction_i,
    input logic [7:0] overdue_i,

    input  charge_t charge_i,
    input  logic    charge_valid_i,
    output logic    charge_ready_o,  // Once its effect is stored

    // A QP's new state, as a pulse; and if `closed` has changed, for the scheduler and the replier
    output logic    stores_o,
    output pace_t   pace_o,
    output number_t qpn_o,
    output gate_t   gate_o,
    output logic    gate_valid_o,
    input  logic    gate_ready_i,
    output logic    wake_valid_o,
    input  logic    wake_ready_i,

    output logic armed_o,  // A round will be due
    output logic hurries_o,  // In the next tick
    output logic active_o
);
  localparam int BITS = $clog2(NUM_QPS);
  typedef logic [BITS-1:0] slot_t;

  typedef enum logic [2:0] {NOTHING, COMMAND, LIMIT, CNP, EVICTION, PACKET, VISIT} source_e;
  typedef enum logic [3:0] {
    IDLE, LOAD, CHARGE, AGE, JUDGE, GRANT, AIM, CLAMP, RAISE, RESTART, NOTIFY, CUT, FLOOR, STORE
  } step_e;

  source_e source, source_q;
  step_e step_q, step_d;
  flow_t stored, flow_q, written;
  alert_t alert;
  number_t qpn;
  logic [7:0] overdue_q;
  logic [2:0] evicted_class_q;
  slot_t listed_slot;
  moment_t began_q;
  logic [BITS:0] listed_q, left_q;  // QPs in the list; those that this round has yet to visit
  logic alert_room, alert_valid, was_shelved_q, listed_valid, connected, concerns, round_due, begins, picks, lists, unused_room, unused;

  // ---- Picking an operation. Visits alternate with the others, so that neither kind starves.

  assign concerns  = control_i.opcode inside {COMMAND_RESET_QP, COMMAND_QUERY_QP};
  assign armed_o   = listed_q != '0;
  assign round_due = armed_o && (hurries_o ? now_i != began_q : now_i >> LOG_LONG_REST != began_q >> LOG_LONG_REST);
  assign begins    = round_due && left_q == '0 && step_q == IDLE;
  assign picks     = step_q == IDLE && source != NOTHING;
  assign stores_o  = step_q == STORE && !gate_valid_o && !wake_valid_o;
  assign active_o  = step_q != IDLE || picks || round_due || left_q != '0 || gate_valid_o || wake_valid_o;
  assign unused    = ^{control_i, dcqcn_i, decrease_i, limit_i, charge_i};

  assign control_ready_o = control_valid_i && (!concerns || (stores_o && source_q == COMMAND));
  assign limit_ready_o   = stores_o && source_q == LIMIT;
  assign charge_ready_o  = stores_o && source_q == PACKET;

  always_comb begin
    {source, qpn} = {left_q != '0 && listed_valid ? VISIT : NOTHING, number_t'({1'b1, listed_slot})};
    if (source == NOTHING || source_q == VISIT) begin
      if (limit_valid_i) {source, qpn} = {LIMIT, limit_i.qpn};
      else if (control_valid_i && concerns) {source, qpn} = {COMMAND, control_i.number};
      else if (alert_valid && !(charge_valid_i && source_q inside {CNP, EVICTION})) {source, qpn} = {alert.is_cnp ? CNP : EVICTION, alert.qpn};
      else if (charge_valid_i) {source, qpn} = {PACKET, charge_i.qpn};
    end
  end

  hca_fifo #(.data_t(alert_t), .DEPTH(16)) u_alerts (
      .clk_i, .rst_i,
      .data_i(alert_t'{is_cnp: cnp_valid_i, priority_class: eviction_i.priority_class, qpn: cnp_valid_i ? cnp_qpn_i : eviction_i.qpn}),
      .valid_i((cnp_valid_i || eviction_i.valid) && alert_room), .ready_o(alert_room),
      .data_o(alert), .valid_o(alert_valid), .ready_i(picks && source inside {CNP, EVICTION})
  );

  hca_deep_fifo #(.data_t(slot_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_list (
      .clk_i, .rst_i, .data_i(slot_t'(qpn_o)), .valid_i(lists), .ready_o(unused_room),
      .data_o(listed_slot), .valid_o(listed_valid), .ready_i(picks && source == VISIT)
  );

  hca_ram #(.data_t(flow_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_flows (
      .clk_i, .write_i(stores_o || control_i.wipe), .write_address_i(control_i.wipe ? control_i.number : qpn_o), .write_data_i(written),
      .read_i(picks), .read_address_i(qpn), .read_data_o(stored)
  );

  hca_flags #(.DEPTH(NUM_QPS)) u_connected (
      .clk_i, .write_i(control_i.store_qp), .write_number_i(control_i.number),
      .write_data_i(is_connected(control_i.given.state, control_i.given.service)), .number_i(qpn_o), .data_o(connected)
  );

  // ---- Its steps. Both products, of rate and time and of rate and alpha, take a cycle for each bit of `factor_q`.

  credit_t amount_q;  // A cost, a burst, what fills the bucket, or the next term of a product
  rate_t ceiling_q, more_q;
  logic [9:0] factor_q;
  logic decay_due_q, timer_due_q, bytes_due_q, limited;

  always_comb begin
    step_d = step_q;
    unique case (step_q)
      IDLE: if (picks) step_d = LOAD;
      LOAD: step_d = source_q == PACKET ? CHARGE : source_q inside {COMMAND, EVICTION} || (source_q == CNP && !connected) ? STORE : AGE;
      AGE: step_d = source_q == VISIT ? JUDGE : RESTART;
      JUDGE: step_d = GRANT;
      GRANT: if (factor_q[9:1] == '0) step_d = timer_due_q || bytes_due_q ? AIM : STORE;
      RESTART: step_d = source_q == CNP ? NOTIFY : CLAMP;
      NOTIFY: step_d = CUT;
      CUT: if (factor_q[8:0] == '0) step_d = FLOOR;
      AIM, FLOOR: step_d = CLAMP;
      CLAMP: step_d = source_q == VISIT ? RAISE : STORE;
      CHARGE, RAISE: step_d = STORE;
      STORE: if (stores_o) step_d = IDLE;
      default: step_d = IDLE;
    endcase
  end

  function automatic flow_t loaded(flow_t flow);
    if (source_q == LIMIT) {flow.limit, flow.burst} = {limit_i.rate, 16'(amount_q >> LOG_BURST_UNIT)};
    if (source_q == COMMAND && control_i.opcode == COMMAND_RESET_QP) {flow.limit, flow.burst, flow.reduced, flow.shelved} = '0;
    if (source_q == EVICTION) {flow.shelved, flow.priority_class} = {1'b1, evicted_class_q};
    flow.shelved = flow.shelved && overdue_i[flow.priority_class];
    return flow;
  endfunction

  function automatic flow_t stepped(flow_t flow);
    unique case (step_q)
      LOAD: flow = loaded(stored);
      CHARGE: flow = charged(roused(flow, now_i), amount_q, charge_i.length);
      AGE: if (source_q == VISIT) flow.filled_at = now_i;
      JUDGE: begin
        flow.full = !in_debt(flow.credit) && flow.credit >= amount_q;
        if (decay_due_q) flow = decayed(flow, decrease_i.log_gain, now_i);
      end
      GRANT: if (factor_q[0] && !flow.full) flow.credit = flow.credit + amount_q;
      AIM: flow = aimed(flow, more_q, timer_due_q, increase_i.fast_rounds, now_i);
      CLAMP: flow = clamped(flow, ceiling_q);
      RAISE: flow = raised(flow, ceiling_q, decrease_i.idle_rounds);
      RESTART: flow = restarted(roused(flow, now_i), ceiling_q, decrease_i.first_alpha);
      NOTIFY: flow = notified(flow, decrease_i.log_gain, now_i);
      CUT: if (factor_q[9]) flow.rate = flow.rate - rate_t'(amount_q);
      FLOOR: if (flow.rate < rate_of(decrease_i.min_mbps)) flow.rate = rate_of(decrease_i.min_mbps);
      default: ;
    endcase
    return flow;
  endfunction

  always_ff @(posedge clk_i) begin
    step_q <= rst_i ? IDLE : step_d;
    if (rst_i) source_q <= NOTHING;
    else if (picks) source_q <= source;

    if (picks) begin
      qpn_o           <= qpn;
      evicted_class_q <= alert.priority_class;
      amount_q        <= credit_of(limit_i.burst);
    end else if (step_q != IDLE) begin
      flow_q <= stepped(flow_q);
      unique case (step_q)
        LOAD: begin
          amount_q      <= credit_of(20'(charge_i.length));
          was_shelved_q <= stored.shelved;
        end
        // A bucket holds what comes in while a QP that has opened fetches its WQE again.
        AGE: begin
          automatic moment_t elapsed = now_i - flow_q.filled_at;
          automatic rate_t line = rate_of(dcqcn_i.line_mbps);
          amount_q    <= credit_t'({flow_q.rate, 1'b0}) + (credit_t'(flow_q.burst) << LOG_BURST_UNIT);
          factor_q    <= elapsed[15:7] != '0 ? 10'd127 : 10'(elapsed[6:0]);
          ceiling_q   <= flow_q.limit != '0 && flow_q.limit < line ? flow_q.limit : line;
          more_q      <= increase(flow_q.timer_rounds, flow_q.byte_rounds, increase_i);
          decay_due_q <= flow_q.reduced && moment_t'(now_i - flow_q.decayed_at) >= moment_t'(decrease_i.alpha_ticks);
          timer_due_q <= flow_q.reduced && moment_t'(now_i - flow_q.raised_at) >= moment_t'(increase_i.ticks);
          bytes_due_q <= flow_q.reduced && flow_q.bytes[26:10] >= 17'(increase_i.kib);
        end
        JUDGE: amount_q <= credit_t'(flow_q.rate);
        GRANT: {amount_q, factor_q} <= {amount_q << 1, factor_q >> 1};
        NOTIFY: {amount_q, factor_q} <= {credit_t'(flow_q.rate) >> 2, flow_q.alpha[15:6]};
        CUT: {amount_q, factor_q} <= {amount_q >> 1, factor_q << 1};
        default: ;
      endcase
    end
    if (rst_i) flow_q <= '0;  // For the wipe
  end

  // ---- Storing. Only a visit takes a QP off the list: one that DCQCN has let go of, and whose bucket needs no filling.

  logic wanted;

  assign limited = flow_q.reduced || flow_q.limit != '0;
  assign wanted  = flow_q.shelved || flow_q.reduced || (limited && !flow_q.full);
  assign lists   = stores_o && wanted && (source_q == VISIT || !flow_q.listed);
  assign pace_o  = '{limited: limited, closed: flow_q.shelved || (limited && in_debt(flow_q.credit)), shelved: flow_q.shelved, waits: 1'b0};

  always_comb begin
    written        = flow_q;
    written.listed = wanted || (flow_q.listed && source_q != VISIT);
    written.closed = pace_o.closed;
    if (!limited) written.credit = '0;
  end

  always_ff @(posedge clk_i) begin
    if (active_o) begin
      listed_q     <= listed_q + (BITS + 1)'(lists) - (BITS + 1)'(picks && source == VISIT);
      left_q       <= begins ? listed_q : left_q - (BITS + 1)'(picks && source == VISIT);
      gate_valid_o <= stores_o ? pace_o.closed != flow_q.closed : gate_valid_o && !gate_ready_i;
      wake_valid_o <= stores_o ? (!pace_o.closed && flow_q.closed) || (was_shelved_q && !flow_q.shelved) : wake_valid_o && !wake_ready_i;
      if (begins) {began_q, hurries_o} <= {now_i, 1'b0};
      if (stores_o) begin
        automatic logic deep_in_debt = in_debt(flow_q.credit + (credit_t'(flow_q.rate) << LOG_LONG_REST));
        gate_o <= '{closed: pace_o.closed, qpn: qpn_o};
        if (limited && !flow_q.full && (flow_q.reduced || !deep_in_debt)) hurries_o <= 1'b1;
        if (source_q == COMMAND) report_o <= !limited ? '0 : '{rate: flow_q.rate, target: flow_q.target, alpha: flow_q.alpha};
      end
    end
    overdue_q <= overdue_i;
    if ((overdue_q & ~overdue_i) != '0) hurries_o <= 1'b1;
    if (rst_i) {listed_q, left_q, gate_valid_o, wake_valid_o, began_q, hurries_o, report_o} <= '0;
  end

  // ---- Promises

  hca_stream_check #(gate_t) u_gate_check (.clk_i, .rst_i, .data_i(gate_o), .valid_i(gate_valid_o), .ready_i(gate_ready_i));
  hca_stream_check #(gate_t) u_wake_check (.clk_i, .rst_i, .data_i(gate_o), .valid_i(wake_valid_o), .ready_i(wake_ready_i));
  hca_turn_check u_turn_check (
      .clk_i, .rst_i, .serves_i(picks), .served_i(int'(source == VISIT)),
      .waiting_i({left_q != '0 && listed_valid, limit_valid_i || (control_valid_i && concerns) || alert_valid || charge_valid_i})
  );
  hca_rate_check u_rate_check (
      .begins_i(step_q == LOAD), .ends_i(stores_o), .visits_i(source_q == VISIT), .cuts_i(source_q == CNP && connected),
      .charges_i(source_q == PACKET), .limits_i(source_q == LIMIT), .resets_i(source_q == COMMAND && control_i.opcode == COMMAND_RESET_QP),
      .length_i(int'(charge_i.length)), .old_i(stored), .new_i(written), .hurries_i(hurries_o), .*
  );

  always_ff @(posedge clk_i) begin
    if (stores_o && !rst_i) begin
      assert (!pace_o.closed || written.listed) else $error("a QP was closed that no visit will open");
      assert (!lists || int'(listed_q) < NUM_QPS) else $error("a QP stands in the list twice");
    end
    if (picks && !rst_i) begin
      assert (left_q <= listed_q && (listed_q != '0 || !listed_valid)) else $error("the list is miscounted");
      assert (source != COMMAND || !limit_valid_i) else $error("a command overtook a new limit");
      assert (!(source inside {CNP, EVICTION, PACKET}) || !(limit_valid_i || (control_valid_i && concerns))) else $error("traffic kept software waiting");
    end
    if (begins) assert (rst_i || now_i != began_q) else $error("two rounds began in one tick");
  end
endmodule
