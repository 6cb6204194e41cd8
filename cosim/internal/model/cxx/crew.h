// Threads that step adapters side by side. Nothing that one adapter does in a window can reach another, so who
// steps which changes no result.
#pragma once

#include <pthread.h>
#include <signal.h>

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
    {
      const std::lock_guard lock(mutex_);
      dismissed_ = true;
    }
    work_posted_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  // The caller works from the front of the list and the helpers from its back, so that an adapter tends to stay in
  // one core's cache. What no helper has woken up for in time, the caller does too.
  void run(const std::vector<Node*>& nodes, uint64_t end) {
    hire(nodes.size() - 1);
    std::unique_lock lock(mutex_);
    waiting_.assign(nodes.begin() + 1, nodes.end());
    end_ = end;
    lock.unlock();
    work_posted_.notify_all();
    nodes.front()->run(end);
    for (lock.lock(); !waiting_.empty(); lock.lock()) {
      Node* node = waiting_.front();
      waiting_.erase(waiting_.begin());
      lock.unlock();
      node->run(end);
    }
    work_done_.wait(lock, [this] { return helping_ == 0; });
  }

 private:
  // A helper takes none of the program's signals. Where no thread can be had, the caller does without.
  void hire(size_t wanted) {
    if (helpers_.size() >= std::min(wanted, most_)) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      while (helpers_.size() < std::min(wanted, most_)) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {
      most_ = helpers_.size();
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void help() {
    for (std::unique_lock lock(mutex_);; lock.lock()) {
      work_posted_.wait(lock, [this] { return dismissed_ || !waiting_.empty(); });
      if (dismissed_) return;
      Node* node = waiting_.back();
      waiting_.pop_back();
      ++helping_;
      lock.unlock();
      node->run(end_);
      lock.lock();
      const bool last = --helping_ == 0;
      lock.unlock();
      if (last) work_done_.notify_one();
    }
  }

  size_t most_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable work_posted_, work_done_;
  std::vector<Node*> waiting_;
  uint64_t end_ = 0;
  unsigned helping_ = 0;
  bool dismissed_ = false;
};

}  // namespace hcasim
