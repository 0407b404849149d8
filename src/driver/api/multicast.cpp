#include "device/memory/multicast.hpp"

#include "driver/context.hpp"
#include "driver/pool.hpp"
#include "driver/virtual_memory.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::AddressRange;
using device::kLargePageBytes;
using device::MulticastObject;

namespace {

// From this GPU on, bound memory may start within a page.
constexpr int kFirstFinelyBoundSm = 107;
constexpr std::uint64_t kFineAlignment = 256;

void requireMulticast() {
  state().settings.require(machine::LinkFeature::Multicast, CUDA_ERROR_NOT_SUPPORTED);
}

std::shared_ptr<MulticastObject> multicastOf(CUmemGenericAllocationHandle handle) {
  requireMulticast();
  auto object = virtualMemory().find(handle)->multicast();
  if (!object) fail(CUDA_ERROR_INVALID_VALUE, "the handle is of ordinary memory, not of a multicast object");
  return object;
}

void requireWithinObject(const MulticastObject& object, AddressRange range) {
  requireWholePages(range.address, "offset in the multicast object");
  requireWholePages(range.size, "size");
  if (range.size == 0 || !AddressRange{0, object.size()}.holds(range.address, range.size)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes from offset {} do not lie in a multicast object of {} bytes",
         range.size, range.address, object.size());
  }
}

// Memory that a program offers to a multicast object.
struct Offer {
  Placement placement;
  bool isShareable;
  int file;
  AddressRange bytesInFile;
  std::uint64_t offset;  // of the first byte to bind
  std::shared_ptr<const void> pages;
};

Offer offerOf(const std::shared_ptr<PhysicalMemory>& memory, std::uint64_t offset) {
  if (memory->multicast()) fail(CUDA_ERROR_INVALID_VALUE, "a multicast object cannot be bound to another");
  return {memory->placement(),
          memory->properties().requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE,
          memory->file(),
          memory->bytesInFile(),
          offset,
          memory};
}

Offer offerAt(CUdeviceptr address) {
  const auto allocation = state().heap.find(address);
  if (allocation && allocation->origin == device::Origin::Mapped) {
    return offerOf(virtualMemory().mappedAt(address).memory, address - allocation->address);
  }
  const auto pool = allocation ? poolOf(*allocation) : nullptr;
  const auto mapping = state().heap.space().mappingAt(address);
  if (!pool || !mapping || pool->placement.kind == device::MemoryKind::Managed) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "only memory from cuMemCreate or cudaMallocAsync can be bound to a multicast object");
  }
  const std::uint64_t inPage = allocation->address % kLargePageBytes;
  return {pool->placement,
          pool->properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE,
          mapping->file,
          {mapping->fileOffset + (allocation->address - inPage - mapping->range.address),
           inPage + allocation->size},
          inPage + (address - allocation->address),
          allocation};
}

CUdevice memberFor(const Placement& placement, std::optional<CUdevice> named) {
  if (named) state().device(*named);
  if (placement.kind != device::MemoryKind::Device) {
    if (named && placement.location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) return *named;
    fail(CUDA_ERROR_INVALID_VALUE, "host memory needs a NUMA location, and a _v2 call that names the device");
  }
  if (named && *named != placement.device) {
    fail(CUDA_ERROR_INVALID_VALUE, "the memory is on device {}, not on device {}", placement.device, *named);
  }
  return placement.device;
}

void bindOffer(MulticastObject& object, std::optional<CUdevice> named, AddressRange range, const Offer& offer,
               unsigned long long flags) {
  require(flags == 0);
  const bool startsFinely = state().gpu.sm >= kFirstFinelyBoundSm && offer.offset % kFineAlignment == 0 &&
                            offer.offset % kLargePageBytes != 0;
  if (!startsFinely) requireWholePages(offer.offset, "offset in the memory");
  requireWithinObject(object, range);
  const std::uint64_t occupied = range.size + (startsFinely ? kLargePageBytes : 0);
  requireWithinObject(object, {range.address, occupied});
  if (!AddressRange{0, offer.bytesInFile.size}.holds(offer.offset, range.size)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes from offset {} do not lie in memory of {} bytes", range.size,
         offer.offset, offer.bytesInFile.size);
  }
  if (object.isShareable() && !offer.isShareable) {
    fail(CUDA_ERROR_INVALID_VALUE, "a multicast object that can be exported takes only memory that can be");
  }
  object.bind({state().device(memberFor(offer.placement, named)).machineIndex, range, occupied,
               device::MemoryFile::locatorOf(offer.file), offer.bytesInFile.address + offer.offset},
              offer.pages);
}

}  // namespace

CUresult cuMulticastGetGranularity(std::size_t* granularity, const CUmulticastObjectProp* properties,
                                   CUmulticastGranularity_flags option) {
  return entry([&] {
    requireMulticast();
    require(properties != nullptr && option <= CU_MULTICAST_GRANULARITY_RECOMMENDED);
    deref(granularity) = kLargePageBytes;
  });
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle, const CUmulticastObjectProp* properties) {
  return entry([&] {
    requireMulticast();
    const auto [members, size, handleTypes, flags] = deref(properties);
    require(handle != nullptr && flags == 0 && size > 0 && handleTypes <= UINT32_MAX);
    if (members == 0 || std::cmp_greater(members, state().settings.gpuCount)) {
      fail(CUDA_ERROR_INVALID_VALUE, "a multicast team cannot have {} devices on a machine with {} (--gpus)",
           members, state().settings.gpuCount);
    }
    requireWholePages(size, "size");
    checkHandleTypes(handleTypes, {});
    *handle = virtualMemory().retain(
        std::make_shared<PhysicalMemory>(std::make_shared<MulticastObject>(members, size, handleTypes != 0)));
  });
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
  return entry([&] { multicastOf(handle)->add(state().device(device).machineIndex); });
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, std::size_t offset,
                            CUmemGenericAllocationHandle memory, std::size_t memoryOffset, std::size_t size,
                            unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, {}, {offset, size}, offerOf(virtualMemory().find(memory), memoryOffset), flags);
  });
}

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                               CUmemGenericAllocationHandle memory, std::size_t memoryOffset,
                               std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, device, {offset, size}, offerOf(virtualMemory().find(memory), memoryOffset), flags);
  });
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle handle, std::size_t offset, CUdeviceptr address,
                             std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, {}, {offset, size}, offerAt(address), flags);
  });
}

CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                                CUdeviceptr address, std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, device, {offset, size}, offerAt(address), flags);
  });
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                           std::size_t size) {
  return entry([&] {
    const auto object = multicastOf(handle);
    requireWithinObject(*object, {offset, size});
    object->unbind(state().device(device).machineIndex, {offset, size});
  });
}
