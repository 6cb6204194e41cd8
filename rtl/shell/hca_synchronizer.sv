// Brings levels into a clock. Each bit comes two or three cycles late, on its own, so only one may change at a time
// if they mean something together. They must come straight from registers. hca_shell.xdc finds `first_q` by name.
module hca_synchronizer #(
    parameter int WIDTH = 1
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [WIDTH-1:0] levels_i,
    output logic [WIDTH-1:0] levels_o
);
  (* ASYNC_REG = "TRUE" *) logic [WIDTH-1:0] first_q = '0;
  (* ASYNC_REG = "TRUE" *) logic [WIDTH-1:0] second_q = '0;

  assign levels_o = second_q;

  always_ff @(posedge clk_i) begin
    first_q  <= rst_i ? '0 : levels_i;
    second_q <= rst_i ? '0 : first_q;
  end
endmodule
