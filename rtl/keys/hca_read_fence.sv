// Knows whether a READ response may still be reading memory through a window. Payloads pass the gather stage in the
// order in which they start, so each window keeps only how many had started when it last allowed one.
//
// A mark is never cleared. Once the count has wrapped, an old one may look new, which costs a short wait and no more.
module hca_read_fence
  import hca_pkg::*;
#(
    parameter int NUM_MWS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic started_i,
    input logic passed_i,

    // The gather stage's lookups
    input logic    looks_up_i,
    input number_t looked_up_i,
    input logic    granted_i,  // By that window, LOOKUP_CYCLES later

    input  logic    asks_i,
    input  number_t number_i,
    output logic    under_way_o,  // Set until it knows better, which takes at least three cycles of asking
    output logic    blocks_o  // It knows, and one is
);
  typedef logic [15:0] tally_t;

  tally_t started_q, passed_q, mark, mark_q, ahead_q, flying_q;
  number_t numbers_q[LOOKUP_CYCLES];
  logic [LOOKUP_CYCLES-1:0] looking_q;
  logic [1:0] asked_q;

  hca_flags #(.WIDTH($bits(tally_t)), .DEPTH(NUM_MWS)) u_marks (
      .clk_i, .write_i(looking_q[LOOKUP_CYCLES-1] && granted_i), .write_number_i(numbers_q[LOOKUP_CYCLES-1]), .write_data_i(started_q),
      .number_i, .data_o(mark)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) {started_q, passed_q} <= '0;
    else begin
      if (started_i) started_q <= started_q + 1'b1;
      if (passed_i) passed_q <= passed_q + 1'b1;
    end

    looking_q <= rst_i ? '0 : {looking_q[LOOKUP_CYCLES-2:0], looks_up_i};
    if (looks_up_i) numbers_q[0] <= looked_up_i;
    for (int i = 1; i < LOOKUP_CYCLES; i++) if (looking_q[i-1]) numbers_q[i] <= numbers_q[i-1];

    asked_q     <= asks_i ? {asked_q[0], 1'b1} : '0;
    under_way_o <= !(asks_i && asked_q[1]) || ahead_q < flying_q;
    blocks_o    <= asks_i && asked_q[1] && ahead_q < flying_q;
    if (asks_i) begin
      mark_q   <= mark;
      ahead_q  <= mark_q + ~passed_q;
      flying_q <= started_q - passed_q;
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (passed_i) assert (rst_i || started_q != passed_q) else $error("a payload passed that had not started");
    if (started_i) assert (rst_i || signed'(tally_t'(started_q - passed_q)) >= 0) else $error("too many payloads are under way for a mark to tell");
    if (blocks_o) assert (rst_i || under_way_o) else $error("a READ blocks that is not under way");
  end
endmodule
