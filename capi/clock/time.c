// The clocks, and how time passes for a thread that does not block.

#include "clock.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

// The latest time that a thread of this process has run ahead to.
static nanos ahead;

nanos present(void) { return most(LOAD(table->now), LOAD(ahead)); }

void run_ahead(nanos to) {
  for (nanos seen = LOAD(ahead); seen < to && !__atomic_compare_exchange_n(&ahead, &seen, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);) {
  }
}

bool origin_of(clockid_t clock, nanos *origin) {
  if (!simulated()) return false;
  switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_TAI:
      *origin = table->realtime;
      return true;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
      *origin = table->monotonic;
      return true;
    default:
      return false;
  }
}

nanos time_at(nanos origin, const struct timespec *t) { return least(most(nanos_of(t), origin) - origin, FOREVER); }

// A system call, since the C library's way would read the cycle counter.
nanos real_time(clockid_t clock) {
  struct timespec t = {0};
  NEXT(syscall)(SYS_clock_gettime, clock, &t);
  return nanos_of(&t);
}

bool park(enum clock_state state, nanos until) {
  if (until <= LOAD(table->now)) return false;
  const int saved = errno;
  struct clock_slot *slot = own_slot();
  // A signal's handler may have interrupted a wait.
  const struct clock_slot outer = *slot;
  const struct timespec patience = timespec_of(is_bystander() ? until - least(until, present()) : SECOND);
  slot->written = false;
  do {
    STORE(slot->until, until);
    STORE(slot->state, state);
    ring_bell();
    if (!NEXT(syscall)(SYS_futex, &slot->state, FUTEX_WAIT, state, &patience, NULL, 0) || errno != ETIMEDOUT) continue;
    const pid_t simulator = LOAD(table->simulator);
    if (simulator && kill(simulator, 0) && errno == ESRCH) STORE(table->simulator, 0);
    if (is_bystander()) {
      run_ahead(until);
      break;
    }
  } while (LOAD(table->now) < until && !LOAD(slot->written));
  STORE(slot->until, outer.until);
  STORE(slot->state, outer.state);
  errno = saved;
  return LOAD(slot->written);
}

enum {
  // A loop may look at several queues and clocks before it comes to the one that has news.
  FREE_LOOKS = 16,
  // Verbs that take no time are a loop that waits only if there are more than any set-up has.
  FREE_VERBS = 4096,
  // A wait is overrun by no more than this part of it.
  STEPS = 64,
};

// What the thread has looked at since it last did anything else.
static THREAD_LOCAL struct {
  unsigned queues, clocks;
  enum look paced_by;
  bool calibrates;
  nanos since;
  // The simulation's time at the last look.
  nanos seen;
} streak;

void stop_looking(void) { streak.queues = streak.clocks = 0; }

// Each step is a nap. Only a loop that calibrates the counter, and so has many thousands of turns, may run ahead instead.
static void step(nanos shortest) {
  const nanos now = present(), waited = now - streak.since;
  const nanos until = now + least(most(waited / STEPS, shortest), MILLISECOND);
  if (streak.calibrates && until < LOAD(table->horizon) && until - LOAD(table->now) <= waited / 2)
    run_ahead(until);
  else if (park(SLOT_NAPPING, until))
    stop_looking();
}

nanos look(enum look at) {
  stop_examining();
  if (streak.seen != LOAD(table->now)) stop_looking();
  // A loop that polls is paced by its polls. The first reading of another clock ends a measurement
  // or begins one, as when a program calibrates the cycle counter, so it must not take a long step.
  if (at == AT_QUEUE) streak.clocks = 0;
  const unsigned count = at == AT_QUEUE ? ++streak.queues : ++streak.clocks;
  if (count > FREE_LOOKS) {
    if (count == FREE_LOOKS + 1 || at != streak.paced_by) {
      streak.since = present();
      streak.calibrates = count > FREE_LOOKS + 1 && at != AT_QUEUE && streak.paced_by != AT_QUEUE;
    }
    streak.paced_by = at;
    step(at == AT_QUEUE ? MICROSECOND : 100);
  }
  streak.seen = LOAD(table->now);
  return present();
}

void end_verb(void) {
  static THREAD_LOCAL nanos seen;
  static THREAD_LOCAL unsigned verbs;
  if (seen != LOAD(table->now)) verbs = 0;
  if (++verbs > FREE_VERBS) look(AT_QUEUE);
  seen = LOAD(table->now);
}

HOOK(int, clock_gettime, clockid_t clock, struct timespec *t) {
  nanos origin;
  if (!origin_of(clock, &origin)) return NEXT(clock_gettime)(clock, t);
  *t = timespec_of(origin + look(AT_CLOCK));
  return 0;
}

HOOK(int, timespec_get, struct timespec *t, int base) {
  return base == TIME_UTC && !clock_gettime_hook(CLOCK_REALTIME, t) ? base : 0;
}

HOOK(int, gettimeofday, struct timeval *t, void *zone) {
  struct timespec now;
  if (zone) *(struct timezone *)zone = (struct timezone){0};
  if (!t) return 0;
  clock_gettime_hook(CLOCK_REALTIME, &now);
  TIMESPEC_TO_TIMEVAL(t, &now);
  return 0;
}

HOOK(time_t, time, time_t *t) {
  struct timespec now;
  clock_gettime_hook(CLOCK_REALTIME, &now);
  if (t) *t = now.tv_sec;
  return now.tv_sec;
}

HOOK(int, sched_yield, void) {
  if (simulated()) look(AT_QUEUE);
  return NEXT(sched_yield)();
}
