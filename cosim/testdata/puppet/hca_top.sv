// Not an adapter: it has an adapter's ports, and moves each as its registers say, wrongly if asked.
// The tests of the bus models need that; puppet_test.go names the registers.
module hca_top (
    input  logic clk_i, rst_i,
    input  logic [63:0] time_i,
    output logic idle_o, irq_o,
    output logic [63:0] deadline_o,

    input  logic [11:0] s_axil_awaddr, s_axil_araddr,
    input  logic [63:0] s_axil_wdata,
    input  logic [7:0] s_axil_wstrb,
    input  logic s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    output logic s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid,
    output logic [1:0] s_axil_bresp, s_axil_rresp,
    output logic [63:0] s_axil_rdata,

    output logic [1:0] m_axi_awid, m_axi_arid, m_axi_awburst, m_axi_arburst,
    output logic [63:0] m_axi_awaddr, m_axi_araddr, m_axi_wdata,
    output logic [7:0] m_axi_awlen, m_axi_arlen, m_axi_wstrb,
    output logic [2:0] m_axi_awsize, m_axi_arsize,
    output logic m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready, m_axi_arvalid, m_axi_rready,
    input  logic m_axi_awready, m_axi_wready, m_axi_bvalid, m_axi_arready, m_axi_rvalid, m_axi_rlast,
    input  logic [1:0] m_axi_bid, m_axi_bresp, m_axi_rid, m_axi_rresp,
    input  logic [63:0] m_axi_rdata,

    input  logic [63:0] s_axis_tdata,
    input  logic [7:0] s_axis_tkeep,
    input  logic s_axis_tlast, s_axis_tvalid,
    output logic [63:0] m_axis_tdata,
    output logic [7:0] m_axis_tkeep,
    output logic m_axis_tlast, m_axis_tvalid,
    input  logic m_axis_tready
);
  typedef enum logic [3:0] {
    NONE, DROP_VALID, MOVE_ADDRESS, NARROW, FIXED, EARLY_LAST, GAP, HOLE, EXTRA_B, EXTRA_R, SPIN, LIE, ASSERT, RESEND,
    LOOP, CHATTER
  } vice_e;

  logic [63:0] buffer[512];
  logic [63:0] address_q, alarm_q, errors_q, junk_q;
  logic [8:0] read_beat_q, write_beat_q, send_beat_q;
  logic [7:0] len_q, strobes_q, age_q;
  logic [1:0] id_q;
  logic answer_q, value_q, sending_q, busy, write;
  vice_e vice_q;

  assign busy = m_axi_arvalid || m_axi_awvalid || m_axi_wvalid || sending_q;
  assign write = s_axil_awvalid && s_axil_wvalid && !answer_q && (!busy || vice_q == RESEND);
  assign {s_axil_awready, s_axil_wready} = {2{write}};
  assign s_axil_arready = !value_q;
  assign s_axil_bvalid = answer_q || vice_q == EXTRA_B;
  assign s_axil_rvalid = value_q || vice_q == EXTRA_R;
  assign {s_axil_bresp, s_axil_rresp} = '0;

  assign {m_axi_awid, m_axi_arid} = {2{id_q}};
  assign {m_axi_awaddr, m_axi_araddr} = {2{address_q}};
  assign {m_axi_awlen, m_axi_arlen} = {2{len_q}};
  assign {m_axi_awsize, m_axi_arsize} = {2{vice_q == NARROW ? 3'd2 : 3'd3}};
  assign {m_axi_awburst, m_axi_arburst} = {2{vice_q == FIXED ? 2'd0 : 2'd1}};
  assign m_axi_wdata = buffer[write_beat_q];
  assign m_axi_wstrb = strobes_q;
  assign m_axi_wlast = write_beat_q[7:0] == len_q || vice_q == EARLY_LAST;
  assign {m_axi_bready, m_axi_rready} = '1;

  assign m_axis_tdata = buffer[send_beat_q];
  assign m_axis_tkeep = vice_q == HOLE ? 8'hf7 : 8'hff;
  assign m_axis_tlast = send_beat_q[7:0] == len_q;
  assign m_axis_tvalid = sending_q && !(vice_q == GAP && send_beat_q == 1);

  assign idle_o = !busy && !answer_q && !value_q && vice_q != SPIN && time_i < alarm_q;
  assign deadline_o = alarm_q;

`ifdef BAD_START
  initial assert (0) else $fatal(1, "the puppet was built wrongly");
`endif

  // The sequence comes to 1 from any start but 0.
  function automatic logic [63:0] collatz_steps(logic [63:0] n);
    for (collatz_steps = 0; n != 1; collatz_steps++) n = n[0] ? 3 * n + 1 : n / 2;
  endfunction

  always_ff @(posedge clk_i) begin
    if (s_axil_bready) answer_q <= 0;
    if (s_axil_rready) value_q <= 0;
    if (s_axil_arvalid && s_axil_arready) begin
      value_q <= 1;
      s_axil_rdata <= s_axil_araddr == 'h00 ? address_q : s_axil_araddr == 'h40 ? errors_q : junk_q;
    end

    if (m_axi_arready || vice_q == DROP_VALID) m_axi_arvalid <= 0;
    if (m_axi_arvalid && vice_q == MOVE_ADDRESS) address_q <= address_q ^ 8;
    if (m_axi_awready) m_axi_awvalid <= 0;
    if (m_axi_wvalid && m_axi_wready) {m_axi_wvalid, write_beat_q} <= m_axi_wlast ? '0 : {1'b1, write_beat_q + 9'd1};
    if (m_axis_tvalid && m_axis_tready)
      {sending_q, send_beat_q} <= m_axis_tlast ? {vice_q == RESEND, 9'd0} : {1'b1, send_beat_q + 9'd1};
    if (m_axi_rvalid) begin
      buffer[read_beat_q] <= m_axi_rdata;
      read_beat_q <= m_axi_rlast ? '0 : read_beat_q + 1;
    end
    errors_q <= errors_q + 64'(m_axi_rvalid && m_axi_rlast && m_axi_rresp[1]) + 64'(m_axi_bvalid && m_axi_bresp[1]);

    if (time_i >= alarm_q) {irq_o, alarm_q} <= '1;
    age_q <= vice_q == LIE ? age_q + 1 : '0;
    if (age_q == 50) irq_o <= 1;
    assert (vice_q != ASSERT) else $error("the puppet was told to fail");
    if (vice_q == LOOP) junk_q <= collatz_steps(address_q);
    if (vice_q == CHATTER) begin
      $write("one line ");
      $display("in two pieces");
      $warning("careful");
      vice_q <= NONE;
    end

    if (write) begin
      answer_q <= 1;
      case (s_axil_awaddr)
        'h00: address_q <= s_axil_wdata;
        'h08: {id_q, strobes_q, len_q} <= s_axil_wdata[17:0];
        'h10: m_axi_arvalid <= 1;
        'h18: {m_axi_awvalid, m_axi_wvalid} <= '1;
        'h20: sending_q <= 1;
        'h28: {irq_o, alarm_q} <= {1'b0, time_i + s_axil_wdata};
        'h30: vice_q <= vice_e'(s_axil_wdata[3:0]);
        default: junk_q <= s_axil_wdata;
      endcase
    end

    if (rst_i) begin
      {answer_q, value_q, sending_q, irq_o, m_axi_arvalid, m_axi_awvalid, m_axi_wvalid} <= '0;
      {address_q, errors_q, read_beat_q, write_beat_q, send_beat_q, age_q} <= '0;
      alarm_q <= '1;
      vice_q <= NONE;
    end
  end
endmodule
