#pragma once

#include <cuda.h>

#include <optional>
#include <span>
#include <vector>

#include "machine/sm_layout.hpp"

// What green contexts are made of, and how it is split.
namespace nogpu::driver {

// All that a device, a context or a descriptor has.
struct Resources {
  CUdevice device = 0;
  machine::SmSet sms;
  CUdevSmResource figures{};  // but for the count
  bool allowsLargeClusters = true;
  CUdevWorkqueueConfigResource queues{};
};

Resources resourcesOf(CUdevice device);
CUdevResource describe(const Resources& resources, CUdevResourceType type);
// For a descriptor. What the parts leave out is as on their device.
Resources combine(std::span<const CUdevResource> parts);

struct Split {
  std::vector<CUdevResource> groups;
  CUdevResource remainder{};
};

Split splitEvenly(const CUdevResource& input, unsigned mostGroups, unsigned flags, unsigned leastSms);
// A dry run may give groups with no SMs.
Split splitAsAsked(const CUdevResource& input, std::span<const CU_DEV_SM_RESOURCE_GROUP_PARAMS> groups,
                   bool isDryRun);

}  // namespace nogpu::driver
