// Clients take turns: none is served twice while another has waited all along.
module hca_turn_check #(
    parameter int COUNT = 2
) (
    input logic clk_i,
    input logic rst_i,

    // These two count only with `serves_i`.
    input logic [COUNT-1:0] waiting_i,
    input int               served_i,
    input logic             serves_i
);
  logic [COUNT-1:0][COUNT-1:0] passed_q;  // For each client, those that have waited at its last turn and at each since

  always_ff @(posedge clk_i) begin
    if (rst_i) passed_q <= '0;
    else if (serves_i) begin
      automatic logic [COUNT-1:0] others = waiting_i & ~(COUNT'(1) << served_i);
      for (int i = 0; i < COUNT; i++) passed_q[i] <= i == served_i ? others : passed_q[i] & others;
      assert ((passed_q[served_i] & others) == '0) else $error("client %0d was served again, and others still wait", served_i);
    end
  end
endmodule
