#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

static bool ignored[NSIG], caught[NSIG];
static struct sigaction replaced[NSIG];
static volatile sig_atomic_t reports = -1;

__attribute__((constructor)) static void note_ignored(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    ignored[signal] = sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
  }
}

int first_real_time(void) { return SIGRTMIN; }
int ignored_at_start(int signal) { return ignored[signal]; }

void report_to(int descriptor) {
  fcntl(descriptor, F_SETFL, O_NONBLOCK);
  reports = descriptor;
}

static void report(int signal, siginfo_t *info, void *context) {
  (void)context;
  // SIGPIPE and SIGXFSZ for a write of our own come as if we had sent them.
  if (info->si_code == SI_USER && info->si_pid == getpid()) return;
  int saved = errno;
  struct arrival arrival = {signal, info->si_code > 0};
  ssize_t written = write(reports, &arrival, sizeof arrival);
  (void)written;  // A full pipe holds thousands already.
  errno = saved;
}

void catch_signal(int signal) {
  struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  if (!caught[signal]) caught[signal] = sigaction(signal, &action, &replaced[signal]) == 0;
}

void release_signals(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    if (caught[signal]) sigaction(signal, &replaced[signal], NULL);
    caught[signal] = false;
  }
  reports = -1;
}

void act_by_default(int signal) {
  struct sigaction by_default = {.sa_handler = SIG_DFL}, before;
  sigaction(signal, &by_default, &before);
  raise(signal);
  sigaction(signal, &before, NULL);
}
