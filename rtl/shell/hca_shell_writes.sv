// The adapter's DMA writes: across to the host's clock, and cut to the burst limit. A burst is answered once all its
// pieces have been, with the first error among them.
module hca_shell_writes
  import hca_shell_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int MAX_BURST_BYTES = 256
) (
    input  logic                    clk_i,
    input  reset_t                  reset_i,
    input  burst_t                  burst_i,
    input  logic                    burst_valid_i,
    output logic                    burst_ready_o,
    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] strobes_i,
    input  logic                    valid_i,
    output logic                    ready_o,
    output write_response_t         answer_o,
    output logic                    answer_valid_o,
    input  logic                    answer_ready_i,

    input  logic                    host_clk_i,
    input  reset_t                  host_reset_i,
    output logic [1:0]              m_axi_awid,
    output logic [63:0]             m_axi_awaddr,
    output logic [7:0]              m_axi_awlen,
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
    output logic                    m_axi_bready
);
  typedef struct packed {
    logic [DATA_WIDTH-1:0]   data;
    logic [DATA_WIDTH/8-1:0] strobes;
  } beat_t;

  typedef struct packed {
    beat_t beat;
    logic  last;
  } port_beat_t;

  write_response_t answer;
  logic rst, answer_valid, answer_ready, known, ends_burst;

  assign rst = host_reset_i.hold;

  // ---- Addresses

  burst_t burst, piece, offer;
  logic burst_valid, burst_ready, piece_valid, address_room, len_room;

  hca_stream_crossing #(.data_t(burst_t)) u_bursts (
      .in_clk_i(clk_i), .in_reset_i(reset_i), .data_i(burst_i), .valid_i(burst_valid_i), .ready_o(burst_ready_o),
      .out_clk_i(host_clk_i), .out_reset_i(host_reset_i), .data_o(burst), .valid_o(burst_valid), .ready_i(burst_ready)
  );

  hca_burst_splitter #(.DATA_WIDTH(DATA_WIDTH), .MAX_BURST_BYTES(MAX_BURST_BYTES)) u_splitter (
      .clk_i(host_clk_i), .rst_i(rst), .burst_i(burst), .burst_valid_i(burst_valid), .burst_ready_o(burst_ready),
      .piece_o(piece), .piece_valid_o(piece_valid), .piece_ready_i(address_room && len_room),
      .id_i(answer.id), .known_o(known), .ends_burst_o(ends_burst), .finished_i(answer_valid && answer_ready)
  );

  hca_skid #(.data_t(burst_t)) u_address_port (
      .clk_i(host_clk_i), .rst_i(rst), .data_i(piece), .valid_i(piece_valid && len_room), .ready_o(address_room),
      .data_o(offer), .valid_o(m_axi_awvalid), .ready_i(m_axi_awready)
  );

  assign m_axi_awid   = offer.id;
  assign m_axi_awaddr = offer.address;
  assign m_axi_awlen  = offer.len;

  // ---- Data. It learns each piece's length before the bus does, so it never waits for awready.

  beat_t beat;
  port_beat_t port_beat;
  logic [7:0] len, sent_q;
  logic len_valid, beat_valid, data_room, sends, last;

  hca_skid #(.data_t(logic [7:0])) u_lens (
      .clk_i(host_clk_i), .rst_i(rst), .data_i(piece.len), .valid_i(piece_valid && address_room), .ready_o(len_room),
      .data_o(len), .valid_o(len_valid), .ready_i(sends && last)
  );

  hca_stream_crossing #(.data_t(beat_t)) u_beats (
      .in_clk_i(clk_i), .in_reset_i(reset_i), .data_i(beat_t'{data: data_i, strobes: strobes_i}), .valid_i, .ready_o,
      .out_clk_i(host_clk_i), .out_reset_i(host_reset_i), .data_o(beat), .valid_o(beat_valid), .ready_i(len_valid && data_room)
  );

  assign sends = beat_valid && len_valid && data_room;
  assign last  = sent_q == len;

  always_ff @(posedge host_clk_i) begin
    if (rst) sent_q <= '0;
    else if (sends) sent_q <= last ? '0 : sent_q + 1'b1;
  end

  hca_skid #(.data_t(port_beat_t)) u_data_port (
      .clk_i(host_clk_i), .rst_i(rst), .data_i(port_beat_t'{beat: beat, last: last}), .valid_i(sends), .ready_o(data_room),
      .data_o(port_beat), .valid_o(m_axi_wvalid), .ready_i(m_axi_wready)
  );

  assign m_axi_wdata = port_beat.beat.data;
  assign m_axi_wstrb = port_beat.beat.strobes;
  assign m_axi_wlast = port_beat.last;

  // ---- Answers. One to a piece from before a reset is not known, and goes no further.

  response_t [2**$bits(id_t)-1:0] errors_q;
  response_t response;

  hca_skid #(.data_t(write_response_t)) u_answer_port (
      .clk_i(host_clk_i), .rst_i(rst), .data_i(write_response_t'{id: m_axi_bid, response: m_axi_bresp}),
      .valid_i(m_axi_bvalid), .ready_o(m_axi_bready), .data_o(answer), .valid_o(answer_valid), .ready_i(answer_ready)
  );

  assign response = errors_q[answer.id] != '0 ? errors_q[answer.id] : answer.response;

  always_ff @(posedge host_clk_i) begin
    if (rst) errors_q <= '0;
    else if (answer_valid && answer_ready && known) errors_q[answer.id] <= ends_burst ? '0 : response;
  end

  hca_stream_crossing #(.data_t(write_response_t)) u_answers (
      .in_clk_i(host_clk_i), .in_reset_i(host_reset_i), .data_i(write_response_t'{id: answer.id, response: response}),
      .valid_i(answer_valid && known && ends_burst), .ready_o(answer_ready),
      .out_clk_i(clk_i), .out_reset_i(reset_i), .data_o(answer_o), .valid_o(answer_valid_o), .ready_i(answer_ready_i)
  );
endmodule
