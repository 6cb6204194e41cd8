// hcasimdv.h. The cases that fork put frames on the link, and the Go test reads those.

#include <arpa/inet.h>
#include <infiniband/hcasimdv.h>
#include <signal.h>
#include <sys/time.h>

#include "check.h"

enum { VALUE = 0x11223344, FOREVER = -1, BRIEFLY = 30 };

static uint32_t target_flags;

static struct ibv_qp *direct_qp(struct end *end, enum ibv_qp_type type) {
  struct ibv_qp_init_attr_ex init = {
      .send_cq = end->cq,
      .recv_cq = end->cq,
      .cap = {DEPTH, DEPTH, 2, 2, INLINE},
      .qp_type = type,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = end->pd,
      .send_ops_flags = IBV_QP_EX_WITH_SEND,
  };
  return hcasimdv_create_qp(end->context, &init, &(struct hcasimdv_qp_init_attr){.target_flags = target_flags});
}

static void with_direct_qp(struct end *end) { CHECK(end->qp = direct_qp(end, IBV_QPT_RC)); }

static struct hcasimdv_send_attr query_send(struct end *end, enum ibv_wr_opcode opcode) {
  struct hcasimdv_send_attr attr;
  OK(hcasimdv_query_send(end->qp, opcode, 0, &attr));
  return attr;
}

// The Go test runs this on both builds.
CASE(the_device_and_a_request_state_their_limits) {
  struct end end = open_end();
  struct hcasimdv_device_attr device;
  CHECK(hcasimdv_is_supported(end.context->device));
  OK(hcasimdv_query_device(end.context, &device));
  EQUAL(device.caps, HCASIMDV_CAP_FLUSH | (getenv("BUILT_WITHOUT_IMMEDIATE") ? 0 : HCASIMDV_CAP_IMMEDIATE));
  CHECK(device.max_inline_rc == 992 && device.max_inline_uc == 992 && device.max_inline_ud == 992);
  uint32_t limit;
  EQUAL(hcasimdv_inline_limit(end.context, &(struct ibv_qp_cap){.max_inline_data = 993}, &limit), EINVAL);
  OK(hcasimdv_inline_limit(end.context, &(struct ibv_qp_cap){.max_send_sge = 7}, &limit));
  EQUAL(limit, 224);

  with_direct_qp(&end);
  EQUAL(query_send(&end, IBV_WR_RDMA_WRITE).max_inline, 96);
  EQUAL(query_send(&end, IBV_WR_RDMA_READ).max_inline, 0);
  struct hcasimdv_send_attr attr;
  EQUAL(hcasimdv_query_send(end.qp, IBV_WR_SEND_WITH_IMM, 0, &attr), device.caps & HCASIMDV_CAP_IMMEDIATE ? 0 : EOPNOTSUPP);
  CHECK(end.qp = direct_qp(&end, IBV_QPT_UD));
  EQUAL(hcasimdv_query_send(end.qp, IBV_WR_RDMA_WRITE, 0, &attr), EINVAL);
  EQUAL(hcasimdv_query_send(end.qp, IBV_WR_SEND, HCASIMDV_SEND_DELIVERY_COMPLETE, &attr), EINVAL);
}

CASE(direct_verbs_refuse_what_they_cannot_do) {
  struct ibv_device foreign = {.name = "hcasim0", .dev_path = "/sys/class/infiniband_verbs/uverbs0"};
  struct ibv_context context = {.device = &foreign};
  CHECK(!hcasimdv_is_supported(&foreign));
  EQUAL(hcasimdv_query_device(&context, &(struct hcasimdv_device_attr){0}), EOPNOTSUPP);
  FAILS(hcasimdv_create_qp(&context, NULL, NULL), NULL, EOPNOTSUPP);

  struct end a = open_end(), ordinary = open_end();
  with_direct_qp(&a);
  connect_ends(&a, &ordinary, IBV_QPT_RC);
  struct ibv_send_wr *bad, wr = {.send_flags = HCASIMDV_SEND_DELIVERY_COMPLETE};
  EQUAL(ibv_post_send(ordinary.qp, &wr, &bad), EINVAL);
  wr.send_flags |= HCASIMDV_SEND_INJECT_COMPLETE;
  EQUAL(ibv_post_send(a.qp, &wr, &bad), EINVAL);
  EQUAL(ibv_post_send(ordinary.qp, &(struct ibv_send_wr){.opcode = HCASIMDV_WR_WRITE_THEN_SEND}, &bad), EINVAL);
  EQUAL(hcasimdv_read_count(a.qp, HCASIMDV_COUNT_REMOTE_WRITES, &(uint64_t){0}), EINVAL);
  FAILS(hcasimdv_create_sender(a.qp, 0), NULL, EINVAL);  // its CQ serves both queues

  target_flags = HCASIMDV_TARGET_COUNT_READS;
  FAILS(direct_qp(&a, IBV_QPT_UD), NULL, EINVAL);
  target_flags <<= 1;
  FAILS(direct_qp(&a, IBV_QPT_RC), NULL, EOPNOTSUPP);
}

CASE(a_delivery_completion_follows_the_data) {
  pid_t child;
  struct end end = fork_connected_with(&child, with_direct_qp);
  if (child) {
    memset(end.memory, 7, 3000);
    post_send(&end, IBV_WR_RDMA_WRITE, 8, 0);
    post_send(&end, IBV_WR_RDMA_WRITE, 3000, HCASIMDV_SEND_DELIVERY_COMPLETE);
    expect(&end, IBV_WC_RDMA_WRITE);
    expect(&end, IBV_WC_RDMA_WRITE);
  }
  meet(&end);
  for (int i = 0; i < 3000; i++) EQUAL(end.memory[i], 7);
  part(&end, child);
}

CASE(an_inject_completion_does_not_wait_for_the_peer) {
  pid_t child;
  struct end end = fork_connected_with(&child, with_direct_qp);
  if (child) {
    strcpy((char *)end.memory, "early");
    post_send(&end, IBV_WR_SEND, 6, IBV_SEND_INLINE | HCASIMDV_SEND_INJECT_COMPLETE);
    expect(&end, IBV_WC_SEND);
    EQUAL(hcasimdv_wait_send_room(end.qp, DEPTH, BRIEFLY), ETIMEDOUT);
    EQUAL(query_send(&end, IBV_WR_SEND).free_slots, DEPTH - 1);
    meet(&end);
    OK(hcasimdv_wait_send_room(end.qp, DEPTH, FOREVER));
    EQUAL(hcasimdv_wait_send_room(end.qp, DEPTH + 1, FOREVER), ENOMEM);
  } else {
    meet(&end);
    post_recv(&end, 0, 6);
    expect(&end, IBV_WC_RECV);
    OK(strcmp((char *)end.memory, "early"));
  }
  part(&end, child);
}

CASE(a_failure_after_an_inject_completion_names_its_request) {
  struct end a = open_end(), b = open_end();
  with_direct_qp(&a);
  connect_ends(&a, &b, IBV_QPT_RC);
  struct ibv_send_wr *bad, wr = {
      .wr_id = 9,
      .sg_list = &(struct ibv_sge){(uintptr_t)a.memory, 8, 0},
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_WRITE,
      .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE | HCASIMDV_SEND_INJECT_COMPLETE};
  OK(ibv_post_send(a.qp, &wr, &bad));
  expect(&a, IBV_WC_RDMA_WRITE);

  struct ibv_async_event event;
  struct hcasimdv_inject_failure failure;
  OK(ibv_get_async_event(a.context, &event));
  CHECK(event.event_type == IBV_EVENT_QP_FATAL && event.element.qp == a.qp);
  OK(hcasimdv_query_inject_failure(a.qp, &failure));
  CHECK(failure.wr_id == 9 && failure.status == IBV_WC_REM_ACCESS_ERR);
  move_qp(&a, IBV_QPS_RESET);
  EQUAL(hcasimdv_query_inject_failure(a.qp, &failure), ENOENT);
}

static void with_fusing_qp(struct end *end) {
  with_direct_qp(end);
  end->rtr_mask = HCASIMDV_QP_FUSE;
}

static void write_then_send(bool fused) {
  pid_t child;
  struct end end = fork_connected_with(&child, fused ? with_fusing_qp : with_direct_qp);
  if (!child) post_recv(&end, 0, 4);
  meet(&end);
  if (child) {
    EQUAL(query_send(&end, HCASIMDV_WR_WRITE_THEN_SEND).slots, fused ? 1 : 2);
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end.qp);
    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    hcasimdv_wr_write_then_send(qp, end.peer.rkey, end.peer.address + 100, htonl(VALUE));
    ibv_wr_set_inline_data(qp, "payload", 8);
    OK(ibv_wr_complete(qp));
    expect(&end, IBV_WC_RDMA_WRITE);
  } else {
    struct ibv_wc wc = expect(&end, fused ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
    struct hcasimdv_notice notice;
    OK(hcasimdv_wc_notice(end.context, &wc, end.memory, 4, &notice));
    CHECK(ntohl(notice.value) == VALUE && notice.immediate == fused);
    OK(strcmp((char *)end.memory + 100, "payload"));
    wc.opcode = IBV_WC_SEND;
    EQUAL(hcasimdv_wc_notice(end.context, &wc, end.memory, 4, &notice), EINVAL);
  }
  part(&end, child);
}

CASE(a_write_then_send_is_two_messages) { write_then_send(false); }
CASE(a_fused_write_then_send_is_one) { write_then_send(true); }

CASE(a_target_is_told_without_receives) {
  target_flags = HCASIMDV_TARGET_IMM_WITHOUT_RECV | HCASIMDV_TARGET_NOTIFY_WRITES | HCASIMDV_TARGET_NOTIFY_READS |
                 HCASIMDV_TARGET_COUNT_WRITES | HCASIMDV_TARGET_COUNT_READS;
  const struct { enum ibv_wr_opcode request; uint32_t length; enum ibv_wc_opcode sent, told; } steps[] = {
      {IBV_WR_RDMA_WRITE_WITH_IMM, 10, IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM},
      {IBV_WR_RDMA_WRITE, 20, IBV_WC_RDMA_WRITE, HCASIMDV_WC_REMOTE_WRITE},
      {IBV_WR_RDMA_WRITE, 30, IBV_WC_RDMA_WRITE, HCASIMDV_WC_REMOTE_WRITE},
      {IBV_WR_RDMA_READ, 40, IBV_WC_RDMA_READ, HCASIMDV_WC_REMOTE_READ},
      {IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_WC_FETCH_ADD, HCASIMDV_WC_REMOTE_ATOMIC},
  };
  pid_t child;
  struct end end = fork_connected_with(&child, with_direct_qp);
  for (size_t i = 0; i < sizeof steps / sizeof *steps; i++, meet(&end)) {
    if (child) {
      post_send(&end, steps[i].request, steps[i].length, 0);
      expect(&end, steps[i].sent);
      continue;
    }
    const struct ibv_wc wc = expect(&end, steps[i].told);
    EQUAL(wc.byte_len, steps[i].length);
    EQUAL(wc.wc_flags, HCASIMDV_WC_NO_RECV | (i == 0 ? IBV_WC_WITH_IMM : 0));
  }
  if (!child) {
    uint64_t count;
    OK(hcasimdv_wait_count(end.qp, HCASIMDV_COUNT_REMOTE_READS, 2, FOREVER, &count));
    EQUAL(count, 2);
    OK(hcasimdv_wait_count(end.qp, HCASIMDV_COUNT_REMOTE_WRITES, 3, FOREVER, NULL));
    OK(hcasimdv_read_count(end.qp, HCASIMDV_COUNT_REMOTE_WRITES, &count));
    EQUAL(count, 3);
    EQUAL(hcasimdv_wait_count(end.qp, HCASIMDV_COUNT_REMOTE_WRITES, 4, BRIEFLY, &count), ETIMEDOUT);
  }
  part(&end, child);
}

static void leave(int) { _exit(0); }

CASE(a_signal_reaches_a_program_that_waits_for_a_count) {
  struct end end = open_end();
  target_flags = HCASIMDV_TARGET_COUNT_WRITES;
  with_direct_qp(&end);
  signal(SIGALRM, leave);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000 * BRIEFLY}, NULL));
  hcasimdv_wait_count(end.qp, HCASIMDV_COUNT_REMOTE_WRITES, 1, FOREVER, NULL);
  CHECK(!"the wait has ended");
}

static void with_two_cqs(struct end *end) {
  struct ibv_qp_init_attr init = qp_attributes(end, IBV_QPT_RC);
  init.send_cq = ibv_create_cq(end->context, DEPTH, NULL, NULL, 0);
  CHECK(end->qp = ibv_create_qp(end->pd, &init));
}

// A write goes through the sender's buffer in pieces, and a send of the same size stays one message.
CASE(a_sender_takes_unregistered_memory) {
  enum { BUFFER = 4096, LENGTH = 5000 };
  uint8_t data[LENGTH];
  for (int i = 0; i < LENGTH; i++) data[i] = (uint8_t)(i % 251);
  pid_t child;
  struct end end = fork_connected_with(&child, with_two_cqs);
  if (!child) post_recv(&end, 0, LENGTH);
  meet(&end);
  if (child) {
    struct hcasimdv_sender *sender = hcasimdv_create_sender(end.qp, BUFFER);
    struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {end.peer.address + LENGTH, end.peer.rkey}};
    OK(hcasimdv_sender_post(sender, &wr, data, LENGTH, FOREVER));
    OK(hcasimdv_sender_post(sender, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}, data, LENGTH, FOREVER));
    OK(hcasimdv_sender_flush(sender, FOREVER));
    meet(&end);
    wr.wr.rdma.rkey ^= 1u << 31;
    OK(hcasimdv_sender_post(sender, &wr, data, 1, FOREVER));
    EQUAL(hcasimdv_sender_flush(sender, FOREVER), EIO);
    EQUAL(ibv_destroy_qp(end.qp), EBUSY);
    OK(hcasimdv_destroy_sender(sender));
    OK(ibv_destroy_qp(end.qp));
  } else {
    EQUAL(expect(&end, IBV_WC_RECV).byte_len, LENGTH);
    CHECK(!memcmp(end.memory, data, LENGTH) && !memcmp(end.memory + LENGTH, data, LENGTH));
    meet(&end);
  }
  part(&end, child);
}
