// Queue pairs and shared receive queues.

#include "front.h"
#include "send_ops.h"

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init) {
  struct ibv_srq *srq = malloc(sizeof *srq);
  if (!srq) return NULL;
  *srq = (struct ibv_srq){
      .context = pd->context,
      .srq_context = init->srq_context,
      .pd = pd,
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .cond = PTHREAD_COND_INITIALIZER,
  };
  return created(srq, CALL(create_srq, srq, &init->attr));
}

EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask) {
  if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) return as_errno(EINVAL);
  return mask ? as_errno(CALL(modify_srq, srq, attr, mask)) : 0;
}

EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr) {
  return as_errno(CALL(query_srq, srq, attr));
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq) {
  struct hcasim_events reported = {0};
  int error = CALL(destroy_srq, srq, &reported);
  if (!error) await_acks(&srq->mutex, &srq->cond, &srq->events_completed, reported.async);
  return destroyed(srq, error);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, struct hcasimdv_qp_init_attr *direct) {
  struct qp *qp = malloc(sizeof *qp);
  if (!qp) return NULL;
  *qp = (struct qp){
      .ex.qp_base = {.context = pd->context,
                     .qp_context = init->qp_context,
                     .pd = pd,
                     .send_cq = init->send_cq,
                     .recv_cq = init->recv_cq,
                     .srq = init->srq,
                     .state = IBV_QPS_RESET,
                     .qp_type = init->qp_type,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .cond = PTHREAD_COND_INITIALIZER},
      .batch_lock = PTHREAD_MUTEX_INITIALIZER,
  };
  int error = CALL(create_qp, &qp->ex.qp_base, init, direct);
  qp->max_inline = init->cap.max_inline_data;
  return created(qp, error);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init) {
  return create_qp(pd, init, NULL);
}

static uint64_t send_ops(enum ibv_qp_type type) {
  uint64_t ops = type == IBV_QPT_RC ? SEND_OPS_RC : type == IBV_QPT_UD ? SEND_OPS_UD : SEND_OPS_UC;
  if (!host.device.max_mw) ops &= ~(uint64_t)(IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV);
  if (!(host.direct.caps & HCASIMDV_CAP_FLUSH)) ops &= ~(uint64_t)(IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE);
  return host.direct.caps & HCASIMDV_CAP_IMMEDIATE ? ops : ops & ~(uint64_t)SEND_OPS_IMMEDIATE;
}

struct ibv_qp *create_extended_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                  struct hcasimdv_qp_init_attr *direct) {
  const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const bool extended = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (init->comp_mask & ~known || (init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && init->create_flags) ||
      (extended && init->send_ops_flags & ~send_ops(init->qp_type)))
    return as_null(EOPNOTSUPP);
  if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd || init->pd->context != context) return as_null(EINVAL);

  // The extended attributes begin with the classic ones.
  struct ibv_qp *qp = create_qp(init->pd, (struct ibv_qp_init_attr *)init, direct);
  if (qp && extended) add_wr_ops((struct qp *)qp);
  return qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init) {
  return create_extended_qp(context, init, NULL);
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *base) {
  struct qp *qp = (struct qp *)base;
  return qp->extended ? &qp->ex : as_null(EOPNOTSUPP);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
  int error = CALL(modify_qp, qp, attr, mask);
  if (!error && mask & IBV_QP_STATE) qp->state = attr->qp_state;
  return as_errno(error);
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr) {
  return as_errno(CALL(limit_rate, qp, attr));
}

// The mask is a hint; every attribute is returned.
EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init) {
  int signal_all = 0;
  int error = CALL(query_qp, qp, attr, &signal_all);
  if (error) return as_errno(error);
  if (mask & IBV_QP_STATE) qp->state = attr->qp_state;
  *init = (struct ibv_qp_init_attr){
      .qp_context = qp->qp_context,
      .send_cq = qp->send_cq,
      .recv_cq = qp->recv_cq,
      .srq = qp->srq,
      .cap = attr->cap,
      .qp_type = qp->qp_type,
      .sq_sig_all = signal_all,
  };
  return 0;
}

// The adapter promises a message's last byte last, and no order among the rest.
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *, enum ibv_wr_opcode, uint32_t) { return 0; }

EXPORT int ibv_destroy_qp(struct ibv_qp *qp) {
  struct hcasim_events reported = {0};
  int error = CALL(destroy_qp, qp, &reported);
  if (!error) await_acks(&qp->mutex, &qp->cond, &qp->events_completed, reported.async);
  return destroyed(qp, error);
}

// Each starts with the first request as the bad one, for errors that come before any is looked at.
#define POST(name, queue, wr, bad)                \
  ({                                              \
    TELL_CLOCK(post);                             \
    __auto_type failed = wr;                      \
    int error = CALL(name, queue, wr, &failed);   \
    if (error && bad) *bad = failed;              \
    as_errno(error);                              \
  })

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
  return POST(post_send, qp, wr, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
  return POST(post_recv, qp, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) {
  return POST(post_srq_recv, srq, wr, bad);
}

void add_qp_ops(struct verbs_context *context) {
  context->create_qp_ex = create_qp_ex;
  context->modify_qp_rate_limit = modify_qp_rate_limit;
  context->context.ops.post_send = post_send;
  context->context.ops.post_recv = post_recv;
  context->context.ops.post_srq_recv = post_srq_recv;
}
