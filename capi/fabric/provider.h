// The libfabric provider. These files have the API's structs and function tables,
// and match hints. What the objects do is in Go, in capi/internal/ofi.
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_log.h>

#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) < FI_VERSION(1, 17)
#error "libfabric is older than 1.17"
#endif

// The provider reaches Go as the verbs do, through the library that it is linked with.
#define back (*hcasim_front.calls)
#define enter_go hcasim_front.enter
#define leave_go hcasim_front.leave
#include "../verbs/call.h"

#define FABRIC_NAME "hcasim"
#define DOMAIN_NAME "hcasim0"

// The struct that has a member at this address.
#define OUTER(type, member, pointer) ((type *)((char *)(pointer) - offsetof(type, member)))

extern struct fi_provider provider;
// Both are valid once start has succeeded.
extern struct hcasim_fi_limits limits;
extern struct ibv_context *adapter;

// Takes an adapter, unless the process has one. Returns 0 or a negated error.
int start(void);

// Logs why a call is refused, and gives the negated error.
#define REFUSE(error, subsystem, format, ...)                              \
  ({                                                                       \
    FI_WARN(&provider, subsystem, format "\n" __VA_OPT__(, ) __VA_ARGS__); \
    -(error);                                                              \
  })

// Stands in a table for any function that the provider lacks.
ssize_t not_offered(void);
#define NOT_OFFERED ((void *)not_offered)

// What every object has before its fid_ struct.
struct object {
  struct hcasim_fi handle;
  // Is FI_WAIT_NONE for an object that is neither a queue nor a counter.
  enum fi_wait_obj wait;
};

// Each object is a struct of these two members, and then its own.
#define OBJECT(type)    \
  struct object object; \
  type base

struct any {
  OBJECT(struct fid);
};

static inline struct object *object_of(const void *fid) { return &OUTER(struct any, base, fid)->object; }
static inline struct hcasim_fi *handle_of(const void *fid) { return &object_of(fid)->handle; }

// Returns the fid of a zeroed object of this size, or null.
void *new_object(size_t size, size_t class, struct fi_ops *ops, void *context);
// Ends a call that opens an object: stores it, or frees it and negates the back's error.
int opened(void *fid, void *out, int error);
// Tells an object of this provider from another's, by its table.
bool is_ours(const struct fid *fid);
int close_object(struct fid *fid);
int no_extensions(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

#define FID_OPS(close_, bind_, control_) \
  {.size = sizeof(struct fi_ops), .close = close_, .bind = bind_, .control = control_, .ops_open = no_extensions}

// info.c

enum { DEFAULT_DEPTH = 256, DEFAULT_PIECES = 4 };

#define LEVELS (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)
#define TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | LEVELS)
// A receive completes once its data is visible, which meets every level.
#define RX_OP_FLAGS (FI_COMPLETION | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
             struct fi_info **info);

// hints.c

// All that an endpoint can have.
uint64_t all_caps(void);
uint64_t message_order(void);
// These log each reason why the answer is no. The first takes hints, or the fi_info for a new object.
bool can_meet(const struct fi_info *hints, enum fi_log_level level);
bool can_receive(const struct fi_rx_attr *attr, enum fi_log_level level);

// address.c

bool read_address(const void *address, size_t length, struct hcasim_fi_address *out);
// Writes as fi_getname does.
int write_address(const struct hcasim_fi_address *address, void *out, size_t *length);
// Puts a copy from malloc into an fi_info.
bool store_address(const struct hcasim_fi_address *address, void **out, size_t *length);
bool resolve(const char *node, const char *service, uint64_t flags, uint32_t format, struct hcasim_fi_address *out);
bool is_ipv4(const struct hcasim_fi_address *address);
// Says whether the address means this host: none, or loopback.
bool is_vague(const struct hcasim_fi_address *address);
// The node that has the address, or a negative number.
int node_of(const struct hcasim_fi_address *address);

// wait.c

// Sets the kind of wait. It returns what `opened` takes.
int choose_wait(void *fid, enum fi_wait_obj wanted);
int control_wait(struct fid *fid, int command, void *argument);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
// Waits until a CQ or EQ has something. Returns 0, or what a blocking read does.
int await_queue(struct fid *fid, int timeout);
const char *explain(bool of_eq, int cause, char *text, size_t size);
// Fills in the last two fields of an error entry: with a copy if the program has given a buffer, and otherwise with `own`.
void give_error_data(const struct fid_fabric *fabric, void *own, size_t length, void **data, size_t *size);

// The fabric, and the connection requests that its program has been shown and has not answered.
struct fabric {
  OBJECT(struct fid_fabric);
  pthread_mutex_t lock;
  struct request *requests;
};

struct request {
  struct fid base;
  uint64_t number;
  struct request *next;
};

struct domain {
  OBJECT(struct fid_domain);
  struct fabric *fabric;
};

// An endpoint, an alias of one, or a shared receive context.
struct endpoint {
  OBJECT(struct fid_ep);
  // Is the endpoint's own, but for an alias.
  struct hcasim_fi *target;
  uint64_t tx_flags, rx_flags;
  struct fabric *fabric;
  uint64_t request;
  bool has_destination;
  struct hcasim_fi_address destination;
};

static inline struct endpoint *endpoint_of(const void *fid) { return OUTER(struct endpoint, base, fid); }

// What the back knows an endpoint by, whether it is active or passive.
static inline struct hcasim_fi *target_of(const struct fid *fid) {
  return fid->fclass == FI_CLASS_PEP ? handle_of(fid) : endpoint_of(fid)->target;
}

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context);
int open_eq(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context);
int open_passive(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out, void *context);
int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context);
int open_counter(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out, void *context);
int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context);
int open_receives(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **out, void *context);
int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
                 uint64_t flags);

int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags);
// Gives a new endpoint or passive one the source address of its fi_info, if that has one.
int take_source(struct fid *fid, const struct fi_info *info);
// Returns the fi_info of a connection request to a passive endpoint, or null.
struct fi_info *describe_request(struct fid *passive, const struct hcasim_fi_event *event);
// Frees a request's handle, and rejects the request unless it has been answered.
void forget_request(struct fabric *fabric, uint64_t number, bool answered);

// Posts to the transmit context, with these flags in place of the request's.
ssize_t post(struct fid_ep *ep, uint64_t flags, struct hcasim_fi_request request);

extern struct fi_ops_ep option_ops;
extern struct fi_ops_cm connection_ops;
extern struct fi_ops_msg message_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
