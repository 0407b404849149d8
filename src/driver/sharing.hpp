#pragma once

#include <cuda.h>

#include <memory>
#include <optional>
#include <vector>

#include "mps/offered_device.hpp"

// What this process has of the machine's GPUs: all of each, or what an MPS server gives it.
namespace nogpu::mps {
class Client;
}

namespace nogpu::driver {

struct Driver;
using DeviceShare = mps::OfferedDevice;

// By ordinal. The first call joins an MPS server if there is a daemon, and throws if that refuses.
const std::vector<DeviceShare>& deviceShares();
const DeviceShare& shareOf(CUdevice device);
// Null without MPS.
mps::Client* mpsClient();

// From now on the server can end this process's use of CUDA.
void followMpsServer(Driver& driver);
// The code that every call gives once it has; until then CUDA_SUCCESS.
CUresult mpsEnding();

// Empty where the GPU's own value holds.
std::optional<int> sharedAttribute(CUdevice device, CUdevice_attribute attribute);
// For a new context, which under MPS may ask for fewer SMs. Null for a whole GPU.
std::shared_ptr<abi::SchedulingPolicy> policyForContext(CUdevice device, std::optional<unsigned> smCount);

}  // namespace nogpu::driver
