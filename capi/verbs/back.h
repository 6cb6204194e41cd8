// What the C front asks of the Go back. The front owns every verbs struct; the
// back keeps a driver object for each, found by the struct's address.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

// What the process learns when it takes its adapter.
struct hcasim_host {
  struct ibv_device_attr device;
  struct ibv_port_attr port;
  union ibv_gid gid;
  bool immediate;
  int socket;
};

// How many events a destroyed object had handed out, and so how many acknowledgements to wait for.
struct hcasim_events {
  uint32_t completion, async;
};

// Each call returns 0 or an errno value, except that poll_cq returns a count or a negated errno.
#define HCASIM_BACK(CALL)                                                                                       \
  CALL(attach, char *socket, bool verbose, struct hcasim_host *host)                                            \
  CALL(read_clock, uint64_t *nanoseconds)                                                                       \
  CALL(resolve_mac, struct ibv_ah_attr *attr, uint8_t *mac)                                                     \
  CALL(open_context, struct ibv_context *context)                                                               \
  CALL(close_context, struct ibv_context *context)                                                              \
  CALL(next_async_event, struct ibv_context *context, struct ibv_async_event *event)                            \
  CALL(alloc_pd, struct ibv_pd *pd)                                                                             \
  CALL(dealloc_pd, struct ibv_pd *pd)                                                                           \
  CALL(reg_mr, struct ibv_mr *mr, uint64_t iova, unsigned access)                                               \
  CALL(dereg_mr, struct ibv_mr *mr)                                                                             \
  CALL(create_ah, struct ibv_ah *ah, struct ibv_ah_attr *attr)                                                  \
  CALL(destroy_ah, struct ibv_ah *ah)                                                                           \
  CALL(create_channel, struct ibv_comp_channel *channel)                                                        \
  CALL(destroy_channel, struct ibv_comp_channel *channel)                                                       \
  CALL(next_cq_event, struct ibv_comp_channel *channel, struct ibv_cq **cq)                                     \
  CALL(create_cq, struct ibv_cq *cq)                                                                            \
  CALL(destroy_cq, struct ibv_cq *cq, struct hcasim_events *reported)                                           \
  CALL(arm_cq, struct ibv_cq *cq, bool solicited_only)                                                          \
  CALL(poll_cq, struct ibv_cq *cq, int count, struct ibv_wc *wc, uint64_t *timestamp)                           \
  CALL(create_srq, struct ibv_srq *srq, struct ibv_srq_attr *attr)                                              \
  CALL(destroy_srq, struct ibv_srq *srq, struct hcasim_events *reported)                                        \
  CALL(arm_srq, struct ibv_srq *srq, uint32_t limit)                                                            \
  CALL(query_srq, struct ibv_srq *srq, struct ibv_srq_attr *attr)                                               \
  CALL(post_srq_recv, struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)                    \
  CALL(create_qp, struct ibv_qp *qp, struct ibv_qp_cap *cap, bool signal_all)                                   \
  CALL(destroy_qp, struct ibv_qp *qp, struct hcasim_events *reported)                                           \
  CALL(modify_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)                                        \
  CALL(query_qp, struct ibv_qp *qp, struct ibv_qp_attr *attr, int *signal_all)                                  \
  CALL(post_send, struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)                          \
  CALL(post_batch, struct ibv_qp *qp, struct ibv_send_wr *wr)                                                   \
  CALL(post_recv, struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)

#define HCASIM_PROTOTYPE(name, ...) int hcasim_##name(__VA_ARGS__);
HCASIM_BACK(HCASIM_PROTOTYPE)
