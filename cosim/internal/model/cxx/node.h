// One adapter with the models of its ports, and the decision whether a cycle can be skipped.
#pragma once

#include <memory>

#include "dma.h"
#include "ethernet.h"
#include "registers.h"

namespace hcasim {

class Node {
 public:
  Node(VerilatedContext& context, Outbox& outbox, const hcasim_options& options, uint8_t index)
      : name_(1, static_cast<char>('a' + index)),
        context_(context),
        top_(&context, name_.c_str()),
        pins_{top_, outbox, Clock{options.clock_mhz}, Pauses(Pauses::mix(options.seed) + index, options.stall), index},
        gbps_(options.gbps),
        no_skip_(options.no_skip) {}

  Vtop& top() { return top_; }
  uint8_t index() const { return pins_.node; }
  uint64_t cycle() const { return pins_.cycle; }
  hcasim_node status() const { return {next(), evaluated_, busy_, still_}; }

  void take(Item item) {
    switch (item.record.kind) {
      case HCASIM_POWER_ON: return power_on();
      case HCASIM_POWER_OFF: return ports_.reset();
      case HCASIM_READ_DATA: return ports_->reads.push(std::move(item));
      case HCASIM_WRITE_RESPONSE: return ports_->writes.push(std::move(item));
      case HCASIM_FRAME_IN: return ports_->receiver.push(std::move(item));
      default: return ports_->registers.push(item.record);
    }
  }

  // Returns the next cycle that must be evaluated.
  uint64_t due() const { return no_skip_ && ports_ ? pins_.cycle : next(); }
  void skip_to(uint64_t cycle) { pins_.cycle = cycle; }

  // The first half of a cycle: the clock falls, the inputs change, and the handshakes are known.
  void before_edge() {
    Ports& ports = *ports_;
    top_.clk_i = 0;
    top_.time_i = pins_.clock.ns(pins_.cycle);
    top_.rst_i = reset_cycles_ != 0;
    if (top_.rst_i) {
      top_.s_axil_awvalid = top_.s_axil_wvalid = top_.s_axil_arvalid = 0;
      top_.m_axi_rvalid = top_.m_axi_bvalid = top_.s_axis_tvalid = 0;
      return eval_unchecked();
    }
    skippable_ = asleep_ && next() > pins_.cycle;
    pins_.moved = false;
    ports.registers.drive(pins_);
    ports.reads.drive(pins_);
    ports.writes.drive(pins_);
    ports.transmitter.drive(pins_);
    ports.receiver.drive(pins_);
    top_.eval();
    ports.registers.sample(pins_);
    ports.reads.sample(pins_);
    ports.writes.sample(pins_);
    ports.transmitter.sample(pins_);
    if (top_.irq_o != interrupt_) report_interrupt();
    asleep_ = !pins_.moved && quiet();
  }

  void edge() {
    top_.clk_i = 1;
    if (top_.rst_i) {
      eval_unchecked();
      require(--reset_cycles_ != 0 || !top_.irq_o, "irq_o", "it is high after reset");
      ++busy_;
    } else {
      top_.eval();
      judge_idleness();
    }
    ++evaluated_;
    ++pins_.cycle;
  }

 private:
  struct Ports {
    explicit Ports(double gbps) : transmitter(gbps) {}

    uint64_t next() const { return std::min({registers.next(), reads.next(), writes.next(), receiver.next()}); }
    bool under_way() const {
      return registers.under_way() || reads.under_way() || writes.under_way() || transmitter.under_way();
    }

    Registers registers;
    Reads reads;
    Writes writes;
    Transmitter transmitter;
    Receiver receiver;
  };

  void power_on() {
    ports_ = std::make_unique<Ports>(gbps_);
    reset_cycles_ = 4;
    still_ = 0;
    asleep_ = interrupt_ = false;
  }

  // Until reset has done its work, the RTL's assertions would judge junk.
  void eval_unchecked() {
    context_.assertOn(false);
    top_.eval();
    context_.assertOn(true);
  }

  uint64_t next() const {
    if (!ports_) return never;
    return asleep_ ? std::max(pins_.cycle, std::min(deadline_, ports_->next())) : pins_.cycle;
  }

  bool quiet() const {
    return top_.idle_o && top_.irq_o == interrupt_ && !top_.m_axi_arvalid && !top_.m_axi_awvalid &&
           !top_.m_axi_wvalid && !top_.m_axis_tvalid && !top_.s_axil_bvalid && !top_.s_axil_rvalid;
  }

  // An adapter sleeps once it has been quiet on both sides of an edge at which nothing was offered to it.
  void judge_idleness() {
    asleep_ = asleep_ && quiet() && ports_->next() > pins_.cycle;
    const uint64_t deadline = asleep_ ? pins_.clock.cycle_at(top_.deadline_o) : 0;
    if (skippable_) {
      require(asleep_ && deadline == deadline_, "idle_o", "an output changed before any input or the deadline");
      return;
    }
    deadline_ = deadline;
    ++busy_;
    still_ = pins_.moved || deadline_ > pins_.cycle + 1 ? 0 : still_ + 1;
    if (asleep_ && pins_.reported && !ports_->under_way()) {
      pins_.emit(record_of(HCASIM_SETTLED));
      pins_.reported = false;
    }
  }

  void report_interrupt() {
    interrupt_ = top_.irq_o;
    hcasim_record record = record_of(HCASIM_INTERRUPT);
    record.value = interrupt_;
    pins_.emit(record);
    pins_.moved = true;
  }

  std::string name_;
  VerilatedContext& context_;
  Vtop top_;
  Pins pins_;
  double gbps_;
  bool no_skip_;
  std::unique_ptr<Ports> ports_;  // null while the adapter has no owner
  unsigned reset_cycles_ = 0;
  bool asleep_ = false, skippable_ = false, interrupt_ = false;
  uint64_t deadline_ = never;
  uint64_t evaluated_ = 0, busy_ = 0, still_ = 0;
};

}  // namespace hcasim
