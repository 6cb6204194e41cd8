// Registers the MAC's beats, and says with the last of each frame whether it is bad and whether it is RoCE: an
// untagged IPv4 packet to UDP port 4791, without options and not a fragment. Addresses are left to the adapter.
module hca_classifier
  import hca_roce_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input logic [DATA_WIDTH-1:0]   data_i,
    input logic [DATA_WIDTH/8-1:0] keep_i,
    input logic                    last_i,
    input logic                    bad_i,  // With any beat
    input logic                    valid_i,

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    bad_o,
    output logic                    roce_o,
    output logic                    valid_o
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int PORT_END = ETHERNET_BYTES + IP_BYTES + 3;  // The last byte that counts
  localparam int PORT_BEAT = PORT_END / BYTES;

  localparam ip_t IP_MASK = '{version_length: '1, fragment: '1, protocol: '1, default: '0};
  localparam ip_t IP_VALUE = '{version_length: IPV4_NO_OPTIONS, protocol: PROTOCOL_UDP, default: '0};
  localparam header_t HEADER_MASK = '{ethertype: '1, ip: IP_MASK, destination_port: '1, default: '0};
  localparam header_t HEADER_VALUE = '{ethertype: ETHERTYPE_IPV4, ip: IP_VALUE, destination_port: ROCE_PORT, default: '0};
  localparam logic [$bits(header_t)-1:0] MASK = flip_header(HEADER_MASK), VALUE = flip_header(HEADER_VALUE);

  logic [DATA_WIDTH-1:0] data_q;
  logic [BYTES-1:0] keep_q;
  logic [2:0] position_q;  // Stops after PORT_BEAT
  logic last_q, bad_q, valid_q, differs_q, first, differs;

  assign first = position_q == '0;

  always_comb begin
    differs = (differs_q && !first) || (position_q == 3'(PORT_BEAT) && !keep_q[PORT_END%BYTES]);
    for (int i = 0; i <= PORT_BEAT; i++) begin
      differs |= position_q == 3'(i) && (data_q & MASK[DATA_WIDTH*i+:DATA_WIDTH]) != VALUE[DATA_WIDTH*i+:DATA_WIDTH];
    end
  end

  always_ff @(posedge clk_i) begin
    {data_q, keep_q, last_q, bad_q} <= {data_i, keep_i, last_i, bad_i};
    valid_q <= valid_i && !rst_i;
    valid_o <= valid_q && !rst_i;

    if (valid_q) begin
      {data_o, keep_o, last_o} <= {data_q, keep_q, last_q};
      bad_o     <= bad_q || (bad_o && !first);
      roce_o    <= !differs && position_q + 1'b1 > 3'(PORT_BEAT);
      differs_q <= differs;
    end

    if (rst_i || (valid_q && last_q)) position_q <= '0;
    else if (valid_q && position_q <= 3'(PORT_BEAT)) position_q <= position_q + 1'b1;
  end
endmodule
