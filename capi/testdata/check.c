#include "check.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

static struct {
  const char *name;
  void (*run)(void);
} cases[128];
static int case_count;

void add_case(const char *name, void (*run)(void)) {
  CHECK(case_count < (int)(sizeof cases / sizeof *cases));
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void failed(const char *file, int line, const char *what, long long got, long long want) {
  fprintf(stderr, "%s:%d: %s is %lld, not %lld (errno: %s)\n", file, line, what, got, want, strerror(errno));
  _exit(1);
}

int main(int argc, char **argv) {
  for (int i = 0; i < case_count; i++) {
    if (argc < 2) {
      puts(cases[i].name);
    } else if (!strcmp(argv[1], cases[i].name)) {
      cases[i].run();
      return 0;
    }
  }
  return argc < 2 ? 0 : 2;
}

struct ibv_context *open_context(void) {
  struct ibv_device **list = ibv_get_device_list(NULL);
  CHECK(list && list[0]);
  struct ibv_context *context = ibv_open_device(list[0]);
  ibv_free_device_list(list);
  return context;
}

struct end open_end(void) {
  struct end end = {.memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
  CHECK(end.context = open_context());
  CHECK(end.pd = ibv_alloc_pd(end.context));
  CHECK(end.channel = ibv_create_comp_channel(end.context));
  CHECK(end.cq = ibv_create_cq(end.context, 4 * DEPTH, end.memory, end.channel, 0));
  CHECK(end.mr = ibv_reg_mr(end.pd, end.memory, BYTES, ALL_ACCESS));
  return end;
}

struct ibv_qp_init_attr qp_attributes(const struct end *end, enum ibv_qp_type type) {
  return (struct ibv_qp_init_attr){
      .send_cq = end->cq, .recv_cq = end->cq, .qp_type = type, .cap = {DEPTH, DEPTH, 2, 2, INLINE}};
}

struct ibv_ah_attr address_of(union ibv_gid gid) {
  return (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh = {.dgid = gid, .hop_limit = 9, .traffic_class = 32}};
}

struct card card_of(const struct end *end) {
  struct card card = {.qpn = end->qp->qp_num, .rkey = end->mr->rkey, .address = (uintptr_t)end->memory};
  OK(ibv_query_gid(end->context, 1, 0, &card.gid));
  return card;
}

void move_qp(struct end *end, enum ibv_qp_state state) {
  struct ibv_qp_attr attr = {
      .qp_state = state,
      .port_num = 1,
      .qkey = QKEY,
      .qp_access_flags = ALL_ACCESS,
      .ah_attr = address_of(end->peer.gid),
      .dest_qp_num = end->peer.qpn,
      .path_mtu = IBV_MTU_1024,
      .rq_psn = 77,
      .sq_psn = 77,
      .max_rd_atomic = 2,
      .max_dest_rd_atomic = 3,
      .min_rnr_timer = 12,
      .timeout = 12,
      .retry_cnt = 6,
      .rnr_retry = 7,
  };
  const bool rc = end->qp->qp_type == IBV_QPT_RC, ud = end->qp->qp_type == IBV_QPT_UD;
  int mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  if (state == IBV_QPS_RTR && !ud) mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (state == IBV_QPS_RTR && rc) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | end->rtr_mask;
  if (state == IBV_QPS_RTS) mask |= IBV_QP_SQ_PSN;
  if (state == IBV_QPS_RTS && rc) mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  OK(ibv_modify_qp(end->qp, &attr, mask));
}

static void need_qp(struct end *end, enum ibv_qp_type type) {
  struct ibv_qp_init_attr init = qp_attributes(end, type);
  if (!end->qp) CHECK(end->qp = ibv_create_qp(end->pd, &init));
}

static void start(struct end *end) {
  for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) move_qp(end, state);
}

void connect_ends(struct end *a, struct end *b, enum ibv_qp_type type) {
  need_qp(a, type);
  need_qp(b, type);
  a->peer = card_of(b);
  b->peer = card_of(a);
  start(a);
  start(b);
}

void meet(struct end *end) {
  char token = 0;
  EQUAL(write(end->line, &token, 1), 1);
  EQUAL(read(end->line, &token, 1), 1);
}

void part(struct end *end, pid_t child) {
  meet(end);
  if (!child) exit(0);
  await_exit(child);
}

struct end fork_connected_with(pid_t *child, void (*make_qp)(struct end *)) {
  int fds[2];
  OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
  CHECK((*child = fork()) >= 0);
  close(fds[*child != 0]);

  struct end end = open_end();
  end.line = fds[*child == 0];
  make_qp(&end);
  const struct card own = card_of(&end);
  EQUAL(write(end.line, &own, sizeof own), sizeof own);
  EQUAL(read(end.line, &end.peer, sizeof end.peer), sizeof end.peer);
  start(&end);
  meet(&end);
  return end;
}

static void with_rc_qp(struct end *end) { need_qp(end, IBV_QPT_RC); }

struct end fork_connected(pid_t *child) { return fork_connected_with(child, with_rc_qp); }

void await_exit(pid_t child) {
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  EQUAL(status, 0);
}

void post_recv(struct end *end, uint64_t id, uint32_t length) {
  struct ibv_sge sge = {(uintptr_t)end->memory, length, end->mr->lkey};
  struct ibv_recv_wr *bad, wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1};
  OK(end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad));
}

void post_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t length, unsigned flags) {
  struct ibv_sge sge = {(uintptr_t)end->memory, length, end->mr->lkey};
  struct ibv_send_wr *bad, wr = {
      .sg_list = &sge,
      .num_sge = 1,
      .opcode = opcode,
      .send_flags = IBV_SEND_SIGNALED | flags,
      .wr.rdma = {end->peer.address, end->peer.rkey},
  };
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) wr.wr.atomic.rkey = end->peer.rkey;
  OK(ibv_post_send(end->qp, &wr, &bad));
}

// The Go test that runs a case bounds its time.
struct ibv_wc next_wc(struct end *end) {
  struct ibv_wc wc;
  int found;
  while (!(found = ibv_poll_cq(end->cq, 1, &wc))) {
  }
  EQUAL(found, 1);
  return wc;
}

struct ibv_wc expect(struct end *end, enum ibv_wc_opcode opcode) {
  struct ibv_wc wc = next_wc(end);
  EQUAL(wc.status, IBV_WC_SUCCESS);
  EQUAL(wc.opcode, opcode);
  EQUAL(wc.qp_num, end->qp->qp_num);
  return wc;
}

bool readable(int fd, int milliseconds) { return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1; }

struct ibv_async_event take_async_event(struct end *end, enum ibv_event_type type) {
  struct ibv_async_event event;
  CHECK(readable(end->context->async_fd, 60000));
  OK(ibv_get_async_event(end->context, &event));
  EQUAL(event.event_type, type);
  ibv_ack_async_event(&event);
  return event;
}
