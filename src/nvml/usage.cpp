// Memory and processes, from the ledger.
#include <algorithm>

#include "machine/cgroups.hpp"
#include "machine/ledger.hpp"
#include "machine/memory_limits.hpp"
#include "nvml/entry.hpp"
#include "support/error.hpp"
#include "support/log.hpp"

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
nvmlReturn_t listProcesses(nvmlDevice_t device, unsigned* count, Info* infos, bool underMps) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    auto processes = machine::processesOn(gpu.profile(), gpu.index());
    std::erase_if(processes,
                  [&](const machine::ProcessUse& process) { return underMps && !process.isMpsClient; });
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

template <typename Limits, typename Body>
nvmlReturn_t limitsEntry(nvmlDevice_t device, Limits* limits, const Body& body) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    try {
      body(gpu.index(), std::string_view(&deref(deref(limits).nameSpace)));
    } catch (const Error& error) {
      logLineOnce(error.what());
      require(error.code() != CUDA_ERROR_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
      require(error.code() != CUDA_ERROR_OPERATING_SYSTEM, NVML_ERROR_OPERATING_SYSTEM);
      throw Refusal{NVML_ERROR_INVALID_ARGUMENT};
    }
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
    for (const machine::MemoryLimit& limit : machine::limitsOver(gpu.index(), machine::ownCgroup())) {
      memory->total = std::min<std::uint64_t>(memory->total, limit.hardBytes);
      memory->free = std::min<std::uint64_t>(memory->free, limit.room());
      memory->used = memory->total - memory->free;
    }
  });
}

nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, nvmlSetMemoryLimits_v1_t* limits) {
  return limitsEntry(device, limits, [&](int gpu, std::string_view cgroup) {
    machine::setMemoryLimit(gpu, cgroup, limits->softLimit, limits->hardLimit);
  });
}

nvmlReturn_t nvmlDeviceGetMemoryLimits_v1(nvmlDevice_t device, nvmlGetMemoryLimits_v1_t* limits) {
  return limitsEntry(device, limits, [&](int gpu, std::string_view cgroup) {
    const auto limit = machine::getMemoryLimit(gpu, cgroup);
    require(limit.has_value(), NVML_ERROR_NOT_FOUND);
    *limits = {limits->nameSpace, limit->softBytes, limit->hardBytes, limit->usedBytes};
  });
}

// No process draws on a GPU.
#define PROCESS_LISTS(suffix, Info)                                                                  \
  nvmlReturn_t nvmlDeviceGetComputeRunningProcesses##suffix(nvmlDevice_t device, unsigned* count,    \
                                                            std::add_pointer_t<Info> infos) {        \
    return listProcesses(device, count, infos, false);                                               \
  }                                                                                                  \
  nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses##suffix(nvmlDevice_t device, unsigned* count,   \
                                                             std::add_pointer_t<Info>) {             \
    return answer(device, count, 0);                                                                 \
  }                                                                                                  \
  nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses##suffix(nvmlDevice_t device, unsigned* count, \
                                                               std::add_pointer_t<Info> infos) {     \
    return listProcesses(device, count, infos, true);                                                \
  }

PROCESS_LISTS(, nvmlProcessInfo_v1_t)
PROCESS_LISTS(_v2, nvmlProcessInfo_v2_t)
PROCESS_LISTS(_v3, nvmlProcessInfo_t)
