// Memory windows.

#include "front.h"

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type) {
  struct ibv_mw *mw = malloc(sizeof *mw);
  if (!mw) return NULL;
  *mw = (struct ibv_mw){.context = pd->context, .pd = pd, .type = type};
  return created(mw, CALL(alloc_mw, mw));
}

static int dealloc_mw(struct ibv_mw *mw) { return destroyed(mw, CALL(dealloc_mw, mw)); }

// A bind of type 1 is a request like any other, whose key the library chooses.
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind) {
  if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED) return as_errno(EINVAL);
  struct ibv_send_wr wr = {
      .wr_id = bind->wr_id,
      .opcode = IBV_WR_BIND_MW,
      .send_flags = bind->send_flags,
      .bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info},
  };
  TELL_CLOCK(post);
  const int error = CALL(post_batch, qp, &wr);
  if (!error) mw->rkey = wr.bind_mw.rkey;
  return as_errno(error);
}

void add_window_ops(struct verbs_context *context) {
  context->context.ops.alloc_mw = alloc_mw;
  context->context.ops.dealloc_mw = dealloc_mw;
  context->context.ops.bind_mw = bind_mw;
}
