// fi_getinfo: the one fi_info that fits a program's hints.

#include "provider.h"

#define NO_MATCH(format, ...)                                                \
  ({                                                                         \
    FI_INFO(&provider, FI_LOG_CORE, format "\n" __VA_OPT__(, ) __VA_ARGS__); \
    false;                                                                   \
  })

#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define PRIMARY (FI_MSG | ONE_SIDED)
#define INITIATOR (FI_READ | FI_WRITE)
#define TARGET (FI_REMOTE_READ | FI_REMOTE_WRITE)

// An address that is not given is all zeros.
struct addresses {
  bool has_source, has_destination;
  struct hcasim_fi_address source, destination;
};

static bool find_addresses(const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
                           struct addresses *a) {
  const bool named = node || service;
  if (flags & FI_SOURCE && !named) return NO_MATCH("FI_SOURCE needs a node or a service");
  a->has_source = flags & FI_SOURCE;
  a->has_destination = named && !a->has_source;
  if (named && !resolve(node, service, flags, hints->addr_format, a->has_source ? &a->source : &a->destination)) return false;
  if (!a->has_source && hints->src_addr && !(a->has_source = read_address(hints->src_addr, hints->src_addrlen, &a->source)))
    return NO_MATCH("src_addr is no IP socket address");
  if (!a->has_destination && hints->dest_addr &&
      !(a->has_destination = read_address(hints->dest_addr, hints->dest_addrlen, &a->destination)))
    return NO_MATCH("dest_addr is no IP socket address");
  if ((!is_vague(&a->source) && node_of(&a->source) < 0) || (!is_vague(&a->destination) && node_of(&a->destination) < 0))
    return NO_MATCH("the address is not on the simulated link, which is 192.0.2.0/24 and 2001:db8::/120");
  return true;
}

// Puts the adapter's address where the program has named none. IPv4 is the default.
static bool settle_addresses(uint32_t format, struct addresses *a) {
  const bool ipv4 = a->has_source ? is_ipv4(&a->source) : a->has_destination ? is_ipv4(&a->destination) : format != FI_SOCKADDR_IN6;
  const struct hcasim_fi_address *own = ipv4 ? &limits.ipv4 : &limits.ipv6;
  if (format == (ipv4 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN) || (a->has_destination && is_ipv4(&a->destination) != ipv4))
    return NO_MATCH("the addresses and addr_format are not all of one IP version");
  if (is_vague(own)) return NO_MATCH("this adapter has no IPv%d address", ipv4 ? 4 : 6);
  if (!is_vague(&a->source) && node_of(&a->source) != node_of(own))
    return NO_MATCH("the source address ends in %d, and this process has node %c, whose addresses end in %d; HCASIM_NODE picks another",
                    node_of(&a->source) + 1, 'a' + node_of(own), node_of(own) + 1);
  memcpy(a->source.ip, own->ip, sizeof own->ip);
  if (is_vague(&a->destination)) memcpy(a->destination.ip, own->ip, sizeof own->ip);
  return true;
}

// Only the primary capabilities that were asked for, with all their modifiers unless some were named.
// The secondary ones cost nothing until they are used.
static uint64_t choose_caps(uint64_t wanted, bool takes_keys) {
  uint64_t caps = wanted | FI_FENCE | FI_LOCAL_COMM | FI_REMOTE_COMM;
  if (!(wanted & PRIMARY)) caps |= takes_keys ? PRIMARY : FI_MSG;
  if (caps & FI_MSG && !(caps & (FI_SEND | FI_RECV))) caps |= FI_SEND | FI_RECV;
  if (caps & ONE_SIDED && !(caps & (INITIATOR | TARGET))) caps |= INITIATOR | TARGET;
  return caps & TARGET ? caps | FI_RMA_EVENT : caps;
}

// A context has its share of the endpoint's capabilities, or of those that were asked of it.
static bool choose_context_caps(const char *name, uint64_t wanted, uint64_t of_endpoint, uint64_t share, uint64_t *caps) {
  const uint64_t lacking = wanted & share & ~of_endpoint;
  char text[256];
  if (lacking)
    return NO_MATCH("%s->caps has %s, which the endpoint's caps and mr_mode do not give it", name,
                    fi_tostr_r(text, sizeof text, &lacking, FI_TYPE_CAPS));
  *caps = choose_caps(wanted, true) & of_endpoint & share;
  return true;
}

static bool share_out_caps(const struct fi_info *hints, struct fi_info *info) {
  return choose_context_caps("tx_attr", hints->tx_attr ? hints->tx_attr->caps : 0, info->caps,
                             PRIMARY | FI_SEND | INITIATOR | FI_FENCE, &info->tx_attr->caps) &&
         choose_context_caps("rx_attr", hints->rx_attr ? hints->rx_attr->caps : 0, info->caps,
                             PRIMARY | FI_RECV | TARGET | FI_RMA_EVENT, &info->rx_attr->caps);
}

// The adapter chooses keys, and needs memory to exist when it is registered. All else is the program's choice.
static bool choose_modes(uint32_t version, const struct fi_info *hints, struct fi_info *info) {
  const int needed = FI_MR_PROV_KEY | FI_MR_ALLOCATED, welcome = needed | FI_MR_VIRT_ADDR | FI_MR_LOCAL;
  const bool is_old = FI_VERSION_LT(version, FI_VERSION(1, 5));
  const int offered = hints->domain_attr ? hints->domain_attr->mr_mode : is_old ? FI_MR_UNSPEC : welcome & ~FI_MR_LOCAL;
  const bool basic = offered == FI_MR_BASIC || (is_old && offered == FI_MR_UNSPEC) || (offered & FI_MR_BASIC && (offered & needed) != needed);
  const bool takes_keys = basic || (offered & needed) == needed;
  info->caps = choose_caps(hints->caps, takes_keys);
  if (info->caps & TARGET && !takes_keys)
    return NO_MATCH("domain_attr->mr_mode must have FI_MR_PROV_KEY and FI_MR_ALLOCATED for an endpoint that peers read or write");
  info->domain_attr->mr_mode = basic ? FI_MR_BASIC : offered & (welcome | FI_MR_SCALABLE);
  if (info->domain_attr->mr_mode != FI_MR_SCALABLE) info->domain_attr->mr_mode &= ~FI_MR_SCALABLE;
  if (basic) info->mode = hints->mode & FI_LOCAL_MR;

  // A program that offers every bit, as fi_info does, has no wish. It is shown that no mode is needed.
  const uint64_t modes = hints->rx_attr && hints->rx_attr->mode ? hints->rx_attr->mode : hints->mode;
  if (limits.immediate && modes != ~0ULL) info->rx_attr->mode = modes & FI_RX_CQ_DATA;
  info->mode |= info->rx_attr->mode;
  return true;
}

static void describe_contexts(const struct fi_info *hints, struct fi_info *info) {
  const struct fi_tx_attr tx = hints->tx_attr ? *hints->tx_attr : (struct fi_tx_attr){0};
  const struct fi_rx_attr rx = hints->rx_attr ? *hints->rx_attr : (struct fi_rx_attr){0};
  const bool shared = hints->ep_attr && hints->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;

  struct fi_tx_attr *transmit = info->tx_attr;
  transmit->op_flags = tx.op_flags;
  transmit->msg_order = message_order();
  transmit->comp_order = FI_ORDER_STRICT;
  transmit->inject_size = tx.inject_size ?: limits.inject;
  transmit->size = tx.size ?: DEFAULT_DEPTH;
  transmit->iov_limit = tx.iov_limit ?: DEFAULT_PIECES;
  transmit->rma_iov_limit = 1;
  transmit->tclass = tx.tclass ?: info->domain_attr->tclass;

  struct fi_rx_attr *receive = info->rx_attr;
  receive->op_flags = rx.op_flags;
  receive->msg_order = message_order();
  receive->comp_order = shared ? FI_ORDER_NONE : FI_ORDER_STRICT;
  receive->size = rx.size ?: DEFAULT_DEPTH;
  receive->iov_limit = rx.iov_limit ?: DEFAULT_PIECES;

  struct fi_ep_attr *ep = info->ep_attr;
  ep->type = FI_EP_MSG;
  ep->protocol = FI_PROTO_RDMA_CM_IB_RC;
  ep->protocol_version = 1;
  ep->max_msg_size = ep->max_order_raw_size = ep->max_order_waw_size = limits.message;
  ep->tx_ctx_cnt = 1;
  ep->rx_ctx_cnt = shared ? FI_SHARED_CONTEXT : 1;
}

// Every model of threading, progress and resource management is met by the strongest, which always holds.
static void describe_domain(const struct fi_domain_attr *wanted, struct fi_domain_attr *domain) {
  domain->domain = wanted->domain;
  domain->threading = wanted->threading ?: FI_THREAD_SAFE;
  domain->control_progress = wanted->control_progress ?: FI_PROGRESS_AUTO;
  domain->data_progress = wanted->data_progress ?: FI_PROGRESS_AUTO;
  domain->resource_mgmt = wanted->resource_mgmt ?: FI_RM_ENABLED;
  domain->av_type = wanted->av_type;
  domain->mr_key_size = sizeof(uint32_t);
  domain->cq_data_size = limits.immediate ? sizeof(uint32_t) : 0;
  // CQs are the provider's own, and cost the adapter nothing.
  domain->cq_cnt = wanted->cq_cnt > 2 * limits.endpoints ? wanted->cq_cnt : 2 * limits.endpoints;
  domain->ep_cnt = domain->tx_ctx_cnt = domain->rx_ctx_cnt = domain->max_ep_srx_ctx = limits.endpoints;
  domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = domain->mr_iov_limit = 1;
  domain->caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
  domain->max_err_data = limits.connection_data;
  domain->cntr_cnt = limits.counters;
  domain->mr_cnt = limits.regions;
  domain->tclass = wanted->tclass;
}

static bool describe(const struct fi_info *hints, const struct addresses *a, struct fi_info *info) {
  describe_domain(hints->domain_attr ?: &(struct fi_domain_attr){0}, info->domain_attr);
  describe_contexts(hints, info);
  info->addr_format = is_ipv4(&a->source) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
  info->handle = is_ours(hints->handle) ? hints->handle : NULL;
  info->fabric_attr->fabric = hints->fabric_attr ? hints->fabric_attr->fabric : NULL;
  return (info->domain_attr->name = strdup(DOMAIN_NAME)) && (info->fabric_attr->name = strdup(FABRIC_NAME)) &&
         store_address(&a->source, &info->src_addr, &info->src_addrlen) &&
         (!a->has_destination || store_address(&a->destination, &info->dest_addr, &info->dest_addrlen));
}

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
             struct fi_info **out) {
  const struct fi_info none = {0};
  hints = hints ?: &none;
  struct addresses addresses = {0};
  if (!find_addresses(node, service, flags, hints, &addresses) || start() ||
      !settle_addresses(hints->addr_format, &addresses) || !can_meet(hints, FI_LOG_INFO))
    return -FI_ENODATA;

  // The library allocates, since its structs may be longer than those that this file was built with.
  struct fi_info *info = fi_allocinfo();
  if (!info) return -FI_ENOMEM;
  const bool matches = choose_modes(version, hints, info) && share_out_caps(hints, info);
  const int error = !matches ? -FI_ENODATA : !describe(hints, &addresses, info) ? -FI_ENOMEM : 0;
  if (error)
    fi_freeinfo(info);
  else
    *out = info;
  return error;
}
