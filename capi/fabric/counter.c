// Counters, which the adapter keeps.

#include "provider.h"

struct counter {
  OBJECT(struct fid_cntr);
};

// FI_CNTR_EVENTS_BYTES, which libfabric 1.17 lacks.
enum { EVENTS_BYTES = FI_CNTR_EVENTS_COMP + 1 };

static uint64_t read_count(struct fid_cntr *counter, bool errors) {
  uint64_t value = 0;
  CALL(fi_read_counter, handle_of(counter), errors, &value);
  TELL_CLOCK(poll, false);
  return value;
}

static uint64_t read_done(struct fid_cntr *counter) { return read_count(counter, false); }
static uint64_t read_errors(struct fid_cntr *counter) { return read_count(counter, true); }

#define CHANGE(name, errors, add) \
  static int name(struct fid_cntr *counter, uint64_t value) { return -CALL(fi_change_counter, handle_of(counter), errors, add, value); }
CHANGE(set_done, false, false)
CHANGE(add_done, false, true)
CHANGE(set_errors, true, false)
CHANGE(add_errors, true, true)

static int wait_for(struct fid_cntr *counter, uint64_t threshold, int timeout) {
  if (object_of(counter)->wait == FI_WAIT_NONE) return REFUSE(FI_EINVAL, FI_LOG_CNTR, "fi_cntr_wait needs a wait object");
  return -WAIT(fi_wait_counter, timeout, handle_of(counter), threshold);
}

int open_counter(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_object, NOT_OFFERED, control_wait);
  static struct fi_ops_cntr ops = {
      .size = sizeof ops,
      .read = read_done,
      .readerr = read_errors,
      .add = add_done,
      .set = set_done,
      .wait = wait_for,
      .adderr = add_errors,
      .seterr = set_errors,
  };
  const unsigned events = attr->events;
  if (!limits.counters) return REFUSE(FI_ENOSYS, FI_LOG_CNTR, "this adapter has no completion counters");
  if (attr->flags) return REFUSE(FI_EBADFLAGS, FI_LOG_CNTR, "a counter takes no flags");
  if (events > EVENTS_BYTES) return REFUSE(FI_ENOSYS, FI_LOG_CNTR, "a counter counts completions or bytes");
  struct fid_cntr *counter = new_object(sizeof(struct counter), FI_CLASS_CNTR, &fid_ops, context);
  if (!counter) return -FI_ENOMEM;
  counter->ops = &ops;
  return opened(counter, out,
                choose_wait(counter, attr->wait_obj) ?: CALL(fi_open_counter, handle_of(counter), handle_of(domain), events == EVENTS_BYTES));
}
