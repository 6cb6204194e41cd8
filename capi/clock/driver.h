// What the verbs library tells the clock library, which is loaded only under a simulated clock.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hcasim_clock {
  // Between these two a thread is in the library, as are all that it starts: they keep the real clocks.
  void (*enter)(void);
  void (*leave)(void);
  // The process takes an adapter. The result counts the library's goroutines that wait for the simulator.
  int32_t *(*attach)(void);
  // The adapter can now reach this memory, or with a length of 0 no longer can. The name is not 0.
  void (*set_region)(uint64_t name, const void *start, size_t length);
  // Time passes for a call that is about to post, and for one that has looked for news.
  void (*post)(void);
  void (*poll)(int found);
};

extern const struct hcasim_clock hcasim_clock;
