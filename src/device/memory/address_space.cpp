#include "device/memory/address_space.hpp"

#include <sys/mman.h>

#include <algorithm>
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

bool mayWrite(int who, const Mapping& mapping) {
  return mapping.reach != Reach::Listed || mapping.listed.writes(who);
}

int protection(int who, const Mapping& mapping) {
  if (!mapping.accessible) return PROT_NONE;
  return mayWrite(who, mapping) ? PROT_READ | PROT_WRITE : PROT_READ;
}

}  // namespace

AddressSpace::AddressSpace(int deviceCount)
    : range_{reserveAddresses(abi::kUnifiedRangeBytes), abi::kUnifiedRangeBytes}, windows_(deviceCount) {
  unreserved_.give({range_.address + abi::kUnifiedRangeMargin, range_.size - (2 * abi::kUnifiedRangeMargin)});
}

std::byte* AddressSpace::window(int device) {
  if (const std::shared_lock lock(mutex_); windows_[device] != nullptr) return windows_[device];
  const std::scoped_lock lock(mutex_);
  if (windows_[device] == nullptr) {
    windows_[device] =
        toPointer(reserveAddresses(range_.size + (2 * abi::kWindowGuardBytes)) + abi::kWindowGuardBytes);
    for (const auto& [address, mapping] : mappings_) {
      if (reaches(device, mapping)) attach(device, mapping);
    }
  }
  return windows_[device];
}

std::uint64_t AddressSpace::addressOf(const std::byte* place) const {
  const std::shared_lock lock(mutex_);
  for (const std::byte* window : windows_) {
    const std::uint64_t offset = toAddress(place) - toAddress(window);
    if (window != nullptr && offset < range_.size) return range_.address + offset;
  }
  return toAddress(place);
}

AddressRange AddressSpace::reserve(std::uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto address = size < range_.size ? unreserved_.take(size + kGapBytes) : std::nullopt;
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
  const auto users = usersOf(mapping);
  try {
    for (const int who : users) attach(who, mapping);
  } catch (const Error&) {
    for (const int who : users) detach(who, mapping);
    throw;
  }
  mappings_.emplace(mapping.range.address, mapping);
}

void AddressSpace::unmap(std::uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const Mapping& mapping = mappings_.at(address);
  for (const int who : usersOf(mapping)) detach(who, mapping);
  mappings_.erase(address);
}

std::optional<Mapping> AddressSpace::mappingAt(std::uint64_t address) const {
  const std::shared_lock lock(mutex_);
  const auto found = entryAtOrBefore(mappings_, address);
  if (found == mappings_.end() || !found->second.range.holds(address, 1)) return std::nullopt;
  return found->second;
}

void AddressSpace::setAccessible(std::uint64_t address, bool accessible) {
  const std::scoped_lock lock(mutex_);
  Mapping& mapping = mappings_.at(address);
  mapping.accessible = accessible;
  for (const int who : usersOf(mapping))
    mprotect(placeIn(who, mapping), mapping.range.size, protection(who, mapping));
}

void AddressSpace::setAccess(std::uint64_t address, const AccessList& access) {
  for (int device = 0; std::cmp_less(device, windows_.size()); ++device) {
    if (access.reads(device)) window(device);
  }
  const std::scoped_lock lock(mutex_);
  Mapping& mapping = mappings_.at(address);
  const AccessList before = std::exchange(mapping.listed, access);
  for (int who = kHost; std::cmp_less(who, windows_.size()); ++who) {
    if (before.reads(who) == access.reads(who) && before.writes(who) == access.writes(who)) continue;
    if (access.reads(who)) {
      attach(who, mapping);
    } else if (who == kHost || windows_[who] != nullptr) {
      detach(who, mapping);
    }
  }
}

void AddressSpace::addPeer(int device, int peer) {
  window(device);
  const std::scoped_lock lock(mutex_);
  if (device == peer || peerUses_[{device, peer}]++ > 0) return;
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.reach == Reach::OwnDeviceAndPeers && mapping.device == peer) {
      attach(device, mapping);
    }
  }
}

void AddressSpace::removePeer(int device, int peer) {
  const std::scoped_lock lock(mutex_);
  if (device == peer || --peerUses_.at({device, peer}) > 0) return;
  peerUses_.erase({device, peer});
  for (const auto& [address, mapping] : mappings_) {
    if (mapping.reach == Reach::OwnDeviceAndPeers && mapping.device == peer) {
      detach(device, mapping);
    }
  }
}

bool AddressSpace::hasPeers() const {
  const std::shared_lock lock(mutex_);
  return !peerUses_.empty();
}

bool AddressSpace::reachesOtherDevice(int device) const {
  const std::shared_lock lock(mutex_);
  return !peerUses_.empty() || std::ranges::any_of(mappings_, [&](const auto& entry) {
    const Mapping& mapping = entry.second;
    return mapping.reach == Reach::Listed && mapping.device != device && mapping.listed.reads(device);
  });
}

std::vector<int> AddressSpace::peersOf(int device) const {
  const std::shared_lock lock(mutex_);
  std::vector<int> peers;
  for (const auto& [pair, uses] : peerUses_) {
    if (pair.first == device) peers.push_back(pair.second);
  }
  return peers;
}

std::byte* AddressSpace::translate(int who, std::uint64_t address, std::uint64_t size, bool writes) const {
  const std::shared_lock lock(mutex_);
  if (!range_.holds(address, size) || (who != kHost && windows_[who] == nullptr)) return nullptr;
  std::uint64_t next = address;
  for (auto found = entryAtOrBefore(mappings_, address); found != mappings_.end(); ++found) {
    const Mapping& mapping = found->second;
    const bool allowed = mapping.accessible && reaches(who, mapping) && (!writes || mayWrite(who, mapping));
    if (!allowed || !mapping.range.holds(next, 1)) break;
    next = mapping.range.end();
    if (next >= address + size)
      return who == kHost ? toPointer(address) : windows_[who] + (address - range_.address);
  }
  return nullptr;
}

bool AddressSpace::reaches(int who, const Mapping& mapping) const {
  if (mapping.reach == Reach::Listed) return mapping.listed.reads(who);
  return mapping.reach == Reach::HostAndAllDevices || mapping.device == who ||
         (mapping.reach == Reach::OwnDeviceAndPeers && peerUses_.contains({who, mapping.device}));
}

std::byte* AddressSpace::placeIn(int who, const Mapping& mapping) const {
  return who == kHost ? toPointer(mapping.range.address)
                      : windows_[who] + (mapping.range.address - range_.address);
}

std::vector<int> AddressSpace::usersOf(const Mapping& mapping) const {
  std::vector<int> users;
  for (int who = kHost; std::cmp_less(who, windows_.size()); ++who) {
    if ((who == kHost || windows_[who] != nullptr) && reaches(who, mapping)) users.push_back(who);
  }
  return users;
}

void AddressSpace::attach(int who, const Mapping& mapping) const {
  std::byte* place = placeIn(who, mapping);
  if (mmap(place, mapping.range.size, protection(who, mapping), MAP_SHARED | MAP_FIXED, mapping.file,
           static_cast<off_t>(mapping.fileOffset)) == MAP_FAILED) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot map device memory ({}); vm.max_map_count may be too low",
         std::strerror(errno));
  }
  // A core dump would commit every page that was never touched.
  madvise(place, mapping.range.size, MADV_DONTDUMP);
}

// Not munmap: another mmap in the process could then take the addresses.
void AddressSpace::detach(int who, const Mapping& mapping) const {
  std::byte* place = placeIn(who, mapping);
  if (mmap(place, mapping.range.size, PROT_NONE, kReservationFlags | MAP_FIXED, -1, 0) == MAP_FAILED) {
    mprotect(place, mapping.range.size, PROT_NONE);
  }
}

}  // namespace nogpu::device
