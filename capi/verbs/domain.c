// Protection, parent and thread domains.

#include "front.h"

static struct ibv_pd *new_pd(struct ibv_context *context, uint32_t handle) {
  struct ibv_pd *pd = malloc(sizeof *pd);
  if (pd) *pd = (struct ibv_pd){.context = context, .handle = handle};
  return pd;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  struct ibv_pd *pd = new_pd(context, 0);
  return pd ? created(pd, CALL(alloc_pd, pd)) : NULL;
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle) {
  struct ibv_pd *pd = new_pd(context, handle);
  return pd ? created(pd, CALL(import_pd, pd)) : NULL;
}

EXPORT void ibv_unimport_pd(struct ibv_pd *pd) { given_up(pd, &pd->handle, 0); }

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd) { return given_up(pd, &pd->handle, CALL(dealloc_pd, pd)); }

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr) {
  const bool allocates = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
  if (attr->comp_mask & ~(uint32_t)(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
    return as_null(EOPNOTSUPP);
  if (allocates && (!attr->alloc || !attr->free)) return as_null(EINVAL);

  struct hcasim_parent *parent = malloc(sizeof *parent);
  if (!parent) return NULL;
  *parent = (struct hcasim_parent){
      .base.context = context,
      .attr = {.pd = attr->pd,
               .td = attr->td,
               .alloc = allocates ? attr->alloc : NULL,
               .free = allocates ? attr->free : NULL,
               .pd_context = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT ? attr->pd_context : NULL},
  };
  return created(parent, CALL(alloc_parent, parent));
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr) {
  if (attr->comp_mask) return as_null(EINVAL);
  struct hcasim_td *td = malloc(sizeof *td);
  if (!td) return NULL;
  *td = (struct hcasim_td){.base.context = context};
  return created(td, CALL(alloc_td, td));
}

static int dealloc_td(struct ibv_td *td) { return destroyed(td, CALL(dealloc_td, (struct hcasim_td *)td)); }

void add_domain_ops(struct verbs_context *context) {
  context->alloc_parent_domain = alloc_parent_domain;
  context->alloc_td = alloc_td;
  context->dealloc_td = dealloc_td;
}
