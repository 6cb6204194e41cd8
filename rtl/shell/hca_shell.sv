// The adapter as a board needs it, between a host bus and a MAC with clocks of their own. Every output is a register
// or a constant. This file only wires the parts together; docs/integration.md has the rules.
module hca_shell
  import hca_shell_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 1024,
    parameter int NUM_CQS = 2048,
    parameter int NUM_MRS = 4096,
    parameter int IMMEDIATE = 1,
    parameter string RAM_STYLE = "block",
    parameter int GID_TABLE = 1,
    parameter int CONGESTION = 1,
    parameter int CLOCK_HZ = 250_000_000,
    parameter int AXIL_WIDTH = 64,
    parameter int MAX_BURST_BYTES = 4096,
    parameter int BUFFER_BYTES = 16384,
    parameter int AR_CACHE = 2,
    parameter int AW_CACHE = 2,
    parameter int AX_PROT = 2
) (
    // ---- On the adapter's clock

    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [63:0] set_time_i,
    input  logic        set_time_valid_i,
    output logic [63:0] time_o,
    output logic        tx_lost_o,

    // ---- On the host's clock

    input  logic host_clk_i,
    input  logic host_rst_i,
    output logic irq_o,

    input  logic [11:0]             s_axil_awaddr,
    input  logic                    s_axil_awvalid,
    output logic                    s_axil_awready,
    input  logic [AXIL_WIDTH-1:0]   s_axil_wdata,
    input  logic [AXIL_WIDTH/8-1:0] s_axil_wstrb,
    input  logic                    s_axil_wvalid,
    output logic                    s_axil_wready,
    output logic [1:0]              s_axil_bresp,
    output logic                    s_axil_bvalid,
    input  logic                    s_axil_bready,
    input  logic [11:0]             s_axil_araddr,
    input  logic                    s_axil_arvalid,
    output logic                    s_axil_arready,
    output logic [AXIL_WIDTH-1:0]   s_axil_rdata,
    output logic [1:0]              s_axil_rresp,
    output logic                    s_axil_rvalid,
    input  logic                    s_axil_rready,

    output logic [1:0]              m_axi_awid,
    output logic [63:0]             m_axi_awaddr,
    output logic [7:0]              m_axi_awlen,
    output logic [2:0]              m_axi_awsize,
    output logic [1:0]              m_axi_awburst,
    output logic [3:0]              m_axi_awcache,
    output logic [2:0]              m_axi_awprot,
    output logic                    m_axi_awvalid,
    input  logic                    m_axi_awready,
    output logic [DATA_WIDTH-1:0]   m_axi_wdata,
    output logic [DATA_WIDTH/8-1:0] m_axi_wstrb,
    output logic                    m_axi_wlast,
    output logic                    m_axi_wvalid,
    input  logic                    m_axi_wready,
    input  logic [1:0]              m_axi_bid,
    input  logic [1:0]              m_axi_bresp,
    input  logic                    m_axi_bvalid,
    output logic                    m_axi_bready,
    output logic [1:0]              m_axi_arid,
    output logic [63:0]             m_axi_araddr,
    output logic [7:0]              m_axi_arlen,
    output logic [2:0]              m_axi_arsize,
    output logic [1:0]              m_axi_arburst,
    output logic [3:0]              m_axi_arcache,
    output logic [2:0]              m_axi_arprot,
    output logic                    m_axi_arvalid,
    input  logic                    m_axi_arready,
    input  logic [1:0]              m_axi_rid,
    input  logic [DATA_WIDTH-1:0]   m_axi_rdata,
    input  logic [1:0]              m_axi_rresp,
    input  logic                    m_axi_rlast,
    input  logic                    m_axi_rvalid,
    output logic                    m_axi_rready,

    input  logic [DATA_WIDTH-1:0]   s_axis_pass_tdata,
    input  logic [DATA_WIDTH/8-1:0] s_axis_pass_tkeep,
    input  logic                    s_axis_pass_tlast,
    input  logic                    s_axis_pass_tvalid,
    output logic                    s_axis_pass_tready,
    output logic                    tx_pass_lost_o,

    output logic [DATA_WIDTH-1:0]   m_axis_pass_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_pass_tkeep,
    output logic                    m_axis_pass_tlast,
    output logic                    m_axis_pass_tvalid,
    input  logic                    m_axis_pass_tready,

    // ---- On the MAC's clocks

    input  logic                    rx_clk_i,
    input  logic                    rx_rst_i,
    input  logic [DATA_WIDTH-1:0]   s_axis_tdata,
    input  logic [DATA_WIDTH/8-1:0] s_axis_tkeep,
    input  logic                    s_axis_tlast,
    input  logic                    s_axis_tuser,
    input  logic                    s_axis_tvalid,
    output logic                    rx_bad_o,
    output logic                    rx_lost_o,
    output logic                    rx_pass_lost_o,

    input  logic                    tx_clk_i,
    input  logic                    tx_rst_i,
    output logic [DATA_WIDTH-1:0]   m_axis_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_tkeep,
    output logic                    m_axis_tlast,
    output logic                    m_axis_tvalid,
    input  logic                    m_axis_tready
);
  hca_shell_parameter_check #(
      .CLOCK_HZ(CLOCK_HZ), .AXIL_WIDTH(AXIL_WIDTH), .MAX_BURST_BYTES(MAX_BURST_BYTES), .BUFFER_BYTES(BUFFER_BYTES),
      .AR_CACHE(AR_CACHE), .AW_CACHE(AW_CACHE), .AX_PROT(AX_PROT)
  ) u_parameter_check ();

  // ---- Reset, time and interrupt

  reset_t reset, host_reset;
  logic rst_q = 1'b1;
  logic irq, irq_q;

  hca_reset_crossing u_reset (
      .a_clk_i(clk_i), .a_rst_i(rst_i), .a_reset_o(reset),
      .b_clk_i(host_clk_i), .b_rst_i(host_rst_i), .b_busy_i(1'b0), .b_reset_o(host_reset)
  );

  // The crossings' outputs follow `hold` by a cycle, and so does the adapter.
  always_ff @(posedge clk_i) begin
    rst_q <= reset.hold;
    irq_q <= irq && !reset.hold;
  end

  hca_synchronizer u_irq (.clk_i(host_clk_i), .rst_i(host_reset.hold), .levels_i(irq_q), .levels_o(irq_o));

  hca_time_base #(.CLOCK_HZ(CLOCK_HZ)) u_time_base (.rst_i(rst_q), .*);

  // ---- Host

  register_address_t aw, ar;
  register_write_t w;
  register_read_t r;
  response_t b, read_response;
  burst_t read_burst, write_burst;
  write_response_t answer;
  id_t read_id;
  logic [DATA_WIDTH-1:0] read_data, write_data;
  logic [DATA_WIDTH/8-1:0] write_strobes;
  logic aw_valid, aw_ready, w_valid, w_ready, b_valid, b_ready, ar_valid, ar_ready, r_valid, r_ready;
  logic read_burst_valid, read_burst_ready, read_last, read_valid, read_ready;
  logic write_burst_valid, write_burst_ready, write_valid, write_ready, answer_valid, answer_ready;

  hca_shell_registers #(.AXIL_WIDTH(AXIL_WIDTH)) u_registers (
      .reset_i(reset), .host_reset_i(host_reset),
      .aw_o(aw), .aw_valid_o(aw_valid), .aw_ready_i(aw_ready), .w_o(w), .w_valid_o(w_valid), .w_ready_i(w_ready),
      .b_i(b), .b_valid_i(b_valid), .b_ready_o(b_ready),
      .ar_o(ar), .ar_valid_o(ar_valid), .ar_ready_i(ar_ready), .r_i(r), .r_valid_i(r_valid), .r_ready_o(r_ready), .*
  );

  hca_shell_reads #(.DATA_WIDTH(DATA_WIDTH), .MAX_BURST_BYTES(MAX_BURST_BYTES)) u_reads (
      .reset_i(reset), .host_reset_i(host_reset),
      .burst_i(read_burst), .burst_valid_i(read_burst_valid), .burst_ready_o(read_burst_ready),
      .id_o(read_id), .data_o(read_data), .response_o(read_response), .last_o(read_last),
      .valid_o(read_valid), .ready_i(read_ready), .*
  );

  hca_shell_writes #(.DATA_WIDTH(DATA_WIDTH), .MAX_BURST_BYTES(MAX_BURST_BYTES)) u_writes (
      .reset_i(reset), .host_reset_i(host_reset),
      .burst_i(write_burst), .burst_valid_i(write_burst_valid), .burst_ready_o(write_burst_ready),
      .data_i(write_data), .strobes_i(write_strobes), .valid_i(write_valid), .ready_o(write_ready),
      .answer_o(answer), .answer_valid_o(answer_valid), .answer_ready_i(answer_ready), .*
  );

  assign m_axi_arcache = 4'(AR_CACHE);
  assign m_axi_awcache = 4'(AW_CACHE);
  assign m_axi_arprot  = 3'(AX_PROT);
  assign m_axi_awprot  = 3'(AX_PROT);

  // ---- Ethernet

  logic [DATA_WIDTH-1:0] rx_data, tx_data;
  logic [DATA_WIDTH/8-1:0] rx_keep, tx_keep;
  logic rx_last, rx_valid, tx_last, tx_valid, tx_ready;

  hca_shell_receive #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES)) u_receive (
      .rst_i(rst_q), .data_o(rx_data), .keep_o(rx_keep), .last_o(rx_last), .valid_o(rx_valid), .*
  );

  hca_shell_transmit #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES)) u_transmit (
      .rst_i(rst_q), .data_i(tx_data), .keep_i(tx_keep), .last_i(tx_last), .valid_i(tx_valid), .ready_o(tx_ready), .*
  );

  // ---- The adapter. Its AxSIZE and AxBURST are constants, so they need no crossing.

  logic [63:0] unused_deadline;
  logic unused_idle, unused_wlast;

  hca_top #(
      .DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .NUM_MRS(NUM_MRS), .IMMEDIATE(IMMEDIATE),
      .RAM_STYLE(RAM_STYLE), .GID_TABLE(GID_TABLE), .CONGESTION(CONGESTION)
  ) u_adapter (
      .clk_i, .rst_i(rst_q), .time_i(time_o), .idle_o(unused_idle), .deadline_o(unused_deadline), .irq_o(irq),

      .s_axil_awaddr(aw), .s_axil_awvalid(aw_valid), .s_axil_awready(aw_ready),
      .s_axil_wdata(w.data), .s_axil_wstrb(w.strobes), .s_axil_wvalid(w_valid), .s_axil_wready(w_ready),
      .s_axil_bresp(b), .s_axil_bvalid(b_valid), .s_axil_bready(b_ready),
      .s_axil_araddr(ar), .s_axil_arvalid(ar_valid), .s_axil_arready(ar_ready),
      .s_axil_rdata(r.data), .s_axil_rresp(r.response), .s_axil_rvalid(r_valid), .s_axil_rready(r_ready),

      .m_axi_awid(write_burst.id), .m_axi_awaddr(write_burst.address), .m_axi_awlen(write_burst.len),
      .m_axi_awsize, .m_axi_awburst, .m_axi_awvalid(write_burst_valid), .m_axi_awready(write_burst_ready),
      .m_axi_wdata(write_data), .m_axi_wstrb(write_strobes), .m_axi_wlast(unused_wlast),
      .m_axi_wvalid(write_valid), .m_axi_wready(write_ready),
      .m_axi_bid(answer.id), .m_axi_bresp(answer.response), .m_axi_bvalid(answer_valid), .m_axi_bready(answer_ready),
      .m_axi_arid(read_burst.id), .m_axi_araddr(read_burst.address), .m_axi_arlen(read_burst.len),
      .m_axi_arsize, .m_axi_arburst, .m_axi_arvalid(read_burst_valid), .m_axi_arready(read_burst_ready),
      .m_axi_rid(read_id), .m_axi_rdata(read_data), .m_axi_rresp(read_response), .m_axi_rlast(read_last),
      .m_axi_rvalid(read_valid), .m_axi_rready(read_ready),

      .s_axis_tdata(rx_data), .s_axis_tkeep(rx_keep), .s_axis_tlast(rx_last), .s_axis_tvalid(rx_valid),
      .m_axis_tdata(tx_data), .m_axis_tkeep(tx_keep), .m_axis_tlast(tx_last), .m_axis_tvalid(tx_valid), .m_axis_tready(tx_ready)
  );
endmodule
