#pragma once

#include <optional>
#include <string>

namespace nogpu::cli {

// `nvidia-smi memory-limits`. Its sizes are in MiB, or "max".
struct LimitsRequest {
  bool sets = false;
  std::string cgroup;
  std::optional<std::string> soft;
  std::optional<std::string> hard;
};

// Throws Error 500 if there are none to print, and those of machine/memory_limits.hpp.
void setOrPrintLimits(const LimitsRequest& request, int gpuIndex);

}  // namespace nogpu::cli
