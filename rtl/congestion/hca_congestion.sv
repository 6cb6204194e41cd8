// Flow control, DCQCN and the rate limit. All is off after reset. Without CONGESTION only the wires that pass through remain.
module hca_congestion
  import hca_layout_pkg::*, hca_pkg::*, hca_congestion_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter bit CONGESTION = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,
    input logic power_on_i,
    input logic stop_i,

    input  control_t control_i,
    input  logic     control_valid_i,
    output logic     control_ready_o,

    input  logic [63:0] word_i,
    input  logic [2:0]  word_number_i,
    input  logic        word_valid_i,
    output logic        word_room_o,
    input  logic [2:0]  read_number_i,
    output logic [63:0] read_data_o,
    input  logic [47:0] mac_i,

    // The time before which the other stages need no clock, and the same with this one
    input  logic [63:0] now_i,
    input  ticks_t      earliest_i,
    input  logic        armed_i,
    output ticks_t      earliest_o,
    output logic        armed_o,

    // The receive stage
    input  heard_t heard_i,
    output logic   takes_cnps_o,
    input  pause_t pause_i,
    output logic   takes_pause_o,
    input  fill_t  fill_i,
    input  logic   awaits_transmit_i,
    output logic   crowded_o,

    // The scheduler and the segmenter, and what the latter offers to the gather stage
    output gate_t   gate_o,
    output logic    gate_valid_o,
    input  logic    gate_ready_i,
    input  number_t request_qpn_i,
    output pace_t   request_pace_o,
    input  packet_t request_i,
    input  logic    request_valid_i,
    input  logic    request_ready_i,

    // The replier, likewise. The QP to wake is gate_o's
    output logic    wake_valid_o,
    input  logic    wake_ready_i,
    input  number_t response_qpn_i,
    output pace_t   response_pace_o,
    input  packet_t response_i,
    input  logic    response_valid_i,
    input  logic    response_ready_i,

    // From the gather stage to the transmit stage
    input  packet_t    packet_i,
    input  logic       packet_valid_i,
    output logic       packet_ready_o,
    output packet_t    packet_o,
    output logic       packet_valid_o,
    input  logic       packet_ready_i,
    output marking_t   marking_o,
    output holds_t     holds_o,
    input  eviction_t  eviction_i,

    // From there to the MAC
    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] keep_i,
    input  logic                    last_i,
    input  logic                    valid_i,
    output logic                    ready_o,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,
    input  logic                    ready_i,

    output counts_t counts_o,
    output logic    active_o
);
  if (CONGESTION) begin : g_present
    flow_control_t flow_control;
    dcqcn_t dcqcn;
    dcqcn_decrease_t decrease_settings;
    dcqcn_increase_t increase_settings;
    rate_report_t report;
    rate_limit_t limit;
    charge_t charge;
    pace_t pace;
    number_t paced_qpn;
    counts_t pause_counts;
    ticks_t now, alarm_q;
    logic [2:0] active;
    logic limit_valid, limit_ready, charge_valid, charge_ready, stores, pause_valid, pause_ready, got_cnp, got_mark;
    logic pauses_armed, limiter_armed, hurries, armed_q, sooner_q, unused;

    assign now          = now_i[63:10];
    assign takes_cnps_o = dcqcn.react;
    assign marking_o    = '{ect: dcqcn.react, cnp_dscp: dcqcn.cnp_dscp, cnp_priority: dcqcn.cnp_priority};
    assign got_cnp      = heard_i.valid && heard_i.cnp && dcqcn.react;
    assign got_mark     = heard_i.valid && heard_i.marked && !heard_i.cnp && dcqcn.notify;
    assign counts_o     = pause_counts | (got_cnp ? count(COUNTER_RX_CNPS) : '0) | (got_mark ? count(COUNTER_RX_MARKED) : '0);
    assign active_o     = active != '0;
    assign unused       = ^{now_i, heard_i, request_i, response_i};

    hca_congestion_registers u_registers (
        .flow_control_o(flow_control), .dcqcn_o(dcqcn), .decrease_o(decrease_settings), .increase_o(increase_settings), .report_i(report),
        .limit_o(limit), .limit_valid_o(limit_valid), .limit_ready_i(limit_ready), .*
    );

    hca_flow_control u_flow_control (
        .settings_i(flow_control), .now_i(now_i[13:6]), .pause_valid_o(pause_valid), .pause_ready_i(pause_ready), .counts_o(pause_counts),
        .armed_o(pauses_armed), .active_o(active[0]), .*
    );

    hca_pause_port #(.DATA_WIDTH(DATA_WIDTH)) u_pause_port (
        .plain_i(flow_control.plain), .priorities_i(flow_control.priorities), .stops_i(crowded_o),
        .pause_valid_i(pause_valid), .pause_ready_o(pause_ready), .*
    );

    hca_notifier #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_notifier (
        .now_i(now), .interval_i(dcqcn.cnp_ticks), .marked_qpn_i(heard_i.qpn), .marked_valid_i(got_mark && heard_i.from_peer),
        .active_o(active[1]), .*
    );

    hca_meter #(.NUM_QPS(NUM_QPS)) u_meter (
        .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number), .stores_i(stores), .pace_i(pace), .qpn_i(paced_qpn),
        .request_i(charge_t'{is_request: 1'b1, length: request_i.length, qpn: request_i.done.qpn}),
        .request_offered_i(request_valid_i), .request_taken_i(request_valid_i && request_ready_i && !request_i.silent),
        .response_i(charge_t'{is_request: 1'b0, length: response_i.length, qpn: response_i.done.qpn}),
        .response_taken_i(response_valid_i && response_ready_i && !response_i.done.is_ack),
        .charge_o(charge), .charge_valid_o(charge_valid), .charge_ready_i(charge_ready), .*
    );

    hca_rate_limiter #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_limiter (
        .report_o(report), .now_i(moment_t'(now)), .dcqcn_i(dcqcn), .decrease_i(decrease_settings), .increase_i(increase_settings),
        .limit_i(limit), .limit_valid_i(limit_valid), .limit_ready_o(limit_ready),
        .overdue_i(holds_o.overdue), .cnp_qpn_i(heard_i.qpn), .cnp_valid_i(got_cnp && heard_i.from_peer),
        .charge_i(charge), .charge_valid_i(charge_valid), .charge_ready_o(charge_ready),
        .stores_o(stores), .pace_o(pace), .qpn_o(paced_qpn), .armed_o(limiter_armed), .hurries_o(hurries), .active_o(active[2]), .*
    );

    assign armed_o    = armed_i || armed_q;
    assign earliest_o = armed_q && sooner_q ? alarm_q : earliest_i;

    always_ff @(posedge clk_i) begin
      armed_q <= pauses_armed || limiter_armed;
      if (pauses_armed || limiter_armed) begin
        alarm_q  <= (pauses_armed || hurries ? now : now | ~(ticks_t'('1) << LOG_LONG_REST)) + 1'b1;
        sooner_q <= !armed_i || tick_before(alarm_q, earliest_i);
      end
    end

    // The earlier of the two times is told, once they have stood for a few cycles.
    hca_wait_check #(16) u_alarm_check (
        .clk_i, .rst_i,
        .waits_i(armed_q && (signed'(ticks_t'(earliest_o - alarm_q)) > 0 || (armed_i && signed'(ticks_t'(earliest_o - earliest_i)) > 0)))
    );
  end else begin : g_absent
    logic unused;

    assign unused = ^{
      clk_i, rst_i, power_on_i, stop_i, control_i, word_i, word_number_i, word_valid_i, read_number_i, mac_i, now_i, heard_i, pause_i, fill_i,
      gate_ready_i, request_qpn_i, request_i, request_valid_i, request_ready_i, wake_ready_i, response_qpn_i, response_i,
      response_valid_i, response_ready_i, eviction_i, awaits_transmit_i
    };
    assign {control_ready_o, word_room_o, earliest_o, armed_o} = {control_valid_i, 1'b1, earliest_i, armed_i};
    assign {read_data_o, takes_cnps_o, takes_pause_o, crowded_o, marking_o, holds_o} = '0;
    assign {gate_o, gate_valid_o, wake_valid_o, request_pace_o, response_pace_o} = '0;
    assign {counts_o, active_o} = '0;

    assign packet_o       = packet_i;
    assign packet_valid_o = packet_valid_i;
    assign packet_ready_o = packet_ready_i;
    assign data_o         = data_i;
    assign keep_o         = keep_i;
    assign last_o         = last_i;
    assign valid_o        = valid_i;
    assign ready_o        = ready_i;
  end
endmodule
