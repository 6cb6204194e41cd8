// Counts nanoseconds. What a period has beyond whole ones is carried exactly, so it drifts only as the clock does.
module hca_time_base #(
    parameter int CLOCK_HZ = 250_000_000
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [63:0] set_time_i,
    input  logic        set_time_valid_i,
    output logic [63:0] time_o
);
  localparam int SECOND = 1_000_000_000;
  localparam int WHOLE = SECOND / CLOCK_HZ, REST = SECOND % CLOCK_HZ;

  logic [63:0] set_time_q;
  logic set_q, carries;
  int excess_q;  // The fraction after this cycle, less a whole nanosecond, in units of 1 / CLOCK_HZ of one

  assign carries = excess_q >= 0;

  always_ff @(posedge clk_i) begin
    set_time_q <= set_time_i;
    set_q      <= set_time_valid_i;

    if (rst_i) excess_q <= REST - CLOCK_HZ;
    else excess_q <= excess_q + (carries ? REST - CLOCK_HZ : REST);

    if (set_q) time_o <= set_time_q;
    else if (rst_i) time_o <= '0;
    else time_o <= time_o + (carries ? 64'(WHOLE) + 1'b1 : 64'(WHOLE));
  end
endmodule
