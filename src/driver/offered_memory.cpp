#include "driver/offered_memory.hpp"

#include "driver/context.hpp"
#include "driver/pool.hpp"

namespace nogpu::driver {

using device::AddressRange;
using device::MulticastObject;

OfferedMemory offerOf(const std::shared_ptr<PhysicalMemory>& memory, std::uint64_t offset) {
  if (memory->multicast()) fail(CUDA_ERROR_INVALID_VALUE, "a multicast object cannot be bound as memory");
  return {memory->placement(),
          memory->properties().requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE,
          memory->file(),
          memory->bytesInFile(),
          offset,
          memory};
}

OfferedMemory offerAt(CUdeviceptr address) {
  const auto allocation = state().heap.find(address);
  if (allocation && allocation->origin == device::Origin::Mapped) {
    return offerOf(virtualMemory().mappedAt(address).memory, address - allocation->address);
  }
  const auto pool = allocation ? poolOf(*allocation) : nullptr;
  const auto mapping = state().heap.space().mappingAt(address);
  if (!pool || !mapping || pool->placement.kind == device::MemoryKind::Managed) {
    fail(CUDA_ERROR_INVALID_VALUE, "only memory from cuMemCreate or cudaMallocAsync can be bound");
  }
  const std::uint64_t inPage = allocation->address % device::kLargePageBytes;
  return {pool->placement,
          pool->properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE,
          mapping->file,
          {mapping->fileOffset + (allocation->address - inPage - mapping->range.address),
           inPage + allocation->size},
          inPage + (address - allocation->address),
          allocation,
          allocation->watch};
}

CUdevice OfferedMemory::member(std::optional<CUdevice> named) const {
  if (named) state().device(*named);
  if (placement.kind != device::MemoryKind::Device) {
    if (named && placement.location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) return *named;
    fail(CUDA_ERROR_INVALID_VALUE, "host memory needs a NUMA location, and a call that names the device");
  }
  if (named && *named != placement.device) {
    fail(CUDA_ERROR_INVALID_VALUE, "the memory is on device {}, not on device {}", placement.device, *named);
  }
  return placement.device;
}

void OfferedMemory::bindTo(MulticastObject& object, int gpu, AddressRange range,
                           std::uint64_t occupied) const {
  if (!AddressRange{0, bytesInFile.size}.holds(offset, range.size)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes from offset {} do not lie in memory of {} bytes", range.size,
         offset, bytesInFile.size);
  }
  if (object.isShareable() && !isShareable) {
    fail(CUDA_ERROR_INVALID_VALUE, "a multicast object that can be exported takes only memory that can be");
  }
  object.bind({gpu, range, occupied, device::MemoryFile::locatorOf(file), bytesInFile.address + offset},
              pages);
  if (watch) watch->assumeWritten();
}

void requireTeamSize(unsigned members) {
  if (members == 0 || std::cmp_greater(members, state().settings.gpuCount)) {
    fail(CUDA_ERROR_INVALID_VALUE, "a multicast team cannot have {} devices on a machine with {} (--gpus)",
         members, state().settings.gpuCount);
  }
}

void requireWithin(const MulticastObject& object, AddressRange range) {
  requireWholePages(range.address, fmt::format("offset in the {}", object.noun()).c_str());
  requireWholePages(range.size, "size");
  if (range.size == 0 || !AddressRange{0, object.size()}.holds(range.address, range.size)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} bytes from offset {} do not lie in a {} of {} bytes", range.size,
         range.address, object.noun(), object.size());
  }
}

}  // namespace nogpu::driver
