// The adapter's DMA reads: across to the host's clock, and cut to the burst limit. The adapter sees the bursts that
// it asked for, each beat with its own response.
module hca_shell_reads
  import hca_shell_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int MAX_BURST_BYTES = 256
) (
    input  logic                  clk_i,
    input  reset_t                reset_i,
    input  burst_t                burst_i,
    input  logic                  burst_valid_i,
    output logic                  burst_ready_o,
    output id_t                   id_o,
    output logic [DATA_WIDTH-1:0] data_o,
    output response_t             response_o,
    output logic                  last_o,
    output logic                  valid_o,
    input  logic                  ready_i,

    input  logic                  host_clk_i,
    input  reset_t                host_reset_i,
    output logic [1:0]            m_axi_arid,
    output logic [63:0]           m_axi_araddr,
    output logic [7:0]            m_axi_arlen,
    output logic                  m_axi_arvalid,
    input  logic                  m_axi_arready,
    input  logic [1:0]            m_axi_rid,
    input  logic [DATA_WIDTH-1:0] m_axi_rdata,
    input  logic [1:0]            m_axi_rresp,
    input  logic                  m_axi_rlast,
    input  logic                  m_axi_rvalid,
    output logic                  m_axi_rready
);
  typedef struct packed {
    id_t                   id;
    logic [DATA_WIDTH-1:0] data;
    response_t             response;
    logic                  last;
  } beat_t;

  burst_t burst, piece, offer;
  beat_t beat, crossed;
  logic burst_valid, burst_ready, piece_valid, piece_ready, beat_valid, beat_ready, known, ends_burst;

  hca_stream_crossing #(.data_t(burst_t)) u_bursts (
      .in_clk_i(clk_i), .in_reset_i(reset_i), .data_i(burst_i), .valid_i(burst_valid_i), .ready_o(burst_ready_o),
      .out_clk_i(host_clk_i), .out_reset_i(host_reset_i), .data_o(burst), .valid_o(burst_valid), .ready_i(burst_ready)
  );

  hca_burst_splitter #(.DATA_WIDTH(DATA_WIDTH), .MAX_BURST_BYTES(MAX_BURST_BYTES)) u_splitter (
      .clk_i(host_clk_i), .rst_i(host_reset_i.hold), .burst_i(burst), .burst_valid_i(burst_valid), .burst_ready_o(burst_ready),
      .piece_o(piece), .piece_valid_o(piece_valid), .piece_ready_i(piece_ready),
      .id_i(beat.id), .known_o(known), .ends_burst_o(ends_burst), .finished_i(beat_valid && beat_ready && beat.last)
  );

  hca_skid #(.data_t(burst_t)) u_address_port (
      .clk_i(host_clk_i), .rst_i(host_reset_i.hold), .data_i(piece), .valid_i(piece_valid), .ready_o(piece_ready),
      .data_o(offer), .valid_o(m_axi_arvalid), .ready_i(m_axi_arready)
  );

  assign m_axi_arid   = offer.id;
  assign m_axi_araddr = offer.address;
  assign m_axi_arlen  = offer.len;

  hca_skid #(.data_t(beat_t)) u_data_port (
      .clk_i(host_clk_i), .rst_i(host_reset_i.hold),
      .data_i(beat_t'{id: m_axi_rid, data: m_axi_rdata, response: m_axi_rresp, last: m_axi_rlast}),
      .valid_i(m_axi_rvalid), .ready_o(m_axi_rready), .data_o(beat), .valid_o(beat_valid), .ready_i(beat_ready)
  );

  // Data that was asked for before a reset is not known, and goes no further.
  hca_stream_crossing #(.data_t(beat_t)) u_beats (
      .in_clk_i(host_clk_i), .in_reset_i(host_reset_i),
      .data_i(beat_t'{id: beat.id, data: beat.data, response: beat.response, last: beat.last && ends_burst}),
      .valid_i(beat_valid && known), .ready_o(beat_ready),
      .out_clk_i(clk_i), .out_reset_i(reset_i), .data_o(crossed), .valid_o, .ready_i
  );

  assign id_o       = crossed.id;
  assign data_o     = crossed.data;
  assign response_o = crossed.response;
  assign last_o     = crossed.last;
endmodule
