// One end of an interoperability test: a libibverbs program that does what its
// standard input says. The same binary runs on Soft-RoCE and on the RTL.
//
// A command is a name and decimal numbers on one line, and gets one line back:
// "ok" and numbers, or "error" and a reason. Memory travels as raw bytes after
// the line of a load, and after the answer to a dump.

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PORT = 1, DEPTH = 128, READS = 4, QKEY = 0x11111111, MAX_ARGUMENTS = 9 };
enum { MEMORY_BYTES = 256 << 10 };
enum { REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

// rdma-core 44's header has no FLUSH. Its builder follows that of ATOMIC WRITE.
enum { WITH_FLUSH = 1 << 11, ACCESS_FLUSH_GLOBAL = 1 << 8, FLUSH_GLOBAL = 1 };
#define DEVICE_FLUSH_GLOBAL (UINT64_C(1) << 38)
typedef void flush_builder(struct ibv_qp_ex *, uint32_t rkey, uint64_t address, size_t length, uint8_t type, uint8_t level);

// Soft-RoCE hands on the kernel's own flag, which is not that of verbs.h.
enum { KERNEL_WC_WITH_INV = 1 << 2 };

// About a second: an emulated guest is slow to answer.
enum { ACK_TIMEOUT = 18 };
// 20 ms, which keeps a wait for a receive to a few dozen packets.
enum { RNR_TIMER = 22 };

static _Alignas(4096) uint8_t memory[MEMORY_BYTES];
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_mw *mw;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct ibv_ah *ah;
static uint32_t remote_qpn;
static uint8_t gid_index;
static unsigned remote_access = REMOTE_ACCESS;
static uint64_t builders;

static void require(int holds, const char *what) {
  if (holds) return;
  printf("error %s: %s\n", what, strerror(errno));
  exit(1);
}

static void succeed(int error, const char *what) {
  errno = error;
  require(error == 0, what);
}

static uint8_t *span(uint64_t offset, uint64_t length) {
  succeed(offset <= MEMORY_BYTES && length <= MEMORY_BYTES - offset ? 0 : ERANGE, "memory");
  return memory + offset;
}

// Finds the first GID that is not link-local. Soft-RoCE fills its table a moment after the link is added.
static union ibv_gid find_address(void) {
  for (int attempt = 0; attempt < 1000; attempt++, usleep(10000)) {
    for (gid_index = 0; gid_index < 8; gid_index++) {
      union ibv_gid gid;
      if (!ibv_query_gid(context, PORT, gid_index, &gid) && gid.raw[0] != 0xfe && gid.global.interface_id) return gid;
    }
  }
  succeed(EADDRNOTAVAIL, "GID");
  return (union ibv_gid){0};
}

static struct ibv_qp *new_qp(enum ibv_qp_type type, uint64_t send_ops) {
  struct ibv_qp_init_attr_ex init = {
      .send_cq = cq,
      .recv_cq = cq,
      .qp_type = type,
      .sq_sig_all = 1,
      .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
      .comp_mask = IBV_QP_INIT_ATTR_PD | (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
      .pd = pd,
      .send_ops_flags = send_ops,
  };
  return ibv_create_qp_ex(context, &init);
}

// Returns a send_ops flag if the library takes it, or else 0.
static uint64_t offered(uint64_t builder) {
  struct ibv_qp *trial = new_qp(IBV_QPT_RC, builder);
  if (trial) succeed(ibv_destroy_qp(trial), "ibv_destroy_qp");
  return trial ? builder : 0;
}

// open -> subnet_prefix interface_id memory rkey capabilities builders
static void open_device(const uint64_t *arguments) {
  (void)arguments;
  struct ibv_device **devices = ibv_get_device_list(NULL);
  require(devices && devices[0], "ibv_get_device_list");
  require(!!(context = ibv_open_device(devices[0])), "ibv_open_device");
  require(!!(pd = ibv_alloc_pd(context)), "ibv_alloc_pd");
  struct ibv_device_attr_ex device;
  succeed(ibv_query_device_ex(context, NULL, &device), "ibv_query_device_ex");
  if (device.device_cap_flags_ex & DEVICE_FLUSH_GLOBAL) remote_access |= ACCESS_FLUSH_GLOBAL;
  require(!!(mr = ibv_reg_mr(pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | remote_access)), "ibv_reg_mr");
  require(!!(cq = ibv_create_cq(context, 1, NULL, NULL, 0)), "ibv_create_cq");
  builders = offered(IBV_QP_EX_WITH_ATOMIC_WRITE) | offered(WITH_FLUSH);
  const union ibv_gid gid = find_address();
  printf("ok %" PRIu64 " %" PRIu64 " %" PRIuPTR " %" PRIu32 " %" PRIu64 " %" PRIu64 "\n", be64toh(gid.global.subnet_prefix),
         be64toh(gid.global.interface_id), (uintptr_t)memory, mr->rkey, device.device_cap_flags_ex, builders);
}

// create type -> qpn. It replaces the QP before it, and its window.
static void create(const uint64_t *arguments) {
  if (mw) succeed(ibv_dealloc_mw(mw), "ibv_dealloc_mw");
  mw = NULL;
  if (qp) succeed(ibv_destroy_qp(qp), "ibv_destroy_qp");
  succeed(ibv_destroy_cq(cq), "ibv_destroy_cq");
  require(!!(cq = ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0)), "ibv_create_cq");
  const enum ibv_qp_type type = (enum ibv_qp_type)arguments[0];
  require(!!(qp = new_qp(type, type == IBV_QPT_RC ? builders : 0)), "ibv_create_qp_ex");
  printf("ok %" PRIu32 "\n", qp->qp_num);
}

static void move(struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask) {
  attr->qp_state = state;
  succeed(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask), "ibv_modify_qp");
}

// connect subnet_prefix qpn mtu psn interface_id
static void connect_qp(const uint64_t *arguments) {
  struct ibv_qp_attr attr = {
      .ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.sgid_index = gid_index, .hop_limit = 64}},
      .dest_qp_num = remote_qpn = (uint32_t)arguments[1],
      .path_mtu = (enum ibv_mtu)arguments[2],
      .sq_psn = (uint32_t)arguments[3],
      .rq_psn = (uint32_t)arguments[3],
      .port_num = PORT,
      .qkey = QKEY,
      .qp_access_flags = remote_access,
      .max_rd_atomic = READS,
      .max_dest_rd_atomic = READS,
      .min_rnr_timer = RNR_TIMER,
      .timeout = ACK_TIMEOUT,
      .retry_cnt = 7,
      .rnr_retry = 7,
  };
  attr.ah_attr.grh.dgid.global.subnet_prefix = htobe64(arguments[0]);
  attr.ah_attr.grh.dgid.global.interface_id = htobe64(arguments[4]);

  int init = IBV_QP_PKEY_INDEX | IBV_QP_PORT, rtr = 0, rts = IBV_QP_SQ_PSN;
  if (qp->qp_type == IBV_QPT_UD) {
    init |= IBV_QP_QKEY;
    require(!!(ah = ibv_create_ah(pd, &attr.ah_attr)), "ibv_create_ah");
  } else {
    init |= IBV_QP_ACCESS_FLAGS;
    rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  }
  if (qp->qp_type == IBV_QPT_RC) {
    rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  move(&attr, IBV_QPS_INIT, init);
  move(&attr, IBV_QPS_RTR, rtr);
  move(&attr, IBV_QPS_RTS, rts);
  puts("ok");
}

// load offset length
static void load(const uint64_t *arguments) {
  require(fread(span(arguments[0], arguments[1]), 1, arguments[1], stdin) == arguments[1], "load");
  puts("ok");
}

// dump offset length
static void dump(const uint64_t *arguments) {
  const uint8_t *bytes = span(arguments[0], arguments[1]);
  puts("ok");
  require(fwrite(bytes, 1, arguments[1], stdout) == arguments[1], "dump");
}

static struct ibv_sge piece(uint64_t offset, uint64_t length) {
  return (struct ibv_sge){(uintptr_t)span(offset, length), (uint32_t)length, mr->lkey};
}

// recv id offset length
static void post_recv(const uint64_t *arguments) {
  struct ibv_sge sge = piece(arguments[1], arguments[2]);
  struct ibv_recv_wr wr = {.wr_id = arguments[0], .sg_list = &sge, .num_sge = sge.length > 0}, *bad;
  succeed(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv");
  puts("ok");
}

// send id offset length opcode immediate remote_address rkey compare_add swap. An invalidation's key is its immediate.
static void post_send(const uint64_t *arguments) {
  struct ibv_sge sge = piece(arguments[1], arguments[2]);
  struct ibv_send_wr *bad, wr = {
      .wr_id = arguments[0],
      .sg_list = &sge,
      .num_sge = sge.length > 0,
      .opcode = (enum ibv_wr_opcode)arguments[3],
      .imm_data = htonl((uint32_t)arguments[4]),
  };
  if (wr.opcode == IBV_WR_SEND_WITH_INV || wr.opcode == IBV_WR_LOCAL_INV) {
    wr.invalidate_rkey = (uint32_t)arguments[4];
  } else if (qp->qp_type == IBV_QPT_UD) {
    wr.wr.ud.ah = ah;
    wr.wr.ud.remote_qpn = remote_qpn;
    wr.wr.ud.remote_qkey = QKEY;
  } else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic.remote_addr = arguments[5];
    wr.wr.atomic.rkey = (uint32_t)arguments[6];
    wr.wr.atomic.compare_add = arguments[7];
    wr.wr.atomic.swap = arguments[8];
  } else {
    wr.wr.rdma.remote_addr = arguments[5];
    wr.wr.rdma.rkey = (uint32_t)arguments[6];
  }
  succeed(ibv_post_send(qp, &wr, &bad), "ibv_post_send");
  puts("ok");
}

// window type
static void alloc_window(const uint64_t *arguments) {
  require(!!(mw = ibv_alloc_mw(pd, (enum ibv_mw_type)arguments[0])), "ibv_alloc_mw");
  puts("ok");
}

// bind id offset length access -> rkey
static void bind_window(const uint64_t *arguments) {
  const struct ibv_mw_bind_info info = {mr, (uintptr_t)span(arguments[1], arguments[2]), arguments[2], (unsigned)arguments[3]};
  if (mw->type == IBV_MW_TYPE_1) {
    succeed(ibv_bind_mw(qp, mw, &(struct ibv_mw_bind){arguments[0], IBV_SEND_SIGNALED, info}), "ibv_bind_mw");
  } else {
    struct ibv_send_wr *bad, wr = {.wr_id = arguments[0], .opcode = IBV_WR_BIND_MW, .bind_mw = {mw, ibv_inc_rkey(mw->rkey), info}};
    succeed(ibv_post_send(qp, &wr, &bad), "ibv_post_send");
    mw->rkey = wr.bind_mw.rkey;
  }
  printf("ok %" PRIu32 "\n", mw->rkey);
}

static struct ibv_qp_ex *start_request(uint64_t id) {
  struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(ex);
  ex->wr_id = id;
  ex->wr_flags = IBV_SEND_SIGNALED;
  return ex;
}

static void complete_request(struct ibv_qp_ex *ex) {
  succeed(ibv_wr_complete(ex), "ibv_wr_complete");
  puts("ok");
}

// atomic_write id remote_address rkey value
static void atomic_write(const uint64_t *arguments) {
  struct ibv_qp_ex *ex = start_request(arguments[0]);
  ibv_wr_atomic_write(ex, (uint32_t)arguments[2], arguments[1], &arguments[3]);
  complete_request(ex);
}

// flush id remote_address rkey length level
static void flush(const uint64_t *arguments) {
  struct ibv_qp_ex *ex = start_request(arguments[0]);
  flush_builder *wr_flush;
  memcpy(&wr_flush, (char *)ex + offsetof(struct ibv_qp_ex, wr_atomic_write) + sizeof wr_flush, sizeof wr_flush);
  wr_flush(ex, (uint32_t)arguments[2], arguments[1], arguments[3], FLUSH_GLOBAL, (uint8_t)arguments[4]);
  complete_request(ex);
}

// poll milliseconds -> nothing, or: id status opcode length has_immediate immediate source_qpn
static void poll_cq(const uint64_t *arguments) {
  struct ibv_wc wc;
  int found;
  for (uint64_t waited = 0; !(found = ibv_poll_cq(cq, 1, &wc)) && waited < arguments[0]; waited++) usleep(1000);
  require(found >= 0, "ibv_poll_cq");
  if (!found) {
    puts("ok");
    return;
  }
  const int immediate = wc.wc_flags & (IBV_WC_WITH_INV | KERNEL_WC_WITH_INV) ? 2 : !!(wc.wc_flags & IBV_WC_WITH_IMM);
  printf("ok %" PRIu64 " %d %d %" PRIu32 " %d %" PRIu32 " %" PRIu32 "\n", wc.wr_id, wc.status, wc.opcode, wc.byte_len,
         immediate, immediate == 2 ? wc.invalidated_rkey : immediate ? ntohl(wc.imm_data) : 0, wc.src_qp);
}

static const struct command {
  const char *name;
  void (*run)(const uint64_t *arguments);
} commands[] = {
    {"open", open_device},    {"create", create},    {"connect", connect_qp}, {"load", load},
    {"dump", dump},           {"recv", post_recv},   {"send", post_send},     {"poll", poll_cq},
    {"window", alloc_window}, {"bind", bind_window}, {"flush", flush},        {"atomic_write", atomic_write},
    {NULL, NULL},
};

int main(void) {
  puts("ok");
  char line[256];
  while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
    const char *name = strtok(line, " \n"), *word;
    uint64_t arguments[MAX_ARGUMENTS] = {0};
    for (int i = 0; i < MAX_ARGUMENTS && (word = strtok(NULL, " \n")); i++) arguments[i] = strtoull(word, NULL, 10);

    const struct command *command = commands;
    while (name && command->name && strcmp(command->name, name)) command++;
    succeed(name && command->name ? 0 : EINVAL, "command");
    command->run(arguments);
  }
  return 0;
}
