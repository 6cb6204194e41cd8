// Brings levels into a clock. Each bit comes two or three cycles late, on its own, so only one may change at a time
// if they mean something together. They must come straight from registers. hca_shell.xdc finds `metastable_q` by name.
module hca_synchronizer #(
    parameter int WIDTH = 1
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [WIDTH-1:0] levels_i,
    output logic [WIDTH-1:0] levels_o
);
  (* ASYNC_REG = "TRUE" *) logic [WIDTH-1:0] metastable_q = '0;
  (* ASYNC_REG = "TRUE" *) logic [WIDTH-1:0] settled_q = '0;

  assign levels_o = settled_q;

  always_ff @(posedge clk_i) begin
    metastable_q <= rst_i ? '0 : levels_i;
    settled_q    <= rst_i ? '0 : metastable_q;
  end
endmodule
