// The GID table, and the address vector over IPv6.

#include <arpa/inet.h>

#include "check.h"

enum { IPV6 = 1 };

CASE(the_second_gid_is_ipv6) {
  struct ibv_context *context = open_context();
  struct ibv_port_attr port;
  OK(ibv_query_port(context, 1, &port));
  EQUAL(port.gid_tbl_len, 2);
  struct ibv_gid_entry entries[2];
  EQUAL(ibv_query_gid_table(context, entries, 1, 0), -EINVAL);
  EQUAL(ibv_query_gid_table(context, entries, 2, 0), 2);
  const uint8_t second[16] = {0x20, 0x01, 0x0d, 0xb8, [15] = 1};
  OK(memcmp(entries[IPV6].gid.raw, second, sizeof second));
  EQUAL(entries[IPV6].gid_index, IPV6);
  FAILS(ibv_query_pkey(context, 1, 1, &(__be16){0}), -1, EINVAL);
}

CASE(an_ipv6_datagram_shows_the_way_back) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_UD);
  struct ibv_ah_attr address = address_of(a.peer.gid);
  address.grh.sgid_index = IPV6;
  FAILS(ibv_create_ah(a.pd, &address), NULL, EINVAL);  // to an IPv4 GID
  OK(ibv_query_gid(b.context, 1, IPV6, &address.grh.dgid));
  address.grh.flow_label = 0x12345;
  post_recv(&b, 0, GRH);
  struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND, .wr.ud = {ibv_create_ah(a.pd, &address), a.peer.qpn, QKEY}};
  OK(ibv_post_send(a.qp, &wr, &bad));

  struct ibv_wc wc = expect(&b, IBV_WC_RECV);
  EQUAL(wc.sl, 1);  // IPv6, to UCX
  struct ibv_grh *header = (struct ibv_grh *)b.memory;
  EQUAL(ntohl(header->version_tclass_flow), 0x62012345);
  struct ibv_ah_attr back;
  OK(ibv_init_ah_from_wc(b.context, 1, &wc, header, &back));
  OK(memcmp(&back.grh.dgid, &address.grh.dgid, sizeof back.grh.dgid));
  CHECK(back.grh.sgid_index == IPV6 && back.grh.flow_label == 0x12345 && back.grh.traffic_class == 32 && back.sl == 0);
  header->dgid.raw[7]++;  // the datagram was for another subnet
  FAILS(ibv_init_ah_from_wc(b.context, 1, &wc, header, &back), -1, EINVAL);
}
