// Protection domains and memory regions.

#include "front.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  struct ibv_pd *pd = malloc(sizeof *pd);
  if (!pd) return NULL;
  *pd = (struct ibv_pd){.context = context};
  return created(pd, CALL(alloc_pd, pd));
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd) { return destroyed(pd, CALL(dealloc_pd, pd)); }

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                       unsigned access) {
  struct ibv_mr *mr = malloc(sizeof *mr);
  if (!mr) return NULL;
  *mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = address, .length = length};
  return created(mr, CALL(reg_mr, mr, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, (unsigned)access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, (unsigned)access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr) { return destroyed(mr, CALL(dereg_mr, mr)); }
