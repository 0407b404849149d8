#include "device/async/mbarrier.hpp"

#include "abi/mbarrier.hpp"
#include "support/error.hpp"

namespace nogpu::device {

std::uint64_t changedMbarrier(std::uint64_t word, MbarrierChange change) {
  using namespace abi::mbarrier;
  constexpr CUresult kCode = CUDA_ERROR_LAUNCH_FAILED;
  constexpr auto kMost = static_cast<std::int64_t>(kMostCount);
  if ((word & kValid) == 0) fail(kCode, "the mbarrier is not initialised, or has been invalidated");
  const auto pending = static_cast<std::int64_t>(word & kMostCount);
  const auto expected = static_cast<std::int64_t>((word >> kExpectedShift) & kMostCount);
  const std::int64_t bytes = (static_cast<std::int64_t>(word) >> kBytesShift) + change.bytes;
  if (change.arrivals > pending)
    fail(kCode, "{} arrivals at an mbarrier whose phase awaits only {}", change.arrivals, pending);
  if (pending - change.arrivals > kMost) fail(kCode, "the mbarrier's pending count would pass {}", kMost);
  if (change.drops > expected)
    fail(kCode, "{} threads drop out of an mbarrier that expects only {}", change.drops, expected);
  if (bytes > kMost || bytes < -kMost)
    fail(kCode, "the mbarrier's transaction count would be {}, outside -{} to {}", bytes, kMost, kMost);
  word += (change.bytes << kBytesShift) - (change.drops << kExpectedShift) - change.arrivals;
  return (word & kOutstanding) != 0 ? word : (word ^ kPhase) | (expected - change.drops);
}

}  // namespace nogpu::device
