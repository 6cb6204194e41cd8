// The calls of hcasimdv.h.

#include "front.h"

static int query_device(struct ibv_context *, struct hcasimdv_device_attr *attr, size_t size) {
  return copy_sized(attr, size, &host.direct, sizeof host.direct);
}

static int inline_limit(struct ibv_context *, const struct ibv_qp_cap *cap, uint32_t *limit) {
  return as_errno(CALL(inline_limit, cap->max_send_sge, cap->max_inline_data, limit));
}

static struct ibv_qp *create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                const struct hcasimdv_qp_init_attr *direct) {
  struct hcasimdv_qp_init_attr attr = direct ? *direct : (struct hcasimdv_qp_init_attr){0};
  return create_extended_qp(context, init, &attr);
}

static int query_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned flags, struct hcasimdv_send_attr *attr) {
  struct ibv_send_wr wr = {.opcode = opcode, .send_flags = flags};
  return as_errno(CALL(query_send, qp, &wr, attr));
}

static int wait_send_room(struct ibv_qp *qp, uint32_t slots, int timeout) {
  return WAIT(wait_send_room, timeout, qp, slots);
}

static int query_inject_failure(struct ibv_qp *qp, struct hcasimdv_inject_failure *failure) {
  return as_errno(CALL(query_inject_failure, qp, failure));
}

static int wc_notice(struct ibv_context *, const struct ibv_wc *wc, const void *buffer, size_t length,
                     struct hcasimdv_notice *notice) {
  return as_errno(CALL(find_notice, (struct ibv_wc *)wc, (void *)buffer, length, notice));
}

static int read_count(struct ibv_qp *qp, enum hcasimdv_count which, uint64_t *value) {
  TELL_CLOCK(poll, false);
  return as_errno(CALL(read_count, qp, which, value));
}

static int wait_count(struct ibv_qp *qp, enum hcasimdv_count which, uint64_t threshold, int timeout, uint64_t *value) {
  return WAIT(wait_count, timeout, qp, which, threshold, value);
}

static struct hcasimdv_sender *create_sender(struct ibv_qp *qp, size_t buffer_bytes) {
  struct hcasimdv_sender *sender = malloc(sizeof *sender);
  if (!sender) return NULL;
  *sender = (struct hcasimdv_sender){.context = qp->context};
  return created(sender, CALL(create_sender, sender, qp, buffer_bytes));
}

static int sender_post(struct hcasimdv_sender *sender, const struct ibv_send_wr *wr, const void *data, size_t length,
                       int timeout) {
  struct ibv_send_wr bare = *wr;
  bare.num_sge = 0;
  TELL_CLOCK(post);
  return WAIT(sender_post, timeout, sender, &bare, (void *)data, length);
}

static int sender_flush(struct hcasimdv_sender *sender, int timeout) { return WAIT(sender_flush, timeout, sender); }

static int destroy_sender(struct hcasimdv_sender *sender) { return destroyed(sender, CALL(destroy_sender, sender)); }

const struct hcasimdv_ops direct_ops = {
    .size = sizeof direct_ops,
    .query_device = query_device,
    .inline_limit = inline_limit,
    .create_qp = create_qp,
    .query_send = query_send,
    .wait_send_room = wait_send_room,
    .query_inject_failure = query_inject_failure,
    .wr_write_then_send = wr_write_then_send,
    .wc_notice = wc_notice,
    .read_count = read_count,
    .wait_count = wait_count,
    .create_sender = create_sender,
    .sender_post = sender_post,
    .sender_flush = sender_flush,
    .destroy_sender = destroy_sender,
};
