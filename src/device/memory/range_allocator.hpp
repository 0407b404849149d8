#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace nogpu::device {

struct AddressRange {
  std::uint64_t address = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return address + size; }
  bool holds(std::uint64_t first, std::uint64_t bytes) const {
    return first >= address && first - address < size && bytes <= size - (first - address);
  }
  bool operator==(const AddressRange&) const = default;
};

// The entry of a map keyed by start address that begins at or before `address`, or the map's end.
template <typename Map>
auto entryAtOrBefore(Map& map, std::uint64_t address) {
  auto after = map.upper_bound(address);
  return after == map.begin() ? map.end() : --after;
}

// Free address ranges, handed out by best fit. Not thread-safe.
class RangeAllocator {
 public:
  std::optional<std::uint64_t> take(std::uint64_t size);
  // Returns the free range that `range` has become part of.
  AddressRange give(AddressRange range);
  // Withdraws a range that give() has just returned.
  void remove(AddressRange range);

  // Whether `range` is exactly one free range.
  bool isFree(AddressRange range) const { return bySize_.contains({range.size, range.address}); }

 private:
  void insert(AddressRange range);

  std::map<std::uint64_t, std::uint64_t> sizeByAddress_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> bySize_;
};

}  // namespace nogpu::device
