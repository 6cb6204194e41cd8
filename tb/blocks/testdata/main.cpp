// Runs one cycle for each set of inputs on standard input, and answers with the outputs before the clock edge.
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
  while (take_inputs(top)) {
    top.clk_i = 0;
    top.eval();
    if (!give_outputs(top) || std::fflush(stdout) != 0) return 1;
    top.clk_i = 1;
    top.eval();
  }
}
