#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "abi/scheduling_policy.hpp"
#include "machine/sm_layout.hpp"

namespace nogpu::mps {

// A CUDA device, as a server offers it.
struct OfferedDevice {
  int gpu = 0;                // in the machine
  std::optional<int> domain;  // if the device is one locality domain of that GPU
  machine::SmSet sms;
  std::vector<machine::LocalityDomain> domains;
  std::uint64_t memoryLimit = 0;
  std::shared_ptr<abi::SchedulingPolicy> policy;  // null without MPS
};

}  // namespace nogpu::mps
