// Completion counters. They are newer than some of the headers that this file is built with, so it has names of its own.

#include "front.h"

// struct ibv_comp_cntr_caps, ibv_comp_cntr_init_attr and ibv_qp_attach_comp_cntr_attr.
struct capabilities {
  uint64_t max_value;
  uint32_t max_counters, operations;
};

struct creation {
  uint32_t comp_mask, type, flags;
};

struct attachment {
  uint32_t comp_mask, operations;
};

enum { VERBS_OPERATIONS = 0x3f, ATOMICS = HCASIMDV_COMP_CNTR_OP_ATOMIC | HCASIMDV_COMP_CNTR_OP_REMOTE_ATOMIC };

static int query_caps(struct ibv_context *, struct capabilities *caps, size_t size) {
  const struct capabilities all = {UINT64_MAX, host.max_counters, VERBS_OPERATIONS | ATOMICS};
  copy_sized(caps, size, &all, host.max_counters ? sizeof all : 0);
  return as_errno(host.max_counters ? 0 : EOPNOTSUPP);
}

static struct hcasim_counter *create(struct ibv_context *context, const struct creation *attr) {
  if (!attr || attr->comp_mask || attr->flags) return as_null(EINVAL);
  struct hcasim_counter *counter = malloc(sizeof *counter);
  if (!counter) return NULL;
  *counter = (struct hcasim_counter){.context = context};
  return created(counter, CALL(create_counter, counter, attr->type));
}

static int destroy(struct hcasim_counter *counter) { return destroyed(counter, CALL(destroy_counter, counter)); }

static int attach(struct ibv_qp *qp, struct hcasim_counter *counter, const struct attachment *attr) {
  if (!attr || attr->comp_mask) return as_errno(EINVAL);
  if (attr->operations & ~(uint32_t)(VERBS_OPERATIONS | ATOMICS)) return as_errno(EOPNOTSUPP);
  return as_errno(CALL(attach_counter, qp, counter, attr->operations));
}

static int read_counter(struct hcasim_counter *counter, bool errors, uint64_t *value) {
  TELL_CLOCK(poll, false);
  return as_errno(value ? CALL(read_counter, counter, errors, value) : EINVAL);
}

static int read_done(struct hcasim_counter *counter, uint64_t *value) { return read_counter(counter, false, value); }
static int read_errors(struct hcasim_counter *counter, uint64_t *value) { return read_counter(counter, true, value); }
static int set_done(struct hcasim_counter *counter, uint64_t n) { return as_errno(CALL(set_counter, counter, false, n)); }
static int set_errors(struct hcasim_counter *counter, uint64_t n) { return as_errno(CALL(set_counter, counter, true, n)); }
static int add_done(struct hcasim_counter *counter, uint64_t n) { return as_errno(CALL(add_counter, counter, false, n)); }
static int add_errors(struct hcasim_counter *counter, uint64_t n) { return as_errno(CALL(add_counter, counter, true, n)); }

EXPORT_AS(_ibv_query_comp_cntr_caps, query_caps);
EXPORT_AS(ibv_create_comp_cntr, create);
EXPORT_AS(ibv_destroy_comp_cntr, destroy);
EXPORT_AS(ibv_qp_attach_comp_cntr, attach);
EXPORT_AS(ibv_read_comp_cntr, read_done);
EXPORT_AS(ibv_read_err_comp_cntr, read_errors);
EXPORT_AS(ibv_set_comp_cntr, set_done);
EXPORT_AS(ibv_set_err_comp_cntr, set_errors);
EXPORT_AS(ibv_inc_comp_cntr, add_done);
EXPORT_AS(ibv_inc_err_comp_cntr, add_errors);
