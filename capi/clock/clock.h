// The library that puts a process on a simulator's clock. It is preloaded beside the verbs
// library, and tells the simulator's keeper what each thread waits for. docs/time.md has the rules.
#pragma once

#undef _FORTIFY_SOURCE  // which would define poll itself

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "../../cosim/internal/keeper/table.h"

#define EXPORT __attribute__((visibility("default")))
// Defines the C library's function `name`, whatever the headers say of it.
#define HOOK(type, name, ...)                         \
  EXPORT type name##_hook(__VA_ARGS__) __asm__(#name); \
  type name##_hook(__VA_ARGS__)

// The function of this name in the next library. All are looked up at the start, as dlsym is not safe in
// a signal's handler. Only a sanitizer calls any before that.
struct next {
  const char *name;
  void *function;
};
#define NEXT(name)                                                                       \
  ({                                                                                     \
    static struct next next_ __attribute__((section("next_functions"))) = {#name, NULL}; \
    (__typeof__(name) *)(next_.function ?: dlsym(RTLD_NEXT, #name));                     \
  })

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// Simulated nanoseconds.
typedef uint64_t nanos;
#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
// Longer than a simulation lasts, and short enough to add up.
#define FOREVER ((nanos)1 << 61)

static inline nanos least(nanos a, nanos b) { return a < b ? a : b; }
static inline nanos most(nanos a, nanos b) { return a > b ? a : b; }

static inline bool is_valid(const struct timespec *t) { return t && t->tv_nsec >= 0 && (nanos)t->tv_nsec < SECOND; }

static inline nanos nanos_of(const struct timespec *t) {
  return t->tv_sec < 0 ? 0 : least((nanos)t->tv_sec, 3 * FOREVER / SECOND) * SECOND + (nanos)t->tv_nsec;
}

static inline struct timespec timespec_of(nanos t) { return (struct timespec){(time_t)(t / SECOND), (long)(t % SECOND)}; }

// process.c

// Null in a process that has no simulated clock.
extern struct clock_table *table;
// The process to which this library's memory belongs. A child of vfork only borrows it.
extern pid_t owner;
// How deep this thread is in the verbs library.
extern THREAD_LOCAL int in_library;

static inline bool simulated(void) { return table && !in_library; }

// A process that has no RDMA library, such as a shell or a debugger, must go on while time
// stands still. So must all once the simulator has gone. They wait no longer than they would on the wall.
bool is_bystander(void);
struct clock_slot *own_slot(void);
void ring_bell(void);

// time.c

// The process's time, which may be ahead of the simulation's.
nanos present(void);
void run_ahead(nanos to);
// Gives what a clock reads at time 0, unless it is one that stays real.
bool origin_of(clockid_t clock, nanos *origin);
// The time at which such a clock reads t.
nanos time_at(nanos origin, const struct timespec *t);
nanos real_time(clockid_t clock);
// Lets time pass in state SLOT_PARKED or SLOT_NAPPING, and reports whether a write has ended that.
bool park(enum clock_state state, nanos until);

// A thread that only looks, again and again, is waiting, and time must pass for it.
enum look { AT_QUEUE, AT_CLOCK, AT_COUNTER };
nanos look(enum look at);
// Any verb may be such a look.
void end_verb(void);
// The thread has done something else.
void stop_looking(void);

// waits.c

// Ends the thread's wait in the kernel, if that is due. It is for the handler of SIGURG.
void end_due_wait(void);
bool in_timed_wait(void);

// signals.c

// Takes SIGURG, SIGSEGV or SIGTRAP. What the program installs later is called for the signals that are not this library's.
void take_signal(int number);
void keep_signals_open(sigset_t *blocked);

// spin.c

// Looks at the state in which a signal has found the thread, and naps if that is a spin.
void examine(ucontext_t *context);
void nap_in_spin(void);
void stop_examining(void);
// For a slot that is new, or whose thread has ended.
void forget_examiner(const struct clock_slot *slot, bool has_ended);

// trace.c

void set_region(uint64_t name, const void *start, size_t length);
void begin_trace(ucontext_t *context);
bool is_traced(const ucontext_t *context);
// Reports whether a SIGTRAP was a step of such a trace.
bool take_step(const siginfo_t *info, ucontext_t *context);

// timers.c

void forget_timers(void);

// counter.c

void serve_counter(void);
// Turns the trap off or on for this thread, in a process that has it.
void trap_counter(bool on);
bool emulate_counter(const siginfo_t *info, ucontext_t *context);
