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
  // That the bus has taken and not finished. No AXI ID's queue has room for more than 64, and there are six.
  logic [8:0] bursts_q;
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

  // ---- Promises. Not every register has a reset: some are cleared by those before them, which takes four cycles.

  logic [2:0] held_q = '0;  // Cycles of rst_i, up to four

  always_ff @(posedge clk_i) begin
    if (rst_i) held_q <= held_q + 3'(!held_q[2]);
    else if (held_q != '0) begin
      held_q <= '0;
      assert (held_q[2]) else $error("rst_i was high for fewer than four cycles");
    end
    if (m_axi_arvalid || m_axi_awvalid) assert (rst_i || bursts_q < 9'd510) else $error("the count of bursts is about to wrap");
    if (m_axi_bvalid || (m_axi_rvalid && m_axi_rlast)) assert (rst_i || bursts_q != '0) else $error("a burst ended that was not counted");
    if (stop_o && !soft_q) assert (rst_i || cycles_q == '0) else $error("the last soft reset was cut short");
  end
endmodule
