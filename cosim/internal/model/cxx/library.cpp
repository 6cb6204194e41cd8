// The shared object's entry points: adapters of one build, their waveform and their coverage.
#include <cstdarg>
#include <cstdio>

#include "hooks.h"
#include "node.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif
#if VM_COVERAGE
#include "verilated_cov.h"
#endif

namespace hcasim {
namespace {

thread_local std::string* printed;

class Model {
 public:
  // Runs one call from Go, which may come on any thread, and turns what it throws into a failure.
  template <typename Work>
  const hcasim_result* call(Work work) {
    Verilated::threadContextp(&context_);
    printed = &printed_;
    printed_.clear();
    failure_.clear();
    outbox_.records.clear();
    outbox_.data.clear();
    try {
      work();
    } catch (const std::exception& failure) {
      failure_ = culprit() + failure.what();
    }
    running_ = nullptr;
    for (const auto& node : nodes_) status_[node->index()] = node->status();
    result_ = {outbox_.records.data(),
               outbox_.data.data(),
               status_.data(),
               printed_.empty() ? nullptr : printed_.c_str(),
               failure_.empty() ? nullptr : failure_.c_str(),
               static_cast<uint32_t>(outbox_.records.size()),
               static_cast<uint32_t>(outbox_.data.size())};
    return &result_;
  }

  void open(const hcasim_options& options, [[maybe_unused]] const char* wave_path) {
    options_ = options;
    clock_ = Clock(options.clock_mhz);
    outbox_.echo_data = options.echo_data;
    context_.threads(1);
    context_.traceEverOn(VM_TRACE);
    context_.randReset(options.random_init ? 2 : 0);
    context_.randSeed(static_cast<int>(Pauses::mix(options.seed) >> 34) + 1);
    for (uint8_t index = 0; index < by_index_.size(); ++index) {
      if ((options.nodes >> index & 1) == 0) continue;
      nodes_.push_back(std::make_unique<Node>(context_, outbox_, options, index));
      by_index_[index] = nodes_.back().get();
    }
#if VM_TRACE
    wave_ = std::make_unique<VerilatedFstC>();
    for (const auto& node : nodes_) node->top().trace(wave_.get(), 99);
    wave_->open(wave_path);
#endif
  }

  void run(const hcasim_record* inputs, uint32_t count, const uint8_t* data, uint64_t end) {
    for (const hcasim_record* input = inputs; input != inputs + count; ++input) {
      if (input->kind == HCASIM_POWER_ON) by_index_[input->node]->skip_to(input->cycle);
      const uint8_t* first = data + input->data_offset;
      by_index_[input->node]->take({*input, Bytes(first, first + input->data_bytes)});
    }
#if VM_TRACE
    run_apart(std::min(end, options_.wave_from));
    run_traced(std::min(end, options_.wave_to));
#endif
    run_apart(end);
  }

  void finish([[maybe_unused]] const char* coverage_path) {
#if VM_TRACE
    if (wave_) wave_->close();
    wave_.reset();
#endif
#if VM_COVERAGE
    context_.coveragep()->write(coverage_path);
#endif
  }

 private:
  // Go keeps a run so short that nothing which one adapter does in it can reach another.
  void run_apart(uint64_t end) {
    for (const auto& node : nodes_) {
      running_ = node.get();
      for (uint64_t cycle = node->due(); cycle < end; cycle = node->due()) {
        node->skip_to(cycle);
        context_.time(clock_.ps(cycle));
        node->before_edge();
        node->edge();
      }
    }
  }

#if VM_TRACE
  // A waveform needs all adapters at the same cycle.
  void run_traced(uint64_t end) {
    std::vector<Node*> awake;
    for (;; awake.clear()) {
      uint64_t cycle = never;
      for (const auto& node : nodes_) cycle = std::min(cycle, node->due());
      if (cycle >= end) return;
      for (const auto& node : nodes_) {
        if (node->due() != cycle) continue;
        node->skip_to(cycle);
        awake.push_back(node.get());
      }
      half_cycle(awake, &Node::before_edge, clock_.ps(cycle));
      half_cycle(awake, &Node::edge, (clock_.ps(cycle) + clock_.ps(cycle + 1)) / 2);
    }
  }

  // The half cycle that fails is the one that its reader most wants.
  void half_cycle(const std::vector<Node*>& awake, void (Node::*half)(), uint64_t ps) {
    context_.time(ps);
    try {
      for (Node* node : awake) ((running_ = node)->*half)();
    } catch (const Failure&) {
      wave_->dump(ps);
      throw;
    }
    wave_->dump(ps);
  }
#endif

  std::string culprit() const {
    if (running_ == nullptr) return "";
    const uint64_t ns = clock_.ns(running_->cycle());
    return std::string(running_->top().name()) + " at " + std::to_string(ns) + " ns: ";
  }

  VerilatedContext context_;
  hcasim_options options_{};
  Clock clock_;
  Outbox outbox_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::array<Node*, 16> by_index_{};
  std::array<hcasim_node, 16> status_{};
  Node* running_ = nullptr;
#if VM_TRACE
  std::unique_ptr<VerilatedFstC> wave_;
#endif
  std::string printed_, failure_;
  hcasim_result result_{};
};

const hcasim_result* open(void** handle, const hcasim_options* options, const char* wave_path) {
  auto* model = new Model;
  *handle = model;
  return model->call([&] { model->open(*options, wave_path); });
}

const hcasim_result* run(void* handle, const hcasim_record* inputs, uint32_t count, const uint8_t* data, uint64_t end) {
  auto* model = static_cast<Model*>(handle);
  return model->call([&] { model->run(inputs, count, data, end); });
}

int close(void* handle, const char* coverage_path) {
  const std::unique_ptr<Model> model(static_cast<Model*>(handle));
  return model->call([&] { model->finish(coverage_path); })->failure == nullptr;
}

[[noreturn]] void stop(const char* file, int line, const std::string& why) {
  throw Failure(file != nullptr && *file != 0 ? file + (":" + std::to_string(line)) + ": " + why : why);
}

}  // namespace
}  // namespace hcasim

int hcasim_printf(const char* format, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  const int size = std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (hcasim::printed != nullptr) *hcasim::printed += text;
  return size;
}

void vl_fatal(const char* file, int line, const char*, const char* message) { hcasim::stop(file, line, message); }
void vl_stop(const char* file, int line, const char*) { hcasim::stop(file, line, "an assertion failed"); }
void vl_finish(const char* file, int line, const char*) { hcasim::stop(file, line, "the RTL called $finish"); }

extern "C" __attribute__((visibility("default"))) const hcasim_library hcasim_entry_points = {
    hcasim::beat_bytes, hcasim::open, hcasim::run, hcasim::close};
