// Completion queues.

#include "provider.h"

struct cq {
  OBJECT(struct fid_cq);
  struct fid_fabric *fabric;
  size_t entry_size;
};

// Each format is the start of the next.
static const size_t entry_sizes[] = {
    [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
    [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
    [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
    [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

static ssize_t read_from(struct fid_cq *cq, void *out, size_t count, fi_addr_t *sources) {
  enum { BATCH = 256 };
  const size_t size = OUTER(struct cq, base, cq)->entry_size;
  struct hcasim_fi_entry entries[BATCH];
  if (count > BATCH) count = BATCH;
  const int error = CALL(fi_read_cq, handle_of(cq), entries, &count);
  TELL_CLOCK(poll, !error && count);
  if (error) return -error;
  for (size_t i = 0; i < count; i++) {
    const struct hcasim_fi_entry *e = &entries[i];
    const struct fi_cq_tagged_entry entry = {.op_context = (void *)e->context, .flags = e->flags, .len = e->length, .data = e->data};
    memcpy((char *)out + i * size, &entry, size);
    if (sources) sources[i] = FI_ADDR_NOTAVAIL;
  }
  return (ssize_t)count;
}

static ssize_t read_entries(struct fid_cq *cq, void *out, size_t count) { return read_from(cq, out, count, NULL); }

// A threshold is only a hint. Another thread may take what this one has waited for.
static ssize_t wait_and_read_from(struct fid_cq *cq, void *out, size_t count, fi_addr_t *sources, const void *, int timeout) {
  ssize_t result;
  do {
    if ((result = await_queue(&cq->fid, timeout))) return result;
  } while ((result = read_from(cq, out, count, sources)) == -FI_EAGAIN && timeout < 0);
  return result;
}

static ssize_t wait_and_read(struct fid_cq *cq, void *out, size_t count, const void *condition, int timeout) {
  return wait_and_read_from(cq, out, count, NULL, condition, timeout);
}

// prov_errno is the status of verbs, and says all that there is. So there is no err_data.
static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *out, uint64_t) {
  struct hcasim_fi_entry e;
  const int error = CALL(fi_read_cq_error, handle_of(cq), &e);
  TELL_CLOCK(poll, !error);
  if (error) return -error;
  const struct fi_cq_err_entry entry = {
      .op_context = (void *)e.context, .flags = e.flags, .data = e.data, .err = e.error, .prov_errno = e.status};
  memcpy(out, &entry, offsetof(struct fi_cq_err_entry, err_data));
  give_error_data(OUTER(struct cq, base, cq)->fabric, NULL, 0, &out->err_data, &out->err_data_size);
  return 1;
}

static int signal_waiters(struct fid_cq *cq) { return -CALL(fi_signal, handle_of(cq)); }

static const char *describe_error(struct fid_cq *, int status, const void *, char *text, size_t size) {
  return explain(false, status, text, size);
}

int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_object, NOT_OFFERED, control_wait);
  static struct fi_ops_cq ops = {
      .size = sizeof ops,
      .read = read_entries,
      .readfrom = read_from,
      .readerr = read_error,
      .sread = wait_and_read,
      .sreadfrom = wait_and_read_from,
      .signal = signal_waiters,
      .strerror = describe_error,
  };
  if (attr->flags & ~FI_AFFINITY) return REFUSE(FI_EBADFLAGS, FI_LOG_CQ, "a CQ takes no flag but FI_AFFINITY");
  if (attr->format > FI_CQ_FORMAT_TAGGED) return REFUSE(FI_ENOSYS, FI_LOG_CQ, "there is no CQ format %u", attr->format);
  if (attr->format == FI_CQ_FORMAT_UNSPEC) attr->format = FI_CQ_FORMAT_CONTEXT;
  struct fid_cq *cq = new_object(sizeof(struct cq), FI_CLASS_CQ, &fid_ops, context);
  if (!cq) return -FI_ENOMEM;
  cq->ops = &ops;
  OUTER(struct cq, base, cq)->entry_size = entry_sizes[attr->format];
  OUTER(struct cq, base, cq)->fabric = &OUTER(struct domain, base, domain)->fabric->base;
  return opened(cq, out, choose_wait(cq, attr->wait_obj) ?: CALL(fi_open_cq, handle_of(cq), handle_of(domain), attr->size));
}
