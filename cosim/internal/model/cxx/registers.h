// The host's AXI4-Lite master. Writes follow each other without a pause; a read waits for all before it.
#pragma once

#include <tuple>

#include "port.h"

namespace hcasim {

class Registers {
 public:
  void push(const hcasim_record& access) { queue_.push_back(access); }
  uint64_t next() const { return queue_.empty() ? never : queue_.front().cycle; }
  bool under_way() const { return unanswered_ != 0; }

  void drive(Pins& pins) {
    in_use_ = next() <= pins.cycle || under_way();
    if (in_use_) present(pins);
  }

  void sample(Pins& pins) {
    require(!pins.top.s_axil_bvalid || unanswered_ != 0, "s_axil_b", "a response came without a write");
    require(!pins.top.s_axil_rvalid || read_.done, "s_axil_r", "data came without a read");
    if (in_use_) follow(pins);
  }

 private:
  [[gnu::noinline]] void present(Pins& pins) {
    Vtop& top = pins.top;
    top.s_axil_bready = !pins.paused(HCASIM_LITE_B);
    top.s_axil_rready = !pins.paused(HCASIM_LITE_R);
    if (next() <= pins.cycle) {
      const hcasim_record& access = queue_.front();
      if (access.kind == HCASIM_REGISTER_WRITE) {
        if (address_.offer(!pins.paused(HCASIM_LITE_AW))) top.s_axil_awaddr = static_cast<uint16_t>(access.address);
        if (data_.offer(!pins.paused(HCASIM_LITE_W))) top.s_axil_wdata = access.value;
        top.s_axil_wstrb = 0xff;
      } else if (read_.offer(unanswered_ == 0 && !pins.paused(HCASIM_LITE_AR))) {
        top.s_axil_araddr = static_cast<uint16_t>(access.address);
      }
    }
    top.s_axil_awvalid = address_.valid;
    top.s_axil_wvalid = data_.valid;
    top.s_axil_arvalid = read_.valid;
  }

  // An access ends a cycle or more after its last valid, so none is left high when the port falls out of use.
  [[gnu::noinline]] void follow(Pins& pins) {
    Vtop& top = pins.top;
    if (b_.taken(pins.cycle, top.s_axil_bvalid, top.s_axil_bready, [&] { return top.s_axil_bresp; })) {
      --unanswered_;
      pins.moved = true;
    }
    if (r_.taken(pins.cycle, top.s_axil_rvalid, top.s_axil_rready,
                 [&] { return std::make_tuple(top.s_axil_rdata, top.s_axil_rresp); })) {
      queue_.front().value = top.s_axil_rdata;
      finish(pins);
    }
    read_.sample(top.s_axil_arready);
    address_.sample(top.s_axil_awready);
    data_.sample(top.s_axil_wready);
    if (address_.done && data_.done) {
      ++unanswered_;
      finish(pins);
    }
  }

  // One channel's part in the access at the head of the queue.
  struct Part {
    bool valid = false, done = false;

    bool offer(bool allowed) { return valid = !done && (valid || allowed); }
    void sample(bool ready) {
      if (valid && ready) *this = {false, true};
    }
  };

  void finish(Pins& pins) {
    pins.emit(queue_.front());
    pins.moved = true;
    queue_.pop_front();
    address_ = data_ = read_ = {};
  }

  std::deque<hcasim_record> queue_;
  Part address_, data_, read_;
  unsigned unanswered_ = 0;
  bool in_use_ = false;
  Offer<uint8_t> b_{"s_axil_b"};
  Offer<std::tuple<uint64_t, uint8_t>> r_{"s_axil_r"};
};

}  // namespace hcasim
