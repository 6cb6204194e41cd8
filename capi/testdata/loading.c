// How the library comes into a process, and what that process notices of it.

#include <dlfcn.h>
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "check.h"

// apache/brpc#1985. NCCL tries the name without a version first, and then dlvsym.
CASE(a_library_loaded_by_name_finds_the_device) {
  const char *names[] = {"libibverbs.so.1", "libibverbs.so"};
  for (int i = 0; i < 4; i++) {
    void *library = dlopen(names[i % 2], RTLD_NOW);
    CHECK(library);
    struct ibv_device **(*list)(int *) =
        i / 2 ? dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1") : dlsym(library, "ibv_get_device_list");
    struct ibv_context *(*open)(struct ibv_device *) = dlsym(library, "ibv_open_device");
    const char *(*describe)(enum ibv_wc_status) = dlvsym(library, "ibv_wc_status_str", "IBVERBS_1.1");
    int count = 0;
    CHECK(list && open && describe && open(list(&count)[0]) && count == 1);
    OK(strcmp(describe(IBV_WC_SUCCESS), "success"));
    OK(dlclose(library));
  }
  CHECK(!dlopen("/nowhere/libibverbs.so.1", RTLD_NOW) && strstr(dlerror(), "/nowhere"));
}

CASE(other_vendors_direct_verbs_decline_the_device) {
  struct ibv_context *context = open_context();
  CHECK(!mlx5dv_is_supported(context->device));
  EQUAL(mlx5dv_query_device(context, &(struct mlx5dv_context){0}), EOPNOTSUPP);
  EQUAL(efadv_query_device(context, &(struct efadv_device_attr){0}, sizeof(struct efadv_device_attr)), EOPNOTSUPP);
}

// These are UCX's conditions.
CASE(the_device_has_a_file) {
  char path[100];
  struct stat status;
  snprintf(path, sizeof path, "/dev/infiniband/%s", ibv_get_device_list(NULL)[0]->dev_name);
  CHECK(!stat(path, &status) && S_ISCHR(status.st_mode) && !access(path, R_OK | W_OK));
  CHECK(!stat("/", &status) && S_ISDIR(status.st_mode));
  FAILS(access("/dev/infiniband/nothing", F_OK), -1, ENOENT);
}

CASE(a_message_to_a_broken_pipe_respects_an_ignored_sigpipe) {
  int fds[2];
  signal(SIGPIPE, SIG_IGN);
  CHECK(!pipe(fds) && !close(fds[0]) && dup2(fds[1], STDERR_FILENO) == STDERR_FILENO);
  OK(setenv("HCASIM_NODE", "none", 1));
  FAILS(open_context(), NULL, ENODEV);
}

static void do_nothing(int) {}

CASE(opening_leaves_limits_and_signals_alone) {
  struct rlimit files;
  OK(getrlimit(RLIMIT_NOFILE, &files));
  files.rlim_cur = 200;
  OK(setrlimit(RLIMIT_NOFILE, &files));
  signal(SIGPIPE, SIG_IGN);
  signal(SIGUSR1, do_nothing);
  struct sigaction before[NSIG], after;
  for (int number = 1; number <= SIGSYS; number++) OK(sigaction(number, NULL, &before[number]));

  CHECK(open_context());
  OK(getrlimit(RLIMIT_NOFILE, &files));
  EQUAL(files.rlim_cur, 200);
  for (int number = 1; number <= SIGSYS; number++) {
    if (number == SIGSEGV || number == SIGBUS || number == SIGURG) continue;
    OK(sigaction(number, NULL, &after));
    CHECK(after.sa_handler == before[number].sa_handler);
    EQUAL(after.sa_flags & SA_ONSTACK, before[number].sa_flags & SA_ONSTACK);
  }
}
