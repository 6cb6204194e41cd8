// The one device, and its contexts.

#include "front.h"

static struct ibv_device device = {
    .node_type = IBV_NODE_CA,
    .transport_type = IBV_TRANSPORT_IB,
    .name = "hcasim0",
    .dev_name = "uverbs0",
    .dev_path = "/sys/class/infiniband_verbs/hcasim0",
    .ibdev_path = "/sys/class/infiniband/hcasim0",
};

EXPORT struct ibv_device **ibv_get_device_list(int *count) {
  struct ibv_device **list = calloc(2, sizeof *list);
  if (list) list[0] = &device;
  if (count) *count = list != NULL;
  return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }

EXPORT const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }

// The index is the kernel's, and the kernel does not know this device.
EXPORT int ibv_get_device_index(struct ibv_device *) { return -1; }

EXPORT __be64 ibv_get_device_guid(struct ibv_device *) { return as_errno(attach()) ? 0 : host.device.node_guid; }

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *opened) {
  int error = opened == &device ? attach() : ENODEV;
  if (error) return as_null(error);

  struct verbs_context *verbs = calloc(1, sizeof *verbs);
  if (!verbs) return NULL;
  verbs->sz = sizeof *verbs;
  verbs->context = (struct ibv_context){
      .device = &device,
      .cmd_fd = -1,
      .num_comp_vectors = 1,
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .abi_compat = __VERBS_ABI_IS_EXTENDED,
  };
  // The inline verbs of verbs.h answer EOPNOTSUPP for the operations left null.
  add_query_ops(verbs);
  add_cq_ops(verbs);
  add_qp_ops(verbs);
  return created(verbs, CALL(open_context, &verbs->context)) ? &verbs->context : NULL;
}

EXPORT int ibv_close_device(struct ibv_context *context) {
  return as_minus_one(destroyed(verbs_get_ctx(context), CALL(close_context, context)));
}
