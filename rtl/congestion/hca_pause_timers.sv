// Timers that count pause quanta, in steps of 64 ns. Each runs at least as long as it was set for, and less than a
// quantum and two steps longer. A step takes a cycle, so the clock must be faster than 32 MHz.
//
// While no timer is near its end they lag behind, and catch up once in every tick. The adapter can be idle in between.
module hca_pause_timers #(
    parameter int COUNT = 2
) (
    input logic clk_i,
    input logic rst_i,

    input logic [7:0]  now_i,  // In steps
    input logic [15:0] speed_i,  // Quanta in 256 steps

    input  logic [COUNT-1:0]       sets_i,
    input  logic [COUNT-1:0][15:0] quanta_i,  // Zero stops a timer
    output logic [COUNT-1:0]       running_o,

    output logic active_o
);
  logic [COUNT-1:0][15:0] left_q;
  logic [COUNT-1:0] fresh_q;  // It was set after the step that the timers have reached
  logic [8:0] whole_q;  // Quanta in the next step
  logic [7:0] counted_q, fraction_q;
  logic near_q, level_q, behind, steps;

  assign behind   = counted_q != now_i;
  assign active_o = running_o != '0 && (near_q || fresh_q != '0 || counted_q[7:4] != now_i[7:4]);
  assign steps    = active_o && behind;

  always_ff @(posedge clk_i) begin
    if (sets_i != '0 || active_o) begin
      automatic logic near = 1'b0;
      for (int i = 0; i < COUNT; i++) begin
        automatic logic [16:0] rest = 17'(left_q[i]) - 17'(whole_q);
        near |= running_o[i] && left_q[i] <= speed_i >> 3;
        if (sets_i[i]) {left_q[i], running_o[i], fresh_q[i]} <= {quanta_i[i], {2{quanta_i[i] != '0}}};
        else if (steps && fresh_q[i]) fresh_q[i] <= !level_q;
        else if (steps) {left_q[i], running_o[i]} <= {rest[15:0], running_o[i] && !rest[16]};
      end
      near_q  <= near;
      level_q <= active_o && !behind && sets_i == '0;
      if (running_o == '0) {counted_q, whole_q, fraction_q} <= {now_i, 17'(speed_i)};
      else if (steps) {counted_q, whole_q, fraction_q} <= {counted_q + 1'b1, 17'(speed_i) + 17'(fraction_q)};
    end
    if (rst_i) {running_o, fresh_q} <= '0;
  end

  // ---- Promises

  hca_pause_check #(.COUNT(COUNT)) u_check (.level_i(!behind), .running_i(running_o), .left_i(left_q), .*);
endmodule
