// Whether the provider can meet a program's wishes, which libfabric leaves to each provider.

#include "provider.h"

// A verdict goes on after the first refusal, so that the log has every reason.
struct verdict {
  enum fi_log_level level;
  bool met;
};

#define NEED(condition, format, ...)                                                     \
  do {                                                                                   \
    if (condition) break;                                                                \
    v->met = false;                                                                      \
    FI_LOG(&provider, v->level, FI_LOG_CORE, format "\n" __VA_OPT__(, ) __VA_ARGS__);    \
  } while (0)

#define AT_MOST(field, limit) at_most(v, #field, field, limit)
#define WITHIN(field, offered, type) within(v, #field, field, offered, type)

static void at_most(struct verdict *v, const char *name, size_t wanted, size_t limit) {
  NEED(wanted <= limit, "%s is %zu, and the limit is %zu", name, wanted, limit);
}

static void within(struct verdict *v, const char *name, uint64_t wanted, uint64_t offered, enum fi_type type) {
  const uint64_t lacking = wanted & ~offered;
  char text[512];
  NEED(!lacking, "%s has %s (%#jx), which the provider lacks", name, fi_tostr_r(text, sizeof text, &lacking, type),
       (uintmax_t)lacking);
}

uint64_t all_caps(void) {
  return FI_MSG | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE |
         FI_RMA_EVENT | FI_FENCE | FI_LOCAL_COMM | FI_REMOTE_COMM;
}

// A READ fetches its data when its turn to answer comes, and again for a resend. So later writes and sends can pass it.
uint64_t message_order(void) {
  return FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS |
         FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
         FI_ORDER_ATOMIC_WAW;
}

static void judge_caps(struct verdict *v, uint64_t caps) {
  const uint64_t remote = FI_REMOTE_READ | FI_REMOTE_WRITE, local = FI_READ | FI_WRITE;
  const bool one_sided = caps & (FI_RMA | FI_ATOMIC);
  WITHIN(caps, all_caps(), FI_TYPE_CAPS);
  NEED(one_sided || !(caps & (remote | local)), "caps that restrict reads and writes need FI_RMA or FI_ATOMIC");
  NEED(!(caps & FI_RMA_EVENT) || (one_sided && (caps & remote || !(caps & local))),
       "FI_RMA_EVENT needs an endpoint that can be the target of reads or writes");
}

static void judge_transmit(struct verdict *v, const struct fi_tx_attr *tx_attr) {
  WITHIN(tx_attr->caps, all_caps(), FI_TYPE_CAPS);
  WITHIN(tx_attr->op_flags, TX_OP_FLAGS, FI_TYPE_OP_FLAGS);
  WITHIN(tx_attr->msg_order, message_order(), FI_TYPE_MSG_ORDER);
  WITHIN(tx_attr->comp_order, FI_ORDER_STRICT, FI_TYPE_MSG_ORDER);
  AT_MOST(tx_attr->inject_size, limits.inject);
  AT_MOST(tx_attr->size, limits.depth);
  AT_MOST(tx_attr->iov_limit, limits.pieces);
  AT_MOST(tx_attr->rma_iov_limit, 1);
}

static void judge_receive(struct verdict *v, const struct fi_rx_attr *rx_attr, bool shared) {
  WITHIN(rx_attr->caps, all_caps(), FI_TYPE_CAPS);
  WITHIN(rx_attr->op_flags, RX_OP_FLAGS, FI_TYPE_OP_FLAGS);
  WITHIN(rx_attr->msg_order, message_order(), FI_TYPE_MSG_ORDER);
  NEED(!(rx_attr->comp_order & FI_ORDER_DATA), "rx_attr->comp_order has FI_ORDER_DATA, and the bytes of a message land in no set order");
  NEED(!shared || !rx_attr->comp_order, "rx_attr->comp_order is set, and the receives of a shared context complete in no set order");
  AT_MOST(rx_attr->size, limits.depth);
  AT_MOST(rx_attr->iov_limit, limits.pieces);
}

static void judge_endpoint(struct verdict *v, const struct fi_ep_attr *ep_attr) {
  NEED(ep_attr->type == FI_EP_UNSPEC || ep_attr->type == FI_EP_MSG, "the only ep_attr->type is FI_EP_MSG; ofi_rxm adds FI_EP_RDM");
  NEED(ep_attr->protocol == FI_PROTO_UNSPEC || ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC,
       "the only ep_attr->protocol is FI_PROTO_RDMA_CM_IB_RC");
  AT_MOST(ep_attr->protocol_version, 1);
  AT_MOST(ep_attr->max_msg_size, limits.message);
  AT_MOST(ep_attr->max_order_raw_size, limits.message);
  AT_MOST(ep_attr->max_order_war_size, 0);
  AT_MOST(ep_attr->max_order_waw_size, limits.message);
  AT_MOST(ep_attr->auth_key_size, 0);
  NEED(ep_attr->tx_ctx_cnt <= 1, "ep_attr->tx_ctx_cnt must be 1: a QP has one send queue, and shares it with no other");
  if (ep_attr->rx_ctx_cnt != FI_SHARED_CONTEXT) AT_MOST(ep_attr->rx_ctx_cnt, 1);
}

static void judge_domain(struct verdict *v, const struct fi_domain_attr *domain_attr) {
  NEED(!domain_attr->name || !strcmp(domain_attr->name, DOMAIN_NAME), "the domain is " DOMAIN_NAME ", not %s", domain_attr->name);
  NEED(!domain_attr->domain || is_ours(&domain_attr->domain->fid), "domain_attr->domain is of another provider");
  NEED(limits.immediate || !domain_attr->cq_data_size,
       "domain_attr->cq_data_size is %zu, and this adapter was built without immediate data", domain_attr->cq_data_size);
  AT_MOST(domain_attr->cq_data_size, sizeof(uint32_t));
  WITHIN(domain_attr->caps, FI_LOCAL_COMM | FI_REMOTE_COMM, FI_TYPE_CAPS);
  AT_MOST(domain_attr->ep_cnt, limits.endpoints);
  AT_MOST(domain_attr->tx_ctx_cnt, limits.endpoints);
  AT_MOST(domain_attr->rx_ctx_cnt, limits.endpoints);
  AT_MOST(domain_attr->max_ep_tx_ctx, 1);
  AT_MOST(domain_attr->max_ep_rx_ctx, 1);
  AT_MOST(domain_attr->max_ep_stx_ctx, 0);
  AT_MOST(domain_attr->max_ep_srx_ctx, limits.endpoints);
  AT_MOST(domain_attr->cntr_cnt, limits.counters);
  AT_MOST(domain_attr->mr_iov_limit, 1);
  AT_MOST(domain_attr->mr_cnt, limits.regions);
  AT_MOST(domain_attr->auth_key_size, 0);
  AT_MOST(domain_attr->max_err_data, limits.connection_data);
}

static void judge_fabric(struct verdict *v, const struct fi_fabric_attr *fabric_attr) {
  NEED(!fabric_attr->name || !strcmp(fabric_attr->name, FABRIC_NAME), "the fabric is " FABRIC_NAME ", not %s", fabric_attr->name);
  NEED(!fabric_attr->fabric || is_ours(&fabric_attr->fabric->fid), "fabric_attr->fabric is of another provider");
}

bool can_meet(const struct fi_info *hints, enum fi_log_level level) {
  struct verdict *v = &(struct verdict){level, true};
  judge_caps(v, hints->caps);
  NEED(hints->addr_format <= FI_SOCKADDR_IN6, "addr_format must be FI_SOCKADDR, FI_SOCKADDR_IN or FI_SOCKADDR_IN6");
  if (hints->tx_attr) judge_transmit(v, hints->tx_attr);
  if (hints->rx_attr) judge_receive(v, hints->rx_attr, hints->ep_attr && hints->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT);
  if (hints->ep_attr) judge_endpoint(v, hints->ep_attr);
  if (hints->domain_attr) judge_domain(v, hints->domain_attr);
  if (hints->fabric_attr) judge_fabric(v, hints->fabric_attr);
  return v->met;
}

bool can_receive(const struct fi_rx_attr *attr, enum fi_log_level level) {
  struct verdict verdict = {level, true};
  judge_receive(&verdict, attr, false);
  return verdict.met;
}
