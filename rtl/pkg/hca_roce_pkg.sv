// RoCEv2 over IPv4 as it stands on the wire. Headers are big-endian: a struct's first field is sent first.
package hca_roce_pkg;
  import hca_layout_pkg::*;

  localparam int unsigned ETHERNET_BYTES = 14;
  localparam int unsigned IP_BYTES = 20;
  localparam int unsigned BASE_HEADER_BYTES = 54;  // Ethernet, IP, UDP and BTH
  localparam int unsigned MAX_HEADER_BYTES = 82;  // The same and an AtomicETH
  localparam int unsigned DETH_BYTES = 8, RETH_BYTES = 16, ATOMIC_ETH_BYTES = 28, AETH_BYTES = 4, IETH_BYTES = 4;
  localparam int unsigned IMMEDIATE_BYTES = 4;
  localparam int unsigned ATOMIC_BYTES = 8;  // An atomic's target, and so the AtomicAckETH
  localparam int unsigned ICRC_BYTES = 4;
  localparam int unsigned MAX_PAYLOAD_BYTES = 4096;

  localparam logic [15:0] ETHERTYPE_IPV4 = 16'h0800;
  localparam logic [7:0] IPV4_NO_OPTIONS = 8'h45;
  localparam logic [7:0] PROTOCOL_UDP = 8'd17;
  localparam logic [15:0] ROCE_PORT = 16'd4791;
  localparam logic [15:0] DEFAULT_PKEY = 16'hffff;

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

  typedef struct packed {
    logic [2:0] transport;  // A service_e, or something that this adapter does not speak
    logic [4:0] operation;  // Likewise an op_e
  } opcode_t;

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
    logic [47:0] destination_mac;
    logic [47:0] source_mac;
    logic [15:0] ethertype;
    ip_t         ip;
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
  } header_t;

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
              AETH_BYTES * has.aeth + ATOMIC_BYTES * has.atomic_ack + IMMEDIATE_BYTES * has.immediate + IETH_BYTES * has.ieth);
  endfunction

  // The ImmDt follows the DETH or the RETH, if there is one.
  function automatic logic [31:0] immediate_of(extension_t extension, logic has_deth, logic has_reth);
    extension_t rest = has_deth ? extension << 8 * DETH_BYTES : has_reth ? extension << 8 * RETH_BYTES : extension;
    return 32'(rest >> $bits(rest) - 32);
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

  function automatic logic [8*MAX_HEADER_BYTES-1:0] flip_header(logic [8*MAX_HEADER_BYTES-1:0] x);
    logic [8*MAX_HEADER_BYTES-1:0] flipped;
    flipped[8*MAX_HEADER_BYTES-1-:16] = {x[7:0], x[15:8]};
    for (int i = 0; i < MAX_HEADER_BYTES / 4; i++) flipped[32*i+:32] = flip32(x[8*MAX_HEADER_BYTES-1-32*i-:32]);
    return flipped;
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
endpackage
