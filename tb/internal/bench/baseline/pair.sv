// Two adapters whose ports are variables, for replay.py to drive.
module pair (
    input logic clk
);
  pair_node a (.clk_i(clk));
  pair_node b (.clk_i(clk));
endmodule

module pair_node (
    input logic clk_i
);
  logic rst_i, idle_o, irq_o;
  logic [63:0] time_i, deadline_o, s_axil_wdata, s_axil_rdata, m_axi_awaddr, m_axi_araddr;
  logic [11:0] s_axil_awaddr, s_axil_araddr;
  logic [7:0] s_axil_wstrb, m_axi_awlen, m_axi_arlen;
  logic [2:0] m_axi_awsize, m_axi_arsize;
  logic [1:0] s_axil_bresp, s_axil_rresp, m_axi_bresp, m_axi_rresp, m_axi_awburst, m_axi_arburst;
  logic [1:0] m_axi_awid, m_axi_bid, m_axi_arid, m_axi_rid;
  logic [511:0] m_axi_wdata, m_axi_rdata, s_axis_tdata, m_axis_tdata;
  logic [63:0] m_axi_wstrb, s_axis_tkeep, m_axis_tkeep;
  logic s_axil_awvalid, s_axil_awready, s_axil_wvalid, s_axil_wready, s_axil_bvalid, s_axil_bready;
  logic s_axil_arvalid, s_axil_arready, s_axil_rvalid, s_axil_rready;
  logic m_axi_awvalid, m_axi_awready, m_axi_wlast, m_axi_wvalid, m_axi_wready, m_axi_bvalid, m_axi_bready;
  logic m_axi_arvalid, m_axi_arready, m_axi_rlast, m_axi_rvalid, m_axi_rready;
  logic s_axis_tlast, s_axis_tvalid, m_axis_tlast, m_axis_tvalid, m_axis_tready;

  hca_top adapter (.*);
endmodule
