// RoCEv2 as it stands on the wire. Headers are big-endian: a struct's first field is sent first.
package hca_roce_pkg;
  import hca_layout_pkg::*;

  localparam int unsigned ETHERNET_BYTES = 14;
  localparam int unsigned IP_BYTES = 20;
  localparam int unsigned TAG_BYTES = 4, IPV6_BYTES = 40;
  localparam int unsigned ETHERTYPE_AT = 12, UDP_AT = ETHERNET_BYTES + IP_BYTES;  // In untagged IPv4, as are header lengths
  localparam int unsigned BASE_HEADER_BYTES = 54;  // Ethernet, IP, UDP and BTH
  localparam int unsigned MAX_HEADER_BYTES = 106;  // The same and an AtomicETH, in tagged IPv6
  localparam int unsigned DETH_BYTES = 8, RETH_BYTES = 16, ATOMIC_ETH_BYTES = 28, AETH_BYTES = 4, IETH_BYTES = 4, FETH_BYTES = 4;
  localparam int unsigned IMMEDIATE_BYTES = 4;
  localparam int unsigned ATOMIC_BYTES = 8;  // An atomic's target, and so the AtomicAckETH
  localparam int unsigned CNP_BYTES = 16;  // Reserved, after its BTH
  localparam int unsigned PAUSE_BYTES = 34;  // Of a pause frame, without its padding
  localparam int unsigned ICRC_BYTES = 4;
  localparam int unsigned MAX_PAYLOAD_BYTES = 4096;

  localparam logic [15:0] ETHERTYPE_IPV4 = 16'h0800, ETHERTYPE_IPV6 = 16'h86dd;
  localparam logic [15:0] ETHERTYPE_VLAN = 16'h8100, ETHERTYPE_MAC_CONTROL = 16'h8808;
  localparam logic [3:0] IPV6_VERSION = 4'd6;
  localparam logic [7:0] IPV4_NO_OPTIONS = 8'h45;
  localparam logic [7:0] PROTOCOL_UDP = 8'd17;
  localparam logic [15:0] ROCE_PORT = 16'd4791;
  localparam logic [15:0] DEFAULT_PKEY = 16'hffff;
  localparam logic [1:0] ECN_ECT0 = 2'b10, ECN_CE = 2'b11;
  localparam logic [7:0] OPCODE_CNP = 8'h81;
  localparam logic [7:0] BECN = 8'h40;
  localparam logic [47:0] PAUSE_MAC = 48'h0180c2000001;
  localparam logic [15:0] MAC_PAUSE = 16'h0001, MAC_PRIORITY_PAUSE = 16'h0101;

  localparam logic [7:0] SYNDROME_ACK = 8'h1f;  // Without credit information
  localparam logic [2:0] SYNDROME_RNR = 3'b001;  // The timer code follows
  localparam logic [7:0] NAK_SEQUENCE = 8'h60;
  localparam logic [7:0] NAK_INVALID = 8'h61;
  localparam logic [7:0] NAK_ACCESS = 8'h62;
  localparam logic [7:0] NAK_OPERATION = 8'h63;

  localparam logic [2:0] RNR_RETRY_FOREVER = 3'd7;

  // What a syndrome says. REFUSAL_ERROR takes in the reserved ones.
  typedef enum logic [1:0] {REFUSAL_NONE, REFUSAL_SEQUENCE, REFUSAL_RNR, REFUSAL_ERROR} refusal_e;

  typedef logic [23:0] psn_t;
  typedef logic [127:0] gid_t;  // An IPv6 address, or an IPv4 address mapped into one

  typedef struct packed {
    logic [2:0] transport;  // A service_e, or something that this adapter does not speak
    logic [4:0] operation;  // Likewise an op_e
  } opcode_t;

  localparam logic [3:0] PLACEMENT_GLOBAL = 4'b0001;
  localparam logic [1:0] SELECT_RANGE = 2'd0, SELECT_REGION = 2'd1;

  typedef struct packed {
    logic [25:0] reserved;
    logic [1:0]  selectivity;
    logic [3:0]  placement;
  } feth_t;

  // What may follow the BTH. Each of the next four structs is a view of it.
  typedef logic [223:0] extension_t;

  typedef struct packed {
    logic [63:0] address;
    logic [31:0] key;
    logic [31:0] length;
    logic [31:0] immediate;
    logic [63:0] rest;
  } reth_t;

  typedef struct packed {
    logic [63:0] address;
    logic [31:0] key;
    logic [63:0] swap_add;
    logic [63:0] compare;
  } atomic_eth_t;

  typedef struct packed {
    logic [7:0]   syndrome;
    logic [23:0]  msn;
    logic [63:0]  original;  // AtomicAckETH
    logic [127:0] rest;
  } aeth_t;

  typedef struct packed {
    logic [31:0] qkey;
    logic [7:0]  reserved;
    logic [23:0] source_qpn;
    logic [31:0] immediate;
    path_t       path;  // Not sent: a datagram's destination rides here as far as the header builder
  } deth_t;

  typedef struct packed {
    logic [7:0]  version_length;
    logic [7:0]  traffic_class;
    logic [15:0] length;
    logic [15:0] identification;
    logic [1:0]  flags;  // Reserved, Don't Fragment
    logic [13:0] fragment;  // More Fragments, offset
    logic [7:0]  hop_limit;
    logic [7:0]  protocol;
    logic [15:0] checksum;
    logic [31:0] source;
    logic [31:0] destination;
  } ip_t;

  typedef struct packed {
    logic [3:0]  version;
    logic [7:0]  traffic_class;
    logic [19:0] flow_label;
    logic [15:0] length;  // Of what follows this header
    logic [7:0]  next_header;
    logic [7:0]  hop_limit;
    gid_t        source;
    gid_t        destination;
  } ipv6_t;

  typedef struct packed {
    logic [2:0]  pcp;
    logic        dei;
    logic [11:0] vlan;
  } vlan_tag_t;

  // What follows the EtherType of a pause frame.
  typedef struct packed {
    logic [15:0]      opcode;
    logic [15:0]      first;  // The time; or which classes have one
    logic [7:0][15:0] quanta;
  } mac_control_t;

  // From the UDP header on.
  typedef struct packed {
    logic [15:0] source_port;
    logic [15:0] destination_port;
    logic [15:0] udp_length;
    logic [15:0] udp_checksum;
    opcode_t     opcode;
    logic        solicited;
    logic        migrated;
    logic [1:0]  pad;
    logic [3:0]  version;
    logic [15:0] pkey;
    logic [7:0]  congestion;
    logic [23:0] qpn;
    logic        ack_request;
    logic [6:0]  reserved;
    psn_t        psn;
    extension_t  extension;
  } transport_t;

  typedef struct packed {logic has_tag, ipv6;} format_t;

  // The headers of a frame of any format. bytes_of and header_of convert.
  typedef struct packed {
    format_t     format;
    logic [47:0] destination_mac;
    logic [47:0] source_mac;
    vlan_tag_t   tag;  // Zero if there is none
    logic [15:0] ethertype;
    ipv6_t       network;  // An IPv4 header stands in its second half, as in a GRH
    transport_t  transport;
  } header_t;

  typedef logic [8*MAX_HEADER_BYTES-1:0] head_t;  // The bytes of a frame's headers, the first lowest
  typedef logic [8*24-1:0] frame_start_t;  // Those that give its format and length

  // The operation of a SEND or WRITE packet.
  function automatic op_e operation_of(logic write, logic first, logic last, logic immediate);
    unique case ({first, last})
      2'b10: return write ? OP_WRITE_FIRST : OP_SEND_FIRST;
      2'b00: return write ? OP_WRITE_MIDDLE : OP_SEND_MIDDLE;
      2'b01: return write ? (immediate ? OP_WRITE_LAST_IMM : OP_WRITE_LAST) : immediate ? OP_SEND_LAST_IMM : OP_SEND_LAST;
      2'b11: return write ? (immediate ? OP_WRITE_ONLY_IMM : OP_WRITE_ONLY) : immediate ? OP_SEND_ONLY_IMM : OP_SEND_ONLY;
    endcase
  endfunction

  // Bytes from the start of the frame to its payload.
  function automatic logic [6:0] header_bytes(opcode_t opcode);
    logic datagram = opcode.transport == 3'(SERVICE_UD);
    op_traits_t has = op_traits(opcode.operation);
    logic unused = ^has;
    if (datagram && !has.ud) has = '0;
    return 7'(BASE_HEADER_BYTES + DETH_BYTES * datagram + RETH_BYTES * has.reth + ATOMIC_ETH_BYTES * has.atomic +
              AETH_BYTES * has.aeth + ATOMIC_BYTES * has.atomic_ack + IMMEDIATE_BYTES * has.immediate + IETH_BYTES * has.ieth +
              FETH_BYTES * has.feth);
  endfunction

  // The ImmDt follows the DETH or the RETH, if there is one.
  function automatic logic [31:0] immediate_of(extension_t extension, logic has_deth, logic has_reth);
    extension_t rest = has_deth ? extension << 8 * DETH_BYTES : has_reth ? extension << 8 * RETH_BYTES : extension;
    return 32'(rest >> $bits(rest) - 32);
  endfunction

  function automatic extension_t flush_extension(feth_t feth, logic [63:0] address, logic [31:0] key, logic [31:0] length);
    return {feth, address, key, length, 64'd0};
  endfunction

  // A FLUSH that has come is kept as a reth_t, with its FETH where an ImmDt would be.
  function automatic extension_t with_reth_first(extension_t extension);
    return {extension[$bits(extension)-$bits(feth_t)-1-:8*RETH_BYTES], extension[$bits(extension)-1-:$bits(feth_t)], extension[63:0]};
  endfunction

  function automatic refusal_e refusal_of(logic [7:0] syndrome);
    if (syndrome[7:5] == SYNDROME_ACK[7:5]) return REFUSAL_NONE;
    return syndrome == NAK_SEQUENCE ? REFUSAL_SEQUENCE : syndrome[7:5] == SYNDROME_RNR ? REFUSAL_RNR : REFUSAL_ERROR;
  endfunction

  function automatic logic is_fatal(logic [7:0] syndrome);
    return refusal_of(syndrome) == REFUSAL_ERROR;
  endfunction

  // The 2^23 values behind a PSN are earlier than it.
  function automatic logic psn_before(psn_t a, psn_t b);
    return 1'((a - b) >> 23);
  endfunction

  // A beat or a layout holds its first byte lowest, and a header holds it highest.
  function automatic logic [31:0] flip32(logic [31:0] x);
    return {x[7:0], x[15:8], x[23:16], x[31:24]};
  endfunction

  function automatic logic [47:0] flip48(logic [47:0] x);
    return {flip32(x[31:0]), x[39:32], x[47:40]};
  endfunction

  function automatic gid_t flip128(gid_t x);
    return {flip32(x[31:0]), flip32(x[63:32]), flip32(x[95:64]), flip32(x[127:96])};
  endfunction

  function automatic head_t flip_header(head_t x);
    head_t flipped;
    flipped[8*MAX_HEADER_BYTES-1-:16] = {x[7:0], x[15:8]};
    for (int i = 0; i < MAX_HEADER_BYTES / 4; i++) flipped[32*i+:32] = flip32(x[8*MAX_HEADER_BYTES-1-32*i-:32]);
    return flipped;
  endfunction

  // ---- Formats

  function automatic gid_t mapped(logic [31:0] ip);
    return gid_t'({16'hffff, ip});
  endfunction

  function automatic logic is_mapped(gid_t gid);
    return gid == mapped(gid[31:0]);
  endfunction

  function automatic ip_t ipv4_of(ipv6_t network);
    logic unused = ^network;
    return network[$bits(ip_t)-1:0];
  endfunction

  function automatic logic [7:0] traffic_class_of(header_t header);
    ip_t ip = ipv4_of(header.network);
    logic unused = ^{header, ip};
    return header.format.ipv6 ? header.network.traffic_class : ip.traffic_class;
  endfunction

  // As ibv_flow_label_to_udp_sport.
  function automatic logic [15:0] port_of_flow(logic [19:0] flow_label);
    return {2'b11, flow_label[13:0] ^ 14'(flow_label[19:14])};
  endfunction

  // How much longer the headers are than in untagged IPv4.
  function automatic logic [6:0] added_bytes(format_t format);
    return format.ipv6 ? 7'(format.has_tag ? IPV6_BYTES - IP_BYTES + TAG_BYTES : IPV6_BYTES - IP_BYTES) : 7'(format.has_tag ? TAG_BYTES : 0);
  endfunction

  function automatic logic [15:0] field_at(frame_start_t start, int offset);
    return {start[8*offset+:8], start[8*offset+8+:8]};
  endfunction

  function automatic format_t format_of(frame_start_t start);
    logic has_tag = field_at(start, ETHERTYPE_AT) == ETHERTYPE_VLAN;
    return '{
        has_tag: has_tag,
        ipv6: has_tag ? field_at(start, ETHERTYPE_AT + TAG_BYTES) == ETHERTYPE_IPV6 : field_at(start, ETHERTYPE_AT) == ETHERTYPE_IPV6
    };
  endfunction

  // The frame's length by its IP header, less `past`.
  function automatic logic [16:0] frame_bytes_of(frame_start_t start, format_t format, int past);
    int unsigned ip_at = ETHERNET_BYTES, tagged_ip_at = ETHERNET_BYTES + TAG_BYTES;
    logic [15:0] length;
    logic [16:0] rest;
    unique case (format)
      2'b00: {length, rest} = {field_at(start, ip_at + 2), 17'(ip_at - past)};
      2'b01: {length, rest} = {field_at(start, ip_at + 4), 17'(ip_at + IPV6_BYTES - past)};
      2'b10: {length, rest} = {field_at(start, tagged_ip_at + 2), 17'(tagged_ip_at - past)};
      2'b11: {length, rest} = {field_at(start, tagged_ip_at + 4), 17'(tagged_ip_at + IPV6_BYTES - past)};
    endcase
    return 17'(length) + rest;
  endfunction

  function automatic logic [23:0] destination_qpn(head_t head, format_t format);
    localparam int AT = BASE_HEADER_BYTES - 8, IPV6_AT = AT + IPV6_BYTES - IP_BYTES;  // Of the BTH's second word
    logic unused = ^head;
    return 24'(flip32(format.ipv6 ? (format.has_tag ? head[8*(IPV6_AT+TAG_BYTES)+:32] : head[8*IPV6_AT+:32])
                                  : format.has_tag ? head[8*(AT+TAG_BYTES)+:32] : head[8*AT+:32]));
  endfunction

  typedef logic [$bits(ipv6_t)+$bits(transport_t)+15:0] packet_bytes_t;  // From the last EtherType on, the first highest

  function automatic head_t bytes_of(header_t header);
    packet_bytes_t packet;
    if (header.format.ipv6) packet = {header.ethertype, header.network, header.transport};
    else packet = {header.ethertype, ipv4_of(header.network), header.transport, $bits(ip_t)'(0)};
    if (header.format.has_tag) return flip_header({header.destination_mac, header.source_mac, ETHERTYPE_VLAN, header.tag, packet});
    return flip_header({header.destination_mac, header.source_mac, packet, 32'd0});
  endfunction

  function automatic header_t header_of(head_t head, format_t format);
    head_t sent = flip_header(head);
    header_t header;
    packet_bytes_t packet;
    header.format = format;
    {header.destination_mac, header.source_mac} = sent[$bits(sent)-1-:8*ETHERTYPE_AT];
    if (format.has_tag) {header.tag, packet} = sent[$bits(vlan_tag_t)+$bits(packet)-1:0];
    else {header.tag, packet} = {16'd0, sent[8*TAG_BYTES+:$bits(packet)]};
    {header.ethertype, header.network, header.transport} = packet;
    if (!format.ipv6) {header.network[$bits(ip_t)-1:0], header.transport} = packet[$bits(ip_t)+:$bits(ip_t)+$bits(transport_t)];
    return header;
  endfunction

  function automatic logic is_roce(header_t header);
    ip_t ip = ipv4_of(header.network);
    logic unused = ^{header, ip};
    if (header.transport.destination_port != ROCE_PORT) return 1'b0;
    if (header.format.ipv6) return header.network.version == IPV6_VERSION && header.network.next_header == PROTOCOL_UDP;
    return header.ethertype == ETHERTYPE_IPV4 && ip.version_length == IPV4_NO_OPTIONS && ip.protocol == PROTOCOL_UDP && ip.fragment == '0;
  endfunction

  // The IP checksum takes two steps, so that a register can stand between them.
  function automatic logic [19:0] ip_sum(logic [$bits(ip_t)-1:0] ip);
    logic [19:0] sum = '0;
    for (int i = 0; i < IP_BYTES / 2; i++) sum += 20'(ip[16*i+:16]);
    return sum;
  endfunction

  function automatic logic [15:0] ip_checksum(logic [19:0] sum);
    logic [16:0] folded = 17'(sum[15:0]) + 17'(sum[19:16]);
    return ~(folded[15:0] + 16'(folded[16]));
  endfunction

  // Whether ip_checksum is zero, which needs no adder: the two parts must make all ones.
  function automatic logic ip_sum_holds(logic [19:0] sum);
    return sum[15:0] == ~16'(sum[19:16]);
  endfunction
endpackage
