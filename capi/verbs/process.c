// Life inside someone else's process: loading Go, signals and fork.

#include <dlfcn.h>
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "front.h"

struct hcasim_back back;
struct hcasim_host host;
EXPORT const struct hcasim_front hcasim_front = {&back, enter_go, leave_go, hold_adapter};

// The lock guards these, and is held across fork. Nothing takes it with signals open.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool running;      // this process has Go's threads
static bool ever_loaded;  // this process or an ancestor has had them
static bool attached;
static int contexts, former_node = -1;
static __be64 guids[HCASIM_MAX_DEVICES];

// A handler installed without SA_ONSTACK would run on a goroutine's small stack,
// and Go's threads, which inherit this mask, would take signals meant for sigwait.
static void block_signals(sigset_t *saved) {
  sigset_t blocked;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGFPE);
  pthread_sigmask(SIG_BLOCK, &blocked, saved);
  TELL_CLOCK(enter);
}

int enter_go(sigset_t *saved) {
  if (!running) {
    static bool told;
    if (!__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
      fputs("hcasim: verbs objects do not work in a child that was forked after they were made; open the device anew\n",
            stderr);
    return EPERM;
  }
  block_signals(saved);
  return 0;
}

// The clock comes first: a handler that is waiting belongs to the program.
void leave_go(const sigset_t *saved) {
  TELL_CLOCK(leave);
  pthread_sigmask(SIG_SETMASK, saved, NULL);
}

static sigset_t mask_of_holder;

static void take_lock(void) {
  sigset_t saved;
  block_signals(&saved);
  pthread_mutex_lock(&lock);
  mask_of_holder = saved;
}

static void drop_lock(void) {
  const sigset_t saved = mask_of_holder;
  pthread_mutex_unlock(&lock);
  leave_go(&saved);
}

static void detach(void) {
  back.detach();
  attached = false;
  former_node = host.adapters[0].node;
  memset(guids, 0, sizeof guids);
}

// A daemon closes the device, forks, and expects to find the same device in the child.
static void before_fork(void) {
  take_lock();
  if (attached && !contexts) detach();
}

// The child is a new host, with none of Go's threads. It lets go of the socket,
// so that the adapter becomes free when the parent ends.
static void in_child(void) {
  if (attached) close(host.socket);
  running = attached = false;
  contexts = 0;
  memset(guids, 0, sizeof guids);
  drop_lock();
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(before_fork, drop_lock, in_child); }

// A Go runtime cannot be started again, and the loader would hand back the dead one
// for the same file or the same name. So a child loads a copy, named after its process ID.
static void *load_copy(const char *path) {
  char folder[PATH_MAX], name[PATH_MAX + 16];
  const int original = open(path, O_RDONLY | O_CLOEXEC), copy = memfd_create("libhcasim-driver.so", MFD_CLOEXEC);
  ssize_t sent;
  while ((sent = sendfile(copy, original, NULL, INT_MAX)) > 0) {
  }
  void *library = NULL;
  if (sent == 0 && realpath("/proc/self/fd", folder)) {
    snprintf(name, sizeof name, "%s/%d", folder, copy);
    library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  }
  close(original);
  close(copy);
  return library;
}

// The back stands beside this library.
static bool load_back(void) {
  Dl_info self;
  char folder[PATH_MAX], path[PATH_MAX + 32];
  if (!dladdr(&back, &self) || !realpath(self.dli_fname, folder)) return false;
  *strrchr(folder, '/') = '\0';
  snprintf(path, sizeof path, "%s/libhcasim-driver.so", folder);

  void *library = ever_loaded ? load_copy(path) : dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return false;
  ever_loaded = true;
#define LOOK_UP(name, ...) \
  if (!(back.name = dlsym(library, "hcasim_" #name))) return false;
  HCASIM_BACK(LOOK_UP)
  return true;
}

// Go's start raises the limit of open files and changes how signals are handled. It
// may keep only its faults and its preemption; it passes on those that are not its own.
static int start_go(bool verbose) {
  struct rlimit files;
  static struct sigaction actions[NSIG];
  getrlimit(RLIMIT_NOFILE, &files);
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions[number]);

  if (!load_back()) {
    fprintf(stderr, "hcasim: cannot load the driver: %s\n", dlerror() ?: strerror(errno));
    return ELIBACC;
  }
  back.start(verbose);
  running = true;

  setrlimit(RLIMIT_NOFILE, &files);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction now;
    if (number == SIGSEGV || number == SIGBUS || number == SIGURG || sigaction(number, NULL, &now)) continue;
    // To set an action that ignores the signal would also discard a pending one.
    if (now.sa_handler != actions[number].sa_handler || now.sa_flags != actions[number].sa_flags)
      sigaction(number, &actions[number], NULL);
  }
  return 0;
}

// The GUID is settled when it is first needed. It follows the node's Ethernet
// address if the node is known by then, and otherwise the process ID.
static __be64 settle_guid(int index) {
  const char *name = getenv("HCASIM_NODE");
  const int node = attached ? host.adapters[index].node : name && *name ? *name - 'a' + index : -1;
  const uint64_t of_process = 0x0200000000000000 + ((uint64_t)index << 32) + (uint64_t)getpid();
  if (!guids[index]) guids[index] = htobe64(node >= 0 ? 0xfffe000001 + (uint64_t)node : of_process);
  return guids[index];
}

__be64 device_guid(int index) {
  take_lock();
  const __be64 settled = settle_guid(index);
  drop_lock();
  return settled;
}

// Settings are read here because Go sees only the environment that the process started with.
static int ensure_go(void) {
  const char *verbose = getenv("HCASIM_VERBOSE");
  return running ? 0 : start_go(verbose && *verbose && strcmp(verbose, "0"));
}

int start_back(void) {
  take_lock();
  const int error = ensure_go();
  drop_lock();
  return error;
}

void prefer_node(int node) {
  take_lock();
  if (node >= 0) former_node = node;
  drop_lock();
}

static int attach(void) {
  char *socket = getenv("HCASIM_SOCKET");
  if (!socket || !*socket) {
    fputs("hcasim: HCASIM_SOCKET is not set; start the program with 'hcasim exec'\n", stderr);
    return ENODEV;
  }
  int error = ensure_go();
  host.devices = device_count();
  host.duties = &hcasim_clock ? hcasim_clock.attach() : NULL;
  if (!error) error = back.attach(socket, getenv("HCASIM_NODE"), former_node, &host);
  attached = !error;
  return error;
}

int open_context(struct ibv_context *context) {
  take_lock();
  // A node that has crashed restarts once the program has let go of every context.
  for (int i = 0; attached && !contexts && i < host.devices; i++) {
    if (__atomic_load_n(&host.adapters[i].failed, __ATOMIC_ACQUIRE)) detach();
  }
  int error;
  if (context->cmd_fd >= 0)
    error = attached ? back.import_context(context) : EOPNOTSUPP;
  else if (!(error = attached ? 0 : attach()))
    error = back.open_context(context, device_index(context->device));
  contexts += !error;
  drop_lock();
  return error;
}

int close_context(struct ibv_context *context) {
  const int error = CALL(close_context, context);
  take_lock();
  contexts -= !error;
  drop_lock();
  return error;
}

// The adapter reaches memory by its virtual address, so copy-on-write cannot mislead it.
EXPORT int ibv_fork_init(void) { return 0; }

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }
