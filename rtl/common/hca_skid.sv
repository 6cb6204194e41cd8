// Registers a stream in both directions, at full rate.
module hca_skid #(
    parameter type data_t = logic
) (
    input logic clk_i,
    input logic rst_i,

    input  data_t data_i,
    input  logic  valid_i,
    output logic  ready_o,

    output data_t data_o,
    output logic  valid_o,
    input  logic  ready_i
);
  data_t spare_q;

  always_ff @(posedge clk_i) begin
    if (!valid_o || ready_i) begin
      if (!ready_o) data_o <= spare_q;
      else if (valid_i) data_o <= data_i;
      valid_o <= valid_i || !ready_o;
      ready_o <= 1'b1;
    end else if (valid_i && ready_o) begin
      spare_q <= data_i;
      ready_o <= 1'b0;
    end
    if (rst_i) begin
      valid_o <= 1'b0;
      ready_o <= 1'b1;
    end else begin
      full: cover (!ready_o);
      empty: cover (valid_o && ready_i && ready_o && !valid_i);
    end
  end
endmodule
