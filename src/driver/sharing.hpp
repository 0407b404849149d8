#pragma once

#include <cuda.h>

#include <memory>
#include <vector>

#include "abi/scheduling_policy.hpp"
#include "machine/sm_layout.hpp"

namespace nogpu::driver {

// What this process has of a device.
struct DeviceShare {
  machine::SmSet sms;
  std::vector<machine::LocalityDomain> domains;
  std::shared_ptr<abi::SchedulingPolicy> policy;  // null without MPS
};

const DeviceShare& shareOf(CUdevice device);

}  // namespace nogpu::driver
