#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <vector>

namespace nogpu::abi {

// A *place* is an SM as KernelContext::smId holds it: %smid in the low bits, and the locality registers
// above.
inline constexpr unsigned kSmIdMask = 0xffff;
inline constexpr unsigned kSupplementalShift = 16;
inline constexpr unsigned kDomainShift = 17;
using SmPlaces = std::vector<std::uint32_t>;

// Where and when the work of a part of a GPU runs. Work with no policy has the whole GPU, always. Any thread
// may call it, and no call blocks.
class SchedulingPolicy {
 public:
  using Clock = std::chrono::steady_clock;

  SchedulingPolicy(int promisedSms, int mostClusterBlocks)
      : smCount(promisedSms), largestCluster(mostClusterBlocks) {}
  virtual ~SchedulingPolicy() = default;
  SchedulingPolicy(const SchedulingPolicy&) = delete;
  SchedulingPolicy& operator=(const SchedulingPolicy&) = delete;

  // The SMs that it has now, borrowed ones included. The list never changes and is never freed.
  virtual const SmPlaces& places() const = 0;
  // While this is false its work may always run, and need not be timed.
  virtual bool isLimited() const = 0;
  // When a worker may next run its work: `now` or earlier for at once, and max() for not until a change.
  virtual Clock::time_point nextTurn(Clock::time_point now) const = 0;
  // For a turn that began at `start` and took so much of one core.
  virtual void charge(Clock::time_point start, Clock::duration cpuTime) = 0;
  // A job has become ready (1) or has ended (-1).
  virtual void countJobs(int change) = 0;
  virtual void noteFault(CUresult code) = 0;

  // It decides residency, and the weight of its work against other work on the same worker.
  const int smCount;
  const int largestCluster;
};

}  // namespace nogpu::abi
