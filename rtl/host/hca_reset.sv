// The soft reset. No burst begins after the request, and once the bus has finished those that have, the stages are
// reset as at power-on. So no data or answer that belongs to the old state can reach the new one.
module hca_reset (
    input logic clk_i,
    input logic rst_i,

    input logic request_i,

    input logic m_axi_arvalid,
    input logic m_axi_arready,
    input logic m_axi_rvalid,
    input logic m_axi_rlast,
    input logic m_axi_awvalid,
    input logic m_axi_awready,
    input logic m_axi_bvalid,

    output logic stop_o,  // From the request to the end of the reset
    output logic rst_o  // Either reset
);
  logic [8:0] bursts_q;  // That the bus has taken and not finished
  logic [1:0] cycles_q;
  logic soft_q;

  assign rst_o = rst_i || soft_q;

  always_ff @(posedge clk_i) begin
    if (m_axi_arvalid || m_axi_awvalid || m_axi_rvalid || m_axi_bvalid) begin
      bursts_q <= bursts_q + 9'(m_axi_arvalid && m_axi_arready) + 9'(m_axi_awvalid && m_axi_awready) -
                  9'(m_axi_rvalid && m_axi_rlast) - 9'(m_axi_bvalid);
    end

    if (!stop_o) stop_o <= request_i;
    else if (!soft_q) soft_q <= bursts_q == '0 && !m_axi_arvalid && !m_axi_awvalid;
    else begin
      cycles_q <= cycles_q + 1'b1;
      if (cycles_q == '1) {stop_o, soft_q} <= '0;
    end

    if (rst_i) begin
      bursts_q <= '0;
      cycles_q <= '0;
      stop_o   <= 1'b0;
      soft_q   <= 1'b0;
    end
  end
endmodule
