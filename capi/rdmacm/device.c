// The file /dev/infiniband/rdma_cm, on which librdmacm writes its commands. Each open gives a socket
// that the back keeps readable for as long as it has an event, so poll, epoll and dup need no hook.

#undef _FORTIFY_SOURCE  // which would define open itself

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../verbs/front.h"

#define PATH "/dev/infiniband/rdma_cm"
// The start of the abstract name by which such a socket is known. Nothing can connect to it.
#define MARK "\0hcasim-rdma_cm-"

// The GUID under which librdmacm has listed the device. It keeps that across a fork, and so does this. Zero until the first open.
static __be64 listed_guid;
// Keeps the adapter from the first address on, as a host's connection manager outlasts its programs' contexts.
static struct ibv_context *held;

// The function of this name in the next library.
#define NEXT(name)                                              \
  ({                                                            \
    static void *found_;                                        \
    void *next_ = __atomic_load_n(&found_, __ATOMIC_RELAXED);   \
    if (!next_) next_ = dlsym(RTLD_NEXT, #name);                \
    __atomic_store_n(&found_, next_, __ATOMIC_RELAXED);         \
    (__typeof__(name) *)next_;                                  \
  })

static bool is_channel(int fd) {
  if (!__atomic_load_n(&listed_guid, __ATOMIC_RELAXED)) return false;
  const int saved = errno;
  struct sockaddr_un name = {0};
  socklen_t size = sizeof name;
  getsockname(fd, (struct sockaddr *)&name, &size);
  errno = saved;
  return name.sun_family == AF_UNIX && !memcmp(name.sun_path, MARK, sizeof MARK - 1);
}

static int mark(int fd) {
  struct stat status;
  struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = MARK};
  if (fstatat(fd, "", &status, AT_EMPTY_PATH)) return errno;
  sprintf(name.sun_path + sizeof MARK - 1, "%ju", (uintmax_t)status.st_ino);
  return bind(fd, (struct sockaddr *)&name, sizeof name) ? errno : 0;
}

static int open_channel(int flags) {
  int ends[2], error = start_back();
  if (error) return as_minus_one(error);
  __be64 none = 0;
  __atomic_compare_exchange_n(&listed_guid, &none, device_guid(0), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return -1;
  if (!(flags & O_CLOEXEC)) fcntl(ends[0], F_SETFD, 0);
  fcntl(ends[0], F_SETFL, flags & O_NONBLOCK);
  if (!(error = mark(ends[0])) && !(error = CALL(cm_open, ends[0], ends[1], listed_guid))) return ends[0];
  close(ends[0]);
  close(ends[1]);
  return as_minus_one(error);
}

#define OPEN_HOOK(name)                                                                              \
  static int name##_hook(const char *path, int flags, ...) {                                         \
    va_list rest;                                                                                    \
    va_start(rest, flags);                                                                           \
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
    va_end(rest);                                                                                    \
    return path && !strcmp(path, PATH) ? open_channel(flags) : NEXT(name)(path, flags, mode);        \
  }                                                                                                  \
  EXPORT_AS(name, name##_hook)

OPEN_HOOK(open);
OPEN_HOOK(open64);

// librdmacm wants a character device, with the kernel's number if the kernel has one.
static int fstat_hook(int fd, struct stat *status) {
  if (fd < 0) return as_minus_one(EBADF);  // which AT_FDCWD would not give
  if (fstatat(fd, "", status, AT_EMPTY_PATH)) return -1;
  if (!S_ISSOCK(status->st_mode) || !is_channel(fd)) return 0;
  return fstatat(AT_FDCWD, PATH, status, 0) ? fstatat(AT_FDCWD, "/dev/null", status, 0) : 0;
}

// What programs built against glibc 2.32 or older call.
static int fxstat_hook(int, int fd, struct stat *status) { return fstat_hook(fd, status); }

EXPORT_AS(fstat, fstat_hook);
EXPORT_AS(fstat64, fstat_hook);
EXPORT_AS(__fxstat, fxstat_hook);
EXPORT_AS(__fxstat64, fxstat_hook);

int hold_adapter(int node, struct ibv_context **out) {
  if ((*out = __atomic_load_n(&held, __ATOMIC_ACQUIRE))) return 0;
  struct ibv_device **devices = ibv_get_device_list(NULL);
  if (!devices) return errno;
  prefer_node(node);
  struct ibv_context *none = NULL, *context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  if (!context) return errno;
  if (!__atomic_compare_exchange_n(&held, &none, context, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) ibv_close_device(context);
  *out = none ?: context;
  return 0;
}

static void release(const int *copy) {
  if (*copy >= 0) close(*copy);
}

// As in the kernel, a command keeps its file open: a program may close the channel under a thread that waits.
static int command(int fd, const void *bytes, size_t size) {
  __attribute__((cleanup(release))) const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (copy >= 0) fd = copy;
  for (;;) {
    int node;
    struct ibv_context *context = __atomic_load_n(&held, __ATOMIC_ACQUIRE);
    int error = CALL(cm_command, fd, (void *)bytes, size, context, &node);
    if (error != EAGAIN && error != HCASIM_NEEDS_ADAPTER) return error;
    if ((error = error == EAGAIN ? await_event(fd) : hold_adapter(node, &context))) return error;
  }
}

static ssize_t write_hook(int fd, const void *bytes, size_t size) {
  __typeof__(write) *next = NEXT(write);
  if (!is_channel(fd)) return next(fd, bytes, size);
  return as_errno(command(fd, bytes, size)) ? -1 : (ssize_t)size;
}

EXPORT_AS(write, write_hook);

static void in_child(void) { held = NULL; }

// A signal handler may write, and must not be the first to: dlsym is not safe there.
__attribute__((constructor)) static void prepare(void) {
  const int saved = errno;
  write_hook(-1, "", 0);
  errno = saved;
  pthread_atfork(NULL, NULL, in_child);
}
