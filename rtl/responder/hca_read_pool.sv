// The links between the entries that all QPs share. Each QP keeps the two ends of a list, and the free entries are one
// more. A list of any length is given back in one cycle.
module hca_read_pool
  import hca_replier_pkg::*;
#(
    parameter int ENTRIES = 2  // A power of two
) (
    input logic clk_i,
    input logic rst_i,

    input  pooled_t at_i,
    output pooled_t following_o,

    output pooled_t vacant_o,
    output logic    has_vacant_o,
    input  logic    take_i,

    // Either makes `to_i` follow `from_i`, or frees the list from `first_i` to `from_i`.
    input logic    link_i,
    input logic    release_i,
    input pooled_t from_i,
    input pooled_t to_i,
    input pooled_t first_i
);
  localparam int BITS = $clog2(ENTRIES);

  typedef struct packed {
    logic    valid;  // Only the free list ends by this
    pooled_t entry;
  } link_t;

  logic [$bits(link_t)-1:0] links_q[ENTRIES];
  link_t free_q;
  logic [BITS:0] touched_q;  // The entries from here on have not been used since reset, and are in no list
  logic unused;

  assign following_o  = pooled_t'(links_q[at_i[BITS-1:0]]);
  assign vacant_o     = free_q.valid ? free_q.entry : pooled_t'(touched_q[BITS-1:0]);
  assign has_vacant_o = free_q.valid || !touched_q[BITS];
  assign unused       = ^{at_i, from_i};

  always_ff @(posedge clk_i) begin
    if (link_i || release_i) links_q[from_i[BITS-1:0]] <= release_i ? free_q : link_t'{valid: 1'b1, entry: to_i};

    if (rst_i) free_q <= '0;
    else if (release_i) free_q <= '{valid: 1'b1, entry: first_i};
    else if (take_i && free_q.valid) free_q <= links_q[free_q.entry[BITS-1:0]];

    if (rst_i) touched_q <= '0;
    else if (take_i && !free_q.valid) touched_q <= touched_q + 1'b1;
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (take_i) assert (rst_i || has_vacant_o) else $error("an entry was taken from an empty pool");
    if (release_i) begin
      assert (rst_i || !(take_i || link_i)) else $error("the pool was asked for two things at once");
      assert (rst_i || !free_q.valid || free_q.entry != first_i) else $error("an entry was freed twice");
    end
  end
endmodule
