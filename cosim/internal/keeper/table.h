// The file that a simulator shares with the programs that run on its clock. Times are simulated nanoseconds.
#pragma once

#include <stdint.h>

enum { CLOCK_TABLE_VERSION = 1, CLOCK_SLOTS = 8192 };

enum clock_state {
  SLOT_FREE,
  SLOT_CLAIMED,  // and not yet filled in
  SLOT_RUNNING,  // or blocked for a reason of its own: the kernel knows which
  SLOT_WAITING,  // in the kernel, with a timeout. SIGURG tells it that `until` has come
  SLOT_PARKED,   // on the futex `state`, until then
  SLOT_NAPPING,  // the same, or until an adapter writes to the process's memory
  SLOT_LIBRARY,  // a thread of the verbs library
  SLOT_PROCESS,  // no thread: it has the duties of the library's goroutines
};

// What a SIGURG from the simulator carries, to tell it from Go's and the kernel's.
enum { CLOCK_SIGNAL_VALUE = 0x48434153 };

struct clock_slot {
  uint32_t state;
  int32_t pid, tid;
  // Verbs and goroutines under way. Each is at work unless the simulator owes it an answer.
  int32_t duties;
  uint64_t until;
  // Counts the thread's calls of the clock library. One that makes none for long may be spinning.
  uint32_t calls;
  // Set by the simulator when a write has ended a nap.
  uint32_t written;
};

struct clock_table {
  uint32_t version;
  int32_t simulator;       // its process ID, and 0 once it has closed
  uint64_t pid_namespace;  // in which the IDs hold
  uint64_t post_cost, poll_cost;
  // What CLOCK_REALTIME and CLOCK_MONOTONIC read at time 0, and the cycle counter's rate.
  uint64_t realtime, monotonic, counter_khz;

  uint64_t now;
  // Nothing is due before this but the ends of naps.
  uint64_t horizon;
  // A futex that counts the threads' changes of state, and whether the simulator waits on it.
  uint32_t bell, listening;
  // No slot from here on has ever been claimed.
  uint32_t used;
  struct clock_slot slots[CLOCK_SLOTS];
};
