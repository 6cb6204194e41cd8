// Writes CQEs, status words and counts to memory, in order and low bytes first, so that an owner bit lands last, and
// follows each until the bus has answered it.
module hca_entry_writer
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  cq_write_t entry_i,
    input  logic      entry_valid_i,
    output logic      entry_room_o,  // Falls early

    output write_t                  write_o,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] strobe_o,
    output logic                    valid_o,
    input  logic                    ready_i,
    input  logic                    answer_valid_i,
    input  logic                    answer_error_i,

    output tag_t done_o,
    output logic done_failed_o,
    output logic done_valid_o,
    input  logic done_ready_i,

    output logic active_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int CQE_BYTES = $bits(cqe_t) / 8;
  localparam int CQE_BEATS = (CQE_BYTES + BYTES - 1) / BYTES;
  localparam int DEPTH = 64;

  typedef struct packed {
    logic        is_word;
    logic [63:0] address;
    cqe_t        cqe;
  } entry_t;

  entry_t entry;
  tag_t tag;
  logic [2:0] beat_q;
  logic entry_valid, takes, last, tag_valid, answer_valid, answer_error, is_barrier, ends;
  logic unused_room, unused_answer_room, unused;

  assign takes      = entry_valid && (!valid_o || ready_i);
  assign last       = entry.is_word || beat_q == 3'(CQE_BEATS - 1);
  assign is_barrier = tag.kind == CQ_WRITE_BARRIER;
  assign ends       = tag_valid && (is_barrier || answer_valid) && (!done_valid_o || done_ready_i);
  assign active_o   = takes || ends || done_valid_o;
  assign unused     = ^entry_i;

  always_ff @(posedge clk_i) begin
    done_valid_o <= !rst_i && (ends || (done_valid_o && !done_ready_i));
    if (ends) begin
      done_o        <= tag;
      done_failed_o <= !is_barrier && answer_error;
    end
  end

  always_ff @(posedge clk_i) begin
    valid_o <= !rst_i && (takes || (valid_o && !ready_i));
    if (rst_i) beat_q <= '0;
    else if (takes) beat_q <= last ? '0 : beat_q + 1'b1;
    if (takes) begin
      automatic logic [511:0] twice = {entry.cqe, entry.cqe};
      automatic logic [63:0] strobes = entry.is_word ? 64'hff : 64'hffff_ffff;
      data_o   <= entry.is_word ? {(BYTES / 8) {entry.cqe[63:0]}} : twice[DATA_WIDTH*(int'(beat_q)%CQE_BEATS)+:DATA_WIDTH];
      strobe_o <= BYTES'(strobes << (entry.address[5:0] & 6'(BYTES - 8)));
      write_o  <= '{first: beat_q == '0, last: last, beats: entry.is_word ? '0 : 8'(CQE_BEATS - 1), address: entry.address};
    end
  end

  hca_fifo #(.data_t(entry_t), .DEPTH(DEPTH), .SLACK(1), .FULL(DEPTH - 12)) u_entries (
      .clk_i, .rst_i, .data_i(entry_t'{is_word: entry_i.kind != CQ_WRITE_ENTRY, address: entry_i.address, cqe: entry_i.cqe}),
      .valid_i(entry_valid_i && entry_i.kind != CQ_WRITE_BARRIER), .ready_o(unused_room),
      .data_o(entry), .valid_o(entry_valid), .ready_i(takes && last)
  );

  hca_fifo #(.data_t(tag_t), .DEPTH(DEPTH), .SLACK(8)) u_tags (
      .clk_i, .rst_i, .data_i(tag_t'{kind: entry_i.kind, number: entry_i.number}), .valid_i(entry_valid_i), .ready_o(entry_room_o),
      .data_o(tag), .valid_o(tag_valid), .ready_i(ends)
  );

  hca_fifo #(.DEPTH(DEPTH), .SLACK(1)) u_answers (
      .clk_i, .rst_i, .data_i(answer_error_i), .valid_i(answer_valid_i), .ready_o(unused_answer_room),
      .data_o(answer_error), .valid_o(answer_valid), .ready_i(ends && !is_barrier)
  );

  // ---- Promises

  hca_stream_check #(write_t) u_write_check (.clk_i, .rst_i, .data_i(write_o), .valid_i(valid_o), .ready_i(ready_i));
  hca_stream_check #(tag_t) u_done_check (.clk_i, .rst_i, .data_i(done_o), .valid_i(done_valid_o), .ready_i(done_ready_i));

  always_ff @(posedge clk_i) begin
    if (answer_valid) assert (rst_i || tag_valid) else $error("the bus answered a write that was not made");
  end
endmodule
