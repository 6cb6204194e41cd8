// hca_state_ram shows the entry that was read two cycles ago or before, with the value that was last written to it.
module state_ram_proof (
    input logic       clk_i, write_i, read_i,
    input logic [1:0] write_address_i, read_address_i,
    input logic [3:0] write_data_i
);
  logic [3:0] read_data_o, value_q;
  logic [1:0] watched_q;  // Any one entry
  logic written_q = 1'b0, asked_q = 1'b0, shown_q = 1'b0, arrives_q = 1'b0, writes;

  hca_state_ram #(.data_t(logic [3:0]), .address_t(logic [1:0]), .DEPTH(4)) u_dut (.*);

  assign writes = write_i && write_address_i == watched_q;

  always_ff @(posedge clk_i) begin
    watched_q <= written_q || write_i ? watched_q : watched_q + 1'b1;
    if (writes) begin
      written_q <= 1'b1;
      value_q   <= write_data_i;
    end
    arrives_q <= read_i;
    asked_q   <= read_i && read_address_i == watched_q && (written_q || writes);
    if (arrives_q) shown_q <= asked_q;
  end

  always_comb begin
    if (shown_q) assert (read_data_o == value_q);

    // What makes that inductive
    if (shown_q) assert (written_q && u_dut.shown_q == watched_q);
    if (written_q) assert (u_dut.u_memory.memory_q[watched_q] == value_q && u_dut.arrives_q == arrives_q);
    if (asked_q) assert (written_q);

    cover (asked_q && u_dut.missed_q);
    cover (asked_q && writes);
    cover (shown_q && !arrives_q && writes);
  end
endmodule
