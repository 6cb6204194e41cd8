// Joining the simulator's table: at the start, for each thread, and after a fork.

#include "clock.h"

#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

struct clock_table *table;
pid_t owner;
THREAD_LOCAL int in_library;

static bool uses_rdma;
static struct clock_slot *process_slot;
static THREAD_LOCAL struct clock_slot *thread_slot;
static pthread_key_t at_thread_end;

bool is_bystander(void) { return !LOAD(uses_rdma) || !LOAD(table->simulator); }

void ring_bell(void) {
  __atomic_add_fetch(&table->bell, 1, __ATOMIC_SEQ_CST);
  if (LOAD(table->listening)) NEXT(syscall)(SYS_futex, &table->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static struct clock_slot *find_free_slot(void) {
  for (uint32_t i = 0; i < CLOCK_SLOTS; i++) {
    uint32_t state = SLOT_FREE, used = LOAD(table->used);
    if (LOAD(table->slots[i].state) != SLOT_FREE) continue;
    while (used <= i && !__atomic_compare_exchange_n(&table->used, &used, i + 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }
    if (__atomic_compare_exchange_n(&table->slots[i].state, &state, SLOT_CLAIMED, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      return &table->slots[i];
  }
  return NULL;
}

static struct clock_slot *claim(enum clock_state state, pid_t tid, int32_t duties) {
  struct clock_slot *slot = find_free_slot();
  if (!slot) {
    dprintf(STDERR_FILENO, "hcasim: a simulated clock serves at most %d threads\n", CLOCK_SLOTS);
    abort();
  }
  *slot = (struct clock_slot){.state = SLOT_CLAIMED, .pid = getpid(), .tid = tid, .duties = duties};
  STORE(slot->state, state);
  ring_bell();
  return slot;
}

struct clock_slot *own_slot(void) {
  if (!thread_slot) {
    thread_slot = claim(SLOT_RUNNING, gettid(), in_library > 0);
    forget_examiner(thread_slot, false);
    pthread_setspecific(at_thread_end, thread_slot);
  }
  return thread_slot;
}

static void end_thread(void *) {
  struct clock_slot *slot = thread_slot;
  forget_examiner(slot, true);
  thread_slot = NULL;
  STORE(slot->state, SLOT_FREE);
}

static void in_child(void) {
  owner = getpid();
  thread_slot = process_slot = NULL;
  forget_timers();
  own_slot();
}

struct start {
  void *(*function)(void *);
  void *argument;
};

static void *run_library_thread(void *allocated) {
  const struct start start = *(struct start *)allocated;
  free(allocated);
  in_library = 1;
  claim(SLOT_LIBRARY, gettid(), 0);
  return start.function(start.argument);
}

// The keeper finds a program's threads by itself. It must be told which are the library's.
HOOK(int, pthread_create, pthread_t *thread, const pthread_attr_t *attr, void *(*function)(void *), void *argument) {
  if (!table || !in_library) return NEXT(pthread_create)(thread, attr, function, argument);
  struct start *start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct start){function, argument};
  const int error = NEXT(pthread_create)(thread, attr, run_library_thread, start);
  if (error) free(start);
  return error;
}

static void enter(void) {
  if (!table) return;
  if (!in_library) {
    struct clock_slot *slot = own_slot();
    stop_examining();
    // The adapter must not hear of anything before the time at which the program thinks it did it.
    if (!is_bystander()) park(SLOT_PARKED, present());
    trap_counter(false);
    STORE(slot->duties, 1);
  }
  in_library++;
}

static void leave(void) {
  if (!table || --in_library) return;
  STORE(own_slot()->duties, 0);
  trap_counter(true);
  end_verb();
}

static int32_t *attach(void) {
  if (!table) return NULL;
  STORE(uses_rdma, true);
  if (!process_slot) process_slot = claim(SLOT_PROCESS, getpid(), 0);
  return &process_slot->duties;
}

static void post(void) {
  if (!simulated()) return;
  stop_looking();
  park(SLOT_PARKED, present() + table->post_cost);
}

static void polled(int found) {
  if (!simulated()) return;
  if (!found) return (void)look(AT_QUEUE);
  stop_looking();
  park(SLOT_PARKED, present() + table->poll_cost);
}

EXPORT const struct hcasim_clock hcasim_clock = {
    .enter = enter, .leave = leave, .attach = attach, .set_region = set_region, .post = post, .poll = polled};

// UCX loads libibverbs later, but measures the cycle counter at once.
static int is_rdma_library(struct dl_phdr_info *library, size_t, void *) {
  return strstr(library->dlpi_name, "/libibverbs.so") || strstr(library->dlpi_name, "/libucs.so");
}

static struct clock_table *map_table(const char *path) {
  struct stat file, namespace;
  const int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) return NULL;
  const bool whole = !fstat(fd, &file) && file.st_size == sizeof *table;
  struct clock_table *mapped = whole ? mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
  close(fd);
  if (mapped == MAP_FAILED) return NULL;
  if (mapped->version == CLOCK_TABLE_VERSION && !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino == mapped->pid_namespace)
    return mapped;
  munmap(mapped, sizeof *table);
  return NULL;
}

// The library is linked to start before all others, some of which read clocks as they start. So getenv does not work yet.
__attribute__((constructor)) static void join(int, char **, char **environment) {
  static const char variable[] = "HCASIM_CLOCK=";
  const int saved = errno;
  extern struct next __start_next_functions[] __attribute__((visibility("hidden"))), __stop_next_functions[] __attribute__((visibility("hidden")));
  for (struct next *next = __start_next_functions; next < __stop_next_functions; next++) next->function = dlsym(RTLD_NEXT, next->name);
  owner = getpid();
  while (*environment && strncmp(*environment, variable, sizeof variable - 1)) environment++;
  if (*environment && (table = map_table(*environment + sizeof variable - 1))) {
    // Those of the program that this process ran before.
    for (uint32_t i = 0; i < LOAD(table->used); i++)
      if (LOAD(table->slots[i].state) > SLOT_CLAIMED && table->slots[i].pid == owner) STORE(table->slots[i].state, SLOT_FREE);
    uses_rdma = dl_iterate_phdr(is_rdma_library, NULL);
    pthread_key_create(&at_thread_end, end_thread);
    pthread_atfork(NULL, NULL, in_child);
    take_signal(SIGURG);
    take_signal(SIGTRAP);
    own_slot();
    if (uses_rdma) serve_counter();
  }
  errno = saved;
}
