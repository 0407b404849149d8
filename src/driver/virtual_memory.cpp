#include "driver/virtual_memory.hpp"

#include <unistd.h>

#include <bit>

#include "device/memory/multicast.hpp"
#include "support/numbers.hpp"

namespace nogpu::driver {
namespace {

using device::AddressRange;
using device::kLargePageBytes;

// It follows the pages in a file that can be shared.
struct Trailer {
  ExportTag tag{ExportTag::Kind::PhysicalMemory};
  PortablePlacement placement{};
  decltype(CUmemAllocationProp::allocFlags) flags{};
};

// Holds all the physical memory that cannot be shared.
struct CommonFile {
  static constexpr std::uint64_t kBytes = std::uint64_t{1} << 40;
  CommonFile() { free.give({0, kBytes}); }

  const device::MemoryFile file{kBytes};
  std::mutex mutex;
  device::RangeAllocator free;
};

CommonFile& commonFile() {
  static auto* const common = new CommonFile;
  return *common;
}

}  // namespace

void requireWholePages(std::uint64_t value, const char* what) {
  if (value % kLargePageBytes != 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "the {} {:#x} is not a multiple of the granularity, {:#x}", what, value,
         kLargePageBytes);
  }
}

PhysicalMemory::PhysicalMemory(std::uint64_t bytes, const CUmemAllocationProp& requested)
    : properties_(requested),
      placement_(checkPlacement(requested.type, requested.location)),
      bytes_{0, bytes} {
  require(bytes > 0 && requested.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
          requested.win32HandleMetaData == nullptr);
  requireWholePages(bytes, "size");
  checkHandleTypes(requested.requestedHandleTypes, placement_);
  properties_.location = placement_.location;
  // Compression is a hint, and the properties tell whether it was taken.
  if (state().attribute(placement_.device, CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED) == 0) {
    properties_.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_NONE;
  }
  charge_.emplace(state().heap, placement_.kind, placement_.device, bytes);
  if (requested.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE) {
    const Trailer trailer{.placement = toPortable(placement_), .flags = properties_.allocFlags};
    ownFile_.emplace(bytes + sizeof trailer).write(bytes, &trailer, sizeof trailer);
  } else {
    const std::scoped_lock lock(commonFile().mutex);
    const auto offset = commonFile().free.take(bytes);
    require(offset.has_value(), CUDA_ERROR_OUT_OF_MEMORY);
    bytes_.address = *offset;
  }
  std::vector<std::byte> start(getpagesize());
  device::poison(start.data(), start.size());
  (ownFile_ ? *ownFile_ : commonFile().file).write(bytes_.address, start.data(), start.size());
}

PhysicalMemory::PhysicalMemory(std::shared_ptr<device::MulticastObject> object)
    : ownFile_(device::MemoryFile::duplicate(object->file().descriptor())),
      bytes_{0, object->size()},
      multicast_(std::move(object)) {
  if (multicast_->isShareable()) properties_.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  state().heap.noteSharing();
}

std::shared_ptr<PhysicalMemory> PhysicalMemory::import(int descriptor) {
  auto file = device::MemoryFile::duplicate(descriptor);
  if (!device::MulticastObject::isRecord(file)) return std::make_shared<PhysicalMemory>(std::move(file));
  state().settings.require(machine::LinkFeature::Multicast, CUDA_ERROR_NOT_SUPPORTED);
  return std::make_shared<PhysicalMemory>(std::make_shared<device::MulticastObject>(std::move(file)));
}

PhysicalMemory::PhysicalMemory(device::MemoryFile file) : ownFile_(std::move(file)) {
  Trailer trailer;
  bytes_.size = ownFile_->size() / kLargePageBytes * kLargePageBytes;
  require(bytes_.size > 0 && ownFile_->read(bytes_.size, &trailer, sizeof trailer));
  trailer.tag.check(ExportTag::Kind::PhysicalMemory);
  placement_ = fromPortable(trailer.placement);
  properties_ = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, placement_.location,
                 nullptr, trailer.flags};
  state().heap.noteSharing();
}

PhysicalMemory::~PhysicalMemory() {
  if (ownFile_) return;
  commonFile().file.discard(bytes_.address, bytes_.size);
  const std::scoped_lock lock(commonFile().mutex);
  commonFile().free.give(bytes_);
}

int PhysicalMemory::share() const {
  if (properties_.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE)
    fail(CUDA_ERROR_INVALID_VALUE, "only memory that was created with requestedHandleTypes can be exported");
  state().heap.noteSharing();
  return ownFile_->share();
}

int PhysicalMemory::file() const { return (ownFile_ ? *ownFile_ : commonFile().file).descriptor(); }

CUdeviceptr VirtualMemory::reserve(std::uint64_t size, std::uint64_t alignment) {
  require(size > 0 && size % getpagesize() == 0 && (alignment == 0 || std::has_single_bit(alignment)));
  device::AddressSpace& space = state().heap.space();
  require(std::max(size, alignment) < space.range().size, CUDA_ERROR_OUT_OF_MEMORY);
  alignment = std::max(alignment, kLargePageBytes);
  const AddressRange padded = space.reserve(alignUp(size, kLargePageBytes) + alignment - kLargePageBytes);
  const std::scoped_lock lock(mutex_);
  return reservations_.emplace(alignUp(padded.address, alignment), Reservation{size, padded}).first->first;
}

void VirtualMemory::freeReservation(AddressRange range) {
  const std::scoped_lock lock(mutex_);
  const auto found = reservations_.find(range.address);
  require(found != reservations_.end() && found->second.size == range.size);
  if (overlapsMapping(range))
    fail(CUDA_ERROR_INVALID_VALUE, "addresses cannot be freed while memory is mapped at them");
  state().heap.space().release(found->second.padded);
  reservations_.erase(found);
}

std::optional<AddressRange> VirtualMemory::reservationAt(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  const auto found = device::entryAtOrBefore(reservations_, address);
  if (found == reservations_.end() || address - found->first >= found->second.size) return std::nullopt;
  return AddressRange{found->first, found->second.size};
}

CUmemGenericAllocationHandle VirtualMemory::retain(const std::shared_ptr<PhysicalMemory>& memory) {
  const std::scoped_lock lock(mutex_);
  ++handles_.try_emplace(memory->handle, memory).first->second.count;
  return memory->handle;
}

void VirtualMemory::release(CUmemGenericAllocationHandle handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = handles_.find(handle);
  require(found != handles_.end());
  if (--found->second.count == 0) handles_.erase(found);
}

std::shared_ptr<PhysicalMemory> VirtualMemory::find(CUmemGenericAllocationHandle handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = handles_.find(handle);
  require(found != handles_.end());
  return found->second.memory;
}

void VirtualMemory::map(AddressRange range, const std::shared_ptr<PhysicalMemory>& memory,
                        std::uint64_t offset) {
  const auto& multicast = memory->multicast();
  if (offset != 0 && !multicast) fail(CUDA_ERROR_NOT_SUPPORTED, "cuMemMap takes no other offset than 0");
  requireWholePages(offset, "offset");
  requireWholePages(range.address, "address");
  requireWholePages(range.size, "size");
  require(range.size > 0 && AddressRange{0, memory->bytesInFile().size}.holds(offset, range.size));
  if (multicast) multicast->awaitTeam();
  const auto reserved = reservationAt(range.address);
  const std::scoped_lock lock(mutex_);
  if (!reserved || !reserved->holds(range.address, range.size) || overlapsMapping(range)) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "memory can be mapped only at addresses that are reserved and not yet mapped");
  }
  const Placement& placement = memory->placement();
  device::Heap& heap = state().heap;
  heap.space().map({range,
                    memory->file(),
                    memory->bytesInFile().address + offset,
                    device::Reach::Listed,
                    placement.device,
                    !multicast,
                    {},
                    multicast});
  const device::AllocationRequest request{.kind = placement.kind,
                                          .size = range.size,
                                          .device = placement.device,
                                          .origin = device::Origin::Mapped,
                                          .source = memory};
  mappings_.emplace(range.address, Mapped{heap.adopt(request, range.address, nullptr, range), memory});
}

void VirtualMemory::unmap(AddressRange range) {
  const std::scoped_lock lock(mutex_);
  for (const Mapped* mapped : mappingsFilling(range)) {
    const CUdeviceptr address = mapped->allocation->address;
    state().heap.free(*mapped->allocation);
    state().heap.space().unmap(address);
    mappings_.erase(address);
  }
}

void VirtualMemory::grant(AddressRange range, const CUmemAccessDesc* grants, std::size_t count) {
  const std::scoped_lock lock(mutex_);
  // All are checked before any changes.
  std::vector<std::pair<Mapped*, device::AccessList>> changes;
  for (Mapped* mapped : mappingsFilling(range)) {
    grantAccess(changes.emplace_back(mapped, mapped->access).second, grants, count,
                mapped->memory->placement());
  }
  for (const auto& [mapped, access] : changes) {
    state().heap.space().setAccess(mapped->allocation->address, access);
    mapped->access = access;
  }
  state().heap.noteAccessChange();
}

VirtualMemory::Mapped VirtualMemory::mappedAt(CUdeviceptr address) {
  const std::scoped_lock lock(mutex_);
  require(overlapsMapping({address, 1}));
  return device::entryAtOrBefore(mappings_, address)->second;
}

bool VirtualMemory::overlapsMapping(AddressRange range) const {
  const auto last = device::entryAtOrBefore(mappings_, range.end() - 1);
  return last != mappings_.end() && last->second.allocation->range().end() > range.address;
}

std::vector<VirtualMemory::Mapped*> VirtualMemory::mappingsFilling(AddressRange range) {
  std::vector<Mapped*> found;
  std::uint64_t next = range.address;
  for (auto entry = mappings_.find(next);
       entry != mappings_.end() && entry->first == next && next < range.end(); ++entry) {
    found.push_back(&entry->second);
    next += entry->second.allocation->size;
  }
  if (found.empty() || next != range.end()) {
    fail(CUDA_ERROR_INVALID_VALUE, "the range must be made of whole mappings from cuMemMap, with no gap");
  }
  return found;
}

VirtualMemory& virtualMemory() {
  static auto* const instance = new VirtualMemory;
  return *instance;
}

}  // namespace nogpu::driver
