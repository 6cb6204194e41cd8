// hca_skid is a queue of two, and stops its writer only when both are taken.
module skid_proof (
    input logic       clk_i, rst_i, valid_i, ready_i,
    input logic [3:0] data_i
);
  logic [1:0][3:0] held;
  logic [3:0] data_o, count;
  logic valid_o, ready_o, running;

  hca_skid #(.data_t(logic [3:0])) u_dut (.*);

  queue_rules #(.CAPACITY(2), .LATENCY(1)) u_rules (
      .clk_i, .rst_i, .in_data_i(data_i), .in_valid_i(valid_i), .in_ready_i(ready_o),
      .out_data_i(data_o), .out_valid_i(valid_o), .out_ready_i(ready_i), .held_o(held), .count_o(count), .running_o(running)
  );

  always_comb begin
    if (running) begin
      assert (ready_o == (count < 4'd2));
      if (count == 4'd2) assert (u_dut.spare_q == held[1]);
    end
  end
endmodule
