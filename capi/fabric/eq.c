// Event queues.

#include "provider.h"

struct eq {
  OBJECT(struct fid_eq);
  struct fid_fabric *fabric;
  // That of the last error which was read without a buffer for it.
  uint8_t error_data[HCASIM_FI_EVENT_BYTES];
};

static ssize_t read_event(struct fid_eq *eq, uint32_t *kind, void *out, size_t room, uint64_t flags) {
  struct hcasim_fi_event event;
  const int error = CALL(fi_read_eq, handle_of(eq), room, flags & FI_PEEK, &event);
  TELL_CLOCK(poll, !error);
  if (error) return -error;
  *kind = event.kind;
  if (!event.owner) {
    memcpy(out, event.data, event.length);
    return (ssize_t)event.length;
  }
  struct fi_eq_cm_entry *entry = out;
  entry->fid = (struct fid *)event.owner;
  entry->info = NULL;
  if (event.kind == FI_CONNREQ && !(entry->info = describe_request(entry->fid, &event))) return -FI_ENOMEM;
  const size_t length = event.length < room - sizeof *entry ? event.length : room - sizeof *entry;
  memcpy(entry->data, event.data, length);
  return (ssize_t)(sizeof *entry + length);
}

static ssize_t wait_and_read(struct fid_eq *eq, uint32_t *kind, void *out, size_t room, int timeout, uint64_t flags) {
  ssize_t result;
  do {
    if ((result = await_queue(&eq->fid, timeout))) return result;
  } while ((result = read_event(eq, kind, out, room, flags)) == -FI_EAGAIN && timeout < 0);
  return result;
}

static ssize_t read_error(struct fid_eq *base, struct fi_eq_err_entry *out, uint64_t flags) {
  struct eq *eq = OUTER(struct eq, base, base);
  struct hcasim_fi_event event;
  const int error = CALL(fi_read_eq_error, handle_of(base), flags & FI_PEEK, &event);
  TELL_CLOCK(poll, !error);
  if (error) return -error;
  out->fid = (struct fid *)event.owner;
  out->context = out->fid->context;
  out->data = 0;
  out->err = event.error;
  out->prov_errno = event.cause;
  give_error_data(eq->fabric, event.data, event.length, &out->err_data, &out->err_data_size);
  // Threads that bring their own buffers share nothing.
  if (out->err_data == event.data) out->err_data = memcpy(eq->error_data, event.data, event.length);
  return sizeof *out;
}

static ssize_t write_event(struct fid_eq *eq, uint32_t kind, const void *event, size_t length, uint64_t) {
  return -CALL(fi_write_eq, handle_of(eq), kind, (void *)event, length) ?: (ssize_t)length;
}

static const char *describe_error(struct fid_eq *, int cause, const void *, char *text, size_t size) {
  return explain(true, cause, text, size);
}

int open_eq(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_object, NOT_OFFERED, control_wait);
  static struct fi_ops_eq ops = {
      .size = sizeof ops,
      .read = read_event,
      .readerr = read_error,
      .write = write_event,
      .sread = wait_and_read,
      .strerror = describe_error,
  };
  if (attr->flags & ~(FI_WRITE | FI_AFFINITY)) return REFUSE(FI_EBADFLAGS, FI_LOG_EQ, "an EQ takes no flags but FI_WRITE and FI_AFFINITY");
  struct fid_eq *eq = new_object(sizeof(struct eq), FI_CLASS_EQ, &fid_ops, context);
  if (!eq) return -FI_ENOMEM;
  eq->ops = &ops;
  OUTER(struct eq, base, eq)->fabric = fabric;
  return opened(eq, out, choose_wait(eq, attr->wait_obj) ?: CALL(fi_open_eq, handle_of(eq), handle_of(fabric)));
}
