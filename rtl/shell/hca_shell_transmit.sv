// From the adapter and the pass-through to the MAC. They take turns, a whole stored frame at a time, so a frame has
// no gaps and a slow sender holds up nobody.
module hca_shell_transmit #(
    parameter int DATA_WIDTH = 512,
    parameter int BUFFER_BYTES = 16384
) (
    input  logic                    clk_i,
    input  logic                    rst_i,
    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] keep_i,
    input  logic                    last_i,
    input  logic                    valid_i,
    output logic                    ready_o,
    output logic                    tx_lost_o,

    input  logic                    host_clk_i,
    input  logic                    host_rst_i,
    input  logic [DATA_WIDTH-1:0]   s_axis_pass_tdata,
    input  logic [DATA_WIDTH/8-1:0] s_axis_pass_tkeep,
    input  logic                    s_axis_pass_tlast,
    input  logic                    s_axis_pass_tvalid,
    output logic                    s_axis_pass_tready,
    output logic                    tx_pass_lost_o,

    input  logic                    tx_clk_i,
    input  logic                    tx_rst_i,
    output logic [DATA_WIDTH-1:0]   m_axis_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_tkeep,
    output logic                    m_axis_tlast,
    output logic                    m_axis_tvalid,
    input  logic                    m_axis_tready
);
  typedef struct packed {
    logic [DATA_WIDTH-1:0]   data;
    logic [DATA_WIDTH/8-1:0] keep;
    logic                    last;
  } beat_t;

  // ---- Each sender's buffer

  beat_t roce_in, pass_in, roce, pass;
  logic roce_in_valid, roce_in_ready, pass_in_valid, pass_in_ready, roce_valid, pass_valid, passes_q, ready;

  hca_skid #(.data_t(beat_t)) u_roce_port (
      .clk_i, .rst_i, .data_i(beat_t'{data: data_i, keep: keep_i, last: last_i}), .valid_i, .ready_o,
      .data_o(roce_in), .valid_o(roce_in_valid), .ready_i(roce_in_ready)
  );

  hca_frame_crossing #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES), .STALLS(1)) u_roce (
      .in_clk_i(clk_i), .in_rst_i(rst_i), .data_i(roce_in.data), .keep_i(roce_in.keep), .last_i(roce_in.last),
      .unwanted_i(1'b0), .valid_i(roce_in_valid), .ready_o(roce_in_ready), .lost_o(tx_lost_o),
      .out_clk_i(tx_clk_i), .out_rst_i(tx_rst_i), .data_o(roce.data), .keep_o(roce.keep), .last_o(roce.last),
      .valid_o(roce_valid), .ready_i(ready && !passes_q)
  );

  hca_skid #(.data_t(beat_t)) u_pass_port (
      .clk_i(host_clk_i), .rst_i(host_rst_i),
      .data_i(beat_t'{data: s_axis_pass_tdata, keep: s_axis_pass_tkeep, last: s_axis_pass_tlast}),
      .valid_i(s_axis_pass_tvalid), .ready_o(s_axis_pass_tready),
      .data_o(pass_in), .valid_o(pass_in_valid), .ready_i(pass_in_ready)
  );

  hca_frame_crossing #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES), .STALLS(1)) u_pass (
      .in_clk_i(host_clk_i), .in_rst_i(host_rst_i), .data_i(pass_in.data), .keep_i(pass_in.keep), .last_i(pass_in.last),
      .unwanted_i(1'b0), .valid_i(pass_in_valid), .ready_o(pass_in_ready), .lost_o(tx_pass_lost_o),
      .out_clk_i(tx_clk_i), .out_rst_i(tx_rst_i), .data_o(pass.data), .keep_o(pass.keep), .last_o(pass.last),
      .valid_o(pass_valid), .ready_i(ready && passes_q)
  );

  // ---- Turns. A buffer that offers nothing is between frames.

  beat_t chosen, padded, offer;
  logic valid, other_waits, padded_valid, padded_ready;

  assign chosen      = passes_q ? pass : roce;
  assign valid       = passes_q ? pass_valid : roce_valid;
  assign other_waits = passes_q ? roce_valid : pass_valid;

  always_ff @(posedge tx_clk_i) begin
    if (tx_rst_i) passes_q <= 1'b0;
    else if (other_waits && (!valid || (ready && chosen.last))) passes_q <= !passes_q;
  end

  hca_padder #(.DATA_WIDTH(DATA_WIDTH)) u_padder (
      .clk_i(tx_clk_i), .rst_i(tx_rst_i),
      .data_i(chosen.data), .keep_i(chosen.keep), .last_i(chosen.last), .valid_i(valid), .ready_o(ready),
      .data_o(padded.data), .keep_o(padded.keep), .last_o(padded.last), .valid_o(padded_valid), .ready_i(padded_ready)
  );

  hca_skid #(.data_t(beat_t)) u_mac_port (
      .clk_i(tx_clk_i), .rst_i(tx_rst_i), .data_i(padded), .valid_i(padded_valid), .ready_o(padded_ready),
      .data_o(offer), .valid_o(m_axis_tvalid), .ready_i(m_axis_tready)
  );

  assign m_axis_tdata = offer.data;
  assign m_axis_tkeep = offer.keep;
  assign m_axis_tlast = offer.last;

  // ---- Promises

  logic in_frame_q;

  hca_stream_check #(.data_t(beat_t)) u_check (
      .clk_i(tx_clk_i), .rst_i(tx_rst_i), .data_i(padded), .valid_i(padded_valid), .ready_i(padded_ready)
  );

  always_ff @(posedge tx_clk_i) begin
    in_frame_q <= !tx_rst_i && (m_axis_tvalid && m_axis_tready ? !m_axis_tlast : in_frame_q);
    if (in_frame_q) assert (tx_rst_i || m_axis_tvalid) else $error("there is a gap in a frame");
  end
endmodule
