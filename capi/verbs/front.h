// The preloaded half of the library. It is plain C, so that a shell or wrapper
// that inherits it gets no Go runtime; that comes with the first use of the device.
#pragma once

#include "call.h"

#define EXPORT __attribute__((visibility("default")))
// Exports a function of this file under a name, whatever the headers say of that name.
#define EXPORT_AS(name, function) EXPORT __typeof__(function) exported_##name __asm__(#name) __attribute__((alias(#function)))

enum { PORT = 1, DEFAULT_PKEY = 0xffff };

extern struct hcasim_back back;
extern struct hcasim_host host;

// The first context loads the back and takes the adapters. One that has a cmd_fd
// already is imported. Both return 0 or an errno value.
int open_context(struct ibv_context *context);
int close_context(struct ibv_context *context);

// start_back loads the back and takes no adapter. prefer_node names the one
// to take if it is free and HCASIM_NODE is not set; a negative node is no wish.
int start_back(void);
void prefer_node(int node);

// Gives the context that keeps the adapter for the connection manager. The first call opens it, with a wish for a node.
int hold_adapter(int node, struct ibv_context **context);

// A device's index is the number in its name. The connection manager and the libfabric provider have only the first.
int device_count(void);
int device_index(const struct ibv_device *device);
__be64 device_guid(int index);

static inline struct hcasim_adapter *adapter_of(const struct ibv_context *context) {
  return &host.adapters[device_index(context->device)];
}

// enter_go fails in a forked child that has not opened the device; otherwise it blocks signals until leave_go.
int enter_go(sigset_t *saved);
void leave_go(const sigset_t *saved);

// The three ways in which verbs report an error. All set errno, as callers often read it regardless.
static inline int as_errno(int error) {
  if (error) errno = error;
  return error;
}

static inline int as_minus_one(int error) { return as_errno(error) ? -1 : 0; }

static inline void *as_null(int error) {
  errno = error;
  return NULL;
}

// Ends a verb that creates an object from malloc, or one that destroys it.
static inline void *created(void *object, int error) {
  if (!error) return object;
  free(object);
  return as_null(error);
}

int destroyed(void *object, int error);

// The same for a PD or a region, whose handle other structs may share. This one then names nothing, and is freed only once.
static inline int given_up(void *object, uint32_t *handle, int error) {
  return error || __atomic_exchange_n(handle, 0, __ATOMIC_RELAXED) ? destroyed(object, error) : 0;
}

// A caller built against another header has a struct of another size.
static inline int copy_sized(void *to, size_t size, const void *from, size_t known) {
  memset(to, 0, size);
  memcpy(to, from, size < known ? size : known);
  return 0;
}

// Waits until a socket of the back is readable, and returns 0 or an errno value.
int await_event(int fd);

// Waits, as the manual says, until the program has acknowledged the events that it has fetched.
void await_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged, uint32_t reported);

// Each file puts its own functions into a new context.
void add_query_ops(struct verbs_context *context);
void add_domain_ops(struct verbs_context *context);
void add_window_ops(struct verbs_context *context);
void add_cq_ops(struct verbs_context *context);
void add_qp_ops(struct verbs_context *context);

// A QP, with the requests built since ibv_wr_start.
struct qp {
  struct ibv_qp_ex ex;
  // The builders that newer headers have added to that struct.
  void (*newer[8])(struct ibv_qp_ex *);
  bool extended;
  uint32_t max_inline;
  pthread_mutex_t batch_lock;
  struct ibv_send_wr *first, *last;
  int batch_error;
};

void add_wr_ops(struct qp *qp);

// What hcasimdv.h needs of the other files. direct is null for an ordinary QP.
extern const struct hcasimdv_ops direct_ops;
struct ibv_qp *create_extended_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init,
                                  struct hcasimdv_qp_init_attr *direct);
void wr_write_then_send(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 value);
