// Built into each wrapper: passes on every function that the wrapper does not define itself.
#include "toolchain/jit/forwarding.hpp"

#include <atomic>
#include <cstdint>
#include <cstring>

#include "machine/toolkit.hpp"

namespace nogpu::toolchain {
namespace {

std::atomic<const char*> requestedPath = nullptr;

// The functions of both libraries take at most six integers or pointers, which all travel in registers.
using Word = std::uintptr_t;
using AnyFunction = Word(Word, Word, Word, Word, Word, Word);

}  // namespace

const NvidiaLibrary& wrapped() {
  static const auto* const library = new NvidiaLibrary(
      requestedPath != nullptr ? requestedPath.load() : machine::toolkitLibrary(NOGPU_SONAME));
  return *library;
}

extern "C" {

// Too late once a function has been passed on, just as the first copy that a process loads wins.
void nogpuForwardTo(const char* path) {
  if (requestedPath == nullptr) requestedPath = strdup(path);
}

#define NOGPU_FUNCTION(name)                                                                  \
  __attribute__((weak)) Word name(Word a, Word b, Word c, Word d, Word e, Word f) {           \
    return guarded([&] { return wrapped().function<AnyFunction>(#name)(a, b, c, d, e, f); }); \
  }
#include "exported_functions.inc"
}

}  // namespace nogpu::toolchain
