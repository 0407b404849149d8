#include "device/memory/heap.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "support/error.hpp"

namespace nogpu::device {
namespace {

bool isHostVisible(MemoryKind kind) { return kind != MemoryKind::Device && kind != MemoryKind::Internal; }

abi::MemoryFacts factsOf(const Allocation& allocation) {
  using Kind = abi::MemoryFacts::Kind;
  abi::MemoryFacts facts{allocation.address, allocation.size};
  if (isHostVisible(allocation.kind)) facts.kind = Kind::HostVisible;
  if (allocation.kind == MemoryKind::Internal) facts.kind = Kind::Internal;
  if (allocation.origin == Origin::Mapped || allocation.origin == Origin::Opened) facts.kind = Kind::Mapped;
  facts.mustBeFreed = (facts.kind == Kind::Device || facts.kind == Kind::HostVisible) &&
                      allocation.kind != MemoryKind::Registered && !allocation.holdsVariables;
  facts.beginsInStream = allocation.origin == Origin::Pool || allocation.origin == Origin::Graph;
  return facts;
}

bool isMapped(AddressRange range) {
  const std::uint64_t page = range.address / getpagesize() * getpagesize();
  return range.end() > range.address && msync(toPointer(page), range.end() - page, MS_ASYNC) == 0;
}

}  // namespace

void poison(std::byte* bytes, std::uint64_t size) {
  constexpr int kPattern = 0xcd;
  constexpr std::uint64_t kHeadBytes = 64 << 10;
  constexpr std::uint64_t kTailBytes = 4 << 10;
  const std::uint64_t head = std::min(size, kHeadBytes);
  const std::uint64_t tail = std::min(size - head, kTailBytes);
  std::memset(bytes, kPattern, head);
  std::memset(bytes + size - tail, kPattern, tail);
}

Heap::Heap(int deviceCount, std::uint64_t capacity) : space_(deviceCount), arenas_(space_, capacity) {}

std::uint64_t Heap::freeBytes(int device) {
  std::unique_lock lock(mutex_);
  auto released = quarantine_.releaseAll();
  lock.unlock();
  released.clear();
  return arenas_.room({MemoryKind::Device, device});
}

Block Heap::takeBlock(ArenaId arena, std::uint64_t size) {
  if (!guardsMemory() || arena.kind == MemoryKind::Internal) return arenas_.take(arena, size);
  if (arenas_.room(arena) < size + kLargePageBytes) freeBytes(arena.device);
  // A gap follows each larger one anyway.
  return arenas_.take(arena, size <= kLargePageBytes / 2 ? size + guardBytes(size) : size);
}

std::shared_ptr<Allocation> Heap::allocate(const AllocationRequest& request) {
  const bool hostVisible = isHostVisible(request.kind);
  const ArenaId arena{request.kind, hostVisible ? 0 : request.device};
  std::byte* const view = hostVisible ? toPointer(space_.range().address) : space_.window(request.device);
  const Block block = takeBlock(arena, request.size);
  const std::shared_ptr<Allocation> allocation(
      new Allocation{request, block.range.address, view + (block.range.address - space_.range().address),
                     block.mapping},
      [this, arena, block](const Allocation* last) {
        delete last;
        arenas_.give(arena, block);
      });
  if (request.holdsVariables) {
    arenas_.discardPages(block.range);
  } else if (request.kind == MemoryKind::Device) {
    poison(allocation->bytes, allocation->size);
  }
  const std::scoped_lock lock(mutex_);
  insert(allocation);
  return allocation;
}

std::shared_ptr<Allocation> Heap::adopt(const AllocationRequest& request, std::uint64_t address,
                                        std::byte* bytes, AddressRange mapping) {
  auto allocation = std::make_shared<Allocation>(request, address, bytes, mapping);
  const std::scoped_lock lock(mutex_);
  insert(allocation);
  return allocation;
}

void Heap::registerHostMemory(std::uint64_t address, const AllocationRequest& request) {
  const AddressRange range{address, request.size};
  const bool inUnifiedRange = range.address < space_.range().end() && range.end() > space_.range().address;
  if (inUnifiedRange || !isMapped(range)) {
    fail(CUDA_ERROR_INVALID_VALUE, "only host memory that the program allocated itself can be registered");
  }
  const std::scoped_lock lock(mutex_);
  const auto last = entryAtOrBefore(allocations_, range.end() - 1);
  if (last != allocations_.end() && last->second->range().end() > address) {
    throw Error(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "");
  }
  insert(std::make_shared<Allocation>(request, address, toPointer(address), range));
}

bool Heap::free(const Allocation& allocation) {
  std::shared_ptr<Allocation> removed;  // outlives the lock, because giving pages back is slow
  std::vector<std::shared_ptr<Allocation>> released;
  std::unique_lock lock(mutex_);
  const auto found = allocations_.find(allocation.address);
  if (found == allocations_.end() || found->second.get() != &allocation) return false;
  removed = std::move(found->second);
  allocations_.erase(found);
  noteRemoval(*removed);
  if (!removed->watch) return true;
  if (guardsMemory() && removed->origin == Origin::Allocated && factsOf(*removed).mustBeFreed)
    released = quarantine_.admit(removed, removed->size);
  lock.unlock();
  removed->watch->end();
  return true;
}

void Heap::freeOwnedBy(std::uint64_t owner) {
  std::vector<std::shared_ptr<Allocation>> owned;
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [address, allocation] : allocations_) {
      if (allocation->owner == owner) owned.push_back(allocation);
    }
  }
  for (const auto& allocation : owned) {
    if (allocation->watch) allocation->watch->abandon();
    free(*allocation);
  }
}

std::shared_ptr<Allocation> Heap::find(std::uint64_t address) const {
  const std::shared_lock lock(mutex_);
  const auto found = entryAtOrBefore(allocations_, address);
  return found != allocations_.end() && found->second->range().holds(address, 1) ? found->second : nullptr;
}

bool Heap::isRegistered(std::uint64_t address, std::uint64_t size) const {
  // Kernels ask at every access, so each thread remembers its last few answers.
  struct Recent {
    const Heap* heap;
    std::uint64_t unregistrations;
    std::array<AddressRange, 4> ranges;
  };
  thread_local Recent recent{};
  const std::uint64_t unregistrations = unregistrations_;
  if (recent.heap != this || recent.unregistrations != unregistrations) recent = {this, unregistrations, {}};
  if (std::ranges::any_of(recent.ranges, [&](AddressRange range) { return range.holds(address, size); })) {
    return true;
  }
  const auto allocation = find(address);
  if (!allocation || allocation->kind != MemoryKind::Registered) return false;
  std::shift_right(recent.ranges.begin(), recent.ranges.end(), 1);
  recent.ranges.front() = allocation->range();
  return allocation->range().holds(address, size);
}

std::string Heap::describe(int device, std::uint64_t address) const {
  const auto allocation = find(address);
  if (!allocation) return describeUnallocated(address);
  if (const auto mapping = space_.mappingAt(address); mapping && mapping->multicast) {
    return "a multicast address, which only multimem operations may use";
  }
  const bool reachable =
      allocation->kind == MemoryKind::Registered || space_.translate(device, address, 1) != nullptr;
  if (allocation->origin != Origin::Allocated) {
    if (!reachable) return fmt::format("memory to which device {} has not been given access", device);
    if (space_.translate(device, address, 1, true) == nullptr) return "memory that is mapped read-only";
  }
  if (!reachable)
    return fmt::format("memory of device {}, to which peer access is not enabled", allocation->device);
  if (allocation->kind == MemoryKind::Internal) return "shared, local or device heap memory";
  return fmt::format("byte {} of a {}-byte allocation", address - allocation->address, allocation->size);
}

std::string Heap::describeUnallocated(std::uint64_t address) const {
  constexpr std::uint64_t kNullPageBytes = 64 << 10;
  constexpr std::uint64_t kNearBytes = std::uint64_t{1} << 30;
  if (address < kNullPageBytes) return "a null pointer, or close to one";
  const bool unified = space_.range().holds(address, 1);
  if (!unified && isMapped({address, 1})) return "plain host memory";

  const std::shared_lock lock(mutex_);
  for (const AddressRange freed : lastFreed_) {
    if (freed.holds(address, 1)) return fmt::format("a {}-byte allocation that was freed", freed.size);
  }
  std::uint64_t nearest = unified ? kNearBytes : 0;
  std::string text = "an address that nothing is allocated at";
  for (const auto& [start, allocation] : allocations_) {
    const bool after = address > start;
    const std::uint64_t distance = after ? address - allocation->range().end() : start - address;
    if (allocation->kind == MemoryKind::Internal || distance >= nearest) continue;
    nearest = distance;
    text = fmt::format("{} bytes {} of a {}-byte allocation", distance,
                       after ? "past the end" : "before the start", allocation->size);
  }
  return text;
}

void Heap::insert(const std::shared_ptr<Allocation>& allocation) {
  allocation->id = ++lastId_;
  if (abi::eventSink != nullptr) {
    abi::MemoryFacts facts = factsOf(*allocation);
    if (const auto mapping =
            allocation->origin == Origin::Mapped ? space_.mappingAt(facts.address) : std::nullopt)
      facts.pages = {MemoryFile::locatorOf(mapping->file).inode, mapping->fileOffset};
    allocation->watch = abi::eventSink->watchMemory(facts);
  }
  allocations_.emplace(allocation->address, allocation);
  if (isHostVisible(allocation->kind)) ++hostVisibleCount_;
  if (allocation->kind == MemoryKind::Registered) ++registeredCount_;
}

void Heap::noteRemoval(const Allocation& allocation) {
  if (allocation.kind != MemoryKind::Internal) ++generation_;
  if (isHostVisible(allocation.kind)) --hostVisibleCount_;
  if (allocation.kind == MemoryKind::Registered) {
    --registeredCount_;
    ++unregistrations_;
  } else if (allocation.kind != MemoryKind::Internal) {
    lastFreed_[freedCount_++ % lastFreed_.size()] = allocation.range();
  }
}

}  // namespace nogpu::device
