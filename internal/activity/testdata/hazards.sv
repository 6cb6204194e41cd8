// Each part is something that a block could sleep through by mistake.
module hazards (
    input logic clk_i,
    input logic other_clk_i,
    input logic rst_ni,

    input logic        write_i,
    input logic [3:0]  write_at_i,
    input logic [3:0]  read_at_i,
    input logic [31:0] data_i,
    input logic        talks_i,

    output logic [31:0] stored_o,
    output logic [31:0] through_o,
    output logic [31:0] wide_o,
    output logic [31:0] swapped_o,
    output logic [7:0]  count_o,
    output logic [7:0]  crossed_o,
    output logic [5:0]  first_o
);
  // A memory changes under an address that stands still, and is read on another clock.
  // With fewer banks, a current Verilator would move their writes into code that is not rewritten.
  logic [31:0] written;
  for (genvar bank = 0; bank < 32; bank++) begin : g_banks
    logic memory_q[16];
    always_ff @(posedge clk_i) if (write_i) memory_q[write_at_i] <= data_i[bank];
    always_ff @(posedge other_clk_i) stored_o[bank] <= memory_q[read_at_i];
    assign written[bank] = memory_q[write_at_i];
  end

  // An output follows an input and a register, between edges too.
  assign through_o = stored_o ^ (data_i + written);

  // A part of a wide register is written, and a part of a wide sum is read.
  logic [255:0] wide_q, sum;
  always_ff @(posedge clk_i) if (write_i) wide_q[16*write_at_i+:16] <= data_i[15:0];
  assign sum    = wide_q + {8{stored_o}};
  assign wide_o = sum[14*read_at_i+:32];

  // Two registers change places while nothing else moves.
  logic [31:0] partner_q;
  always_ff @(posedge clk_i) begin
    if (write_i) {swapped_o, partner_q} <= {data_i, ~data_i};
    else if (read_at_i[0]) {swapped_o, partner_q} <= {partner_q, swapped_o};
  end

  // A counter runs down by itself, and has a reset that needs no clock.
  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) count_o <= 8'd40;
    else if (count_o != '0) count_o <= count_o - 1'b1;
  end

  always_ff @(negedge other_clk_i) crossed_o <= count_o + {4'd0, read_at_i};

  // A loop is left early.
  function automatic logic [5:0] first_one(logic [31:0] bits);
    for (int i = 0; i < 32; i++) if (bits[i] && bits[(i+1)%32]) return 6'(i);
    return 6'd32;
  endfunction
  always_ff @(posedge clk_i) first_o <= first_one(stored_o);

  // These print in every cycle, though nothing changes.
  always_ff @(posedge clk_i) begin
    if (talks_i) $display("talking at %0t", $time);
    if (talks_i && write_i) assert (data_i[0]) else $warning("an even word");
  end

`ifdef FOREIGN_CODE
  always_ff @(posedge clk_i) if (write_i) $c("std::puts(\"from C\");");
`endif
endmodule
