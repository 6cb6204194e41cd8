// The one device, its contexts and its file.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "front.h"

#define DEV_NAME "uverbs0"

static struct hcasimdv_device device = {
    .device = {.node_type = IBV_NODE_CA,
               .transport_type = IBV_TRANSPORT_IB,
               .name = "hcasim0",
               .dev_name = DEV_NAME,
               .dev_path = HCASIMDV_DEV_PATH "0",
               .ibdev_path = "/sys/class/infiniband/hcasim0"},
    .ops = &direct_ops,
};

EXPORT struct ibv_device **ibv_get_device_list(int *count) {
  struct ibv_device **list = calloc(2, sizeof *list);
  if (list) list[0] = &device.device;
  if (count) *count = list != NULL;
  return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }

EXPORT const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }

// The index is the kernel's, and the kernel does not know this device.
EXPORT int ibv_get_device_index(struct ibv_device *) { return -1; }

EXPORT __be64 ibv_get_device_guid(struct ibv_device *) { return device_guid(); }

static struct ibv_context *new_context(int cmd_fd) {
  struct verbs_context *verbs = calloc(1, sizeof *verbs);
  if (!verbs) return NULL;
  verbs->sz = sizeof *verbs;
  verbs->context = (struct ibv_context){
      .device = &device.device,
      .cmd_fd = cmd_fd,
      .num_comp_vectors = 1,
      .mutex = PTHREAD_MUTEX_INITIALIZER,
      .abi_compat = __VERBS_ABI_IS_EXTENDED,
  };
  // The inline verbs of verbs.h answer EOPNOTSUPP for the operations left null.
  add_query_ops(verbs);
  add_domain_ops(verbs);
  add_window_ops(verbs);
  add_cq_ops(verbs);
  add_qp_ops(verbs);
  return created(verbs, open_context(&verbs->context)) ? &verbs->context : NULL;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *opened) {
  return opened == &device.device ? new_context(-1) : as_null(ENODEV);
}

EXPORT struct ibv_context *ibv_import_device(int cmd_fd) { return cmd_fd < 0 ? as_null(EINVAL) : new_context(cmd_fd); }

EXPORT int ibv_close_device(struct ibv_context *context) {
  return as_minus_one(destroyed(verbs_get_ctx(context), close_context(context)));
}

// A destroyed struct rests here for a while. A verb on it then finds a stale
// handle and fails, where freed memory would crash it or be another object by now.
int destroyed(void *object, int error) {
  static void *resting[4096];
  static unsigned next;
  if (error) return as_errno(error);
  const unsigned place = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % (sizeof resting / sizeof *resting);
  free(__atomic_exchange_n(&resting[place], object, __ATOMIC_ACQ_REL));
  return 0;
}

// UCX passes over a device whose file is no character device that it may read and write.
static const char *stand_in(const char *path) {
  return path && !strcmp(path, "/dev/infiniband/" DEV_NAME) ? "/dev/null" : path;
}

static int stat_hook(const char *path, struct stat *status) { return fstatat(AT_FDCWD, stand_in(path), status, 0); }
static int access_hook(const char *path, int mode) { return faccessat(AT_FDCWD, stand_in(path), mode, 0); }
// What programs built against glibc 2.32 or older call.
static int xstat_hook(int, const char *path, struct stat *status) { return stat_hook(path, status); }

EXPORT_AS(stat, stat_hook);
EXPORT_AS(stat64, stat_hook);
EXPORT_AS(__xstat, xstat_hook);
EXPORT_AS(__xstat64, xstat_hook);
EXPORT_AS(access, access_hook);
