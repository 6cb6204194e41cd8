// Remembers the RC QPs that have lost a request for lack of room, and later recalls each to the responder, with the
// last PSN that came for it. So a lost tail draws a NAK too, and no timeout has to pass.
//
// NAKs bring the requests back, so they are spaced out: a recall waits until no further QP has lost one for a while.
// That is short if the queue is nearly empty. Only so many QPs can lose their first, so each one's turn comes.
module hca_recall
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t control_i,

    // Each request from a QP's peer
    input  logic    request_i,
    input  logic    dropped_i,
    input  number_t qpn_i,
    input  psn_t    psn_i,
    output logic    marked_o,  // A recall of that QP is to come

    input logic has_room_i,
    input logic is_quiet_i,

    // An offer stands for one cycle, and is made again if it is not taken. It is not taken together with a request.
    output recall_t recall_o,
    output logic    recall_valid_o,
    input  logic    recall_ready_i,

    output logic active_o
);
  // In cycles. The first lets a QP's MAX_READS requests through the responder.
  localparam int QUIET_PAUSE = 64, BUSY_PAUSE = 1024;

  typedef logic [$clog2(NUM_QPS)-1:0] slot_t;

  typedef struct packed {
    logic current;  // The QP has not been reset since
    logic again;
    psn_t psn;
  } latest_t;

  typedef struct packed {
    logic    marked, dropped;
    number_t qpn;
    psn_t    psn;
  } request_t;

  // ---- The QPs, oldest first

  slot_t oldest;
  logic [$clog2(BUSY_PAUSE):0] waited_q;
  logic [1:0] recalling_q;
  logic marks, marked_q, pending, starts, recalls, unused_room, unused;

  assign marks          = request_i && dropped_i && !marked_o;
  assign starts         = pending && has_room_i && int'(waited_q) >= (is_quiet_i ? QUIET_PAUSE : BUSY_PAUSE) && !request_i && recalling_q == '0;
  assign recall_valid_o = recalling_q[1];
  assign recalls        = recall_valid_o && recall_ready_i;
  assign active_o       = (pending && has_room_i) || marked_q || recalling_q != '0;
  assign unused         = ^control_i;

  always_ff @(posedge clk_i) begin
    marked_q    <= !rst_i && marks;
    recalling_q <= rst_i ? '0 : {recalling_q[0], starts};
    if (rst_i || marked_q || recalls) waited_q <= '0;
    else if (pending && has_room_i && int'(waited_q) < BUSY_PAUSE) waited_q <= waited_q + 1'b1;
  end

  hca_flags #(.DEPTH(NUM_QPS)) u_marks (
      .clk_i, .write_i(control_i.wipe || marks || recalls),
      .write_number_i(control_i.wipe ? control_i.number : recalls ? recall_o.qpn : qpn_i), .write_data_i(!control_i.wipe && !recalls),
      .number_i(qpn_i), .data_o(marked_o)
  );

  hca_deep_fifo #(.data_t(slot_t), .DEPTH(NUM_QPS), .FULL(NUM_QPS / 2), .RAM_STYLE(RAM_STYLE)) u_order (
      .clk_i, .rst_i, .data_i(slot_t'(qpn_i)), .valid_i(marks), .ready_o(unused_room), .data_o(oldest), .valid_o(pending), .ready_i(recalls)
  );

  // ---- The last request of each

  request_t reading_q, request_q;
  latest_t latest;
  logic [1:0] noting_q;
  logic resets, goes_back;

  assign resets    = control_i.store_qp && control_i.opcode == COMMAND_RESET_QP;
  assign goes_back = !psn_before(latest.psn, request_q.psn);
  assign recall_o  = '{known: latest.current, again: latest.again, qpn: number_t'({1'b1, oldest}), psn: latest.psn};

  always_ff @(posedge clk_i) begin
    noting_q <= rst_i ? '0 : {noting_q[0], request_i};
    if (request_i) reading_q <= '{marked: marked_o, dropped: dropped_i, qpn: qpn_i, psn: psn_i};
    if (noting_q[0]) request_q <= reading_q;
  end

  // A reset takes the one write port from another QP's note. If that was a lost tail's last, its sender's timeout does the recall's work.
  hca_state_ram #(.data_t(latest_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_latest (
      .clk_i, .write_i(noting_q[1] || resets), .write_address_i(resets ? control_i.number : request_q.qpn),
      .write_data_i(latest_t'{
          current: !resets, again: goes_back ? request_q.dropped : request_q.marked && latest.again, psn: request_q.psn
      }),
      .read_i(request_i || starts), .read_address_i(request_i ? qpn_i : recall_o.qpn), .read_data_o(latest)
  );

  // ---- Promises

  hca_gap_check #(QUIET_PAUSE) u_quiet_gap_check (.clk_i, .rst_i, .first_i(marked_q || recalls), .then_i(starts));
  hca_gap_check #(BUSY_PAUSE) u_busy_gap_check (.clk_i, .rst_i, .first_i(marked_q || recalls), .then_i(starts && !is_quiet_i));
  hca_wait_check #(QUIET_PAUSE) u_wait_check (
      .clk_i, .rst_i, .waits_i(pending && has_room_i && is_quiet_i && !marked_q && !request_i && !starts && recalling_q == '0)
  );

  always_ff @(posedge clk_i) begin
    if (recalls) assert (rst_i || (pending && !request_i)) else $error("a QP was recalled that had lost nothing, or beside a request");
    if (starts) assert (rst_i || (has_room_i && int'(waited_q) <= BUSY_PAUSE)) else $error("a recall is without room, or late");
    if (noting_q[1] && request_q.psn - latest.psn <= psn_t'(1)) begin
      assert (rst_i || goes_back == (request_q.psn == latest.psn)) else $error("the next PSN counts as a resend, or the same as new");
    end
  end
endmodule
