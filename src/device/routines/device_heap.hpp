#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace nogpu::device {

// Best-fit allocation within one range. The records are kept on the host, out of a faulty kernel's reach.
class DeviceHeap {
 public:
  DeviceHeap(std::uint64_t base, std::uint64_t size);

  std::uint64_t base() const { return base_; }
  // 0 if there is no room. `alignment` is a power of two.
  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment);
  // False unless the address is that of a live allocation.
  bool release(std::uint64_t address);

 private:
  using Gaps = std::map<std::uint64_t, std::uint64_t>;
  void addGap(std::uint64_t address, std::uint64_t size);
  void removeGap(Gaps::iterator gap);

  std::uint64_t base_;
  std::uint64_t size_;
  Gaps gaps_;                                                     // sizes, by address
  std::set<std::pair<std::uint64_t, std::uint64_t>> gapsBySize_;  // size and address
  std::unordered_map<std::uint64_t, std::uint64_t> live_;         // sizes, by address
};

}  // namespace nogpu::device
