#include "nvml/entry.hpp"

#include <array>
#include <atomic>

#include "nvml/unsupported.hpp"
#include "support/log.hpp"

namespace nogpu::nvml {
namespace {

std::atomic<int> users = 0;

// A handle is the address of an element.
std::array<char, machine::kMostGpus> handles;

}  // namespace

void copyText(std::string_view text, char* buffer, unsigned capacity) {
  require(buffer != nullptr);
  require(text.size() < capacity, NVML_ERROR_INSUFFICIENT_SIZE);
  buffer[text.copy(buffer, text.size())] = '\0';
}

nvmlDevice_t handleOf(const machine::GpuStatus& gpu) {
  return reinterpret_cast<nvmlDevice_t>(&handles.at(gpu.index()));
}

machine::GpuStatus gpuOf(nvmlDevice_t handle) {
  const auto index =
      reinterpret_cast<std::uintptr_t>(handle) - reinterpret_cast<std::uintptr_t>(handles.data());
  require(std::cmp_less(index, machine::settings().gpuCount));
  return machine::GpuStatus(static_cast<int>(index));
}

void addUser() {
  machine::settings();
  ++users;
}

void removeUser() {
  int count = users;
  do {
    require(count > 0, NVML_ERROR_UNINITIALIZED);
  } while (!users.compare_exchange_weak(count, count - 1));
}

void requireInitialized() { require(users > 0, NVML_ERROR_UNINITIALIZED); }

nvmlReturn_t reportCurrentException() noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal.code;
  } catch (const std::bad_alloc&) {
    return NVML_ERROR_MEMORY;
  } catch (const std::exception& error) {
    logLineOnce(error.what());
    return NVML_ERROR_UNKNOWN;
  }
}

int refuseUnsupported(const char* function) noexcept {
  return entry([&] {
    logLineOnce(fmt::format("{} is not supported", function));
    throw Refusal{NVML_ERROR_NOT_SUPPORTED};
  });
}

}  // namespace nogpu::nvml
