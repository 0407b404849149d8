#pragma once

#include <cuda.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "support/error.hpp"

namespace nogpu::driver {

// For an error whose code says it all. One made by fail() has its reason written to standard error.
[[noreturn]] void refuse(CUresult code);

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) refuse(code);
}

inline void requireFlags(std::uint64_t flags, std::uint64_t allowed) { require((flags & ~allowed) == 0); }

// What an argument that may not be null points to.
template <typename T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

template <typename T, typename Value>
void setIfAsked(T* pointer, Value value) {
  if (pointer != nullptr) *pointer = value;
}

// Cuts `text` short to fit, and ends it with a zero. Returns the characters written.
std::size_t copyText(std::string_view text, char* buffer, std::size_t capacity);

// Throws unless cuInit has succeeded in this process and the caller is not a host function.
void requireInitialized();

// Throws Error 36 if the chosen driver is older than the function.
void requireDriverHas(std::string_view symbol);

CUresult reportCurrentException() noexcept;

// Runs the body of an API function. It throws its errors, or returns a code where one is routine.
template <typename Body>
CUresult entryBeforeInit(const Body& body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  } catch (...) {
    return reportCurrentException();
  }
}

template <typename Body>
CUresult entry(const Body& body) noexcept {
  return entryBeforeInit([&] {
    requireInitialized();
    return body();
  });
}

}  // namespace nogpu::driver
