// A program that is stopped, as at a breakpoint. The test says for how many seconds, and runs it on both clocks.

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "../check.h"

static double seconds_of(struct timespec t) { return (double)t.tv_sec + (double)t.tv_nsec / 1e9; }

// By how much the adapter's clock is behind the wall's.
static double lag(struct end *end) {
  struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
  struct timespec wall;
  OK(ibv_query_rt_values_ex(end->context, &values));
  OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &wall));
  return seconds_of(wall) - seconds_of(values.raw_clock);
}

CASE(a_stopped_program_stops_time) {
  const double seconds = atof(getenv("STOP_SECONDS"));
  pid_t child;
  struct end end = fork_connected(&child);
  // First the adapters are idle. Then one needs the memory of the process that is stopped.
  for (uint8_t writes = 0; writes < 2; writes++) {
    const double before = lag(&end);
    if (!child) {
      meet(&end);
      OK(raise(SIGSTOP));
      meet(&end);
      EQUAL(end.memory[0], writes);
      continue;
    }
    char resume[128];
    sprintf(resume, "(until grep -q stopped /proc/%d/status; do sleep 0.01; done; sleep %f; kill -CONT %d) &", child, seconds, child);
    OK(system(resume));
    end.memory[0] = writes;
    if (writes) post_send(&end, IBV_WR_RDMA_WRITE, BYTES / 4, 0);
    meet(&end);
    if (writes) expect(&end, IBV_WC_RDMA_WRITE);
    // This waits for as long as the other is stopped.
    OK(usleep(50000));
    lag(&end);
    meet(&end);
    CHECK(lag(&end) - before > seconds / 2);
  }
  part(&end, child);
}

// The simulator is in need of this process's memory when it stops. HCASIM names the command.
CASE(a_stopped_program_can_be_looked_into) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  char script[400];
  sprintf(script,
          "p=%d; (until grep -q stopped /proc/$p/status; do sleep 0.01; done; "
          "\"$HCASIM\" status && \"$HCASIM\" fault 'node: a, link: down'; kill -CONT $p) &",
          getpid());
  OK(system(script));
  a.memory[0] = 1;
  post_send(&a, IBV_WR_RDMA_WRITE, BYTES, 0);
  while (!*(volatile uint8_t *)b.memory) sched_yield();
  OK(raise(SIGSTOP));
  struct ibv_async_event event;
  OK(ibv_get_async_event(a.context, &event));
  EQUAL(event.event_type, IBV_EVENT_PORT_ERR);
  expect(&a, IBV_WC_RDMA_WRITE);
}
