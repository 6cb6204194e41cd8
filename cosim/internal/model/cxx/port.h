// What the models of all ports share: the clock, seeded pauses, the handshake rule and the way back to Go.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

#include "Vtop.h"
#include "abi.h"

namespace hcasim {

using Bytes = std::vector<uint8_t>;

constexpr uint64_t never = UINT64_MAX;
constexpr size_t beat_bytes = sizeof(std::declval<Vtop>().m_axi_rdata);
using Beat = std::array<uint8_t, beat_bytes>;

// Fills the lanes that carry nothing, so that RTL which uses them is found out.
constexpr uint8_t junk = 0xa5;

constexpr uint64_t low_bits(size_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

inline size_t count_bits(uint64_t mask) { return mask == low_bits(beat_bytes) ? beat_bytes : __builtin_popcountll(mask); }

// Copies part of a beat. A whole one, of a size known here, takes a few instructions in place of a call.
inline void copy_lanes(uint8_t* to, const uint8_t* from, size_t first, size_t size) {
  if (size == beat_bytes) {
    std::memcpy(to, from, beat_bytes);
  } else {
    std::memset(to, junk, beat_bytes);
    std::memcpy(to + first, from, size);
  }
}

// Verilator keeps a signal of any width as little-endian words.
template <typename Signal>
uint8_t* lanes(Signal& signal) {
  static_assert(sizeof(Signal) == beat_bytes, "the data ports of hca_top must have one width");
  return reinterpret_cast<uint8_t*>(&signal);
}

template <typename Signal>
Beat beat_of(Signal& signal) {
  Beat beat;
  std::memcpy(beat.data(), lanes(signal), beat_bytes);
  return beat;
}

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void breach(const char* port, const char* what) {
  throw Failure(std::string(port) + ": " + what);
}

inline void require(bool holds, const char* port, const char* otherwise) {
  if (!holds) breach(port, otherwise);
}

class Clock {
 public:
  explicit Clock(uint64_t mhz = 1) : mhz_(mhz), whole_period_ps_(1000000 % mhz == 0 ? 1000000 / mhz : 0) {}

  uint64_t ps(uint64_t cycle) const {
    return whole_period_ps_ != 0 ? cycle * whole_period_ps_ : cycle / mhz_ * 1000000 + cycle % mhz_ * 1000000 / mhz_;
  }
  uint64_t ns(uint64_t cycle) const { return ps(cycle) / 1000; }
  uint64_t cycle_at(uint64_t ns) const { return ns > never / 2000 ? never : (ns * mhz_ + 999) / 1000; }

 private:
  uint64_t mhz_, whole_period_ps_;  // the latter spares two divisions a cycle
};

using Channel = hcasim_channel;

// When a channel stands still: while it is held, and by chance. Chance is a function of the cycle, so that skipping
// idle cycles changes nothing.
class Pauses {
 public:
  Pauses(uint64_t seed, double chance) : seed_(mix(seed)), threshold_(static_cast<uint64_t>(chance * 0x1p32)) {}

  bool enabled() const { return threshold_ != 0; }
  bool possible(uint64_t cycle) const { return cycle < possible_until_; }
  void hold(size_t channel, uint64_t until) {
    held_until_[channel] = std::max(held_until_[channel], until);
    possible_until_ = std::max(possible_until_, until);
  }

  uint64_t draw(Channel channel, uint64_t cycle, uint64_t salt) const {
    return mix(seed_ + (cycle << 6 | salt << 4 | channel));
  }
  // A quarter of the time a channel pauses in runs of 32 cycles, which fill FIFOs that single pauses never would.
  [[gnu::noinline]] bool operator()(Channel channel, uint64_t cycle) const {
    if (cycle < held_until_[channel]) return true;
    const bool in_runs = draw(channel, cycle >> 7, 1) % 4 == 0;
    return (in_runs ? draw(channel, cycle >> 5, 2) : draw(channel, cycle, 0)) >> 32 < threshold_;
  }

  // The output function of SplitMix64.
  static uint64_t mix(uint64_t x) {
    x *= 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

 private:
  uint64_t seed_, threshold_;
  uint64_t possible_until_ = enabled() ? never : 0;
  std::array<uint64_t, HCASIM_CHANNELS> held_until_{};
};

// The rule of every channel that the adapter drives: an offer stands, unchanged, until it is taken.
template <typename Payload>
class Offer {
 public:
  explicit Offer(const char* port) : port_(port) {}

  // Returns whether the offer is taken in this cycle.
  template <typename Read>
  bool taken(uint64_t cycle, bool valid, bool ready, Read read) {
    if (!valid && !waiting_) return false;
    if (waiting_) {
      require(valid, port_, "valid fell before ready");
      require(read() == held_, port_, "the payload changed while it waited for ready");
    } else {
      since_ = cycle;
      if (!ready) held_ = read();
    }
    waiting_ = !ready;
    return ready;
  }

  uint64_t since() const { return since_; }

 private:
  const char* port_;
  bool waiting_ = false;
  uint64_t since_ = 0;
  Payload held_{};
};

// A record from Go, with its data.
struct Item {
  hcasim_record record;
  Bytes data;
};

struct Outbox {
  std::vector<hcasim_record> records;
  Bytes data;

  void add(hcasim_record record, const uint8_t* bytes, size_t size) {
    record.data_offset = static_cast<uint32_t>(data.size());
    record.data_bytes = static_cast<uint32_t>(size);
    records.push_back(record);
    data.insert(data.end(), bytes, bytes + size);
  }
};

// One adapter as its ports see it.
struct Pins {
  Vtop& top;
  Clock clock;
  Pauses pauses;
  uint8_t node;
  bool echo_data;
  Outbox outbox{};
  uint64_t cycle = 0;
  uint64_t bursts = 0;
  bool moved = false;     // some handshake happened in this cycle
  bool reported = false;  // something has been emitted since the adapter last settled

  bool paused(Channel channel) const { return __builtin_expect(pauses.possible(cycle), 0) && pauses(channel, cycle); }

  [[gnu::noinline]] void emit(hcasim_record record, const uint8_t* data = nullptr, size_t size = 0) {
    record.cycle = cycle;
    record.node = node;
    outbox.add(record, data, size);
    reported = true;
  }
  void emit(const Item& item) { emit(item.record, item.data.data(), echo_data ? item.data.size() : 0); }
};

inline hcasim_record record_of(hcasim_kind kind) {
  hcasim_record record{};
  record.kind = kind;
  return record;
}

}  // namespace hcasim
