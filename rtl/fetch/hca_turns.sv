// Whose turn it is to have WQEs fetched. QPs queue in three lanes, which take turns themselves.
//
// Batches are sent in the order of their turns, so what a small request must not wait for must not be fetched ahead
// of it: the bulk lane has only a few turns under way. The read lane stands still while the adapter is at its limit.
module hca_turns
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
    input lane_e   add_lane_i,

    input logic backlogged_i,
    input logic reads_full_i,

    // Pulses that each end a bulk turn
    input logic bulk_unused_i,  // It found nothing to fetch
    input logic bulk_started_i,  // The segmenter has taken its batch

    output number_t qpn_o,
    output lane_e   lane_o,
    output logic    valid_o,
    input  logic    ready_i
);
  localparam int LANES = 3;
  // Bulk turns under way. Behind a backlog a few hide the time of a fetch; without one, they may be short.
  localparam int FEW = 2, MANY = 8;

  number_t qpns[LANES];
  logic [LANES-1:0] waiting, open_q;
  logic [$clog2(MANY):0] bulk_q;
  logic [$bits(lane_e)-1:0] choice;
  logic takes_bulk;

  assign lane_o     = lane_e'(choice);
  assign qpn_o      = qpns[choice];
  assign valid_o    = (waiting & open_q) != '0;
  assign takes_bulk = ready_i && lane_o == LANE_BULK;

  for (genvar lane = 0; lane < LANES; lane++) begin : g_lanes
    hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_queue (
        .clk_i, .rst_i, .wipe_i, .wipe_qpn_i, .add_i(add_i && add_lane_i == lane_e'(lane)), .add_qpn_i,
        .qpn_o(qpns[lane]), .valid_o(waiting[lane]), .ready_i(ready_i && lane_o == lane_e'(lane))
    );
  end

  hca_arbiter #(.COUNT(LANES)) u_arbiter (.clk_i, .rst_i, .requests_i(waiting & open_q), .choice_o(choice), .take_i(ready_i));

  always_ff @(posedge clk_i) begin
    open_q[LANE_FRESH] <= 1'b1;
    open_q[LANE_BULK]  <= int'(bulk_q) < (backlogged_i ? FEW : MANY) && !takes_bulk;
    open_q[LANE_READ]  <= !reads_full_i;
    bulk_q <= rst_i ? '0 : bulk_q + $bits(bulk_q)'(takes_bulk) - $bits(bulk_q)'(bulk_unused_i) - $bits(bulk_q)'(bulk_started_i);
  end

  // ---- Promises

  hca_turn_check #(LANES) u_turn_check (.clk_i, .rst_i, .serves_i(ready_i), .served_i(int'(choice)), .waiting_i(waiting & open_q));
  hca_gap_check u_bulk_check (.clk_i, .rst_i, .first_i(backlogged_i && int'(bulk_q) >= FEW), .then_i(takes_bulk));
  hca_gap_check u_read_check (.clk_i, .rst_i, .first_i(reads_full_i), .then_i(ready_i && lane_o == LANE_READ));

  always_ff @(posedge clk_i) begin
    if (takes_bulk) assert (rst_i || int'(bulk_q) < MANY) else $error("too many bulk turns are under way");
    if (bulk_unused_i || bulk_started_i) assert (rst_i || bulk_q != '0) else $error("a bulk turn ended that had not begun");
  end
endmodule
