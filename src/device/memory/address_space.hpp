#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "device/memory/access.hpp"
#include "device/memory/range_allocator.hpp"

namespace nogpu::device {

// The unit in which GPUs map memory.
inline constexpr std::uint64_t kLargePageBytes = std::uint64_t{2} << 20;

// Under unified addressing a host pointer and a device address are the same number.
inline std::byte* toPointer(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline std::uint64_t toAddress(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

enum class Reach : std::uint8_t { OwnDevice, OwnDeviceAndPeers, HostAndAllDevices, Listed };

class MulticastObject;

// Pages of a file, placed in the unified range.
struct Mapping {
  AddressRange range;
  int file = -1;
  std::uint64_t fileOffset = 0;
  Reach reach = Reach::OwnDevice;
  int device = 0;
  bool accessible = true;
  AccessList listed;  // for Reach::Listed
  // Such a mapping is never accessible, and `fileOffset` is its offset in the object.
  std::shared_ptr<MulticastObject> multicast;
};

// The unified range and each device's window on it (see abi/address_layout.hpp). Thread-safe.
// Failures throw Error 2.
class AddressSpace {
 public:
  explicit AddressSpace(int deviceCount);

  AddressRange range() const { return range_; }
  std::byte* window(int device);
  // Where `who`, a device or kHost, would reach `address`.
  std::byte* place(int who, std::uint64_t address) {
    return who == kHost ? toPointer(address) : window(who) + (address - range_.address);
  }

  // The reverse of place(). Other pointers give their own value.
  std::uint64_t addressOf(const std::byte* place) const;

  // `size` is a multiple of kLargePageBytes. An unmapped gap follows the range, so that overruns fault.
  AddressRange reserve(std::uint64_t size);
  void release(AddressRange range);

  void map(const Mapping& mapping);
  void unmap(std::uint64_t address);
  std::optional<Mapping> mappingAt(std::uint64_t address) const;
  // Makes accesses fault, or work again, while the pages and their page tables stay.
  void setAccessible(std::uint64_t address, bool accessible);

  void setAccess(std::uint64_t address, const AccessList& access);

  // Lets `device` reach the memory of `peer`. Several contexts may ask, so the calls are counted.
  void addPeer(int device, int peer);
  void removePeer(int device, int peer);
  bool hasPeers() const;
  // By peer access, or by a grant of the virtual memory API or of a pool.
  bool reachesOtherDevice(int device) const;
  std::vector<int> peersOf(int device) const;

  // Null unless `who`, a device or kHost, may touch all the bytes. They may span adjacent mappings.
  std::byte* translate(int who, std::uint64_t address, std::uint64_t size, bool writes = false) const;

 private:
  bool reaches(int who, const Mapping& mapping) const;
  std::byte* placeIn(int who, const Mapping& mapping) const;
  // The host, and the devices that have a window, if they reach the mapping.
  std::vector<int> usersOf(const Mapping& mapping) const;
  void attach(int who, const Mapping& mapping) const;
  void detach(int who, const Mapping& mapping) const;

  const AddressRange range_;
  mutable std::shared_mutex mutex_;
  RangeAllocator unreserved_;
  std::vector<std::byte*> windows_;
  std::map<std::uint64_t, Mapping> mappings_;
  std::map<std::pair<int, int>, int> peerUses_;
};

}  // namespace nogpu::device
