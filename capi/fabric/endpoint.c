// Active endpoints, their aliases, and shared receive contexts.

#include "provider.h"

// Serves as the table of any interface that the provider lacks.
static struct {
  size_t size;
  void *functions[16];
} nothing = {sizeof nothing, {[0 ... 15] = NOT_OFFERED}};

int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags) {
  if (!is_ours(other) || other->fclass == FI_CLASS_PEP)
    return REFUSE(FI_EINVAL, FI_LOG_EP_CTRL, "an endpoint binds only to this provider's queues, counters and shared contexts");
  return -CALL(fi_bind, target_of(fid), handle_of(other), flags);
}

// flags has FI_TRANSMIT or FI_RECV, to say which of an endpoint's defaults are meant.
static uint64_t *defaults_of(struct endpoint *ep, uint64_t flags) {
  switch (flags & (FI_TRANSMIT | FI_RECV)) {
    case FI_TRANSMIT:
      return &ep->tx_flags;
    case FI_RECV:
      return &ep->rx_flags;
    default:
      FI_WARN(&provider, FI_LOG_EP_CTRL, "the flags must have one of FI_TRANSMIT and FI_RECV\n");
      return NULL;
  }
}

static int set_defaults(struct endpoint *ep, uint64_t flags) {
  uint64_t *defaults = defaults_of(ep, flags);
  if (!defaults) return -FI_EINVAL;
  flags &= ~(FI_TRANSMIT | FI_RECV);
  if (flags & ~(defaults == &ep->tx_flags ? TX_OP_FLAGS : RX_OP_FLAGS))
    return REFUSE(FI_EBADFLAGS, FI_LOG_EP_CTRL, "not all of %#jx can be an endpoint's default flags", (uintmax_t)flags);
  *defaults = flags;
  return 0;
}

static int open_alias(struct endpoint *ep, const struct fi_alias *wanted) {
  struct endpoint *alias = malloc(sizeof *alias);
  if (!alias) return -FI_ENOMEM;
  *alias = *ep;
  alias->request = 0;
  const int error = -set_defaults(alias, wanted->flags) ?: CALL(fi_open_plain, &alias->object.handle, ep->target);
  return opened(&alias->base, wanted->fid, error);
}

static int control(struct fid *fid, int command, void *argument) {
  struct endpoint *ep = endpoint_of(fid);
  uint64_t *flags = argument;
  switch (command) {
    case FI_ENABLE:
      return fid->fclass == FI_CLASS_SRX_CTX ? 0 : -CALL(fi_enable, ep->target);
    case FI_GETOPSFLAG:
      const uint64_t *defaults = defaults_of(ep, *flags);
      if (defaults) *flags = *defaults;
      return defaults ? 0 : -FI_EINVAL;
    case FI_SETOPSFLAG:
      return set_defaults(ep, *flags);
    case FI_ALIAS:
      return open_alias(ep, argument);
    default:
      return -FI_ENOSYS;
  }
}

static int close_endpoint(struct fid *fid) {
  const struct endpoint ep = *endpoint_of(fid);
  const int error = close_object(fid);
  if (!error && ep.request) forget_request(ep.fabric, ep.request, true);
  return error;
}

static int get_option(struct fid *, int level, int name, void *value, size_t *size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE) return -FI_ENOPROTOOPT;
  const size_t room = *size;
  *size = sizeof limits.connection_data;
  if (room < *size) return -FI_ETOOSMALL;
  memcpy(value, &limits.connection_data, *size);
  return 0;
}

static int set_option(struct fid *, int, int, const void *, size_t) { return -FI_ENOPROTOOPT; }

// The adapter gives no request back, but by ending the connection.
struct fi_ops_ep option_ops = {
    .size = sizeof option_ops,
    .cancel = NOT_OFFERED,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = NOT_OFFERED,
    .rx_ctx = NOT_OFFERED,
    .rx_size_left = NOT_OFFERED,
    .tx_size_left = NOT_OFFERED,
};

static struct endpoint *new_endpoint(struct fid_domain *domain, size_t class, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_endpoint, bind_endpoint, control);
  struct fid_ep *base = new_object(sizeof(struct endpoint), class, &fid_ops, context);
  if (!base) return NULL;
  *base = (struct fid_ep){
      .fid = base->fid,
      .ops = &option_ops,
      .cm = &connection_ops,
      .msg = &message_ops,
      .rma = &rma_ops,
      .atomic = &atomic_ops,
      .tagged = (void *)&nothing,
      .collective = (void *)&nothing,
  };
  struct endpoint *ep = endpoint_of(base);
  ep->target = &ep->object.handle;
  ep->fabric = OUTER(struct domain, base, domain)->fabric;
  return ep;
}

static struct hcasim_fi_queue queue_of(size_t size, size_t pieces) {
  return (struct hcasim_fi_queue){size ?: DEFAULT_DEPTH, pieces ?: DEFAULT_PIECES};
}

int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context) {
  if (!info || !info->tx_attr || !info->rx_attr || !can_meet(info, FI_LOG_WARN)) return -FI_EINVAL;
  const size_t handle = is_ours(info->handle) ? info->handle->fclass : FI_CLASS_UNSPEC;
  if (info->handle && handle != FI_CLASS_CONNREQ && handle != FI_CLASS_PEP)
    return REFUSE(FI_EINVAL, FI_LOG_EP_CTRL, "the handle is neither a connection request nor a passive endpoint");
  struct endpoint *ep = new_endpoint(domain, FI_CLASS_EP, context);
  if (!ep) return -FI_ENOMEM;
  const struct fi_tx_attr *tx = info->tx_attr;
  const struct fi_rx_attr *rx = info->rx_attr;
  ep->tx_flags = tx->op_flags;
  ep->rx_flags = rx->op_flags;
  ep->has_destination = read_address(info->dest_addr, info->dest_addrlen, &ep->destination);
  if (handle == FI_CLASS_CONNREQ) ep->request = ((struct request *)info->handle)->number;

  struct hcasim_fi_endpoint config = {
      .owner = (uintptr_t)&ep->base,
      .transmit = queue_of(tx->size, tx->iov_limit),
      .receive = queue_of(rx->size, rx->iov_limit),
      .inject_size = tx->inject_size,
      .traffic_class = (uint8_t)(fi_tc_dscp_get(tx->tclass) << 2),
      .rx_cq_data = (info->mode | rx->mode) & FI_RX_CQ_DATA,
      .request = ep->request,
  };
  struct fid_ep *made;
  int error = opened(&ep->base, &made, CALL(fi_open_endpoint, ep->target, handle_of(domain), &config));
  if (error) return error;
  if (handle == FI_CLASS_PEP) error = -CALL(fi_bind, ep->target, handle_of(info->handle), 0);
  if (handle == FI_CLASS_UNSPEC) error = take_source(&made->fid, info);
  if (error)
    close_object(&made->fid);
  else
    *out = made;
  return error;
}

int open_receives(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **out, void *context) {
  const struct fi_rx_attr wanted = attr ? *attr : (struct fi_rx_attr){0};
  if (!can_receive(&wanted, FI_LOG_WARN)) return -FI_EINVAL;
  struct endpoint *shared = new_endpoint(domain, FI_CLASS_SRX_CTX, context);
  if (!shared) return -FI_ENOMEM;
  shared->rx_flags = wanted.op_flags;
  struct hcasim_fi_queue config = queue_of(wanted.size, wanted.iov_limit);
  return opened(&shared->base, out, CALL(fi_open_receives, shared->target, handle_of(domain), &config));
}
