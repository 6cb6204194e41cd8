// The shared object's entry points: adapters of one build, their waveform and their coverage.
#include "hooks.h"  // before any header of Verilator's

#include "crew.h"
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

// A waveform and a coverage file each come from one context, and a context serves one thread.
constexpr bool one_context = VM_TRACE || VM_COVERAGE;

class Model {
 public:
  explicit Model(const hcasim_options& options) : options_(options), crew_(options.threads - 1) {}

  // Go's calls come on any thread, and Verilator looks for a model's context there.
  ~Model() {
    for (auto& node : nodes_) {
      Verilated::threadContextp(node->top().contextp());
      node.reset();
    }
  }

  // Runs one call from Go, and returns what it threw.
  template <typename Work>
  const char* call(Work work) {
    try {
      work();
      return nullptr;
    } catch (const std::bad_alloc&) {
      return HCASIM_NO_MEMORY;
    } catch (const std::exception& trouble) {
      return (trouble_ = trouble.what()).c_str();
    }
  }

  const hcasim_node* status() const { return status_.data(); }

  void open([[maybe_unused]] const char* wave_path) {
    for (uint8_t index = 0; index < by_index_.size(); ++index) {
      if ((options_.nodes >> index & 1) == 0) continue;
      if (contexts_.empty() || !one_context) contexts_.push_back(std::make_unique<VerilatedContext>());
      VerilatedContext& context = *contexts_.back();
      Verilated::threadContextp(&context);
      if (contexts_.size() > nodes_.size()) context.threads(1);
      context.traceEverOn(VM_TRACE);
      context.randReset(options_.random_init ? 2 : 0);
      context.randSeed(static_cast<int>(Pauses::mix(Pauses::mix(options_.seed) + index) >> 34) + 1);
      nodes_.push_back(std::make_unique<Node>(context, options_, index));
      by_index_[index] = nodes_.back().get();
    }
#if VM_TRACE
    wave_ = std::make_unique<VerilatedFstC>();
    for (const auto& node : nodes_) node->top().trace(wave_.get(), 99);
    wave_->open(wave_path);
    if (!wave_->isOpen()) throw std::runtime_error("Verilator cannot open the waveform");
#endif
    report();
  }

  void run(const hcasim_record* inputs, uint32_t count, const uint8_t* data, uint64_t end) {
    for (const auto& node : nodes_) node->start_run();
    for (const hcasim_record* input = inputs; input != inputs + count; ++input) {
      const uint8_t* first = data + input->data_offset;
      by_index_[input->node]->take({*input, Bytes(first, first + input->data_bytes)});
    }
#if VM_TRACE
    run_apart(std::min(end, options_.wave_from));
    run_traced(std::min(end, options_.wave_to));
#endif
    run_apart(end);
    report();
  }

  void finish([[maybe_unused]] const char* coverage_path) {
#if VM_TRACE
    Verilated::threadContextp(contexts_.front().get());
    wave_->close();
    wave_.reset();
#endif
#if VM_COVERAGE
    Verilated::threadContextp(contexts_.front().get());
    contexts_.front()->coveragep()->forcePerInstance(true);
    contexts_.front()->coveragep()->write(coverage_path);
#endif
  }

 private:
  void report() {
    for (const auto& node : nodes_) status_[node->index()] = node->status();
  }

  // Go keeps a run so short that nothing which one adapter does in it can reach another.
  void run_apart(uint64_t end) {
    due_.clear();
    size_t hard_at_work = 0;
    for (const auto& node : nodes_) {
      if (node->due() >= end) continue;
      due_.push_back(node.get());
      hard_at_work += node->hard_at_work(end);
    }
    if (!one_context && options_.threads > 1 && hard_at_work > 1 && crew_.run(due_, end)) return;
    for (Node* node : due_) node->run(end);
  }

#if VM_TRACE
  // A waveform needs all adapters at the same cycle. The half cycle in which one fails is the last in it.
  void run_traced(uint64_t end) {
    const Clock clock(options_.clock_mhz);
    while (std::none_of(nodes_.begin(), nodes_.end(), [](const auto& node) { return node->failed(); })) {
      uint64_t cycle = never;
      for (const auto& node : nodes_) cycle = std::min(cycle, node->due());
      if (cycle >= end) return;
      due_.clear();
      for (const auto& node : nodes_) {
        if (node->due() != cycle) continue;
        node->skip_to(cycle);
        due_.push_back(node.get());
      }
      if (half_cycle(&Node::before_edge, clock.ps(cycle))) half_cycle(&Node::edge, (clock.ps(cycle) + clock.ps(cycle + 1)) / 2);
    }
  }

  bool half_cycle(void (Node::*half)(), uint64_t ps) {
    contexts_.front()->time(ps);
    for (Node* node : due_) node->attempt([&] { (node->*half)(); });
    wave_->dump(ps);
    return std::none_of(due_.begin(), due_.end(), [](const Node* node) { return node->failed(); });
  }
#endif

  hcasim_options options_;
  std::vector<std::unique_ptr<VerilatedContext>> contexts_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::array<Node*, HCASIM_MAX_NODES> by_index_{};
  std::array<hcasim_node, HCASIM_MAX_NODES> status_{};
  std::vector<Node*> due_;
  Crew crew_;
#if VM_TRACE
  std::unique_ptr<VerilatedFstC> wave_;
#endif
  std::string trouble_;
};

const char* open(void** handle, const hcasim_node** nodes, const hcasim_options* options, const char* wave_path) {
  auto* model = new (std::nothrow) Model(*options);
  if (model == nullptr) return HCASIM_NO_MEMORY;
  *handle = model;
  *nodes = model->status();
  return model->call([&] { model->open(wave_path); });
}

const char* run(void* handle, const hcasim_record* inputs, uint32_t count, const uint8_t* data, uint64_t end) {
  auto* model = static_cast<Model*>(handle);
  return model->call([&] { model->run(inputs, count, data, end); });
}

const char* finish(void* handle, const char* coverage_path) {
  auto* model = static_cast<Model*>(handle);
  return model->call([&] { model->finish(coverage_path); });
}

void close(void* handle) { delete static_cast<Model*>(handle); }

}  // namespace
}  // namespace hcasim

extern "C" __attribute__((visibility("default"))) const hcasim_library hcasim_entry_points = {
    hcasim::beat_bytes, hcasim::open, hcasim::run, hcasim::finish, hcasim::close};

// One translation unit builds sooner than two, each with Verilator's headers.
#include "runtime.h"
