#include "device/async/watched_copy.hpp"

#include <algorithm>

#include "abi/block_watch.hpp"
#include "abi/event_sink.hpp"

namespace nogpu::device {
namespace {

constexpr std::size_t kSwizzledBytes = 8;
constexpr std::uint16_t kAllBytes = 0xFFFF;
constexpr std::size_t kMaskedBytes = 16;

std::vector<std::span<const std::byte>> runsOf(const CopyRegion& region, std::uint16_t byteMask) {
  std::vector<std::span<const std::byte>> runs;
  const auto add = [&](const std::byte* place, std::size_t bytes) {
    if (runs.empty() || runs.back().data() + runs.back().size() != place) runs.emplace_back(place, 0);
    runs.back() = {runs.back().data(), runs.back().size() + bytes};
  };
  for (const auto [place, bytes] : region.runs) {
    std::size_t step = region.swizzle.mask != 0 ? kSwizzledBytes : bytes;
    if (byteMask != kAllBytes) step = 1;
    for (std::size_t done = 0; place != nullptr && done < bytes; done += step) {
      if (((byteMask >> (done % kMaskedBytes)) & 1) != 0)
        add(region.swizzle.apply(place + done), std::min(step, bytes - done));
    }
  }
  return runs;
}

}  // namespace

void watchCopy(const Transfer& transfer, bool isBulk, const std::uint64_t* mbarrier) {
  if (abi::eventSink == nullptr) return;
  abi::eventSink->callingBlock()->issueCopy(
      {runsOf(transfer.from, kAllBytes), runsOf(transfer.to, transfer.byteMask),
       transfer.isStrong || transfer.reduction != abi::CopyReduction::None, isBulk, mbarrier});
}

}  // namespace nogpu::device
