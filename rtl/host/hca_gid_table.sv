// The port's own addresses, and the route register, through which software hands over those of its peers.
module hca_gid_table
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter bit GID_TABLE = 1
) (
    input logic clk_i,
    input logic rst_i,

    input logic [63:0] word_i,
    input logic [2:0]  word_number_i,  // Counted from the route register
    input logic        word_valid_i,

    input control_t    control_i,
    input logic [47:0] mac_i,
    input logic [31:0] ip_i,

    output gid_table_t      gids_o,
    output address_vector_t vector_o,  // What the route register holds
    output number_t         vector_number_o,
    output logic            vector_valid_o,  // A pulse: it is to be kept under that number, for datagrams
    output logic            to_self_o  // The path in the mailbox leads to this port
);
  localparam logic [2:0] STORE_ROUTE = REG_STORE_ROUTE[5:3], STORE_GID = REG_STORE_GID[5:3];

  route_t route_q;
  route_word_t route_word;
  gid_word_t gid_word;
  logic writes, unused;

  assign route_word = word_i;
  assign gid_word   = word_i;
  assign writes     = GID_TABLE && word_valid_i;
  assign to_self_o  = GID_TABLE && control_i.given.path.routed ? control_i.given.path.mac == mac_i : control_i.given.path.ip == ip_i;
  assign unused     = ^{control_i, route_q, route_word, gid_word};

  assign vector_o = '{
      gid_index: route_q.gid_index, service_level: route_q.service_level, flow_label: route_q.flow_label,
      gid: flip128({route_q.interface_id, route_q.subnet_prefix})
  };

  always_ff @(posedge clk_i) begin
    vector_valid_o <= writes && word_number_i == STORE_ROUTE && !rst_i;
    if (rst_i) route_q <= '0;
    else if (writes) begin
      automatic route_t route = route_q;
      for (int i = 0; i < $bits(route_t) / 64; i++) if (word_number_i == 3'(i)) route[64*i+:64] = word_i;
      route_q         <= route;
      vector_number_o <= route_word.number;
    end
    if (rst_i) gids_o <= '0;
    else if (writes && word_number_i == STORE_GID) begin
      for (int i = 0; i < MAX_GIDS; i++) begin
        if (gid_word.index == gid_index_t'(i)) begin
          gids_o[i] <= '{
              valid: gid_word.valid, format: '{has_tag: gid_word.has_tag, ipv6: !is_mapped(vector_o.gid)},
              vlan: gid_word.has_tag ? gid_word.vlan : '0, gid: vector_o.gid
          };
        end
      end
    end
  end

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (control_i.wipe && !rst_i) assert (gids_o == '0 && route_q == '0) else $error("an address has outlived a reset");
  end
endmodule
