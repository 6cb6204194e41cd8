// Alarms, POSIX timers and timer descriptors. A thread that the first of them starts waits for the next to expire.
// A bystander's stay real, so that timeout(1) still ends a program that hangs.

#include "clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>

struct timer {
  struct timer *next;
  // A descriptor is an eventfd, which counts as a timerfd does. Without one, `event` says whom to tell.
  int fd;
  timer_t id;
  struct sigevent event;
  nanos origin, interval;
  // FOREVER unless it runs.
  nanos deadline;
};

static const struct timer no_alarm = {.fd = -1, .event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM}, .deadline = FOREVER};

// The lock is taken with signals blocked. The list begins with the process's alarm.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct timer timers = no_alarm;
// The process that has the thread, and the one that has descriptors. Neither is a child of vfork.
static pid_t served, has_descriptors;

static bool is_served(void) { return simulated() && !is_bystander(); }

static sigset_t take_lock(void) {
  sigset_t all, saved;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &saved);
  pthread_mutex_lock(&lock);
  return saved;
}

static void drop_lock(const sigset_t *saved) {
  pthread_mutex_unlock(&lock);
  pthread_sigmask(SIG_SETMASK, saved, NULL);
}

#define LOCKED __attribute__((cleanup(drop_lock))) const sigset_t saved_ = take_lock()

void forget_timers(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  timers = no_alarm;
}

static void *notify(void *allocated) {
  const struct sigevent event = *(struct sigevent *)allocated;
  free(allocated);
  event.sigev_notify_function(event.sigev_value);
  return NULL;
}

static void start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  if (!pthread_create(&thread, NULL, function, argument)) pthread_detach(thread);
}

static void expire(const struct timer *t) {
  siginfo_t info = {.si_signo = t->event.sigev_signo, .si_code = SI_TIMER};
  info.si_value = t->event.sigev_value;
  struct sigevent *copy;
  if (t->fd >= 0)
    eventfd_write(t->fd, 1);
  else if (t->event.sigev_notify == SIGEV_SIGNAL)
    syscall(SYS_rt_sigqueueinfo, getpid(), info.si_signo, &info);
  else if (t->event.sigev_notify == SIGEV_THREAD_ID)
    syscall(SYS_rt_tgsigqueueinfo, getpid(), t->event._sigev_un._tid, info.si_signo, &info);
  else if (t->event.sigev_notify == SIGEV_THREAD && (copy = malloc(sizeof *copy)))
    start(notify, (*copy = t->event, copy));
}

static void *serve(void *) {
  pthread_mutex_lock(&lock);
  for (;;) {
    nanos next = FOREVER;
    for (struct timer *t = &timers; t; t = t->next) {
      if (t->deadline <= present()) {
        t->deadline = t->interval ? least(t->deadline + t->interval, FOREVER) : FOREVER;
        expire(t);
      }
      next = least(next, t->deadline);
    }
    const struct timespec until = timespec_of(table->monotonic + next);
    pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until);
  }
  return NULL;
}

static struct itimerspec read_timer(const struct timer *t) {
  const nanos left = t->deadline == FOREVER ? 0 : most(t->deadline, present() + 1) - present();
  return (struct itimerspec){.it_value = timespec_of(left), .it_interval = timespec_of(t->interval)};
}

static int set_timer(struct timer *t, bool absolute, const struct itimerspec *wanted, struct itimerspec *former) {
  if (!is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval) || wanted->it_value.tv_sec < 0 || wanted->it_interval.tv_sec < 0) {
    errno = EINVAL;
    return -1;
  }
  const struct itimerspec before = read_timer(t);
  const nanos value = least(nanos_of(&wanted->it_value), FOREVER);
  t->deadline = !value ? FOREVER : absolute ? time_at(t->origin, &wanted->it_value) : least(present() + value, FOREVER);
  t->interval = least(nanos_of(&wanted->it_interval), FOREVER);
  if (former) *former = before;
  if (value && served != getpid()) {
    served = getpid();
    start(serve, NULL);
  }
  pthread_cond_signal(&changed);
  return 0;
}

static bool add(struct timer timer) {
  struct timer *added = malloc(sizeof *added);
  if (!added) return false;
  LOCKED;
  *added = timer;
  added->deadline = FOREVER;
  added->next = timers.next;
  timers.next = added;
  return true;
}

// Returns the link that leads to a timer, which is null at the end.
static struct timer **find(int fd, timer_t id) {
  struct timer **link = &timers.next;
  while (*link && ((*link)->fd != fd || (*link)->id != id)) link = &(*link)->next;
  return link;
}

static void drop(int fd, timer_t id) {
  LOCKED;
  struct timer **link = find(fd, id), *found = *link;
  if (!found) return;
  *link = found->next;
  free(found);
}

// The alarm.

static struct itimerval in_microseconds(struct itimerspec t) {
  struct itimerval result;
  t.it_value = timespec_of(nanos_of(&t.it_value) + MICROSECOND - 1);
  TIMESPEC_TO_TIMEVAL(&result.it_value, &t.it_value);
  TIMESPEC_TO_TIMEVAL(&result.it_interval, &t.it_interval);
  return result;
}

HOOK(int, setitimer, int which, const struct itimerval *wanted, struct itimerval *former) {
  if (which != ITIMER_REAL || !wanted || !is_served()) return NEXT(setitimer)(which, wanted, former);
  // The process may have set the real one before it opened the device.
  NEXT(setitimer)(which, &(struct itimerval){0}, NULL);
  struct itimerspec setting, before;
  TIMEVAL_TO_TIMESPEC(&wanted->it_value, &setting.it_value);
  TIMEVAL_TO_TIMESPEC(&wanted->it_interval, &setting.it_interval);
  LOCKED;
  if (set_timer(&timers, false, &setting, &before)) return -1;
  if (former) *former = in_microseconds(before);
  return 0;
}

HOOK(int, getitimer, int which, struct itimerval *value) {
  if (which != ITIMER_REAL || !is_served()) return NEXT(getitimer)(which, value);
  LOCKED;
  *value = in_microseconds(read_timer(&timers));
  return 0;
}

HOOK(unsigned, alarm, unsigned seconds) {
  struct itimerval former;
  if (!is_served()) return NEXT(alarm)(seconds);
  setitimer_hook(ITIMER_REAL, &(struct itimerval){.it_value.tv_sec = seconds}, &former);
  return (unsigned)former.it_value.tv_sec + (former.it_value.tv_usec > 0);
}

// POSIX timers. A real one, which never runs, checks the arguments and gives the ID.

HOOK(int, timer_create, clockid_t clock, struct sigevent *event, timer_t *id) {
  struct timer t = {.fd = -1};
  if (NEXT(timer_create)(clock, event, id)) return -1;
  if (!is_served() || !origin_of(clock, &t.origin)) return 0;
  t.id = *id;
  t.event = event ? *event : (struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_ptr = *id};
  return add(t) ? 0 : -1;
}

HOOK(int, timer_delete, timer_t id) {
  if (simulated()) drop(-1, id);
  return NEXT(timer_delete)(id);
}

HOOK(int, timer_settime, timer_t id, int flags, const struct itimerspec *wanted, struct itimerspec *former) {
  LOCKED;
  struct timer *t = *find(-1, id);
  return t && wanted ? set_timer(t, flags & TIMER_ABSTIME, wanted, former) : NEXT(timer_settime)(id, flags, wanted, former);
}

HOOK(int, timer_gettime, timer_t id, struct itimerspec *value) {
  LOCKED;
  const struct timer *t = *find(-1, id);
  return t ? (*value = read_timer(t), 0) : NEXT(timer_gettime)(id, value);
}

// Descriptors.

HOOK(int, timerfd_create, clockid_t clock, int flags) {
  struct timer t = {0};
  if (!is_served() || !origin_of(clock, &t.origin) || flags & ~(TFD_NONBLOCK | TFD_CLOEXEC)) return NEXT(timerfd_create)(clock, flags);
  STORE(has_descriptors, getpid());
  if ((t.fd = eventfd(0, flags)) < 0 || add(t)) return t.fd;
  close(t.fd);
  return -1;
}

HOOK(int, timerfd_settime, int fd, int flags, const struct itimerspec *wanted, struct itimerspec *former) {
  LOCKED;
  struct timer *t = fd < 0 ? NULL : *find(fd, NULL);
  if (!t || !wanted) return NEXT(timerfd_settime)(fd, flags, wanted, former);
  eventfd_t unread;
  if (NEXT(poll)(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0) eventfd_read(fd, &unread);
  return set_timer(t, flags & TFD_TIMER_ABSTIME, wanted, former);
}

HOOK(int, timerfd_gettime, int fd, struct itimerspec *value) {
  LOCKED;
  const struct timer *t = fd < 0 ? NULL : *find(fd, NULL);
  return t ? (*value = read_timer(t), 0) : NEXT(timerfd_gettime)(fd, value);
}

HOOK(int, close, int fd) {
  if (LOAD(has_descriptors) && fd >= 0 && simulated() && has_descriptors == getpid()) drop(fd, NULL);
  return NEXT(close)(fd);
}
