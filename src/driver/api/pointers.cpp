#include <cstring>

#include "driver/graph/memory.hpp"
#include "driver/pool.hpp"
#include "driver/virtual_memory.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::MemoryKind;

namespace {

// Null for memory that CUDA does not know.
std::shared_ptr<device::Allocation> findAllocation(CUdeviceptr address) {
  auto allocation = state().heap.find(address);
  return allocation && allocation->kind != MemoryKind::Internal ? allocation : nullptr;
}

bool currentDeviceReaches(CUdeviceptr address) {
  const auto context = findCurrentContext();
  return !context || context->execution()->view.translate(address, 1) != nullptr;
}

bool isReadOnly(CUdeviceptr address) {
  const auto context = findCurrentContext();
  const device::AddressSpace& space = state().heap.space();
  return context && space.range().holds(address, 1) &&
         space.translate(context->device(), address, 1, true) == nullptr;
}

int localityDomainOf(const device::Allocation& allocation) {
  CUmemLocation location{};
  if (allocation.origin == device::Origin::Pool) location = poolOf(allocation)->placement.location;
  if (allocation.origin == device::Origin::Graph)
    location = GraphMemory::at(allocation.address)->placement().location;
  if (allocation.origin == device::Origin::Mapped)
    location = virtualMemory().mappedAt(allocation.address).memory->placement().location;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN ? location.localized.localityDomainId
                                                                      : -1;
}

std::size_t attributeBytes(CUpointer_attribute attribute) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
    case CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL:
      return sizeof(std::int32_t);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      fail(CUDA_ERROR_NOT_SUPPORTED, "CU_POINTER_ATTRIBUTE_P2P_TOKENS is not supported");
    default:
      require(attribute >= CU_POINTER_ATTRIBUTE_CONTEXT &&
              attribute < CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL);
      return sizeof(std::uint64_t);
  }
}

std::uint64_t defaultValue(CUpointer_attribute attribute) {
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CU_DEVICE_INVALID;
  return attribute == CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL ? -1 : 0;
}

std::uint64_t valueOf(CUpointer_attribute attribute, const device::Allocation& allocation,
                      CUdeviceptr address) {
  const bool onDevice = allocation.kind == MemoryKind::Device;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: {
      const auto context = state().findContext(allocation.owner);
      return context ? device::toAddress(context->handle()) : 0;
    }
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return allocation.onHost() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return currentDeviceReaches(address) ? address : 0;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return onDevice ? 0 : address;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return allocation.synchronousCopies || allocation.kind == MemoryKind::Managed ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return allocation.id;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return allocation.kind == MemoryKind::Managed ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return allocation.device;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return allocation.isLegacyShareable() ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return virtualMemory().reservationAt(address).value_or(allocation.range()).address;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return virtualMemory().reservationAt(address).value_or(allocation.range()).size;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return poolOf(allocation) ? device::toAddress(poolOf(allocation)->handle) : 0;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      if (allocation.origin == device::Origin::Mapped)
        return virtualMemory().mappedAt(address).memory->properties().requestedHandleTypes;
      return poolOf(allocation) ? poolOf(allocation)->properties.handleTypes : 0;
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return 1;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      if (!currentDeviceReaches(address)) return CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
      return isReadOnly(address) ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ
                                 : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return allocation.mapping.size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return allocation.mapping.address;
    case CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL:
      return localityDomainOf(allocation);
    default:
      return defaultValue(attribute);
  }
}

void store(void* data, CUpointer_attribute attribute, std::uint64_t value) {
  require(data != nullptr);
  std::memcpy(data, &value, attributeBytes(attribute));
}

}  // namespace

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return entry([&] {
    const auto allocation = findAllocation(address);
    if (!allocation) return CUDA_ERROR_INVALID_VALUE;
    const std::uint64_t value = valueOf(attribute, *allocation, address);
    const bool isPointer =
        attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER || attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER;
    if (isPointer && value == 0) return CUDA_ERROR_INVALID_VALUE;
    store(data, attribute, value);
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return entry([&] {
    require(count > 0 && attributes != nullptr && data != nullptr);
    const auto allocation = findAllocation(address);
    for (unsigned i = 0; i < count; ++i) {
      store(data[i], attributes[i],
            allocation ? valueOf(attributes[i], *allocation, address) : defaultValue(attributes[i]));
    }
  });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return entry([&] {
    const auto allocation = findAllocation(address);
    require(allocation && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    allocation->synchronousCopies = deref(static_cast<const unsigned char*>(value)) != 0;
  });
}
