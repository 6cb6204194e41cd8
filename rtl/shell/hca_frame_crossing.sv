// Takes whole frames from one clock to another. A frame leaves only once all of it is stored, so it has no gaps,
// whatever the clocks and however it came. A frame that is not stored leaves no trace.
//
// A reset of either side empties the buffer. The other side keeps to the bounds of its frames: the rest of one that
// is coming in is passed over, and one that is going out is finished first.
module hca_frame_crossing
  import hca_shell_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int BUFFER_BYTES = 16384,  // A power of two
    parameter bit STALLS = 1  // Without room, a frame waits. Otherwise it is lost, and `ready_o` is always high
) (
    input  logic                    in_clk_i,
    input  logic                    in_rst_i,
    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] keep_i,
    input  logic                    last_i,
    input  logic                    unwanted_i,  // With the last beat
    input  logic                    valid_i,
    output logic                    ready_o,
    output logic                    lost_o,  // A wanted frame found no room, was longer than the buffer, or met a reset

    input  logic                    out_clk_i,
    input  logic                    out_rst_i,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,
    input  logic                    ready_i
);
  localparam int DEPTH = BUFFER_BYTES / (DATA_WIDTH / 8);
  localparam int BITS = $clog2(DEPTH);
  typedef logic [BITS:0] count_t;

  typedef struct packed {
    logic [DATA_WIDTH-1:0]   data;
    logic [DATA_WIDTH/8-1:0] keep;
    logic                    last;
  } beat_t;

  (* ram_style = "block" *) logic [$bits(beat_t)-1:0] memory_q[DEPTH];
  reset_t in_reset, out_reset;
  count_t read, read_seen;
  logic leaving;

  hca_reset_crossing u_reset (
      .a_clk_i(in_clk_i), .a_rst_i(in_rst_i), .a_reset_o(in_reset),
      .b_clk_i(out_clk_i), .b_rst_i(out_rst_i), .b_busy_i(leaving), .b_reset_o(out_reset)
  );

  // ---- In. Beats from `stored_q` up to `written_q` are those of an unfinished frame.

  beat_t beat;
  count_t written_q, stored_q;
  logic coming_q, skips_q, news_q, news_ready, full, too_long, enters, coming, loses, stores;

  assign beat     = '{data: data_i, keep: keep_i, last: last_i};
  assign full     = (written_q ^ read_seen) == count_t'(DEPTH);
  assign too_long = (written_q ^ stored_q) == count_t'(DEPTH);
  assign ready_o  = !STALLS || !full || too_long || skips_q;
  assign enters   = valid_i && ready_o;
  assign coming   = enters ? !last_i : coming_q;
  assign loses    = skips_q || in_reset.hold || (valid_i && (STALLS ? too_long : full));
  assign stores   = enters && last_i && !loses && !unwanted_i;

  always_ff @(posedge in_clk_i) begin
    if (valid_i && !full && !in_reset.hold) memory_q[written_q[BITS-1:0]] <= beat;

    if (in_reset.hold) written_q <= '0;
    else if (enters) written_q <= loses || (last_i && unwanted_i) ? stored_q : written_q + 1'b1;

    if (in_reset.hold) stored_q <= '0;
    else if (stores) stored_q <= written_q + 1'b1;

    news_q   <= !in_reset.hold && (stores || (news_q && !news_ready));
    coming_q <= !in_rst_i && coming;
    skips_q  <= !in_rst_i && coming && loses;
    lost_o   <= !in_rst_i && enters && last_i && loses && !unwanted_i;
  end

  // ---- Between. `stored_q` moves by whole frames, which Gray code cannot follow, so it crosses as a message.

  count_t stored, limit_q;
  logic stored_valid, reads;

  hca_stream_crossing #(.data_t(count_t), .DEPTH(2)) u_stored (
      .in_clk_i, .in_reset_i(in_reset), .data_i(stored_q), .valid_i(news_q), .ready_o(news_ready),
      .out_clk_i, .out_reset_i(out_reset), .data_o(stored), .valid_o(stored_valid), .ready_i(1'b1)
  );

  hca_count_crossing #(.WIDTH(BITS + 1)) u_read (
      .in_clk_i(out_clk_i), .in_reset_i(out_reset), .step_i(reads), .in_count_o(read),
      .out_clk_i(in_clk_i), .out_hold_i(in_reset.hold), .out_count_o(read_seen)
  );

  // ---- Out

  beat_t fetched_q, offer;
  logic fetched_valid_q, leaving_q, room, leaves;

  assign reads   = read != limit_q && (!fetched_valid_q || room);
  assign leaves  = fetched_valid_q && room && !out_reset.hold;
  assign leaving = leaves ? !fetched_q.last : leaving_q;

  always_ff @(posedge out_clk_i) begin
    if (reads) fetched_q <= memory_q[read[BITS-1:0]];

    if (out_reset.hold) limit_q <= '0;
    else if (stored_valid) limit_q <= stored;

    fetched_valid_q <= !out_reset.hold && (reads || (fetched_valid_q && !room));
    leaving_q       <= !out_rst_i && leaving;
  end

  hca_skid #(.data_t(beat_t)) u_offer (
      .clk_i(out_clk_i), .rst_i(out_rst_i), .data_i(fetched_q), .valid_i(leaves), .ready_o(room),
      .data_o(offer), .valid_o, .ready_i
  );

  assign data_o = offer.data;
  assign keep_o = offer.keep;
  assign last_o = offer.last;

  // ---- Promises

  hca_stream_check #(.data_t(beat_t)) u_check (.clk_i(out_clk_i), .rst_i(out_rst_i), .data_i(offer), .valid_i(valid_o), .ready_i);

  always_ff @(posedge out_clk_i) begin
    if (leaving_q) assert (out_rst_i || (fetched_valid_q && !out_reset.hold)) else $error("there is a gap in a frame");
  end
endmodule
