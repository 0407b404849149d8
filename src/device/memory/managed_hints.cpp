#include "device/memory/managed_hints.hpp"

#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kPageBytes = 4096;

std::pair<std::uint64_t, std::uint64_t> wholePages(AddressRange range) {
  return {range.address / kPageBytes * kPageBytes, alignUp(range.end(), kPageBytes)};
}

}  // namespace

void ManagedHints::update(AddressRange range, const std::function<void(PageHints&)>& change) {
  const auto [begin, end] = wholePages(range);
  const std::scoped_lock lock(mutex_);
  runs_.try_emplace(0);
  for (const std::uint64_t cut : {begin, end}) runs_.try_emplace(cut, entryAtOrBefore(runs_, cut)->second);
  for (auto run = runs_.find(begin); run->first < end; ++run) change(run->second);
}

PageHints ManagedHints::common(AddressRange range) const {
  const auto [begin, end] = wholePages(range);
  const std::scoped_lock lock(mutex_);
  if (runs_.empty()) return {};
  auto run = entryAtOrBefore(runs_, begin);
  PageHints result = run->second;
  for (++run; run != runs_.end() && run->first < end; ++run) {
    const PageHints& hints = run->second;
    result.readMostly = result.readMostly && hints.readMostly;
    if (result.preferred != hints.preferred) result.preferred = {};
    if (result.lastPrefetch != hints.lastPrefetch) result.lastPrefetch = {};
    std::erase_if(result.accessedBy, [&](int device) { return !hints.accessedBy.contains(device); });
  }
  return result;
}

}  // namespace nogpu::device
