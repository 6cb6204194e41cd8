// Lets a 32-bit bus use the adapter's 64-bit registers, low half first. A written low half waits here, and the high
// half of the same register takes it along. Reading a low half keeps the high one, so that a counter does not tear.
// Every other access goes through as it is, for the adapter to judge. The channels have AXI4-Lite's letters.
module hca_word_joiner
  import hca_shell_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  register_address_t aw_i,
    input  register_write_t   w_i,
    input  logic              write_valid_i,
    output logic              write_ready_o,
    output response_t         b_o,
    output logic              b_valid_o,
    input  logic              b_ready_i,
    input  register_address_t ar_i,
    input  logic              ar_valid_i,
    output logic              ar_ready_o,
    output register_read_t    r_o,
    output logic              r_valid_o,
    input  logic              r_ready_i,

    // To the adapter
    output register_address_t aw_o,
    output logic              aw_valid_o,
    input  logic              aw_ready_i,
    output register_write_t   w_o,
    output logic              w_valid_o,
    input  logic              w_ready_i,
    input  response_t         b_i,
    input  logic              b_valid_i,
    output logic              b_ready_o,
    output register_address_t ar_o,
    output logic              ar_valid_o,
    input  logic              ar_ready_i,
    input  register_read_t    r_i,
    input  logic              r_valid_i,
    output logic              r_ready_o
);
  localparam response_t OKAY = '0;

  typedef struct packed {
    logic        valid;
    logic [11:3] word;
    logic [31:0] data;
  } half_t;

  // ---- Writes

  half_t low_q;
  logic aw_sent_q, w_sent_q, is_low, is_high, joins, room, forwards, writes, pending, was_low;

  assign is_low   = w_i.strobes == 8'h0f && aw_i[2:0] == '0;
  assign is_high  = w_i.strobes == 8'hf0 && aw_i[1:0] == '0;
  assign joins    = is_high && low_q.valid && low_q.word == aw_i[11:3];
  assign forwards = write_valid_i && room && !is_low;

  assign aw_o          = is_high ? {aw_i[11:3], 3'd0} : aw_i;
  assign w_o           = joins ? register_write_t'{data: {w_i.data[63:32], low_q.data}, strobes: '1} : w_i;
  assign aw_valid_o    = forwards && !aw_sent_q;
  assign w_valid_o     = forwards && !w_sent_q;
  assign write_ready_o = room && (is_low || ((aw_sent_q || aw_ready_i) && (w_sent_q || w_ready_i)));
  assign writes        = write_valid_i && write_ready_o;

  always_ff @(posedge clk_i) begin
    aw_sent_q <= !rst_i && forwards && !writes && (aw_sent_q || aw_ready_i);
    w_sent_q  <= !rst_i && forwards && !writes && (w_sent_q || w_ready_i);

    if (rst_i || (writes && is_high)) low_q.valid <= 1'b0;
    else if (writes && is_low) low_q <= '{valid: 1'b1, word: aw_i[11:3], data: w_i.data[31:0]};
  end

  // A low half is answered from here, in its turn.
  hca_fifo #(.data_t(logic), .DEPTH(8)) u_turns (
      .clk_i, .rst_i, .data_i(is_low), .valid_i(writes), .ready_o(room),
      .data_o(was_low), .valid_o(pending), .ready_i(b_valid_o && b_ready_i)
  );

  assign b_o       = was_low ? OKAY : b_i;
  assign b_valid_o = pending && (was_low || b_valid_i);
  assign b_ready_o = pending && !was_low && b_ready_i;

  // ---- Reads, one at a time

  typedef enum logic [1:0] {IDLE, ASKING, WAITING, RECALLING} state_e;

  state_e state_q;
  half_t high_q;

  assign ar_o       = ar_i;
  assign ar_valid_o = state_q == ASKING;
  assign r_o        = state_q == RECALLING ? register_read_t'{data: {high_q.data, 32'd0}, response: OKAY} : r_i;
  assign r_valid_o  = state_q == RECALLING || r_valid_i;
  assign r_ready_o  = r_ready_i;
  assign ar_ready_o = r_valid_o && r_ready_i;

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else begin
      unique case (state_q)
        IDLE: if (ar_valid_i) state_q <= ar_i[2] && high_q.valid && high_q.word == ar_i[11:3] ? RECALLING : ASKING;
        ASKING: if (ar_ready_i) state_q <= WAITING;
        WAITING, RECALLING: if (ar_ready_o) state_q <= IDLE;
      endcase
    end

    // A write may change the register.
    if (rst_i || writes) high_q.valid <= 1'b0;
    else if (ar_ready_o) high_q <= '{valid: !ar_i[2], word: ar_i[11:3], data: r_i.data[63:32]};
  end

  // ---- Promises

  hca_stream_check #(.data_t(register_address_t)) u_aw_check (
      .clk_i, .rst_i, .data_i(aw_o), .valid_i(aw_valid_o), .ready_i(aw_ready_i)
  );
  hca_stream_check #(.data_t(register_write_t)) u_w_check (.clk_i, .rst_i, .data_i(w_o), .valid_i(w_valid_o), .ready_i(w_ready_i));
  hca_stream_check #(.data_t(register_address_t)) u_ar_check (
      .clk_i, .rst_i, .data_i(ar_o), .valid_i(ar_valid_o), .ready_i(ar_ready_i)
  );
  hca_stream_check #(.data_t(response_t)) u_b_check (.clk_i, .rst_i, .data_i(b_o), .valid_i(b_valid_o), .ready_i(b_ready_i));
  hca_stream_check #(.data_t(register_read_t)) u_r_check (.clk_i, .rst_i, .data_i(r_o), .valid_i(r_valid_o), .ready_i(r_ready_i));

  always_ff @(posedge clk_i) begin
    if (r_valid_i) assert (rst_i || state_q == WAITING) else $error("data came without a read");
  end
endmodule
