// Registers the MAC's beats, and says with the last of each frame whether it is bad and whether it is RoCE: an IPv4 or
// IPv6 packet to UDP port 4791, with at most one VLAN tag, without options or extension headers and not a fragment.
// Addresses are left to the adapter. MAC control frames count as RoCE too, since the adapter obeys pause frames.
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
  localparam int FORMATS = 1 << $bits(format_t);
  typedef logic [511:0] pattern_t;  // The UDP port ends within 64 bytes

  // The bits that make a frame of this format RoCE, or their values.
  function automatic pattern_t pattern(format_t format, logic is_mask);
    ip_t ip = is_mask ? ip_t'{version_length: '1, fragment: '1, protocol: '1, default: '0}
                      : ip_t'{version_length: IPV4_NO_OPTIONS, protocol: PROTOCOL_UDP, default: '0};
    ipv6_t ipv6 = is_mask ? ipv6_t'{version: '1, next_header: '1, default: '0}
                          : ipv6_t'{version: IPV6_VERSION, next_header: PROTOCOL_UDP, default: '0};
    header_t header = '0;
    pattern_t bytes;
    header.format                     = format;
    header.ethertype                  = is_mask ? '1 : format.ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4;
    header.network                    = format.ipv6 ? ipv6 : ipv6_t'(ip);
    header.transport.destination_port = is_mask ? '1 : ROCE_PORT;
    bytes = pattern_t'(bytes_of(header));
    if (is_mask) bytes[8*ETHERTYPE_AT+:16] = '1;
    return bytes;
  endfunction

  logic [DATA_WIDTH-1:0] data_q;
  logic [BYTES-1:0] keep_q;
  logic [3:0] position_q;  // Stops at its maximum
  logic [FORMATS-1:0] differs_q, differs, reached;
  logic last_q, bad_q, valid_q, first, is_control, is_control_q;

  assign first = position_q == '0;
  assign is_control = position_q != 4'(ETHERTYPE_AT / BYTES) ? is_control_q && !first
      : keep_q[(ETHERTYPE_AT+1)%BYTES] && {data_q[8*(ETHERTYPE_AT%BYTES)+:8], data_q[8*((ETHERTYPE_AT+1)%BYTES)+:8]} == ETHERTYPE_MAC_CONTROL;

  for (genvar format = 0; format < FORMATS; format++) begin : g_formats
    localparam int PORT_END = UDP_AT + int'(added_bytes(format_t'(format))) + 3;  // The last byte that counts
    localparam int PORT_BEAT = PORT_END / BYTES;
    logic [(PORT_BEAT+1)*DATA_WIDTH-1:0] mask, value;

    assign mask            = $bits(mask)'(pattern(format_t'(format), 1'b1));
    assign value           = $bits(value)'(pattern(format_t'(format), 1'b0));
    assign reached[format] = 5'(position_q) + 1'b1 > 5'(PORT_BEAT);

    always_comb begin
      differs[format] = (differs_q[format] && !first) || (position_q == 4'(PORT_BEAT) && !keep_q[PORT_END%BYTES]);
      for (int i = 0; i <= PORT_BEAT; i++) begin
        differs[format] |= position_q == 4'(i) && (data_q & mask[DATA_WIDTH*i+:DATA_WIDTH]) != value[DATA_WIDTH*i+:DATA_WIDTH];
      end
    end
  end

  always_ff @(posedge clk_i) begin
    {data_q, keep_q, last_q, bad_q} <= {data_i, keep_i, last_i, bad_i};
    valid_q <= valid_i && !rst_i;
    valid_o <= valid_q && !rst_i;

    if (valid_q) begin
      {data_o, keep_o, last_o} <= {data_q, keep_q, last_q};
      bad_o        <= bad_q || (bad_o && !first);
      roce_o       <= (reached & ~differs) != '0 || is_control;
      differs_q    <= differs;
      is_control_q <= is_control;
    end

    if (rst_i || (valid_q && last_q)) position_q <= '0;
    else if (valid_q && position_q != '1) position_q <= position_q + 1'b1;
  end
endmodule
