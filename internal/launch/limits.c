// Below some limits the Go runtime cannot even start, and dumps its stacks. This runs before it.
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static rlim_t limit_of(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static void demand(int resource, rlim_t least, rlim_t unit, const char *lack, char flag) {
  rlim_t limit = limit_of(resource) / unit;
  if (limit >= least) return;
  fprintf(stderr, "hcasim: %s; ulimit allows %llu, and it takes ulimit -%c %llu to start\n", lack, (unsigned long long)limit, flag,
          (unsigned long long)least);
  _exit(2);
}

__attribute__((constructor)) static void check_limits(void) {
  demand(RLIMIT_AS, 1536 << 10, 1024, "cannot allocate memory", 'v');
  demand(RLIMIT_DATA, 192 << 10, 1024, "cannot allocate memory", 'd');
  demand(RLIMIT_NOFILE, 12, 1, "too many open files", 'n');
#ifdef M_ARENA_MAX
  // Each thread would otherwise reserve 64 MiB.
  if (limit_of(RLIMIT_AS) != RLIM_INFINITY) mallopt(M_ARENA_MAX, 2);
#endif
}
