// Completion queues. The extended interface reads one ordinary completion at a time.

#include <pthread.h>

#include "front.h"

struct cq {
  union {
    struct ibv_cq base;
    struct ibv_cq_ex ex;
  };
  // Held from a successful ibv_start_poll to ibv_end_poll.
  pthread_mutex_t poll_lock;
  struct ibv_wc current;
  uint64_t timestamp;
};

static struct cq *cq_of(struct ibv_cq_ex *ex) { return (struct cq *)ex; }

static int poll_with_timestamp(struct ibv_cq *cq, int count, struct ibv_wc *wc, uint64_t *timestamp) {
  int found = CALL_OR(-, poll_cq, cq, count, wc, timestamp);
  TELL_CLOCK(poll, found > 0);
  if (found < 0) errno = -found;
  return found;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc) { return poll_with_timestamp(cq, count, wc, NULL); }

static int req_notify_cq(struct ibv_cq *cq, int solicited_only) { return as_errno(CALL(arm_cq, cq, solicited_only)); }

static int next_poll(struct ibv_cq_ex *ex) {
  struct cq *cq = cq_of(ex);
  int found = poll_with_timestamp(&cq->base, 1, &cq->current, &cq->timestamp);
  if (found <= 0) return found ? -found : ENOENT;
  ex->status = cq->current.status;
  ex->wr_id = cq->current.wr_id;
  return 0;
}

static void end_poll(struct ibv_cq_ex *ex) { pthread_mutex_unlock(&cq_of(ex)->poll_lock); }

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr) {
  if (attr && attr->comp_mask) return as_errno(EINVAL);
  pthread_mutex_lock(&cq_of(ex)->poll_lock);
  int error = next_poll(ex);
  if (error) end_poll(ex);
  return error;
}

#define READERS(READ)                                 \
  READ(enum ibv_wc_opcode, opcode, current.opcode)    \
  READ(uint32_t, vendor_err, current.vendor_err)      \
  READ(uint32_t, byte_len, current.byte_len)          \
  READ(__be32, imm_data, current.imm_data)            \
  READ(uint32_t, qp_num, current.qp_num)              \
  READ(uint32_t, src_qp, current.src_qp)              \
  READ(unsigned, wc_flags, current.wc_flags)          \
  READ(uint32_t, slid, current.slid)                  \
  READ(uint8_t, sl, current.sl)                       \
  READ(uint8_t, dlid_path_bits, current.dlid_path_bits) \
  READ(uint64_t, completion_ts, timestamp)

#define DEFINE_READER(type, name, field) \
  static type read_##name(struct ibv_cq_ex *ex) { return cq_of(ex)->field; }
READERS(DEFINE_READER)

static void count_user(struct ibv_comp_channel *channel, int change) {
  if (channel) __atomic_add_fetch(&channel->refcnt, change, __ATOMIC_RELAXED);
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries, void *cq_context,
                                struct ibv_comp_channel *channel, int vector, struct ibv_pd *parent) {
  if (vector < 0 || vector >= context->num_comp_vectors) return as_null(EINVAL);
  struct cq *cq = malloc(sizeof *cq);
  if (!cq) return NULL;
#define SET_READER(type, name, field) .read_##name = read_##name,
  *cq = (struct cq){
      .ex = {.context = context,
             .channel = channel,
             .cq_context = cq_context,
             .cqe = entries,
             .mutex = PTHREAD_MUTEX_INITIALIZER,
             .cond = PTHREAD_COND_INITIALIZER,
             .start_poll = start_poll,
             .next_poll = next_poll,
             .end_poll = end_poll,
             READERS(SET_READER)},
      .poll_lock = PTHREAD_MUTEX_INITIALIZER,
  };
  const int error = CALL(create_cq, &cq->base, parent);
  count_user(channel, !error);
  return created(cq, error);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *cq_context,
                                    struct ibv_comp_channel *channel, int vector) {
  return create_cq(context, entries, cq_context, channel, vector, NULL);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr) {
  const uint64_t fields = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  const uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
  if (attr->wc_flags & ~fields || attr->comp_mask & ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
      flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED)
    return as_null(EOPNOTSUPP);
  const bool has_parent = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
  if (has_parent && !attr->parent_domain) return as_null(EINVAL);
  return (struct ibv_cq_ex *)create_cq(context, (int)attr->cqe, attr->cq_context, attr->channel, (int)attr->comp_vector,
                                       has_parent ? attr->parent_domain : NULL);
}

EXPORT int ibv_resize_cq(struct ibv_cq *cq, int entries) {
  int error = CALL(resize_cq, cq, entries);
  if (!error) cq->cqe = entries;
  return as_errno(error);
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq) {
  struct hcasim_events reported = {0};
  int error = CALL(destroy_cq, cq, &reported);
  if (error) return as_errno(error);
  count_user(cq->channel, -1);
  await_acks(&cq->mutex, &cq->cond, &cq->comp_events_completed, reported.completion);
  await_acks(&cq->mutex, &cq->cond, &cq->async_events_completed, reported.async);
  return destroyed(cq, 0);
}

void add_cq_ops(struct verbs_context *context) {
  context->create_cq_ex = create_cq_ex;
  context->context.ops.poll_cq = poll_cq;
  context->context.ops.req_notify_cq = req_notify_cq;
}
