// The libfabric provider: writes at each completion level, from unregistered memory, of which the
// target learns by CQ data, by completions and by a counter. To stay short, one process is both sides.
//
//   cc fabric.c -o fabric -lfabric
//   hcasim exec -- ./fabric

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(ssize_t result, const char *call) {
  if (result >= 0) return;
  fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
  exit(1);
}

#define MUST(call) must(call, #call)

static struct fid_domain *domain;
static struct fid_eq *eq;

struct side {
  struct fid_ep *ep;
  struct fid_cq *cq;
  struct fid_cntr *writes;
};

static struct side open_side(struct fi_info *info) {
  struct side side;
  MUST(fi_endpoint(domain, info, &side.ep, NULL));
  MUST(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_UNSPEC}, &side.cq, NULL));
  MUST(fi_cntr_open(domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &side.writes, NULL));
  MUST(fi_ep_bind(side.ep, &eq->fid, 0));
  MUST(fi_ep_bind(side.ep, &side.cq->fid, FI_TRANSMIT | FI_RECV | FI_REMOTE_WRITE));
  MUST(fi_ep_bind(side.ep, &side.writes->fid, FI_REMOTE_WRITE));
  return side;
}

static struct fi_info *next_event(void) {
  uint32_t kind;
  struct fi_eq_cm_entry event;
  MUST(fi_eq_sread(eq, &kind, &event, sizeof event, -1, 0));
  return event.info;
}

int main(void) {
  // Neither FI_RX_CQ_DATA nor FI_MR_LOCAL is offered: no receive is posted, and the source is not registered.
  struct fi_info *hints = fi_allocinfo(), *info;
  hints->fabric_attr->prov_name = strdup("hcasim");
  hints->ep_attr->type = FI_EP_MSG;
  hints->caps = FI_RMA | FI_RMA_EVENT;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->cq_data_size = 4;
  hints->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_ALLOCATED;
  MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));

  static char message[] = "hello", memory[sizeof message];
  struct fid_fabric *fabric;
  struct fid_mr *mr;
  MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
  MUST(fi_eq_open(fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &eq, NULL));
  MUST(fi_domain(fabric, info, &domain, NULL));
  MUST(fi_mr_reg(domain, memory, sizeof memory, FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL));

  struct fid_pep *listener;
  struct sockaddr_in name;
  MUST(fi_passive_ep(fabric, info, &listener, NULL));
  MUST(fi_pep_bind(listener, &eq->fid, 0));
  MUST(fi_listen(listener));
  MUST(fi_getname(&listener->fid, &name, &(size_t){sizeof name}));
  const struct side initiator = open_side(info);
  MUST(fi_connect(initiator.ep, &name, NULL, 0));
  const struct side target = open_side(next_event());
  MUST(fi_accept(target.ep, NULL, 0));
  next_event();  // FI_CONNECTED, for each side
  next_event();

  struct fi_cq_data_entry entry;
  MUST(fi_writedata(initiator.ep, message, sizeof message, NULL, 42, 0, 0, fi_mr_key(mr), NULL));
  MUST(fi_cq_sread(initiator.cq, &entry, 1, NULL, -1));
  printf("delivered: %s\n", memory);

  MUST(fi_cntr_wait(target.writes, 1, -1));
  MUST(fi_cq_sread(target.cq, &entry, 1, NULL, -1));
  printf("immediate: %u, writes: %u\n", (unsigned)entry.data, (unsigned)fi_cntr_read(target.writes));

  // A level for one request. These say less than a delivery, and come sooner.
  const struct fi_msg_rma write = {
      .msg_iov = &(struct iovec){message, 2},
      .iov_count = 1,
      .rma_iov = &(struct fi_rma_iov){.len = 2, .key = fi_mr_key(mr)},
      .rma_iov_count = 1,
  };
  MUST(fi_writemsg(initiator.ep, &write, FI_INJECT_COMPLETE | FI_MORE));
  MUST(fi_writemsg(initiator.ep, &write, FI_TRANSMIT_COMPLETE));
  for (int i = 0; i < 2; i++) MUST(fi_cq_sread(initiator.cq, &entry, 1, NULL, -1));

  // Up to inject_size, a write needs no completion at the initiator. The target has asked for one of each.
  MUST(fi_inject_write(initiator.ep, "HELLO", 5, 0, 0, fi_mr_key(mr)));
  for (int i = 0; i < 3; i++) MUST(fi_cq_sread(target.cq, &entry, 1, NULL, -1));
  printf("injected: %s, %zu bytes of at most %zu\n", memory, entry.len, info->tx_attr->inject_size);
}
