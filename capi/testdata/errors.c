// errno values and bad_wr.

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "check.h"

CASE(objects_in_use_are_busy) {
  struct end end = open_end();
  struct ibv_qp_init_attr init = qp_attributes(&end, IBV_QPT_UD);
  CHECK(init.srq = ibv_create_srq(end.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
  CHECK(end.qp = ibv_create_qp(end.pd, &init));
  struct ibv_ah_attr address = address_of(card_of(&end).gid);
  struct ibv_ah *ah = ibv_create_ah(end.pd, &address);

  EQUAL(ibv_destroy_srq(init.srq), EBUSY);
  EQUAL(ibv_destroy_cq(end.cq), EBUSY);
  EQUAL(ibv_destroy_comp_channel(end.channel), EBUSY);
  OK(ibv_destroy_qp(end.qp));
  OK(ibv_destroy_srq(init.srq));
  EQUAL(ibv_dealloc_pd(end.pd), EBUSY);
  OK(ibv_dereg_mr(end.mr));
  EQUAL(ibv_dealloc_pd(end.pd), EBUSY);
  OK(ibv_destroy_ah(ah));
  OK(ibv_dealloc_pd(end.pd));
  OK(ibv_destroy_cq(end.cq));
  OK(ibv_destroy_comp_channel(end.channel));
  OK(ibv_close_device(end.context));
}

CASE(bad_attributes_are_refused) {
  struct end end = open_end(), other = open_end();
  struct ibv_device_attr device;
  OK(ibv_query_device(end.context, &device));
  FAILS(ibv_create_cq(end.context, 0, NULL, NULL, 0), NULL, EINVAL);
  FAILS(ibv_create_cq(end.context, device.max_cqe + 1, NULL, NULL, 0), NULL, EINVAL);
  FAILS(ibv_create_cq(end.context, 1, NULL, other.channel, 0), NULL, EINVAL);

  struct ibv_qp_init_attr init = qp_attributes(&end, IBV_QPT_RAW_PACKET);
  FAILS(ibv_create_qp(end.pd, &init), NULL, EOPNOTSUPP);
  init.qp_type = 77;
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);
  init = qp_attributes(&other, IBV_QPT_RC);
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);
  init.send_cq = init.recv_cq = NULL;
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);
  init = qp_attributes(&end, IBV_QPT_RC);
  init.cap.max_inline_data = 4096;
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);
  init.cap = (struct ibv_qp_cap){.max_send_wr = (uint32_t)device.max_qp_wr + 1};
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);
  FAILS(ibv_create_srq(end.pd, &(struct ibv_srq_init_attr){.attr = {0, 1, 0}}), NULL, EINVAL);
  init = qp_attributes(&end, IBV_QPT_UC);
  CHECK(init.srq = ibv_create_srq(end.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
  FAILS(ibv_create_qp(end.pd, &init), NULL, EINVAL);

  union ibv_gid link_local = {.raw = {0xfe, 0x80, [15] = 1}};
  struct ibv_ah_attr address = address_of(link_local);
  FAILS(ibv_create_ah(end.pd, &address), NULL, EINVAL);
  FAILS(ibv_query_gid(end.context, 1, 2, &link_local), -1, EINVAL);
}

CASE(bad_regions_are_refused) {
  struct end end = open_end();
  FAILS(ibv_reg_mr(end.pd, end.memory, 8, IBV_ACCESS_REMOTE_WRITE), NULL, EINVAL);
  FAILS(ibv_reg_mr(end.pd, end.memory, 8, IBV_ACCESS_ON_DEMAND), NULL, EOPNOTSUPP);
  FAILS(ibv_reg_mr(end.pd, end.memory, SIZE_MAX, 0), NULL, EINVAL);
  FAILS(ibv_reg_mr(end.pd, NULL, 8, 0), NULL, EFAULT);
  FAILS(ibv_reg_mr(end.pd, end.memory, 0, 0), NULL, EINVAL);
  FAILS(ibv_reg_mr(end.pd, (void *)1, 0, 0), NULL, EFAULT);
  FAILS(ibv_reg_mr(end.pd, end.memory, 8, 1 << 12), NULL, EINVAL);
  FAILS(ibv_reg_mr_iova(end.pd, end.memory + 8, 8, 0x7010, 0), NULL, EINVAL);

  const size_t page = (size_t)getpagesize();
  OK(mprotect(end.memory + page, page, PROT_READ));
  FAILS(ibv_reg_mr(end.pd, end.memory, page + 1, IBV_ACCESS_LOCAL_WRITE), NULL, EFAULT);
  CHECK(ibv_reg_mr(end.pd, end.memory, 3 * page, IBV_ACCESS_REMOTE_READ));
  OK(mprotect(end.memory + page, page, PROT_NONE));
  FAILS(ibv_reg_mr(end.pd, end.memory, 3 * page, IBV_ACCESS_REMOTE_READ), NULL, EFAULT);
}

CASE(transitions_follow_the_table) {
  struct end end = open_end();
  struct ibv_qp_init_attr init = qp_attributes(&end, IBV_QPT_RC);
  CHECK(end.qp = ibv_create_qp(end.pd, &init));
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .port_num = 1};
  EQUAL(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), EINVAL);

  const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  attr.qp_state = IBV_QPS_INIT;
  EQUAL(ibv_modify_qp(end.qp, &attr, mask & ~IBV_QP_ACCESS_FLAGS), EINVAL);
  EQUAL(ibv_modify_qp(end.qp, &attr, mask & ~IBV_QP_PORT), EINVAL);
  EQUAL(ibv_modify_qp(end.qp, &attr, mask | IBV_QP_QKEY), EINVAL);
  attr.port_num = 2;
  EQUAL(ibv_modify_qp(end.qp, &attr, mask), EINVAL);
  EQUAL(end.qp->state, IBV_QPS_RESET);
}

CASE(attributes_that_the_adapter_lacks_are_refused) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_qp_attr attr = {.path_mig_state = 77, .alt_ah_attr = address_of(a.peer.gid), .alt_port_num = 1};
  EQUAL(ibv_modify_qp(a.qp, &attr, IBV_QP_PATH_MIG_STATE), EINVAL);
  EQUAL(ibv_modify_qp(a.qp, &attr, IBV_QP_CAP), EINVAL);
  const int lacking[] = {IBV_QP_ALT_PATH, 1 << 30, INT32_MIN};
  for (int i = 0; i < 3; i++) EQUAL(ibv_modify_qp(a.qp, &attr, lacking[i]), EOPNOTSUPP);
}

CASE(a_controlled_qkey_takes_a_privilege) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_UD);
  OK(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, (struct __user_cap_data_struct[2]){0}));
  EQUAL(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qkey = 0x80010000}, IBV_QP_QKEY), EPERM);
  OK(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qkey = 0x7fffffff}, IBV_QP_QKEY));
}

// A list fails at one request. Those before it are posted, and those after it are not.
static void fail_second_send(struct end *a, struct end *b, struct ibv_send_wr second, int error) {
  struct ibv_send_wr third = {.wr_id = 3, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}, first = third, *bad = NULL;
  first.wr_id = 1;
  first.next = &second;
  second.next = &third;
  post_recv(b, 0, 0);
  EQUAL(ibv_post_send(a->qp, &first, &bad), error);
  CHECK(bad == &second);
  EQUAL(expect(a, IBV_WC_SEND).wr_id, 1);
  expect(b, IBV_WC_RECV);
}

CASE(bad_wr_names_the_send) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_sge sges[64] = {{(uintptr_t)a.memory, 2000, a.mr->lkey}};
  fail_second_send(&a, &b, (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW}, EINVAL);
  fail_second_send(&a, &b, (struct ibv_send_wr){.opcode = 99}, EINVAL);
  fail_second_send(&a, &b, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_IP_CSUM}, EINVAL);
  fail_second_send(&a, &b, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = sges, .num_sge = 64}, EINVAL);
  fail_second_send(&a, &b, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = sges, .num_sge = -1}, EINVAL);
  fail_second_send(
      &a, &b, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = sges, .num_sge = 1, .send_flags = IBV_SEND_INLINE},
      ENOMEM);
  // Inline data is copied, but its list has the QP's limit too.
  fail_second_send(
      &a, &b, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .sg_list = sges + 1, .num_sge = 7, .send_flags = IBV_SEND_INLINE},
      EINVAL);
}

CASE(full_queues_give_enomem) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_init_attr init = qp_attributes(&a, IBV_QPT_RC);
  CHECK(a.qp = ibv_create_qp(a.pd, &init));
  struct ibv_recv_wr recvs[8 * DEPTH] = {0}, *bad_recv = NULL;
  struct ibv_send_wr sends[8 * DEPTH] = {0}, *bad_send = NULL;
  for (int i = 1; i < 8 * DEPTH; i++) {
    recvs[i - 1].next = &recvs[i];
    sends[i - 1].next = &sends[i];
  }
  EQUAL(ibv_post_recv(a.qp, recvs, &bad_recv), EINVAL);  // in RESET
  EQUAL(ibv_post_send(a.qp, sends, &bad_send), EINVAL);
  CHECK(bad_recv == recvs && bad_send == sends);

  connect_ends(&a, &b, IBV_QPT_RC);
  EQUAL(ibv_post_recv(a.qp, recvs, &bad_recv), ENOMEM);
  EQUAL(bad_recv - recvs, init.cap.max_recv_wr);
  EQUAL(ibv_post_send(a.qp, sends, &bad_send), ENOMEM);
  EQUAL(bad_send - sends, init.cap.max_send_wr);
}

CASE(other_verbs_are_not_supported) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_UD);
  struct ibv_ece ece = {0};
  EQUAL(ibv_attach_mcast(a.qp, &a.peer.gid, 0), EOPNOTSUPP);
  EQUAL(ibv_detach_mcast(a.qp, &a.peer.gid, 0), EOPNOTSUPP);
  EQUAL(ibv_set_ece(a.qp, &ece), EOPNOTSUPP);
  EQUAL(ibv_query_ece(a.qp, &ece), EOPNOTSUPP);
  EQUAL(ibv_modify_cq(a.cq, &(struct ibv_modify_cq_attr){0}), EOPNOTSUPP);
  EQUAL(ibv_advise_mr(a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, NULL, 0), EOPNOTSUPP);
  FAILS(ibv_reg_dmabuf_mr(a.pd, 0, 8, 0, -1, 0), NULL, EOPNOTSUPP);
  FAILS(ibv_alloc_null_mr(a.pd), NULL, EOPNOTSUPP);
  FAILS(ibv_alloc_dm(a.context, &(struct ibv_alloc_dm_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_open_xrcd(a.context, &(struct ibv_xrcd_init_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_open_qp(a.context, &(struct ibv_qp_open_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_create_wq(a.context, &(struct ibv_wq_init_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_create_flow(a.qp, &(struct ibv_flow_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_create_counters(a.context, &(struct ibv_counters_init_attr){0}), NULL, EOPNOTSUPP);
  FAILS(ibv_import_dm(a.context, 0), NULL, EOPNOTSUPP);
  FAILS(ibv_qp_to_qp_ex(a.qp), NULL, EOPNOTSUPP);
}
