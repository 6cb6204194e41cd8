// A map for Yosys that makes each cover an assertion, which fails where the cover is reached.
(* techmap_celltype = "$cover" *)
module covers (input A, input EN);
  \$assert _TECHMAP_REPLACE_ (.A(!A), .EN(EN));
endmodule
