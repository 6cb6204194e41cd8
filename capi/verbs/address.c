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

// Over IPv4, the header area of a UD receive ends with the IP header. Without
// that area the result has no global route, and ibv_create_ah refuses it.
EXPORT int ibv_init_ah_from_wc(struct ibv_context *, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
                               struct ibv_ah_attr *attr) {
  *attr = (struct ibv_ah_attr){.dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!(wc->wc_flags & IBV_WC_GRH)) return 0;
  struct iphdr ip;
  memcpy(&ip, (char *)grh + sizeof *grh - sizeof ip, sizeof ip);
  if (ip.version != IPVERSION) return as_minus_one(EPROTONOSUPPORT);
  enum { PREFIX = sizeof(union ibv_gid) - sizeof ip.saddr };
  if (port != PORT || memcmp(host.gid.raw + PREFIX, &ip.daddr, sizeof ip.daddr)) return as_minus_one(EINVAL);

  attr->is_global = 1;
  attr->grh = (struct ibv_global_route){.dgid = host.gid, .hop_limit = ip.ttl, .traffic_class = ip.tos};
  memcpy(attr->grh.dgid.raw + PREFIX, &ip.saddr, sizeof ip.saddr);
  return 0;
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port) {
  struct ibv_ah_attr attr;
  return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}

EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *, struct ibv_ah_attr *attr, uint8_t mac[ETHERNET_LL_SIZE],
                                       uint16_t *vlan) {
  if (vlan) *vlan = UINT16_MAX;  // none
  return -as_errno(CALL(resolve_mac, attr, mac));
}
