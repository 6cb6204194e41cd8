// An ordinary libibverbs program that checks the library. Its argument names
// the case to run; without one it lists them.
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

void add_case(const char *name, void (*run)(void));
_Noreturn void failed(const char *file, int line, const char *what, long long got, long long want);

#define CASE(name)                                                             \
  static void name(void);                                                      \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
  static void name(void)

#define EQUAL(got, want)                                             \
  do {                                                               \
    long long got_ = (long long)(got), want_ = (long long)(want);    \
    if (got_ != want_) failed(__FILE__, __LINE__, #got, got_, want_); \
  } while (0)
#define CHECK(condition) EQUAL(!!(condition), true)
#define OK(call) EQUAL(call, 0)

// The call must give `result` and set errno.
#define FAILS(call, result, error) \
  do {                             \
    errno = 0;                     \
    EQUAL(call, result);           \
    EQUAL(errno, error);           \
  } while (0)

enum { DEPTH = 8, BYTES = 1 << 20, INLINE = 64, QKEY = 0x1234, GRH = 40 };
enum { REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };
enum { ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE };

// What one end tells the other.
struct card {
  union ibv_gid gid;
  uint32_t qpn, rkey;
  uint64_t address;
};

// A context with one of everything. The CQ serves both queues.
struct end {
  struct ibv_context *context;
  struct ibv_pd *pd;
  struct ibv_comp_channel *channel;
  struct ibv_cq *cq;
  struct ibv_qp *qp;
  struct ibv_mr *mr;
  uint8_t *memory;
  struct card peer;
  // rtr_mask is added to that of the move to RTR. line leads to the other process, if there is one.
  int rtr_mask, line;
};

struct ibv_context *open_context(void);
// Leaves the QP to be made, from qp_attributes.
struct end open_end(void);
struct ibv_qp_init_attr qp_attributes(const struct end *end, enum ibv_qp_type type);
struct ibv_ah_attr address_of(union ibv_gid gid);
struct card card_of(const struct end *end);
void move_qp(struct end *end, enum ibv_qp_state state);
// Gives two ends of this process a QP if they have none, and connects them.
void connect_ends(struct end *a, struct end *b, enum ibv_qp_type type);
// Forks, and returns in both processes with an RC connection between their adapters. *child is 0 in the child.
struct end fork_connected(pid_t *child);
// The same, with QPs that make_qp makes.
struct end fork_connected_with(pid_t *child, void (*make_qp)(struct end *));
// Returns once the other process has called it too.
void meet(struct end *end);
// Meets a last time. The child then ends, and the parent waits for that.
void part(struct end *end, pid_t child);
void await_exit(pid_t child);

void post_recv(struct end *end, uint64_t id, uint32_t length);
// Posts a signaled request for the start of both memories.
void post_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t length, unsigned flags);
struct ibv_wc next_wc(struct end *end);
struct ibv_wc expect(struct end *end, enum ibv_wc_opcode opcode);
bool readable(int fd, int milliseconds);
struct ibv_async_event take_async_event(struct end *end, enum ibv_event_type type);
