#pragma once

#include <exception>

#include "support/log.hpp"
#include "toolchain/jit/nvidia_library.hpp"

namespace nogpu::toolchain {

// The library behind this wrapper, loaded at the first call: the one that the program asked for, if
// sitecustomize.py has said so, or else the toolkit's.
const NvidiaLibrary& wrapped();

// Runs the body of a wrapper's function. An exception becomes a message and the API's internal error.
template <typename Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& error) {
    logLineOnce(error.what());
    return static_cast<decltype(body())>(NOGPU_INTERNAL_ERROR);
  }
}

}  // namespace nogpu::toolchain

#define WRAPPED(name) NVIDIA_FUNCTION(nogpu::toolchain::wrapped(), name)
