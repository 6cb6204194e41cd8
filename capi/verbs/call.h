// How the C fronts call the Go back.
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "../clock/driver.h"
#include "back.h"

#define HCASIM_POINTER(name, ...) int (*name)(__VA_ARGS__);
struct hcasim_back {
  HCASIM_BACK(HCASIM_POINTER)
};

// What the preloaded library lends the libfabric provider. front.h describes them.
extern const struct hcasim_front {
  struct hcasim_back *calls;
  int (*enter)(sigset_t *saved);
  void (*leave)(const sigset_t *saved);
  int (*hold_adapter)(int node, struct ibv_context **context);
} hcasim_front;

// Under a simulated clock, time passes before a post and after a look for news.
#pragma weak hcasim_clock
#define TELL_CLOCK(what, ...) (&hcasim_clock ? hcasim_clock.what(__VA_ARGS__) : (void)0)

// Calls the back, or gives `refused` applied to the errno value.
#define CALL_OR(refused, name, ...)                                \
  ({                                                               \
    sigset_t saved_;                                               \
    int result_ = enter_go(&saved_);                               \
    if (result_) {                                                 \
      result_ = refused result_;                                   \
    } else {                                                       \
      result_ = back.name(__VA_ARGS__);                            \
      leave_go(&saved_);                                           \
    }                                                              \
    result_;                                                       \
  })
#define CALL(name, ...) CALL_OR(+, name, __VA_ARGS__)

// Begins a wait in the back, and sees it to its end.
#define WAIT(name, milliseconds, ...)                           \
  ({                                                            \
    struct hcasim_wait wait_ = {.timeout = milliseconds};       \
    int error_ = CALL(name, &wait_, __VA_ARGS__);               \
    while (error_ == EINPROGRESS) error_ = CALL(await, &wait_); \
    if (error_ == ETIMEDOUT) TELL_CLOCK(poll, false);           \
    error_ ? errno = error_ : 0;                                \
  })
