// The devices, their contexts and their files.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "front.h"

#define DEVICE(n)                                               \
  {.device = {.node_type = IBV_NODE_CA,                         \
              .transport_type = IBV_TRANSPORT_IB,               \
              .name = "hcasim" #n,                              \
              .dev_name = "uverbs" #n,                          \
              .dev_path = HCASIMDV_DEV_PATH #n,                 \
              .ibdev_path = "/sys/class/infiniband/hcasim" #n}, \
   .ops = &direct_ops}

static struct hcasimdv_device devices[HCASIM_MAX_DEVICES] = {
    DEVICE(0), DEVICE(1), DEVICE(2),  DEVICE(3),  DEVICE(4),  DEVICE(5),  DEVICE(6),  DEVICE(7),
    DEVICE(8), DEVICE(9), DEVICE(10), DEVICE(11), DEVICE(12), DEVICE(13), DEVICE(14), DEVICE(15),
};

// hcasim exec sets the variable. It is read once, so that the list never changes.
int device_count(void) {
  static int count;
  if (!__atomic_load_n(&count, __ATOMIC_RELAXED)) {
    const int given = atoi(getenv("HCASIM_DEVICES") ?: "1");
    __atomic_store_n(&count, given < 1 ? 1 : given > HCASIM_MAX_DEVICES ? HCASIM_MAX_DEVICES : given, __ATOMIC_RELAXED);
  }
  return __atomic_load_n(&count, __ATOMIC_RELAXED);
}

// It is negative for a device that is not in the list.
int device_index(const struct ibv_device *device) {
  int index = device_count() - 1;
  while (index >= 0 && device != &devices[index].device) index--;
  return index;
}

EXPORT struct ibv_device **ibv_get_device_list(int *count) {
  struct ibv_device **list = calloc((size_t)device_count() + 1, sizeof *list);
  for (int i = 0; list && i < device_count(); i++) list[i] = &devices[i].device;
  if (count) *count = list ? device_count() : 0;
  return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }

EXPORT const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }

// The index is the kernel's, and the kernel does not know this device.
EXPORT int ibv_get_device_index(struct ibv_device *) { return -1; }

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device) {
  return device_index(device) < 0 ? 0 : device_guid(device_index(device));
}

static struct ibv_context *new_context(struct ibv_device *device, int cmd_fd) {
  struct verbs_context *verbs = calloc(1, sizeof *verbs);
  if (!verbs) return NULL;
  verbs->sz = sizeof *verbs;
  verbs->context = (struct ibv_context){
      .device = device,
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
  return device_index(opened) >= 0 ? new_context(opened, -1) : as_null(ENODEV);
}

// The back finds the device.
EXPORT struct ibv_context *ibv_import_device(int cmd_fd) { return cmd_fd < 0 ? as_null(EINVAL) : new_context(NULL, cmd_fd); }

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
  static const char folder[] = "/dev/infiniband/";
  if (!path || strncmp(path, folder, sizeof folder - 1)) return path;
  for (int i = 0; i < device_count(); i++) {
    if (!strcmp(path + sizeof folder - 1, devices[i].device.dev_name)) return "/dev/null";
  }
  return path;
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
