// Runs the driver's commands, one at a time and beside the traffic. Each takes those of these steps that it needs:
//
//   STORE    the tables copy the new context
//   SYNC     every stage finishes the operation in which it may have read the old one
//   BEFORE   a barrier runs through all pipelines, from the WQE fetch to the last CQE
//   CONTROL  every stage carries out the command on its own state
//   AFTER    a second barrier, behind whatever that has caused
module hca_commands
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int ENTRIES = 4,  // Of the longest table
    parameter int STAGES = 1
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [63:0] word_i,
    input  logic [2:0]  mailbox_word_i,
    input  logic        mailbox_valid_i,
    input  logic        command_valid_i,
    output logic        busy_o,

    output control_t          control_o,
    output logic [STAGES-1:0] control_valid_o,
    input  logic [STAGES-1:0] control_ready_i,

    output logic barrier_valid_o,
    input  logic barrier_ready_i,
    input  logic barrier_done_i,
    output logic waits_o,  // For whatever is in the pipelines

    input  send_report_t send_report_i,
    input  logic         send_report_valid_i,
    input  recv_report_t recv_report_i,
    input  logic         recv_report_valid_i,
    output qp_report_t   report_o,

    output logic active_o
);
  typedef logic [4:0] steps_t;
  localparam steps_t STORE = 5'b00001, SYNC = 5'b00010, BEFORE = 5'b00100, CONTROL = 5'b01000, AFTER = 5'b10000;

  command_word_t command;
  command_e opcode_q;
  steps_t todo_q, step;
  logic in_barrier_q, waiting, stores, unused;

  assign command  = word_i;
  assign step     = todo_q & -todo_q;
  assign waiting  = in_barrier_q || control_valid_o != '0;
  assign stores   = step == STORE && !waiting;
  assign busy_o   = control_o.wipe || todo_q != '0 || waiting;
  assign waits_o  = in_barrier_q || (control_valid_o != '0 && todo_q != '0);
  assign active_o = control_o.wipe || (todo_q != '0 && !waiting) || control_ready_i != '0;
  assign unused   = ^command;

  function automatic steps_t steps_of(command_e opcode);
    unique case (opcode)
      COMMAND_WRITE_MR, COMMAND_WRITE_MW: return STORE;
      COMMAND_DROP_MR, COMMAND_DROP_MW, COMMAND_DROP_CQ, COMMAND_MOVE_RQ, COMMAND_SYNC: return STORE | SYNC | BEFORE;
      COMMAND_WRITE_CQ, COMMAND_WRITE_RQ, COMMAND_ARM_SRQ, COMMAND_QUERY_QP, COMMAND_QUERY_MW: return STORE | CONTROL;
      COMMAND_MAP_COUNTERS, COMMAND_ATTACH_COUNTERS: return CONTROL;
      COMMAND_SET_COUNT, COMMAND_ADD_COUNT, COMMAND_RESIZE_CQ: return CONTROL | AFTER;
      default: return STORE | SYNC | BEFORE | CONTROL | AFTER;
    endcase
  endfunction

  // A wipe stores an empty mailbox in every table. That is a QP in RESET, and the opcode makes no region or CQ valid.
  always_ff @(posedge clk_i) begin
    if (rst_i || control_o.wipe || stores) begin
      automatic logic all = rst_i || control_o.wipe;
      control_o.store_qp <= all || opcode_q inside {[COMMAND_RESET_QP : COMMAND_FAIL_QP]};
      control_o.store_rq <= all || opcode_q == COMMAND_WRITE_RQ;
      control_o.store_cq <= all || opcode_q inside {COMMAND_WRITE_CQ, COMMAND_DROP_CQ};
      control_o.store_mr <= all || opcode_q inside {COMMAND_WRITE_MR, COMMAND_DROP_MR};
      control_o.store_mw <= all || opcode_q inside {COMMAND_WRITE_MW, COMMAND_DROP_MW};
      control_o.move_rq  <= !all && opcode_q == COMMAND_MOVE_RQ;
    end else {control_o.store_qp, control_o.store_rq, control_o.store_cq, control_o.store_mr, control_o.store_mw, control_o.move_rq} <= '0;

    if (rst_i) begin
      control_o.wipe     <= 1'b1;
      control_o.opcode   <= COMMAND_SYNC;
      control_o.number   <= '0;
      control_o.argument <= '0;
      control_o.given    <= '0;
      todo_q             <= '0;
    end else if (control_o.wipe) begin
      control_o.wipe   <= control_o.number != number_t'(ENTRIES - 1);
      control_o.number <= control_o.number + 1'b1;
    end else if (!busy_o) begin
      if (mailbox_valid_i) begin
        for (int i = 0; i < 8; i++) if (mailbox_word_i == 3'(i)) control_o.given[64*i+:64] <= word_i;
      end
      if (command_valid_i) begin
        opcode_q           <= command.opcode;
        todo_q             <= steps_of(command.opcode);
        control_o.number   <= command.number;
        control_o.argument <= command.argument;
      end
    end else if (!waiting) begin
      todo_q           <= todo_q & ~step;
      control_o.opcode <= step == SYNC ? COMMAND_SYNC : opcode_q;
    end

    if (rst_i) {control_valid_o, barrier_valid_o, in_barrier_q, report_o} <= '0;
    else if (waiting) begin
      control_valid_o <= control_valid_o & ~control_ready_i;
      barrier_valid_o <= barrier_valid_o && !barrier_ready_i;
      in_barrier_q    <= in_barrier_q && !barrier_done_i;
      if (send_report_valid_i && opcode_q == COMMAND_QUERY_QP) report_o.send <= send_report_i;
      if (recv_report_valid_i && opcode_q == COMMAND_QUERY_QP) report_o.recv <= recv_report_i;
    end else if (todo_q != '0) begin
      control_valid_o <= {STAGES{step inside {SYNC, CONTROL}}};
      barrier_valid_o <= step inside {BEFORE, AFTER};
      in_barrier_q    <= step inside {BEFORE, AFTER};
    end
  end

  // ---- Promises

  hca_stream_check #(logic) u_barrier_check (.clk_i, .rst_i, .data_i(1'b0), .valid_i(barrier_valid_o), .ready_i(barrier_ready_i));

  always_ff @(posedge clk_i) begin
    if (control_valid_o != '0) begin
      assert (rst_i || (control_ready_i & ~control_valid_o) == '0) else $error("a stage answered a command that it was not given");
    end
    if (barrier_done_i) assert (rst_i || in_barrier_q) else $error("a barrier arrived that was not sent");
    if ($past(control_o.wipe) && !rst_i) begin
      assert (control_o.wipe == (int'(control_o.number) < ENTRIES)) else $error("the wipe does not end with the longest table");
    end
    if (control_o.wipe && !rst_i) begin
      assert (control_o.given == '0 && control_o.opcode == COMMAND_SYNC) else $error("the wipe stores something other than an empty mailbox");
    end
  end
endmodule
