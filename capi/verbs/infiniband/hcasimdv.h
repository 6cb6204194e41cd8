/* Direct verbs of hcasim: what the adapter offers and verbs have no name for.
 * docs/notification.md describes the features.
 *
 * There is no library to link. Each call goes through the device, so a program
 * that uses this header runs on any adapter; on another kind, the calls give
 * EOPNOTSUPP. They return 0 or an errno value, or NULL with errno set.
 *
 * A timeout is in milliseconds of the wall's clock, and a negative one is
 * endless. When it runs out the call gives ETIMEDOUT. Signal handlers run during
 * a wait, and do not end it. */
#ifndef HCASIMDV_H
#define HCASIMDV_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

enum hcasimdv_device_caps {
  /* Sends and writes can carry an immediate. Without it, posting one gives EOPNOTSUPP. */
  HCASIMDV_CAP_IMMEDIATE = 1 << 0,
  /* ibv_wr_flush and ibv_wr_atomic_write work, in both directions. */
  HCASIMDV_CAP_FLUSH = 1 << 1
};

struct hcasimdv_device_attr {
  uint32_t caps; /* enum hcasimdv_device_caps */
  /* The largest max_inline_data that a QP of each type can be created with. */
  uint32_t max_inline_rc, max_inline_uc, max_inline_ud;
};

/* How an RC or UC QP is told of its peer's requests, whatever the peer asked for.
 * A completion or a count means that the data is visible in memory. The
 * completions go to the receive CQ; while that is full, RC holds the peer back. */
enum hcasimdv_target_flags {
  HCASIMDV_TARGET_IMM_WITHOUT_RECV = 1 << 0, /* a write with immediate takes no receive */
  HCASIMDV_TARGET_NOTIFY_WRITES = 1 << 1,    /* a plain write makes a completion */
  HCASIMDV_TARGET_NOTIFY_READS = 1 << 2,     /* so does a READ or an atomic */
  HCASIMDV_TARGET_COUNT_WRITES = 1 << 3,     /* keeps HCASIMDV_COUNT_REMOTE_WRITES */
  HCASIMDV_TARGET_COUNT_READS = 1 << 4       /* keeps HCASIMDV_COUNT_REMOTE_READS */
};

struct hcasimdv_qp_init_attr {
  uint32_t comp_mask;    /* 0 */
  uint32_t target_flags; /* enum hcasimdv_target_flags */
};

/* The rest of these constants extend fields of verbs, for a QP from hcasimdv_create_qp. */

/* In send_flags or wr_flags: what the completion promises. With neither, it
 * promises that the peer's adapter has the message. */
#define HCASIMDV_SEND_INJECT_COMPLETE (1u << 24)   /* the buffer is reusable */
#define HCASIMDV_SEND_DELIVERY_COMPLETE (1u << 25) /* the data is visible in the peer's memory; RC only */

/* An opcode: a write and then a send of the four bytes of imm_data, both or neither. */
#define HCASIMDV_WR_WRITE_THEN_SEND IBV_WR_DRIVER1

/* In the mask of ibv_modify_qp, from INIT to RTR: the peer has HCASIMDV_CAP_IMMEDIATE.
 * If this adapter has it too, a write-then-send goes as one write with immediate. */
#define HCASIMDV_QP_FUSE (1 << 30)

/* Likewise, on RC: the peer has HCASIMDV_CAP_FLUSH, and its QP and regions have IBV_ACCESS_FLUSH_GLOBAL.
 * If this adapter has it too, a FLUSH confirms a write's delivery, and the peer need not allow reads. */
#define HCASIMDV_QP_DELIVER_BY_FLUSH (1 << 28)

/* The opcodes of a target's completions. byte_len is the length of the access. */
#define HCASIMDV_WC_REMOTE_WRITE IBV_WC_DRIVER1
#define HCASIMDV_WC_REMOTE_READ IBV_WC_DRIVER2
#define HCASIMDV_WC_REMOTE_ATOMIC IBV_WC_DRIVER3

/* In wc_flags: the completion has used no receive, so wr_id means nothing. */
#define HCASIMDV_WC_NO_RECV (1u << 24)

/* In the op_mask of ibv_qp_attach_comp_cntr, for any QP: its own atomics, and its peer's. */
#define HCASIMDV_COMP_CNTR_OP_ATOMIC (1u << 24)
#define HCASIMDV_COMP_CNTR_OP_REMOTE_ATOMIC (1u << 25)

enum hcasimdv_count {
  HCASIMDV_COUNT_REMOTE_WRITES, /* with or without immediate */
  HCASIMDV_COUNT_REMOTE_READS   /* atomics, and READs of at least one byte */
};

struct hcasimdv_send_attr {
  uint32_t max_inline; /* the most inline data that such a request can carry */
  uint32_t slots;      /* the slots of the send queue that it takes */
  uint32_t free_slots; /* those that are free now */
};

struct hcasimdv_notice {
  __be32 value;
  bool immediate; /* it came in the completion; otherwise it looks like any message of four bytes */
};

struct hcasimdv_inject_failure {
  uint64_t wr_id;
  enum ibv_wc_status status;
};

struct hcasimdv_sender {
  struct ibv_context *context;
  uint32_t handle;
};

/* What the calls below go through. It only grows. */
struct hcasimdv_ops {
  size_t size;
  int (*query_device)(struct ibv_context *, struct hcasimdv_device_attr *, size_t);
  int (*inline_limit)(struct ibv_context *, const struct ibv_qp_cap *, uint32_t *);
  struct ibv_qp *(*create_qp)(struct ibv_context *, struct ibv_qp_init_attr_ex *, const struct hcasimdv_qp_init_attr *);
  int (*query_send)(struct ibv_qp *, enum ibv_wr_opcode, unsigned, struct hcasimdv_send_attr *);
  int (*wait_send_room)(struct ibv_qp *, uint32_t, int);
  int (*query_inject_failure)(struct ibv_qp *, struct hcasimdv_inject_failure *);
  void (*wr_write_then_send)(struct ibv_qp_ex *, uint32_t, uint64_t, __be32);
  int (*wc_notice)(struct ibv_context *, const struct ibv_wc *, const void *, size_t, struct hcasimdv_notice *);
  int (*read_count)(struct ibv_qp *, enum hcasimdv_count, uint64_t *);
  int (*wait_count)(struct ibv_qp *, enum hcasimdv_count, uint64_t, int, uint64_t *);
  struct hcasimdv_sender *(*create_sender)(struct ibv_qp *, size_t);
  int (*sender_post)(struct hcasimdv_sender *, const struct ibv_send_wr *, const void *, size_t, int);
  int (*sender_flush)(struct hcasimdv_sender *, int);
  int (*destroy_sender)(struct hcasimdv_sender *);
};

struct hcasimdv_device {
  struct ibv_device device;
  void *zeros[32]; /* where other vendors' direct verbs look, to see whether a device is theirs */
  const struct hcasimdv_ops *ops;
};

/* A device can be given any name, but the kernel never gives one this path. */
#define HCASIMDV_DEV_PATH "/sys/class/infiniband_verbs/hcasim"

static inline bool hcasimdv_is_supported(struct ibv_device *device) {
  return strncmp(device->dev_path, HCASIMDV_DEV_PATH, sizeof HCASIMDV_DEV_PATH - 1) == 0;
}

static inline const struct hcasimdv_ops *hcasimdv_ops_(struct ibv_context *context, size_t offset) {
  if (hcasimdv_is_supported(context->device)) {
    const struct hcasimdv_ops *ops = ((struct hcasimdv_device *)context->device)->ops;
    if (offset < ops->size) return ops;
  }
  errno = EOPNOTSUPP;
  return NULL;
}

#define HCASIMDV_CALL_(context, refusal, op, ...)                                             \
  const struct hcasimdv_ops *ops = hcasimdv_ops_(context, offsetof(struct hcasimdv_ops, op)); \
  return ops ? ops->op(__VA_ARGS__) : refusal

static inline int hcasimdv_query_device(struct ibv_context *context, struct hcasimdv_device_attr *attr) {
  HCASIMDV_CALL_(context, EOPNOTSUPP, query_device, context, attr, sizeof *attr);
}

/* The max_inline_data that a QP would get which asked for cap. */
static inline int hcasimdv_inline_limit(struct ibv_context *context, const struct ibv_qp_cap *cap, uint32_t *limit) {
  HCASIMDV_CALL_(context, EOPNOTSUPP, inline_limit, context, cap, limit);
}

/* As ibv_create_qp_ex. dv_attr may be NULL. Destroy the QP with ibv_destroy_qp. */
static inline struct ibv_qp *hcasimdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                                const struct hcasimdv_qp_init_attr *dv_attr) {
  HCASIMDV_CALL_(context, NULL, create_qp, context, attr, dv_attr);
}

/* Describes a request with this opcode and these flags. It fails if the QP cannot carry one out at any size. */
static inline int hcasimdv_query_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned send_flags,
                                      struct hcasimdv_send_attr *attr) {
  HCASIMDV_CALL_(qp->context, EOPNOTSUPP, query_send, qp, opcode, send_flags, attr);
}

/* An inject completion leaves its slot held until the peer's ACK. This waits until so
 * many slots are free, and gives ENOMEM at once if that takes a poll of the send CQ. */
static inline int hcasimdv_wait_send_room(struct ibv_qp *qp, uint32_t slots, int timeout) {
  HCASIMDV_CALL_(qp->context, EOPNOTSUPP, wait_send_room, qp, slots, timeout);
}

/* A request that fails after its inject completion raises IBV_EVENT_QP_FATAL.
 * This names the request, or gives ENOENT if none has failed since the QP's last RESET. */
static inline int hcasimdv_query_inject_failure(struct ibv_qp *qp, struct hcasimdv_inject_failure *failure) {
  HCASIMDV_CALL_(qp->context, EOPNOTSUPP, query_inject_failure, qp, failure);
}

/* The builder of HCASIMDV_WR_WRITE_THEN_SEND, for use after ibv_wr_start on a QP from hcasimdv_create_qp. */
static inline void hcasimdv_wr_write_then_send(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, __be32 value) {
  ((struct hcasimdv_device *)qp->qp_base.context->device)->ops->wr_write_then_send(qp, rkey, remote_addr, value);
}

/* Finds the four bytes of a write-then-send, fused or not. buffer is that of the completed receive. */
static inline int hcasimdv_wc_notice(struct ibv_context *context, const struct ibv_wc *wc, const void *buffer,
                                     size_t length, struct hcasimdv_notice *notice) {
  HCASIMDV_CALL_(context, EOPNOTSUPP, wc_notice, context, wc, buffer, length, notice);
}

/* Reads a count that the QP was created to keep. The counts restart at RESET. */
static inline int hcasimdv_read_count(struct ibv_qp *qp, enum hcasimdv_count which, uint64_t *value) {
  HCASIMDV_CALL_(qp->context, EOPNOTSUPP, read_count, qp, which, value);
}

/* Waits until a count has reached threshold. value, unless NULL, gets the last that was read. */
static inline int hcasimdv_wait_count(struct ibv_qp *qp, enum hcasimdv_count which, uint64_t threshold, int timeout,
                                      uint64_t *value) {
  HCASIMDV_CALL_(qp->context, EOPNOTSUPP, wait_count, qp, which, threshold, timeout, value);
}

/* A sender sends unregistered memory of any size, through a buffer of its own
 * (256 KiB for 0). It takes over the QP's send queue and send CQ: nothing else may
 * post to the one, or use the other. Destroy it before the QP. */
static inline struct hcasimdv_sender *hcasimdv_create_sender(struct ibv_qp *qp, size_t buffer_bytes) {
  HCASIMDV_CALL_(qp->context, NULL, create_sender, qp, buffer_bytes);
}

/* Posts one send or write, with data in place of its SGEs, and returns once data is
 * reusable. Once a request has failed, every later post and flush gives EIO. */
static inline int hcasimdv_sender_post(struct hcasimdv_sender *sender, const struct ibv_send_wr *wr, const void *data,
                                       size_t length, int timeout) {
  HCASIMDV_CALL_(sender->context, EOPNOTSUPP, sender_post, sender, wr, data, length, timeout);
}

/* Waits until every request has completed. */
static inline int hcasimdv_sender_flush(struct hcasimdv_sender *sender, int timeout) {
  HCASIMDV_CALL_(sender->context, EOPNOTSUPP, sender_flush, sender, timeout);
}

/* Flush first: a request that still needs the buffer fails. */
static inline int hcasimdv_destroy_sender(struct hcasimdv_sender *sender) {
  HCASIMDV_CALL_(sender->context, EOPNOTSUPP, destroy_sender, sender);
}

#undef HCASIMDV_CALL_

#ifdef __cplusplus
}
#endif
#endif
