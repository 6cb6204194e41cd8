// Cases for a process with two devices, which gives itself faults. HCASIM names the command.

#include <sys/mman.h>

#include "../check.h"

static struct end open_end_on(int index) {
  int count;
  struct ibv_device **list = ibv_get_device_list(&count);
  CHECK(list && count == 2 && !list[2]);
  struct end end = {.context = ibv_open_device(list[index]), .memory = calloc(BYTES, 1)};
  ibv_free_device_list(list);
  CHECK(end.context);
  CHECK(end.pd = ibv_alloc_pd(end.context));
  CHECK(end.cq = ibv_create_cq(end.context, 4 * DEPTH, NULL, NULL, 0));
  CHECK(end.mr = ibv_reg_mr(end.pd, end.memory, BYTES, ALL_ACCESS));
  return end;
}

static void write_across(struct end *from, struct end *to, uint8_t value) {
  from->memory[0] = value;
  post_send(from, IBV_WR_RDMA_WRITE, 1, 0);
  post_send(from, IBV_WR_RDMA_READ, 1, 0);
  expect(from, IBV_WC_RDMA_WRITE);
  expect(from, IBV_WC_RDMA_READ);
  EQUAL(to->memory[0], value);
}

static enum ibv_port_state port_state(struct end *end) {
  struct ibv_port_attr port;
  OK(ibv_query_port(end->context, 1, &port));
  return port.state;
}

CASE(each_device_is_a_node_of_its_own) {
  struct end b = open_end_on(1), a = open_end_on(0);
  OK(strcmp(ibv_get_device_name(b.context->device), "hcasim1"));
  OK(access("/dev/infiniband/uverbs1", R_OK));
  FAILS(access("/dev/infiniband/uverbs2", R_OK), -1, ENOENT);
  struct ibv_device_attr attr;
  OK(ibv_query_device(b.context, &attr));
  CHECK(attr.node_guid == ibv_get_device_guid(b.context->device) && attr.node_guid != ibv_get_device_guid(a.context->device));
  connect_ends(&a, &b, IBV_QPT_RC);
  CHECK(b.peer.gid.raw[15] == 1 && a.peer.gid.raw[15] == 2);
  write_across(&a, &b, 7);
  write_across(&b, &a, 8);

  struct ibv_qp_init_attr init = qp_attributes(&b, IBV_QPT_RC);
  FAILS(ibv_create_qp(a.pd, &init), NULL, EINVAL);
  CHECK(ibv_import_device(dup(b.context->cmd_fd))->device == b.context->device);
}

CASE(a_registration_on_one_device_revives_no_old_key_of_another) {
  struct end a = open_end_on(0), b = open_end_on(1);
  connect_ends(&a, &b, IBV_QPT_RC);
  const int rights = PROT_READ | PROT_WRITE, kind = MAP_PRIVATE | MAP_ANONYMOUS;
  uint8_t *memory = mmap(NULL, 8192, rights, kind, -1, 0);
  struct ibv_mr *old = ibv_reg_mr(b.pd, memory, 8192, ALL_ACCESS);
  CHECK(old && mmap(memory, 8192, rights, kind | MAP_FIXED, -1, 0) == memory);
  CHECK(ibv_reg_mr(a.pd, memory + 4096, 4096, ALL_ACCESS));
  a.peer.rkey = old->rkey;
  a.peer.address = (uintptr_t)memory;
  a.memory[0] = 1;
  post_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
  next_wc(&a);
  OK(ibv_dereg_mr(old));  // which waits for DMA
  EQUAL(memory[0], 0);
}

CASE(a_link_goes_down_and_comes_back) {
  struct end a = open_end_on(0), b = open_end_on(1);
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(system("\"$HCASIM\" fault 'node: b, link: down'"));
  EQUAL(take_async_event(&b, IBV_EVENT_PORT_ERR).element.port_num, 1);
  CHECK(port_state(&b) == IBV_PORT_DOWN && port_state(&a) == IBV_PORT_ACTIVE);
  OK(system("\"$HCASIM\" fault 'node: b, link: up'"));
  take_async_event(&b, IBV_EVENT_PORT_ACTIVE);
  EQUAL(port_state(&b), IBV_PORT_ACTIVE);
  write_across(&a, &b, 9);
  CHECK(!readable(a.context->async_fd, 0));
}

CASE(a_node_crashes_and_restarts) {
  struct end a = open_end_on(0), b = open_end_on(1);
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(system("\"$HCASIM\" fault 'node: b, command: crash'"));
  take_async_event(&b, IBV_EVENT_DEVICE_FATAL);
  EQUAL(ibv_poll_cq(b.cq, 1, &(struct ibv_wc){0}), -EIO);
  post_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
  EQUAL(next_wc(&a).status, IBV_WC_RETRY_EXC_ERR);

  OK(ibv_close_device(a.context));
  OK(ibv_close_device(b.context));
  a = open_end_on(0), b = open_end_on(1);
  connect_ends(&a, &b, IBV_QPT_RC);
  write_across(&a, &b, 10);
}

// It leaves a send waiting, and prints the status in both forms.
CASE(a_send_waits_for_a_receive) {
  struct end a = open_end_on(0), b = open_end_on(1);
  connect_ends(&a, &b, IBV_QPT_RC);
  post_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
  post_send(&a, IBV_WR_SEND, 1, 0);
  post_recv(&a, 0, 8);
  OK(system("\"$HCASIM\" fault 'node: a, partition: d' && until \"$HCASIM\" status | grep -q 'RNR NAK'; do sleep 0.02; done && "
            "\"$HCASIM\" status && \"$HCASIM\" status --json"));
}
