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
  struct end a = open_end(), b = open_end();
  FAILS(ibv_alloc_dmah(a.context, &(struct ibv_dmah_init_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_reg_mr_ex(a.pd, &(struct ibv_mr_init_attr){.comp_mask = IBV_REG_MR_MASK_FD}), NULL, EOPNOTSUPP);
  FAILS(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_FLUSH_GLOBAL), NULL, EOPNOTSUPP);

  struct ibv_qp_init_attr_ex init = {
      .send_cq = a.cq, .recv_cq = a.cq, .qp_type = IBV_QPT_RC, .pd = a.pd,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_FLUSH};
  FAILS(ibv_create_qp_ex(a.context, &init), NULL, EOPNOTSUPP);
  init.send_ops_flags = IBV_QP_EX_WITH_SEND;
  CHECK(a.qp = ibv_create_qp_ex(a.context, &init));
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
  ibv_wr_start(qp);
  ibv_wr_flush(qp, a.peer.rkey, a.peer.address, 8, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
  EQUAL(ibv_wr_complete(qp), EOPNOTSUPP);
}
