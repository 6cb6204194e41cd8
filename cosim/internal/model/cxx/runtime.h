// What Verilator's runtime calls in place of printing, ending the process and making temporary files; see hooks.h.
#pragma once

#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <string_view>

#include "hooks.h"
#include "node.h"

namespace hcasim {

[[noreturn]] inline void stop(const char* file, int line, const std::string& why) {
  throw Failure(file != nullptr && *file != 0 ? file + (":" + std::to_string(line)) + ": " + why : why);
}

}  // namespace hcasim

void vl_fatal(const char* file, int line, const char*, const char* message) { hcasim::stop(file, line, message); }
void vl_stop(const char* file, int line, const char*) { hcasim::stop(file, line, "an assertion failed"); }
void vl_finish(const char* file, int line, const char*) { hcasim::stop(file, line, "the RTL called $finish"); }

int hcasim_printf(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char* text = nullptr;
  const int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  if (hcasim::Node::running != nullptr) hcasim::Node::running->print({text, static_cast<size_t>(size)});
  return size;
}

#if VM_TRACE
// The FST writer maps its temporary files without asking whether they were written, so a full disk would be SIGBUS.
// The linker sends its calls here, and they stay in memory.
extern "C" {
FILE* __real_fopen(const char* path, const char* mode);

FILE* __wrap_tmpfile() { return fdopen(memfd_create("waveform", MFD_CLOEXEC), "w+b"); }

FILE* __wrap_fopen(const char* path, const char* mode) {
  const std::string_view name(path), suffix(".hier");
  const bool temporary = name.size() > suffix.size() && name.substr(name.size() - suffix.size()) == suffix;
  return temporary ? __wrap_tmpfile() : __real_fopen(path, mode);
}
}
#endif
