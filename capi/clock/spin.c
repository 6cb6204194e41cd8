// Tells a thread that spins on memory from one that computes. The keeper interrupts a thread that
// has run for a while without a call, and a timer then does so a few times more. Computing changes
// the registers or the stack; a thread that comes back to the very same state can only be waiting.

#include "clock.h"

#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

enum {
  SAMPLES = 12,
  // Between two samples. A thread that has had half of this has surely run.
  INTERVAL = 30 * MICROSECOND,
  // A caller's loop counter may have been pushed this far up the stack.
  STACK_BYTES = 2048,
};

struct examiner {
  bool has_timer, armed, busy;
  int timer, count;
  uint64_t samples[SAMPLES];
  nanos cpu_time;
  // When the spin began, or 0.
  nanos since;
};

// Not in the thread's own storage, which lies just above its stack.
static struct examiner examiners[CLOCK_SLOTS];

static struct examiner *own_examiner(void) { return &examiners[own_slot() - table->slots]; }

static void set_timer(struct examiner *e, nanos interval) {
  if (!e->has_timer) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG, .sigev_value.sival_int = CLOCK_SIGNAL_VALUE};
    event._sigev_un._tid = gettid();
    e->has_timer = !NEXT(syscall)(SYS_timer_create, CLOCK_MONOTONIC, &event, &e->timer);
  }
  e->armed = e->has_timer && interval;
  if (e->has_timer) NEXT(syscall)(SYS_timer_settime, e->timer, 0, &(struct itimerspec){.it_value = timespec_of(interval)}, NULL);
}

void stop_examining(void) {
  struct examiner *e = own_examiner();
  __atomic_add_fetch(&own_slot()->calls, 1, __ATOMIC_RELAXED);
  if (e->armed) set_timer(e, 0);
  e->count = 0;
  e->since = 0;
}

void forget_examiner(const struct clock_slot *slot, bool has_ended) {
  struct examiner *e = &examiners[slot - table->slots];
  if (has_ended && e->has_timer) NEXT(syscall)(SYS_timer_delete, e->timer);
  *e = (struct examiner){0};
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
  for (size_t at = 0; at + sizeof hash <= size; at += sizeof hash) {
    uint64_t word;
    memcpy(&word, (const char *)bytes + at, sizeof word);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

static uint64_t fingerprint(const mcontext_t *m) {
#if defined(__x86_64__)
  // A function that calls none keeps its variables below the stack pointer.
  const uintptr_t stack = (uintptr_t)m->gregs[REG_RSP] - 128;
  uint64_t hash = mix(0, m->gregs, (REG_EFL + 1) * sizeof *m->gregs);
  hash = mix(hash, m->fpregs->_st, sizeof m->fpregs->_st + sizeof m->fpregs->_xmm);
#elif defined(__aarch64__)
  const uintptr_t stack = m->sp;
  uint64_t hash = mix(0, m->regs, offsetof(mcontext_t, __reserved) - offsetof(mcontext_t, regs) - 8);
  hash = mix(hash, m->__reserved, sizeof(struct fpsimd_context));
#endif
  // The kernel's copy stops where the stack does.
  char copy[STACK_BYTES];
  const ssize_t size = process_vm_readv(getpid(), &(struct iovec){copy, sizeof copy}, 1, &(struct iovec){(void *)stack, sizeof copy}, 1, 0);
  return mix(hash, copy, size < 0 ? 0 : (size_t)size);
}

// A call that blocks is restarted after each interruption, from the very same state.
static bool is_at_system_call(const mcontext_t *m) {
#if defined(__x86_64__)
  const uint8_t *code = (const uint8_t *)m->gregs[REG_RIP];
  return code[0] == 0x0f && code[1] == 0x05;
#elif defined(__aarch64__)
  return *(const uint32_t *)m->pc == 0xd4000001;
#endif
}

// Two samples in a row could be the same because the thread has hardly run, so that takes a third.
static bool recurs(const struct examiner *e, uint64_t sample) {
  for (int i = 0; i < e->count - 1; i++)
    if (e->samples[i] == sample) return true;
  return false;
}

// Only a write by the adapter ends a nap early, and the thread may be waiting for another's.
void nap_in_spin(void) {
  struct examiner *e = own_examiner();
  const nanos now = present();
  if (!e->since) e->since = now;
  if (park(SLOT_NAPPING, now + least(most((now - e->since) / 4, 5 * MICROSECOND), 10 * MILLISECOND))) e->since = 0;
  e->count = 0;
  set_timer(e, INTERVAL);
}

void examine(ucontext_t *context) {
  struct examiner *e = own_examiner();
  if (e->busy || LOAD(own_slot()->state) != SLOT_RUNNING || is_traced(context)) return;
  // On a busy machine the interruptions alone can cost it more than the next test allows.
  if (is_at_system_call(&context->uc_mcontext)) return;
  // It is blocked, or has no core. The keeper knows which.
  if (e->count && real_time(CLOCK_THREAD_CPUTIME_ID) - e->cpu_time < INTERVAL / 2) return;
  e->busy = true;
  const uint64_t sample = fingerprint(&context->uc_mcontext);
  if (recurs(e, sample)) {
    nap_in_spin();
  } else if (e->count == SAMPLES) {
    e->count = 0;
    begin_trace(context);
  } else {
    e->samples[e->count++] = sample;
    e->cpu_time = real_time(CLOCK_THREAD_CPUTIME_ID);
    set_timer(e, INTERVAL);
  }
  e->busy = false;
}
