// What hca_reset_crossing promises its two sides. Its own proof asserts `kept_o`, and those of its users assume it.
//
// A side clears only while both are held. One that has been stopped, or has seen either clear, runs again only after
// a moment at which both were clean.
module reset_rules (
    input  logic                        step_i,
    input  logic [1:0]                  clocks_i,
    input  hca_shell_pkg::reset_t [1:0] resets_i,
    output logic                        kept_o
);
  logic [1:0] dirty_q = '1;  // It has run since it last cleared
  logic [1:0] owes_q = '1;
  logic [1:0] holds, clears, dirty;

  assign holds  = {resets_i[1].hold, resets_i[0].hold};
  assign clears = {resets_i[1].clear, resets_i[0].clear};
  assign dirty  = (dirty_q & ~(clocks_i & clears)) | (clocks_i & ~holds);
  assign kept_o = (clears == '0 || holds == '1) && (owes_q & ~holds) == '0;

  always_ff @(posedge step_i) begin
    dirty_q <= dirty;
    owes_q  <= dirty == '0 ? '0 : (clocks_i & clears) != '0 ? '1 : owes_q | (clocks_i & holds & dirty_q);
  end

  always_comb assume (step_i);
endmodule
