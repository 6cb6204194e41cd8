// The cycle counter of x86-64. Linux can make rdtsc fault, and the handler then gives the simulated count.

#include "clock.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <ucontext.h>

static bool trapped;

void trap_counter(bool on) {
  if (trapped) prctl(PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
}

#if defined(__x86_64__)

static uintptr_t vdso;

void serve_counter(void) {
  vdso = getauxval(AT_SYSINFO_EHDR);
  take_signal(SIGSEGV);
  trapped = true;
  trap_counter(true);
}

// The kernel's own code, which the C library and Go call directly, computes the real time from the real count.
static uint64_t count_for(uintptr_t instruction) {
  enum { VDSO_BYTES = 8192 };
  if (instruction - vdso >= VDSO_BYTES && !in_library) return (uint64_t)((unsigned __int128)(table->monotonic + look(AT_COUNTER)) * table->counter_khz / MILLISECOND);
  trap_counter(false);
  const uint64_t count = __builtin_ia32_rdtsc();
  trap_counter(true);
  return count;
}

bool emulate_counter(const siginfo_t *info, ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  const uint8_t *code = (const uint8_t *)registers[REG_RIP];
  enum { GENERAL_PROTECTION = 13 };
  if (info->si_code != SI_KERNEL || registers[REG_TRAPNO] != GENERAL_PROTECTION || code[0] != 0x0f) return false;
  const bool rdtscp = code[1] == 0x01 && code[2] == 0xf9;
  if (!rdtscp && code[1] != 0x31) return false;
  const uint64_t count = count_for((uintptr_t)code);
  registers[REG_RAX] = (uint32_t)count;
  registers[REG_RDX] = (greg_t)(count >> 32);
  if (rdtscp) registers[REG_RCX] = 0;  // the processor's number
  registers[REG_RIP] += rdtscp ? 3 : 2;
  return true;
}

#else

void serve_counter(void) {}
bool emulate_counter(const siginfo_t *, ucontext_t *) { return false; }

#endif

// The trap outlasts exec, and the loader reads the counter before any handler can be there.

static void trap_again(const bool *) {
  const int saved = errno;
  trap_counter(!in_library);
  errno = saved;
}

#define UNTRAPPED(type, name, parameters, arguments)         \
  HOOK(type, name, UNPACK parameters) {                      \
    __attribute__((cleanup(trap_again))) const bool off = 1; \
    trap_counter(false);                                     \
    return NEXT(name) arguments;                             \
  }
#define UNPACK(...) __VA_ARGS__

typedef char *const words[];
UNTRAPPED(int, execve, (const char *path, words args, words env), (path, args, env))
UNTRAPPED(int, execvpe, (const char *file, words args, words env), (file, args, env))
UNTRAPPED(int, execv, (const char *path, words args), (path, args))
UNTRAPPED(int, execvp, (const char *file, words args), (file, args))
UNTRAPPED(int, fexecve, (int fd, words args, words env), (fd, args, env))
UNTRAPPED(int, system, (const char *command), (command))
UNTRAPPED(FILE *, popen, (const char *command, const char *mode), (command, mode))

#define SPAWN(name)                                                                                                        \
  UNTRAPPED(int, name,                                                                                                     \
            (pid_t * pid, const char *file, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attr, words args, \
             words env),                                                                                                   \
            (pid, file, actions, attr, args, env))
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

// execl and its kin have their arguments in a list, which for execle is followed by the environment.
#define LISTED(name, exec, has_environment)                            \
  HOOK(int, name, const char *file, char *first, ...) {                \
    va_list rest;                                                      \
    size_t count = 1;                                                  \
    va_start(rest, first);                                             \
    for (char *word = first; word; word = va_arg(rest, char *)) count++; \
    va_end(rest);                                                      \
    char *args[count];                                                 \
    va_start(rest, first);                                             \
    for (size_t i = 0; i < count; i++) args[i] = i ? va_arg(rest, char *) : first; \
    char **env = has_environment ? va_arg(rest, char **) : environ;    \
    va_end(rest);                                                      \
    return exec(file, args, env);                                      \
  }
LISTED(execl, execve_hook, false)
LISTED(execle, execve_hook, true)
LISTED(execlp, execvpe_hook, false)
