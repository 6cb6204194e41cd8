// The counters that a driver can read. Each has one source of pulses.
module hca_counters
  import hca_layout_pkg::*, hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input counts_t    counts_i,
    input span_t      sent_bytes_i,  // With COUNTER_TX_PACKETS
    input span_t      received_bytes_i,  // With COUNTER_RX_PACKETS
    input logic [1:0] bus_errors_i,  // A read's and a write's

    input  logic [$bits(counter_e)-1:0] index_i,
    output logic [63:0]                 count_o  // Zero if there is no such counter
);
  logic [63:0] counters[COUNTER_COUNT];

  assign count_o = int'(index_i) < COUNTER_COUNT ? counters[int'(index_i)] : '0;

  for (genvar i = 0; i < COUNTER_COUNT; i++) begin : g_counter
    logic [63:0] count_q;

    assign counters[i] = count_q;

    always_ff @(posedge clk_i) begin
      if (rst_i) count_q <= '0;
      else if (counts_i != '0 || bus_errors_i != '0) begin
        unique case (counter_e'(i))
          COUNTER_TX_BYTES: if (counts_i[int'(COUNTER_TX_PACKETS)]) count_q <= count_q + 64'(sent_bytes_i);
          COUNTER_RX_BYTES: if (counts_i[int'(COUNTER_RX_PACKETS)]) count_q <= count_q + 64'(received_bytes_i);
          COUNTER_BUS_ERRORS: count_q <= count_q + 64'($countones(bus_errors_i));
          default: if (counts_i[i]) count_q <= count_q + 1'b1;
        endcase
      end
    end
  end
endmodule
