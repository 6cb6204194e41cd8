// An ordinary libfabric program that checks the provider. check.h has the cases and their main.
#pragma once

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "../check.h"

#define API FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)
#define MR_MODES (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define ID(number) ((void *)(uintptr_t)(number))

enum { PATIENCE = 20000, MOMENT = 30 };

// How a case differs from the usual. The flags are those of bindings.
struct wishes {
  // The provider of the initiator, and of the target.
  const char *providers[2];
  uint64_t mode, op_flags, tx_flags, rx_flags, counted;
  int without_mr_modes;
  uint32_t addr_format, tclass;
  size_t depth, cq_size;
  enum fi_cq_format format;
  bool shared, eq_on_domain;
};

// One process's objects. The initiator is on node a and connects; the target is on node b and listens.
struct side {
  bool is_target;
  struct wishes wishes;
  struct fi_info *info;
  struct fid_fabric *fabric;
  struct fid_domain *domain;
  struct fid_eq *eq;
  struct fid_pep *pep;
  struct fid_ep *ep, *shared;
  struct fid_cq *tx, *rx;
  struct fid_cntr *counter;
  struct fid_mr *mr;
  void *desc;
  // Both processes can see both memories, which have BYTES each.
  uint8_t *memory, *peer_memory;
  struct {
    struct sockaddr_in6 name;
    uint64_t address, key;
  } peer;
  struct end link;
  pid_t child;
};

struct event {
  uint32_t kind;
  size_t length;
  struct fid *fid;
  struct fi_info *info;
  char data[256];
};

struct fi_info *usual_hints(void);
// Opens all but the endpoints, in this process.
struct side open_side(struct wishes wishes);
// Forks, and returns in both processes once the target listens.
struct side fork_sides(struct wishes wishes);
// Returns a bound and enabled endpoint.
struct fid_ep *new_endpoint(struct side *side, struct fi_info *info);
struct fid_ep *connect_sides(struct side *side);
struct side connected_sides(struct wishes wishes);
// Meets a last time. The target then ends, and the initiator waits for that.
void finish(struct side *side);
// Closes every object, which must succeed.
void close_side(struct side *side);

struct event expect_event(struct side *side, uint32_t kind);
struct fi_eq_err_entry expect_event_error(struct side *side, int error);
struct fi_cq_data_entry expect_entry(struct fid_cq *cq, void *context, uint64_t flags);
struct fi_cq_err_entry expect_error(struct fid_cq *cq, void *context, int error);
void expect_nothing(struct fid_cq *cq);
int descriptor_of(struct fid *fid);

// Writes the start of the memory to the start of the peer's.
ssize_t write_with(struct side *side, size_t length, uint64_t flags, void *context, uint64_t data);
void fill(uint8_t *bytes, size_t length, int seed);
bool filled(const uint8_t *bytes, size_t length, int seed);
