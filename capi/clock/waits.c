// Sleeps, and waits with a timeout. Each is the C library's own call, so that signals and
// cancellation act as ever, with a limit that never comes. SIGURG ends it when its time has.

#include "clock.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <unistd.h>

static THREAD_LOCAL struct wait {
  // 0 unless the thread waits.
  nanos deadline;
  // The limit that the call is given. After a signal the C library gives it to the kernel again.
  struct timespec limit;
  // Whether the simulator's signal has come.
  volatile bool poked;
} current;

bool in_timed_wait(void) { return current.deadline; }

void end_due_wait(void) {
  current.poked = true;
  if (present() < current.deadline && LOAD(table->simulator)) {
    STORE(own_slot()->state, SLOT_WAITING);  // The signal was for an earlier wait.
  } else {
    current.limit = (struct timespec){0};
    current.deadline = 0;
  }
}

static nanos remaining(nanos deadline) { return deadline - least(deadline, present()); }

// What a signal's handler has interrupted, if this wait is in one.
struct outer {
  struct wait wait;
  struct clock_slot slot;
};

static void resume(const struct outer *outer) {
  struct clock_slot *slot = own_slot();
  current = outer->wait;
  STORE(slot->until, outer->slot.until);
  STORE(slot->state, outer->slot.state);
}

// The limit counts from `start`, which is 0 or the present on a real clock.
static void announce(nanos deadline, nanos start) {
  struct clock_slot *slot = own_slot();
  const nanos left = remaining(deadline);
  stop_examining();
  current = (struct wait){.deadline = deadline, .limit = timespec_of(start + (is_bystander() || !left ? left : FOREVER))};
  if (!left) return;
  STORE(slot->until, deadline);
  STORE(slot->state, SLOT_WAITING);
  ring_bell();
}

static void time_out(nanos deadline, bool waited) {
  const int saved = errno;
  run_ahead(deadline);
  if (!waited) look(AT_QUEUE);
  errno = saved;
}

// Makes `call`, which uses current.limit, until it ends for a reason that is the program's.
// The two conditions may use `result`.
#define WAIT(deadline, start, call, interrupted, timed_out)                                        \
  ({                                                                                               \
    const nanos deadline_ = deadline;                                                              \
    const bool waits_ = remaining(deadline_);                                                      \
    int result;                                                                                    \
    {                                                                                              \
      __attribute__((cleanup(resume))) const struct outer outer_ = {current, *own_slot()};         \
      do {                                                                                         \
        announce(deadline_, start);                                                                \
        result = call;                                                                             \
      } while ((interrupted) && current.poked);                                                    \
    }                                                                                              \
    if (timed_out) time_out(deadline_, waits_);                                                    \
    result;                                                                                        \
  })

// Waits for descriptors.

static void restore_mask(const sigset_t *mask) { NEXT(pthread_sigmask)(SIG_SETMASK, mask, NULL); }

// These calls copy their limit, so SIGURG stays blocked until the kernel opens it with `mask`.
#define SELECT(deadline, wanted, call)                               \
  ({                                                                 \
    __attribute__((cleanup(restore_mask))) sigset_t saved_;          \
    sigset_t mask;                                                   \
    sigemptyset(&mask);                                              \
    sigaddset(&mask, SIGURG);                                        \
    NEXT(pthread_sigmask)(SIG_BLOCK, &mask, &saved_);                \
    mask = *(wanted ?: &saved_);                                     \
    keep_signals_open(&mask);                                        \
    WAIT(deadline, 0, call, result < 0 && errno == EINTR, !result); \
  })

// A wait without a timeout is served too, or the signal that looks for a spin could interrupt it.
static bool is_served(const struct timespec *timeout) { return simulated() && (!timeout || (is_valid(timeout) && timeout->tv_sec >= 0)); }

static nanos after(const struct timespec *timeout) { return present() + (timeout ? least(nanos_of(timeout), FOREVER) : FOREVER); }

static nanos after_milliseconds(int count) { return present() + (count < 0 ? FOREVER : (nanos)count * MILLISECOND); }

HOOK(int, ppoll, struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *blocked) {
  if (!is_served(timeout)) return NEXT(ppoll)(fds, count, timeout, blocked);
  return SELECT(after(timeout), blocked, NEXT(ppoll)(fds, count, &current.limit, &mask));
}

HOOK(int, poll, struct pollfd *fds, nfds_t count, int milliseconds) {
  if (!simulated()) return NEXT(poll)(fds, count, milliseconds);
  return SELECT(after_milliseconds(milliseconds), (const sigset_t *)NULL, NEXT(ppoll)(fds, count, &current.limit, &mask));
}

// What _FORTIFY_SOURCE makes of those two.
extern void __chk_fail(void) __attribute__((noreturn));

HOOK(int, __poll_chk, struct pollfd *fds, nfds_t count, int milliseconds, size_t size) {
  if (size / sizeof *fds < count) __chk_fail();
  return poll_hook(fds, count, milliseconds);
}

HOOK(int, __ppoll_chk, struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *blocked, size_t size) {
  if (size / sizeof *fds < count) __chk_fail();
  return ppoll_hook(fds, count, timeout, blocked);
}

HOOK(int, pselect, int count, fd_set *in, fd_set *out, fd_set *failed, const struct timespec *timeout, const sigset_t *blocked) {
  if (!is_served(timeout)) return NEXT(pselect)(count, in, out, failed, timeout, blocked);
  return SELECT(after(timeout), blocked, NEXT(pselect)(count, in, out, failed, &current.limit, &mask));
}

HOOK(int, select, int count, fd_set *in, fd_set *out, fd_set *failed, struct timeval *timeout) {
  if (!timeout) return pselect_hook(count, in, out, failed, NULL, NULL);
  if (!simulated() || timeout->tv_sec < 0 || timeout->tv_usec < 0) return NEXT(select)(count, in, out, failed, timeout);
  struct timespec limit = timespec_of(nanos_of(&(struct timespec){timeout->tv_sec, 0}) + (nanos)timeout->tv_usec * MICROSECOND);
  const nanos deadline = after(&limit);
  const int result = pselect_hook(count, in, out, failed, &limit, NULL);
  limit = timespec_of(remaining(deadline));
  TIMESPEC_TO_TIMEVAL(timeout, &limit);
  return result;
}

static int limit_in_milliseconds(void) {
  const nanos milliseconds = (nanos_of(&current.limit) + MILLISECOND - 1) / MILLISECOND;
  return milliseconds > INT32_MAX ? -1 : (int)milliseconds;
}

static int wait_for_events(int fd, struct epoll_event *events, int count, nanos deadline, const sigset_t *blocked) {
  return SELECT(deadline, blocked, NEXT(epoll_pwait)(fd, events, count, limit_in_milliseconds(), &mask));
}

HOOK(int, epoll_pwait, int fd, struct epoll_event *events, int count, int milliseconds, const sigset_t *blocked) {
  if (!simulated()) return NEXT(epoll_pwait)(fd, events, count, milliseconds, blocked);
  return wait_for_events(fd, events, count, after_milliseconds(milliseconds), blocked);
}

HOOK(int, epoll_wait, int fd, struct epoll_event *events, int count, int milliseconds) {
  return epoll_pwait_hook(fd, events, count, milliseconds, NULL);
}

#if __GLIBC_PREREQ(2, 35)
HOOK(int, epoll_pwait2, int fd, struct epoll_event *events, int count, const struct timespec *timeout, const sigset_t *blocked) {
  if (!is_served(timeout)) return NEXT(epoll_pwait2)(fd, events, count, timeout, blocked);
  return wait_for_events(fd, events, count, after(timeout), blocked);
}
#endif

// Sleeps.

// Returns 0 or EINTR.
static int sleep_until(nanos deadline, struct timespec *left) {
  const int saved = errno;
  const bool interrupted = SELECT(deadline, (const sigset_t *)NULL, NEXT(ppoll)(NULL, 0, &current.limit, &mask));
  if (interrupted && left) *left = timespec_of(remaining(deadline));
  errno = saved;
  return interrupted ? EINTR : 0;
}

HOOK(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *t, struct timespec *left) {
  nanos origin;
  if (!t || !is_served(t) || !origin_of(clock, &origin)) return NEXT(clock_nanosleep)(clock, flags, t, left);
  return flags & TIMER_ABSTIME ? sleep_until(time_at(origin, t), NULL) : sleep_until(after(t), left);
}

HOOK(int, nanosleep, const struct timespec *t, struct timespec *left) {
  const int error = clock_nanosleep_hook(CLOCK_REALTIME, 0, t, left);
  if (error) errno = error;
  return error ? -1 : 0;
}

HOOK(int, thrd_sleep, const struct timespec *t, struct timespec *left) {
  const int error = clock_nanosleep_hook(CLOCK_REALTIME, 0, t, left);
  return !error ? 0 : error == EINTR ? -1 : -2;
}

HOOK(int, usleep, useconds_t microseconds) {
  const struct timespec t = timespec_of(microseconds * MICROSECOND);
  return nanosleep_hook(&t, NULL);
}

HOOK(unsigned, sleep, unsigned seconds) {
  struct timespec t = {seconds, 0};
  return nanosleep_hook(&t, &t) ? (unsigned)t.tv_sec : 0;
}

HOOK(int, sigsuspend, const sigset_t *blocked) { return simulated() ? ppoll_hook(NULL, 0, NULL, blocked) : NEXT(sigsuspend)(blocked); }

HOOK(int, pause, void) { return simulated() ? ppoll_hook(NULL, 0, NULL, NULL) : NEXT(pause)(); }

// Waits for signals and other threads. These calls hand the kernel the limit where it stands.

HOOK(int, sigtimedwait, const sigset_t *wanted, siginfo_t *info, const struct timespec *timeout) {
  if (!is_served(timeout)) return NEXT(sigtimedwait)(wanted, info, timeout);
  sigset_t set = *wanted;
  keep_signals_open(&set);
  return WAIT(after(timeout), 0, NEXT(sigtimedwait)(&set, info, &current.limit), result < 0 && errno == EINTR, result < 0 && errno == EAGAIN);
}

HOOK(int, sigwaitinfo, const sigset_t *wanted, siginfo_t *info) { return sigtimedwait_hook(wanted, info, NULL); }

// `call` waits until `limit` on `clock`, as the program has asked for `t`.
#define UNTIL(clock, t, call, interrupted, timed_out)                        \
  ({                                                                         \
    nanos origin_;                                                           \
    const bool served_ = is_valid(t) && origin_of(clock, &origin_);          \
    const struct timespec *limit = served_ ? &current.limit : t;             \
    served_ ? WAIT(time_at(origin_, t), real_time(clock), call, interrupted, timed_out) : call; \
  })

HOOK(int, sem_clockwait, sem_t *semaphore, clockid_t clock, const struct timespec *t) {
  return UNTIL(clock, t, NEXT(sem_clockwait)(semaphore, clock, limit), result && errno == EINTR, result && errno == ETIMEDOUT);
}

HOOK(int, sem_timedwait, sem_t *semaphore, const struct timespec *t) { return sem_clockwait_hook(semaphore, CLOCK_REALTIME, t); }

#define PTHREAD_UNTIL(call) UNTIL(clock, t, call, false, result == ETIMEDOUT)

HOOK(int, pthread_cond_clockwait, pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock, const struct timespec *t) {
  return PTHREAD_UNTIL(NEXT(pthread_cond_clockwait)(cond, mutex, clock, limit));
}

HOOK(int, pthread_cond_timedwait, pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *t) {
  // No function tells a condition's clock. This bit has since glibc 2.25.
  const bool monotonic = __atomic_load_n(&cond->__data.__wrefs, __ATOMIC_RELAXED) & 2;
  return pthread_cond_clockwait_hook(cond, mutex, monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME, t);
}

HOOK(int, pthread_clockjoin_np, pthread_t thread, void **value, clockid_t clock, const struct timespec *t) {
  return PTHREAD_UNTIL(NEXT(pthread_clockjoin_np)(thread, value, clock, limit));
}

HOOK(int, pthread_timedjoin_np, pthread_t thread, void **value, const struct timespec *t) {
  return pthread_clockjoin_np_hook(thread, value, CLOCK_REALTIME, t);
}

#define LOCK_HOOKS(type, on_clock, timed)                                      \
  HOOK(int, on_clock, type *lock, clockid_t clock, const struct timespec *t) { \
    return PTHREAD_UNTIL(NEXT(on_clock)(lock, clock, limit));                  \
  }                                                                            \
  HOOK(int, timed, type *lock, const struct timespec *t) { return on_clock##_hook(lock, CLOCK_REALTIME, t); }

LOCK_HOOKS(pthread_mutex_t, pthread_mutex_clocklock, pthread_mutex_timedlock)
LOCK_HOOKS(pthread_rwlock_t, pthread_rwlock_clockrdlock, pthread_rwlock_timedrdlock)
LOCK_HOOKS(pthread_rwlock_t, pthread_rwlock_clockwrlock, pthread_rwlock_timedwrlock)

static int as_thrd(int error) { return !error ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error; }

HOOK(int, cnd_timedwait, pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *t) {
  return as_thrd(pthread_cond_timedwait_hook(cond, mutex, t));
}

HOOK(int, mtx_timedlock, pthread_mutex_t *mutex, const struct timespec *t) { return as_thrd(pthread_mutex_timedlock_hook(mutex, t)); }

// C++'s futures and Rust's locks wait on a futex themselves.
HOOK(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  const struct timespec *t = (const struct timespec *)d;
  const int operation = (int)b & FUTEX_CMD_MASK;
  if (number == SYS_futex && operation == FUTEX_WAIT && t && is_served(t))
    return WAIT(after(t), 0, (int)NEXT(syscall)(number, a, b, c, &current.limit), result && errno == EINTR, result && errno == ETIMEDOUT);
  if (number != SYS_futex || operation != FUTEX_WAIT_BITSET) return NEXT(syscall)(number, a, b, c, d, e, f);
  const clockid_t clock = b & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  return UNTIL(clock, t, (int)NEXT(syscall)(number, a, b, c, limit, e, f), result && errno == EINTR, result && errno == ETIMEDOUT);
}
