// Memory windows, and their invalidation.

#include "check.h"

enum { OFFSET = 256, LENGTH = 64 };

static struct ibv_mw_bind_info part_of(struct end *end) {
  struct ibv_mr *mr = ibv_reg_mr(end->pd, end->memory, 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  CHECK(mr);
  return (struct ibv_mw_bind_info){mr, (uintptr_t)end->memory + OFFSET, LENGTH, IBV_ACCESS_REMOTE_WRITE};
}

static enum ibv_wc_status write_through(struct end *end, uint32_t rkey, uint64_t address) {
  memset(end->memory, 7, LENGTH);
  end->peer.rkey = rkey;
  end->peer.address = address;
  post_send(end, IBV_WR_RDMA_WRITE, LENGTH, 0);
  return next_wc(end).status;
}

static enum ibv_wc_status perform(struct end *end, struct ibv_send_wr wr) {
  struct ibv_send_wr *bad;
  wr.send_flags |= IBV_SEND_SIGNALED;
  OK(ibv_post_send(end->qp, &wr, &bad));
  return next_wc(end).status;
}

CASE(the_device_offers_windows) {
  struct end a = open_end();
  struct ibv_device_attr attr;
  OK(ibv_query_device(a.context, &attr));
  CHECK(attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW && attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B);
  FAILS(ibv_alloc_mw(a.pd, 3), NULL, EINVAL);
  FAILS(ibv_alloc_mw(a.pd, 257), NULL, EINVAL);

  struct ibv_pd *pd = ibv_alloc_pd(a.context);
  struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
  EQUAL(ibv_dealloc_pd(pd), EBUSY);
  OK(ibv_dealloc_mw(mw));
  EQUAL(ibv_dealloc_mw(mw), ENOENT);
  OK(ibv_dealloc_pd(pd));

  for (int i = 0; i < attr.max_mw; i++) CHECK(ibv_alloc_mw(a.pd, IBV_MW_TYPE_1));
  FAILS(ibv_alloc_mw(a.pd, IBV_MW_TYPE_1), NULL, ENOMEM);
}

CASE(a_window_of_type_1_is_bound_and_unbound) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);
  const struct ibv_mw_bind_info info = part_of(&b);
  const uint32_t key = ibv_inc_rkey(mw->rkey);
  struct ibv_mw_bind bind = {.wr_id = 5, .send_flags = IBV_SEND_SIGNALED, .bind_info = info};

  bind.bind_info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
  EQUAL(ibv_bind_mw(b.qp, mw, &bind), EINVAL);
  bind.bind_info = info;
  OK(ibv_bind_mw(b.qp, mw, &bind));
  EQUAL(mw->rkey, key);
  EQUAL(expect(&b, IBV_WC_BIND_MW).wr_id, 5);
  EQUAL(write_through(&a, key, info.addr), IBV_WC_SUCCESS);
  EQUAL(ibv_dereg_mr(info.mr), EBUSY);
  FAILS(ibv_rereg_mr(info.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0), IBV_REREG_MR_ERR_CMD, EBUSY);

  bind.bind_info = (struct ibv_mw_bind_info){0};
  OK(ibv_bind_mw(b.qp, mw, &bind));
  expect(&b, IBV_WC_BIND_MW);
  OK(memcmp(b.memory + OFFSET, a.memory, LENGTH));
  EQUAL(write_through(&a, key, info.addr), IBV_WC_REM_ACCESS_ERR);
  OK(ibv_dereg_mr(info.mr));
}

CASE(a_send_invalidates_a_window_of_type_2) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
  struct ibv_mw_bind_info info = part_of(&b);
  info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
  const uint32_t key = mw->rkey | 0xa5;
  // Only the key's low byte counts, and a list left in the struct does not.
  OK(perform(&b, (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW, .num_sge = 1, .bind_mw = {mw, 0xa5, info}}));
  EQUAL(write_through(&a, key, 0), IBV_WC_SUCCESS);

  post_recv(&b, 1, 8);
  OK(perform(&a, (struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key}));
  const struct ibv_wc wc = expect(&b, IBV_WC_RECV);
  EQUAL(wc.wc_flags, IBV_WC_WITH_INV);
  EQUAL(wc.invalidated_rkey, key);
  OK(memcmp(b.memory + OFFSET, a.memory, LENGTH));
  EQUAL(write_through(&a, key, 0), IBV_WC_REM_ACCESS_ERR);
}

CASE(the_builders_bind_and_invalidate) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_init_attr_ex init = {
      .send_cq = a.cq,
      .recv_cq = a.cq,
      .cap = {DEPTH, DEPTH, 1, 1, INLINE},
      .qp_type = IBV_QPT_UD,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = a.pd,
      .send_ops_flags = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV,
  };
  FAILS(ibv_create_qp_ex(a.context, &init), NULL, EOPNOTSUPP);
  init.qp_type = IBV_QPT_RC;
  CHECK(a.qp = ibv_create_qp_ex(a.context, &init));
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_mw *own = ibv_alloc_mw(a.pd, IBV_MW_TYPE_2), *peers = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
  const struct ibv_mw_bind_info info = part_of(&a);
  const uint32_t key = ibv_inc_rkey(own->rkey);
  post_recv(&b, 1, 8);

  struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
  ibv_wr_start(qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_bind_mw(qp, own, key, &info);
  ibv_wr_local_inv(qp, key);
  ibv_wr_send_inv(qp, peers->rkey);
  ibv_wr_set_inline_data(qp, "done", 4);
  ibv_wr_local_inv(qp, ibv_inc_rkey(key));
  OK(ibv_wr_complete(qp));
  expect(&a, IBV_WC_BIND_MW);
  expect(&a, IBV_WC_LOCAL_INV);
  expect(&a, IBV_WC_SEND);
  EQUAL(next_wc(&a).status, IBV_WC_MW_BIND_ERR);
  EQUAL(expect(&b, IBV_WC_RECV).invalidated_rkey, peers->rkey);
  OK(memcmp(b.memory, "done", 4));
}
