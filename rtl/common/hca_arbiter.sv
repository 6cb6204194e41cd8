// Round robin. `choice_o` names a requester whenever there is one; once taken, that one goes to the back.
module hca_arbiter #(
    parameter int COUNT = 2
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [COUNT-1:0]         requests_i,
    output logic [$clog2(COUNT)-1:0] choice_o,
    input  logic                     take_i
);
  typedef logic [$clog2(COUNT)-1:0] choice_t;

  choice_t last_q;

  always_comb begin
    choice_o = '0;
    for (int i = COUNT - 1; i >= 0; i--) if (requests_i[i]) choice_o = choice_t'(i);
    for (int i = COUNT - 1; i > 0; i--) if (requests_i[i] && choice_t'(i) > last_q) choice_o = choice_t'(i);
  end

  always_ff @(posedge clk_i) begin
    if (rst_i) last_q <= '0;
    else if (take_i) last_q <= choice_o;
  end
endmodule
