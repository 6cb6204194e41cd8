// Address handles.

#include <netinet/ip.h>
#include <string.h>

#include "front.h"

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr) {
  struct ibv_ah *ah = malloc(sizeof *ah);
  if (!ah) return NULL;
  *ah = (struct ibv_ah){.context = pd->context, .pd = pd};
  return created(ah, CALL(create_ah, ah, attr));
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah) { return destroyed(ah, CALL(destroy_ah, ah)); }

static union ibv_gid mapped(in_addr_t ip) {
  union ibv_gid gid = {.raw = {[10] = 0xff, 0xff}};
  memcpy(gid.raw + sizeof gid - sizeof ip, &ip, sizeof ip);
  return gid;
}

// The header area of a UD receive is an IPv6 header, or ends with an IPv4 header. Without that area the result has no
// global route, and ibv_create_ah refuses it. The completion's sl is no service level, so the reply has level 0.
EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
                               struct ibv_ah_attr *attr) {
  *attr = (struct ibv_ah_attr){.dlid = wc->slid, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!(wc->wc_flags & IBV_WC_GRH)) return 0;
  struct ibv_grh header;
  struct iphdr ip;
  memcpy(&header, grh, sizeof header);
  memcpy(&ip, (char *)grh + sizeof *grh - sizeof ip, sizeof ip);
  const uint32_t first = ntohl(header.version_tclass_flow);
  struct ibv_global_route reply = {
      .dgid = header.sgid,
      .flow_label = first & IB_GRH_FLOWLABEL_MASK,
      .hop_limit = header.hop_limit,
      .traffic_class = (uint8_t)(first >> 20),
  };
  if (first >> 28 != 6) {
    if (ip.version != IPVERSION) return as_minus_one(EPROTONOSUPPORT);
    reply = (struct ibv_global_route){.dgid = mapped(ip.saddr), .hop_limit = ip.ttl, .traffic_class = ip.tos};
    header.dgid = mapped(ip.daddr);
  }
  for (; port == PORT && reply.sgid_index < host.port.gid_tbl_len; reply.sgid_index++) {
    if (memcmp(&adapter_of(context)->gids[reply.sgid_index], &header.dgid, sizeof header.dgid)) continue;
    attr->is_global = 1;
    attr->grh = reply;
    return 0;
  }
  return as_minus_one(EINVAL);
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port) {
  struct ibv_ah_attr attr;
  return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}

EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr, uint8_t mac[ETHERNET_LL_SIZE],
                                       uint16_t *vlan) {
  return -as_errno(CALL(resolve_mac, context, attr, mac, vlan));
}
