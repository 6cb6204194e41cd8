// hca_fifo is a queue.
module fifo_proof (
    input logic       clk_i, rst_i, valid_i, ready_i,
    input logic [3:0] data_i
);
  logic [3:0][3:0] held;
  logic [3:0] data_o, count;
  logic valid_o, ready_o, running;

  hca_fifo #(.data_t(logic [3:0]), .DEPTH(4)) u_dut (.*);

  queue_rules #(.CAPACITY(4), .LATENCY(1)) u_rules (
      .clk_i, .rst_i, .in_data_i(data_i), .in_valid_i(valid_i), .in_ready_i(ready_o),
      .out_data_i(data_o), .out_valid_i(valid_o), .out_ready_i(ready_i), .held_o(held), .count_o(count), .running_o(running)
  );

  always_comb begin
    if (valid_i) assume (ready_o);
    if (running) begin
      assert (4'(u_dut.used) == count);
      for (int i = 0; i < 4; i++) if (4'(i) < count) assert (u_dut.memory_q[2'(u_dut.read_q + 3'(i))] == held[i]);
    end
  end
endmodule
