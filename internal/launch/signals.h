// What os/signal cannot do: tell which signals were ignored before the Go
// runtime started, and tell the terminal's from those of kill(2).
#pragma once

#include <signal.h>
#include <stdint.h>

// One is written to the descriptor of report_to for each signal caught.
struct arrival {
  int32_t signal, by_kernel;
};

int first_real_time(void);
int ignored_at_start(int signal);

void report_to(int descriptor);
void catch_signal(int signal);
// Puts back the handlers that catch_signal replaced.
void release_signals(void);
void act_by_default(int signal);
