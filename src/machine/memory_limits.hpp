#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The soft and hard limits on the device memory of cgroups. They are kept beside the ledger, and so hold for
// this user's processes.
namespace nogpu::machine {

struct MemoryLimit {
  std::string cgroup;
  std::uint64_t softBytes = 0;
  std::uint64_t hardBytes = 0;
  std::uint64_t usedBytes = 0;  // by the cgroup and those inside it

  std::uint64_t room() const { return usedBytes < hardBytes ? hardBytes - usedBytes : 0; }
  std::uint64_t excess() const { return usedBytes > softBytes ? usedBytes - softBytes : 0; }
};

// Stands for the GPU's capacity. As a hard limit beside a soft one of 0, it removes both.
inline constexpr std::uint64_t kNoMemoryLimit = UINT64_MAX;

// These take a cgroup as users write it. They throw Error 1 for a bad value, 304 for a cgroup that does not
// exist, and 801 under a driver that has no such limits.
void setMemoryLimit(int gpuIndex, std::string_view cgroup, std::uint64_t softBytes, std::uint64_t hardBytes);
// Its own, or else that of the nearest cgroup around it that has one.
std::optional<MemoryLimit> getMemoryLimit(int gpuIndex, std::string_view cgroup);

// Those of a plain path and of the cgroups around it, nearest first. It is quick where nobody has set one.
std::vector<MemoryLimit> limitsOver(int gpuIndex, const std::string& cgroup);

}  // namespace nogpu::machine
