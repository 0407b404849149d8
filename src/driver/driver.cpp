#include "driver/driver.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

#include "check/checker.hpp"
#include "driver/context.hpp"
#include "driver/observation.hpp"
#include "machine/attributes.hpp"
#include "machine/ledger.hpp"

namespace nogpu::driver {
namespace {

std::atomic<Driver*> instance = nullptr;
std::atomic<bool> forked = false;

// The GPU that an item of CUDA_VISIBLE_DEVICES names by its number or by a unique start of its UUID.
std::optional<int> findGpu(const std::string& item, const machine::Settings& settings) {
  std::vector<int> matches;
  for (int index = 0; index < settings.gpuCount; ++index) {
    const bool byUuid =
        item.starts_with("GPU-") && machine::deviceUuid(*settings.gpu, index).starts_with(item);
    if (byUuid || item == std::to_string(index)) matches.push_back(index);
  }
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

std::deque<Device> visibleDevices(const machine::Settings& settings) {
  if (!driverKnows(*settings.driver, *settings.gpu)) {
    fail(CUDA_ERROR_NO_DEVICE, "driver {} does not know the {} GPU, which needs driver {}",
         settings.driver->branch, settings.gpu->id,
         machine::firstDriverWith(firstCudaFor(*settings.gpu)).branch);
  }
  std::deque<Device> devices;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int index = 0; index < settings.gpuCount; ++index) devices.emplace_back(index);
    return devices;
  }
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    std::erase(item, ' ');
    const auto index = findGpu(item, settings);
    if (!index) break;  // CUDA keeps the devices before an invalid item
    if (std::ranges::count(devices, *index, &Device::machineIndex) > 0) {
      fail(CUDA_ERROR_INVALID_DEVICE, "CUDA_VISIBLE_DEVICES names GPU {} twice", *index);
    }
    devices.emplace_back(*index);
  }
  require(!devices.empty(), CUDA_ERROR_NO_DEVICE);
  return devices;
}

bool isSwitchedOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

// Later than the program's static destructors, which may still launch kernels. Running ones are left to run.
__attribute__((destructor)) void finishOutput() {
  const Driver* driver = instance;
  if (driver == nullptr) return;
  entryBeforeInit([&] {
    for (const auto& context : driver->contexts.all()) context->flushOutput();
    device::printKernelStats();
    check::finish();
  });
}

}  // namespace

Driver::Driver()
    : settings(machine::settings()),
      gpu(*settings.gpu),
      launchesBlock(isSwitchedOn("CUDA_LAUNCH_BLOCKING")),
      devices(visibleDevices(settings)),
      heap(static_cast<int>(devices.size()), gpu.memoryBytes) {
  check::start(heap.space());
  heap.arenas().observeUse([this](int ordinal, std::uint64_t bytes) {
    machine::recordMemory(devices[ordinal].machineIndex, bytes);
    noteMemory(ordinal, bytes);
  });
}

Device& Driver::device(CUdevice ordinal) {
  require(ordinal >= 0 && std::cmp_less(ordinal, devices.size()), CUDA_ERROR_INVALID_DEVICE);
  return devices[ordinal];
}

int Driver::attribute(CUdevice ordinal, CUdevice_attribute attribute) {
  const auto value =
      machine::deviceAttribute(gpu, *settings.driver, device(ordinal).machineIndex, attribute, settings.link);
  if (!value) refuse(CUDA_ERROR_INVALID_VALUE);
  return *value;
}

std::shared_ptr<Context> Driver::findContext(std::uint64_t id) const {
  for (auto& context : contexts.all()) {
    if (context->id() == id) return std::move(context);
  }
  return nullptr;
}

void initialize() {
  if (instance == nullptr && !forked) {
    static Driver* const driver = [] {
      auto* created = new Driver;
      // The child has none of the workers, and shares the parent's device memory.
      pthread_atfork(nullptr, nullptr, [] {
        forked = true;
        instance = nullptr;
      });
      return created;
    }();
    instance = driver;
  }
  requireInitialized();
}

Driver& state() { return *instance.load(std::memory_order_acquire); }

void requireInitialized() {
  require(instance != nullptr, CUDA_ERROR_NOT_INITIALIZED);
  if (device::HostFunctionThread::isCurrent()) {
    fail(CUDA_ERROR_NOT_PERMITTED, "a host function or stream callback may not call CUDA");
  }
}

}  // namespace nogpu::driver
