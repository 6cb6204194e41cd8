// A board around hca_shell, with the ports that the simulator expects. The test renames the real hca_top.
//
// The simulator's clock is only a grid here: each of the shell's four clocks takes some of its edges. The adapter's
// is steady, and the others keep changing between slower and faster ones. The host has a 32-bit register bus.
module hca_top #(
    parameter int DATA_WIDTH = 256,
    parameter int NUM_QPS = 32,
    parameter int NUM_CQS = 128,
    parameter int NUM_MRS = 128
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [63:0] time_i,
    output logic        idle_o,
    output logic [63:0] deadline_o,
    output logic        irq_o,

    input  logic [11:0] s_axil_awaddr,
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [63:0] s_axil_wdata,
    input  logic [7:0]  s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [1:0]  s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic [11:0] s_axil_araddr,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [63:0] s_axil_rdata,
    output logic [1:0]  s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,

    output logic [1:0]              m_axi_awid,
    output logic [63:0]             m_axi_awaddr,
    output logic [7:0]              m_axi_awlen,
    output logic [2:0]              m_axi_awsize,
    output logic [1:0]              m_axi_awburst,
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
    output logic                    m_axi_arvalid,
    input  logic                    m_axi_arready,
    input  logic [1:0]              m_axi_rid,
    input  logic [DATA_WIDTH-1:0]   m_axi_rdata,
    input  logic [1:0]              m_axi_rresp,
    input  logic                    m_axi_rlast,
    input  logic                    m_axi_rvalid,
    output logic                    m_axi_rready,

    input logic [DATA_WIDTH-1:0]   s_axis_tdata,
    input logic [DATA_WIDTH/8-1:0] s_axis_tkeep,
    input logic                    s_axis_tlast,
    input logic                    s_axis_tvalid,

    output logic [DATA_WIDTH-1:0]   m_axis_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_tkeep,
    output logic                    m_axis_tlast,
    output logic                    m_axis_tvalid,
    input  logic                    m_axis_tready
);
  localparam int GRID_MHZ = 250, ADAPTER_MHZ = 137;
  localparam int OTHER_MHZ[4] = '{61, 173, 113, 241};
  localparam int ADAPTER = 0, HOST = 1, RX = 2, TX = 3;
  localparam int QUIET = 128;  // Longer than anything takes through the shell
  localparam int BUFFER_BYTES = 16384;

  // ---- Clocks

  int cycles_q = 0, phases_q[4] = '{default: 0};
  logic [3:0] ticks_q, ticks, clocks;

  assign ticks  = rst_i ? '1 : ticks_q;
  assign clocks = {4{clk_i}} & ticks;

  always_ff @(negedge clk_i) begin
    cycles_q <= cycles_q + 1;
    for (int i = 0; i < 4; i++) begin
      automatic int phase = phases_q[i] + (i == ADAPTER ? ADAPTER_MHZ : OTHER_MHZ[2'(cycles_q / (400 + 301 * i))]);
      ticks_q[i]  <= phase >= GRID_MHZ;
      phases_q[i] <= phase % GRID_MHZ;
    end
  end

  // ---- Registers: each access becomes two, low half first

  logic [63:0] word_q;
  logic [11:0] address_q;
  logic [31:0] half;
  logic [1:0] aws_q, ws_q, bs_q, ars_q, rs_q, bresp, rresp;  // How many are still to go
  logic free, awready, wready, bvalid, arready, rvalid, unused_strobes;

  assign free           = bs_q == '0 && rs_q == '0 && !s_axil_bvalid && !s_axil_rvalid;
  assign s_axil_awready = free && s_axil_awvalid && s_axil_wvalid;
  assign s_axil_wready  = s_axil_awready;
  assign s_axil_arready = free && !s_axil_awready;
  assign s_axil_rdata   = word_q;
  assign s_axil_bresp   = '0;
  assign s_axil_rresp   = '0;
  assign unused_strobes = ^s_axil_wstrb;

  always_ff @(posedge clk_i) begin
    if (s_axil_bready) s_axil_bvalid <= 1'b0;
    if (s_axil_rready) s_axil_rvalid <= 1'b0;
    if (s_axil_awready) {address_q, word_q, aws_q, ws_q, bs_q} <= {s_axil_awaddr, s_axil_wdata, {3{2'd2}}};
    else if (s_axil_arvalid && s_axil_arready) {address_q, ars_q, rs_q} <= {s_axil_araddr, {2{2'd2}}};
    else if (ticks[HOST]) begin
      aws_q <= aws_q - 2'(aws_q != '0 && awready);
      ws_q  <= ws_q - 2'(ws_q != '0 && wready);
      ars_q <= ars_q - 2'(ars_q != '0 && arready);
      if (bvalid) {bs_q, s_axil_bvalid} <= {bs_q - 1'b1, bs_q == 2'd1};
      if (rvalid) {rs_q, s_axil_rvalid, word_q} <= {rs_q - 1'b1, rs_q == 2'd1, half, word_q[63:32]};
      assert (!(bvalid && bresp != '0) && !(rvalid && rresp != '0)) else $error("a register access was refused");
    end
    if (rst_i) {aws_q, ws_q, bs_q, ars_q, rs_q, s_axil_bvalid, s_axil_rvalid} <= '0;
  end

  // ---- DMA. What the shell offers is taken at its clock's edges, and stands for the simulator in between.

  logic [73:0] ar, aw;
  logic [DATA_WIDTH+DATA_WIDTH/8:0] w;
  logic [3:0] arcache, awcache;
  logic [2:0] arprot, awprot;
  logic ar_valid, ar_ready, aw_valid, aw_ready, w_valid, w_ready, r_ready, b_ready;

  hca_skid #(.data_t(logic [73:0])) u_ar (
      .clk_i, .rst_i, .data_i(ar), .valid_i(ar_valid && ticks[HOST]), .ready_o(ar_ready),
      .data_o({m_axi_arid, m_axi_arlen, m_axi_araddr}), .valid_o(m_axi_arvalid), .ready_i(m_axi_arready)
  );
  hca_skid #(.data_t(logic [73:0])) u_aw (
      .clk_i, .rst_i, .data_i(aw), .valid_i(aw_valid && ticks[HOST]), .ready_o(aw_ready),
      .data_o({m_axi_awid, m_axi_awlen, m_axi_awaddr}), .valid_o(m_axi_awvalid), .ready_i(m_axi_awready)
  );
  hca_skid #(.data_t(logic [DATA_WIDTH+DATA_WIDTH/8:0])) u_w (
      .clk_i, .rst_i, .data_i(w), .valid_i(w_valid && ticks[HOST]), .ready_o(w_ready),
      .data_o({m_axi_wlast, m_axi_wstrb, m_axi_wdata}), .valid_o(m_axi_wvalid), .ready_i(m_axi_wready)
  );

  assign m_axi_rready = r_ready && ticks[HOST];
  assign m_axi_bready = b_ready && ticks[HOST];

  // ---- The MAC. It calls a frame bad if its source address begins with 06.

  typedef struct packed {
    logic [DATA_WIDTH-1:0]   data;
    logic [DATA_WIDTH/8-1:0] keep;
    logic                    last;
  } beat_t;

  beat_t rx, tx, sent, pass;
  logic [$clog2(BUFFER_BYTES / (DATA_WIDTH / 8)):0] buffered;
  logic [3:0] lost;
  logic rx_waits, rx_valid, rx_first_q, tx_valid, tx_ready, tx_first_q, tx_enters, unpads_q, pass_valid, pass_ready;
  logic unused_room, unused_valid, unused_bad;
  int frames_q;

  // The monitors take every frame for delivered, so the link pauses before the shell would lose one.
  assign buffered = u_shell.u_receive.u_roce.written_q - u_shell.u_receive.u_roce.read_seen;
  assign rx_valid = rx_waits && !(rx_first_q && 8 * BUFFER_BYTES / 2 < DATA_WIDTH * int'(buffered));

  hca_fifo #(.data_t(beat_t), .DEPTH(16384)) u_rx (
      .clk_i, .rst_i, .data_i({s_axis_tdata, s_axis_tkeep, s_axis_tlast}), .valid_i(s_axis_tvalid), .ready_o(unused_room),
      .data_o(rx), .valid_o(rx_waits), .ready_i(rx_valid && ticks[RX])
  );

  // They also demand that a RoCE frame ends with its ICRC. Only one with no more than a BTH has been padded.
  assign tx_enters     = tx_valid && tx_ready && ticks[TX];
  assign m_axis_tvalid = frames_q != 0;
  assign m_axis_tdata  = sent.data;
  assign m_axis_tkeep  = sent.keep;
  assign m_axis_tlast  = sent.last;

  hca_fifo #(.data_t(beat_t), .DEPTH(256)) u_tx (
      .clk_i, .rst_i, .data_i({tx.data, tx.keep >> (tx.last && unpads_q ? 2 : 0), tx.last}), .valid_i(tx_enters), .ready_o(tx_ready),
      .data_o(sent), .valid_o(unused_valid), .ready_i(m_axis_tvalid && m_axis_tready)
  );

  always_ff @(posedge clk_i) begin
    rx_first_q <= rst_i || (rx_valid && ticks[RX] ? rx.last : rx_first_q);
    tx_first_q <= rst_i || (tx_enters ? tx.last : tx_first_q);
    if (tx_enters && tx_first_q) unpads_q <= tx.data[8*12+:48] ==? 48'h2c00_??45_0008;
    frames_q <= rst_i ? 0 : frames_q + int'(tx_enters && tx.last) - int'(m_axis_tvalid && m_axis_tready && m_axis_tlast);
    assert (rst_i || lost == '0) else $error("the shell lost a frame");
    assert (rst_i || tx_first_q || tx_valid) else $error("there is a gap in a frame");
    assert ({arcache, awcache, arprot, awprot} == {4'd10, 4'd6, 3'd1, 3'd1}) else $error("AxCACHE or AxPROT is wrong");
  end

  // ---- Time. No clock runs in the cycles that the simulator skips, so the shell's time is set afterwards.

  logic [63:0] now;
  int quiet_q;

  assign idle_o     = quiet_q == QUIET;
  assign deadline_o = u_shell.u_adapter.deadline_o;

  always_ff @(posedge clk_i) begin
    if (rst_i || !u_shell.u_adapter.idle_o || time_i >= deadline_o || !free || s_axil_awvalid || s_axil_arvalid ||
        ar_valid || aw_valid || w_valid || m_axi_rvalid || m_axi_bvalid || s_axis_tvalid || rx_waits || tx_valid || pass_valid) begin
      quiet_q <= 0;
    end else if (!idle_o) quiet_q <= quiet_q + 1;
  end

  // Frames that are not RoCE are sent back.
  hca_shell #(
      .DATA_WIDTH(DATA_WIDTH), .NUM_QPS(NUM_QPS), .NUM_CQS(NUM_CQS), .NUM_MRS(NUM_MRS), .CLOCK_HZ(ADAPTER_MHZ * 1_000_000),
      .AXIL_WIDTH(32), .MAX_BURST_BYTES(1024), .BUFFER_BYTES(BUFFER_BYTES), .AR_CACHE(10), .AW_CACHE(6), .AX_PROT(1)
  ) u_shell (
      .clk_i(clocks[ADAPTER]), .host_clk_i(clocks[HOST]), .rx_clk_i(clocks[RX]), .tx_clk_i(clocks[TX]),
      .host_rst_i(rst_i), .rx_rst_i(rst_i), .tx_rst_i(rst_i),
      .set_time_i(time_i), .set_time_valid_i(time_i - now > 64), .time_o(now),

      .s_axil_awaddr(address_q | 12'(aws_q[0]) << 2), .s_axil_awvalid(aws_q != '0), .s_axil_awready(awready),
      .s_axil_wdata(word_q[32*ws_q[0]+:32]), .s_axil_wstrb('1), .s_axil_wvalid(ws_q != '0), .s_axil_wready(wready),
      .s_axil_bresp(bresp), .s_axil_bvalid(bvalid), .s_axil_bready(1'b1),
      .s_axil_araddr(address_q | 12'(ars_q[0]) << 2), .s_axil_arvalid(ars_q != '0), .s_axil_arready(arready),
      .s_axil_rdata(half), .s_axil_rresp(rresp), .s_axil_rvalid(rvalid), .s_axil_rready(1'b1),

      .m_axi_arid(ar[73:72]), .m_axi_arlen(ar[71:64]), .m_axi_araddr(ar[63:0]), .m_axi_arvalid(ar_valid), .m_axi_arready(ar_ready),
      .m_axi_awid(aw[73:72]), .m_axi_awlen(aw[71:64]), .m_axi_awaddr(aw[63:0]), .m_axi_awvalid(aw_valid), .m_axi_awready(aw_ready),
      .m_axi_arcache(arcache), .m_axi_awcache(awcache), .m_axi_arprot(arprot), .m_axi_awprot(awprot),
      .m_axi_wdata(w[DATA_WIDTH-1:0]), .m_axi_wstrb(w[DATA_WIDTH+:DATA_WIDTH/8]), .m_axi_wlast(w[$high(w)]),
      .m_axi_wvalid(w_valid), .m_axi_wready(w_ready), .m_axi_rready(r_ready), .m_axi_bready(b_ready),

      .s_axis_tdata(rx.data), .s_axis_tkeep(rx.keep), .s_axis_tlast(rx.last), .s_axis_tvalid(rx_valid),
      .s_axis_tuser(rx_first_q && rx.data[8*6+:8] == 8'h06),
      .m_axis_tdata(tx.data), .m_axis_tkeep(tx.keep), .m_axis_tlast(tx.last), .m_axis_tvalid(tx_valid), .m_axis_tready(tx_ready),
      .m_axis_pass_tdata(pass.data), .m_axis_pass_tkeep(pass.keep), .m_axis_pass_tlast(pass.last),
      .m_axis_pass_tvalid(pass_valid), .m_axis_pass_tready(pass_ready),
      .s_axis_pass_tdata(pass.data), .s_axis_pass_tkeep(pass.keep), .s_axis_pass_tlast(pass.last),
      .s_axis_pass_tvalid(pass_valid), .s_axis_pass_tready(pass_ready),
      .rx_bad_o(unused_bad), .rx_lost_o(lost[0]), .rx_pass_lost_o(lost[1]), .tx_lost_o(lost[2]), .tx_pass_lost_o(lost[3]), .*
  );
endmodule
