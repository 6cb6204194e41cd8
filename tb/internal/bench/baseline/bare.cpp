// The least that C++ can do to put two adapters through recorded traffic; see stimulus.go.
// It prints the CPU seconds of the cycles to be timed. With "skip" it skips idle cycles, as the simulator does.
//
//   bare STIMULUS skip|all
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <vector>

#include "Vtop.h"

namespace {

constexpr uint64_t never = UINT64_MAX, cycle_ns = 4, ps_per_byte = 80, link_cycles = 125;
constexpr size_t beat_bytes = sizeof(std::declval<Vtop>().m_axi_rdata);

enum Kind { register_write, register_read, read_data, write_response, frame };

struct Input {
  uint64_t kind, due, address, value, size;
  const char* data;
};

uint64_t word(const char*& cursor) {
  uint64_t value;
  std::memcpy(&value, cursor, sizeof value);
  cursor += sizeof value;
  return value;
}

// The inputs of one port, and how much of the first has been taken.
struct Queue {
  std::vector<Input> inputs;
  size_t head = 0, offset = 0;

  const Input& first() const { return inputs[head]; }
  uint64_t due() const { return head < inputs.size() ? first().due : never; }
  void pop() { ++head, offset = 0; }
};

class Node {
 public:
  Node(VerilatedContext& context, const char*& cursor) : top_(&context) {
    cycle_ = word(cursor) + 4;
    overhead_bytes_ = word(cursor);
    expected_ = word(cursor);
    const uint64_t size = word(cursor);
    for (const char* end = cursor + size; cursor != end;) {
      const Input input{word(cursor), word(cursor), word(cursor), word(cursor), word(cursor), cursor};
      cursor += input.size;
      Queue* queues[] = {&registers_, &registers_, &reads_, &responses_, &frames_};
      queues[input.kind]->inputs.push_back(input);
    }
    context.assertOn(false);
    top_.rst_i = 1;
    for (int half = 0; half < 8; ++half) top_.clk_i = half % 2, top_.eval();
    top_.rst_i = 0;
    context.assertOn(true);
    top_.s_axil_wstrb = 0xff;
    top_.s_axil_bready = top_.s_axil_rready = top_.m_axi_arready = top_.m_axi_awready = top_.m_axi_wready = 1;
    sent_.assign(1 << 25, 0);  // so that its pages are there before the clock starts
    sent_.clear();
  }

  void run_to(uint64_t end, bool skip) {
    while (cycle_ < end) {
      const bool offered = due() <= cycle_;
      drive();
      top_.clk_i = 0;
      top_.eval();
      const bool was_quiet = quiet();
      sample();
      top_.clk_i = 1;
      top_.eval();
      ++cycle_;
      if (skip && !offered && was_quiet && quiet()) {
        const uint64_t deadline = top_.deadline_o / cycle_ns + (top_.deadline_o % cycle_ns != 0);
        cycle_ = std::max(cycle_, std::min(due(), deadline));
      }
    }
  }

  bool sent_the_same() const { return crc32(0, sent_.data(), static_cast<uInt>(sent_.size())) == expected_; }

 private:
  uint64_t due() const { return std::min({registers_.due(), reads_.due(), responses_.due(), frames_.due()}); }

  bool quiet() const {
    return top_.idle_o && !(top_.m_axi_arvalid | top_.m_axi_awvalid | top_.m_axi_wvalid | top_.m_axis_tvalid |
                            top_.s_axil_bvalid | top_.s_axil_rvalid);
  }

  void drive() {
    top_.time_i = cycle_ * cycle_ns;
    top_.s_axil_awvalid = top_.s_axil_wvalid = top_.s_axil_arvalid = 0;
    if (registers_.due() <= cycle_) {
      const Input& access = registers_.first();
      top_.s_axil_awaddr = top_.s_axil_araddr = static_cast<uint16_t>(access.address);
      top_.s_axil_wdata = access.value;
      top_.s_axil_awvalid = access.kind == register_write && !(registers_.offset & 1);
      top_.s_axil_wvalid = access.kind == register_write && !(registers_.offset & 2);
      top_.s_axil_arvalid = access.kind == register_read && registers_.offset == 0 && unanswered_ == 0;
    }
    if ((top_.m_axi_rvalid = reads_.due() <= cycle_)) {
      const Input& read = reads_.first();
      const size_t skipped = (read.address + reads_.offset) % beat_bytes;
      read_beat_ = beat_bytes - skipped;
      std::memcpy(reinterpret_cast<char*>(&top_.m_axi_rdata) + skipped, read.data + reads_.offset, read_beat_);
      top_.m_axi_rid = static_cast<uint8_t>(read.value);
      top_.m_axi_rlast = reads_.offset + read_beat_ == read.size;
    }
    if ((top_.m_axi_bvalid = responses_.due() <= cycle_)) top_.m_axi_bid = static_cast<uint8_t>(responses_.first().value);
    if ((top_.s_axis_tvalid = frames_.due() <= cycle_)) {
      const size_t size = std::min<size_t>(beat_bytes, frames_.first().size - frames_.offset);
      std::memcpy(reinterpret_cast<char*>(&top_.s_axis_tdata), frames_.first().data + frames_.offset, size);
      top_.s_axis_tkeep = static_cast<std::remove_reference_t<decltype(top_.s_axis_tkeep)>>(~0ULL >> (64 - size));
      if ((top_.s_axis_tlast = (frames_.offset += size) == frames_.first().size)) frames_.pop();
    }
    top_.m_axis_tready = sending_ || wire_free_ps_ < (cycle_ + 1) * cycle_ns * 1000;
  }

  void sample() {
    registers_.offset |= (top_.s_axil_awvalid && top_.s_axil_awready) | (top_.s_axil_wvalid && top_.s_axil_wready) << 1 |
                         (top_.s_axil_arvalid && top_.s_axil_arready) << 2;
    unanswered_ += (registers_.offset == 3) - top_.s_axil_bvalid;
    if (registers_.offset == 3 || top_.s_axil_rvalid) registers_.pop();
    if (top_.m_axi_rvalid && top_.m_axi_rready) {
      reads_.offset += read_beat_;
      if (top_.m_axi_rlast) reads_.pop();
    }
    if (top_.m_axi_bvalid && top_.m_axi_bready) responses_.pop();
    if (top_.m_axis_tvalid && top_.m_axis_tready) {
      const auto* beat = reinterpret_cast<const uint8_t*>(&top_.m_axis_tdata);
      const int size = __builtin_popcountll(top_.m_axis_tkeep);
      if (!sending_) wire_free_ps_ = std::max(wire_free_ps_, cycle_ * cycle_ns * 1000) + overhead_bytes_ * ps_per_byte;
      wire_free_ps_ += size * ps_per_byte;
      sent_.insert(sent_.end(), beat, beat + size);
      sending_ = !top_.m_axis_tlast;
    }
  }

  Vtop top_;
  Queue registers_, reads_, responses_, frames_;
  std::vector<uint8_t> sent_;
  uint64_t cycle_, overhead_bytes_, expected_, wire_free_ps_ = 0;
  size_t read_beat_ = 0;
  int unanswered_ = 0;
  bool sending_ = false;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const bool skip = std::strcmp(argv[2], "skip") == 0;
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> stimulus(std::istreambuf_iterator<char>(file), {});
  const char* cursor = stimulus.data();
  const uint64_t from = word(cursor), to = word(cursor);

  VerilatedContext context;
  context.threads(1);
  Node a(context, cursor), b(context, cursor);
  a.run_to(from, skip), b.run_to(from, skip);
  const std::clock_t began = std::clock();
  // Two linked adapters can be no further apart than the link's delay.
  for (uint64_t cycle = from; cycle < to;) {
    cycle = std::min(cycle + link_cycles, to);
    a.run_to(cycle, skip), b.run_to(cycle, skip);
  }
  const double seconds = static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  if (!a.sent_the_same() || !b.sent_the_same()) {
    std::fputs("the adapters did not send the recorded frames\n", stderr);
    return 1;
  }
  std::printf("%f\n", seconds);
}
