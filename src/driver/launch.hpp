#pragma once

#include <optional>
#include <span>
#include <vector>

#include "driver/module.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// A launch as the program asked for it.
struct LaunchRequest {
  Dim3 grid;
  Dim3 block;
  std::uint32_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
  bool cooperative = false;
  std::optional<Dim3> cluster;
  std::optional<Dim3> preferredCluster;  // checked, but never used: CUDA promises only to try
  CUlaunchAttributePortableClusterMode clusterMode = CU_LAUNCH_PORTABLE_CLUSTER_MODE_DEFAULT;
  std::optional<int> priority;
  CUsharedMemoryMode sharedMemoryMode = CU_SHARED_MEMORY_MODE_DEFAULT;
  bool overlaps = false;                             // programmatic stream serialization
  std::vector<std::shared_ptr<Event>> signalEvents;  // recorded when it signals its dependents
  std::vector<std::shared_ptr<Event>> events;        // recorded when it ends
  std::shared_ptr<abi::SchedulingPolicy> policy;     // null for the whole GPU

  int smCount() const { return policy ? policy->smCount : state().gpu.smCount; }
};

// Whether a dependent launch can start before the kernel that it depends on has ended.
inline bool kernelsCanOverlap() { return state().gpu.sm >= 90; }

// The parameter block, from an array of pointers to the arguments or from a buffer named in `extra`.
std::vector<std::byte> packParameters(const ptx::KernelInfo& kernel, void** arguments, void** extra);
std::vector<std::byte> copyParameters(const ptx::KernelInfo& kernel, std::span<const std::byte> buffer);

void applyAttribute(LaunchRequest& request, const CUlaunchAttribute& attribute, const Context& context);

// Checks the request against the GPU's limits.
device::Launch checkLaunch(Context& context, const std::shared_ptr<Function>& function,
                           LaunchRequest request);

// Checks the request, compiles the kernel if need be, and queues it.
void launch(const Queue& queue, const std::shared_ptr<Function>& function, LaunchRequest request);

}  // namespace nogpu::driver
