// Prints the outputs after every evaluation. Each input changes seldom, so that blocks sleep.
#include <cstdio>
#include <random>

#include "Vtop.h"

int main() {
  Verilated::randReset(2);
  Verilated::randSeed(1);
  Vtop top;
  std::mt19937 random(1);
  const auto seldom = [&](auto& input, uint32_t mask) {
    if (random() % 64 == 0) input = random() & mask;
  };
  for (int step = 0; step < 20000; step++) {
    top.contextp()->timeInc(1);
    top.clk_i = step % 2;
    top.other_clk_i = step / 3 % 2;
    top.rst_ni = random() % 256 != 0;
    seldom(top.write_i, 1);
    seldom(top.write_at_i, 15);
    seldom(top.read_at_i, 15);
    seldom(top.data_i, ~0U);
    seldom(top.talks_i, 1);
    top.eval();
    std::printf("%x %x %x %x %x %x %x\n", top.stored_o, top.through_o, top.wide_o, top.swapped_o, top.count_o, top.crossed_o, top.first_o);
  }
}
