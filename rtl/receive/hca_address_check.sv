// Says whether a frame is for one of the port's addresses, and whether it comes the way that its QP is connected. Its
// steps are the parser's second and third, and its answers go into the parser's verdict.
module hca_address_check
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter bit GID_TABLE = 1,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,

    input control_t        control_i,
    input address_vector_t vector_i,
    input gid_table_t      gids_i,
    input logic [31:0]     ip_i,  // Zero if the port has no address outside the table

    input number_t qpn_i,
    input logic    qpn_valid_i,

    // A cycle later
    input header_t header_i,
    input logic    header_valid_i,

    // And one more
    output logic       own_o,
    output gid_index_t gid_index_o,  // Of the first entry that it is for, or zero
    output logic       stranger_o,  // It differs from the QP's path in more than the last four bytes of its source
    output logic       from_peer_o  // It does not differ at all
);
  typedef struct packed {
    logic       routed;
    gid_index_t gid_index;
    gid_t       gid;
  } peer_t;

  peer_t peer, differences_q;  // The latter has the source's differences in place of the address
  logic [MAX_GIDS-1:0] hits_q;
  logic for_ip_q, has_tag_q, unused;

  assign unused      = ^{control_i, vector_i, header_i, gids_i};
  assign own_o       = hits_q != '0 || (for_ip_q && !has_tag_q);
  assign stranger_o  = GID_TABLE && (differences_q.routed ? !hits_q[differences_q.gid_index] || differences_q.gid[127:32] != '0 : !for_ip_q);
  assign from_peer_o = !stranger_o && differences_q.gid[31:0] == '0;

  always_comb begin
    gid_index_o = '0;
    if (hits_q != '0) for (int i = MAX_GIDS - 1; i >= 0; i--) if (hits_q[i]) gid_index_o = gid_index_t'(i);
  end

  hca_ram #(.data_t(peer_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_peers (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i(peer_t'{
        routed: GID_TABLE && control_i.given.path.routed, gid_index: vector_i.gid_index,
        gid: {vector_i.gid[127:32], flip32(control_i.given.path.ip)}
      }),
      .read_i(qpn_valid_i), .read_address_i(qpn_i), .read_data_o(peer)
  );

  // A tag with VLAN 0 only carries a priority, so it is for the entries that have no tag too.
  always_ff @(posedge clk_i) begin
    if (header_valid_i) begin
      automatic ip_t ip = ipv4_of(header_i.network);
      automatic logic unused_ip = ^ip;
      automatic gid_t source = header_i.format.ipv6 ? header_i.network.source : mapped(ip.source);
      automatic gid_t destination = header_i.format.ipv6 ? header_i.network.destination : mapped(ip.destination);
      automatic logic [MAX_GIDS-1:0] hits = '0;
      for (int i = 0; i < MAX_GIDS; i++) begin
        if (GID_TABLE && gids_i[i].valid) begin
          hits[i] = gids_i[i].format.ipv6 == header_i.format.ipv6 && gids_i[i].vlan == header_i.tag.vlan && gids_i[i].gid == destination;
        end
      end
      hits_q        <= hits;
      for_ip_q      <= ip_i != '0 && !header_i.format.ipv6 && header_i.tag.vlan == '0 && ip.destination == flip32(ip_i);
      has_tag_q     <= header_i.format.has_tag;
      differences_q <= '{routed: peer.routed, gid_index: peer.gid_index, gid: peer.gid ^ source};
    end
  end
endmodule
