// How the GPUs reach each other and the host. Each has its own host bridge, on the machine's one NUMA node.
#include <sched.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "nvml/entry.hpp"

using namespace nogpu;
using namespace nogpu::nvml;
using machine::GpuStatus;

namespace {

// Every core that the process may use runs its kernels, so all of them are near every GPU.
void reportCores(unsigned wordCount, unsigned long* words) {
  constexpr int kWordBits = sizeof(unsigned long) * CHAR_BIT;
  require(wordCount > 0 && words != nullptr);
  cpu_set_t cores;
  require(sched_getaffinity(0, sizeof cores, &cores) == 0, NVML_ERROR_UNKNOWN);
  std::fill_n(words, wordCount, 0);
  for (unsigned core = 0; core < CPU_SETSIZE && core / kWordBits < wordCount; ++core) {
    if (CPU_ISSET(core, &cores)) words[core / kWordBits] |= 1UL << (core % kWordBits);
  }
}

nvmlGpuTopologyLevel_t levelBetween(const GpuStatus& first, const GpuStatus& second) {
  return first.index() == second.index() ? NVML_TOPOLOGY_INTERNAL : NVML_TOPOLOGY_NODE;
}

int linksPerPeer() {
  const machine::Settings& chosen = machine::settings();
  return machine::linksBetweenPair(*chosen.gpu, chosen.gpuCount, chosen.link);
}

bool isSwitched() { return machine::settings().link == machine::Link::Nvswitch; }

// Direct links are dealt to the peers in order, and those left over lead nowhere.
bool isWired(unsigned link) {
  return std::cmp_less(link, linksPerPeer() * (isSwitched() ? 1 : machine::settings().gpuCount - 1));
}

void requireWired(const GpuStatus& gpu, unsigned link) {
  require(gpu.profile().nvlinkCount > 0, NVML_ERROR_NOT_SUPPORTED);
  require(std::cmp_less(link, gpu.profile().nvlinkCount));
  require(isWired(link), NVML_ERROR_NOT_SUPPORTED);
}

// A count of 0 asks only how many there are.
template <typename Predicate>
void listGpus(unsigned* count, nvmlDevice_t* devices, const Predicate& matches) {
  std::vector<nvmlDevice_t> found;
  for (int index = 0; index < machine::settings().gpuCount; ++index) {
    if (matches(GpuStatus(index))) found.push_back(handleOf(GpuStatus(index)));
  }
  const unsigned room = std::exchange(deref(count), found.size());
  if (room == 0) return;
  require(devices != nullptr && room >= found.size());
  std::ranges::copy(found, devices);
}

}  // namespace

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t first, nvmlDevice_t second,
                                                 nvmlGpuTopologyLevel_t* level) {
  return entry([&] { deref(level) = levelBetween(gpuOf(first), gpuOf(second)); });
}

nvmlReturn_t nvmlDeviceGetTopologyNearestGpus(nvmlDevice_t device, nvmlGpuTopologyLevel_t level,
                                              unsigned* count, nvmlDevice_t* devices) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    listGpus(count, devices, [&](const GpuStatus& other) {
      return other.index() != gpu.index() && levelBetween(gpu, other) <= level;
    });
  });
}

nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned /*core*/, unsigned* count, nvmlDevice_t* devices) {
  return entry([&] { listGpus(count, devices, [](const GpuStatus&) { return true; }); });
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* active) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    require(gpu.profile().nvlinkCount > 0, NVML_ERROR_NOT_SUPPORTED);
    require(std::cmp_less(link, gpu.profile().nvlinkCount));
    deref(active) = isWired(link) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* type) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    requireWired(gpu, link);
    deref(type) = isSwitched() ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* address) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    requireWired(gpu, link);
    require(!isSwitched(), NVML_ERROR_NOT_SUPPORTED);
    const int peer = static_cast<int>(link) / linksPerPeer();
    const nvmlReturn_t result =
        nvmlDeviceGetPciInfo_v3(handleOf(GpuStatus(peer < gpu.index() ? peer : peer + 1)), address);
    require(result == NVML_SUCCESS, result);
  });
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t first, nvmlDevice_t second, nvmlGpuP2PCapsIndex_t capability,
                                    nvmlGpuP2PStatus_t* status) {
  return gpuEntry(first, [&](const GpuStatus&) {
    gpuOf(second);
    require(capability < NVML_P2P_CAPS_INDEX_UNKNOWN);
    using enum machine::LinkFeature;
    const machine::LinkFeature direct = capability == NVML_P2P_CAPS_INDEX_NVLINK ? Unicast : PeerAccess;
    const bool able =
        machine::settings().has(capability == NVML_P2P_CAPS_INDEX_ATOMICS ? PeerAtomics : direct);
    deref(status) = able ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
  });
}

nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t device, unsigned wordCount,
                                                 unsigned long* cores, nvmlAffinityScope_t scope) {
  return gpuEntry(device, [&](const GpuStatus&) {
    require(scope <= NVML_AFFINITY_SCOPE_SOCKET);
    reportCores(wordCount, cores);
  });
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned wordCount, unsigned long* cores) {
  return nvmlDeviceGetCpuAffinityWithinScope(device, wordCount, cores, NVML_AFFINITY_SCOPE_NODE);
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned wordCount, unsigned long* nodes,
                                         nvmlAffinityScope_t scope) {
  return gpuEntry(device, [&](const GpuStatus&) {
    require(wordCount > 0 && nodes != nullptr && scope <= NVML_AFFINITY_SCOPE_SOCKET);
    std::fill_n(nodes, wordCount, 0);
    nodes[0] = 1;
  });
}
