// Allocation and registration.
#include "driver/graph/memory.hpp"
#include "device/queue/commands.hpp"
#include "driver/bad_address.hpp"
#include "driver/graph/capture.hpp"
#include "driver/memory_budget.hpp"
#include "driver/pool.hpp"
#include "machine/attributes.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::MemoryKind;

namespace {

using AllocationPtr = std::shared_ptr<device::Allocation>;

CUresult allocate(CUdeviceptr* address, MemoryKind kind, std::size_t size, unsigned flags) {
  return entry([&] {
    const auto context = healthyContext();
    require(address != nullptr && size > 0);
    checkSafeDuringCapture("allocating memory");
    *address = context->allocate(kind, size, flags)->address;
  });
}

// The allocation that starts at `address`, if the program may free it as one of these kinds.
AllocationPtr findToFree(std::uint64_t address, MemoryKind kind, MemoryKind otherKind) {
  auto allocation = state().heap.find(address);
  if (allocation && allocation->address == address && !allocation->holdsVariables &&
      allocation->origin == device::Origin::Allocated &&
      (allocation->kind == kind || allocation->kind == otherKind)) {
    return allocation;
  }
  refuseAddress(address, "the pointer to free is not the start of a live allocation of {} memory, but {}",
                kind == MemoryKind::Device ? "device or managed" : "pinned",
                state().heap.describe(allocation ? allocation->device : 0, address));
}

// Queued kernels may still use the memory: those of its own context, and the current one's if it can reach
// it.
void freeWhenIdle(const device::Allocation& allocation) {
  checkSafeDuringCapture("freeing memory");
  const auto owner = state().findContext(allocation.owner);
  const auto current = findCurrentContext();
  if (owner) owner->synchronize();
  if (current && current != owner && current->execution()->view.translate(allocation.address, 1) != nullptr) {
    current->synchronize();
  }
  require(state().heap.free(allocation));
}

// Frees memory of a pool or a graph, at once if there is no queue. False for other memory.
bool freeStreamOrdered(CUdeviceptr address, const Queue* queue) {
  const auto allocation = state().heap.find(address);
  if (!allocation || allocation->address != address) return false;
  if (allocation->origin == device::Origin::Pool) poolOf(*allocation)->free(allocation, queue);
  if (allocation->origin == device::Origin::Graph) GraphMemory::free(address, queue);
  return allocation->origin == device::Origin::Pool || allocation->origin == device::Origin::Graph;
}

AllocationPtr findOnHost(const void* pointer) {
  auto allocation = state().heap.find(device::toAddress(pointer));
  require(allocation && allocation->onHost());
  return allocation;
}

}  // namespace

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return entry([&] {
    const CUdevice device = healthyContext()->device();
    setIfAsked(free, state().heap.freeBytes(device));
    setIfAsked(total, totalMemory(device));
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, std::size_t size) {
  return allocate(address, MemoryKind::Device, size, 0);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, std::size_t* pitch, std::size_t width, std::size_t height,
                            unsigned elementBytes) {
  return entry([&] {
    require(elementBytes == 4 || elementBytes == 8 || elementBytes == 16);
    deref(pitch) = alignUp(width, machine::kTextureAlignment);
    std::size_t size = 0;
    require(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &size), CUDA_ERROR_OUT_OF_MEMORY);
    return cuMemAlloc_v2(address, size);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned flags) {
  return entry([&] {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(address, MemoryKind::Managed, size, flags);
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return entry([&] {
    if (address == 0 || freeStreamOrdered(address, nullptr)) return;
    freeWhenIdle(*findToFree(address, MemoryKind::Device, MemoryKind::Managed));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return entry([&] {
    const Queue queue = healthyStream(stream);
    if (address == 0) return;
    if (queue.capturing()) {
      capture(queue, {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .free = {address}});
      return;
    }
    if (freeStreamOrdered(address, &queue)) return;
    queue.free(findToFree(address, MemoryKind::Device, MemoryKind::Device));
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  return entry([&] {
    const auto allocation = state().heap.find(address);
    require(allocation && allocation->kind != MemoryKind::Internal, CUDA_ERROR_NOT_FOUND);
    setIfAsked(base, allocation->address);
    setIfAsked(size, allocation->size);
  });
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
    const auto context = healthyContext();
    require(pointer != nullptr);
    checkSafeDuringCapture("allocating memory");
    // With unified addressing all pinned memory is mapped.
    *pointer = size == 0
                   ? nullptr
                   : context->allocate(MemoryKind::Pinned, size, flags | CU_MEMHOSTALLOC_DEVICEMAP)->bytes;
  });
}

CUresult cuMemAllocHost_v2(void** pointer, std::size_t size) { return cuMemHostAlloc(pointer, size, 0); }

CUresult cuMemFreeHost(void* pointer) {
  return entry([&] {
    if (pointer == nullptr) return;
    freeWhenIdle(*findToFree(device::toAddress(pointer), MemoryKind::Pinned, MemoryKind::Pinned));
  });
}

CUresult cuMemHostRegister_v2(void* pointer, std::size_t size, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                            CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY);
    require(pointer != nullptr && size > 0);
    const auto context = healthyContext();
    state().heap.registerHostMemory(device::toAddress(pointer),
                                    {MemoryKind::Registered, size, context->device(), context->id(),
                                     flags | CU_MEMHOSTREGISTER_DEVICEMAP});
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return entry([&] {
    require(pointer != nullptr);
    const auto allocation = state().heap.find(device::toAddress(pointer));
    require(allocation && allocation->kind == MemoryKind::Registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    require(allocation->bytes == pointer);
    freeWhenIdle(*allocation);
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  return entry([&] {
    require(flags == 0);
    findOnHost(pointer);
    deref(address) = device::toAddress(pointer);
  });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return entry([&] { deref(flags) = findOnHost(pointer)->flags; });
}
