// Reads a number of cycles and a set of inputs, runs those cycles, and answers with the outputs before the last clock edge.
#include <cstdint>
#include <cstdio>

#include "Vtop.h"

template <class Port>
bool take(Port& port) { return std::fread(&port, sizeof port, 1, stdin) == 1; }

template <class Port>
bool give(const Port& port) { return std::fwrite(&port, sizeof port, 1, stdout) == 1; }

// Generated from the wrapper: take_inputs and give_outputs.
#include "ports.h"

int main() {
  VerilatedContext context;
  context.threads(1);
  Vtop top(&context);
  for (uint32_t cycles; take(cycles) && take_inputs(top);) {
    while (cycles-- > 0) {
      top.clk_i = 0;
      top.eval();
      if (cycles == 0 && (!give_outputs(top) || std::fflush(stdout) != 0)) return 1;
      top.clk_i = 1;
      top.eval();
    }
  }
}
