// A short queue in distributed RAM. An entry can leave the cycle after it came.
// Its writer offers only what there is room for.
// With SLACK, `ready_o` falls that many entries early, for a writer that cannot stop at once.
module hca_fifo #(
    parameter type data_t = logic,
    parameter int DEPTH = 2,  // A power of two
    parameter int SLACK = 0,
    parameter int FULL = DEPTH - SLACK  // For coverage: the most that its writer can be made to put in
) (
    input logic clk_i,
    input logic rst_i,

    input  data_t data_i,
    input  logic  valid_i,
    output logic  ready_o,

    output data_t data_o,
    output logic  valid_o,
    input  logic  ready_i
);
  localparam int BITS = $clog2(DEPTH);

  logic [$bits(data_t)-1:0] memory_q[DEPTH];
  logic [BITS:0] write_q, read_q, used;

  assign used    = write_q - read_q;
  assign ready_o = used < (BITS + 1)'(DEPTH - SLACK);
  assign valid_o = used != '0;
  assign data_o  = memory_q[read_q[BITS-1:0]];

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      memory_q[write_q[BITS-1:0]] <= data_i;
      write_q <= write_q + 1'b1;
    end
    if (valid_o && ready_i) read_q <= read_q + 1'b1;
    if (rst_i) begin
      write_q <= '0;
      read_q  <= '0;
    end else begin
      full: cover (int'(used) >= FULL);
      empty: cover (int'(used) == 1 && ready_i && !valid_i);
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (valid_i) assert (rst_i || !used[BITS]) else $error("an entry came to a full queue");
  end
endmodule
