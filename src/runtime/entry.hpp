#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <type_traits>

namespace nogpu::runtime {

// Ends the API call that is under way with this code. The driver has already given any reason.
struct Failure {
  cudaError_t code;
};

// The two APIs give the same number to the same error.
inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw Failure{static_cast<cudaError_t>(result)};
}

inline void require(bool condition, cudaError_t code = cudaErrorInvalidValue) {
  if (!condition) throw Failure{code};
}

// What an argument that may not be null points to.
template <typename T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// The calling thread's error, for cudaGetLastError.
cudaError_t& lastError();
// Returns `code`, and keeps it if it is an error.
cudaError_t record(cudaError_t code) noexcept;
cudaError_t recordCurrentException() noexcept;

// Makes sure that the thread has a live context: its own, or else its device's primary one.
CUcontext ensureContext();

// Runs the body of an API function. It throws its errors, or returns either API's code.
template <typename Body>
cudaError_t entryBeforeInit(const Body& body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return cudaSuccess;
    } else {
      return record(static_cast<cudaError_t>(body()));
    }
  } catch (...) {
    return recordCurrentException();
  }
}

template <typename Body>
cudaError_t entryWithoutContext(const Body& body) noexcept {
  return entryBeforeInit([&] {
    check(cuInit(0));
    return body();
  });
}

template <typename Body>
cudaError_t entry(const Body& body) noexcept {
  return entryBeforeInit([&] {
    ensureContext();
    return body();
  });
}

// A value as the other API's type for it: the APIs number their enumerations and lay out most structures
// alike.
template <typename To, typename From>
To as(From value) {
  if constexpr (std::is_convertible_v<From, To>) {
    return value;
  } else if constexpr (std::is_enum_v<To>) {
    return static_cast<To>(value);
  } else {
    if constexpr (std::is_pointer_v<To> && std::is_pointer_v<From> &&
                  requires { sizeof *value + sizeof *To{}; }) {
      static_assert(sizeof *value == sizeof *To{});  // NOLINT(bugprone-sizeof-expression)
    }
    return std::bit_cast<To>(value);  // NOLINT(bugprone-bitwise-pointer-cast)
  }
}

// Calls a function of the Driver API with the runtime's types.
template <typename... Parameters, typename... Arguments>
CUresult call(CUresult (*function)(Parameters...), Arguments... arguments) {
  return function(as<Parameters>(arguments)...);
}

// The whole of an API function that has a twin in the Driver API.
template <typename Function, typename... Arguments>
cudaError_t forward(Function function, Arguments... arguments) noexcept {
  return entry([&] { return call(function, arguments...); });
}

template <typename Function, typename... Arguments>
cudaError_t forwardWithoutContext(Function function, Arguments... arguments) noexcept {
  return entryWithoutContext([&] { return call(function, arguments...); });
}

}  // namespace nogpu::runtime
