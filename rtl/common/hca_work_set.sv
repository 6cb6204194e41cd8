// The QPs that have work, oldest first. A QP stands in it at most once, so adding never has to wait. The oldest
// stands in a register.
module hca_work_set
  import hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input logic    wipe_i,
    input number_t wipe_qpn_i,

    input logic    add_i,
    input number_t add_qpn_i,

    output number_t qpn_o,
    output logic    valid_o,
    input  logic    ready_i
);
  localparam int BITS = $clog2(NUM_QPS);
  typedef logic [BITS-1:0] slot_t;

  // A QP is a member while its two bits differ. Each side toggles its own, so each RAM has one writer.
  logic added_q[NUM_QPS], taken_q[NUM_QPS];
  slot_t newest, oldest_q, queued, wiped;
  logic [BITS:0] queued_q;
  logic push, moves, bypasses, queued_valid, unused_ready, unused;

  assign newest = add_qpn_i[BITS-1:0];
  assign wiped  = wipe_qpn_i[BITS-1:0];
  assign push   = add_i && !wipe_i && added_q[newest] == taken_q[newest];
  assign qpn_o  = number_t'({1'b1, oldest_q});
  assign moves  = !valid_o || ready_i;
  assign unused = ^{wipe_qpn_i, add_qpn_i};

  assign bypasses = !valid_o && queued_q == '0;

  hca_deep_fifo #(.data_t(slot_t), .DEPTH(NUM_QPS), .FULL(NUM_QPS - 1), .RAM_STYLE(RAM_STYLE)) u_order (
      .clk_i, .rst_i, .data_i(newest), .valid_i(push && !bypasses), .ready_o(unused_ready),
      .data_o(queued), .valid_o(queued_valid), .ready_i(moves)
  );

  always_ff @(posedge clk_i) begin
    if (moves) oldest_q <= bypasses ? newest : queued;
    valid_o  <= !rst_i && (!moves || queued_valid || (push && bypasses));
    queued_q <= rst_i ? '0 : queued_q + (BITS + 1)'(push && !bypasses) - (BITS + 1)'(queued_valid && moves);
    if (wipe_i || push) added_q[wipe_i ? wiped : newest] <= !wipe_i && !added_q[newest];
    if (wipe_i || (valid_o && ready_i)) taken_q[wipe_i ? wiped : oldest_q] <= !wipe_i && !taken_q[oldest_q];
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (moves && queued_valid) assert (rst_i || queued_q != '0) else $error("a QP left the queue that was not counted");
  end
endmodule
