// Cases for resizing CQs and SRQs.

#include "check.h"

CASE(a_cq_is_resized_with_its_completions) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  for (int id = 0; id < 3; id++) {
    post_recv(&b, (uint64_t)id, 8);
    post_send(&a, IBV_WR_SEND, 8, 0);
    expect(&a, IBV_WC_SEND);
  }
  OK(ibv_resize_cq(b.cq, 1000));
  EQUAL(b.cq->cqe, 1000);
  EQUAL(ibv_resize_cq(b.cq, 2), EINVAL);
  EQUAL(ibv_resize_cq(b.cq, -1), EINVAL);
  EQUAL(b.cq->cqe, 1000);
  OK(ibv_resize_cq(b.cq, 4));
  post_recv(&b, 3, 8);
  post_send(&a, IBV_WR_SEND, 8, 0);
  for (int id = 0; id < 4; id++) EQUAL(expect(&b, IBV_WC_RECV).wr_id, id);
}

CASE(an_srq_is_resized_with_its_receives) {
  struct end a = open_end(), b = open_end();
  struct ibv_device_attr device;
  OK(ibv_query_device(b.context, &device));
  CHECK(device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
  struct ibv_qp_init_attr init = qp_attributes(&b, IBV_QPT_RC);
  CHECK(init.srq = ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.attr = {2, 1, 0}}));
  CHECK(b.qp = ibv_create_qp(b.pd, &init));
  connect_ends(&a, &b, IBV_QPT_RC);
  post_recv(&b, 0, 8);
  post_recv(&b, 1, 8);

  // A call that fails changes neither attribute.
  const int both = IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT;
  struct ibv_srq_attr attr;
  EQUAL(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 1, .srq_limit = 1}, both), EINVAL);
  EQUAL(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 9, .srq_limit = 10}, both), EINVAL);
  OK(ibv_query_srq(init.srq, &attr));
  CHECK(attr.max_wr == 2 && attr.srq_limit == 0);
  OK(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 500, .srq_limit = 400}, both));
  EQUAL(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 4}, IBV_SRQ_MAX_WR), EINVAL);
  OK(ibv_modify_srq(init.srq, &(struct ibv_srq_attr){.max_wr = 4, .srq_limit = 1}, both));
  OK(ibv_query_srq(init.srq, &attr));
  CHECK(attr.max_wr == 4 && attr.srq_limit == 1);

  post_recv(&b, 2, 8);
  post_recv(&b, 3, 8);
  for (int id = 0; id < 4; id++) {
    post_send(&a, IBV_WR_SEND, 8, 0);
    EQUAL(expect(&b, IBV_WC_RECV).wr_id, id);
  }
}
