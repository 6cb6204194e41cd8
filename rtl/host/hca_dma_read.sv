// Shares the AXI read channels. A client's number is its AXI ID. Each asks only for what it has room for, so data
// is never held up and no client can block another.
module hca_dma_read
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,
    input logic stop_i,  // No burst begins

    input  extent_t                  fetches_i[READ_ID_COUNT],
    input  logic [READ_ID_COUNT-1:0] fetches_valid_i,
    output logic [READ_ID_COUNT-1:0] fetches_ready_o,
    output logic [READ_ID_COUNT-1:0] beats_valid_o,  // For m_axi_rdata
    output logic                     beat_error_o,
    output logic                     burst_failed_o,

    output logic [1:0]  m_axi_arid,
    output logic [63:0] m_axi_araddr,
    output logic [7:0]  m_axi_arlen,
    output logic [2:0]  m_axi_arsize,
    output logic [1:0]  m_axi_arburst,
    output logic        m_axi_arvalid,
    input  logic        m_axi_arready,
    input  logic [1:0]  m_axi_rid,
    input  logic [1:0]  m_axi_rresp,
    input  logic        m_axi_rlast,
    input  logic        m_axi_rvalid,
    output logic        m_axi_rready,

    output logic active_o
);
  localparam int LOG_BYTES = $clog2(DATA_WIDTH / 8);

  typedef struct packed {
    logic [1:0]  id;
    logic [7:0]  beats;  // Less one
    logic [63:0] address;
  } request_t;

  request_t chosen, request;
  logic [1:0] choice;
  logic [READ_ID_COUNT-1:0] failed_q;
  logic room, asks;

  assign asks            = fetches_valid_i != '0 && !stop_i;
  assign fetches_ready_o = READ_ID_COUNT'(room && asks) << choice;
  assign beats_valid_o   = READ_ID_COUNT'(m_axi_rvalid) << m_axi_rid;
  assign beat_error_o    = m_axi_rresp != '0;
  assign active_o        = asks || m_axi_arvalid;

  assign m_axi_arid    = request.id;
  assign m_axi_arlen   = request.beats;
  assign m_axi_araddr  = request.address;
  assign m_axi_arsize  = 3'(LOG_BYTES);
  assign m_axi_arburst = 2'b01;  // INCR
  assign m_axi_rready  = 1'b1;

  hca_arbiter #(.COUNT(READ_ID_COUNT)) u_arbiter (
      .clk_i, .rst_i, .requests_i(fetches_valid_i), .choice_o(choice), .take_i(asks && room)
  );

  // Each client's beats are counted beside the arbiter, not behind it.
  always_comb begin
    chosen = '0;
    for (int i = 0; i < READ_ID_COUNT; i++) begin
      if (choice == 2'(i)) begin
        chosen = '{id: choice, beats: 8'(last_byte(fetches_i[i]) >> LOG_BYTES), address: fetches_i[i].address};
      end
    end
  end

  // Counting from the start of the first beat
  function automatic span_t last_byte(extent_t extent);
    logic unused = ^extent;
    return span_t'(extent.address[LOG_BYTES-1:0]) + extent.length - 1'b1;
  endfunction

  hca_skid #(.data_t(request_t)) u_requests (
      .clk_i, .rst_i, .data_i(chosen), .valid_i(asks), .ready_o(room),
      .data_o(request), .valid_o(m_axi_arvalid), .ready_i(m_axi_arready)
  );

  always_ff @(posedge clk_i) begin
    burst_failed_o <= m_axi_rvalid && m_axi_rlast && (beat_error_o || failed_q[m_axi_rid]);
    if (m_axi_rvalid) failed_q[m_axi_rid] <= !m_axi_rlast && (beat_error_o || failed_q[m_axi_rid]);
    if (rst_i) failed_q <= '0;
  end
endmodule
