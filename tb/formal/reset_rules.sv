// What hca_reset_crossing promises its two sides. Its own proof asserts `kept_o`, and those of its users assume it.
module reset_rules (
    input  logic                        step_i,
    input  logic [1:0]                  clocks_i,
    input  hca_shell_pkg::reset_t [1:0] resets_i,
    output logic                        kept_o
);
  logic [1:0] holds, clears, kept;

  assign kept_o = kept == '1;

  for (genvar side = 0; side < 2; side++) begin : g_side
    logic owes_q = 1'b1;  // It has been held, or the other side has cleared, since it last ran
    logic [1:0] cleared_q = '0;  // Who has cleared since

    assign holds[side]  = resets_i[side].hold;
    assign clears[side] = resets_i[side].clear;
    assign kept[side]   = holds[side] || (clears == '0 && (!owes_q || cleared_q == '1));

    always_ff @(posedge step_i) begin
      owes_q    <= holds[side] && (owes_q || clocks_i[side] || (clocks_i & clears) != '0);
      cleared_q <= holds[side] ? cleared_q | (clocks_i & clears) : '0;
    end
  end

  always_comb assume (step_i);
endmodule
