// The parts of hca_shell, with the test in the adapter's place. Each clock has those edges of clk_i that its tick allows.
module shell_bench
  import hca_shell_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_i,

    input  logic        adapter_tick,
    input  logic        adapter_rst,
    input  logic        host_tick,
    input  logic        host_rst,
    input  logic        rx_tick,
    input  logic        rx_rst,
    input  logic        tx_tick,
    input  logic        tx_rst,
    output logic        held,
    output logic [63:0] time_now,
    input  logic [63:0] set_time,
    input  logic        set_time_valid,
    output logic        rx_bad_pulse,
    output logic        rx_lost,
    output logic        rx_pass_lost,
    output logic        tx_lost,
    output logic        tx_pass_lost,

    input  logic [63:0] rx_data,
    input  logic [7:0]  rx_keep,
    input  logic        rx_last,
    input  logic        rx_bad,
    input  logic        rx_valid,

    output logic [63:0] adapter_rx_data,
    output logic [7:0]  adapter_rx_keep,
    output logic        adapter_rx_last,
    output logic        adapter_rx_valid,

    output logic [63:0] pass_rx_data,
    output logic [7:0]  pass_rx_keep,
    output logic        pass_rx_last,
    output logic        pass_rx_valid,
    input  logic        pass_rx_ready,

    input  logic [63:0] adapter_tx_data,
    input  logic [7:0]  adapter_tx_keep,
    input  logic        adapter_tx_last,
    input  logic        adapter_tx_valid,
    output logic        adapter_tx_ready,

    input  logic [63:0] pass_tx_data,
    input  logic [7:0]  pass_tx_keep,
    input  logic        pass_tx_last,
    input  logic        pass_tx_valid,
    output logic        pass_tx_ready,

    output logic [63:0] tx_data,
    output logic [7:0]  tx_keep,
    output logic        tx_last,
    output logic        tx_valid,
    input  logic        tx_ready,

    input  logic [1:0]  adapter_ar_id,
    input  logic [63:0] adapter_ar_address,
    input  logic [7:0]  adapter_ar_len,
    input  logic        adapter_ar_valid,
    output logic        adapter_ar_ready,

    output logic [1:0]  ar_id,
    output logic [63:0] ar_address,
    output logic [7:0]  ar_len,
    output logic        ar_valid,
    input  logic        ar_ready,

    input  logic [1:0]  r_id,
    input  logic [63:0] r_data,
    input  logic [1:0]  r_response,
    input  logic        r_last,
    input  logic        r_valid,
    output logic        r_ready,

    output logic [1:0]  adapter_r_id,
    output logic [63:0] adapter_r_data,
    output logic [1:0]  adapter_r_response,
    output logic        adapter_r_last,
    output logic        adapter_r_valid,
    input  logic        adapter_r_ready,

    input  logic [1:0]  adapter_aw_id,
    input  logic [63:0] adapter_aw_address,
    input  logic [7:0]  adapter_aw_len,
    input  logic        adapter_aw_valid,
    output logic        adapter_aw_ready,

    output logic [1:0]  aw_id,
    output logic [63:0] aw_address,
    output logic [7:0]  aw_len,
    output logic        aw_valid,
    input  logic        aw_ready,

    input  logic [63:0] adapter_w_data,
    input  logic [7:0]  adapter_w_keep,
    input  logic        adapter_w_valid,
    output logic        adapter_w_ready,

    output logic [63:0] w_data,
    output logic [7:0]  w_keep,
    output logic        w_last,
    output logic        w_valid,
    input  logic        w_ready,

    input  logic [1:0]  b_id,
    input  logic [1:0]  b_response,
    input  logic        b_valid,
    output logic        b_ready,

    output logic [1:0]  adapter_b_id,
    output logic [1:0]  adapter_b_response,
    output logic        adapter_b_valid,
    input  logic        adapter_b_ready,

    input  logic [11:0] lite_aw_address,
    input  logic        lite_aw_valid,
    output logic        lite_aw_ready,

    input  logic [63:0] lite_w_data,
    input  logic [7:0]  lite_w_keep,
    input  logic        lite_w_valid,
    output logic        lite_w_ready,

    output logic [1:0]  lite_b_response,
    output logic        lite_b_valid,
    input  logic        lite_b_ready,

    input  logic [11:0] lite_ar_address,
    input  logic        lite_ar_valid,
    output logic        lite_ar_ready,

    output logic [63:0] lite_r_data,
    output logic [1:0]  lite_r_response,
    output logic        lite_r_valid,
    input  logic        lite_r_ready,

    output logic [11:0] adapter_lite_aw_address,
    output logic        adapter_lite_aw_valid,
    input  logic        adapter_lite_aw_ready,

    output logic [63:0] adapter_lite_w_data,
    output logic [7:0]  adapter_lite_w_keep,
    output logic        adapter_lite_w_valid,
    input  logic        adapter_lite_w_ready,

    input  logic [1:0]  adapter_lite_b_response,
    input  logic        adapter_lite_b_valid,
    output logic        adapter_lite_b_ready,

    output logic [11:0] adapter_lite_ar_address,
    output logic        adapter_lite_ar_valid,
    input  logic        adapter_lite_ar_ready,

    input  logic [63:0] adapter_lite_r_data,
    input  logic [1:0]  adapter_lite_r_response,
    input  logic        adapter_lite_r_valid,
    output logic        adapter_lite_r_ready
);
  reset_t reset, host_reset_i;
  logic clk, host_clk_i, rx_clk_i, tx_clk_i, rst, host_rst_i, rx_rst_i, tx_rst_i;

  assign {clk, host_clk_i, rx_clk_i, tx_clk_i} = {4{clk_i}} & ({4{rst_i}} | {adapter_tick, host_tick, rx_tick, tx_tick});
  assign {rst, host_rst_i, rx_rst_i, tx_rst_i} = {4{rst_i}} | {adapter_rst, host_rst, rx_rst, tx_rst};
  assign held = reset.hold || host_reset_i.hold;

  hca_reset_crossing u_reset (
      .a_clk_i(clk), .a_rst_i(rst), .a_reset_o(reset), .b_clk_i(host_clk_i), .b_rst_i(host_rst_i), .b_busy_i(1'b0), .b_reset_o(host_reset_i)
  );

  hca_time_base #(.CLOCK_HZ(322_265_625)) u_time_base (
      .clk_i(clk), .rst_i(rst), .set_time_i(set_time), .set_time_valid_i(set_time_valid), .time_o(time_now)
  );

  hca_shell_receive #(.DATA_WIDTH(64), .BUFFER_BYTES(1024)) u_receive (
      .clk_i(clk), .rst_i(rst), .rx_bad_o(rx_bad_pulse), .rx_lost_o(rx_lost), .rx_pass_lost_o(rx_pass_lost),
      .s_axis_tdata(rx_data), .s_axis_tkeep(rx_keep), .s_axis_tlast(rx_last), .s_axis_tvalid(rx_valid), .s_axis_tuser(rx_bad),
      .data_o(adapter_rx_data), .keep_o(adapter_rx_keep), .last_o(adapter_rx_last), .valid_o(adapter_rx_valid),
      .m_axis_pass_tdata(pass_rx_data), .m_axis_pass_tkeep(pass_rx_keep), .m_axis_pass_tlast(pass_rx_last),
      .m_axis_pass_tvalid(pass_rx_valid), .m_axis_pass_tready(pass_rx_ready), .*
  );

  hca_shell_transmit #(.DATA_WIDTH(64), .BUFFER_BYTES(1024)) u_transmit (
      .clk_i(clk), .rst_i(rst), .tx_lost_o(tx_lost), .tx_pass_lost_o(tx_pass_lost),
      .data_i(adapter_tx_data), .keep_i(adapter_tx_keep), .last_i(adapter_tx_last),
      .valid_i(adapter_tx_valid), .ready_o(adapter_tx_ready),
      .s_axis_pass_tdata(pass_tx_data), .s_axis_pass_tkeep(pass_tx_keep), .s_axis_pass_tlast(pass_tx_last),
      .s_axis_pass_tvalid(pass_tx_valid), .s_axis_pass_tready(pass_tx_ready),
      .m_axis_tdata(tx_data), .m_axis_tkeep(tx_keep), .m_axis_tlast(tx_last), .m_axis_tvalid(tx_valid), .m_axis_tready(tx_ready), .*
  );

  hca_shell_reads #(.DATA_WIDTH(64), .MAX_BURST_BYTES(64)) u_reads (
      .clk_i(clk), .reset_i(reset), .burst_i({adapter_ar_id, adapter_ar_address, adapter_ar_len}),
      .burst_valid_i(adapter_ar_valid), .burst_ready_o(adapter_ar_ready),
      .id_o(adapter_r_id), .data_o(adapter_r_data), .response_o(adapter_r_response), .last_o(adapter_r_last),
      .valid_o(adapter_r_valid), .ready_i(adapter_r_ready),
      .m_axi_arid(ar_id), .m_axi_araddr(ar_address), .m_axi_arlen(ar_len), .m_axi_arvalid(ar_valid), .m_axi_arready(ar_ready),
      .m_axi_rid(r_id), .m_axi_rdata(r_data), .m_axi_rresp(r_response), .m_axi_rlast(r_last),
      .m_axi_rvalid(r_valid), .m_axi_rready(r_ready), .*
  );

  hca_shell_writes #(.DATA_WIDTH(64), .MAX_BURST_BYTES(64)) u_writes (
      .clk_i(clk), .reset_i(reset), .burst_i({adapter_aw_id, adapter_aw_address, adapter_aw_len}),
      .burst_valid_i(adapter_aw_valid), .burst_ready_o(adapter_aw_ready),
      .data_i(adapter_w_data), .strobes_i(adapter_w_keep), .valid_i(adapter_w_valid), .ready_o(adapter_w_ready),
      .answer_o({adapter_b_id, adapter_b_response}), .answer_valid_o(adapter_b_valid), .answer_ready_i(adapter_b_ready),
      .m_axi_awid(aw_id), .m_axi_awaddr(aw_address), .m_axi_awlen(aw_len), .m_axi_awvalid(aw_valid), .m_axi_awready(aw_ready),
      .m_axi_wdata(w_data), .m_axi_wstrb(w_keep), .m_axi_wlast(w_last), .m_axi_wvalid(w_valid), .m_axi_wready(w_ready),
      .m_axi_bid(b_id), .m_axi_bresp(b_response), .m_axi_bvalid(b_valid), .m_axi_bready(b_ready), .*
  );

  hca_shell_registers #(.AXIL_WIDTH(64)) u_registers (
      .clk_i(clk), .reset_i(reset),
      .s_axil_awaddr(lite_aw_address), .s_axil_awvalid(lite_aw_valid), .s_axil_awready(lite_aw_ready),
      .s_axil_wdata(lite_w_data), .s_axil_wstrb(lite_w_keep), .s_axil_wvalid(lite_w_valid), .s_axil_wready(lite_w_ready),
      .s_axil_bresp(lite_b_response), .s_axil_bvalid(lite_b_valid), .s_axil_bready(lite_b_ready),
      .s_axil_araddr(lite_ar_address), .s_axil_arvalid(lite_ar_valid), .s_axil_arready(lite_ar_ready),
      .s_axil_rdata(lite_r_data), .s_axil_rresp(lite_r_response), .s_axil_rvalid(lite_r_valid), .s_axil_rready(lite_r_ready),
      .aw_o(adapter_lite_aw_address), .aw_valid_o(adapter_lite_aw_valid), .aw_ready_i(adapter_lite_aw_ready),
      .w_o({adapter_lite_w_data, adapter_lite_w_keep}), .w_valid_o(adapter_lite_w_valid), .w_ready_i(adapter_lite_w_ready),
      .b_i(adapter_lite_b_response), .b_valid_i(adapter_lite_b_valid), .b_ready_o(adapter_lite_b_ready),
      .ar_o(adapter_lite_ar_address), .ar_valid_o(adapter_lite_ar_valid), .ar_ready_i(adapter_lite_ar_ready),
      .r_i({adapter_lite_r_data, adapter_lite_r_response}), .r_valid_i(adapter_lite_r_valid), .r_ready_o(adapter_lite_r_ready), .*
  );
endmodule
