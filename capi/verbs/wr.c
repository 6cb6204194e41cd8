// The ibv_wr_* interface. It builds a list of ordinary requests, which
// ibv_wr_complete posts together or not at all.

#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "front.h"

static struct qp *qp_of(struct ibv_qp_ex *ex) { return (struct qp *)ex; }

// The builders return nothing, so the first error waits for ibv_wr_complete.
static void fail(struct ibv_qp_ex *ex, int error) {
  if (!qp_of(ex)->batch_error) qp_of(ex)->batch_error = error;
}

static void add(struct ibv_qp_ex *ex, struct ibv_send_wr request) {
  struct qp *qp = qp_of(ex);
  struct ibv_send_wr *wr = malloc(sizeof *wr);
  if (!wr) return fail(ex, ENOMEM);
  *wr = request;
  wr->wr_id = ex->wr_id;
  wr->send_flags = ex->wr_flags & ~(unsigned)IBV_SEND_INLINE;  // the setter decides that
  *(qp->last ? &qp->last->next : &qp->first) = wr;
  qp->last = wr;
}

#define ADD(ex, ...) add(ex, (struct ibv_send_wr){__VA_ARGS__})

static void wr_send(struct ibv_qp_ex *ex) { ADD(ex, .opcode = IBV_WR_SEND); }

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate) {
  ADD(ex, .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = immediate);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address) {
  ADD(ex, .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {address, rkey});
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 immediate) {
  ADD(ex, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = immediate, .wr.rdma = {address, rkey});
}

void wr_write_then_send(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 value) {
  ADD(ex, .opcode = HCASIMDV_WR_WRITE_THEN_SEND, .imm_data = value, .wr.rdma = {address, rkey});
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address) {
  ADD(ex, .opcode = IBV_WR_RDMA_READ, .wr.rdma = {address, rkey});
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t compare, uint64_t swap) {
  ADD(ex, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .wr.atomic = {address, compare, swap, rkey});
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t addend) {
  ADD(ex, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic = {address, addend, 0, rkey});
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey) {
  ADD(ex, .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = rkey);
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey) { ADD(ex, .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = rkey); }

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info) {
  ADD(ex, .opcode = IBV_WR_BIND_MW, .bind_mw = {mw, rkey, *info});
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey) {
  struct ibv_send_wr *wr = qp_of(ex)->last;
  if (!wr || ex->qp_base.qp_type != IBV_QPT_UD) return fail(ex, EINVAL);
  wr->wr.ud.ah = ah;
  wr->wr.ud.remote_qpn = qpn;
  wr->wr.ud.remote_qkey = qkey;
}

// Gives the last request a list of its own, with room for inline data behind it.
static struct ibv_sge *new_list(struct ibv_qp_ex *ex, size_t count, size_t inline_bytes) {
  struct ibv_send_wr *wr = qp_of(ex)->last;
  if (!wr || wr->sg_list || count > (size_t)host.device.max_sge) {
    fail(ex, EINVAL);
    return NULL;
  }
  wr->num_sge = (int)count;
  wr->sg_list = malloc(count * sizeof *wr->sg_list + inline_bytes + 1);
  if (!wr->sg_list) fail(ex, ENOMEM);
  return wr->sg_list;
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *sges) {
  struct ibv_sge *list = new_list(ex, count, 0);
  for (size_t i = 0; list && i < count; i++) list[i] = sges[i];
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length) {
  wr_set_sge_list(ex, 1, &(struct ibv_sge){address, length, lkey});
}

// The caller may reuse its buffers on return, before ibv_wr_complete.
static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *buffers) {
  size_t total = 0;
  for (size_t i = 0; i < count; total += buffers[i++].length)
    if (buffers[i].length > qp_of(ex)->max_inline - total) return fail(ex, ENOMEM);

  struct ibv_sge *list = new_list(ex, 1, total);
  if (!list) return;
  char *copy = (char *)(list + 1);
  *list = (struct ibv_sge){.addr = (uintptr_t)copy, .length = (uint32_t)total};
  for (size_t i = 0; i < count; i++)
    if (buffers[i].length) copy = mempcpy(copy, buffers[i].addr, buffers[i].length);
  qp_of(ex)->last->send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *address, size_t length) {
  wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){address, length});
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, const void *value) {
  ADD(ex, .opcode = IBV_WR_ATOMIC_WRITE, .wr.rdma = {address, rkey});
  wr_set_inline_data(ex, (void *)value, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, size_t length, uint8_t placement, uint8_t selectivity) {
  struct ibv_send_wr wr = {.opcode = IBV_WR_FLUSH};
  static_assert(sizeof(struct hcasim_flush) <= sizeof wr.wr);
  memcpy(&wr.wr, &(struct hcasim_flush){address, length, rkey, placement, selectivity}, sizeof(struct hcasim_flush));
  add(ex, wr);
}

static void wr_start(struct ibv_qp_ex *ex) { pthread_mutex_lock(&qp_of(ex)->batch_lock); }

static void wr_abort(struct ibv_qp_ex *ex) {
  struct qp *qp = qp_of(ex);
  for (struct ibv_send_wr *wr; (wr = qp->first); free(wr)) {
    qp->first = wr->next;
    free(wr->sg_list);
  }
  qp->last = NULL;
  qp->batch_error = 0;
  pthread_mutex_unlock(&qp->batch_lock);
}

static int wr_complete(struct ibv_qp_ex *ex) {
  struct qp *qp = qp_of(ex);
  TELL_CLOCK(post);
  int error = qp->batch_error ? qp->batch_error : CALL(post_batch, &ex->qp_base, qp->first);
  wr_abort(ex);
  return as_errno(error);
}

// Creation refuses a QP that asks for these, but nothing stops a program from calling them.
static void wr_newer(struct ibv_qp_ex *ex) { fail(ex, EOPNOTSUPP); }
static void wr_with_number(struct ibv_qp_ex *ex, uint32_t) { fail(ex, EOPNOTSUPP); }
static void wr_send_tso(struct ibv_qp_ex *ex, void *, uint16_t, uint16_t) { fail(ex, EOPNOTSUPP); }

void add_wr_ops(struct qp *qp) {
  struct ibv_qp_ex *ex = &qp->ex;
  qp->extended = true;
  ex->wr_start = wr_start;
  ex->wr_complete = wr_complete;
  ex->wr_abort = wr_abort;
  ex->wr_send = wr_send;
  ex->wr_send_imm = wr_send_imm;
  ex->wr_rdma_write = wr_rdma_write;
  ex->wr_rdma_write_imm = wr_rdma_write_imm;
  ex->wr_rdma_read = wr_rdma_read;
  ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
  ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
  ex->wr_send_inv = wr_send_inv;
  ex->wr_local_inv = wr_local_inv;
  ex->wr_bind_mw = wr_bind_mw;
  ex->wr_set_ud_addr = wr_set_ud_addr;
  ex->wr_set_sge = wr_set_sge;
  ex->wr_set_sge_list = wr_set_sge_list;
  ex->wr_set_inline_data = wr_set_inline_data;
  ex->wr_set_inline_data_list = wr_set_inline_data_list;
  ex->wr_set_xrc_srqn = wr_with_number;
  ex->wr_send_tso = wr_send_tso;
  ex->wr_atomic_write = wr_atomic_write;
  // From wr_flush on, whichever header this file or the program is built with.
  const size_t flush_at = offsetof(struct qp, ex.wr_atomic_write) + sizeof ex->wr_atomic_write;
  memcpy((char *)qp + flush_at, &(__typeof__(&wr_flush)){wr_flush}, sizeof *qp->newer);
  for (size_t at = flush_at + sizeof *qp->newer; at < offsetof(struct qp, extended); at += sizeof *qp->newer)
    memcpy((char *)qp + at, &(void (*)(struct ibv_qp_ex *)){wr_newer}, sizeof *qp->newer);
}
