// Life inside someone else's process: loading Go, signals and fork.

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

struct back back;
struct hcasim_host host;

static pthread_mutex_t attach_lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded, attached, forked;

// A handler installed without SA_ONSTACK would run on a goroutine's small stack,
// and Go's threads, which inherit this mask, would take signals meant for sigwait.
int enter_go(sigset_t *saved) {
  if (forked) {
    static bool told;
    if (!__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
      fputs("hcasim: verbs do not work in a child that was forked after its parent used the device; "
            "fork earlier, or exec\n", stderr);
    return EPERM;
  }
  sigset_t blocked;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGFPE);
  return pthread_sigmask(SIG_BLOCK, &blocked, saved);
}

void leave_go(const sigset_t *saved) { pthread_sigmask(SIG_SETMASK, saved, NULL); }

// The child has none of Go's threads. It lets go of the socket, so that the
// adapter becomes free when the parent ends.
static void in_child(void) {
  if (attached && !forked) close(host.socket);
  forked = true;
}

static int load_error(const char *reason) {
  fprintf(stderr, "hcasim: cannot load the driver: %s\n", reason);
  return ELIBACC;
}

// The back stands beside this library.
static int load_back(void) {
  Dl_info self;
  char folder[PATH_MAX], path[PATH_MAX + 32];
  if (!dladdr(&back, &self) || !realpath(self.dli_fname, folder)) return load_error("its folder is gone");
  *strrchr(folder, '/') = '\0';
  snprintf(path, sizeof path, "%s/libhcasim-driver.so", folder);

  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return load_error(dlerror());
#define LOOK_UP(name, ...) \
  if (!(back.name = dlsym(library, "hcasim_" #name))) return load_error(dlerror());
  HCASIM_BACK(LOOK_UP)
  loaded = true;
  return pthread_atfork(NULL, NULL, in_child);
}

// Settings are read here because Go sees only the environment that the process started with.
static int attach_once(void) {
  if (attached) return 0;
  char *socket = getenv("HCASIM_SOCKET");
  const char *verbose = getenv("HCASIM_VERBOSE");
  if (!socket || !*socket) {
    fputs("hcasim: HCASIM_SOCKET is not set; start the program with 'hcasim exec'\n", stderr);
    return ENODEV;
  }
  int error = loaded ? 0 : load_back();
  if (!error) error = back.attach(socket, verbose && *verbose && strcmp(verbose, "0"), &host);
  attached = !error;
  return error;
}

int attach(void) {
  sigset_t saved;
  int error = enter_go(&saved);
  if (error) return error;
  pthread_mutex_lock(&attach_lock);
  error = attach_once();
  pthread_mutex_unlock(&attach_lock);
  leave_go(&saved);
  return error;
}

// The adapter reaches memory by its virtual address, so copy-on-write cannot mislead it.
EXPORT int ibv_fork_init(void) { return 0; }

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }
