// Completion channels and asynchronous events.

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "check.h"

enum { LONG_MS = 30000, SHORT_MS = 20 };

static void send_one(struct end *from, struct end *to, unsigned flags) {
  post_recv(to, 0, 8);
  post_send(from, IBV_WR_SEND, 8, flags);
  expect(from, IBV_WC_SEND);
  expect(to, IBV_WC_RECV);
}

static void take_cq_event(struct end *end) {
  struct ibv_cq *cq;
  void *cq_context;
  OK(ibv_get_cq_event(end->channel, &cq, &cq_context));
  CHECK(cq == end->cq && cq_context == end->memory);
}

CASE(a_channel_is_readable_while_it_holds_an_event) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(ibv_req_notify_cq(b.cq, 0));
  CHECK(!readable(b.channel->fd, SHORT_MS));
  send_one(&a, &b, 0);
  CHECK(readable(b.channel->fd, LONG_MS));
  take_cq_event(&b);
  send_one(&a, &b, 0);  // arming is one-shot
  CHECK(!readable(b.channel->fd, SHORT_MS));

  OK(ibv_req_notify_cq(b.cq, 1));
  send_one(&a, &b, 0);
  CHECK(!readable(b.channel->fd, SHORT_MS));
  send_one(&a, &b, IBV_SEND_SOLICITED);
  take_cq_event(&b);
  CHECK(!readable(a.channel->fd, 0));
}

static void ignore(int) {}

CASE(a_wait_for_an_event_acts_like_a_read) {
  struct end end = open_end();
  struct ibv_cq *cq;
  void *cq_context;
  struct ibv_async_event event;
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
  FAILS(ibv_get_cq_event(end.channel, &cq, &cq_context), -1, EINTR);

  OK(fcntl(end.channel->fd, F_SETFL, O_NONBLOCK));
  OK(fcntl(end.context->async_fd, F_SETFL, O_NONBLOCK));
  FAILS(ibv_get_cq_event(end.channel, &cq, &cq_context), -1, EAGAIN);
  FAILS(ibv_get_async_event(end.context, &event), -1, EAGAIN);
}

static _Atomic bool acknowledged;

static void *acknowledge_late(void *cq) {
  usleep(1000 * SHORT_MS);
  acknowledged = true;
  ibv_ack_cq_events(cq, 1);
  return NULL;
}

CASE(destroying_waits_for_fetched_events_and_drops_the_rest) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(ibv_req_notify_cq(b.cq, 0));
  send_one(&a, &b, 0);
  take_cq_event(&b);
  OK(ibv_req_notify_cq(b.cq, 0));
  send_one(&a, &b, 0);
  CHECK(readable(b.channel->fd, LONG_MS));

  OK(ibv_destroy_qp(b.qp));
  pthread_t thread;
  OK(pthread_create(&thread, NULL, acknowledge_late, b.cq));
  OK(ibv_destroy_cq(b.cq));
  CHECK(acknowledged);
  CHECK(!readable(b.channel->fd, 0));
  OK(pthread_join(thread, NULL));
}

CASE(an_error_is_an_event_of_its_own_context) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  a.peer.rkey ^= 1u << 31;
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  EQUAL(next_wc(&a).status, IBV_WC_REM_ACCESS_ERR);
  CHECK(take_async_event(&b, IBV_EVENT_QP_ACCESS_ERR).element.qp == b.qp);
  CHECK(!readable(a.context->async_fd, 0) && !readable(b.context->async_fd, 0));

  struct ibv_qp_attr attr;
  OK(ibv_query_qp(b.qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
  EQUAL(attr.qp_state, IBV_QPS_ERR);
  OK(ibv_destroy_qp(b.qp));
}

CASE(a_shared_queue_reports_its_limit) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_init_attr init = qp_attributes(&b, IBV_QPT_RC);
  CHECK(init.srq = ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
  CHECK(b.qp = ibv_create_qp(b.pd, &init));
  connect_ends(&a, &b, IBV_QPT_RC);
  post_recv(&b, 0, 8);
  struct ibv_srq_attr attr = {.srq_limit = 2};
  post_recv(&b, 0, 8);
  OK(ibv_modify_srq(init.srq, &attr, IBV_SRQ_LIMIT));
  OK(ibv_query_srq(init.srq, &attr));
  CHECK(attr.srq_limit == 2 && attr.max_wr >= DEPTH && attr.max_sge >= 1);

  post_send(&a, IBV_WR_SEND, 8, 0);
  CHECK(take_async_event(&b, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == init.srq);
  move_qp(&b, IBV_QPS_ERR);
  CHECK(take_async_event(&b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == b.qp);
  OK(ibv_destroy_qp(b.qp));
  OK(ibv_destroy_srq(init.srq));
}

CASE(draining_is_reported_only_on_request) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  move_qp(&b, IBV_QPS_SQD);
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
  OK(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
  CHECK(take_async_event(&a, IBV_EVENT_SQ_DRAINED).element.qp == a.qp);
  CHECK(!readable(b.context->async_fd, 0));
}

CASE(an_overrun_is_reported) {
  struct end a = open_end(), b = open_end();
  CHECK(a.cq = ibv_create_cq(a.context, 1, NULL, NULL, 0));
  connect_ends(&a, &b, IBV_QPT_UC);
  for (int i = 0; i <= a.cq->cqe; i++) post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  CHECK(take_async_event(&a, IBV_EVENT_CQ_ERR).element.cq == a.cq);
}
