// From the MAC, which is never stalled, to the adapter and the pass-through. Each frame goes into the buffers of
// both, and its last beat decides which one keeps it. So neither can hold up the other.
module hca_shell_receive #(
    parameter int DATA_WIDTH = 512,
    parameter int BUFFER_BYTES = 16384
) (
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

    input  logic                    clk_i,
    input  logic                    rst_i,
    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,

    input  logic                    host_clk_i,
    input  logic                    host_rst_i,
    output logic [DATA_WIDTH-1:0]   m_axis_pass_tdata,
    output logic [DATA_WIDTH/8-1:0] m_axis_pass_tkeep,
    output logic                    m_axis_pass_tlast,
    output logic                    m_axis_pass_tvalid,
    input  logic                    m_axis_pass_tready
);
  logic [DATA_WIDTH-1:0] data;
  logic [DATA_WIDTH/8-1:0] keep;
  logic [1:0] unused_ready;
  logic last, bad, roce, valid;

  hca_classifier #(.DATA_WIDTH(DATA_WIDTH)) u_classifier (
      .clk_i(rx_clk_i), .rst_i(rx_rst_i),
      .data_i(s_axis_tdata), .keep_i(s_axis_tkeep), .last_i(s_axis_tlast), .bad_i(s_axis_tuser), .valid_i(s_axis_tvalid),
      .data_o(data), .keep_o(keep), .last_o(last), .bad_o(bad), .roce_o(roce), .valid_o(valid)
  );

  hca_frame_crossing #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES), .STALLS(0)) u_roce (
      .in_clk_i(rx_clk_i), .in_rst_i(rx_rst_i), .data_i(data), .keep_i(keep), .last_i(last), .unwanted_i(bad || !roce),
      .valid_i(valid), .ready_o(unused_ready[0]), .lost_o(rx_lost_o),
      .out_clk_i(clk_i), .out_rst_i(rst_i), .data_o, .keep_o, .last_o, .valid_o, .ready_i(1'b1)
  );

  hca_frame_crossing #(.DATA_WIDTH(DATA_WIDTH), .BUFFER_BYTES(BUFFER_BYTES), .STALLS(0)) u_pass (
      .in_clk_i(rx_clk_i), .in_rst_i(rx_rst_i), .data_i(data), .keep_i(keep), .last_i(last), .unwanted_i(bad || roce),
      .valid_i(valid), .ready_o(unused_ready[1]), .lost_o(rx_pass_lost_o),
      .out_clk_i(host_clk_i), .out_rst_i(host_rst_i), .data_o(m_axis_pass_tdata), .keep_o(m_axis_pass_tkeep),
      .last_o(m_axis_pass_tlast), .valid_o(m_axis_pass_tvalid), .ready_i(m_axis_pass_tready)
  );

  always_ff @(posedge rx_clk_i) rx_bad_o <= !rx_rst_i && valid && last && bad;
endmodule
