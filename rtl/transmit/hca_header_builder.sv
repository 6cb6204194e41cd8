// Puts Ethernet, IP and UDP headers and the BTH around a packet's extension headers, in three steps that overlap:
// it looks up the path, builds the header, and sums its IP header.
module hca_header_builder
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t    control_i,
    input logic [47:0] mac_i,
    input logic [31:0] ip_i,
    input number_t     management_i,  // The QP that sends as number 1, or zero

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
  path_t connected;
  logic looks_up, looked_up_q, built_q, unused;
  logic [6:0] header_bytes_q;
  logic [15:0] padded_q;

  assign looks_up       = packet_valid_i && !looked_up_q;
  assign packet_ready_o = looked_up_q && !built_q && (!header_valid_o || header_ready_i);
  assign active_o       = looks_up || packet_ready_o || built_q;
  assign unused         = ^control_i;

  // A reset keeps the path, for the packets that are still on their way here.
  hca_ram #(.data_t(path_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_paths (
      .clk_i, .write_i(control_i.store_qp && control_i.given.state != STATE_RESET),
      .write_address_i(control_i.number), .write_data_i(control_i.given.path),
      .read_i(looks_up), .read_address_i(packet_i.done.qpn), .read_data_o(connected)
  );

  always_ff @(posedge clk_i) begin
    looked_up_q    <= packet_valid_i && !packet_ready_o && !rst_i;
    built_q        <= packet_ready_o && !rst_i;
    header_valid_o <= (built_q || (header_valid_o && !header_ready_i)) && !rst_i;

    if (looks_up) begin
      header_bytes_q <= header_bytes(packet_i.opcode);
      padded_q       <= 16'(packet_i.length) + 16'd3 & ~16'd3;
    end

    if (packet_ready_o) begin
      automatic path_t path = packet_i.opcode.transport == 3'(SERVICE_UD) ? packet_i.extension[$bits(path_t)-1:0] : connected;
      automatic aeth_t aeth = packet_i.extension;
      automatic refusal_e refusal = packet_i.opcode.operation == OP_ACKNOWLEDGE ? refusal_of(aeth.syndrome) : REFUSAL_NONE;
      automatic logic unused_fields = ^{path.reserved0, aeth};
      automatic logic [15:0] ip_length = padded_q + 16'(7'(header_bytes_q - 7'(ETHERNET_BYTES - ICRC_BYTES)));
      automatic deth_t deth = packet_i.extension;
      automatic ip_t ip = '{
          version_length: IPV4_NO_OPTIONS, traffic_class: path.traffic_class, length: ip_length, identification: '0,
          flags: 2'b01, fragment: '0, hop_limit: path.hop_limit, protocol: PROTOCOL_UDP, checksum: '0,
          source: flip32(ip_i), destination: flip32(path.ip)
      };
      if (packet_i.done.qpn == management_i) {deth.qkey, deth.source_qpn} = {32'(MANAGEMENT_QKEY), 24'(MANAGEMENT_QPN)};
      header_o <= '{
          destination_mac: flip48(path.mac), source_mac: flip48(mac_i), ethertype: ETHERTYPE_IPV4, ip: ip,
          source_port: {2'b11, packet_i.done.qpn[13:0]}, destination_port: ROCE_PORT,
          udp_length: padded_q + 16'(7'(header_bytes_q - 7'(ETHERNET_BYTES + IP_BYTES - ICRC_BYTES))), udp_checksum: '0,
          opcode: packet_i.opcode, solicited: packet_i.solicited, migrated: 1'b0, pad: -packet_i.length[1:0], version: '0,
          pkey: DEFAULT_PKEY, congestion: '0, qpn: path.qpn, ack_request: packet_i.ack_request, reserved: '0,
          psn: packet_i.psn, extension: deth
      };
      header_bytes_o <= header_bytes_q;
      has_payload_o  <= packet_i.length != '0;
      info_o         <= '{silent: packet_i.silent, loopback: path.ip == ip_i, refusal: refusal, done: packet_i.done};
    end

    if (built_q) ip_sum_o <= ip_sum(header_o.ip);
  end

  // ---- Promises

  hca_stream_check #(header_t) u_header_check (
      .clk_i, .rst_i, .data_i(header_o), .valid_i(header_valid_o), .ready_i(header_ready_i)
  );
endmodule
