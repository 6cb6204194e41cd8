// What generated.go writes into the C++ that Verilator makes of the RTL.
#pragma once

#include <time.h>

#include <stdexcept>

namespace hcasim {

// Watches one loop that Verilator has not unrolled. It counts the thread's own time, so that neither a loaded
// machine nor a debugger makes a sound loop look endless.
class Loop {
 public:
  void turn() {
    if (++turns_ % 256 == 0) look_at_the_time();
  }

 private:
  [[gnu::noinline]] void look_at_the_time() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    const double seconds = static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
    if (turns_ == 256) began_ = seconds;
    if (seconds - began_ > 1) throw std::runtime_error("a loop in the RTL does not end: it has run for a second within one cycle");
  }

  unsigned long long turns_ = 0;
  double began_ = 0;
};

}  // namespace hcasim
