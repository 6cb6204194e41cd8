// Cases for rdma-core 65's completion counters.

#include "../../verbs/infiniband/hcasimdv.h"
#include "../check.h"

#define OP(name) IBV_QP_ATTACH_COMP_CNTR_OP_##name

static struct ibv_comp_cntr *create(struct end *end, enum ibv_comp_cntr_type type) {
  struct ibv_comp_cntr *counter = ibv_create_comp_cntr(end->context, &(struct ibv_comp_cntr_init_attr){.type = type});
  CHECK(counter && counter->context == end->context);
  return counter;
}

static int attach(struct end *end, struct ibv_comp_cntr *counter, uint32_t operations) {
  if (!end->qp) {
    struct ibv_qp_init_attr init = qp_attributes(end, IBV_QPT_RC);
    CHECK(end->qp = ibv_create_qp(end->pd, &init));
  }
  return ibv_qp_attach_comp_cntr(end->qp, counter, &(struct ibv_qp_attach_comp_cntr_attr){.op_mask = operations});
}

// Spins as a program would, and then demands exactly these counts.
static void await_counts(struct ibv_comp_cntr *counter, uint64_t done, uint64_t errors) {
  uint64_t got_done = 0, got_errors = 0;
  for (int tries = 0; tries < 100000 && (tries == 0 || got_done < done || got_errors < errors); tries++) {
    OK(ibv_read_err_comp_cntr(counter, &got_errors));
    OK(ibv_read_comp_cntr(counter, &got_done));
  }
  EQUAL(got_done, done);
  EQUAL(got_errors, errors);
}

CASE(counters_follow_local_and_remote_operations) {
  struct end a = open_end(), b = open_end();
  struct ibv_comp_cntr *posted = create(&a, IBV_COMP_CNTR_TYPE_WRS), *atomics = create(&a, IBV_COMP_CNTR_TYPE_WRS);
  struct ibv_comp_cntr *received = create(&b, IBV_COMP_CNTR_TYPE_BYTES), *accessed = create(&b, IBV_COMP_CNTR_TYPE_BYTES);
  OK(attach(&a, posted, OP(SEND) | OP(RDMA_WRITE) | OP(RDMA_READ)));
  OK(attach(&a, atomics, HCASIMDV_COMP_CNTR_OP_ATOMIC));
  OK(attach(&b, received, OP(RECV)));
  OK(attach(&b, accessed, OP(REMOTE_RDMA_WRITE) | OP(REMOTE_RDMA_READ) | HCASIMDV_COMP_CNTR_OP_REMOTE_ATOMIC));
  connect_ends(&a, &b, IBV_QPT_RC);

  memset(a.memory, 7, 5000);
  post_send(&a, IBV_WR_RDMA_WRITE, 5000, 0);
  await_counts(accessed, 5000, 0);
  EQUAL(b.memory[4999], 7);
  post_recv(&b, 1, 100);
  post_recv(&b, 2, 100);
  post_send(&a, IBV_WR_SEND, 30, 0);
  post_send(&a, IBV_WR_RDMA_READ, 200, 0);
  post_send(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0);
  await_counts(atomics, 1, 0);
  await_counts(posted, 3, 0);
  await_counts(received, 30, 0);
  await_counts(accessed, 5208, 0);

  a.peer.rkey ^= 1 << 30;
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  post_send(&a, IBV_WR_SEND, 8, 0);
  await_counts(posted, 3, 2);
  await_counts(accessed, 5208, 1);
  await_counts(received, 30, 1);
}

CASE(qps_share_a_counter_that_outlives_them) {
  struct end a = open_end(), b = open_end(), c = a, d = b;
  struct ibv_comp_cntr *counter = create(&a, IBV_COMP_CNTR_TYPE_WRS);
  OK(attach(&a, counter, OP(RDMA_WRITE)));
  OK(attach(&c, counter, OP(RDMA_WRITE)));
  connect_ends(&a, &b, IBV_QPT_RC);
  connect_ends(&c, &d, IBV_QPT_RC);
  OK(ibv_set_comp_cntr(counter, 100));
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  post_send(&c, IBV_WR_RDMA_WRITE, 8, 0);
  OK(ibv_inc_comp_cntr(counter, 10));
  OK(ibv_set_err_comp_cntr(counter, UINT64_MAX));
  OK(ibv_inc_err_comp_cntr(counter, 4));
  await_counts(counter, 112, 3);

  OK(ibv_destroy_qp(a.qp));
  EQUAL(ibv_destroy_comp_cntr(counter), EBUSY);
  OK(ibv_destroy_qp(c.qp));
  await_counts(counter, 112, 3);
  OK(ibv_destroy_comp_cntr(counter));
  EQUAL(ibv_inc_comp_cntr(counter, 1), EINVAL);
}

CASE(counters_refuse_what_the_manual_does) {
  struct end a = open_end(), b = open_end();
  struct ibv_comp_cntr_caps caps;
  OK(ibv_query_comp_cntr_caps(a.context, &caps));
  CHECK(caps.max_counters == 255 && caps.max_value == UINT64_MAX && (caps.supported_qp_attach_ops & 0xff) == 0x3f);
  FAILS(ibv_create_comp_cntr(a.context, &(struct ibv_comp_cntr_init_attr){.flags = 1}), NULL, EINVAL);
  FAILS(ibv_create_comp_cntr(a.context, &(struct ibv_comp_cntr_init_attr){.type = 256}), NULL, EINVAL);

  struct ibv_comp_cntr *first = create(&a, IBV_COMP_CNTR_TYPE_WRS), *second = create(&a, IBV_COMP_CNTR_TYPE_WRS);
  OK(attach(&a, first, OP(SEND) | OP(RECV)));
  EQUAL(attach(&a, second, OP(RECV) | OP(RDMA_READ)), EBUSY);
  EQUAL(attach(&a, second, 1 << 6), EOPNOTSUPP);
  EQUAL(attach(&a, second, 0), EINVAL);
  EQUAL(attach(&b, second, OP(SEND)), EINVAL);
  connect_ends(&a, &b, IBV_QPT_RC);
  EQUAL(attach(&a, second, OP(RDMA_READ)), EINVAL);

  // Closing the context frees its counters, also one that is younger than its QP.
  OK(ibv_close_device(a.context));
  for (uint32_t i = 0; i < caps.max_counters; i++) create(&b, IBV_COMP_CNTR_TYPE_WRS);
  FAILS(ibv_create_comp_cntr(b.context, &(struct ibv_comp_cntr_init_attr){0}), NULL, ENOMEM);
}
