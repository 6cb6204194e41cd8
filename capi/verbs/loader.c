// Programs that load libibverbs by name, and take its functions from the handle.

#include <dlfcn.h>
#include <stdio.h>

#include "front.h"

#define LIBRARY "libibverbs.so"

static void *next_dlopen(const char *file, int flags) {
  void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
  // This is a tail call, and so is the call of this function below: the loader
  // finds the run path, and $ORIGIN, by the return address.
  return next(file, flags);
}

// Whoever asks for libibverbs gets this library. The real one is loaded too, for the functions below.
static void *dlopen_hook(const char *file, int flags) {
  if (!file || strncmp(basename(file), LIBRARY, strlen(LIBRARY))) return next_dlopen(file, flags);
  Dl_info self;
  return next_dlopen(file, flags) && dladdr(&back, &self) ? next_dlopen(self.dli_fname, flags) : NULL;
}

EXPORT_AS(dlopen, dlopen_hook);

static void *real(const char *name) {
  void *library = next_dlopen(LIBRARY ".1", RTLD_LAZY), *function = library ? dlsym(library, name) : NULL;
  if (function) return function;
  fprintf(stderr, "hcasim: %s needs the real libibverbs: %s\n", name, dlerror());
  abort();
}

// These take none of our objects. They are here only so that the handle has them.
#define FORWARD(type, name, parameters, arguments)                                             \
  static type forward_##name parameters { return ((type(*) parameters)real(#name))arguments; } \
  EXPORT_AS(name, forward_##name)

FORWARD(const char *, ibv_event_type_str, (int code), (code));
FORWARD(const char *, ibv_node_type_str, (int code), (code));
FORWARD(const char *, ibv_port_state_str, (int code), (code));
FORWARD(const char *, ibv_wc_status_str, (int code), (code));
FORWARD(int, ibv_rate_to_mbps, (int rate), (rate));
FORWARD(int, ibv_rate_to_mult, (int rate), (rate));
FORWARD(int, mbps_to_ibv_rate, (int rate), (rate));
FORWARD(int, mult_to_ibv_rate, (int rate), (rate));
FORWARD(int, ibv_dofork_range, (void *start, size_t size), (start, size));
FORWARD(int, ibv_dontfork_range, (void *start, size_t size), (start, size));
FORWARD(const char *, ibv_get_sysfs_path, (void), ());
FORWARD(int, ibv_read_sysfs_file, (const char *dir, const char *file, char *text, size_t size), (dir, file, text, size));
FORWARD(void, ibv_copy_ah_attr_from_kern, (void *to, void *from), (to, from));
FORWARD(void, ibv_copy_qp_attr_from_kern, (void *to, void *from), (to, from));
FORWARD(void, ibv_copy_path_rec_from_kern, (void *to, void *from), (to, from));
FORWARD(void, ibv_copy_path_rec_to_kern, (void *to, void *from), (to, from));
