// What the C front asks of the Go back. The front owns every verbs struct; the
// back keeps an object for each, found by the struct's context and handle.
#pragma once

#include "../fabric/back.h"
#include "infiniband/hcasimdv.h"

// The headers of rdma-core 44 have no FLUSH. These stand in for the names of any version.
#define IBV_WR_FLUSH 14
#define IBV_WC_FLUSH 8
#define IBV_QP_EX_WITH_FLUSH (1 << 11)
#define IBV_ACCESS_FLUSH_GLOBAL (1 << 8)
#define IBV_ACCESS_FLUSH_PERSISTENT (1 << 9)
#define IBV_FLUSH_MR 1

// An ibv_send_wr has no place for a FLUSH's operands, so ibv_wr_flush puts these over its `wr`.
struct hcasim_flush {
  uint64_t address, length;
  uint32_t rkey;
  uint8_t placement, selectivity;
};

enum { HCASIM_MAX_DEVICES = 16 };

struct hcasim_adapter {
  union ibv_gid gids[2];  // port.gid_tbl_len of them
  int node;
  int32_t link_down, failed;  // The back keeps these current.
};

// What the process learns when it takes its adapters, which are all of one build.
struct hcasim_host {
  struct ibv_device_attr device;
  struct ibv_port_attr port;
  struct ibv_packet_pacing_caps pacing;
  struct hcasimdv_device_attr direct;
  uint32_t max_counters;
  struct hcasim_adapter adapters[HCASIM_MAX_DEVICES];
  int socket;
  // From the front: how many adapters to take.
  int devices;
  // From the front: under a simulated clock, the count of goroutines that wait for the adapter.
  int32_t *duties;
};

// Verbs give these two no handle.
struct hcasim_channel {
  struct ibv_comp_channel base;
  uint32_t handle;
};

struct hcasim_td {
  struct ibv_td base;
  uint32_t handle;
};

// struct ibv_comp_cntr, which older headers lack.
struct hcasim_counter {
  struct ibv_context *context;
  uint32_t handle;
};

struct hcasim_parent {
  struct ibv_pd base;
  struct ibv_parent_domain_init_attr attr;
};

// How many events a destroyed object had handed out, and so how many acknowledgements to wait for.
struct hcasim_events {
  uint32_t completion, async;
};

// A wait that the back has begun. The front ends it with await, which gives
// EINPROGRESS every few milliseconds so that the program's signals are not held up.
struct hcasim_wait {
  int timeout;
  uintptr_t job;
};

// What cm_command returns when it must be called again with a context.
enum { HCASIM_NEEDS_ADAPTER = -1 };

// Each call returns 0 or an errno value, except that poll_cq returns a count or a negated errno.
#define HCASIM_BACK(CALL)                                                                                       \
  CALL(start, bool verbose)                                                                                     \
  CALL(attach, char *socket, char *node_name, int former_node, struct hcasim_host *host)                        \
  CALL(detach, void)                                                                                            \
  CALL(read_clock, struct ibv_context *context, uint64_t *nanoseconds)                                          \
  CALL(resolve_mac, struct ibv_context *context, struct ibv_ah_attr *attr, uint8_t *mac, uint16_t *vlan)        \
  CALL(open_context, struct ibv_context *context, int device)                                                   \
  CALL(import_context, struct ibv_context *context)                                                             \
  CALL(close_context, struct ibv_context *context)                                                              \
  CALL(next_async_event, struct ibv_context *context, struct ibv_async_event *event)                            \
  CALL(alloc_pd, struct ibv_pd *pd)                                                                             \
  CALL(alloc_parent, struct hcasim_parent *parent)                                                              \
  CALL(import_pd, struct ibv_pd *pd)                                                                            \
  CALL(dealloc_pd, struct ibv_pd *pd)                                                                           \
  CALL(alloc_td, struct hcasim_td *td)                                                                          \
  CALL(dealloc_td, struct hcasim_td *td)                                                                        \
  CALL(reg_mr, struct ibv_mr *mr, uint64_t iova, unsigned access)                                               \
  CALL(rereg_mr, struct ibv_mr *mr, int changes, struct ibv_mr *wanted, unsigned access)                        \
  CALL(import_mr, struct ibv_mr *mr)                                                                            \
  CALL(dereg_mr, struct ibv_mr *mr)                                                                             \
  CALL(alloc_mw, struct ibv_mw *mw)                                                                             \
  CALL(dealloc_mw, struct ibv_mw *mw)                                                                           \
  CALL(create_ah, struct ibv_ah *ah, struct ibv_ah_attr *attr)                                                  \
  CALL(destroy_ah, struct ibv_ah *ah)                                                                           \
  CALL(create_channel, struct hcasim_channel *channel)                                                          \
  CALL(destroy_channel, struct hcasim_channel *channel)                                                         \
  CALL(next_cq_event, struct hcasim_channel *channel, struct ibv_cq **cq)                                       \
  CALL(create_cq, struct ibv_cq *cq, struct ibv_pd *parent)                                                     \
  CALL(destroy_cq, struct ibv_cq *cq, struct hcasim_events *reported)                                           \
  CALL(resize_cq, struct ibv_cq *cq, int size)                                                                  \
  CALL(arm_cq, struct ibv_cq *cq, bool solicited_only)                                                          \
  CALL(poll_cq, struct ibv_cq *cq, int count, struct ibv_wc *wc, uint64_t *timestamp)                           \
  CALL(create_srq, struct ibv_srq *srq, struct ibv_srq_attr *attr)                                              \
  CALL(destroy_srq, struct ibv_srq *srq, struct hcasim_events *reported)                                        \
  CALL(modify_srq, struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)                                    \
  CALL(query_srq, struct ibv_srq *srq, struct ibv_srq_attr *attr)                                               \
  CALL(post_srq_recv, struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)                    \
  CALL(create_qp, struct ibv_qp *qp, struct ibv_qp_init_attr *init, struct hcasimdv_qp_init_attr *direct)       \
  CALL(destroy_qp, struct ibv_qp *qp, struct hcasim_events *reported)                                           \
  CALL(modify_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)                                        \
  CALL(limit_rate, struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)                                      \
  CALL(query_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int *signal_all)                                  \
  CALL(post_send, struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)                          \
  CALL(post_batch, struct ibv_qp *qp, struct ibv_send_wr *wr)                                                   \
  CALL(post_recv, struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)                          \
  CALL(create_counter, struct hcasim_counter *counter, uint32_t type)                                           \
  CALL(destroy_counter, struct hcasim_counter *counter)                                                         \
  CALL(attach_counter, struct ibv_qp *qp, struct hcasim_counter *counter, uint32_t operations)                  \
  CALL(read_counter, struct hcasim_counter *counter, bool errors, uint64_t *value)                              \
  CALL(set_counter, struct hcasim_counter *counter, bool errors, uint64_t value)                                \
  CALL(add_counter, struct hcasim_counter *counter, bool errors, uint64_t amount)                               \
  CALL(inline_limit, uint32_t sges, uint32_t bytes, uint32_t *limit)                                            \
  CALL(query_send, struct ibv_qp *qp, struct ibv_send_wr *wr, struct hcasimdv_send_attr *attr)                  \
  CALL(query_inject_failure, struct ibv_qp *qp, struct hcasimdv_inject_failure *failure)                        \
  CALL(find_notice, struct ibv_wc *wc, void *buffer, size_t length, struct hcasimdv_notice *notice)             \
  CALL(read_count, struct ibv_qp *qp, uint32_t which, uint64_t *value)                                          \
  CALL(create_sender, struct hcasimdv_sender *sender, struct ibv_qp *qp, size_t buffer_bytes)                   \
  CALL(destroy_sender, struct hcasimdv_sender *sender)                                                          \
  CALL(wait_count, struct hcasim_wait *wait, struct ibv_qp *qp, uint32_t which, uint64_t goal, uint64_t *value) \
  CALL(wait_send_room, struct hcasim_wait *wait, struct ibv_qp *qp, uint32_t slots)                             \
  CALL(sender_post, struct hcasim_wait *wait, struct hcasimdv_sender *sender, struct ibv_send_wr *wr,           \
       void *data, size_t length)                                                                               \
  CALL(sender_flush, struct hcasim_wait *wait, struct hcasimdv_sender *sender)                                  \
  CALL(cm_open, int program, int library, uint64_t guid)                                                        \
  CALL(cm_command, int fd, void *bytes, size_t size, struct ibv_context *held, int *node)                       \
  HCASIM_FABRIC(CALL)                                                                                           \
  CALL(await, struct hcasim_wait *wait)

#define HCASIM_PROTOTYPE(name, ...) int hcasim_##name(__VA_ARGS__);
HCASIM_BACK(HCASIM_PROTOTYPE)
