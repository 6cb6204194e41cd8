// Reads the words of atomics ahead of their turn, so that many are under way. A word is read only once every earlier
// write to it is visible, and later writes wait behind the atomic, so the operation is atomic across QPs.
//
// Two hashed tables hold the number of the last job that wrote there: one by word for atomics, one by page for all other
// writes. A collision costs only time. An atomic on the same word as the one before it, whose read has not come back,
// joins that read instead. Each read thus serves only atomics that came before its data, and the host's stores are seen.
module hca_atomic_fetch
  import hca_pkg::*, hca_scatter_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic    wipe_i,
    input number_t wipe_number_i,

    // From three cycles after the question, until that atomic passes
    input  logic [63:0] address_i,
    input  logic        asks_i,
    output logic        clear_o,
    output logic        joins_o,

    // Each placement as it passes, and each job once its writes are visible
    input logic    passes_i,
    input logic    atomic_i,
    input logic    last_i,
    input extent_t extent_i,
    input logic    retired_i,

    output extent_t               fetch_o,
    output logic                  fetch_valid_o,
    input  logic                  fetch_ready_i,
    input  logic [DATA_WIDTH-1:0] beat_i,
    input  logic                  beat_error_i,
    input  logic                  beat_valid_i,

    output logic [63:0] word_o,
    output logic        word_error_o,
    output logic        word_valid_o,
    input  logic        word_ready_i,

    output logic active_o
);
  localparam int SLOTS = NUM_QPS < 128 ? 2 * NUM_QPS : 256;
  localparam int SLOT_BITS = $clog2(SLOTS);

  typedef logic [15:0] serial_t;  // Counts jobs. An entry as old as its wrap costs one wait
  typedef logic [7:0] tally_t;  // More than the placer and the write fence hold

  // Neighbours differ, and so do addresses that lie a power of two apart.
  function automatic number_t slot_of(logic [23:0] unit);
    logic [SLOT_BITS-1:0] slot = '0;
    for (int i = 0; i < $bits(unit); i += SLOT_BITS) slot ^= SLOT_BITS'(unit >> i);
    return number_t'(slot);
  endfunction

  // ---- Earlier writes

  number_t word_slot_q, page_slot_q;
  serial_t jobs_q, serial_q, last_atomic, last_write, atomic_age_q, write_age_q;
  tally_t unretired_q;
  logic notes_atomic_q, notes_write_q, looking_q, judging_q, same_q, clear_q, reads, reading, word_busy, page_busy;

  hca_flags #(.WIDTH($bits(serial_t)), .DEPTH(SLOTS)) u_words (
      .clk_i, .write_i(notes_atomic_q), .write_number_i(word_slot_q), .write_data_i(serial_q), .number_i(word_slot_q), .data_o(last_atomic)
  );

  hca_flags #(.WIDTH($bits(serial_t)), .DEPTH(SLOTS)) u_pages (
      .clk_i, .write_i(notes_write_q), .write_number_i(page_slot_q), .write_data_i(serial_q), .number_i(page_slot_q), .data_o(last_write)
  );

  assign word_busy = atomic_age_q < serial_t'(unretired_q);
  assign page_busy = write_age_q < serial_t'(unretired_q);
  assign clear_o   = clear_q && (joins_o || !fetch_valid_o);
  assign reads     = passes_i && atomic_i && !joins_o;
  assign active_o  = looking_q || retired_i;

  always_ff @(posedge clk_i) begin
    notes_atomic_q <= wipe_i || (passes_i && atomic_i);
    notes_write_q  <= wipe_i || (passes_i && !atomic_i && extent_i.length != '0);
    if (wipe_i) {word_slot_q, page_slot_q, serial_q} <= {wipe_number_i, wipe_number_i, serial_t'(0)};
    else if (asks_i || passes_i) begin
      automatic logic [35:3] address = asks_i ? address_i[35:3] : extent_i.address[35:3];
      word_slot_q <= slot_of(address[26:3]);
      page_slot_q <= slot_of(address[35:12]);
      serial_q    <= jobs_q + 1'b1;
    end

    if (rst_i) {jobs_q, unretired_q} <= '0;
    else if (passes_i || retired_i) begin
      jobs_q      <= passes_i && last_i ? jobs_q + 1'b1 : jobs_q;
      unretired_q <= (passes_i && last_i) == retired_i ? unretired_q : retired_i ? unretired_q - 1'b1 : unretired_q + 1'b1;
    end
  end

  always_ff @(posedge clk_i) begin
    looking_q <= !rst_i && asks_i;
    judging_q <= !rst_i && (looking_q || judging_q) && !passes_i;
    if (looking_q) begin
      atomic_age_q <= jobs_q - last_atomic;
      write_age_q  <= jobs_q - last_write;
      same_q       <= address_i == fetch_o.address;
    end
    if (judging_q && !passes_i) begin
      clear_q <= !page_busy && (!word_busy || (same_q && reading));
      joins_o <= same_q && reading;
    end else clear_q <= 1'b0;
  end

  // ---- Reads

  logic [2:0] lane;
  logic unused_lane_room, unused_word_room, unused;

  assign unused = ^extent_i;

  always_ff @(posedge clk_i) begin
    fetch_valid_o <= !rst_i && (reads || (fetch_valid_o && !fetch_ready_i));
    if (reads) fetch_o <= '{address: address_i, length: span_t'(hca_roce_pkg::ATOMIC_BYTES)};
  end

  hca_fifo #(.data_t(logic [2:0]), .DEPTH(PLACEMENTS)) u_lanes (
      .clk_i, .rst_i, .data_i(address_i[5:3]), .valid_i(reads), .ready_o(unused_lane_room),
      .data_o(lane), .valid_o(reading), .ready_i(beat_valid_i)
  );

  logic [64:0] arrived_q;
  logic arrives_q;

  always_ff @(posedge clk_i) begin
    arrives_q <= !rst_i && beat_valid_i;
    if (beat_valid_i) arrived_q <= {beat_error_i, beat_i[int'({lane, 6'd0})&(DATA_WIDTH-1)+:64]};
  end

  hca_fifo #(.data_t(logic [64:0]), .DEPTH(PLACEMENTS), .FULL(PLACEMENTS / 2)) u_arrived (
      .clk_i, .rst_i, .data_i(arrived_q), .valid_i(arrives_q), .ready_o(unused_word_room),
      .data_o({word_error_o, word_o}), .valid_o(word_valid_o), .ready_i(word_ready_i)
  );

  // ---- Promises

  hca_stream_check #(extent_t) u_fetch_check (.clk_i, .rst_i, .data_i(fetch_o), .valid_i(fetch_valid_o), .ready_i(fetch_ready_i));

  always_ff @(posedge clk_i) begin
    if (beat_valid_i) assert (rst_i || reading) else $error("an atomic's word came that was not asked for");
    if (retired_i) assert (rst_i || unretired_q != '0) else $error("more jobs were retired than had passed");
    if (reads) assert (rst_i || !(word_busy || page_busy)) else $error("a word was read while a write to it was under way");
  end
endmodule
