// What the verbs library tells the clock library, which is loaded only under a simulated clock.
#pragma once

#include <stdint.h>

struct hcasim_clock {
  // Between these two a thread is in the library, as are all that it starts: they keep the real clocks.
  void (*enter)(void);
  void (*leave)(void);
  // The process takes an adapter. The result counts the library's goroutines that wait for the simulator.
  int32_t *(*attach)(void);
  // Time passes for a call that is about to post, and for one that has looked for news.
  void (*post)(void);
  void (*poll)(int found);
};

extern const struct hcasim_clock hcasim_clock;
