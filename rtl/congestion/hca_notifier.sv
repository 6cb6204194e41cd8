// DCQCN's notification point. It answers a marked frame with a CNP, unless that QP has sent one within the interval.
// CNPs pass the packets that wait for their payload, and so a barrier never overtakes one.
module hca_notifier
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_congestion_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t    control_i,
    input ticks_t      now_i,
    input logic [11:0] interval_i,

    input number_t marked_qpn_i,
    input logic    marked_valid_i,  // A pulse

    input  packet_t packet_i,
    input  logic    packet_valid_i,
    output logic    packet_ready_o,

    output packet_t packet_o,
    output logic    packet_valid_o,
    input  logic    packet_ready_i,

    output logic active_o
);
  typedef logic [33:0] stamp_t;  // It wraps in five hours, after which a QP may keep quiet for 4 ms too long

  typedef struct packed {
    logic   connected, has_sent;
    stamp_t quiet_until;
  } peer_t;

  peer_t peer;
  stamp_t now_q, until_q, to_go;
  number_t reading_qpn_q, judged_qpn_q, queued_qpn, qpn_q;
  logic reading_q, judging_q, notifies, room, queued_valid, inserts, inserting_q, unused;

  // If the queue is full, or a command writes the table, the QP's next marked frame draws the CNP.
  assign to_go    = peer.quiet_until - now_q;
  assign notifies = judging_q && peer.connected && !(peer.has_sent && to_go >> $bits(interval_i) == '0) && room && !control_i.store_qp;
  assign active_o = reading_q || judging_q || inserts;
  assign unused   = ^{control_i, now_i};

  always_ff @(posedge clk_i) begin
    {reading_q, judging_q} <= rst_i ? '0 : {marked_valid_i, reading_q};
    if (marked_valid_i) reading_qpn_q <= marked_qpn_i;
    if (reading_q) begin
      judged_qpn_q <= reading_qpn_q;
      now_q        <= stamp_t'(now_i);
      until_q      <= stamp_t'(now_i) + stamp_t'(interval_i);
    end
  end

  hca_state_ram #(.data_t(peer_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_peers (
      .clk_i, .write_i(control_i.store_qp || notifies), .write_address_i(control_i.store_qp ? control_i.number : judged_qpn_q),
      .write_data_i(peer_t'{
        connected: !control_i.store_qp || is_connected(control_i.given.state, control_i.given.service), has_sent: !control_i.store_qp,
        quiet_until: until_q
      }),
      .read_i(marked_valid_i), .read_address_i(marked_qpn_i), .read_data_o(peer)
  );

  hca_fifo #(.data_t(number_t), .DEPTH(32)) u_queue (
      .clk_i, .rst_i, .data_i(judged_qpn_q), .valid_i(notifies), .ready_o(room), .data_o(queued_qpn), .valid_o(queued_valid), .ready_i(inserts)
  );

  // ---- A CNP takes the place behind the packet that is on offer

  assign inserts        = queued_valid && (!packet_valid_o || packet_ready_i);
  assign packet_valid_o = inserting_q || packet_valid_i;
  assign packet_ready_o = !inserting_q && packet_ready_i;

  always_comb begin
    packet_o = packet_i;
    if (inserting_q) begin
      packet_o          = '0;
      packet_o.opcode   = OPCODE_CNP;
      packet_o.done.qpn = qpn_q;
    end
  end

  always_ff @(posedge clk_i) begin
    inserting_q <= (inserts || (inserting_q && !packet_ready_i)) && !rst_i;
    if (inserts) qpn_q <= queued_qpn;
  end

  // ---- Promises

  hca_stream_check #(logic [$bits(opcode_t)+$bits(number_t)-1:0]) u_packet_check (
      .clk_i, .rst_i, .data_i({packet_o.opcode, packet_o.done.qpn}), .valid_i(packet_valid_o), .ready_i(packet_ready_i)
  );
endmodule
