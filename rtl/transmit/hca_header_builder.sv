// Puts Ethernet, IP and UDP headers and the BTH around a packet's extension headers, in three steps that overlap:
// it looks up the path, builds the header, and sums its IP header. A routed path takes a step more, before the sum, in
// which its route and its entry of the GID table replace the addresses.
module hca_header_builder
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter bit GID_TABLE = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t        control_i,
    input address_vector_t vector_i,
    input number_t         vector_number_i,
    input logic            vector_valid_i,
    input gid_table_t      gids_i,
    input logic [47:0]     mac_i,
    input logic [31:0]     ip_i,
    input number_t         management_i,  // The QP that sends as number 1, or zero
    input marking_t        marking_i,

    input  packet_t packet_i,
    input  logic    packet_valid_i,
    output logic    packet_ready_o,

    output header_t     header_o,  // Without its IP checksum
    output logic [19:0] ip_sum_o,
    output logic [6:0]  header_bytes_o,
    output logic        has_payload_o,
    output frame_info_t info_o,
    output logic        header_valid_o,
    input  logic        header_ready_i,

    output logic active_o
);
  localparam number_t OWN_ROUTES = number_t'(NUM_QPS);  // A QP's route has the QP's number, and a datagram's a lower one

  path_t connected, addressed, path;
  address_vector_t vector;
  gid_index_t gid_index_q;
  logic is_datagram, stores, routed, looks_up, looked_up_q, routes_q, routed_q, labelled_q, built_q, unused;
  logic [6:0] header_bytes_q;
  logic [15:0] padded_q;

  assign is_datagram    = packet_i.opcode.transport == 3'(SERVICE_UD);
  assign addressed      = packet_i.extension[$bits(path_t)-1:0];
  assign path           = is_datagram ? addressed : connected;
  assign routed         = GID_TABLE && path.routed;
  assign looks_up       = packet_valid_i && !looked_up_q;
  assign packet_ready_o = looked_up_q && !routes_q && !built_q && (!header_valid_o || header_ready_i);
  assign active_o       = looks_up || packet_ready_o || routes_q || built_q;
  assign unused         = ^{control_i, path, gids_i};

  // A reset keeps the path, for the packets that are still on their way here.
  assign stores = control_i.store_qp && control_i.given.state != STATE_RESET;

  hca_ram #(.data_t(path_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_paths (
      .clk_i, .write_i(stores), .write_address_i(control_i.number), .write_data_i(control_i.given.path),
      .read_i(looks_up), .read_address_i(packet_i.done.qpn), .read_data_o(connected)
  );

  hca_ram #(.data_t(address_vector_t), .DEPTH(2 * NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_vectors (
      .clk_i, .write_i(stores || vector_valid_i), .write_data_i(vector_i),
      .write_address_i(stores ? control_i.number | OWN_ROUTES : vector_number_i & ~OWN_ROUTES), .read_i(looks_up),
      .read_address_i(is_datagram ? number_t'(addressed.ip) & ~OWN_ROUTES : packet_i.done.qpn | OWN_ROUTES), .read_data_o(vector)
  );

  function automatic logic [7:0] traffic_class();
    if (packet_i.opcode == OPCODE_CNP) return {marking_i.cnp_dscp, ECN_ECT0};
    return marking_i.ect && !is_datagram ? {path.traffic_class[7:2], ECN_ECT0} : path.traffic_class;
  endfunction

  // Untagged IPv4, from the port's own address.
  function automatic header_t plain_header();
    deth_t deth = packet_i.extension;
    ip_t ip = '{
        version_length: IPV4_NO_OPTIONS, traffic_class: traffic_class(),
        length: padded_q + 16'(7'(header_bytes_q - 7'(ETHERNET_BYTES - ICRC_BYTES))), identification: '0, flags: 2'b01, fragment: '0,
        hop_limit: path.hop_limit, protocol: PROTOCOL_UDP, checksum: '0, source: flip32(ip_i), destination: flip32(path.ip)
    };
    if (is_datagram && packet_i.done.qpn == management_i) {deth.qkey, deth.source_qpn} = {32'(MANAGEMENT_QKEY), 24'(MANAGEMENT_QPN)};
    return '{
        format: '0, destination_mac: flip48(path.mac), source_mac: flip48(mac_i), tag: '0, ethertype: ETHERTYPE_IPV4, network: ipv6_t'(ip),
        transport: '{
            source_port: {2'b11, packet_i.done.qpn[13:0]}, destination_port: ROCE_PORT,
            udp_length: padded_q + 16'(7'(header_bytes_q - 7'(UDP_AT - ICRC_BYTES))), udp_checksum: '0,
            opcode: packet_i.opcode, solicited: packet_i.solicited, migrated: 1'b0, pad: -packet_i.length[1:0], version: '0,
            pkey: DEFAULT_PKEY, congestion: packet_i.opcode == OPCODE_CNP ? BECN : '0, qpn: path.qpn, ack_request: packet_i.ack_request,
            reserved: '0, psn: packet_i.psn, extension: deth
        }
    };
  endfunction

  // Without a flow label the source port stays the QP's, so that QPs still spread over a network's paths.
  function automatic header_t routed_header(header_t header, gid_entry_t source);
    ip_t ip = ipv4_of(header.network);
    logic unused_source = ^{source, vector.gid_index};
    {ip.source, ip.destination} = {source.gid[31:0], vector.gid[31:0]};
    header.format    = source.format;
    header.tag       = '{pcp: header.transport.opcode == OPCODE_CNP ? marking_i.cnp_priority : vector.service_level, dei: 1'b0, vlan: source.vlan};
    header.ethertype = source.format.ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IPV4;
    header.network = !source.format.ipv6 ? ipv6_t'(ip) : ipv6_t'{
        version: IPV6_VERSION, traffic_class: ip.traffic_class, flow_label: vector.flow_label, length: header.transport.udp_length,
        next_header: PROTOCOL_UDP, hop_limit: ip.hop_limit, source: source.gid, destination: vector.gid
    };
    header.transport.source_port = labelled_q ? port_of_flow(vector.flow_label) : header.transport.source_port;
    return header;
  endfunction

  always_ff @(posedge clk_i) begin
    looked_up_q    <= packet_valid_i && !packet_ready_o && !rst_i;
    routes_q       <= packet_ready_o && routed && !rst_i;
    built_q        <= ((packet_ready_o && !routed) || routes_q) && !rst_i;
    header_valid_o <= (built_q || (header_valid_o && !header_ready_i)) && !rst_i;

    if (looks_up) begin
      header_bytes_q <= header_bytes(packet_i.opcode) + (packet_i.opcode == OPCODE_CNP ? 7'(CNP_BYTES) : '0);
      padded_q       <= 16'(packet_i.length) + 16'd3 & ~16'd3;
    end

    if (packet_ready_o) begin
      automatic aeth_t aeth = packet_i.extension;
      automatic logic unused_aeth = ^aeth;
      header_o       <= plain_header();
      header_bytes_o <= header_bytes_q;
      has_payload_o  <= packet_i.length != '0;
      routed_q       <= routed;
      gid_index_q    <= vector.gid_index;
      labelled_q     <= vector.flow_label != '0;
      info_o.silent  <= packet_i.silent;
      info_o.is_cnp  <= packet_i.opcode == OPCODE_CNP;
      info_o.refusal <= packet_i.opcode.operation == OP_ACKNOWLEDGE ? refusal_of(aeth.syndrome) : REFUSAL_NONE;
      info_o.done    <= packet_i.done;
    end else if (routes_q) begin
      automatic gid_entry_t source = '0;
      for (int i = 0; i < MAX_GIDS; i++) if (gid_index_q == gid_index_t'(i)) source = gids_i[i];
      header_o       <= routed_header(header_o, source);
      header_bytes_o <= header_bytes_o + added_bytes(source.format);
    end

    if (built_q) begin
      automatic ip_t ip = ipv4_of(header_o.network);
      ip_sum_o              <= ip_sum(ip);
      info_o.loopback       <= routed_q ? header_o.destination_mac == header_o.source_mac : ip.destination == ip.source;
      info_o.priority_class <= header_o.format.has_tag ? header_o.tag.pcp : 3'(traffic_class_of(header_o) >> 5);
    end
  end

  // ---- Promises

  hca_stream_check #(header_t) u_header_check (
      .clk_i, .rst_i, .data_i(header_o), .valid_i(header_valid_o), .ready_i(header_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (vector_valid_i) assert (rst_i || !stores) else $error("a route was stored while a command stored another");
  end
endmodule
