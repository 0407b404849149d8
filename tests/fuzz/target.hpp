#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "support/error.hpp"

// Each target defines this. Any bytes must give a result or a refusal.
void fuzz(std::string_view bytes);

inline void require(bool condition) {
  if (!condition) std::abort();
}

// False if `read` refuses its input. Any other exception is a finding, and so is an internal error.
template <typename Read>
bool accepts(const Read& read) {
  try {
    read();
    return true;
  } catch (const nogpu::Error& error) {
    if (error.code() == CUDA_ERROR_UNKNOWN) throw;
    return false;
  }
}

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
