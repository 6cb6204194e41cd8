// Cases for hcasim exec --clock simulated. Their waits would take days on the wall.

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>

#include "../check.h"
#include "infiniband/hcasimdv.h"

#define US 1000LL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define HOUR (3600 * SECOND)
enum { CYCLE = 4 };

static long long read_clock(clockid_t clock) {
  struct timespec t;
  OK(clock_gettime(clock, &t));
  return t.tv_sec * SECOND + t.tv_nsec;
}

static long long now(void) { return read_clock(CLOCK_MONOTONIC); }

#define SPAN(t) (&(struct timespec){(t) / SECOND, (t) % SECOND})

static struct timespec *in_an_hour(clockid_t clock) {
  static __thread struct timespec t;
  OK(clock_gettime(clock, &t));
  t.tv_sec += 3600;
  return &t;
}

#define TAKES_BETWEEN(least, most, ...)                                                     \
  do {                                                                                      \
    const long long began_ = now();                                                         \
    __VA_ARGS__;                                                                            \
    const long long took_ = now() - began_;                                                 \
    if (took_ < (least) || took_ > (most)) failed(__FILE__, __LINE__, #__VA_ARGS__, took_, least); \
  } while (0)
#define TAKES(time, ...) TAKES_BETWEEN(time, time, __VA_ARGS__)

static pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, function, argument));
  return thread;
}

// Keeps a core for 50 ms, in the smallest loop that there is, and then in one over memory.
static void *compute(void *memory) {
  volatile uint8_t *bytes = memory;
  const long long began = read_clock(CLOCK_THREAD_CPUTIME_ID);
  while (read_clock(CLOCK_THREAD_CPUTIME_ID) - began < 25 * MS)
    for (int i = 0; i < 1000000; i++) {
    }
  while (bytes && read_clock(CLOCK_THREAD_CPUTIME_ID) - began < 50 * MS)
    for (int i = 1; i < BYTES; i++) bytes[i] = bytes[0];
  return NULL;
}

CASE(all_clocks_move_together) {
  const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME, CLOCK_TAI};
  for (size_t i = 0; i < sizeof clocks / sizeof *clocks; i++) {
    const long long began = read_clock(clocks[i]);
    OK(sleep(3600));
    EQUAL(read_clock(clocks[i]) - began, HOUR);
  }
  struct timeval day;
  struct timespec utc;
  OK(gettimeofday(&day, NULL));
  EQUAL(timespec_get(&utc, TIME_UTC), TIME_UTC);
  EQUAL(day.tv_sec * SECOND + day.tv_usec * US, read_clock(CLOCK_REALTIME));
  EQUAL(utc.tv_sec, day.tv_sec);
  EQUAL(time(NULL), day.tv_sec);
}

CASE(sleeps_take_what_they_ask) {
  TAKES(7 * US, OK(usleep(7)));
  TAKES(25 * CYCLE, OK(nanosleep(SPAN(25 * CYCLE), NULL)));
  TAKES(HOUR, OK(thrd_sleep(SPAN(HOUR), NULL)));
  TAKES(HOUR, OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, in_an_hour(CLOCK_MONOTONIC), NULL)));
  TAKES(0, OK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, SPAN(HOUR), NULL)));
  FAILS(nanosleep(&(struct timespec){0, SECOND}, NULL), -1, EINVAL);
  FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), -1, EINVAL);
}

static void *write_after_a_second(void *fd) {
  OK(sleep(1));
  compute(NULL);
  EQUAL(write(*(int *)fd, "", 1), 1);
  return NULL;
}

CASE(waits_for_descriptors_time_out) {
  int ends[2];
  OK(pipe(ends));
  struct pollfd wanted = {.fd = ends[0], .events = POLLIN};
  struct epoll_event event = {.events = EPOLLIN};
  const int epoll = epoll_create1(0);
  OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event));
  TAKES(HOUR, OK(poll(&wanted, 1, HOUR / MS)));
  TAKES(HOUR, OK(ppoll(&wanted, 1, SPAN(HOUR), NULL)));
  TAKES(HOUR, OK(epoll_wait(epoll, &event, 1, HOUR / MS)));
  fd_set set;
  FD_ZERO(&set);
  FD_SET(ends[0], &set);
  TAKES(HOUR, OK(pselect(ends[0] + 1, &set, NULL, NULL, SPAN(HOUR), NULL)));
  CHECK(!FD_ISSET(ends[0], &set));

  start(write_after_a_second, &ends[1]);
  struct timeval left = {.tv_sec = 3600};
  FD_SET(ends[0], &set);
  TAKES(SECOND, EQUAL(select(ends[0] + 1, &set, NULL, NULL, &left), 1));
  EQUAL(left.tv_sec, 3599);
}

static void *take_lock(void *mutex) {
  EQUAL(pthread_mutex_timedlock(mutex, in_an_hour(CLOCK_REALTIME)), ETIMEDOUT);
  sleep(10 * 3600);
  return NULL;
}

CASE(waits_for_threads_time_out) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t cond = PTHREAD_COND_INITIALIZER, monotonic;
  pthread_condattr_t attr;
  OK(pthread_condattr_init(&attr) || pthread_condattr_setclock(&attr, CLOCK_MONOTONIC) || pthread_cond_init(&monotonic, &attr));
  OK(pthread_mutex_lock(&mutex));
  TAKES(HOUR, EQUAL(pthread_cond_timedwait(&cond, &mutex, in_an_hour(CLOCK_REALTIME)), ETIMEDOUT));
  TAKES(HOUR, EQUAL(pthread_cond_timedwait(&monotonic, &mutex, in_an_hour(CLOCK_MONOTONIC)), ETIMEDOUT));
  TAKES(HOUR, EQUAL(pthread_cond_clockwait(&cond, &mutex, CLOCK_MONOTONIC, in_an_hour(CLOCK_MONOTONIC)), ETIMEDOUT));

  sem_t semaphore;
  OK(sem_init(&semaphore, 0, 0));
  TAKES(HOUR, FAILS(sem_timedwait(&semaphore, in_an_hour(CLOCK_REALTIME)), -1, ETIMEDOUT));
  int word = 0;
  TAKES(HOUR, FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, SPAN(HOUR)), -1, ETIMEDOUT));
  TAKES(HOUR, FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, 0, in_an_hour(CLOCK_MONOTONIC), NULL, ~0), -1, ETIMEDOUT));
  sigset_t all;
  sigfillset(&all);
  OK(sigprocmask(SIG_BLOCK, &all, NULL));
  TAKES(HOUR, FAILS(sigtimedwait(&all, NULL, SPAN(HOUR)), -1, EAGAIN));

  const pthread_t thread = start(take_lock, &mutex);
  OK(sleep(1));
  TAKES(HOUR, EQUAL(pthread_timedjoin_np(thread, NULL, in_an_hour(CLOCK_REALTIME)), ETIMEDOUT));
  TAKES(0, OK(pthread_cancel(thread) || pthread_join(thread, NULL)));
}

static volatile int signals;
static void count_signal(int) { signals++; }
static void post_semaphore(union sigval value) { sem_post(value.sival_ptr); }

CASE(timers_expire) {
  signal(SIGALRM, count_signal);
  OK(alarm(3600));
  TAKES(HOUR, EQUAL(sleep(3700), 100));
  OK(alarm(50));
  EQUAL(alarm(0), 50);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {1, 0}, .it_interval = {0, 5}}, NULL));
  TAKES(SECOND + 10 * US, while (signals < 4) pause());
  OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));

  sem_t expired;
  timer_t timer;
  OK(sem_init(&expired, 0, 0));
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post_semaphore, .sigev_value.sival_ptr = &expired};
  OK(timer_create(CLOCK_REALTIME, &event, &timer));
  OK(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = *in_an_hour(CLOCK_REALTIME)}, NULL));
  TAKES(HOUR, OK(sem_wait(&expired)));
  OK(timer_delete(timer));

  uint64_t count;
  struct itimerspec setting = {.it_value = *SPAN(HOUR), .it_interval = *SPAN(2 * SECOND)};
  const int fd = timerfd_create(CLOCK_MONOTONIC, 0);
  OK(timerfd_settime(fd, 0, &setting, NULL));
  TAKES(HOUR, EQUAL(read(fd, &count, sizeof count), sizeof count));
  OK(sleep(7) || timerfd_gettime(fd, &setting));
  EQUAL(setting.it_value.tv_sec, 1);
  EQUAL(read(fd, &count, sizeof count), sizeof count);
  EQUAL(count, 3);

  // Its number is another file's now.
  int ends[2];
  OK(close(fd) || pipe(ends));
  EQUAL(dup2(ends[1], 100), 100);
  EQUAL(dup2(ends[0], 101), 101);
  EQUAL(dup2(100, fd), fd);
  CHECK(!readable(101, 10000));
}

static void *sleep_briefly(void *) { return usleep(1), NULL; }

CASE(time_waits_for_those_who_compute) {
  pid_t child;
  struct end end = fork_connected(&child);
  meet(&end);
  if (child) {
    // The adapters have work, and a thread and the other process are due.
    start(sleep_briefly, NULL);
    post_send(&end, IBV_WR_RDMA_WRITE, 8, 0);
    TAKES(0, compute(end.memory));
    TAKES(0, pthread_join(start(compute, NULL), NULL));
    TAKES(0, OK(system("env -i sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'")));
    expect(&end, IBV_WC_RDMA_WRITE);
  } else {
    TAKES(SECOND, OK(sleep(1)));
  }
  part(&end, child);
}

static void spin(volatile uint8_t *flag, uint8_t value) {
  while (*flag != value) {
  }
}

static void spin_and_count(volatile uint8_t *flag, uint8_t value) {
  for (long turns = 0; *flag != value; turns++) CHECK(turns < 100000000000);
}

static void spin_on_the_clock(volatile uint8_t *flag, uint8_t value) {
  for (const long long began = now(); *flag != value;) CHECK(now() - began < SECOND);
}

static void spin_and_yield(volatile uint8_t *flag, uint8_t value) {
  while (*flag != value) sched_yield();
}

// However a program waits for its memory, it sees a write in the cycle after it has landed.
CASE(a_spin_ends_when_the_write_lands) {
  void (*const spins[])(volatile uint8_t *, uint8_t) = {
      spin, spin_on_the_clock, spin_and_yield,
#ifdef __x86_64__
      spin_and_count,
#endif
  };
  pid_t child;
  struct end end = fork_connected(&child);
  long long first = 0;
  for (uint8_t round = 1; round <= sizeof spins / sizeof *spins; round++) {
    meet(&end);
    if (child) {
      OK(usleep(50));
      end.memory[0] = round;
      post_send(&end, IBV_WR_RDMA_WRITE, 1, 0);
      expect(&end, IBV_WC_RDMA_WRITE);
      continue;
    }
    const long long began = now();
    spins[round - 1](end.memory, round);
    const long long took = now() - began;
    CHECK(took > 51 * US && took < 53 * US);
    EQUAL(took, first = first ?: took);
  }
  part(&end, child);
}

static void *set_after_a_second(void *flag) { return sleep(1), *(volatile uint8_t *)flag = 1, NULL; }

CASE(loops_let_time_pass) {
  struct end end = open_end();
  struct ibv_wc wc;
  long long until = now() + 100 * MS;
  TAKES_BETWEEN(100 * MS, 102 * MS, while (now() < until) OK(ibv_poll_cq(end.cq, 1, &wc)));
  until = now() + 10 * US;
  TAKES_BETWEEN(10 * US, 11 * US, while (now() < until){});
  signal(SIGALRM, count_signal);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10}, NULL));
  TAKES_BETWEEN(10 * US, 11 * US, while (!signals) EQUAL(ibv_dealloc_pd(end.pd), EBUSY));
  uint8_t flag = 0;
  start(set_after_a_second, &flag);
  TAKES_BETWEEN(SECOND, SECOND * 5 / 4, spin(&flag, 1));
}

// The test gives the costs.
CASE(posts_and_polls_have_their_costs) {
  struct end a = open_end(), b = open_end();
  struct ibv_wc wc;
  connect_ends(&a, &b, IBV_QPT_RC);
  TAKES(300, post_recv(&b, 1, 8));
  TAKES(0, OK(ibv_poll_cq(b.cq, 1, &wc)));
  TAKES(300, post_send(&a, IBV_WR_SEND, 8, 0));
  OK(usleep(100));
  TAKES(700, EQUAL(ibv_poll_cq(b.cq, 1, &wc), 1));
}

CASE(the_library_waits_in_simulated_time) {
  struct end a = open_end(), b = open_end();
  struct ibv_qp_init_attr plain = qp_attributes(&b, IBV_QPT_RC);
  struct ibv_qp_init_attr_ex init = {
      .send_cq = b.cq, .recv_cq = b.cq, .cap = plain.cap, .qp_type = IBV_QPT_RC, .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = b.pd};
  CHECK(b.qp = hcasimdv_create_qp(b.context, &init, &(struct hcasimdv_qp_init_attr){.target_flags = HCASIMDV_TARGET_COUNT_WRITES}));
  connect_ends(&a, &b, IBV_QPT_RC);
  TAKES(HOUR, EQUAL(hcasimdv_wait_count(b.qp, HCASIMDV_COUNT_REMOTE_WRITES, 1, HOUR / MS, NULL), ETIMEDOUT));

  OK(ibv_req_notify_cq(a.cq, 0));
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  TAKES_BETWEEN(US, 5 * US, OK(hcasimdv_wait_count(b.qp, HCASIMDV_COUNT_REMOTE_WRITES, 1, HOUR / MS, NULL)));
  TAKES_BETWEEN(0, 5 * US, CHECK(readable(a.channel->fd, HOUR / MS)));
}

static void leave(int) { _exit(0); }

CASE(the_program_keeps_its_signals) {
  signal(SIGURG, count_signal);
  struct end end = open_end();
  TAKES(HOUR, OK(sleep(3600)));
  EQUAL(signals, 0);
  OK(ibv_dereg_mr(end.mr));
  signal(SIGURG, count_signal);
  OK(raise(SIGURG));
  CHECK(signals > 0);

  for (int handled = 0; handled < 2; handled++) {
    int status;
    if (!fork()) {
      signal(SIGSEGV, handled ? leave : SIG_DFL);
      *(volatile int *)NULL = 1;
    }
    CHECK(wait(&status) > 0);
    EQUAL(status & 0x7f, handled ? 0 : SIGSEGV);
  }
}

#ifdef __x86_64__
static void *check_counter(void *) {
  unsigned processor;
  const uint64_t first = __builtin_ia32_rdtsc();
  compute(NULL);
  EQUAL(__builtin_ia32_rdtscp(&processor), first);
  OK(sleep(1));
  const uint64_t second = __builtin_ia32_rdtsc() - first;
  CHECK(second >= SECOND);
  OK(sleep(1000));
  EQUAL(__builtin_ia32_rdtsc() - first, 1001 * second);
  return NULL;
}

CASE(the_cycle_counter_is_simulated) {
  sigset_t all;
  sigfillset(&all);
  check_counter(NULL);
  signal(SIGSEGV, count_signal);
  OK(sigprocmask(SIG_BLOCK, &all, NULL));
  open_end();
  OK(pthread_join(start(check_counter, NULL), NULL));

  // The loader of a program that inherited the trap would die.
  pid_t child;
  OK(system("true"));
  OK(pclose(popen("true", "r")));
  OK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ));
  await_exit(child);
  if (!(child = fork())) _exit(execlp("true", "true", NULL));
  await_exit(child);
  check_counter(NULL);
}
#endif
