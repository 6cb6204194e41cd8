// Keeps the completion counters. It works beside the rings, in their rhythm: once they have taken the write
// of a count, which brings an amount, it makes the counter's new value, and that is written in the amount's place.
module hca_comp_counters
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input comp_word_t  word_i,
    input logic [63:0] amount_i,
    input logic        replaces_i,  // The amount is the new value
    input logic        valid_i,  // A pulse, at most every second cycle

    output logic [63:0] value_o  // From the third cycle after it, for two
);
  comp_word_t word_q, stored_word_q;
  logic [63:0] amount_q, stored;
  logic replaces_q, reading_q, adding_q, storing_q;

  always_ff @(posedge clk_i) begin
    reading_q <= !rst_i && valid_i;
    adding_q  <= !rst_i && reading_q;
    storing_q <= !rst_i && adding_q;
    if (valid_i) begin
      word_q     <= word_i;
      amount_q   <= amount_i;
      replaces_q <= replaces_i;
    end
    if (adding_q) begin
      stored_word_q <= word_q;
      value_o       <= (replaces_q ? '0 : stored) + amount_q;
    end
  end

  hca_state_ram #(.data_t(logic [63:0]), .address_t(comp_word_t), .DEPTH(2 * COMP_COUNTERS), .RAM_STYLE(RAM_STYLE)) u_values (
      .clk_i, .write_i(storing_q), .write_address_i(stored_word_q), .write_data_i(value_o),
      .read_i(valid_i), .read_address_i(word_i), .read_data_o(stored)
  );

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (valid_i) assert (rst_i || !reading_q) else $error("a count came before the last one's value could reach it");
  end
endmodule
