// What the rewritten model needs at run time; see activity.go.
#pragma once

#include <cstdint>
#include <utility>

namespace activity {

// Brings the copy of a value up to date. The result is not zero if it had changed.
template <typename Number, typename Value>
[[gnu::always_inline]] inline uint64_t changed(Number& copy, Value value) {
  const Number difference = copy ^ static_cast<Number>(value);
  copy = static_cast<Number>(value);
  return difference;
}

// Runs the blocks that are awake, one bit each, in their order. One that is woken behind its turn runs in the next call.
template <typename Model>
[[gnu::always_inline]] inline void run(Model* model, uint64_t& awake, void (*const* blocks)(Model*)) {
  for (uint64_t ahead = ~0ULL; const uint64_t due = awake & ahead;) {
    const int block = __builtin_ctzll(due);
    ahead = ~1ULL << block;
    awake ^= due & -due;
    blocks[block](model);
  }
}

}  // namespace activity
