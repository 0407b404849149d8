// Memory and processes, from the ledger.
#include <algorithm>

#include "machine/ledger.hpp"
#include "nvml/entry.hpp"

using namespace nogpu;
using namespace nogpu::nvml;
using machine::GpuStatus;

namespace {

template <typename Memory>
void reportMemory(const GpuStatus& gpu, Memory& memory) {
  memory.total = gpu.profile().memoryBytes;
  memory.used = gpu.usedBytes();
  memory.free = memory.total - memory.used;
}

template <typename Info>
nvmlReturn_t listProcesses(nvmlDevice_t device, unsigned* count, Info* infos) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    const auto processes = machine::processesOn(gpu.profile(), gpu.index());
    const unsigned room = std::exchange(deref(count), processes.size());
    require(room >= processes.size(), NVML_ERROR_INSUFFICIENT_SIZE);
    require(infos != nullptr || processes.empty());
    std::ranges::transform(processes, infos, [](const machine::ProcessUse& process) {
      Info info{static_cast<unsigned>(process.pid), process.bytes};
      if constexpr (requires { info.gpuInstanceId; }) {
        constexpr unsigned kNoInstance = 0xFFFFFFFF;
        info.gpuInstanceId = info.computeInstanceId = kNoInstance;
      }
      return info;
    });
  });
}

}  // namespace

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return gpuEntry(device, [&](const GpuStatus& gpu) { reportMemory(gpu, deref(memory)); });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    reportMemory(gpu, versioned(memory, nvmlMemory_v2));
    memory->reserved = 0;
  });
}

// No process draws on a GPU or shares one through MPS.
#define PROCESS_LISTS(suffix, Info)                                                                  \
  nvmlReturn_t nvmlDeviceGetComputeRunningProcesses##suffix(nvmlDevice_t device, unsigned* count,    \
                                                            std::add_pointer_t<Info> infos) {        \
    return listProcesses(device, count, infos);                                                      \
  }                                                                                                  \
  nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses##suffix(nvmlDevice_t device, unsigned* count,   \
                                                             std::add_pointer_t<Info>) {             \
    return answer(device, count, 0);                                                                 \
  }                                                                                                  \
  nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses##suffix(nvmlDevice_t device, unsigned* count, \
                                                               std::add_pointer_t<Info>) {           \
    return answer(device, count, 0);                                                                 \
  }

PROCESS_LISTS(, nvmlProcessInfo_v1_t)
PROCESS_LISTS(_v2, nvmlProcessInfo_v2_t)
PROCESS_LISTS(_v3, nvmlProcessInfo_t)
