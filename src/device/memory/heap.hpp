#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <shared_mutex>
#include <string>

#include "abi/event_sink.hpp"
#include "device/memory/arenas.hpp"
#include "device/memory/managed_hints.hpp"
#include "device/memory/quarantine.hpp"

namespace nogpu::device {

// How memory came to be, which decides how it is freed.
enum class Origin : std::uint8_t { Allocated, Pool, Graph, Mapped, Opened };

struct AllocationRequest {
  MemoryKind kind = MemoryKind::Device;
  std::uint64_t size = 0;
  int device = 0;
  std::uint64_t owner = 0;      // the id of the context whose end frees it, or 0
  unsigned flags = 0;           // as the program gave them
  bool holdsVariables = false;  // of a module: it starts as zeros, and the program cannot free it
  Origin origin = Origin::Allocated;
  std::shared_ptr<void> source;  // for other origins: what holds its pages
};

// Its pages last until the last reference goes, so queued work can hold on to memory that was freed.
struct Allocation : AllocationRequest {
  std::uint64_t address = 0;
  std::byte* bytes = nullptr;  // where nogpu itself reaches it; null if that depends on its access list
  AddressRange mapping;
  std::uint64_t id = 0;
  std::atomic<bool> synchronousCopies = false;
  ManagedHints hints;
  std::shared_ptr<abi::MemoryWatch> watch;  // null without --check

  AddressRange range() const { return {address, size}; }
  bool isLegacyShareable() const {
    return kind == MemoryKind::Device && origin == Origin::Allocated && !holdsVariables;
  }
  bool onHost() const { return kind == MemoryKind::Pinned || kind == MemoryKind::Registered; }
};

// A GPU does not clear memory. Filling all of it would commit every page, so only the ends are filled.
void poison(std::byte* bytes, std::uint64_t size);

// Every allocation of the process, by address. Thread-safe.
class Heap {
 public:
  Heap(int deviceCount, std::uint64_t capacity);

  AddressSpace& space() { return space_; }
  const AddressSpace& space() const { return space_; }
  Arenas& arenas() { return arenas_; }
  std::uint64_t freeBytes(int device);

  // Throws Error 2.
  std::shared_ptr<Allocation> allocate(const AllocationRequest& request);
  // Enters memory that `request.source` holds.
  std::shared_ptr<Allocation> adopt(const AllocationRequest& request, std::uint64_t address, std::byte* bytes,
                                    AddressRange mapping);
  // Throws Error 712 if a part is registered already, and 1 if it is not the program's own memory.
  void registerHostMemory(std::uint64_t address, const AllocationRequest& request);
  // False if another thread was first.
  bool free(const Allocation& allocation);
  void freeOwnedBy(std::uint64_t owner);

  // The allocation that holds `address`, or null.
  std::shared_ptr<Allocation> find(std::uint64_t address) const;
  bool isRegistered(std::uint64_t address, std::uint64_t size) const;
  bool hasRegisteredMemory() const { return registeredCount_ > 0; }
  // Whether the host, another process or a device on an access list could write what a kernel reads.
  bool hasSharedMemory() const { return hostVisibleCount_ > 0 || everShared_; }
  void noteSharing() { everShared_ = true; }
  // Changes whenever the program's addresses may have come to mean something else.
  std::uint64_t generation() const { return generation_; }
  void noteAccessChange() { ++generation_; }

  // What a kernel on `device` finds at `address`, in the user's terms.
  std::string describe(int device, std::uint64_t address) const;

 private:
  void insert(const std::shared_ptr<Allocation>& allocation);
  Block takeBlock(ArenaId arena, std::uint64_t size);
  void noteRemoval(const Allocation& allocation);
  std::string describeUnallocated(std::uint64_t address) const;

  AddressSpace space_;
  Arenas arenas_;
  mutable std::shared_mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Allocation>> allocations_;
  Quarantine<std::shared_ptr<Allocation>> quarantine_;
  std::uint64_t lastId_ = 0;
  std::array<AddressRange, 64> lastFreed_{};
  std::uint64_t freedCount_ = 0;
  std::atomic<int> registeredCount_ = 0;
  std::atomic<int> hostVisibleCount_ = 0;
  std::atomic<std::uint64_t> unregistrations_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<bool> everShared_ = false;
};

}  // namespace nogpu::device
