// A priority is overdue only once it has been paused for the patience, and always after twice that.
module hca_patience_check (
    input logic clk_i,
    input logic rst_i,

    input logic       tick_i,  // The lowest bit of the time in ticks
    input logic [6:0] patience_i,
    input logic [7:0] paused_i,
    input logic [7:0] overdue_i
);
  localparam int RESTARTS = 2;  // Ticks that may be lost as the count starts again

  logic [7:0][9:0] ticks_q;
  logic [6:0] patience_q;
  logic [7:0] paused_q;
  logic tick_q, counts, steady_q;

  assign counts = !(paused_i inside {8'h00, 8'hff}) && patience_i != '0 && !rst_i;

  always_ff @(posedge clk_i) begin
    if (!counts) paused_q <= '0;
    else begin
      {tick_q, patience_q, paused_q} <= {tick_i, patience_i, paused_i};
      steady_q <= paused_q == '0 || (steady_q && patience_i == patience_q);
      for (int i = 0; i < 8; i++) begin
        if (!paused_q[i]) ticks_q[i] <= '0;
        else begin
          if (tick_i != tick_q && ticks_q[i] != '1) ticks_q[i] <= ticks_q[i] + 1'b1;
          assert (!steady_q || (overdue_i[i] ? int'(ticks_q[i]) >= int'(patience_q) : int'(ticks_q[i]) <= 2 * int'(patience_q) + RESTARTS))
          else $error("priority %0d is overdue early or late, after %0d ticks", i, ticks_q[i]);
        end
      end
    end
  end
endmodule
