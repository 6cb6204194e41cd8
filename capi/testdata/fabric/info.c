// fi_getinfo, and the objects of one process.

#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "side.h"

static struct fi_info *found;

// Asks with the usual hints, after one change to them.
#define ASK(change, ...)                                      \
  ({                                                          \
    struct fi_info *hints = usual_hints();                    \
    change __VA_OPT__(, ) __VA_ARGS__;                        \
    fi_freeinfo(found);                                       \
    found = NULL;                                             \
    int result = fi_getinfo(API, NULL, NULL, 0, hints, &found); \
    fi_freeinfo(hints);                                       \
    result;                                                   \
  })
#define MATCHES(...) OK(ASK(__VA_ARGS__))
#define MISSES(...) EQUAL(ASK(__VA_ARGS__), -FI_ENODATA)

static void log_reasons(void) {
  setenv("FI_LOG_LEVEL", "info", true);
  setenv("FI_LOG_PROV", "hcasim", true);
}

CASE(hints_are_matched) {
  log_reasons();
  MATCHES(hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX);
  EQUAL(found->mode, 0);
  EQUAL(found->domain_attr->cq_data_size, 4);
  EQUAL(found->tx_attr->inject_size, 992);
  CHECK(found->caps & FI_RMA_EVENT && found->caps & FI_FENCE && !found->next);
  MATCHES(hints->mode = FI_RX_CQ_DATA);
  EQUAL(found->mode & found->rx_attr->mode, FI_RX_CQ_DATA);

  const uint64_t secondary = FI_FENCE | FI_LOCAL_COMM | FI_REMOTE_COMM;
  MATCHES(hints->caps = FI_MSG | FI_SEND, hints->domain_attr->mr_mode = 0);
  EQUAL(found->caps, FI_MSG | FI_SEND | secondary);
  EQUAL(found->domain_attr->mr_mode, 0);
  MATCHES(hints->caps = FI_RMA | FI_WRITE);
  EQUAL(found->caps, FI_RMA | FI_WRITE | secondary);
  MATCHES(hints->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT);
  EQUAL(found->domain_attr->mr_mode, FI_MR_PROV_KEY | FI_MR_ALLOCATED);
  MATCHES(hints->tx_attr->inject_size = 992, hints->tx_attr->iov_limit = 32, hints->rx_attr->size = 5000);
  CHECK(found->tx_attr->iov_limit == 32 && found->rx_attr->size == 5000);
  MATCHES(hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE, hints->tx_attr->msg_order = FI_ORDER_SAW | FI_ORDER_RAW);
  EQUAL(found->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
  MATCHES(hints->rx_attr->op_flags = FI_TRANSMIT_COMPLETE);
  MATCHES(hints->tx_attr->caps = FI_RMA | FI_WRITE, hints->rx_attr->caps = FI_MSG);
  EQUAL(found->tx_attr->caps, FI_RMA | FI_WRITE | FI_FENCE);
  EQUAL(found->rx_attr->caps, FI_MSG | FI_RECV);

  MISSES(hints->caps = FI_MSG, hints->tx_attr->caps = FI_RMA);
  MISSES(hints->caps = 0, hints->rx_attr->caps = FI_RMA, hints->domain_attr->mr_mode = 0);
  MISSES(hints->caps |= FI_TAGGED);
  MISSES(hints->caps |= FI_MULTI_RECV);
  MISSES(hints->caps = FI_MSG | FI_RMA_EVENT);
  MISSES(hints->ep_attr->type = FI_EP_DGRAM);
  MISSES(hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT);
  MISSES(hints->tx_attr->inject_size = 993);
  MISSES(hints->tx_attr->op_flags = FI_COMMIT_COMPLETE);
  MISSES(hints->tx_attr->msg_order = FI_ORDER_WAR);
  MISSES(hints->tx_attr->rma_iov_limit = 2);
  MISSES(hints->rx_attr->size = 1 << 20);
  MISSES(hints->domain_attr->cq_data_size = 8);
  MISSES(hints->domain_attr->mr_mode = FI_MR_LOCAL);
  MISSES(hints->domain_attr->name = strdup("mlx5_0"));
  MISSES(hints->addr_format = FI_SOCKADDR_IB);
}

static bool is(const void *address, const char *ip, int port) {
  const struct sockaddr_in *in = address;
  return in && in->sin_family == AF_INET && in->sin_addr.s_addr == inet_addr(ip) && ntohs(in->sin_port) == port;
}

CASE(addresses_are_resolved) {
  log_reasons();
  struct fi_info *hints = usual_hints(), *info;
  setenv("HCASIM_NODE", "b", true);
  OK(fi_getinfo(API, "192.0.2.1", "7471", 0, hints, &info));
  CHECK(is(info->dest_addr, "192.0.2.1", 7471) && is(info->src_addr, "192.0.2.2", 0));
  OK(fi_getinfo(API, NULL, "7471", FI_SOURCE, hints, &info));
  CHECK(!info->dest_addr && is(info->src_addr, "192.0.2.2", 7471));
  OK(fi_getinfo(API, "fi_sockaddr_in://192.0.2.1:9", NULL, 0, hints, &info));
  CHECK(is(info->dest_addr, "192.0.2.1", 9));
  OK(fi_getinfo(API, "fi_sockaddr://:9", NULL, FI_SOURCE, hints, &info));
  CHECK(is(info->src_addr, "192.0.2.2", 9));
  OK(fi_getinfo(API, "fi_sockaddr_in6://:9", NULL, FI_SOURCE, hints, &info));
  EQUAL(info->addr_format, FI_SOCKADDR_IN6);
  OK(fi_getinfo(API, "fi_sockaddr_in6://[2001:db8::1]:9", NULL, 0, hints, &info));
  EQUAL(info->addr_format, FI_SOCKADDR_IN6);
  EQUAL(((struct sockaddr_in6 *)info->src_addr)->sin6_addr.s6_addr[15], 2);
  EQUAL(fi_getinfo(API, "192.0.2.1", NULL, FI_SOURCE, hints, &info), -FI_ENODATA);
  EQUAL(fi_getinfo(API, "192.0.2.200", NULL, FI_SOURCE, hints, &info), -FI_ENODATA);
  EQUAL(fi_getinfo(API, "2001:db8:1::1", NULL, 0, hints, &info), -FI_ENODATA);
}

CASE(without_immediate_data_there_is_no_cq_data) {
  struct side s = connected_sides((struct wishes){.mode = FI_RX_CQ_DATA});
  EQUAL(s.info->domain_attr->cq_data_size, 0);
  MISSES(hints->domain_attr->cq_data_size = 4);
  if (!s.is_target) {
    EQUAL(write_with(&s, 8, FI_REMOTE_CQ_DATA, NULL, 1), -FI_EOPNOTSUPP);
    EQUAL(fi_injectdata(s.ep, "x", 1, 1, 0), -FI_EOPNOTSUPP);
    OK(write_with(&s, 9, 0, NULL, 0));
    expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
  }
  finish(&s);
}

CASE(objects_refuse_what_their_state_forbids) {
  struct side s = open_side((struct wishes){.counted = FI_SEND, .shared = true});
  struct fid_ep *ep;
  OK(fi_endpoint(s.domain, s.info, &ep, NULL));
  EQUAL(fi_recv(ep, NULL, 0, NULL, 0, NULL), -FI_EOPBADSTATE);
  EQUAL(fi_enable(ep), -FI_ENOEQ);
  OK(fi_ep_bind(ep, &s.eq->fid, 0));
  EQUAL(fi_enable(ep), -FI_ENOCQ);
  EQUAL(fi_ep_bind(ep, &s.tx->fid, 0), -FI_EBADFLAGS);
  OK(fi_ep_bind(ep, &s.tx->fid, FI_TRANSMIT));
  EQUAL(fi_ep_bind(ep, &s.rx->fid, FI_TRANSMIT), -FI_EINVAL);
  EQUAL(fi_ep_bind(ep, &s.mr->fid, 0), -FI_EINVAL);
  OK(fi_enable(ep));
  EQUAL(fi_ep_bind(ep, &s.rx->fid, FI_RECV), -FI_EOPBADSTATE);
  EQUAL(fi_recv(ep, NULL, 0, NULL, 0, NULL), -FI_ENOCQ);
  EQUAL(fi_inject(ep, "x", 1, 0), -FI_EOPBADSTATE);
  EQUAL(fi_shutdown(ep, 0), -FI_ENOTCONN);
  EQUAL(fi_accept(ep, NULL, 0), -FI_EOPBADSTATE);
  EQUAL(fi_connect(ep, NULL, NULL, 0), -FI_EINVAL);
  OK(fi_close(&ep->fid));

  struct fid_mr *mr;
  EQUAL(fi_mr_reg(s.domain, ID(4096), 8, FI_SEND, 0, 0, 0, &mr, NULL), -FI_EFAULT);
  s.info->tx_attr->inject_size++;
  EQUAL(fi_endpoint(s.domain, s.info, &ep, NULL), -FI_EINVAL);
  s.info->tx_attr->inject_size--;
  s.info->caps = s.info->rx_attr->caps = FI_MSG;
  OK(fi_endpoint(s.domain, s.info, &ep, NULL));
  OK(fi_ep_bind(ep, &s.counter->fid, FI_RECV | FI_REMOTE_WRITE));
  EQUAL(fi_ep_bind(ep, &s.counter->fid, FI_RECV), -FI_EINVAL);
  OK(fi_close(&ep->fid));

  s.ep = new_endpoint(&s, s.info);
  void *in_use[] = {s.tx, s.rx, s.eq, s.counter, s.shared, s.domain, s.fabric};
  for (size_t i = 0; i < sizeof in_use / sizeof *in_use; i++) EQUAL(fi_close(in_use[i]), -FI_EBUSY);
  close_side(&s);
}

static void *signal_cq(void *cq) {
  usleep(1000 * MOMENT);
  OK(fi_cq_signal(cq));
  return NULL;
}

static void *fail_counter(void *counter) {
  usleep(1000 * MOMENT);
  OK(fi_cntr_adderr(counter, 1));
  return NULL;
}

CASE(waits_end_without_traffic) {
  struct side s = open_side((struct wishes){.counted = FI_SEND});
  pthread_t thread;
  OK(pthread_create(&thread, NULL, signal_cq, s.tx));
  EQUAL(fi_cq_sread(s.tx, s.memory, 1, NULL, -1), -FI_EAGAIN);
  OK(pthread_join(thread, NULL));
  // A thread that was about to block on the descriptor hears of a signal too.
  struct fid *tx = &s.tx->fid;
  OK(fi_cq_signal(s.tx));
  EQUAL(fi_trywait(s.fabric, &tx, 1), -FI_EAGAIN);
  OK(fi_trywait(s.fabric, &tx, 1));

  OK(fi_cntr_set(s.counter, 5));
  OK(fi_cntr_add(s.counter, 2));
  OK(fi_cntr_wait(s.counter, 7, 0));
  EQUAL(fi_cntr_wait(s.counter, 8, MOMENT), -FI_ETIMEDOUT);
  OK(pthread_create(&thread, NULL, fail_counter, s.counter));
  ssize_t result;  // the thread may be first, and its error is then no news
  while ((result = fi_cntr_wait(s.counter, 8, 1000)) == -FI_ETIMEDOUT) {
    OK(pthread_join(thread, NULL));
    OK(pthread_create(&thread, NULL, fail_counter, s.counter));
  }
  EQUAL(result, -FI_EAVAIL);
  OK(pthread_join(thread, NULL));
  OK(fi_cntr_seterr(s.counter, 3));
  CHECK(fi_cntr_read(s.counter) == 7 && fi_cntr_readerr(s.counter) == 3);

  struct fid *eq = &s.eq->fid;
  struct fi_eq_entry written = {.data = 42}, read;
  uint32_t kind;
  OK(fi_trywait(s.fabric, &eq, 1));
  CHECK(!readable(descriptor_of(eq), 0));
  EQUAL(fi_eq_write(s.eq, FI_NOTIFY, &written, sizeof written, 0), sizeof written);
  CHECK(readable(descriptor_of(eq), 0));
  EQUAL(fi_trywait(s.fabric, &eq, 1), -FI_EAGAIN);
  EQUAL(fi_eq_read(s.eq, &kind, &read, sizeof read - 1, 0), -FI_ETOOSMALL);
  EQUAL(fi_eq_read(s.eq, &kind, &read, sizeof read, FI_PEEK), sizeof read);
  EQUAL(fi_eq_sread(s.eq, &kind, &read, sizeof read, -1, 0), sizeof read);
  CHECK(kind == FI_NOTIFY && read.data == 42 && !readable(descriptor_of(eq), 0));
  EQUAL(fi_eq_sread(s.eq, &kind, &read, sizeof read, MOMENT, 0), -FI_EAGAIN);
  close_side(&s);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int) { CHECK(++alarms < PATIENCE / MOMENT); }

CASE(a_handled_signal_ends_a_blocking_read) {
  struct side s = open_side((struct wishes){0});
  const struct timeval moment = {.tv_usec = 1000 * MOMENT};
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL));
  OK(setitimer(ITIMER_REAL, &(struct itimerval){moment, moment}, NULL));
  EQUAL(fi_cq_sread(s.tx, s.memory, 1, NULL, -1), -FI_EAGAIN);
  EQUAL(fi_eq_sread(s.eq, &(uint32_t){0}, s.memory, BYTES, -1, 0), -FI_EAGAIN);
  CHECK(alarms >= 2);

  // One that is ignored does not.
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_IGN}, NULL));
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  EQUAL(fi_cq_sread(s.tx, s.memory, 1, NULL, 10 * MOMENT), -FI_EAGAIN);
  clock_gettime(CLOCK_MONOTONIC, &after);
  CHECK((after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000 >= 9 * MOMENT);
  close_side(&s);
}

CASE(a_lost_simulator_ends_every_wait) {
  struct side s = open_side((struct wishes){.counted = FI_RECV});
  s.ep = new_endpoint(&s, s.info);
  const int fd = descriptor_of(&s.tx->fid);
  puts("ready");
  fflush(stdout);
  EQUAL(fi_cq_sread(s.rx, s.memory, 1, NULL, -1), -FI_EIO);
  EQUAL(fi_cntr_wait(s.counter, 1, -1), -FI_EIO);
  CHECK(readable(fd, 0));
  EQUAL(fi_recv(s.ep, s.memory, 8, s.desc, 0, NULL), -FI_EIO);
  close_side(&s);
}

// Nothing that the library does in the background may be needed for the message.
CASE(a_lost_simulator_is_named_before_a_poll_fails) {
  struct side s = open_side((struct wishes){0});
  puts("ready");
  fflush(stdout);
  while (fi_cq_read(s.rx, s.memory, 1) == -FI_EAGAIN) continue;
  _exit(0);
}
