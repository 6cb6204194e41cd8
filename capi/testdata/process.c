// The library inside a process that spins, sleeps, forks, has threads, takes signals and dies.

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

static int count_entries(const char *path) {
  DIR *dir = opendir(path);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(dir));) count += entry->d_name[0] != '.';
  closedir(dir);
  return count;
}

CASE(go_starts_only_with_the_device) {
  const __be64 guid = ibv_get_device_guid(ibv_get_device_list(NULL)[0]);
  EQUAL(count_entries("/proc/self/task"), 1);
  struct ibv_device_attr device;
  OK(ibv_query_device(open_context(), &device));
  CHECK(count_entries("/proc/self/task") > 1);
  CHECK(guid && device.node_guid == guid);
}

// The target calls no verb while the write arrives, and trusts its last byte.
static void write_to_a_target_that(bool sleeps) {
  enum { LENGTH = 10001 };
  pid_t child;
  struct end end = fork_connected(&child);
  if (!child) {
    while (!__atomic_load_n(&end.memory[LENGTH - 1], __ATOMIC_ACQUIRE))
      if (sleeps) usleep(10000);
    for (int i = 0; i < LENGTH; i++) EQUAL(end.memory[i], 1 + i % 251);
    exit(0);
  }
  CHECK(memcmp(card_of(&end).gid.raw, end.peer.gid.raw, sizeof end.peer.gid));
  for (int i = 0; i < LENGTH; i++) end.memory[i] = (uint8_t)(1 + i % 251);
  post_send(&end, IBV_WR_RDMA_WRITE, LENGTH, 0);
  await_exit(child);
}

CASE(writes_land_while_the_program_spins) { write_to_a_target_that(false); }
CASE(writes_land_while_the_program_sleeps) { write_to_a_target_that(true); }

static void *exchange(void *rounds) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  for (uintptr_t i = 1; i <= (uintptr_t)rounds; i++) {
    memset(a.memory, (int)i, 100);
    post_recv(&b, i, 100);
    post_send(&a, IBV_WR_SEND, 100, 0);
    expect(&a, IBV_WC_SEND);
    EQUAL(expect(&b, IBV_WC_RECV).wr_id, i);
    OK(memcmp(a.memory, b.memory, 100));
  }
  OK(ibv_close_device(a.context));
  OK(ibv_close_device(b.context));
  return NULL;
}

CASE(threads_open_and_use_contexts_at_once) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) OK(pthread_create(&threads[i], NULL, exchange, (void *)20));
  for (int i = 0; i < 4; i++) OK(pthread_join(threads[i], NULL));
}

enum { WRITES_PER_THREAD = 50 };

// Never more requests are outstanding than there are threads.
static void *write_and_poll(void *end) {
  for (int i = 0; i < WRITES_PER_THREAD; i++) {
    post_send(end, IBV_WR_RDMA_WRITE, 8, 0);
    expect(end, IBV_WC_RDMA_WRITE);
  }
  return NULL;
}

CASE(threads_share_a_qp_and_a_cq) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) OK(pthread_create(&threads[i], NULL, write_and_poll, &a));
  for (int i = 0; i < 4; i++) OK(pthread_join(threads[i], NULL));
  EQUAL(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}), 0);
}

CASE(closing_a_context_leaves_no_descriptor) {
  exchange((void *)1);
  const int before = count_entries("/proc/self/fd");
  exchange((void *)1);
  EQUAL(count_entries("/proc/self/fd"), before);
}

CASE(blocked_signals_wait_for_sigwait) {
  exchange((void *)3);
  const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signals[i]);
    OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
    OK(kill(getpid(), signals[i]));
    usleep(5000);  // time for another thread to take it, if any would
    EQUAL(sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 1}), signals[i]);
  }
}

static volatile sig_atomic_t alarms, on_foreign_stack;
static uintptr_t own_stack;

static void note_stack(int) {
  if (own_stack - (uintptr_t)__builtin_frame_address(0) > 1 << 20) on_foreign_stack++;
  alarms++;
}

// signal() does not ask for SA_ONSTACK, so a large handler would overrun a goroutine's stack.
CASE(handlers_run_on_the_programs_stack) {
  struct end end = open_end();
  own_stack = (uintptr_t)__builtin_frame_address(0);
  signal(SIGALRM, note_stack);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL));
  while (alarms < 1000) EQUAL(ibv_dealloc_pd(end.pd), EBUSY);
  exchange((void *)20);
  EQUAL(on_foreign_stack, 0);
}

// Opens the device, and returns the last byte of its address.
static int node_number(struct ibv_context **context) {
  union ibv_gid gid;
  CHECK(*context = open_context());
  OK(ibv_query_gid(*context, 1, 0, &gid));
  return gid.raw[15];
}

// ceph/ceph#13525. Each generation gives up its objects and forks, and the next finds the same device.
CASE(a_daemon_opens_the_device_anew_after_a_fork) {
  struct ibv_context *context;
  for (int generation = 0; generation < 3; generation++) {
    EQUAL(node_number(&context), 1);
    exchange((void *)2);
    OK(ibv_close_device(context));
    const pid_t child = fork();
    if (!child) continue;
    await_exit(child);
    exchange((void *)2);
    break;
  }
}

CASE(a_child_forked_after_asking_for_the_guid_is_another_host) {
  struct ibv_device *device = ibv_get_device_list(NULL)[0];
  const __be64 guid = ibv_get_device_guid(device);
  pid_t child;
  struct end end = fork_connected(&child);
  EQUAL(ibv_get_device_guid(device) == guid, child != 0);
  part(&end, child);
}

// With the first of two nodes free, a child must still come back to the second.
CASE(a_node_can_be_named) {
  struct ibv_context *context;
  const char *absent[] = {"c", "B", "ab", "1"};
  for (int i = 0; i < 4; i++) {
    OK(setenv("HCASIM_NODE", absent[i], 1));
    FAILS(open_context(), NULL, ENODEV);
  }
  OK(setenv("HCASIM_NODE", "b", 1));
  EQUAL(ibv_get_device_guid(ibv_get_device_list(NULL)[0]), htobe64(0xfffe000002));
  EQUAL(node_number(&context), 2);
  pid_t child = fork();
  if (!child) {
    FAILS(open_context(), NULL, EBUSY);
    exit(0);
  }
  await_exit(child);

  OK(ibv_close_device(context));
  OK(setenv("HCASIM_NODE", "", 1));
  if ((child = fork())) await_exit(child);
  else EQUAL(node_number(&context), 2);
}

CASE(a_child_cannot_use_its_parents_objects) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  pid_t child = fork();
  if (!child) {
    struct ibv_send_wr *bad = NULL, wr = {0};
    EQUAL(ibv_post_send(a.qp, &wr, &bad), EPERM);
    CHECK(bad == &wr);
    EQUAL(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}), -EPERM);
    struct ibv_context *context;
    EQUAL(node_number(&context), 2);
    exchange((void *)2);
    EQUAL(ibv_post_send(a.qp, &wr, &bad), EINVAL);
    exit(0);
  }
  await_exit(child);

  // The parent goes on, in pages that the fork has made copy-on-write. A child that execs is a new host.
  strcpy((char *)b.memory, "parent");
  post_send(&a, IBV_WR_RDMA_READ, 7, 0);
  expect(&a, IBV_WC_RDMA_READ);
  OK(strcmp((char *)a.memory, "parent"));
  OK(system("ibv_devinfo -v | grep -q ::ffff:192.0.2.2"));
}

// With two adapters, and one taken here, each open below needs the other to be free.
CASE(a_forked_child_does_not_keep_the_adapter) {
  int alive[2];
  OK(pipe(alive));
  pid_t child = fork();
  if (!child) {
    close(alive[1]);
    CHECK(open_context());
    if (!fork()) EQUAL(read(alive[0], alive, 1), 0);  // until the test ends
    exit(0);
  }
  await_exit(child);
  CHECK(open_context());
  OK(system("ibv_devinfo >/dev/null"));
}

CASE(a_process_killed_in_mid_transfer_frees_its_adapter) {
  pid_t child;
  struct end end = fork_connected(&child);
  if (!child) {
    memset(end.memory, 1, BYTES);
    for (;; expect(&end, IBV_WC_RDMA_WRITE)) post_send(&end, IBV_WR_RDMA_WRITE, BYTES, 0);
  }
  while (!__atomic_load_n(&end.memory[0], __ATOMIC_ACQUIRE)) usleep(100);
  for (int i = 0; i < DEPTH; i++) post_send(&end, IBV_WR_RDMA_WRITE, BYTES, 0);
  OK(kill(child, SIGKILL));
  EQUAL(waitpid(child, NULL, 0), child);

  int left = DEPTH;
  struct ibv_wc wc;
  do wc = next_wc(&end);
  while (--left && wc.status == IBV_WC_SUCCESS);
  EQUAL(wc.status, IBV_WC_RETRY_EXC_ERR);
  while (left--) EQUAL(next_wc(&end).status, IBV_WC_WR_FLUSH_ERR);

  char command[80];
  snprintf(command, sizeof command, "/proc/%d/exe inline_data_needs_no_region", getpid());
  OK(system(command));
}

// The Go test ends the simulator once this has spoken.
CASE(the_simulator_dies) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  OK(ibv_req_notify_cq(a.cq, 0));
  EQUAL(write(STDOUT_FILENO, "ready\n", 6), 6);

  struct ibv_cq *cq;
  void *cq_context;
  struct ibv_async_event event;
  FAILS(ibv_get_cq_event(a.channel, &cq, &cq_context), -1, EIO);
  OK(ibv_get_async_event(a.context, &event));
  EQUAL(event.event_type, IBV_EVENT_DEVICE_FATAL);
  ibv_ack_async_event(&event);
  EQUAL(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){0}), -EIO);
  FAILS(ibv_create_cq(a.context, 1, NULL, NULL, 0), NULL, EIO);
  OK(ibv_close_device(a.context));
}
