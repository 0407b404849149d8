#include "cli/smi/memory_limits.hpp"

#include <charconv>

#include "machine/cgroups.hpp"
#include "machine/memory_limits.hpp"
#include "support/error.hpp"

namespace nogpu::cli {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

std::uint64_t bytesIn(const std::string& text) {
  if (text == "max") return machine::kNoMemoryLimit;
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || *end != '\0')
    fail(CUDA_ERROR_INVALID_VALUE, "a memory limit is a whole number of MiB or 'max', not '{}'", text);
  return count * kMiB;
}

}  // namespace

void setOrPrintLimits(const LimitsRequest& request, int gpuIndex) {
  auto limit = machine::getMemoryLimit(gpuIndex, request.cgroup);
  if (!request.sets) {
    if (!limit)
      fail(CUDA_ERROR_NOT_FOUND, "cgroup {} has no memory limits on GPU {}", request.cgroup, gpuIndex);
    fmt::print("namespace: {}\nsoft limit: {} MiB\nhard limit: {} MiB\ncurrent used: {} MiB\n",
               request.cgroup, limit->softBytes / kMiB, limit->hardBytes / kMiB, limit->usedBytes / kMiB);
    return;
  }
  if (!request.soft && !request.hard)
    fail(CUDA_ERROR_INVALID_VALUE, "--set needs --soft-limit or --hard-limit");
  // The limit that is not named stays as it is.
  if (!limit || limit->cgroup != machine::plainCgroup(request.cgroup))
    limit = {.hardBytes = machine::kNoMemoryLimit};
  machine::setMemoryLimit(gpuIndex, request.cgroup, request.soft ? bytesIn(*request.soft) : limit->softBytes,
                          request.hard ? bytesIn(*request.hard) : limit->hardBytes);
}

}  // namespace nogpu::cli
