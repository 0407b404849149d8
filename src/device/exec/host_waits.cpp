#include "device/exec/host_waits.hpp"

#include <atomic>
#include <filesystem>

#include "device/exec/launch.hpp"
#include "support/files.hpp"

namespace nogpu::device {
namespace {

std::atomic<int> waitingThreads = 0;

}  // namespace

HostWaitScope::HostWaitScope() { ++waitingThreads; }
HostWaitScope::~HostWaitScope() { --waitingThreads; }

bool everyHostThreadWaits() {
  std::error_code error;
  int hostThreads = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    if (!readFile(thread.path() / "comm").value_or("").starts_with("nogpu-")) ++hostThreads;
  }
  return !error && waitingThreads > 0 && waitingThreads >= hostThreads;
}

}  // namespace nogpu::device
