// Shares the AXI write channels between two clients, a burst at a time. A client's number is its AXI ID, and each has
// room for the answers to all that it has written.
module hca_dma_write
  import hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,
    input logic stop_i,  // No burst begins

    input  write_t                  writes_i [2],
    input  logic [DATA_WIDTH-1:0]   payload_data_i,
    input  logic [DATA_WIDTH-1:0]   report_data_i,
    input  logic [DATA_WIDTH/8-1:0] strobes_i[2],
    input  logic [1:0]              valid_i,
    output logic [1:0]              ready_o,
    output logic [1:0]              answers_valid_o,
    output logic                    answer_error_o,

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

    output logic active_o
);
  typedef struct packed {
    logic [1:0]  id;
    logic [7:0]  beats;
    logic [63:0] address;
  } request_t;

  typedef logic [DATA_WIDTH+DATA_WIDTH/8:0] beat_t;

  write_t write;
  logic [1:0] requests, locked_q;
  logic choice, address_room, data_room, moves;

  assign requests        = locked_q != '0 ? locked_q : valid_i;
  assign write           = writes_i[choice];
  assign moves           = valid_i[choice] && data_room && ((address_room && !stop_i) || !write.first);
  assign ready_o         = 2'(moves) << choice;
  assign answers_valid_o = {m_axi_bvalid && m_axi_bid != '0, m_axi_bvalid && m_axi_bid == '0};
  assign answer_error_o  = m_axi_bresp != '0;
  assign active_o        = moves || m_axi_awvalid || m_axi_wvalid;

  assign m_axi_awsize  = 3'($clog2(DATA_WIDTH / 8));
  assign m_axi_awburst = 2'b01;  // INCR
  assign m_axi_bready  = 1'b1;

  hca_arbiter #(.COUNT(2)) u_arbiter (.clk_i, .rst_i, .requests_i(requests), .choice_o(choice), .take_i(moves));

  hca_skid #(.data_t(request_t)) u_addresses (
      .clk_i, .rst_i, .data_i(request_t'{id: 2'(choice), beats: write.beats, address: write.address}),
      .valid_i(moves && write.first), .ready_o(address_room),
      .data_o({m_axi_awid, m_axi_awlen, m_axi_awaddr}), .valid_o(m_axi_awvalid), .ready_i(m_axi_awready)
  );

  hca_skid #(.data_t(beat_t)) u_beats (
      .clk_i, .rst_i, .data_i({write.last, strobes_i[choice], choice ? report_data_i : payload_data_i}),
      .valid_i(moves), .ready_o(data_room),
      .data_o({m_axi_wlast, m_axi_wstrb, m_axi_wdata}), .valid_o(m_axi_wvalid), .ready_i(m_axi_wready)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) locked_q <= '0;
    else if (moves) locked_q <= write.last ? '0 : ready_o;
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (moves) begin
      assert (rst_i || write.first == (locked_q == '0)) else $error("a burst began inside another, or without its address");
    end
  end
endmodule
