// The MAC on both streams.
#pragma once

#include <cmath>
#include <map>
#include <tuple>

#include "port.h"

namespace hcasim {

// Takes a frame from the adapter as soon as the wire is free for it.
class Transmitter {
 public:
  Transmitter(const hcasim_options& options, uint8_t index)
      : ps_per_byte_(8000 / options.gbps[index]), overhead_bytes_(options.frame_overhead_bytes) {}

  bool under_way() const { return size_ != 0; }

  void drive(Pins& pins) {
    // The wire may come free within the cycle; waiting for the next would lose that fraction on every frame.
    const bool room = under_way() || wire_free_ps_ < pins.clock.ps(pins.cycle + 1);
    pins.top.m_axis_tready = room && !pins.paused(HCASIM_LINK_OUT);
  }

  void sample(Pins& pins) {
    Vtop& top = pins.top;
    require(top.m_axis_tvalid || !under_way(), "m_axis", "there is a gap in a frame");
    const uint64_t keep = top.m_axis_tkeep;
    if (!offer_.taken(pins.cycle, top.m_axis_tvalid, top.m_axis_tready,
                      [&] { return std::make_tuple(beat_of(top.m_axis_tdata), keep, top.m_axis_tlast); })) {
      return;
    }
    const size_t size = count_bits(keep);
    require(size != 0 && keep == low_bits(size), "m_axis", "tkeep is empty or has holes");
    require(top.m_axis_tlast || size == beat_bytes, "m_axis", "a beat before the last is not full");
    if (!under_way()) start_ps_ = std::max(wire_free_ps_, pins.clock.ps(pins.cycle));
    require(size_ < max_bytes, "m_axis", "a frame is longer than 16384 bytes");
    std::memcpy(&frame_[size_], lanes(top.m_axis_tdata), beat_bytes);
    size_ += size;
    pins.moved = true;
    if (top.m_axis_tlast) finish(pins);
  }

 private:
  static constexpr size_t min_bytes = 14, max_bytes = 16384;

  [[gnu::noinline]] void finish(Pins& pins) {
    require(size_ >= min_bytes, "m_axis", "a frame is shorter than an Ethernet header");
    wire_free_ps_ = start_ps_ + std::llround(static_cast<double>(size_ + overhead_bytes_) * ps_per_byte_);
    hcasim_record record = record_of(HCASIM_FRAME_OUT);
    record.start = start_ps_;
    pins.emit(record, frame_.data(), size_);
    size_ = 0;
  }

  double ps_per_byte_;
  size_t overhead_bytes_;
  Offer<std::tuple<Beat, uint64_t, uint8_t>> offer_{"m_axis"};
  size_t size_ = 0;
  uint64_t start_ps_ = 0, wire_free_ps_ = 0;
  std::array<uint8_t, max_bytes> frame_;
};

// Gives the adapter frames in order of arrival. Pauses put gaps in them, as a MAC slower than the bus does.
class Receiver {
 public:
  void push(Item frame) {
    const uint64_t due = frame.record.cycle;
    frames_.emplace(due, std::move(frame));
  }
  uint64_t next() const { return frames_.empty() ? never : frames_.begin()->first; }

  void drive(Pins& pins) {
    Vtop& top = pins.top;
    top.s_axis_tvalid = next() <= pins.cycle && !pins.paused(HCASIM_LINK_IN);
    if (!top.s_axis_tvalid) return;
    Item& frame = frames_.begin()->second;
    if (given_ == 0) frame.record.start = pins.cycle;
    const size_t size = std::min(beat_bytes, frame.data.size() - given_);
    copy_lanes(lanes(top.s_axis_tdata), &frame.data[given_], 0, size);
    given_ += size;
    top.s_axis_tkeep = static_cast<std::remove_reference_t<decltype(top.s_axis_tkeep)>>(low_bits(size));
    top.s_axis_tlast = given_ == frame.data.size();
    pins.moved = true;
    if (top.s_axis_tlast) {
      pins.emit(frame);
      frames_.erase(frames_.begin());
      given_ = 0;
    }
  }

 private:
  std::multimap<uint64_t, Item> frames_;
  size_t given_ = 0;
};

}  // namespace hcasim
