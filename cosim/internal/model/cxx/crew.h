// Threads that step adapters side by side. Nothing that one adapter does in a window can reach another, so who
// steps which changes no result.
#pragma once

#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "node.h"

namespace hcasim {

class Crew {
 public:
  explicit Crew(size_t helpers) : most_(helpers) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    dismissed_ = true;
    wake_sleepers();
    for (std::thread& helper : helpers_) helper.join();
  }

  // Steps at least two adapters, unless the helpers have lately lacked a core. Returns whether it did.
  bool run(const std::vector<Node*>& nodes, uint64_t end) {
    if (windows_off_ > 0) return --windows_off_, false;
    hire(nodes.size() - 1);
    nodes_ = nodes.data();
    end_ = end;
    unfinished_ = nodes.size() - 1;
    untaken_ = nodes.size() - 1;
    wake_sleepers();

    // The first is always the caller's, so that it stays in one core's cache.
    nodes.front()->run(end);
    const bool helped = untaken_ < nodes.size() - 1;
    while (step_one(&Node::run)) {}
    const bool soon = await([this] { return unfinished_ == 0; });
    judge(helped && soon);
    return true;
  }

 private:
  // A window takes about as long as putting a thread to sleep and waking it does, so a wait spins first.
  static constexpr std::chrono::microseconds spin{400};

  // A helper takes no signals but its own faults. Where no thread can be had, the caller does without.
  void hire(size_t wanted) {
    if (helpers_.size() >= std::min(wanted, most_)) return;
    sigset_t all, before;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      while (helpers_.size() < std::min(wanted, most_)) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {
      most_ = helpers_.size();
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void help() {
    while (!dismissed_) {
      await([this] { return dismissed_ || untaken_ > 0; });
      step_one(&Node::run_as_helper);
    }
  }

  bool step_one(void (Node::*step)(uint64_t)) {
    size_t last = untaken_;
    while (last > 0 && !untaken_.compare_exchange_weak(last, last - 1)) {}
    if (last == 0) return false;
    (nodes_[last]->*step)(end_);
    if (--unfinished_ == 0) wake_sleepers();
    return true;
  }

  // On a busy machine, helpers come late and spin on time that others need. The longer that lasts, the more
  // rarely they are tried.
  void judge(bool paid) {
    credit_ = std::clamp(credit_ + (paid ? 1 : -4), 0, full_credit);
    if (credit_ == full_credit) next_off_ = shortest_off;
    if (credit_ > 0) return;
    windows_off_ = next_off_;
    next_off_ = std::min(2 * next_off_, longest_off);
    credit_ = full_credit / 2;
  }

  // Returns whether spinning was enough.
  template <typename Condition>
  bool await(Condition holds) {
    for (const auto limit = std::chrono::steady_clock::now() + spin; std::chrono::steady_clock::now() < limit;) {
      if (holds()) return true;
      VL_CPU_RELAX();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
    return false;
  }

  void wake_sleepers() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  size_t most_;
  std::vector<std::thread> helpers_;

  // The window: nodes_[1] to nodes_[untaken_] are there for the taking.
  Node* const* nodes_ = nullptr;
  uint64_t end_ = 0;
  std::atomic<size_t> untaken_{0}, unfinished_{0}, sleepers_{0};
  std::atomic<bool> dismissed_{false};
  std::mutex mutex_;
  std::condition_variable changed_;

  static constexpr int full_credit = 128, shortest_off = 32, longest_off = 4096;
  int credit_ = full_credit, windows_off_ = 0, next_off_ = shortest_off;
};

}  // namespace hcasim
