#pragma once

#include "driver/launch.hpp"

namespace nogpu::driver {

// The cluster that the launch or else the kernel asks for, if either does. Throws Error if the GPU, the
// kernel or the grid cannot have it.
std::optional<Dim3> chooseCluster(Kernel& kernel, const FunctionSettings& settings,
                                  const LaunchRequest& request);

// The size that the kernel has been compiled or set to require.
std::optional<Dim3> requiredCluster(Kernel& kernel, const FunctionSettings& settings);
// The most blocks that one of its clusters may have.
unsigned mostClusterBlocks(Kernel& kernel, const FunctionSettings& settings, const LaunchRequest& request);

}  // namespace nogpu::driver
