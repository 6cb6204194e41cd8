// hca_deep_fifo is a queue.
module deep_fifo_proof (
    input logic       clk_i, rst_i, valid_i, ready_i,
    input logic [3:0] data_i
);
  logic [4:0][3:0] held;
  logic [3:0] data_o, count;
  logic valid_o, ready_o, running;

  hca_deep_fifo #(.data_t(logic [3:0]), .DEPTH(4)) u_dut (.*);

  queue_rules #(.CAPACITY(5), .LATENCY(2)) u_rules (
      .clk_i, .rst_i, .in_data_i(data_i), .in_valid_i(valid_i), .in_ready_i(ready_o),
      .out_data_i(data_o), .out_valid_i(valid_o), .out_ready_i(ready_i), .held_o(held), .count_o(count), .running_o(running)
  );

  always_comb begin
    if (valid_i) assume (ready_o);
    if (running) begin
      assert (u_dut.used <= 3'd4 && 4'(u_dut.used) + 4'(valid_o) == count);
      for (int i = 0; i < 4; i++) begin
        if (3'(i) < u_dut.used) assert (u_dut.u_memory.memory_q[2'(u_dut.read_q + 3'(i))] == (valid_o ? held[i+1] : held[i]));
      end
    end
  end
endmodule
