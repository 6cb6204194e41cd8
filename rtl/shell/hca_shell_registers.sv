// The host's AXI4-Lite port, of 32 or 64 bits: across to the adapter's clock, and into whole words.
// While a reset holds the crossing, an access waits.
module hca_shell_registers
  import hca_shell_pkg::*;
#(
    parameter int AXIL_WIDTH = 64
) (
    input  logic                    host_clk_i,
    input  reset_t                  host_reset_i,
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

    // As in hca_word_joiner
    input  logic              clk_i,
    input  reset_t            reset_i,
    output register_address_t aw_o,
    output logic              aw_valid_o,
    input  logic              aw_ready_i,
    output register_write_t   w_o,
    output logic              w_valid_o,
    input  logic              w_ready_i,
    input  response_t         b_i,
    input  logic              b_valid_i,
    output logic              b_ready_o,
    output register_address_t ar_o,
    output logic              ar_valid_o,
    input  logic              ar_ready_i,
    input  register_read_t    r_i,
    input  logic              r_valid_i,
    output logic              r_ready_o
);
  localparam bit NARROW = AXIL_WIDTH == 32;

  typedef struct packed {
    logic [AXIL_WIDTH-1:0]   data;
    logic [AXIL_WIDTH/8-1:0] strobes;
  } port_write_t;

  typedef struct packed {
    logic [AXIL_WIDTH-1:0] data;
    response_t             response;
  } port_read_t;

  register_address_t aw, ar;
  port_write_t port_w;
  port_read_t port_r, offer;
  register_write_t w;
  register_read_t r;
  response_t b;
  logic aw_valid, w_valid, write_ready, b_valid, b_ready, ar_valid, ar_ready, r_valid, r_ready;

  hca_stream_crossing #(.data_t(register_address_t)) u_aw (
      .in_clk_i(host_clk_i), .in_reset_i(host_reset_i), .data_i(s_axil_awaddr), .valid_i(s_axil_awvalid), .ready_o(s_axil_awready),
      .out_clk_i(clk_i), .out_reset_i(reset_i), .data_o(aw), .valid_o(aw_valid), .ready_i(write_ready && w_valid)
  );

  hca_stream_crossing #(.data_t(port_write_t)) u_w (
      .in_clk_i(host_clk_i), .in_reset_i(host_reset_i), .data_i(port_write_t'{data: s_axil_wdata, strobes: s_axil_wstrb}),
      .valid_i(s_axil_wvalid), .ready_o(s_axil_wready),
      .out_clk_i(clk_i), .out_reset_i(reset_i), .data_o(port_w), .valid_o(w_valid), .ready_i(write_ready && aw_valid)
  );

  hca_stream_crossing #(.data_t(response_t)) u_b (
      .in_clk_i(clk_i), .in_reset_i(reset_i), .data_i(b), .valid_i(b_valid), .ready_o(b_ready),
      .out_clk_i(host_clk_i), .out_reset_i(host_reset_i), .data_o(s_axil_bresp), .valid_o(s_axil_bvalid), .ready_i(s_axil_bready)
  );

  hca_stream_crossing #(.data_t(register_address_t), .DEPTH(2)) u_ar (
      .in_clk_i(host_clk_i), .in_reset_i(host_reset_i), .data_i(s_axil_araddr), .valid_i(s_axil_arvalid), .ready_o(s_axil_arready),
      .out_clk_i(clk_i), .out_reset_i(reset_i), .data_o(ar), .valid_o(ar_valid), .ready_i(ar_ready)
  );

  hca_stream_crossing #(.data_t(port_read_t), .DEPTH(2)) u_r (
      .in_clk_i(clk_i), .in_reset_i(reset_i), .data_i(port_r), .valid_i(r_valid), .ready_o(r_ready),
      .out_clk_i(host_clk_i), .out_reset_i(host_reset_i), .data_o(offer), .valid_o(s_axil_rvalid), .ready_i(s_axil_rready)
  );

  assign s_axil_rdata = offer.data;
  assign s_axil_rresp = offer.response;

  // A narrow port's address chooses the lanes.
  assign w      = '{data: {(64 / AXIL_WIDTH) {port_w.data}}, strobes: 8'(port_w.strobes) << (NARROW && aw[2] ? 4 : 0)};
  assign port_r = '{data: AXIL_WIDTH'(r.data >> (NARROW && ar[2] ? 32 : 0)), response: r.response};

  hca_word_joiner u_joiner (
      .rst_i(reset_i.hold), .aw_i(aw), .w_i(w), .write_valid_i(aw_valid && w_valid), .write_ready_o(write_ready),
      .b_o(b), .b_valid_o(b_valid), .b_ready_i(b_ready), .ar_i(ar), .ar_valid_i(ar_valid), .ar_ready_o(ar_ready),
      .r_o(r), .r_valid_o(r_valid), .r_ready_i(r_ready), .*
  );
endmodule
