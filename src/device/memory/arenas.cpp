#include "device/memory/arenas.hpp"

#include <unistd.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
constexpr std::uint64_t kMostCachedBytes = 256 * kMiB;
constexpr std::size_t kMostCachedMappings = 16;

struct SlabShape {
  std::uint64_t bytes;
  std::uint64_t alignment;
};

SlabShape slabShape(MemoryKind kind) {
  if (kind == MemoryKind::Internal) return {64 * kMiB, static_cast<std::uint64_t>(getpagesize())};
  return {kLargePageBytes, 512};
}

Reach reachOf(ArenaId arena) {
  if (arena.listed) return Reach::Listed;
  if (arena.kind == MemoryKind::Internal) return Reach::OwnDevice;
  return arena.kind == MemoryKind::Device ? Reach::OwnDeviceAndPeers : Reach::HostAndAllDevices;
}

bool usesCapacity(ArenaId arena) { return arena.kind == MemoryKind::Device && !arena.listed; }

std::uint64_t hostMemoryBytes() {
  static const std::uint64_t bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  return bytes;
}

}  // namespace

Arenas::Arenas(AddressSpace& space, std::uint64_t capacity)
    : space_(space), capacity_(capacity), file_(space.range().size) {}

Block Arenas::take(ArenaId arena, std::uint64_t size) {
  const SlabShape shape = slabShape(arena.kind);
  const std::scoped_lock lock(mutex_);
  if (size > shape.bytes / 2) {
    checkRoom(arena, size);
    const AddressRange range = acquireMapping(arena, alignUp(size, kLargePageBytes));
    setUsed(arena, usedBytes_[arena] + range.size);
    return {range, range};
  }
  const std::uint64_t padded = alignUp(std::max<std::uint64_t>(size, 1), shape.alignment);
  Slabs& slabs = slabs_[arena];
  auto address = slabs.free.take(padded);
  while (!address) {
    checkRoom(arena, size);
    slabs.free.give(addSlab(arena, slabs));
    address = slabs.free.take(padded);
  }
  return {{*address, padded}, entryAtOrBefore(slabs.mappings, *address)->second};
}

void Arenas::give(ArenaId arena, const Block& block) {
  // Internal slabs are large, so their pages cannot wait until the whole slab is free.
  if (arena.kind == MemoryKind::Internal) discardPages(block.range);
  const std::scoped_lock lock(mutex_);
  if (block.range == block.mapping) {
    setUsed(arena, usedBytes_[arena] - block.mapping.size);
    retireMapping(arena, block.mapping);
    return;
  }
  Slabs& slabs = slabs_[arena];
  if (slabs.free.give(block.range) != block.mapping) return;
  slabs.free.remove(block.mapping);
  slabs.mappings.erase(block.mapping.address);
  setUsed(arena, usedBytes_[arena] - block.mapping.size);
  if (const auto older = std::exchange(slabs.spare, block.mapping)) retireMapping(arena, *older);
}

void Arenas::charge(ArenaId arena, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  checkRoom(arena, bytes);
  setUsed(arena, usedBytes_[arena] + bytes);
}

void Arenas::refund(ArenaId arena, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  setUsed(arena, usedBytes_[arena] - bytes);
}

std::uint64_t Arenas::room(ArenaId arena) const {
  const std::scoped_lock lock(mutex_);
  if (budget_.room == nullptr || !usesCapacity(arena)) return roomIn(arena);
  const std::uint64_t left = budget_.room(arena.device, usedIn(arena));
  return std::min(roomIn(arena), left / kLargePageBytes * kLargePageBytes);
}

void Arenas::setUsed(ArenaId arena, std::uint64_t bytes) {
  usedBytes_[arena] = bytes;
  if (observer_ && usesCapacity(arena)) observer_(arena.device, bytes);
}

AddressRange Arenas::addSlab(ArenaId arena, Slabs& slabs) {
  const auto spare = std::exchange(slabs.spare, std::nullopt);
  const AddressRange slab = spare ? *spare : acquireMapping(arena, slabShape(arena.kind).bytes);
  slabs.mappings.emplace(slab.address, slab);
  setUsed(arena, usedBytes_[arena] + slab.size);
  return slab;
}

AddressRange Arenas::acquireMapping(ArenaId arena, std::uint64_t size) {
  const auto cached = std::ranges::find_if(
      cache_, [&](const CachedMapping& entry) { return entry.arena == arena && entry.range.size == size; });
  if (cached != cache_.end()) {
    const AddressRange range = cached->range;
    cache_.erase(cached);
    cachedBytes_ -= size;
    space_.setAccessible(range.address, true);
    return range;
  }
  const AddressRange range = space_.reserve(size);
  try {
    space_.map(
        {range, file_.descriptor(), range.address - space_.range().address, reachOf(arena), arena.device});
  } catch (const Error&) {
    space_.release(range);
    throw;
  }
  return range;
}

// Loops of malloc and free would spend their time on page faults, so a few freed mappings keep their pages.
void Arenas::retireMapping(ArenaId arena, AddressRange range) {
  if (range.size > kMostCachedBytes || arena.kind == MemoryKind::Internal) {
    destroyMapping(range);
    return;
  }
  space_.setAccessible(range.address, false);
  cache_.push_back({arena, range});
  cachedBytes_ += range.size;
  while (cachedBytes_ > kMostCachedBytes || cache_.size() > kMostCachedMappings) {
    cachedBytes_ -= cache_.front().range.size;
    destroyMapping(cache_.front().range);
    cache_.pop_front();
  }
}

void Arenas::destroyMapping(AddressRange range) {
  space_.unmap(range.address);
  discardPages(range);
  space_.release(range);
}

void Arenas::discardPages(AddressRange range) const {
  file_.discard(range.address - space_.range().address, range.size);
}

void Arenas::checkRoom(ArenaId arena, std::uint64_t size) const {
  const std::uint64_t room = roomIn(arena);
  if (size <= room) {
    if (budget_.admit != nullptr && usesCapacity(arena))
      budget_.admit(arena.device, usedIn(arena), alignUp(std::max<std::uint64_t>(size, 1), kLargePageBytes));
    return;
  }
  if (arena.kind == MemoryKind::Device) {
    fail(CUDA_ERROR_OUT_OF_MEMORY,
         "out of memory: {} bytes were asked for, and device {} has {} of {} MiB free", size, arena.device,
         room / kMiB, capacity_ / kMiB);
  }
  fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} bytes were asked for, and the host has room for {} MiB",
       size, room / kMiB);
}

// Managed memory may exceed the device's capacity, so only the address range limits it.
std::uint64_t Arenas::roomIn(ArenaId arena) const {
  std::uint64_t limit = space_.range().size;
  if (usesCapacity(arena)) limit = capacity_;
  if (arena.kind == MemoryKind::Pinned && !arena.listed) limit = hostMemoryBytes();
  return (limit / kLargePageBytes * kLargePageBytes) - usedIn(arena);
}

std::uint64_t Arenas::usedIn(ArenaId arena) const {
  const auto used = usedBytes_.find(arena);
  return used == usedBytes_.end() ? 0 : used->second;
}

}  // namespace nogpu::device
