// What every queue promises: it hands out what it was given, once and in order; what it offers stands until it is
// taken; and it keeps nothing back. `held_o` is what it must now hold, oldest first, for a proof's own invariants.
module queue_rules #(
    parameter int WIDTH = 4,
    parameter int CAPACITY = 4,
    parameter int LATENCY = 1  // Cycles from an entry's arrival until it is offered
) (
    input logic clk_i,
    input logic rst_i,

    input logic [WIDTH-1:0] in_data_i,
    input logic             in_valid_i,
    input logic             in_ready_i,
    input logic [WIDTH-1:0] out_data_i,
    input logic             out_valid_i,
    input logic             out_ready_i,

    output logic [CAPACITY-1:0][WIDTH-1:0] held_o,
    output logic [3:0]                     count_o,
    output logic                           running_o
);
  logic was_reset_q = 1'b0;
  logic starved_q, was_full_q, enters, leaves;

  assign enters    = in_valid_i && in_ready_i;
  assign leaves    = out_valid_i && out_ready_i;
  assign running_o = was_reset_q && !rst_i;

  hca_stream_check #(logic [WIDTH-1:0]) u_out_check (
      .clk_i, .rst_i, .data_i(out_data_i), .valid_i(out_valid_i), .ready_i(out_ready_i)
  );

  always_ff @(posedge clk_i) begin
    automatic logic [CAPACITY-1:0][WIDTH-1:0] held = leaves ? held_o >> WIDTH : held_o;
    for (int i = 0; i < CAPACITY; i++) if (enters && count_o - 4'(leaves) == 4'(i)) held[i] = in_data_i;
    held_o      <= held;
    count_o     <= rst_i ? '0 : count_o + 4'(enters) - 4'(leaves);
    starved_q   <= !rst_i && !out_valid_i && count_o != '0;
    was_full_q  <= !rst_i && (was_full_q || count_o == 4'(CAPACITY));
    was_reset_q <= 1'b1;
  end

  always_comb begin
    if (!was_reset_q) assume (rst_i);
    if (running_o) begin
      assert (count_o <= 4'(CAPACITY));
      if (out_valid_i) assert (count_o != '0 && out_data_i == held_o[0]);
      if (LATENCY == 1 ? count_o != '0 : starved_q) assert (out_valid_i);
      if (count_o == '0) assert (in_ready_i);
      // The stream check compares only when an offer is taken. This makes it inductive.
      if (u_out_check.waits_q) assert (out_valid_i && out_data_i == u_out_check.offered_q);
      cover (was_full_q && count_o == '0);
      cover (enters && leaves && in_data_i != out_data_i);
    end
  end
endmodule
