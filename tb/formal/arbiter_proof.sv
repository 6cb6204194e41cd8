// hca_arbiter chooses a requester, and passes over one that keeps asking at most COUNT - 1 times.
module arbiter_proof #(
    parameter int COUNT = 4
) (
    input logic             clk_i, rst_i, take_i,
    input logic [COUNT-1:0] requests_i
);
  logic was_reset_q = 1'b0;
  logic [$clog2(COUNT)-1:0] choice_o;

  hca_arbiter #(.COUNT(COUNT)) u_dut (.*);

  always_ff @(posedge clk_i) was_reset_q <= 1'b1;

  always_comb begin
    if (!was_reset_q) assume (rst_i);
    if (requests_i != '0) assert (requests_i[choice_o]);
  end

  for (genvar i = 0; i < COUNT; i++) begin : g_client
    int passed_q;

    always_ff @(posedge clk_i) begin
      if (rst_i || !requests_i[i] || (take_i && choice_o == i)) passed_q <= 0;
      else if (take_i) passed_q <= passed_q + 1;
    end

    always_comb begin
      if (was_reset_q) begin
        // The times that it has been passed over, and the clients that are still ahead of it
        assert (passed_q inside {[0 : COUNT - 1]} && passed_q + (i + COUNT - 1 - int'(u_dut.last_q)) % COUNT < COUNT);
        cover (passed_q == COUNT - 1);
      end
    end
  end
endmodule
