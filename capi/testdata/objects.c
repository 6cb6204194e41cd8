// Handles, domains and imports.

#include "check.h"

static struct ibv_ah *own_ah(struct end *end) {
  union ibv_gid gid;
  OK(ibv_query_gid(end->context, 1, 0, &gid));
  struct ibv_ah_attr address = address_of(gid);
  return ibv_create_ah(end->pd, &address);
}

CASE(a_verb_goes_by_the_handle) {
  struct end a = open_end(), b = open_end();
  struct ibv_pd *pds[] = {ibv_alloc_pd(a.context), ibv_alloc_pd(a.context)};
  struct ibv_ah *ahs[] = {own_ah(&a), own_ah(&a)};
  struct ibv_mr *mr = ibv_reg_mr(a.pd, a.memory, 8, 0);
  CHECK(pds[0]->handle != pds[1]->handle && ahs[0]->handle != ahs[1]->handle && mr->handle != a.mr->handle);

  // A handle that names nothing, one of another context, and one of another kind.
  const struct { uint32_t handle; int error; } wrong[] = {{0xdeadbeef, ENOENT}, {b.pd->handle, ENOENT}, {a.cq->handle, EINVAL}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
    struct ibv_pd pd = *pds[0];
    struct ibv_mr region = *mr;
    struct ibv_ah ah = *ahs[0];
    pd.handle = region.handle = ah.handle = wrong[i].handle;
    FAILS(ibv_reg_mr(&pd, a.memory, 8, 0), NULL, EINVAL);
    EQUAL(ibv_dealloc_pd(&pd), wrong[i].error);
    EQUAL(ibv_dereg_mr(&region), wrong[i].error);
    EQUAL(ibv_destroy_ah(&ah), wrong[i].error);
  }
  OK(ibv_dealloc_pd(pds[0]));
  OK(ibv_dereg_mr(mr));
  OK(ibv_destroy_ah(ahs[0]));
}

CASE(a_verb_on_a_destroyed_object_fails) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_UD);
  struct ibv_ah *ah = own_ah(&a);
  OK(ibv_destroy_ah(ah));
  OK(ibv_dereg_mr(a.mr));
  // Their successors would be at the same addresses, were those free.
  struct ibv_ah *next_ah = own_ah(&a);
  struct ibv_mr *next_mr = ibv_reg_mr(a.pd, a.memory, 8, 0);
  struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND, .wr.ud = {ah, a.peer.qpn, QKEY}};
  EQUAL(ibv_post_send(a.qp, &wr, &bad), EINVAL);
  EQUAL(ibv_destroy_ah(ah), ENOENT);
  EQUAL(ibv_dereg_mr(a.mr), ENOENT);
  OK(ibv_destroy_ah(next_ah));
  OK(ibv_dereg_mr(next_mr));

  EQUAL(a.channel->refcnt, 1);
  OK(ibv_destroy_qp(a.qp));
  OK(ibv_destroy_cq(a.cq));
  OK(ibv_dealloc_pd(a.pd));
  EQUAL(a.channel->refcnt, 0);
  wr.wr.ud.ah = own_ah(&b);
  EQUAL(ibv_post_send(a.qp, &wr, &bad), EINVAL);
  EQUAL(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}), -EINVAL);
  EQUAL(ibv_destroy_qp(a.qp), ENOENT);
  EQUAL(ibv_destroy_cq(a.cq), ENOENT);
  FAILS(ibv_reg_mr(a.pd, a.memory, 8, 0), NULL, EINVAL);

  OK(ibv_close_device(b.context));
  EQUAL(ibv_post_send(b.qp, &wr, &bad), EINVAL);
  FAILS(ibv_alloc_pd(b.context), NULL, EINVAL);
  FAILS(ibv_close_device(b.context), -1, EINVAL);
}

struct pool {
  void *answer;  // unless it is the pool itself
  int lent;
  char *first;
  size_t first_size;
};

static void *lend(struct ibv_pd *, void *context, size_t size, size_t alignment, uint64_t) {
  struct pool *pool = context;
  if (pool->answer != pool) return pool->answer;
  char *memory = memset(aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment), 0, size);
  if (!pool->lent++) pool->first = memory, pool->first_size = size;
  return memory;
}

static void take_back(struct ibv_pd *, void *context, void *memory, uint64_t) {
  ((struct pool *)context)->lent--;
  free(memory);
}

CASE(a_parent_domain_stands_for_its_pd_and_provides_the_rings) {
  struct end a = open_end(), b = open_end();
  struct pool pool = {0};
  struct ibv_parent_domain_init_attr attr = {
      .td = ibv_alloc_td(a.context, &(struct ibv_td_init_attr){0}),
      .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      .alloc = lend, .free = take_back, .pd_context = &pool};
  FAILS(ibv_alloc_parent_domain(a.context, &attr), NULL, EINVAL);
  attr.pd = a.pd;
  CHECK(attr.td && (a.pd = ibv_alloc_parent_domain(a.context, &attr)));

  struct ibv_qp_init_attr init = qp_attributes(&a, IBV_QPT_RC);
  FAILS(ibv_create_qp(a.pd, &init), NULL, ENOMEM);
  pool.answer = IBV_ALLOCATOR_USE_DEFAULT;
  OK(ibv_destroy_qp(ibv_create_qp(a.pd, &init)));
  pool.answer = &pool;
  connect_ends(&a, &b, IBV_QPT_RC);
  EQUAL(pool.lent, 2);

  strcpy((char *)a.memory, "through my ring");
  for (unsigned flags = 0; flags <= IBV_SEND_INLINE; flags += IBV_SEND_INLINE) {  // the region is the PD's own
    post_recv(&b, 0, 100);
    post_send(&a, IBV_WR_SEND, 16, flags);
    expect(&b, IBV_WC_RECV);
    OK(strcmp((char *)b.memory, "through my ring"));
  }
  CHECK(memmem(pool.first, pool.first_size, a.memory, 16));

  OK(ibv_dereg_mr(a.mr));
  EQUAL(ibv_dealloc_pd(a.pd), EBUSY);
  OK(ibv_destroy_qp(a.qp));
  EQUAL(pool.lent, 0);
  EQUAL(ibv_dealloc_td(attr.td), EBUSY);
  EQUAL(ibv_dealloc_pd(attr.pd), EBUSY);
  OK(ibv_dealloc_pd(a.pd));
  OK(ibv_dealloc_td(attr.td));
  OK(ibv_dealloc_pd(attr.pd));
}

CASE(imported_objects_outlive_the_context_that_made_them) {
  struct end a = open_end(), maker = open_end(), b = {.memory = maker.memory};
  FAILS(ibv_import_device(-1), NULL, EINVAL);
  FAILS(ibv_import_device(maker.channel->fd), NULL, EOPNOTSUPP);
  CHECK(b.context = ibv_import_device(dup(maker.context->cmd_fd)));
  FAILS(ibv_import_pd(b.context, a.pd->handle), NULL, EINVAL);
  CHECK(b.pd = ibv_import_pd(b.context, maker.pd->handle));
  FAILS(ibv_import_mr(ibv_alloc_pd(b.context), maker.mr->handle), NULL, EINVAL);
  ibv_unimport_mr(ibv_import_mr(b.pd, maker.mr->handle));
  CHECK(b.mr = ibv_import_mr(b.pd, maker.mr->handle));
  CHECK(!b.mr->addr && b.mr->length == BYTES && b.mr->rkey == maker.mr->rkey);
  OK(ibv_close_device(maker.context));

  CHECK(b.cq = ibv_create_cq(b.context, DEPTH, NULL, NULL, 0));
  connect_ends(&a, &b, IBV_QPT_RC);
  strcpy((char *)b.memory, "shared");
  post_send(&a, IBV_WR_RDMA_READ, 7, 0);
  expect(&a, IBV_WC_RDMA_READ);
  OK(strcmp((char *)a.memory, "shared"));
  OK(ibv_dereg_mr(b.mr));
}

CASE(an_import_ends_once) {
  struct end end = open_end();
  struct ibv_pd *pd = ibv_import_pd(end.context, end.pd->handle);
  struct ibv_mr *mr = ibv_import_mr(pd, end.mr->handle), *destroyed = ibv_import_mr(pd, end.mr->handle);
  ibv_unimport_mr(mr);
  EQUAL(ibv_dereg_mr(mr), ENOENT);
  ibv_unimport_mr(mr);
  ibv_unimport_pd(pd);
  FAILS(ibv_reg_mr(pd, end.memory, 8, 0), NULL, EINVAL);
  ibv_unimport_pd(pd);
  OK(ibv_dereg_mr(destroyed));
  ibv_unimport_mr(destroyed);

  // Once the library has freed the structs, no two new objects may share one.
  static struct ibv_pd *pds[5000];
  for (int i = 0; i < 5000; i++) OK(ibv_dealloc_pd(ibv_alloc_pd(end.context)));
  for (int i = 0; i < 5000; i++) CHECK(pds[i] = ibv_alloc_pd(end.context));
  for (int i = 0; i < 5000; i++) OK(ibv_dealloc_pd(pds[i]));
}

// A region that has moved to a younger PD must not keep that PD past the context.
CASE(closing_a_context_frees_what_the_adapter_has_for_it) {
  struct end end = open_end();
  struct ibv_device_attr device;
  OK(ibv_query_device(end.context, &device));
  OK(ibv_rereg_mr(end.mr, IBV_REREG_MR_CHANGE_PD, ibv_alloc_pd(end.context), NULL, 0, 0));
  OK(ibv_close_device(end.context));
  struct ibv_context *context = open_context();
  for (int i = 0; i < device.max_pd; i++) CHECK(ibv_alloc_pd(context));
  FAILS(ibv_alloc_pd(context), NULL, ENOMEM);
}
