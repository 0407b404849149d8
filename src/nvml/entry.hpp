#pragma once

#include <nvml.h>

#include <string_view>
#include <utility>

#include "machine/gpu_status.hpp"

namespace nogpu::nvml {

struct Refusal {
  nvmlReturn_t code;
};

inline void require(bool condition, nvmlReturn_t code = NVML_ERROR_INVALID_ARGUMENT) {
  if (!condition) throw Refusal{code};
}

// What an argument that may not be null points to.
template <typename T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// The same, for a structure whose first member gives its layout.
template <typename T>
T& versioned(T* pointer, unsigned version) {
  require(deref(pointer).version == version, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
  return *pointer;
}

void copyText(std::string_view text, char* buffer, unsigned capacity);

nvmlDevice_t handleOf(const machine::GpuStatus& gpu);
machine::GpuStatus gpuOf(nvmlDevice_t handle);

// nvmlInit and nvmlShutdown are counted.
void addUser();
void removeUser();
void requireInitialized();

nvmlReturn_t reportCurrentException() noexcept;

// Runs the body of an API function, which throws its errors.
template <typename Body>
nvmlReturn_t entryBeforeInit(const Body& body) noexcept {
  try {
    body();
    return NVML_SUCCESS;
  } catch (...) {
    return reportCurrentException();
  }
}

template <typename Body>
nvmlReturn_t entry(const Body& body) noexcept {
  return entryBeforeInit([&] {
    requireInitialized();
    body();
  });
}

template <typename Body>
nvmlReturn_t gpuEntry(nvmlDevice_t handle, const Body& body) noexcept {
  return entry([&] { body(gpuOf(handle)); });
}

// For a value that is the same on all the machine's GPUs.
template <typename T, typename Value>
nvmlReturn_t answer(nvmlDevice_t handle, T* output, Value value) noexcept {
  return gpuEntry(handle, [&](const machine::GpuStatus&) { deref(output) = value; });
}

}  // namespace nogpu::nvml
