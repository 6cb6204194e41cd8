// Cases for what rdma-core 65 has and 44 lacks.

#include "../check.h"

CASE(buffers_carry_traffic) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_buf *buffer;
  char *memory = ibv_alloc_buf(b.pd, 100, &buffer);
  CHECK(memory && (uintptr_t)memory % (uintptr_t)getpagesize() == 0);
  FAILS(ibv_reg_buf_mr(b.pd, buffer, memory + 1, 100, 0), NULL, EINVAL);
  FAILS(ibv_reg_buf_mr(a.pd, buffer, memory, 100, 0), NULL, EINVAL);
  FAILS(ibv_export_buf_dmabuf_fd(buffer), -1, ENODATA);

  struct ibv_mr_init_attr attr = {
      .comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA, .addr = memory, .length = 100, .iova = 0x7000, .access = ALL_ACCESS};
  struct ibv_mr *regions[] = {ibv_reg_buf_mr(b.pd, buffer, memory + 8, 92, ALL_ACCESS), ibv_reg_mr_ex(b.pd, &attr)};
  strcpy(memory + 8, "buffer");
  for (int i = 0; i < 2; i++) {
    CHECK(regions[i]);
    a.peer.rkey = regions[i]->rkey;
    a.peer.address = 8 + (i ? attr.iova : (uintptr_t)memory);
    a.memory[0] = 0;
    post_send(&a, IBV_WR_RDMA_READ, 7, 0);
    expect(&a, IBV_WC_RDMA_READ);
    OK(strcmp((char *)a.memory, "buffer"));
    OK(ibv_dereg_mr(regions[i]));
  }
  ibv_free_buf(buffer);
}

CASE(the_port_states_its_speed) {
  struct ibv_context *context = open_context();
  uint64_t speed;
  OK(ibv_query_port_speed(context, 1, &speed));
  EQUAL(speed, 1000);
  EQUAL(ibv_query_port_speed(context, 2, &speed), EINVAL);
}

CASE(newer_features_are_refused) {
  struct end a = open_end();
  FAILS(ibv_alloc_dmah(a.context, &(struct ibv_dmah_init_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_reg_mr_ex(a.pd, &(struct ibv_mr_init_attr){.comp_mask = IBV_REG_MR_MASK_FD}), NULL, EOPNOTSUPP);
}

static int flush(struct end *end, size_t length, uint8_t type, uint8_t level) {
  struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);
  ibv_wr_start(qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_flush(qp, end->peer.rkey, end->peer.address, length, type, level);
  return ibv_wr_complete(qp);
}

CASE(a_flush_names_a_range_or_a_region) {
  struct end a = open_end(), b = open_end();
  CHECK(b.mr = ibv_reg_mr(b.pd, b.memory, 64, IBV_ACCESS_FLUSH_GLOBAL));
  struct ibv_qp_init_attr_ex init = {
      .send_cq = a.cq, .recv_cq = a.cq, .cap = {.max_send_wr = DEPTH}, .qp_type = IBV_QPT_RC, .pd = a.pd,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_FLUSH};
  CHECK(a.qp = ibv_create_qp_ex(a.context, &init));
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.qp_access_flags = IBV_ACCESS_FLUSH_GLOBAL}, IBV_QP_ACCESS_FLAGS));

  EQUAL(flush(&a, 64, 0, IBV_FLUSH_RANGE), EINVAL);
  EQUAL(flush(&a, 64, 4, IBV_FLUSH_RANGE), EINVAL);
  EQUAL(flush(&a, 64, IBV_FLUSH_GLOBAL, 2), EINVAL);
  EQUAL(flush(&a, 1ul << 32, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE), EINVAL);
  OK(flush(&a, 64, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE));
  expect(&a, IBV_WC_FLUSH);
  OK(flush(&a, 65, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR));
  expect(&a, IBV_WC_FLUSH);
  OK(flush(&a, 65, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE));
  EQUAL(next_wc(&a).status, IBV_WC_REM_ACCESS_ERR);
}
