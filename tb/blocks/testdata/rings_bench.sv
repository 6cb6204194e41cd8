// The rings alone, with a source of entries for CQ 1 and a driver that returns them, so that they can run unattended.
module rings_bench
  import hca_layout_pkg::*, hca_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_i,
    input  logic         store_cq,
    input  logic [15:0]  number,
    input  logic [511:0] given,
    input  logic         command_valid,
    output logic         command_ready,
    input  logic [63:0]  doorbell,
    input  logic         doorbell_valid,
    input  logic [31:0]  wanted,
    input  logic         solicited,
    output logic [31:0]  entries,
    output logic [31:0]  events
);
  control_t control;
  cq_write_t write, entry;
  cq_doorbell_t bell;
  logic [31:0] offered;
  logic ready, entry_valid, returns;

  assign returns = entry_valid && entries[7:0] == '1;

  always_comb begin
    {control, write, bell} = '0;
    {control.store_cq, control.number, control.given, control.opcode} = {store_cq, number, given, COMMAND_WRITE_CQ};
    {write.kind, write.number, write.solicited} = {CQ_WRITE_ENTRY, 16'd1, solicited};
    {bell.cq, bell.consumed} = {16'd1, entries[19:0]};
  end

  always_ff @(posedge clk_i) begin
    if (offered != wanted && ready) offered <= offered + 1;
    if (entry_valid && entry.number == 16'd1) entries <= entries + 1;
    if (entry_valid && entry.number == '0) events <= events + 1;
    if (rst_i) {offered, entries, events} <= '0;
  end

  hca_cq_rings u_dut (
      .clk_i, .rst_i, .control_i(control), .control_valid_i(command_valid), .control_ready_o(command_ready), .time_i('0),
      .doorbell_i(returns ? bell : doorbell), .doorbell_valid_i(returns || doorbell_valid), .doorbell_ready_o(),
      .cq_write_i(write), .cq_write_valid_i(offered != wanted), .cq_write_ready_o(ready),
      .entry_o(entry), .entry_valid_o(entry_valid), .entry_room_i(1'b1),
      .event_written_i(1'b0), .failed_cq_i('0), .failed_valid_i(1'b0), .failed_ready_o(),
      .cq_limit_o(), .broken_o(), .refused_o(), .events_lost_o(), .irq_o(), .active_o()
  );
endmodule
