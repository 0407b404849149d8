#include "device/memory/range_allocator.hpp"

namespace nogpu::device {

std::optional<std::uint64_t> RangeAllocator::take(std::uint64_t size) {
  const auto best = bySize_.lower_bound({size, 0});
  if (best == bySize_.end()) return std::nullopt;
  const AddressRange range{best->second, best->first};
  remove(range);
  if (range.size > size) insert({range.address + size, range.size - size});
  return range.address;
}

AddressRange RangeAllocator::give(AddressRange range) {
  if (const auto next = sizeByAddress_.find(range.end()); next != sizeByAddress_.end()) {
    range.size += next->second;
    remove({next->first, next->second});
  }
  const auto previous = entryAtOrBefore(sizeByAddress_, range.address);
  if (previous != sizeByAddress_.end() && previous->first + previous->second == range.address) {
    range = {previous->first, previous->second + range.size};
    remove({previous->first, previous->second});
  }
  insert(range);
  return range;
}

void RangeAllocator::remove(AddressRange range) {
  sizeByAddress_.erase(range.address);
  bySize_.erase({range.size, range.address});
}

void RangeAllocator::insert(AddressRange range) {
  sizeByAddress_.emplace(range.address, range.size);
  bySize_.emplace(range.size, range.address);
}

}  // namespace nogpu::device
