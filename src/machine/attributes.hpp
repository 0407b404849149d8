#pragma once

#include <cuda.h>

#include <optional>
#include <string>

#include "machine/profiles.hpp"
#include "machine/topology.hpp"

namespace nogpu::machine {

// Limits that all the GPUs share.
inline constexpr int kWarpSize = 32;
inline constexpr int kMostThreadsPerBlock = 1024;
inline constexpr int kMostBlockDepth = 64;
inline constexpr int kMostGridWidth = 2147483647;
inline constexpr int kMostGridHeight = 65535;  // and depth
inline constexpr int kRegistersPerSm = 65536;  // and per block
inline constexpr int kPortableSharedBytes = 48 * 1024;
inline constexpr int kMostLocalBytes = 512 * 1024;
inline constexpr int kMostPitchBytes = 2147483647;
inline constexpr int kTextureAlignment = 512;
inline constexpr int kLeastStreamPriority = 0;
inline constexpr int kGreatestStreamPriority = -5;

// The attribute of the machine's GPU number `index`. Empty if `driver` does not know the attribute.
// With no `link`, the GPU has its usual one.
std::optional<int> deviceAttribute(const GpuProfile& gpu, const DriverProfile& driver, int index,
                                   CUdevice_attribute attribute, std::optional<Link> link = std::nullopt);

// As "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx". The same on every run.
std::string deviceUuid(const GpuProfile& gpu, int index);

// Whether two of these GPUs can map each other's memory.
bool supportsPeerAccess(const GpuProfile& gpu);

}  // namespace nogpu::machine
