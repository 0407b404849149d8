#include "device/memory/address_space.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <mutex>

#include "abi/address_layout.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr int kReservationFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr std::uint64_t kGapBytes = kLargePageBytes;

std::uint64_t reserveAddresses(std::uint64_t size) {
  const void* start = mmap(nullptr, size + kLargePageBytes, PROT_NONE, kReservationFlags, -1, 0);
  if (start == MAP_FAILED) {
    fail(CUDA_ERROR_OUT_OF_MEMORY,
         "cannot reserve {} GiB of addresses for device memory ({}); it uses no RAM, but `ulimit -v` must "
         "allow it",
         size >> 30, std::strerror(errno));
  }
  return alignUp(toAddress(start), kLargePageBytes);
}

int protection(const Mapping& mapping) { return mapping.accessible ? PROT_READ | PROT_WRITE : PROT_NONE; }

void attach(std::byte* place, const Mapping& mapping) {
  if (mmap(place, mapping.range.size, protection(mapping), MAP_SHARED | MAP_FIXED, mapping.file,
           static_cast<off_t>(mapping.fileOffset)) == MAP_FAILED) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot map device memory ({}); vm.max_map_count may be too low",
         std::strerror(errno));
  }
  // A core dump would commit every page that was never touched.
  madvise(place, mapping.range.size, MADV_DONTDUMP);
}

// Not munmap: another mmap in the process could then take the addresses.
void detach(std::byte* place, const Mapping& mapping) {
  if (mmap(place, mapping.range.size, PROT_NONE, kReservationFlags | MAP_FIXED, -1, 0) == MAP_FAILED) {
    mprotect(place, mapping.range.size, PROT_NONE);
  }
}

}  // namespace

AddressSpace::AddressSpace(int deviceCount)
    : range_{reserveAddresses(abi::kUnifiedRangeBytes), abi::kUnifiedRangeBytes}, windows_(deviceCount) {
  unreserved_.give({range_.address + abi::kUnifiedRangeMargin, range_.size - (2 * abi::kUnifiedRangeMargin)});
}

std::byte* AddressSpace::window(int device) {
  const std::scoped_lock lock(mutex_);
  if (windows_[device] == nullptr) {
    windows_[device] =
        toPointer(reserveAddresses(range_.size + (2 * abi::kWindowGuardBytes)) + abi::kWindowGuardBytes);
    for (const auto& [address, mapping] : mappings_) {
      if (reaches(device, mapping)) attach(placeIn(device, mapping), mapping);
    }
  }
  return windows_[device];
}

AddressRange AddressSpace::reserve(std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto address = unreserved_.take(size + kGapBytes);
  if (!address) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: all devices together have {} GiB of addresses",
         (range_.size - (2 * abi::kUnifiedRangeMargin)) >> 30);
  }
  return {*address, size};
}

void AddressSpace::release(AddressRange range) {
  const std::scoped_lock lock(mutex_);
  unreserved_.give({range.address, range.size + kGapBytes});
}

void AddressSpace::map(const Mapping& mapping) {
  const std::scoped_lock lock(mutex_);
  const auto places = placesOf(mapping);
  try {
    for (std::byte* place : places) attach(place, mapping);
  } catch (const Error&) {
    for (std::byte* place : places) detach(place, mapping);
    throw;
  }
  mappings_.emplace(mapping.range.address, mapping);
}

void AddressSpace::unmap(std::uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const Mapping& mapping = mappings_.at(address);
  for (std::byte* place : placesOf(mapping)) detach(place, mapping);
  mappings_.erase(address);
}

void AddressSpace::setAccessible(std::uint64_t address, bool accessible) {
  const std::scoped_lock lock(mutex_);
  Mapping& mapping = mappings_.at(address);
  mapping.accessible = accessible;
  for (std::byte* place : placesOf(mapping)) mprotect(place, mapping.range.size, protection(mapping));
}

void AddressSpace::addPeer(int device, int peer) {
  window(device);
  const std::scoped_lock lock(mutex_);
  if (device == peer || peerUses_[{device, peer}]++ > 0) return;
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.reach == Reach::OwnDeviceAndPeers && mapping.device == peer) {
      attach(placeIn(device, mapping), mapping);
    }
  }
}

void AddressSpace::removePeer(int device, int peer) {
  const std::scoped_lock lock(mutex_);
  if (device == peer || --peerUses_.at({device, peer}) > 0) return;
  peerUses_.erase({device, peer});
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.reach == Reach::OwnDeviceAndPeers && mapping.device == peer) {
      detach(placeIn(device, mapping), mapping);
    }
  }
}

bool AddressSpace::hasPeers() const {
  const std::shared_lock lock(mutex_);
  return !peerUses_.empty();
}

std::byte* AddressSpace::translate(int device, std::uint64_t address, std::uint64_t size) const {
  const std::shared_lock lock(mutex_);
  const auto found = entryAtOrBefore(mappings_, address);
  if (found == mappings_.end()) return nullptr;
  const Mapping& mapping = found->second;
  if (!mapping.accessible || !mapping.range.holds(address, size) || !reaches(device, mapping)) return nullptr;
  return windows_[device] + (address - range_.address);
}

bool AddressSpace::reaches(int device, const Mapping& mapping) const {
  return mapping.reach == Reach::HostAndAllDevices || mapping.device == device ||
         (mapping.reach == Reach::OwnDeviceAndPeers && peerUses_.contains({device, mapping.device}));
}

std::byte* AddressSpace::placeIn(int device, const Mapping& mapping) const {
  return windows_[device] + (mapping.range.address - range_.address);
}

std::vector<std::byte*> AddressSpace::placesOf(const Mapping& mapping) const {
  std::vector<std::byte*> places;
  if (mapping.reach == Reach::HostAndAllDevices) places.push_back(toPointer(mapping.range.address));
  for (int device = 0; std::cmp_less(device, windows_.size()); ++device) {
    if (windows_[device] != nullptr && reaches(device, mapping)) places.push_back(placeIn(device, mapping));
  }
  return places;
}

}  // namespace nogpu::device
