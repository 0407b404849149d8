#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "device/memory/address_space.hpp"
#include "device/memory/memory_file.hpp"

namespace nogpu::device {

enum class MemoryKind : std::uint8_t { Device, Pinned, Managed, Registered, Internal };

// Memory of one kind, on one device. Only such memory shares a mapping.
struct ArenaId {
  MemoryKind kind = MemoryKind::Device;
  int device = 0;
  bool listed = false;  // its mappings have access lists, and their users count them against the capacity
  auto operator<=>(const ArenaId&) const = default;
};

struct Block {
  AddressRange range;
  AddressRange mapping;  // the slab around it, or `range` itself
};

// Backs parts of the unified range with pages, which are committed when first touched, and keeps count of
// each device's capacity. Small blocks share slabs; large ones have a mapping each. Thread-safe.
class Arenas {
 public:
  Arenas(AddressSpace& space, std::uint64_t capacity);

  // Throws Error 2.
  Block take(ArenaId arena, std::uint64_t size);
  void give(ArenaId arena, const Block& block);

  // Makes the bytes zero without committing them.
  void discardPages(AddressRange range) const;

  // Counts bytes that lie elsewhere against the arena's capacity. Throws Error 2.
  void charge(ArenaId arena, std::uint64_t bytes);
  void refund(ArenaId arena, std::uint64_t bytes);
  std::uint64_t room(ArenaId arena) const;

  // Is told how much of a device's capacity is in use, at every change. Set it before the first allocation.
  using Observer = std::function<void(int device, std::uint64_t bytes)>;
  void observeUse(Observer observer) { observer_ = std::move(observer); }

  // What leaves the process less of a device than its capacity. It is called under the arenas' lock.
  struct Budget {
    std::uint64_t (*room)(int device, std::uint64_t usedBytes) = nullptr;
    void (*admit)(int device, std::uint64_t usedBytes, std::uint64_t moreBytes) = nullptr;  // throws Error 2
  };
  void limitUse(Budget budget) { budget_ = budget; }

  // An address's pages lie at its offset in the unified range.
  const MemoryFile& file() const { return file_; }

 private:
  struct Slabs {
    RangeAllocator free;
    std::map<std::uint64_t, AddressRange> mappings;
    std::optional<AddressRange> spare;  // empty, but still mapped
  };
  struct CachedMapping {
    ArenaId arena;
    AddressRange range;
  };

  void setUsed(ArenaId arena, std::uint64_t bytes);
  AddressRange addSlab(ArenaId arena, Slabs& slabs);
  AddressRange acquireMapping(ArenaId arena, std::uint64_t size);
  void retireMapping(ArenaId arena, AddressRange range);
  void destroyMapping(AddressRange range);
  void checkRoom(ArenaId arena, std::uint64_t size) const;
  std::uint64_t roomIn(ArenaId arena) const;
  std::uint64_t usedIn(ArenaId arena) const;

  AddressSpace& space_;
  const std::uint64_t capacity_;
  const MemoryFile file_;
  Observer observer_;
  Budget budget_;
  mutable std::mutex mutex_;
  std::map<ArenaId, Slabs> slabs_;
  std::map<ArenaId, std::uint64_t> usedBytes_;
  std::deque<CachedMapping> cache_;  // freed lately, oldest first
  std::uint64_t cachedBytes_ = 0;
};

}  // namespace nogpu::device
