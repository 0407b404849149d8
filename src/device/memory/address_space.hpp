#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "device/memory/range_allocator.hpp"

namespace nogpu::device {

// The unit in which GPUs map memory.
inline constexpr std::uint64_t kLargePageBytes = std::uint64_t{2} << 20;

// Under unified addressing a host pointer and a device address are the same number.
inline std::byte* toPointer(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline std::uint64_t toAddress(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

enum class Reach : std::uint8_t { OwnDevice, OwnDeviceAndPeers, HostAndAllDevices };

// Pages of a file, placed in the unified range.
struct Mapping {
  AddressRange range;
  int file = -1;
  std::uint64_t fileOffset = 0;
  Reach reach = Reach::OwnDevice;
  int device = 0;
  bool accessible = true;
};

// The unified range and each device's window on it (see abi/address_layout.hpp). Thread-safe.
// Failures throw Error 2.
class AddressSpace {
 public:
  explicit AddressSpace(int deviceCount);

  AddressRange range() const { return range_; }
  std::byte* window(int device);

  // `size` is a multiple of kLargePageBytes. An unmapped gap follows the range, so that overruns fault.
  AddressRange reserve(std::uint64_t size);
  void release(AddressRange range);

  void map(const Mapping& mapping);
  void unmap(std::uint64_t address);
  // Makes accesses fault, or work again, while the pages and their page tables stay.
  void setAccessible(std::uint64_t address, bool accessible);

  // Lets `device` reach the memory of `peer`. Several contexts may ask, so the calls are counted.
  void addPeer(int device, int peer);
  void removePeer(int device, int peer);
  bool hasPeers() const;

  // Null unless `device` may touch all the bytes.
  std::byte* translate(int device, std::uint64_t address, std::uint64_t size) const;

 private:
  bool reaches(int device, const Mapping& mapping) const;
  std::byte* placeIn(int device, const Mapping& mapping) const;
  std::vector<std::byte*> placesOf(const Mapping& mapping) const;

  const AddressRange range_;
  mutable std::shared_mutex mutex_;
  RangeAllocator unreserved_;
  std::vector<std::byte*> windows_;
  std::map<std::uint64_t, Mapping> mappings_;
  std::map<std::pair<int, int>, int> peerUses_;
};

}  // namespace nogpu::device
