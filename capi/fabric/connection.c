// Passive endpoints, connection requests, and the calls of fi_cm(3).

#include "provider.h"

struct passive {
  OBJECT(struct fid_pep);
  struct fabric *fabric;
  // What the fi_info of each request starts from.
  struct fi_info *info;
};

static int set_name(struct fid *fid, void *address, size_t length) {
  struct hcasim_fi_address name;
  if (!read_address(address, length, &name)) return REFUSE(FI_EINVAL, FI_LOG_EP_CTRL, "the address is no IP socket address");
  return -CALL(fi_set_name, target_of(fid), &name);
}

int take_source(struct fid *fid, const struct fi_info *info) {
  return info->src_addr ? set_name(fid, info->src_addr, info->src_addrlen) : 0;
}

static int get_name(struct fid *fid, void *out, size_t *length) {
  struct hcasim_fi_address name;
  return -CALL(fi_get_name, target_of(fid), &name) ?: write_address(&name, out, length);
}

static int get_peer(struct fid_ep *ep, void *out, size_t *length) {
  struct hcasim_fi_address peer;
  return -CALL(fi_get_peer, target_of(&ep->fid), &peer) ?: write_address(&peer, out, length);
}

// fi_cm(3) has connection data cut to what fits.
static size_t fitting(size_t length) {
  if (length <= limits.connection_data) return length;
  FI_WARN(&provider, FI_LOG_EP_CTRL, "%zu bytes of connection data are cut to FI_OPT_CM_DATA_SIZE, which is %zu\n", length,
          limits.connection_data);
  return limits.connection_data;
}

static int connect_to(struct fid_ep *base, const void *address, const void *data, size_t length) {
  const struct endpoint *ep = endpoint_of(base);
  struct hcasim_fi_address to = ep->destination;
  if (address ? !read_address(address, sizeof(struct sockaddr_in6), &to) : !ep->has_destination)
    return REFUSE(FI_EINVAL, FI_LOG_EP_CTRL, "the peer's address is missing, or is no IP socket address");
  if (!is_vague(&to) && node_of(&to) < 0)
    return REFUSE(FI_ENETUNREACH, FI_LOG_EP_CTRL, "the peer's address is not on the simulated link");
  return -CALL(fi_connect, ep->target, &to, (void *)data, fitting(length));
}

static int start_listening(struct fid_pep *pep) { return -CALL(fi_listen, target_of(&pep->fid)); }

static int accept_request(struct fid_ep *ep, const void *data, size_t length) {
  return -CALL(fi_accept, target_of(&ep->fid), (void *)data, fitting(length));
}

static int reject_request(struct fid_pep *pep, struct fid *handle, const void *data, size_t length) {
  if (pep->fid.fclass != FI_CLASS_PEP || !is_ours(handle) || handle->fclass != FI_CLASS_CONNREQ)
    return REFUSE(FI_EINVAL, FI_LOG_EP_CTRL, "fi_reject takes a passive endpoint and the handle of a connection request");
  const uint64_t number = ((struct request *)handle)->number;
  const int error = CALL(fi_reject, number, (void *)data, fitting(length));
  if (!error) forget_request(OUTER(struct passive, base, pep)->fabric, number, true);
  return -error;
}

static int shut_down(struct fid_ep *ep, uint64_t flags) {
  return flags ? -FI_EBADFLAGS : -CALL(fi_shutdown, target_of(&ep->fid));
}

struct fi_ops_cm connection_ops = {
    .size = sizeof connection_ops,
    .setname = set_name,
    .getname = get_name,
    .getpeer = get_peer,
    .connect = connect_to,
    .listen = start_listening,
    .accept = accept_request,
    .reject = reject_request,
    .shutdown = shut_down,
    .join = NOT_OFFERED,
};

// Needs the fabric's lock. Returns the link to the request, or to the end of the list.
static struct request **find_request(struct fabric *fabric, uint64_t number) {
  struct request **link = &fabric->requests;
  while (*link && (*link)->number != number) link = &(*link)->next;
  return link;
}

// A request that the program has peeked at has its handle already.
static struct fid *handle_for(struct fabric *fabric, uint64_t number) {
  static struct fi_ops fid_ops = FID_OPS(NOT_OFFERED, NOT_OFFERED, NOT_OFFERED);
  pthread_mutex_lock(&fabric->lock);
  struct request **link = find_request(fabric, number);
  if (!*link && (*link = malloc(sizeof **link)))
    **link = (struct request){.base = {.fclass = FI_CLASS_CONNREQ, .ops = &fid_ops}, .number = number};
  struct fid *handle = (struct fid *)*link;
  pthread_mutex_unlock(&fabric->lock);
  return handle;
}

void forget_request(struct fabric *fabric, uint64_t number, bool answered) {
  if (!answered) CALL(fi_reject, number, NULL, 0);
  pthread_mutex_lock(&fabric->lock);
  struct request **link = find_request(fabric, number), *request = *link;
  if (request) *link = request->next;
  pthread_mutex_unlock(&fabric->lock);
  free(request);
}

struct fi_info *describe_request(struct fid *fid, const struct hcasim_fi_event *event) {
  const struct passive *passive = OUTER(struct passive, base, fid);
  struct fi_info *info = fi_dupinfo(passive->info);
  struct hcasim_fi_address name;
  if (info && !CALL(fi_get_name, handle_of(fid), &name) && store_address(&name, &info->src_addr, &info->src_addrlen) &&
      store_address(&event->remote, &info->dest_addr, &info->dest_addrlen) &&
      (info->handle = handle_for(passive->fabric, event->request))) {
    info->addr_format = is_ipv4(&name) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;  // fi_setname may have changed it
    return info;
  }
  fi_freeinfo(info);
  return NULL;
}

static int control(struct fid *fid, int command, void *argument) {
  return command == FI_BACKLOG ? -CALL(fi_set_backlog, handle_of(fid), *(int *)argument) : -FI_ENOSYS;
}

static int close_passive(struct fid *fid) {
  struct fi_info *info = OUTER(struct passive, base, fid)->info;
  const int error = close_object(fid);
  if (!error) fi_freeinfo(info);
  return error;
}

int open_passive(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_passive, bind_endpoint, control);
  if (!info || !can_meet(info, FI_LOG_WARN)) return -FI_EINVAL;
  struct fid_pep *pep = new_object(sizeof(struct passive), FI_CLASS_PEP, &fid_ops, context);
  if (!pep) return -FI_ENOMEM;
  pep->ops = &option_ops;
  pep->cm = &connection_ops;
  int error = opened(pep, &pep, CALL(fi_open_listener, handle_of(pep), handle_of(fabric), (uintptr_t)pep));
  if (error) return error;
  struct passive *passive = OUTER(struct passive, base, pep);
  passive->fabric = OUTER(struct fabric, base, fabric);
  if ((error = (passive->info = fi_dupinfo(info)) ? take_source(&pep->fid, info) : -FI_ENOMEM))
    close_passive(&pep->fid);
  else
    *out = pep;
  return error;
}
