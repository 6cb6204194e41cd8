// A map for Yosys that makes each clock an enable. In a step of a proof, any of the clocks may then have an edge.
(* techmap_celltype = "$dff" *)
module ticks #(parameter WIDTH = 1, CLK_POLARITY = 1) (input CLK, input [WIDTH-1:0] D, output [WIDTH-1:0] Q);
  \$ff #(.WIDTH(WIDTH)) _TECHMAP_REPLACE_ (.D(CLK ? D : Q), .Q(Q));
endmodule
