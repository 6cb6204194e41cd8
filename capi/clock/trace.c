// A spin that counts its turns never comes back to the same state. On x86-64 it is found by
// single steps instead: it reads the same registered bytes again and again, and moves on to no others.

#include "clock.h"

#include <fcntl.h>
#include <string.h>
#include <ucontext.h>

enum { REGIONS = 8192 };

// Only the verbs library changes these, for one region at a time. A name of 0 marks a gap.
static struct region {
  uint64_t name;
  uintptr_t start, length;
} regions[REGIONS];
static int used;

void set_region(uint64_t name, const void *start, size_t length) {
  for (int i = 0; i < REGIONS; i++) {
    uint64_t wanted = length ? 0 : name;
    if (!__atomic_compare_exchange_n(&regions[i].name, &wanted, name, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) continue;
    regions[i].start = (uintptr_t)start;
    regions[i].length = length;
    if (!length) STORE(regions[i].name, 0);
    if (i >= LOAD(used)) STORE(used, i + 1);
    return;
  }
}

#if defined(__x86_64__)

static bool is_registered(uintptr_t address) {
  for (int i = 0; i < LOAD(used); i++)
    if (address - regions[i].start < regions[i].length) return true;
  return false;
}

enum { TRAP_FLAG = 0x100, STEPS = 160, LAPS = 4, PLACES = 16 };

// The operand in memory of an instruction.
struct access {
  enum { NONE, READS, WRITES } kind;
  uintptr_t instruction, address;
  // The address counts from the next instruction.
  bool relative;
};

// Knows the moves and comparisons of integers, of which a loop that watches memory is made.
static struct access decode(const greg_t *registers) {
  static const int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  struct access access = {.instruction = (uintptr_t)registers[REG_RIP]};
  const uint8_t *code = (const uint8_t *)access.instruction;
  code += *code == 0x66;
  const int rex = (*code & 0xf0) == 0x40 ? *code++ : 0;
  int opcode = *code++;
  if (opcode == 0x0f) opcode = 0x100 | *code++;
  switch (opcode) {
    case 0x22 ... 0x23:    // and
    case 0x38 ... 0x3b:    // cmp
    case 0x63:             // movsxd
    case 0x84 ... 0x85:    // test
    case 0x8a ... 0x8b:    // mov
    case 0x1b6 ... 0x1b7:  // movzx
    case 0x1be ... 0x1bf:  // movsx
      access.kind = READS;
      break;
    case 0x80 ... 0x83:  // cmp, or arithmetic
      access.kind = (*code >> 3 & 7) == 7 ? READS : WRITES;
      break;
    case 0xf6 ... 0xf7:  // test, or arithmetic
      access.kind = (*code >> 3 & 7) == 0 ? READS : WRITES;
      break;
    case 0x00 ... 0x01:  // add
    case 0x88 ... 0x89:  // mov
    case 0xc6 ... 0xc7:
      access.kind = WRITES;
      break;
    default:
      return access;
  }
  const int mode = *code >> 6;
  int base = *code++ & 7;
  if (mode == 3) return (struct access){0};
  access.relative = mode == 0 && base == 5;
  if (base == 4) {
    const int index = (*code >> 3 & 7) | (rex & 2) << 2;
    if (index != 4) access.address = (uintptr_t)registers[numbered[index]] << (*code >> 6);
    base = *code++ & 7;
  }
  const bool has_base = mode != 0 || base != 5;
  int32_t displacement = mode == 1 ? (int8_t)*code : 0;
  if (mode == 2 || !has_base) memcpy(&displacement, code, sizeof displacement);
  access.address += (uintptr_t)displacement + (has_base ? (uintptr_t)registers[numbered[base | (rex & 1) << 3]] : 0);
  return access;
}

static THREAD_LOCAL struct {
  int steps, count;
  struct access pending;
  struct {
    struct access access;
    int laps;
  } places[PLACES];
} trace;

enum verdict { UNKNOWN, SPINS, COMPUTES };

static enum verdict judge(struct access access) {
  if (access.kind == NONE) return UNKNOWN;
  const bool registered = is_registered(access.address);
  if (registered && access.kind == WRITES) return COMPUTES;
  int i = 0;
  while (i < trace.count && trace.places[i].access.instruction != access.instruction) i++;
  if (i == PLACES) return COMPUTES;
  if (i == trace.count) {
    trace.places[trace.count].access = access;
    trace.places[trace.count++].laps = 0;
  }
  if (trace.places[i].access.address != access.address) return COMPUTES;
  return registered && ++trace.places[i].laps == LAPS ? SPINS : UNKNOWN;
}

// A debugger would take the steps for its own.
static bool is_debugged(void) {
  char status[512] = "";
  const int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
  const bool unknown = read(fd, status, sizeof status - 1) <= 0;
  NEXT(close)(fd);
  return unknown || !strstr(status, "TracerPid:\t0\n");
}

// A system call may block the trap's signal, and this library must not nap in the midst of its own work.
static bool may_step(const uint8_t *code) {
  extern const uint8_t __ehdr_start[] __attribute__((visibility("hidden"))), __etext[] __attribute__((visibility("hidden")));
  return !(code[0] == 0x0f && code[1] == 0x05) && (code < __ehdr_start || code >= __etext);
}

void begin_trace(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  if (!LOAD(used) || sigismember(&context->uc_sigmask, SIGTRAP) || !may_step((const uint8_t *)registers[REG_RIP]) || is_debugged()) return;
  trace.steps = STEPS;
  trace.count = 0;
  trace.pending = decode(registers);
  registers[REG_EFL] |= TRAP_FLAG;
}

bool is_traced(const ucontext_t *context) { return context->uc_mcontext.gregs[REG_EFL] & TRAP_FLAG; }

bool take_step(const siginfo_t *info, ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  if (info->si_code != TRAP_TRACE) return false;
  if (trace.pending.relative) trace.pending.address += (uintptr_t)registers[REG_RIP];
  const enum verdict verdict = judge(trace.pending);
  if (verdict == UNKNOWN && --trace.steps > 0 && may_step((const uint8_t *)registers[REG_RIP])) {
    trace.pending = decode(registers);
    return true;
  }
  registers[REG_EFL] &= ~TRAP_FLAG;
  if (verdict == SPINS) nap_in_spin();
  return true;
}

#else

void begin_trace(ucontext_t *) {}
bool is_traced(const ucontext_t *) { return false; }
bool take_step(const siginfo_t *, ucontext_t *) { return false; }

#endif
