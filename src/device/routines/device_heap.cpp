#include "device/routines/device_heap.hpp"

#include <algorithm>
#include <iterator>

#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kLeastAlignment = 16;

}  // namespace

DeviceHeap::DeviceHeap(std::uint64_t base, std::uint64_t size) : base_(base), size_(size) {
  addGap(base, size);
}

void DeviceHeap::addGap(std::uint64_t address, std::uint64_t size) {
  if (size == 0) return;
  gaps_.emplace(address, size);
  gapsBySize_.emplace(size, address);
}

void DeviceHeap::removeGap(Gaps::iterator gap) {
  gapsBySize_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

std::uint64_t DeviceHeap::allocate(std::uint64_t size, std::uint64_t alignment) {
  if (size > size_ || alignment > size_) return 0;
  size = alignUp(std::max<std::uint64_t>(size, 1), kLeastAlignment);
  for (auto gap = gapsBySize_.lower_bound({size, 0}); gap != gapsBySize_.end(); ++gap) {
    const auto [room, start] = *gap;
    const std::uint64_t address = alignUp(start, std::max(alignment, kLeastAlignment));
    if (address + size > start + room) continue;
    removeGap(gaps_.find(start));
    addGap(start, address - start);
    addGap(address + size, start + room - address - size);
    live_.emplace(address, size);
    return address;
  }
  return 0;
}

bool DeviceHeap::release(std::uint64_t address) {
  const auto allocation = live_.find(address);
  if (allocation == live_.end()) return false;
  std::uint64_t end = address + allocation->second;
  live_.erase(allocation);
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end += after->second;
    removeGap(after);
  }
  if (const auto next = gaps_.lower_bound(address); next != gaps_.begin()) {
    const auto before = std::prev(next);
    if (before->first + before->second == address) {
      address = before->first;
      removeGap(before);
    }
  }
  addGap(address, end - address);
  return true;
}

}  // namespace nogpu::device
