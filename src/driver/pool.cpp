#include "driver/pool.hpp"

#include <cstring>
#include <tuple>

#include "device/queue/commands.hpp"

namespace nogpu::driver {

struct Pool::Identity {
  ExportTag tag{ExportTag::Kind::Pool};
  device::FileLocator memory;
  std::uint64_t id = 0;
  PortablePlacement placement{};
};

namespace {

using Usage = device::PoolAllocator::Usage;

struct Lease {
  std::shared_ptr<Pool> pool;
  std::shared_ptr<void> pages;
};

struct ExportedPointer {
  ExportTag tag{ExportTag::Kind::PoolPointer};
  std::uint64_t inode = 0;
  std::uint64_t pool = 0;
  device::AddressRange bytes;  // in the file
};

// The pools of one kind of memory in one location.
struct Slot {
  std::shared_ptr<Pool> byDefault;
  std::shared_ptr<Pool> current;
};

std::atomic<bool> anyPoolUsed = false;
std::mutex slotsMutex;

auto& slots() {
  static auto* const all = new std::map<std::tuple<device::MemoryKind, CUmemLocationType, int>, Slot>;
  return *all;
}

auto keyOf(const Placement& placement) {
  return std::tuple(placement.kind, placement.location.type, placement.location.id);
}

Slot& slotFor(CUmemAllocationType type, CUmemLocation location) {
  Slot& slot = slots()[keyOf(checkPlacement(type, location))];
  if (!slot.byDefault)
    slot.current = slot.byDefault = Pool::create({.allocType = type, .location = location});
  return slot;
}

template <typename Value>
void store(void* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

}  // namespace

Pool::Pool(const CUmemPoolProps& requested)
    : properties(requested),
      placement(checkPlacement(requested.allocType, requested.location)),
      allocator_(state().heap, placement.kind, placement.device,
                 alignUp(requested.maxSize, device::kLargePageBytes)),
      access_(placement.defaultAccess()) {
  checkHandleTypes(properties.handleTypes, placement);
  require(properties.win32SecurityAttributes == nullptr);
  require(placement.kind != device::MemoryKind::Managed ||
          (properties.maxSize == 0 && properties.usage == 0));
  allocator_.setAccess(access_);
}

std::shared_ptr<Pool> Pool::create(const CUmemPoolProps& properties) {
  const std::shared_ptr<Pool> pool(new Pool(properties));
  state().pools.add(pool, pool->handle);
  return pool;
}

std::shared_ptr<Pool> Pool::import(int descriptor) {
  Identity identity;
  require(device::MemoryFile::duplicate(descriptor).read(0, &identity, sizeof identity));
  identity.tag.check(ExportTag::Kind::Pool);
  auto pool = create(
      {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = fromPortable(identity.placement).location});
  pool->exporter_ = identity.memory;
  pool->id_ = identity.id;
  return pool;
}

void Pool::destroy() {
  const std::scoped_lock lock(slotsMutex);
  if (const auto found = slots().find(keyOf(placement)); found != slots().end()) {
    Slot& slot = found->second;
    if (slot.byDefault.get() == this)
      fail(CUDA_ERROR_INVALID_VALUE, "a default memory pool cannot be destroyed");
    if (slot.current.get() == this) slot.current = slot.byDefault;
  }
  state().pools.remove(handle);
  allocator_.trimTo(0);
}

CUdeviceptr Pool::allocate(const Queue& queue, std::uint64_t size) {
  if (isImported()) fail(CUDA_ERROR_INVALID_VALUE, "an imported memory pool cannot make allocations");
  anyPoolUsed = true;
  const auto piece = allocator_.take(size, queue.stream->id,
                                     reuse_[CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES - 1] != 0);
  if (piece.after) queue.submit({.after = {&piece.after, 1}});
  std::byte* bytes = piece.region->bytes(piece.range.address);
  if (piece.idle && placement.kind == device::MemoryKind::Device) device::poison(bytes, size);
  const device::AllocationRequest request{
      .kind = placement.kind,
      .size = size,
      .device = placement.device,
      .origin = device::Origin::Pool,
      .source = std::make_shared<Lease>(shared_from_this(), piece.region)};
  const auto allocation = state().heap.adopt(request, piece.range.address, bytes, piece.region->range());
  if (const auto& watch = allocation->watch) {
    if (properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE) watch->assumeWritten();
    queue.submit({device::makeNote([watch](abi::Order& order) { watch->beginIn(order); })});
  }
  return allocation->address;
}

void Pool::free(const std::shared_ptr<device::Allocation>& allocation, const Queue* queue) {
  if (queue == nullptr) require(state().heap.free(*allocation));
  const auto freed = queue != nullptr ? queue->free(allocation) : nullptr;
  if (!isImported()) allocator_.give(allocation->range(), queue != nullptr ? queue->stream->id : 0, freed);
}

void Pool::readAttribute(CUmemPool_attribute attribute, void* value) {
  const Usage usage = allocator_.usage();
  const bool localized = placement.location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
  switch (attribute) {
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES:
      return store(value, reuse_[attribute - 1].load());
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return store(value, threshold_.load());
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return store(value, usage.reserved.current);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return store(value, usage.reserved.high);
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return store(value, usage.used.current);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return store(value, usage.used.high);
    case CU_MEMPOOL_ATTR_ALLOCATION_TYPE:
      return store(value, properties.allocType);
    case CU_MEMPOOL_ATTR_EXPORT_HANDLE_TYPES:
      return store(value, properties.handleTypes);
    case CU_MEMPOOL_ATTR_LOCATION_ID:
      return store(value, placement.device);
    case CU_MEMPOOL_ATTR_LOCATION_TYPE:
      return store(value, placement.location.type);
    case CU_MEMPOOL_ATTR_MAX_POOL_SIZE:
      return store(value, alignUp(properties.maxSize, device::kLargePageBytes));
    case CU_MEMPOOL_ATTR_HW_DECOMPRESS_ENABLED:
      return store(value, (properties.usage & CU_MEM_POOL_CREATE_USAGE_HW_DECOMPRESS) != 0 ? 1 : 0);
    case CU_MEMPOOL_ATTR_LOCALITY_DOMAIN_ID:
      return store(value, localized ? placement.location.localized.localityDomainId : -1);
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

void Pool::setAttribute(CUmemPool_attribute attribute, const void* value) {
  if (attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
      attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) {
    reuse_[attribute - 1] = *static_cast<const int*>(value) != 0 ? 1 : 0;
  } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    threshold_ = *static_cast<const std::uint64_t*>(value);
  } else {
    require(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    require(*static_cast<const std::uint64_t*>(value) == 0);
    allocator_.resetHigh(attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? &Usage::used : &Usage::reserved);
  }
}

device::AccessList Pool::access() const {
  const std::scoped_lock lock(mutex_);
  return access_;
}

void Pool::grant(const CUmemAccessDesc* grants, std::size_t count) {
  const std::scoped_lock lock(mutex_);
  device::AccessList changed = access_;
  grantAccess(changed, grants, count, placement);
  // Refused without a message, because cuda.core tries this whenever it destroys a pool.
  require(changed.writes(placement.owner()), CUDA_ERROR_INVALID_DEVICE);
  access_ = changed;
  allocator_.setAccess(access_);
  for (const auto& imported : importedPages_) {
    if (const auto pages = imported.lock()) state().heap.space().setAccess(pages->mapping().address, access_);
  }
}

int Pool::share() const {
  if (properties.handleTypes == CU_MEM_HANDLE_TYPE_NONE) {
    fail(CUDA_ERROR_INVALID_VALUE, "only a pool that was created with a handle type can be exported");
  }
  const Identity identity{
      .memory = state().heap.arenas().file().locator(), .id = id_, .placement = toPortable(placement)};
  const device::MemoryFile file(sizeof identity);
  file.write(0, &identity, sizeof identity);
  state().heap.noteSharing();
  return file.share();
}

CUmemPoolPtrExportData Pool::exportPointer(const device::Allocation& allocation) const {
  require(properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE);
  device::Heap& heap = state().heap;
  const ExportedPointer exported{
      .inode = heap.arenas().file().locator().inode,
      .pool = id_,
      .bytes = {allocation.address - heap.space().range().address, allocation.size}};
  CUmemPoolPtrExportData data{};
  store(&data, exported);
  return data;
}

CUdeviceptr Pool::importPointer(const CUmemPoolPtrExportData& data) {
  ExportedPointer exported;
  std::memcpy(static_cast<void*>(&exported), &data, sizeof exported);
  exported.tag.check(ExportTag::Kind::PoolPointer);
  if (!exporter_ || exporter_->inode != exported.inode || id_ != exported.pool) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "a pointer can be imported only into an import of the pool that it came from");
  }
  device::Heap& heap = state().heap;
  const std::scoped_lock lock(mutex_);
  const auto pages = std::make_shared<device::ForeignPages>(
      heap, device::MemoryFile(*exporter_), exported.bytes, device::Reach::Listed, placement.device, access_);
  std::erase_if(importedPages_, [](const auto& other) { return other.expired(); });
  importedPages_.push_back(pages);
  const device::AllocationRequest request{.kind = placement.kind,
                                          .size = exported.bytes.size,
                                          .device = placement.device,
                                          .origin = device::Origin::Pool,
                                          .source = std::make_shared<Lease>(shared_from_this(), pages)};
  const auto allocation = heap.adopt(
      request, pages->address(), heap.space().place(placement.owner(), pages->address()), pages->mapping());
  if (allocation->watch) {
    allocation->watch->assumeWritten();
    const abi::OrderPtr now = abi::eventSink->makeOrder();
    allocation->watch->beginIn(*now);
    now->showToHost();
  }
  return allocation->address;
}

std::shared_ptr<Pool> poolOf(const device::Allocation& allocation) {
  return allocation.origin == device::Origin::Pool ? static_cast<const Lease*>(allocation.source.get())->pool
                                                   : nullptr;
}

std::shared_ptr<Pool> defaultPool(CUmemAllocationType type, CUmemLocation location) {
  const std::scoped_lock lock(slotsMutex);
  return slotFor(type, location).byDefault;
}

std::shared_ptr<Pool> currentPool(CUmemAllocationType type, CUmemLocation location) {
  const std::scoped_lock lock(slotsMutex);
  return slotFor(type, location).current;
}

void setCurrentPool(CUmemAllocationType type, CUmemLocation location, const std::shared_ptr<Pool>& pool) {
  const std::scoped_lock lock(slotsMutex);
  Slot& slot = slotFor(type, location);
  require(keyOf(pool->placement) == keyOf(slot.byDefault->placement) && !pool->isImported());
  slot.current = pool;
}

void releaseSparePoolMemory() {
  if (!anyPoolUsed) return;
  for (const auto& pool : state().pools.all()) pool->releaseSpareMemory();
}

}  // namespace nogpu::driver
