// Names the QPs that can no longer report: those of a broken CQ, found by a scan of one QP a cycle, and those whose
// status block or count the bus refused.
module hca_cq_sweeper
  import hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter int NUM_CQS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t control_i,

    input number_t cq_i,
    input logic    cq_broken_i,
    input logic    cq_valid_i,
    input logic    sweep_i,

    input number_t refused_qpn_i,
    input logic    refused_valid_i,

    output number_t fatal_qpn_o,
    output logic    fatal_valid_o,
    input  logic    fatal_ready_i,

    output logic active_o
);
  typedef logic [1:0][$bits(number_t)-1:0] cqs_t;

  cqs_t cqs;
  logic [$clog2(NUM_QPS)-1:0] next_q, slot_q;
  logic [1:0] broken;
  number_t found_qpn_q;
  logic due_q, scanning_q, scanned_q, found_q, turns, unused;

  assign turns    = !refused_valid_i && (!scanning_q || next_q == '1);
  assign active_o = due_q || scanning_q || scanned_q || found_q;
  assign unused   = ^control_i;

  hca_ram #(.data_t(cqs_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_cqs (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i({control_i.given.send_cq, control_i.given.recv_cq}),
      .read_i(scanning_q && !refused_valid_i), .read_address_i(number_t'(next_q)), .read_data_o(cqs)
  );

  for (genvar side = 0; side < 2; side++) begin : g_side
    hca_flags #(.DEPTH(NUM_CQS)) u_broken (
        .clk_i, .write_i(cq_valid_i), .write_number_i(cq_i), .write_data_i(cq_broken_i),
        .number_i(cqs[side]), .data_o(broken[side])
    );
  end

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_fatal (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(found_q), .add_qpn_i(found_qpn_q), .qpn_o(fatal_qpn_o), .valid_o(fatal_valid_o), .ready_i(fatal_ready_i)
  );

  always_ff @(posedge clk_i) begin
    due_q       <= !rst_i && (sweep_i || (due_q && !turns));
    found_q     <= !rst_i && (refused_valid_i || (scanned_q && broken != '0));
    found_qpn_q <= refused_valid_i ? refused_qpn_i : number_t'(slot_q);
    if (rst_i) {scanning_q, scanned_q, next_q} <= '0;
    else if (!refused_valid_i) begin
      scanned_q <= scanning_q;
      slot_q    <= next_q;
      if (scanning_q) next_q <= next_q + 1'b1;
      if (turns) scanning_q <= due_q;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (due_q && !scanning_q) assert (rst_i || next_q == '0) else $error("a scan will not begin with the first QP");
    if (scanned_q && !scanning_q) assert (rst_i || int'(slot_q) == NUM_QPS - 1) else $error("a scan ended before the last QP");
  end
endmodule
