// FLUSH and ATOMIC WRITE, as far as the headers of rdma-core 44 can name them. newer/ has ibv_wr_flush.

#include <infiniband/hcasimdv.h>

#include "check.h"

enum { FLUSH_GLOBAL_ACCESS = 1 << 8, FLUSH_PERSISTENT_ACCESS = 1 << 9, WR_FLUSH = 14 };

static struct ibv_qp_init_attr_ex extended(const struct end *end, enum ibv_qp_type type) {
  return (struct ibv_qp_init_attr_ex){
      .send_cq = end->cq, .recv_cq = end->cq, .cap = {DEPTH, DEPTH, 1, 1, 0}, .qp_type = type, .pd = end->pd,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE};
}

CASE(an_atomic_write_stores_one_aligned_word) {
  struct end a = open_end(), b = open_end();
  struct ibv_device_attr_ex device;
  OK(ibv_query_device_ex(a.context, NULL, &device));
  EQUAL(device.device_cap_flags_ex >> 38 & 7, 5);  // global flush and atomic write, and no persistent flush
  struct ibv_qp_init_attr_ex init = extended(&a, IBV_QPT_UC);
  FAILS(ibv_create_qp_ex(a.context, &init), NULL, EOPNOTSUPP);
  init.qp_type = IBV_QPT_RC;
  CHECK(a.qp = ibv_create_qp_ex(a.context, &init));
  connect_ends(&a, &b, IBV_QPT_RC);

  struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
  char word[] = "8 bytes.";
  ibv_wr_start(qp);
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_atomic_write(qp, a.peer.rkey, a.peer.address + 8, word);
  ibv_wr_atomic_write(qp, a.peer.rkey, a.peer.address + 20, word);
  explicit_bzero(word, sizeof word);
  OK(ibv_wr_complete(qp));
  EQUAL(expect(&a, IBV_WC_ATOMIC_WRITE).byte_len, 8);
  EQUAL(next_wc(&a).status, IBV_WC_REM_INV_REQ_ERR);
  OK(memcmp(b.memory + 8, "8 bytes.\0\0\0\0\0\0\0", 16));
}

CASE(a_flush_confirms_delivery_into_memory_that_cannot_be_read) {
  struct end a = open_end(), b = open_end();
  FAILS(ibv_reg_mr(b.pd, b.memory, 8, FLUSH_PERSISTENT_ACCESS), NULL, EOPNOTSUPP);
  const int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | FLUSH_GLOBAL_ACCESS;
  CHECK(b.mr = ibv_reg_mr(b.pd, b.memory, 8, rights));
  struct ibv_qp_init_attr_ex init = extended(&a, IBV_QPT_RC);
  CHECK(a.qp = hcasimdv_create_qp(a.context, &init, &(struct hcasimdv_qp_init_attr){0}));
  a.rtr_mask = HCASIMDV_QP_DELIVER_BY_FLUSH;
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.qp_access_flags = rights}, IBV_QP_ACCESS_FLAGS));

  struct ibv_send_wr *bad;
  EQUAL(ibv_post_send(a.qp, &(struct ibv_send_wr){.opcode = (enum ibv_wr_opcode)WR_FLUSH}, &bad), EINVAL);
  memcpy(a.memory, "arrived", 8);
  post_send(&a, IBV_WR_RDMA_WRITE, 8, HCASIMDV_SEND_DELIVERY_COMPLETE);
  expect(&a, IBV_WC_RDMA_WRITE);
  OK(strcmp((char *)b.memory, "arrived"));
}
