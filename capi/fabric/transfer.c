// Messages and RMA. Each call is a shorter way to write one request.

#include "provider.h"

typedef struct hcasim_fi_request request;

#define ONE_BUFFER(buffer, length, descriptor) \
  .iov = &(struct iovec){(void *)(buffer), length}, .descriptors = &(void *){descriptor}, .count = 1
#define BUFFERS(iov_, descriptors_, count_) .iov = iov_, .descriptors = descriptors_, .count = count_
#define CONTEXT(context_) .context = (uintptr_t)(context_)

// With FI_PRIORITY, which later headers hide, ofi_rxm marks requests that should not wait for credits. There are none.
#define PRIORITY (1ULL << 22)
#define TX_FLAGS (TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE | PRIORITY)
#define RX_FLAGS (RX_OP_FLAGS | FI_MORE)

static ssize_t refuse_flags(uint64_t flags) {
  char text[256];
  return REFUSE(FI_EBADFLAGS, FI_LOG_EP_DATA, "the request cannot have %s (%#jx)",
                fi_tostr_r(text, sizeof text, &flags, FI_TYPE_OP_FLAGS), (uintmax_t)flags);
}

static uint64_t defaults(struct fid_ep *ep) { return endpoint_of(ep)->tx_flags; }

ssize_t post(struct fid_ep *ep, uint64_t flags, request r) {
  if (flags & ~TX_FLAGS) return refuse_flags(flags & ~TX_FLAGS);
  // A request that names no level has the endpoint's.
  r.flags = flags & LEVELS ? flags : flags | (defaults(ep) & LEVELS);
  TELL_CLOCK(post);
  return -CALL(fi_post, endpoint_of(ep)->target, &r);
}

static ssize_t post_receive(struct fid_ep *ep, uint64_t flags, request r) {
  if (flags & ~RX_FLAGS) return refuse_flags(flags & ~RX_FLAGS);
  r.flags = flags;
  TELL_CLOCK(post);
  return -CALL(fi_post_recv, endpoint_of(ep)->target, &r);
}

static ssize_t receive_message(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return post_receive(ep, flags, (request){BUFFERS(m->msg_iov, m->desc, m->iov_count), CONTEXT(m->context)});
}

static ssize_t receive_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors, size_t count, fi_addr_t, void *context) {
  return post_receive(ep, endpoint_of(ep)->rx_flags, (request){BUFFERS(iov, descriptors, count), CONTEXT(context)});
}

static ssize_t receive_buffer(struct fid_ep *ep, void *buffer, size_t length, void *descriptor, fi_addr_t, void *context) {
  return post_receive(ep, endpoint_of(ep)->rx_flags, (request){ONE_BUFFER(buffer, length, descriptor), CONTEXT(context)});
}

#define SEND(...) (request){.op = HCASIM_FI_SEND, __VA_ARGS__}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *m, uint64_t flags) {
  return post(ep, flags, SEND(BUFFERS(m->msg_iov, m->desc, m->iov_count), CONTEXT(m->context), .data = m->data));
}

static ssize_t send_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors, size_t count, fi_addr_t, void *context) {
  return post(ep, defaults(ep), SEND(BUFFERS(iov, descriptors, count), CONTEXT(context)));
}

static ssize_t send_buffer(struct fid_ep *ep, const void *buffer, size_t length, void *descriptor, fi_addr_t, void *context) {
  return post(ep, defaults(ep), SEND(ONE_BUFFER(buffer, length, descriptor), CONTEXT(context)));
}

static ssize_t send_with_data(struct fid_ep *ep, const void *buffer, size_t length, void *descriptor, uint64_t data,
                              fi_addr_t, void *context) {
  return post(ep, defaults(ep) | FI_REMOTE_CQ_DATA, SEND(ONE_BUFFER(buffer, length, descriptor), CONTEXT(context), .data = data));
}

static ssize_t inject_send(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t) {
  return post(ep, FI_INJECT, SEND(ONE_BUFFER(buffer, length, NULL), .silent = true));
}

static ssize_t inject_send_with_data(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data, fi_addr_t) {
  return post(ep, FI_INJECT | FI_REMOTE_CQ_DATA, SEND(ONE_BUFFER(buffer, length, NULL), .silent = true, .data = data));
}

struct fi_ops_msg message_ops = {
    .size = sizeof message_ops,
    .recv = receive_buffer,
    .recvv = receive_vector,
    .recvmsg = receive_message,
    .send = send_buffer,
    .sendv = send_vector,
    .sendmsg = send_message,
    .inject = inject_send,
    .senddata = send_with_data,
    .injectdata = inject_send_with_data,
};

// These two take the function's `address` and `key`.
#define READ(...) (request){.op = HCASIM_FI_READ, .address = address, .key = key, __VA_ARGS__}
#define WRITE(...) (request){.op = HCASIM_FI_WRITE, .address = address, .key = key, __VA_ARGS__}

static ssize_t post_rma(struct fid_ep *ep, enum hcasim_fi_op op, const struct fi_msg_rma *m, uint64_t flags) {
  if (m->rma_iov_count != 1)
    return REFUSE(FI_EINVAL, FI_LOG_EP_DATA, "the request has %zu remote pieces, and rma_iov_limit is 1", m->rma_iov_count);
  size_t length = 0;
  for (size_t i = 0; m->msg_iov && i < m->iov_count; i++) length += m->msg_iov[i].iov_len;
  if (length > m->rma_iov->len)
    return REFUSE(FI_EINVAL, FI_LOG_EP_DATA, "the request has %zu bytes, and its remote piece %zu", length, m->rma_iov->len);
  return post(ep, flags,
              (request){BUFFERS(m->msg_iov, m->desc, m->iov_count), CONTEXT(m->context), .op = op,
                        .address = m->rma_iov->addr, .key = m->rma_iov->key, .data = m->data});
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) {
  return post_rma(ep, HCASIM_FI_READ, m, flags);
}

static ssize_t read_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors, size_t count, fi_addr_t,
                           uint64_t address, uint64_t key, void *context) {
  return post(ep, defaults(ep), READ(BUFFERS(iov, descriptors, count), CONTEXT(context)));
}

static ssize_t read_buffer(struct fid_ep *ep, void *buffer, size_t length, void *descriptor, fi_addr_t, uint64_t address,
                           uint64_t key, void *context) {
  return post(ep, defaults(ep), READ(ONE_BUFFER(buffer, length, descriptor), CONTEXT(context)));
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *m, uint64_t flags) {
  return post_rma(ep, HCASIM_FI_WRITE, m, flags);
}

static ssize_t write_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors, size_t count, fi_addr_t,
                            uint64_t address, uint64_t key, void *context) {
  return post(ep, defaults(ep), WRITE(BUFFERS(iov, descriptors, count), CONTEXT(context)));
}

static ssize_t write_buffer(struct fid_ep *ep, const void *buffer, size_t length, void *descriptor, fi_addr_t,
                            uint64_t address, uint64_t key, void *context) {
  return post(ep, defaults(ep), WRITE(ONE_BUFFER(buffer, length, descriptor), CONTEXT(context)));
}

static ssize_t write_with_data(struct fid_ep *ep, const void *buffer, size_t length, void *descriptor, uint64_t data,
                               fi_addr_t, uint64_t address, uint64_t key, void *context) {
  return post(ep, defaults(ep) | FI_REMOTE_CQ_DATA, WRITE(ONE_BUFFER(buffer, length, descriptor), CONTEXT(context), .data = data));
}

static ssize_t inject_write(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t, uint64_t address, uint64_t key) {
  return post(ep, FI_INJECT, WRITE(ONE_BUFFER(buffer, length, NULL), .silent = true));
}

static ssize_t inject_write_with_data(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data, fi_addr_t,
                                      uint64_t address, uint64_t key) {
  return post(ep, FI_INJECT | FI_REMOTE_CQ_DATA, WRITE(ONE_BUFFER(buffer, length, NULL), .silent = true, .data = data));
}

struct fi_ops_rma rma_ops = {
    .size = sizeof rma_ops,
    .read = read_buffer,
    .readv = read_vector,
    .readmsg = read_message,
    .write = write_buffer,
    .writev = write_vector,
    .writemsg = write_message,
    .inject = inject_write,
    .writedata = write_with_data,
    .injectdata = inject_write_with_data,
};
