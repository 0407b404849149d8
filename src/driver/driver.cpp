#include "driver/driver.hpp"

#include <pthread.h>

#include <algorithm>
#include <string>

#include "check/checker.hpp"
#include "driver/context.hpp"
#include "driver/memory_budget.hpp"
#include "driver/observation.hpp"
#include "driver/sharing.hpp"
#include "machine/attributes.hpp"
#include "support/environment.hpp"

namespace nogpu::driver {
namespace {

std::atomic<Driver*> instance = nullptr;
std::atomic<bool> forked = false;

std::deque<Device> visibleDevices(const machine::Settings& settings) {
  if (!driverKnows(*settings.driver, *settings.gpu)) {
    fail(CUDA_ERROR_NO_DEVICE, "driver {} does not know the {} GPU, which needs driver {}",
         settings.driver->branch, settings.gpu->id,
         machine::firstDriverWith(firstCudaFor(*settings.gpu)).branch);
  }
  std::deque<Device> devices;
  for (const DeviceShare& share : deviceShares()) devices.emplace_back(share.gpu);
  return devices;
}

bool isSwitchedOn(const char* variable) { return environmentVariable(variable) == "1"; }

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
  heap.arenas().limitUse(memoryBudget());
  heap.arenas().observeUse([](int ordinal, std::uint64_t bytes) {
    publishMemoryUse(ordinal, bytes);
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
  return sharedAttribute(ordinal, attribute).value_or(*value);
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
      followMpsServer(*created);
      return created;
    }();
    instance = driver;
  }
  requireInitialized();
}

Driver& state() { return *instance.load(std::memory_order_acquire); }

void requireInitialized() {
  require(instance != nullptr, CUDA_ERROR_NOT_INITIALIZED);
  if (const CUresult ending = mpsEnding(); ending != CUDA_SUCCESS) refuse(ending);
  if (device::HostFunctionThread::isCurrent()) {
    fail(CUDA_ERROR_NOT_PERMITTED, "a host function or stream callback may not call CUDA");
  }
}

}  // namespace nogpu::driver
