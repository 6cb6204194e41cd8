// What the verbs carry: attributes, flags, addresses and data.

#include <arpa/inet.h>

#include "check.h"

static struct ibv_qp_attr query_qp(struct end *end) {
  struct ibv_qp_attr attr;
  OK(ibv_query_qp(end->qp, &attr, ~0, &(struct ibv_qp_init_attr){0}));
  return attr;
}

CASE(a_query_returns_what_was_set) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_qp_attr attr;
  struct ibv_qp_init_attr init;
  OK(ibv_query_qp(a.qp, &attr, ~0, &init));
  CHECK(attr.qp_state == IBV_QPS_RTS && attr.path_mtu == IBV_MTU_1024 && attr.dest_qp_num == b.qp->qp_num);
  CHECK(attr.rq_psn == 77 && attr.sq_psn == 77 && attr.max_rd_atomic == 2 && attr.max_dest_rd_atomic == 3);
  CHECK(attr.timeout == 12 && attr.min_rnr_timer == 12 && attr.retry_cnt == 6 && attr.rnr_retry == 7);
  CHECK((attr.qp_access_flags & REMOTE) == REMOTE && attr.port_num == 1);
  CHECK(attr.ah_attr.is_global && attr.ah_attr.grh.hop_limit == 9 && attr.ah_attr.grh.traffic_class == 32);
  OK(memcmp(&attr.ah_attr.grh.dgid, &a.peer.gid, sizeof a.peer.gid));
  CHECK(init.send_cq == a.cq && init.cap.max_send_wr >= DEPTH && init.cap.max_inline_data >= INLINE && !init.sq_sig_all);
}

static long adapter_clock(struct end *end) {
  struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  OK(ibv_query_rt_values_ex(end->context, &values));
  return values.raw_clock.tv_nsec;
}

CASE(a_rate_limit_slows_a_qp_until_it_is_reset) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_device_attr_ex device;
  OK(ibv_query_device_ex(a.context, NULL, &device));
  CHECK(ibv_is_qpt_supported(device.packet_pacing_caps.supported_qpts, IBV_QPT_RC));
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .rate_limit = 5000};
  EQUAL(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_RATE_LIMIT), EINVAL);
  OK(ibv_modify_qp(a.qp, &attr, IBV_QP_RATE_LIMIT));
  struct ibv_qp_rate_limit_attr limit = {.rate_limit = device.packet_pacing_caps.qp_rate_limit_min - 1};
  EQUAL(ibv_modify_qp_rate_limit(a.qp, &limit), EINVAL);
  CHECK(query_qp(&a).rate_limit == 5000 && query_qp(&a).qp_state == IBV_QPS_RTS);

  // At 1 Mb/s, each packet but the last takes 8.8 ms.
  limit.rate_limit = 1000;
  OK(ibv_modify_qp_rate_limit(a.qp, &limit));
  long began = adapter_clock(&a);
  post_send(&a, IBV_WR_RDMA_WRITE, 11 * 1024, 0);
  expect(&a, IBV_WC_RDMA_WRITE);
  CHECK(adapter_clock(&a) - began > 88000000);
  move_qp(&a, IBV_QPS_RESET);
  EQUAL(query_qp(&a).rate_limit, 0);
}

CASE(a_query_returns_the_present_psns) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_attr attr;
  for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++) {
    a.qp = b.qp = NULL;
    connect_ends(&a, &b, type);
    post_recv(&b, 0, 0);
    for (int i = 1; i <= 3; i++) {
      post_send(&a, i < 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM, 8, 0);
      expect(&a, IBV_WC_RDMA_WRITE);
    }
    expect(&b, IBV_WC_RECV_RDMA_WITH_IMM);
    attr = query_qp(&a);
    CHECK(attr.sq_psn == 80 && attr.rq_psn == 77);
    attr = query_qp(&b);
    CHECK(attr.sq_psn == 77 && attr.rq_psn == 80);
  }
  move_qp(&a, IBV_QPS_RESET);
  attr = query_qp(&a);
  CHECK(attr.sq_psn == 0 && attr.rq_psn == 0 && !attr.ah_attr.is_global);
}

CASE(a_query_returns_what_means_nothing_to_the_adapter) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1, .path_mig_state = IBV_MIG_REARM};
  OK(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
  EQUAL(query_qp(&a).en_sqd_async_notify, 1);
  attr.ah_attr = (struct ibv_ah_attr){
      .grh = {.dgid = a.peer.gid, .flow_label = 0x12345}, .dlid = 7, .sl = 3, .static_rate = IBV_RATE_10_GBPS, .is_global = 1, .port_num = 1};
  OK(ibv_modify_qp(a.qp, &attr, IBV_QP_AV | IBV_QP_PATH_MIG_STATE));
  attr = query_qp(&a);
  CHECK(attr.ah_attr.grh.flow_label == 0x12345 && attr.ah_attr.grh.hop_limit == 0 && attr.path_mig_state == IBV_MIG_REARM);
  CHECK(attr.ah_attr.dlid == 7 && attr.ah_attr.sl == 3 && attr.ah_attr.static_rate == IBV_RATE_10_GBPS);
  attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND;
  OK(ibv_modify_qp(a.qp, &attr, IBV_QP_ACCESS_FLAGS));
  EQUAL(query_qp(&a).qp_access_flags, attr.qp_access_flags);
  move_qp(&a, IBV_QPS_RESET);
  EQUAL(query_qp(&a).qp_access_flags, 0);
}

// ROCm/rocm-systems#11174. The QP fails as responder, and must still learn why as requester.
CASE(a_qp_connected_to_itself_hears_its_own_refusal) {
  struct end a = open_end();
  struct ibv_qp_init_attr init = qp_attributes(&a, IBV_QPT_RC);
  CHECK(a.qp = ibv_create_qp(a.pd, &init));
  a.peer = card_of(&a);
  a.peer.address += 64;
  a.memory[0] = 1;
  for (int allowed = 0; allowed < 2; allowed++) {
    for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++) move_qp(&a, state);
    if (!allowed) OK(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_access_flags = IBV_ACCESS_REMOTE_READ}, IBV_QP_ACCESS_FLAGS));
    post_send(&a, IBV_WR_RDMA_WRITE, 4, 0);
    EQUAL(next_wc(&a).status, allowed ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR);
    EQUAL(query_qp(&a).qp_state, allowed ? IBV_QPS_RTS : IBV_QPS_ERR);
    if (!allowed) EQUAL(a.memory[64], 0);
  }
  a.memory[0] = 0;
  post_send(&a, IBV_WR_RDMA_READ, 4, 0);
  expect(&a, IBV_WC_RDMA_READ);
  EQUAL(a.memory[0], 1);
}

CASE(contexts_share_one_adapter) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  const uint8_t first[16] = {[10] = 0xff, 0xff, 192, 0, 2, 1};
  OK(memcmp(a.peer.gid.raw, first, sizeof first));
  OK(memcmp(b.peer.gid.raw, first, sizeof first));
  struct ibv_gid_entry entries[4];
  EQUAL(ibv_query_gid_table(a.context, entries, 4, 0), 2);
  CHECK(!memcmp(entries[0].gid.raw, first, sizeof first) && entries[0].gid_type == IBV_GID_TYPE_ROCE_V2);

  // Closing one context ends its objects, and no others.
  OK(ibv_close_device(b.context));
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  EQUAL(next_wc(&a).status, IBV_WC_RETRY_EXC_ERR);
}

CASE(inline_data_needs_no_region) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  char head[] = "in", tail[] = "line";
  struct ibv_sge sges[] = {{(uintptr_t)head, 2, 0}, {(uintptr_t)tail, 5, 0}};
  struct ibv_send_wr *bad, wr = {
      .sg_list = sges, .num_sge = 2, .opcode = IBV_WR_SEND_WITH_IMM, .send_flags = IBV_SEND_INLINE, .imm_data = htonl(0x01020304)};
  OK(ibv_post_send(a.qp, &wr, &bad));
  explicit_bzero(tail, sizeof tail);
  post_recv(&b, 5, 100);

  struct ibv_wc wc = expect(&b, IBV_WC_RECV);
  CHECK(wc.wr_id == 5 && wc.byte_len == 7 && wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == htonl(0x01020304));
  OK(strcmp((char *)b.memory, "inline"));
  EQUAL(ibv_poll_cq(a.cq, 1, &wc), 0);  // it was not signaled
}

CASE(a_region_can_have_any_address) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  strcpy((char *)b.memory + 4099, "iova");
  struct ibv_mr *regions[] = {
      ibv_reg_mr_iova(b.pd, b.memory + 4096, 100, 0x7000, IBV_ACCESS_REMOTE_READ),
      ibv_reg_mr(b.pd, b.memory + 4096, 100, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_RELAXED_ORDERING),
  };
  for (int i = 0; i < 2; i++) {
    CHECK(regions[i]);
    a.peer.rkey = regions[i]->rkey;
    a.peer.address = i ? 3 : 0x7003;
    a.memory[0] = 0;
    post_send(&a, IBV_WR_RDMA_READ, 5, 0);
    EQUAL(expect(&a, IBV_WC_RDMA_READ).byte_len, 5);
    OK(strcmp((char *)a.memory, "iova"));
  }
}

// The Go test runs this on both builds.
CASE(an_immediate_is_carried_or_refused) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  post_recv(&b, 0, 0);
  struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = 7};
  if (getenv("BUILT_WITHOUT_IMMEDIATE")) {
    EQUAL(ibv_post_send(a.qp, &wr, &bad), EOPNOTSUPP);
    return;
  }
  OK(ibv_post_send(a.qp, &wr, &bad));
  EQUAL(expect(&b, IBV_WC_RECV_RDMA_WITH_IMM).imm_data, 7);
}

static void send_datagram(struct end *from, struct ibv_ah *ah, uint32_t qpn) {
  struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND, .wr.ud = {ah, qpn, QKEY}};
  EQUAL(ibv_post_send(from->qp, &wr, &bad), ah ? 0 : EINVAL);
}

CASE(a_datagram_can_be_answered) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_UD);
  struct ibv_ah_attr address = address_of(a.peer.gid);
  post_recv(&a, 0, GRH);
  post_recv(&b, 0, GRH);
  send_datagram(&a, NULL, a.peer.qpn);
  send_datagram(&a, ibv_create_ah(a.pd, &address), a.peer.qpn);

  struct ibv_wc wc = expect(&b, IBV_WC_RECV);
  CHECK(wc.byte_len == GRH && wc.wc_flags == IBV_WC_GRH && wc.src_qp == a.qp->qp_num);
  EQUAL(wc.sl, 2);  // IPv4, to UCX
  send_datagram(&b, ibv_create_ah_from_wc(b.pd, &wc, (struct ibv_grh *)b.memory, 1), wc.src_qp);
  EQUAL(expect(&a, IBV_WC_RECV).src_qp, b.qp->qp_num);
  b.memory[GRH - 1]++;  // the datagram was for another address
  FAILS(ibv_create_ah_from_wc(b.pd, &wc, (struct ibv_grh *)b.memory, 1), NULL, EINVAL);
}

static struct ibv_qp_ex *extended_qp(struct end *end) {
  struct ibv_qp_init_attr_ex init = {
      .send_cq = end->cq,
      .recv_cq = end->cq,
      .cap = {DEPTH, DEPTH, 2, 2, INLINE},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = end->pd,
      .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_TSO,
  };
  FAILS(ibv_create_qp_ex(end->context, &init), NULL, EOPNOTSUPP);
  init.send_ops_flags &= ~(uint64_t)IBV_QP_EX_WITH_TSO;
  CHECK(end->qp = ibv_create_qp_ex(end->context, &init));
  return ibv_qp_to_qp_ex(end->qp);
}

static void start_additions(struct end *end, struct ibv_qp_ex *qp, int count) {
  ibv_wr_start(qp);
  for (int i = 0; i < count; i++) {
    qp->wr_id = (uint64_t)i;
    qp->wr_flags = i == count - 1 ? IBV_SEND_SIGNALED : 0;
    ibv_wr_atomic_fetch_add(qp, end->peer.rkey, end->peer.address, 1);
    ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->memory, 8);
  }
}

CASE(a_batch_is_posted_whole_or_not_at_all) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_ex *qp = extended_qp(&a);
  connect_ends(&a, &b, IBV_QPT_RC);
  start_additions(&a, qp, 8 * DEPTH);
  EQUAL(ibv_wr_complete(qp), ENOMEM);
  start_additions(&a, qp, 2);
  ibv_wr_abort(qp);
  start_additions(&a, qp, 2);
  ibv_wr_set_xrc_srqn(qp, 0);
  EQUAL(ibv_wr_complete(qp), EOPNOTSUPP);

  start_additions(&a, qp, 3);
  OK(ibv_wr_complete(qp));
  EQUAL(expect(&a, IBV_WC_FETCH_ADD).wr_id, 2);
  EQUAL(*(uint64_t *)a.memory, 2);

  char text[] = "copied at once";
  ibv_wr_start(qp);
  ibv_wr_rdma_write(qp, a.peer.rkey, a.peer.address + 8);
  ibv_wr_set_inline_data(qp, text, sizeof text);
  explicit_bzero(text, sizeof text);
  OK(ibv_wr_complete(qp));
  expect(&a, IBV_WC_RDMA_WRITE);
  post_send(&a, IBV_WR_RDMA_READ, 100, 0);
  expect(&a, IBV_WC_RDMA_READ);
  EQUAL(*(uint64_t *)a.memory, 3);
  OK(strcmp((char *)a.memory + 8, "copied at once"));
}

static uint64_t adapter_time(struct end *end) {
  struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  OK(ibv_query_rt_values_ex(end->context, &values));
  return (uint64_t)values.raw_clock.tv_nsec;
}

CASE(an_extended_cq_has_timestamps) {
  struct end a = open_end(), b = open_end();
  struct ibv_cq_init_attr_ex init = {.cqe = DEPTH, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  struct ibv_cq_ex *cq = ibv_create_cq_ex(b.context, &init);
  CHECK(b.cq = ibv_cq_ex_to_cq(cq));
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_poll_cq_attr attr = {0};
  EQUAL(ibv_start_poll(cq, &attr), ENOENT);

  const uint64_t before = adapter_time(&a);
  post_recv(&b, 6, 100);
  post_send(&a, IBV_WR_SEND, 33, 0);
  int error;
  while ((error = ibv_start_poll(cq, &attr)) == ENOENT) {
  }
  OK(error);
  CHECK(cq->wr_id == 6 && cq->status == IBV_WC_SUCCESS && ibv_wc_read_opcode(cq) == IBV_WC_RECV);
  EQUAL(ibv_wc_read_byte_len(cq), 33);
  const uint64_t stamp = ibv_wc_read_completion_ts(cq);
  EQUAL(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
  CHECK(before < stamp && stamp < adapter_time(&a));
}
