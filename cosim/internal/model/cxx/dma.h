// The host's AXI4 slave. It turns beats into bursts and back; Go decides what a burst meets, and when.
#pragma once

#include <tuple>
#include <utility>

#include "port.h"

namespace hcasim {

constexpr size_t dma_ids = HCASIM_DMA_IDS;
constexpr unsigned max_bursts = 256;  // outstanding, in each direction
constexpr uint8_t axi_incr = 1, axi_okay = 0, axi_slverr = 2;

struct Address {
  uint64_t address;
  uint8_t id, len, size, burst;

  bool operator==(const Address& other) const {
    return std::tie(address, id, len, size, burst) ==
           std::tie(other.address, other.id, other.len, other.size, other.burst);
  }
  size_t skipped() const { return address % beat_bytes; }
  size_t beats() const { return len + 1U; }
  size_t length() const { return beats() * beat_bytes - skipped(); }

  void check(const char* port) const {
    require(burst == axi_incr, port, "the burst type is not INCR");
    require(1U << size == beat_bytes, port, "the beats are not of full width");
    require(id < dma_ids, port, "the ID is above 3");
    require(address % 4096 + length() <= 4096, port, "the burst crosses a 4 KiB boundary");
  }
};

// Answers wait in order within an ID.
class Answers {
 public:
  void push(Item item) {
    queues_[item.record.id].push_back(std::move(item));
    next_ = due(oldest());
  }
  Item& head(size_t id) { return queues_[id].front(); }
  [[gnu::noinline]] void pop(size_t id) {
    queues_[id].pop_front();
    next_ = due(oldest());
  }
  uint64_t due(size_t id) const { return queues_[id].empty() ? never : queues_[id].front().record.cycle; }
  uint64_t next() const { return next_; }

  // Returns an ID whose answer is due; there must be one. With pauses on, any may overtake.
  [[gnu::noinline]] size_t choose(const Pins& pins, Channel channel) const {
    if (!pins.pauses.enabled()) return oldest();
    size_t id = pins.pauses.draw(channel, pins.cycle, 3) % dma_ids;
    while (due(id) > pins.cycle) id = (id + 1) % dma_ids;
    return id;
  }

 private:
  size_t oldest() const {
    size_t best = 0;
    for (size_t id = 1; id < dma_ids; ++id) {
      if (due(id) < due(best)) best = id;
    }
    return best;
  }

  std::array<std::deque<Item>, dma_ids> queues_;
  uint64_t next_ = never;
};

inline uint8_t response_of(const Item& item) { return item.record.flags & HCASIM_FAILED ? axi_slverr : axi_okay; }

class Reads {
 public:
  void push(Item data) { answers_.push(std::move(data)); }
  uint64_t next() const { return answers_.next(); }
  bool under_way() const { return outstanding_ != 0; }

  void drive(Pins& pins) {
    pins.top.m_axi_arready = outstanding_ < max_bursts && !pins.paused(HCASIM_DMA_AR);
    if (!valid_ && next() <= pins.cycle && !pins.paused(HCASIM_DMA_R)) offer_beat(pins);
    pins.top.m_axi_rvalid = valid_;
  }

  void sample(Pins& pins) {
    Vtop& top = pins.top;
    const auto address = [&] {
      return Address{top.m_axi_araddr, top.m_axi_arid, top.m_axi_arlen, top.m_axi_arsize, top.m_axi_arburst};
    };
    if (ar_.taken(pins.cycle, top.m_axi_arvalid, top.m_axi_arready, address)) issue(pins, address());
    if (!valid_ || !top.m_axi_rready) return;
    valid_ = false;
    pins.moved = true;
    if (top.m_axi_rlast) {
      pins.emit(answers_.head(id_));
      answers_.pop(id_);
      offered_[id_] = 0;
      --outstanding_;
    }
  }

 private:
  [[gnu::noinline]] void issue(Pins& pins, const Address& address) {
    address.check("m_axi_ar");
    hcasim_record record = record_of(HCASIM_READ_ISSUED);
    record.start = pins.cycle;
    record.serial = ++pins.bursts;
    record.address = address.address;
    record.length = static_cast<uint32_t>(address.length());
    record.id = address.id;
    pins.emit(record);
    pins.moved = true;
    ++outstanding_;
  }

  void offer_beat(Pins& pins) {
    Vtop& top = pins.top;
    if (offered_[id_] == 0 || pins.pauses.enabled()) id_ = answers_.choose(pins, HCASIM_DMA_R);
    const Item& burst = answers_.head(id_);
    size_t& offered = offered_[id_];
    const size_t skipped = (burst.record.address + offered) % beat_bytes;
    copy_lanes(lanes(top.m_axi_rdata), &burst.data[offered], skipped, beat_bytes - skipped);
    const bool spared = burst.record.flags & HCASIM_ONE_BEAT && burst.record.value - offered >= beat_bytes - skipped;
    offered += beat_bytes - skipped;
    top.m_axi_rid = static_cast<uint8_t>(id_);
    top.m_axi_rresp = spared ? axi_okay : response_of(burst);
    top.m_axi_rlast = offered == burst.data.size();
    valid_ = true;
  }

  Offer<Address> ar_{"m_axi_ar"};
  Answers answers_;
  std::array<size_t, dma_ids> offered_{};  // bytes of each ID's first burst
  size_t id_ = 0;
  bool valid_ = false;
  unsigned outstanding_ = 0;
};

// Addresses and data are taken apart, in either order.
class Writes {
 public:
  void push(Item response) { answers_.push(std::move(response)); }
  uint64_t next() const { return answers_.next(); }
  bool under_way() const { return outstanding_ != 0 || !bursts_.empty() || !open_.strobes.empty(); }

  void drive(Pins& pins) {
    Vtop& top = pins.top;
    top.m_axi_awready = outstanding_ < max_bursts && !pins.paused(HCASIM_DMA_AW);
    top.m_axi_wready = bursts_.size() < max_bursts && !pins.paused(HCASIM_DMA_W);
    if (!valid_ && next() <= pins.cycle && !pins.paused(HCASIM_DMA_B)) {
      id_ = answers_.choose(pins, HCASIM_DMA_B);
      top.m_axi_bid = static_cast<uint8_t>(id_);
      top.m_axi_bresp = response_of(answers_.head(id_));
      valid_ = true;
    }
    top.m_axi_bvalid = valid_;
  }

  void sample(Pins& pins) {
    Vtop& top = pins.top;
    const auto address = [&] {
      return Address{top.m_axi_awaddr, top.m_axi_awid, top.m_axi_awlen, top.m_axi_awsize, top.m_axi_awburst};
    };
    if (aw_.taken(pins.cycle, top.m_axi_awvalid, top.m_axi_awready, address)) {
      address().check("m_axi_aw");
      addresses_.emplace_back(address(), aw_.since());
      ++outstanding_;
      pins.moved = true;
    }
    if (w_.taken(pins.cycle, top.m_axi_wvalid, top.m_axi_wready, [&] {
          return std::make_tuple(beat_of(top.m_axi_wdata), uint64_t{top.m_axi_wstrb}, top.m_axi_wlast);
        })) {
      take_beat(top);
      pins.moved = true;
    }
    if (!addresses_.empty() && !bursts_.empty()) issue(pins);
    if (valid_ && top.m_axi_bready) {
      pins.emit(answers_.head(id_));
      answers_.pop(id_);
      --outstanding_;
      valid_ = false;
      pins.moved = true;
    }
  }

 private:
  struct Burst {
    std::vector<Beat> beats;
    std::vector<uint64_t> strobes;
    uint64_t since = 0;
  };

  void take_beat(Vtop& top) {
    if (open_.strobes.empty()) open_.since = w_.since();
    open_.beats.push_back(beat_of(top.m_axi_wdata));
    open_.strobes.push_back(top.m_axi_wstrb);
    if (top.m_axi_wlast) {
      bursts_.push_back(std::exchange(open_, std::exchange(spare_, {})));
      return;
    }
    const size_t most = bursts_.size() < addresses_.size() ? addresses_[bursts_.size()].first.beats() : 256;
    require(open_.strobes.size() < most, "m_axi_w", "wlast does not match awlen");
  }

  // Reports the bytes from the first strobe to the last.
  [[gnu::noinline]] void issue(Pins& pins) {
    const auto [address, since] = addresses_.front();
    Burst& burst = bursts_.front();
    require(burst.strobes.size() == address.beats(), "m_axi_w", "wlast does not match awlen");
    require((burst.strobes[0] & low_bits(address.skipped())) == 0, "m_axi_w", "a strobe is set below awaddr");

    size_t first = address.skipped(), end = first, strobed = 0;
    for (size_t beat = 0; beat < burst.strobes.size(); ++beat) {
      const uint64_t strobes = burst.strobes[beat];
      if (strobes == 0) continue;
      if (strobed == 0) first = beat * beat_bytes + __builtin_ctzll(strobes);
      end = beat * beat_bytes + 64 - __builtin_clzll(strobes);
      strobed += count_bits(strobes);
    }
    hcasim_record record = record_of(HCASIM_WRITE_ISSUED);
    record.start = std::min(since, burst.since);
    record.serial = ++pins.bursts;
    record.address = address.address - address.skipped() + first;
    record.length = static_cast<uint32_t>(end - first);
    record.id = address.id;
    const auto* bytes = reinterpret_cast<const uint8_t*>(burst.beats.data());
    if (strobed == end - first) {
      pins.emit(record, bytes + first, end - first);
    } else {
      record.flags = HCASIM_HOLES;
      Bytes data(bytes + first, bytes + end);
      for (size_t i = first; i < end; ++i) data.push_back(burst.strobes[i / beat_bytes] >> i % beat_bytes & 1);
      pins.emit(record, data.data(), data.size());
    }
    burst.beats.clear();
    burst.strobes.clear();
    spare_ = std::move(burst);
    addresses_.pop_front();
    bursts_.pop_front();
  }

  Offer<Address> aw_{"m_axi_aw"};
  Offer<std::tuple<Beat, uint64_t, uint8_t>> w_{"m_axi_w"};
  std::deque<std::pair<Address, uint64_t>> addresses_;  // each with the cycle of its first offer
  std::deque<Burst> bursts_;
  Burst open_, spare_;  // the latter is empty, and keeps its memory for reuse
  Answers answers_;
  size_t id_ = 0;
  bool valid_ = false;
  unsigned outstanding_ = 0;
};

}  // namespace hcasim
