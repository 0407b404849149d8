#include "driver/memory_budget.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "driver/sharing.hpp"
#include "machine/cgroups.hpp"
#include "machine/ledger.hpp"
#include "machine/memory_limits.hpp"
#include "machine/settings.hpp"
#include "mps/client.hpp"

namespace nogpu::driver {
namespace {

using machine::MemoryLimit;

constexpr std::uint64_t kMiB = 1 << 20;

// Until an allocation has met a limit, no soft one can have been passed, and the file need not be read again.
std::atomic<bool> hasMetLimits = false;

std::vector<MemoryLimit> ownLimits(CUdevice device) {
  return machine::limitsOver(deviceShares()[device].gpu, machine::ownCgroup());
}

// Two devices can be parts of one GPU.
void writeLedger(CUdevice device, std::uint64_t bytes) {
  static auto* const used = new std::vector<std::uint64_t>(deviceShares().size());
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  (*used)[device] = mpsEnding() == CUDA_SUCCESS ? bytes : 0;
  const int gpu = deviceShares()[device].gpu;
  std::uint64_t onGpu = 0;
  for (std::size_t each = 0; each < used->size(); ++each)
    onGpu += deviceShares()[each].gpu == gpu ? (*used)[each] : 0;
  machine::recordMemory(gpu, onGpu);
}

std::uint64_t room(CUdevice device, std::uint64_t usedBytes) {
  std::uint64_t allowance = deviceShares()[device].memoryLimit;
  if (mpsClient() != nullptr)
    allowance = std::min(allowance, mpsClient()->memoryAllowance(device, usedBytes));
  std::uint64_t left = allowance - std::min(allowance, usedBytes);
  for (const MemoryLimit& limit : ownLimits(device)) left = std::min(left, limit.room());
  return left;
}

void requireRoom(std::uint64_t moreBytes, std::uint64_t left, std::string_view limiter) {
  if (moreBytes <= left) return;
  fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} MiB were asked for, and {} leaves {} MiB",
       moreBytes / kMiB, limiter, left / kMiB);
}

void admit(CUdevice device, std::uint64_t usedBytes, std::uint64_t moreBytes) {
  const DeviceShare& share = deviceShares()[device];
  requireRoom(moreBytes, share.memoryLimit - std::min(share.memoryLimit, usedBytes),
              share.domain ? "the limit of this locality domain" : "the MPS pinned memory limit");
  const std::vector<MemoryLimit> limits = ownLimits(device);
  if (!limits.empty()) hasMetLimits = true;
  if (mpsClient() != nullptr) {
    const bool isWithinSoftLimit = !limits.empty() && limits[0].usedBytes + moreBytes <= limits[0].softBytes;
    const std::uint64_t allowance =
        mpsClient()->reserveMemory(device, usedBytes + moreBytes, isWithinSoftLimit);
    requireRoom(moreBytes, allowance - std::min(allowance, usedBytes), "the use by other MPS clients");
  }
  if (limits.empty()) return;
  try {
    const machine::LedgerLock lock;
    for (const MemoryLimit& limit : ownLimits(device))
      requireRoom(moreBytes, limit.room(), "the hard limit of cgroup " + limit.cgroup);
    writeLedger(device, usedBytes + moreBytes);
  } catch (const Error&) {
    publishMemoryUse(device, usedBytes);  // gives back what the server reserved
    throw;
  }
}

}  // namespace

device::Arenas::Budget memoryBudget() { return {room, admit}; }

void publishMemoryUse(CUdevice device, std::uint64_t bytes) {
  writeLedger(device, bytes);
  if (mpsClient() == nullptr) return;
  const std::vector<MemoryLimit> limits = hasMetLimits ? ownLimits(device) : std::vector<MemoryLimit>();
  mpsClient()->noteMemory(device, bytes, !limits.empty() && limits[0].excess() > 0);
}

void forfeitMemory() {
  for (CUdevice device = 0; device < std::ssize(deviceShares()); ++device) writeLedger(device, 0);
}

std::uint64_t totalMemory(CUdevice device) {
  const machine::GpuProfile& gpu = *machine::settings().gpu;
  std::uint64_t total = gpu.memoryBytes / (shareOf(device).domain ? machine::localityDomains(gpu).size() : 1);
  for (const MemoryLimit& limit : ownLimits(device)) total = std::min(total, limit.hardBytes);
  return total;
}

}  // namespace nogpu::driver
