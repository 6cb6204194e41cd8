// Holds each item until the bus has answered every write that was issued before it. This is the one place that keeps
// a CQE, a count or a READ response behind the data.
module hca_write_fence #(
    parameter type item_t = logic,
    parameter int DEPTH = 64  // Items that can wait, and writes that can be unaccounted for
) (
    input logic clk_i,
    input logic rst_i,

    // A write and an item never come in one cycle.
    input  logic issued_i,
    output logic may_issue_o,
    input  logic answer_valid_i,
    input  logic answer_error_i,

    input  item_t item_i,
    input  logic  item_valid_i,
    output logic  item_ready_o,

    output item_t item_o,
    output logic  failed_o,  // A write since the item before got an error
    output logic  item_valid_o,
    input  logic  item_ready_i,

    output logic active_o
);
  typedef logic [$clog2(DEPTH):0] tally_t;

  typedef struct packed {
    tally_t mark;  // Writes issued before it
    item_t  item;
  } waiting_t;

  waiting_t oldest;
  tally_t issued_q, answered_q, counted_q;
  logic waiting, error, has_answer, counts, unused_room;

  assign may_issue_o  = tally_t'(issued_q - counted_q) < tally_t'(DEPTH);
  assign item_o       = oldest.item;
  assign item_valid_o = waiting && oldest.mark == counted_q;
  assign counts       = has_answer && !item_valid_o;
  assign active_o     = counts;

  hca_fifo #(.data_t(waiting_t), .DEPTH(DEPTH)) u_items (
      .clk_i, .rst_i, .data_i(waiting_t'{mark: issued_q, item: item_i}), .valid_i(item_valid_i), .ready_o(item_ready_o),
      .data_o(oldest), .valid_o(waiting), .ready_i(item_valid_o && item_ready_i)
  );

  hca_fifo #(.DEPTH(DEPTH), .SLACK(1)) u_answers (
      .clk_i, .rst_i, .data_i(answer_error_i), .valid_i(answer_valid_i), .ready_o(unused_room),
      .data_o(error), .valid_o(has_answer), .ready_i(counts)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      issued_q   <= '0;
      answered_q <= '0;
      counted_q  <= '0;
      failed_o   <= 1'b0;
    end else begin
      if (issued_i) issued_q <= issued_q + 1'b1;
      if (answer_valid_i) answered_q <= answered_q + 1'b1;
      if (counts) counted_q <= counted_q + 1'b1;
      failed_o <= counts ? failed_o || error : failed_o && !(item_valid_o && item_ready_i);
      writes_full: cover (!may_issue_o);
      writes_empty: cover (answer_valid_i && answered_q + 1'b1 == issued_q);
    end
  end

  // ---- Promises

  hca_stream_check #(item_t) u_item_check (.clk_i, .rst_i, .data_i(item_o), .valid_i(item_valid_o), .ready_i(item_ready_i));

  always_ff @(posedge clk_i) begin
    if (issued_i) begin
      assert (rst_i || (may_issue_o && !item_valid_i)) else $error("a write was issued without room, or together with an item");
    end
    if (answer_valid_i) assert (rst_i || issued_q != answered_q) else $error("the bus answered a write that was not made");
  end
endmodule
