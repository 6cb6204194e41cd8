// What the libfabric provider asks of the Go back. This file needs none of
// libfabric's headers, so the back builds without them. Flags are libfabric's.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct ibv_context;
struct hcasim_wait;

// Names one of the back's objects, as a verbs struct does.
struct hcasim_fi {
  struct ibv_context *context;
  uint32_t handle;
};

// An IPv4 address is mapped into IPv6. The port is in host order.
struct hcasim_fi_address {
  uint8_t ip[16];
  uint16_t port;
};

struct hcasim_fi_limits {
  // One that the adapter lacks is all zeros.
  struct hcasim_fi_address ipv4, ipv6;
  size_t endpoints, regions, counters, depth, pieces, message, inject, connection_data;
  bool immediate, atomic_write;
};

struct hcasim_fi_queue {
  size_t size, pieces;
};

struct hcasim_fi_endpoint {
  uintptr_t owner;
  struct hcasim_fi_queue transmit, receive;
  size_t inject_size;
  uint8_t traffic_class;
  bool rx_cq_data;
  uint64_t request;
};

// In the order of package ofi's.
enum hcasim_fi_op {
  HCASIM_FI_SEND,
  HCASIM_FI_WRITE,
  HCASIM_FI_READ,
  HCASIM_FI_ADD,
  HCASIM_FI_FETCH_ADD,
  HCASIM_FI_COMPARE_SWAP,
  HCASIM_FI_LOAD,
  HCASIM_FI_STORE,
};

// A receive has only the first five fields.
struct hcasim_fi_request {
  const struct iovec *iov;
  void **descriptors;
  size_t count;
  uintptr_t context;
  uint64_t flags;
  enum hcasim_fi_op op;
  bool silent;
  uint64_t address, key, data, operand, compare;
};

struct hcasim_fi_entry {
  uintptr_t context;
  uint64_t flags, length, data;
  int error, status;
};

enum { HCASIM_FI_EVENT_BYTES = 256 };

struct hcasim_fi_event {
  uint32_t kind;
  uintptr_t owner;
  int error, cause;
  uint64_t request;
  struct hcasim_fi_address remote;
  size_t length;
  uint8_t data[HCASIM_FI_EVENT_BYTES];
};

// Is told why a call has failed.
typedef void hcasim_fi_log(const char *reason);

// Each call returns 0 or one of libfabric's error numbers. A call that opens an object is given its parent.
#define HCASIM_FABRIC(CALL)                                                                                          \
  CALL(fi_start, hcasim_fi_log *log, struct hcasim_fi_limits *limits)                                                \
  CALL(fi_open_plain, struct hcasim_fi *object, struct hcasim_fi *parent)                                            \
  CALL(fi_open_domain, struct hcasim_fi *domain, struct hcasim_fi *fabric, bool virtual_addresses)                   \
  CALL(fi_open_region, struct hcasim_fi *region, struct hcasim_fi *domain, struct iovec *memory, uint64_t access,    \
       uint64_t *key)                                                                                                \
  CALL(fi_open_cq, struct hcasim_fi *cq, struct hcasim_fi *domain, size_t size)                                      \
  CALL(fi_open_eq, struct hcasim_fi *eq, struct hcasim_fi *fabric)                                                   \
  CALL(fi_open_counter, struct hcasim_fi *counter, struct hcasim_fi *domain, bool bytes)                             \
  CALL(fi_open_receives, struct hcasim_fi *receives, struct hcasim_fi *domain, struct hcasim_fi_queue *config)       \
  CALL(fi_open_endpoint, struct hcasim_fi *endpoint, struct hcasim_fi *domain, struct hcasim_fi_endpoint *config)    \
  CALL(fi_open_listener, struct hcasim_fi *listener, struct hcasim_fi *fabric, uintptr_t owner)                      \
  CALL(fi_close, struct hcasim_fi *object)                                                                           \
  CALL(fi_bind, struct hcasim_fi *to, struct hcasim_fi *object, uint64_t flags)                                      \
  CALL(fi_enable, struct hcasim_fi *endpoint)                                                                        \
  CALL(fi_set_name, struct hcasim_fi *endpoint, struct hcasim_fi_address *name)                                      \
  CALL(fi_get_name, struct hcasim_fi *endpoint, struct hcasim_fi_address *name)                                      \
  CALL(fi_get_peer, struct hcasim_fi *endpoint, struct hcasim_fi_address *peer)                                      \
  CALL(fi_set_backlog, struct hcasim_fi *listener, int backlog)                                                      \
  CALL(fi_listen, struct hcasim_fi *listener)                                                                        \
  CALL(fi_connect, struct hcasim_fi *endpoint, struct hcasim_fi_address *to, void *data, size_t length)              \
  CALL(fi_accept, struct hcasim_fi *endpoint, void *data, size_t length)                                             \
  CALL(fi_reject, uint64_t request, void *data, size_t length)                                                       \
  CALL(fi_shutdown, struct hcasim_fi *endpoint)                                                                      \
  CALL(fi_post, struct hcasim_fi *endpoint, struct hcasim_fi_request *request)                                       \
  CALL(fi_post_recv, struct hcasim_fi *endpoint, struct hcasim_fi_request *request)                                  \
  CALL(fi_read_cq, struct hcasim_fi *cq, struct hcasim_fi_entry *entries, size_t *count)                             \
  CALL(fi_read_cq_error, struct hcasim_fi *cq, struct hcasim_fi_entry *entry)                                        \
  CALL(fi_signal, struct hcasim_fi *cq)                                                                              \
  CALL(fi_read_eq, struct hcasim_fi *eq, size_t room, bool peek, struct hcasim_fi_event *event)                      \
  CALL(fi_read_eq_error, struct hcasim_fi *eq, bool peek, struct hcasim_fi_event *event)                             \
  CALL(fi_write_eq, struct hcasim_fi *eq, uint32_t kind, void *data, size_t length)                                  \
  CALL(fi_read_counter, struct hcasim_fi *counter, bool errors, uint64_t *value)                                     \
  CALL(fi_change_counter, struct hcasim_fi *counter, bool errors, bool add, uint64_t value)                          \
  CALL(fi_wait_counter, struct hcasim_wait *wait, struct hcasim_fi *counter, uint64_t threshold)                     \
  CALL(fi_explain, bool of_eq, int cause, char *text, size_t size)                                                   \
  CALL(fi_descriptor, struct hcasim_fi *object, int *fd)                                                             \
  CALL(fi_try_wait, struct hcasim_fi *object)                                                                        \
  CALL(fi_wait, struct hcasim_wait *wait, struct hcasim_fi *queue)                                                   \
  CALL(fi_interrupt, struct hcasim_wait *wait)
