// One adapter with the models of its ports, and the decision whether a cycle can be skipped.
#pragma once

#include <memory>
#include <string_view>

#include "dma.h"
#include "ethernet.h"
#include "registers.h"

namespace hcasim {

class Node {
 public:
  // The adapter that this thread is evaluating, which gets what the RTL prints.
  static inline thread_local Node* running = nullptr;

  Node(VerilatedContext& context, const hcasim_options& options, uint8_t index)
      : name_(1, static_cast<char>('a' + index)),
        context_(context),
        options_(options),
        top_(&context, name_.c_str()),
        pins_{top_, Clock{options.clock_mhz}, Pauses(Pauses::mix(options.seed) + index, options.stall), index,
              options.echo_data != 0} {}

  Vtop& top() { return top_; }
  uint8_t index() const { return pins_.node; }
  bool failed() const { return failure_ != nullptr; }

  hcasim_node status() const {
    const Outbox& out = pins_.outbox;
    return {pins_.cycle, next(), evaluated_, busy_, still_, helped_, out.records.data(), out.data.data(), failure_,
            static_cast<uint32_t>(out.records.size()), static_cast<uint32_t>(out.data.size())};
  }

  void start_run() {
    pins_.outbox.records.clear();
    pins_.outbox.data.clear();
  }

  void take(Item item) {
    switch (item.record.kind) {
      case HCASIM_POWER_ON: return power_on(item.record.cycle);
      case HCASIM_POWER_OFF: return ports_.reset();
      case HCASIM_HOLD: return pins_.pauses.hold(item.record.id, item.record.value);
      case HCASIM_READ_DATA: return ports_->reads.push(std::move(item));
      case HCASIM_WRITE_RESPONSE: return ports_->writes.push(std::move(item));
      case HCASIM_FRAME_IN: return ports_->receiver.push(std::move(item));
      default: return ports_->registers.push(item.record);
    }
  }

  // Returns the next cycle that must be evaluated.
  uint64_t due() const { return failed() ? never : options_.no_skip && ports_ ? pins_.cycle : next(); }
  void skip_to(uint64_t cycle) { pins_.cycle = cycle; }

  // Whether the cycles before `end` are worth another thread: they are many, and the adapter has been awake for
  // longer than a small message keeps it.
  bool hard_at_work(uint64_t end) const {
    return end - due() >= cycles_worth_a_thread && evaluated_ - awoke_at_ >= cycles_of_small_message;
  }

  // Simulates the cycles before `end`.
  void run(uint64_t end) {
    attempt([&] {
      for (uint64_t cycle = due(); cycle < end; cycle = due()) {
        if (cycle > pins_.cycle + longest_doze) awoke_at_ = evaluated_;
        skip_to(cycle);
        context_.time(pins_.clock.ps(cycle));
        before_edge();
        edge();
      }
    });
  }

  void run_as_helper(uint64_t end) {
    const uint64_t before = evaluated_;
    run(end);
    helped_ += evaluated_ - before;
  }

  // Evaluates the adapter on this thread, and keeps what that throws as its failure.
  template <typename Work>
  void attempt(Work work) {
    Verilated::threadContextp(&context_);
    running = this;
    try {
      work();
    } catch (const std::bad_alloc&) {
      failure_ = HCASIM_NO_MEMORY;
    } catch (const std::exception& failure) {
      failure_ = (failure_text_ = failure.what()).c_str();
    }
    running = nullptr;
  }

  void print(std::string_view text) {
    require(pins_.outbox.data.size() < 64 << 20, "$display", "the RTL prints without end");
    hcasim_record record = record_of(HCASIM_PRINTED);
    record.cycle = pins_.cycle;
    record.node = pins_.node;
    pins_.outbox.add(record, reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }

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
  static constexpr uint64_t cycles_worth_a_thread = 24, cycles_of_small_message = 96;
  // A gap of no more cycles than this, as between two beats or frames, is no real sleep.
  static constexpr uint64_t longest_doze = 16;

  struct Ports {
    Ports(const hcasim_options& options, uint8_t index) : transmitter(options, index) {}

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

  void power_on(uint64_t cycle) {
    skip_to(cycle);
    ports_ = std::make_unique<Ports>(options_, pins_.node);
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
  const hcasim_options options_;
  Vtop top_;
  Pins pins_;
  std::unique_ptr<Ports> ports_;  // null while the adapter has no owner
  unsigned reset_cycles_ = 0;
  bool asleep_ = false, skippable_ = false, interrupt_ = false;
  uint64_t deadline_ = never;
  uint64_t evaluated_ = 0, busy_ = 0, still_ = 0, helped_ = 0;
  uint64_t awoke_at_ = 0;  // evaluated_ after the last real sleep
  const char* failure_ = nullptr;
  std::string failure_text_;
};

}  // namespace hcasim
