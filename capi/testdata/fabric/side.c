#include "side.h"

#include <sys/mman.h>
#include <sys/socket.h>

struct fi_info *usual_hints(void) {
  struct fi_info *hints = fi_allocinfo();
  hints->caps = FI_MSG | FI_RMA | FI_ATOMIC;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->mr_mode = MR_MODES;
  hints->fabric_attr->prov_name = strdup("hcasim");
  return hints;
}

static uint8_t *shared_memory(void) { return mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); }

static void open_objects(struct side *s) {
  const struct wishes *w = &s->wishes;
  struct fi_info *hints = usual_hints();
  if (w->providers[s->is_target]) hints->fabric_attr->prov_name = strdup(w->providers[s->is_target]);
  hints->mode = w->mode;
  hints->addr_format = w->addr_format;
  hints->domain_attr->mr_mode &= ~w->without_mr_modes;
  hints->tx_attr->op_flags = w->op_flags;
  hints->tx_attr->tclass = w->tclass;
  hints->tx_attr->size = hints->rx_attr->size = w->depth;
  if (w->shared) hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
  OK(fi_getinfo(API, w->providers[s->is_target] ? s->is_target ? "192.0.2.2" : "192.0.2.1" : NULL, "0", FI_SOURCE, hints, &s->info));
  fi_freeinfo(hints);

  struct fi_cq_attr cq = {.size = w->cq_size, .format = w->format ?: FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
  OK(fi_fabric(s->info->fabric_attr, &s->fabric, NULL));
  OK(fi_eq_open(s->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_FD, .flags = FI_WRITE}, &s->eq, NULL));
  OK(fi_domain(s->fabric, s->info, &s->domain, NULL));
  if (w->eq_on_domain) OK(fi_domain_bind(s->domain, &s->eq->fid, 0));
  OK(fi_cq_open(s->domain, &cq, &s->tx, NULL));
  OK(fi_cq_open(s->domain, &cq, &s->rx, NULL));
  if (w->counted) OK(fi_cntr_open(s->domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_FD}, &s->counter, NULL));
  if (w->shared) OK(fi_srx_context(s->domain, s->info->rx_attr, &s->shared, NULL));
  const uint64_t access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
  OK(fi_mr_reg(s->domain, s->memory, BYTES, access, 0, 0, 0, &s->mr, NULL));
  s->desc = fi_mr_desc(s->mr);
}

struct side open_side(struct wishes wishes) {
  struct side s = {.wishes = wishes, .memory = shared_memory()};
  open_objects(&s);
  return s;
}

struct side fork_sides(struct wishes wishes) {
  uint8_t *memories[] = {shared_memory(), shared_memory()};
  int fds[2];
  OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
  struct side s = {.wishes = wishes, .child = fork()};
  CHECK(s.child >= 0);
  s.is_target = !s.child;
  s.memory = memories[s.is_target];
  s.peer_memory = memories[!s.is_target];
  s.link.line = fds[s.is_target];
  close(fds[!s.is_target]);
  setenv("HCASIM_NODE", s.is_target ? "b" : "a", true);
  open_objects(&s);

  __typeof__(s.peer) own = {.key = fi_mr_key(s.mr), .address = s.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)s.memory : 0};
  if (s.is_target) {
    OK(fi_passive_ep(s.fabric, s.info, &s.pep, NULL));
    OK(fi_pep_bind(s.pep, &s.eq->fid, 0));
    OK(fi_listen(s.pep));
    OK(fi_getname(&s.pep->fid, &own.name, &(size_t){sizeof own.name}));
  }
  EQUAL(write(s.link.line, &own, sizeof own), sizeof own);
  EQUAL(read(s.link.line, &s.peer, sizeof own), sizeof own);
  return s;
}

struct fid_ep *new_endpoint(struct side *s, struct fi_info *info) {
  struct fid_ep *ep;
  OK(fi_endpoint(s->domain, info, &ep, s));
  if (!s->wishes.eq_on_domain) OK(fi_ep_bind(ep, &s->eq->fid, 0));
  OK(fi_ep_bind(ep, &s->tx->fid, FI_TRANSMIT | s->wishes.tx_flags));
  OK(fi_ep_bind(ep, &s->rx->fid, FI_RECV | s->wishes.rx_flags));
  if (s->counter) OK(fi_ep_bind(ep, &s->counter->fid, s->wishes.counted));
  if (s->shared) OK(fi_ep_bind(ep, &s->shared->fid, 0));
  OK(fi_enable(ep));
  return ep;
}

struct fid_ep *connect_sides(struct side *s) {
  struct fid_ep *ep;
  if (s->is_target) {
    struct fi_info *request = expect_event(s, FI_CONNREQ).info;
    OK(fi_accept(ep = new_endpoint(s, request), NULL, 0));
    fi_freeinfo(request);
  } else {
    OK(fi_connect(ep = new_endpoint(s, s->info), &s->peer.name, NULL, 0));
  }
  CHECK(expect_event(s, FI_CONNECTED).fid == &ep->fid);
  meet(&s->link);
  return ep;
}

struct side connected_sides(struct wishes wishes) {
  struct side s = fork_sides(wishes);
  s.ep = connect_sides(&s);
  return s;
}

void close_side(struct side *s) {
  void *objects[] = {s->ep, s->pep, s->shared, s->counter, s->tx, s->rx, s->mr, s->domain, s->eq, s->fabric};
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++)
    if (objects[i]) OK(fi_close(objects[i]));
  fi_freeinfo(s->info);
}

void finish(struct side *s) {
  meet(&s->link);
  close_side(s);
  part(&s->link, s->child);
}

struct event expect_event(struct side *s, uint32_t kind) {
  struct event event = {0};
  struct fi_eq_cm_entry *entry = malloc(sizeof *entry + sizeof event.data);
  const ssize_t size = fi_eq_sread(s->eq, &event.kind, entry, sizeof *entry + sizeof event.data, PATIENCE, 0);
  EQUAL(size < 0 ? size : event.kind, kind);
  event.fid = entry->fid;
  event.info = entry->info;
  memcpy(event.data, entry->data, event.length = (size_t)size - sizeof *entry);
  free(entry);
  return event;
}

struct fi_eq_err_entry expect_event_error(struct side *s, int error) {
  struct fi_eq_err_entry entry = {0};
  EQUAL(fi_eq_sread(s->eq, &(uint32_t){0}, &entry, sizeof entry, PATIENCE, 0), -FI_EAVAIL);
  EQUAL(fi_eq_readerr(s->eq, &entry, 0), sizeof entry);
  EQUAL(entry.err, error);
  return entry;
}

struct fi_cq_data_entry expect_entry(struct fid_cq *cq, void *context, uint64_t flags) {
  struct fi_cq_data_entry entry;
  EQUAL(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE), 1);
  EQUAL(entry.op_context, context);
  EQUAL(entry.flags, flags);
  return entry;
}

struct fi_cq_err_entry expect_error(struct fid_cq *cq, void *context, int error) {
  struct fi_cq_err_entry entry = {0};
  EQUAL(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE), -FI_EAVAIL);
  EQUAL(fi_cq_readerr(cq, &entry, 0), 1);
  EQUAL(entry.op_context, context);
  EQUAL(entry.err, error);
  return entry;
}

void expect_nothing(struct fid_cq *cq) { EQUAL(fi_cq_sread(cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, MOMENT), -FI_EAGAIN); }

int descriptor_of(struct fid *fid) {
  int fd;
  OK(fi_control(fid, FI_GETWAIT, &fd));
  return fd;
}

ssize_t write_with(struct side *s, size_t length, uint64_t flags, void *context, uint64_t data) {
  const struct fi_msg_rma message = {
      .msg_iov = &(struct iovec){s->memory, length},
      .desc = &s->desc,
      .iov_count = 1,
      .rma_iov = &(struct fi_rma_iov){s->peer.address, length, s->peer.key},
      .rma_iov_count = 1,
      .context = context,
      .data = data,
  };
  return fi_writemsg(s->ep, &message, flags);
}

static uint8_t pattern(size_t i, int seed) { return (uint8_t)(i % 251 + (size_t)seed); }

void fill(uint8_t *bytes, size_t length, int seed) {
  for (size_t i = 0; i < length; i++) bytes[i] = pattern(i, seed);
}

bool filled(const uint8_t *bytes, size_t length, int seed) {
  for (size_t i = 0; i < length; i++)
    if (bytes[i] != pattern(i, seed)) return false;
  return true;
}
