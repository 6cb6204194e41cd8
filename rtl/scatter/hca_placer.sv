// Carries out placements in order: runs the atomic, has the data moved, and after a job's last passes on what follows from
// it. That takes two cycles, and an atomic four once its word is there. A packet is acknowledged from here, before its
// data is visible.
module hca_placer
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_scatter_pkg::*;
#(
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic    reset_qp_i,
    input number_t reset_qpn_i,

    input  placement_t placement_i,
    input  logic       placement_valid_i,
    output logic       placement_ready_o,

    input  logic [63:0] word_i,
    input  logic        word_error_i,
    input  logic        word_valid_i,
    output logic        word_ready_o,

    output move_t move_o,
    output logic  move_valid_o,  // Only with move_ready_i
    input  logic  move_ready_i,

    output logic reply_valid_o,  // completion_o's reply, ahead of it
    input  logic reply_ready_i,
    input  logic late_done_i,

    output completion_t completion_o,
    output logic        completion_valid_o,  // Only with completion_ready_i
    input  logic        completion_ready_i,

    output logic active_o
);
  typedef enum logic [2:0] {IDLE, WORD, MODIFY, REFUSE, MOVE, REPORT} step_e;

  step_e state_q;
  placement_t placement_q;
  logic [63:0] word_q;  // What the last atomic found, and then what it left
  logic [7:0] late_q;  // Replies that wait behind memory writes. None may pass them
  logic word_error_q, early_q, stores_q, broken, skips, refused, takes, has_word, refuses, moves, is_late, unused;

  assign skips    = placement_i.skipped || (broken && !placement_i.completion.requester);
  assign refused  = skips || placement_i.status != STATUS_SUCCESS;
  assign takes    = placement_valid_i && placement_ready_o;
  assign has_word = state_q == WORD && (placement_q.joins || word_valid_i);
  assign refuses  = state_q == REFUSE && !reset_qp_i;
  assign moves    = state_q == MOVE && move_ready_i;
  assign is_late  = placement_q.last && completion_o.reply.kind != REPLY_NONE && !early_q;
  assign active_o = takes || has_word || state_q inside {MODIFY, REFUSE} || moves || completion_valid_o;
  assign unused   = ^placement_q;

  assign placement_ready_o = state_q == IDLE || completion_valid_o;
  assign word_ready_o      = state_q == WORD && !placement_q.joins;
  assign move_valid_o      = moves && (stores_q || move_o.frees);
  assign completion_valid_o   = state_q == REPORT && !reply_valid_o && completion_ready_i;
  assign completion_o         = placement_q.completion;

  always_comb begin
    move_o = placement_q.move;
    if (!stores_q) move_o.extent.length = '0;
  end

  // The responders whose atomic could not read its word. Their later placements had been resolved by then.
  hca_flags #(.DEPTH(NUM_QPS)) u_broken (
      .clk_i, .write_i(reset_qp_i || (state_q == REFUSE && placement_q.atomic)), .write_number_i(reset_qp_i ? reset_qpn_i : completion_o.qpn),
      .write_data_i(!reset_qp_i), .number_i(placement_i.completion.qpn), .data_o(broken)
  );

  function automatic logic goes_ahead(logic last, reply_e kind);
    return last && kind inside {REPLY_ACK, REPLY_ACK_AGAIN} && late_q == '0;
  endfunction

  function automatic completion_t refusal();
    completion_t completion = placement_q.completion;
    status_e status = placement_q.atomic ? STATUS_LOC_PROT_ERR : placement_q.status;
    if (placement_q.skipped) begin
      if (!is_purged(completion.reply.kind)) completion.reply.kind = REPLY_NONE;
      return completion;
    end
    completion.broke  = 1'b1;
    completion.status = completion.requester && status == STATUS_LOC_LEN_ERR ? STATUS_BAD_RESP_ERR : status;
    // The responder gives only RC packets a syndrome.
    completion.reply.kind     = completion.reply.syndrome == SYNDROME_ACK ? REPLY_ACK : REPLY_NONE;
    completion.reply.syndrome = status == STATUS_LOC_LEN_ERR ? NAK_INVALID : NAK_OPERATION;
    completion.reply.msn      = completion.reply.msn - 24'(completion.completes);
    return completion;
  endfunction

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else if (takes) state_q <= placement_i.atomic ? WORD : refused ? REFUSE : MOVE;
    else if (has_word) state_q <= MODIFY;
    else if (state_q == MODIFY) state_q <= placement_q.skipped || word_error_q ? REFUSE : MOVE;
    else if (refuses) state_q <= MOVE;
    else if (moves) state_q <= placement_q.last ? REPORT : IDLE;
    else if (completion_valid_o) state_q <= IDLE;
  end

  always_ff @(posedge clk_i) begin
    if (takes) begin
      placement_q         <= placement_i;
      placement_q.skipped <= skips;
      stores_q            <= placement_i.move.extent.length != '0;
      early_q             <= !refused && goes_ahead(placement_i.last, placement_i.completion.reply.kind);
    end else if (state_q == MODIFY) begin
      placement_q.completion.reply.operand <= word_q;
      placement_q.move.value               <= (placement_q.swaps ? '0 : word_q) + placement_q.move.value;
      stores_q                             <= !placement_q.swaps || word_q == placement_q.compare;
    end else if (refuses) begin
      automatic completion_t completion = refusal();
      placement_q.completion <= completion;
      stores_q               <= 1'b0;
      early_q                <= goes_ahead(placement_q.last, completion.reply.kind);
    end else if (moves) placement_q.completion.late <= is_late;

    if (word_ready_o && word_valid_i) {word_error_q, word_q} <= {word_error_i, word_i};
    else if (state_q == MOVE && placement_q.atomic && stores_q) word_q <= move_o.value;
  end

  // ---- Replies

  logic replied_q;

  assign reply_valid_o = state_q inside {MOVE, REPORT} && early_q && !replied_q;

  always_ff @(posedge clk_i) begin
    replied_q <= !placement_ready_o && (replied_q || (reply_valid_o && reply_ready_i));
    if (rst_i) late_q <= '0;
    else if ((moves && is_late) != late_done_i) late_q <= late_done_i ? late_q - 1'b1 : late_q + 1'b1;
  end

  // ---- Promises

  hca_stream_check #(reply_t) u_reply_check (.clk_i, .rst_i, .data_i(completion_o.reply), .valid_i(reply_valid_o), .ready_i(reply_ready_i));

  always_ff @(posedge clk_i) begin
    if (late_done_i) assert (rst_i || late_q != '0) else $error("more late replies left than were waiting");
  end
endmodule
