// SIGURG comes from the simulator, SIGSEGV from the cycle counter, and SIGTRAP from single steps. They must reach
// this library whatever the program blocks or installs, and all other signals of these numbers must reach the program.

#include "clock.h"

#include <pthread.h>
#include <ucontext.h>

static struct taken {
  bool taken;
  struct sigaction action;  // as the program believes it to be
} signals[NSIG];

static struct taken *taken_for(int number) { return number > 0 && number < NSIG && signals[number].taken ? &signals[number] : NULL; }

void keep_signals_open(sigset_t *blocked) {
  if (taken_for(SIGURG)) sigdelset(blocked, SIGURG);
  if (taken_for(SIGSEGV)) sigdelset(blocked, SIGSEGV);
  if (taken_for(SIGTRAP)) sigdelset(blocked, SIGTRAP);
}

static void pass_on(int number, siginfo_t *info, void *context) {
  struct sigaction *installed = &taken_for(number)->action, action = *installed;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    const bool sent = info->si_code <= 0;
    if (number == SIGURG || (sent && action.sa_handler == SIG_IGN)) return;
    // A fault comes again when this handler returns, and a breakpoint does not.
    NEXT(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (sent || number == SIGTRAP) raise(number);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) installed->sa_handler = SIG_DFL;
  if (!(action.sa_flags & SA_NODEFER)) sigaddset(&action.sa_mask, number);
  // A handler may well read the cycle counter. Go's, which must not be interrupted, finds the trap off.
  if (!in_library && taken_for(SIGSEGV)) sigdelset(&action.sa_mask, SIGSEGV);
  NEXT(pthread_sigmask)(SIG_BLOCK, &action.sa_mask, NULL);
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(number, info, context);
  else
    action.sa_handler(number);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  const int saved = errno;
  if (number == SIGURG && (info->si_code == SI_QUEUE || info->si_code == SI_TIMER) && info->si_value.sival_int == CLOCK_SIGNAL_VALUE) {
    if (in_timed_wait())
      end_due_wait();
    else if (!in_library)
      examine(context);
  } else if (!(number == SIGSEGV && emulate_counter(info, context)) && !(number == SIGTRAP && take_step(info, context))) {
    errno = saved;
    return pass_on(number, info, context);
  }
  errno = saved;
}

void take_signal(int number) {
  struct taken *entry = &signals[number];
  // Each handler may nap, and the program's handlers that run meanwhile may read the counter and sleep.
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER};
  if (number == SIGTRAP) sigaddset(&action.sa_mask, SIGURG);
  entry->taken = !NEXT(sigaction)(number, &action, &entry->action);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  NEXT(pthread_sigmask)(SIG_UNBLOCK, &set, NULL);
}

HOOK(int, sigaction, int number, const struct sigaction *action, struct sigaction *former) {
  struct sigaction wanted = action ? *action : (struct sigaction){0};
  struct taken *entry = taken_for(number);
  if (!entry) {
    if (simulated()) keep_signals_open(&wanted.sa_mask);
    return NEXT(sigaction)(number, action ? &wanted : NULL, former);
  }
  if (former) *former = entry->action;
  if (action && getpid() == owner) entry->action = wanted;
  return 0;
}

HOOK(sighandler_t, signal, int number, sighandler_t handler) {
  if (!taken_for(number)) return NEXT(signal)(number, handler);
  struct sigaction former;
  sigaction_hook(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, &former);
  return former.sa_handler;
}

HOOK(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *former) {
  if (!simulated() || !set || how == SIG_UNBLOCK) return NEXT(pthread_sigmask)(how, set, former);
  sigset_t blocked = *set;
  keep_signals_open(&blocked);
  return NEXT(pthread_sigmask)(how, &blocked, former);
}

HOOK(int, sigprocmask, int how, const sigset_t *set, sigset_t *former) {
  const int error = pthread_sigmask_hook(how, set, former);
  if (error) errno = error;
  return error ? -1 : 0;
}
