// Stands between the rate limiter and the two stages that make packets. It tells them at once how a QP stands, and
// queues a charge for each packet of a limited QP as that enters the gather stage. ACKs and NAKs are free.
//
// The segmenter waits for each charge, so a QP's requests never overdraw by more than one packet. The replier waits
// only for room here, and may overdraw by the few responses that it has queued.
module hca_meter
  import hca_pkg::*, hca_congestion_pkg::*;
#(
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic    wipe_i,
    input number_t wipe_qpn_i,
    input logic    stores_i,
    input pace_t   pace_i,
    input number_t qpn_i,

    input  number_t request_qpn_i,
    output pace_t   request_pace_o,
    input  number_t response_qpn_i,
    output pace_t   response_pace_o,

    // Only one of the two is taken in a cycle. Their lengths are the payload's, and a charge's has the overhead too.
    input charge_t request_i,
    input logic    request_offered_i,
    input logic    request_taken_i,
    input charge_t response_i,
    input logic    response_taken_i,

    output charge_t charge_o,
    output logic    charge_valid_o,
    input  logic    charge_ready_i
);
  localparam int DEPTH = 16;
  localparam int UNDER_WAY = 10;  // Packets that were planned before the queue filled, or before their QP was limited
  localparam int REQUEST = 0, RESPONSE = 1, TAKEN = 2;

  charge_t taken_q;
  number_t asked[3];
  logic [2:0] limited, closed, shelved;
  logic [$clog2(DEPTH):0] requests_q;  // In the queue
  logic taken_valid_q, queues, room, unused;

  assign asked[REQUEST]  = request_qpn_i;
  assign asked[RESPONSE] = response_qpn_i;
  assign asked[TAKEN]    = taken_q.qpn;
  assign queues          = taken_valid_q && limited[TAKEN];
  assign unused          = ^{pace_i, closed, shelved};

  for (genvar i = 0; i < 3; i++) begin : g_ports
    hca_flags #(.WIDTH(3), .DEPTH(NUM_QPS)) u_flags (
        .clk_i, .write_i(stores_i || wipe_i), .write_number_i(wipe_i ? wipe_qpn_i : qpn_i),
        .write_data_i({pace_i.limited, pace_i.closed, pace_i.shelved}), .number_i(asked[i]), .data_o({limited[i], closed[i], shelved[i]})
    );
  end

  assign request_pace_o = '{
      limited: limited[REQUEST], closed: closed[REQUEST], shelved: shelved[REQUEST],
      waits: limited[REQUEST] && (request_offered_i || (taken_valid_q && taken_q.is_request) || requests_q != '0)
  };
  assign response_pace_o = '{
      limited: limited[RESPONSE], closed: closed[RESPONSE], shelved: shelved[RESPONSE], waits: limited[RESPONSE] && !room
  };

  always_ff @(posedge clk_i) begin
    taken_valid_q <= (request_taken_i || response_taken_i) && !rst_i;
    if (request_taken_i || response_taken_i) taken_q <= request_taken_i ? request_i : response_i;
    if (rst_i) requests_q <= '0;
    else if (queues || charge_ready_i) begin
      requests_q <= requests_q + $bits(requests_q)'(queues && taken_q.is_request) - $bits(requests_q)'(charge_ready_i && charge_o.is_request);
    end
  end

  hca_fifo #(.data_t(charge_t), .DEPTH(DEPTH), .SLACK(UNDER_WAY)) u_charges (
      .clk_i, .rst_i, .valid_i(queues), .ready_o(room),
      .data_i(charge_t'{is_request: taken_q.is_request, length: taken_q.length + span_t'(FRAME_OVERHEAD), qpn: taken_q.qpn}),
      .data_o(charge_o), .valid_o(charge_valid_o), .ready_i(charge_ready_i)
  );

  // ---- Promises

  hca_stream_check #(charge_t) u_charge_check (.clk_i, .rst_i, .data_i(charge_o), .valid_i(charge_valid_o), .ready_i(charge_ready_i));

  always_ff @(posedge clk_i) begin
    if (request_taken_i) assert (rst_i || !response_taken_i) else $error("two packets entered the gather stage at once");
    if (charge_ready_i && charge_o.is_request) assert (rst_i || requests_q != '0) else $error("a request was charged that was not counted");
    if (queues) assert (rst_i || charge_valid_o || requests_q == '0) else $error("requests are counted in an empty queue");
  end
endmodule
