// Stream-ordered allocation.
#include "driver/graph/capture.hpp"
#include "driver/pool.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

constexpr CUmemAllocationType kPinned = CU_MEM_ALLOCATION_TYPE_PINNED;

CUmemLocation onDevice(CUdevice device) { return {CU_MEM_LOCATION_TYPE_DEVICE, {device}}; }

// A capture takes only the pool's properties and access: the graph owns the memory.
CUdeviceptr allocateInCapture(const Queue& queue, const Pool& pool, std::size_t size) {
  std::vector<CUmemAccessDesc> grants;
  for (CUdevice device = 0; std::cmp_less(device, state().devices.size()); ++device) {
    const CUmemAccess_flags flags = accessFlags(pool.access(), onDevice(device));
    if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) grants.push_back({onDevice(device), flags});
  }
  CUgraphNodeParams node{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
  node.alloc = {{.allocType = pool.properties.allocType, .location = pool.placement.location},
                grants.data(),
                grants.size(),
                size};
  return capture(queue, node).alloc.dptr;
}

void allocate(CUdeviceptr* address, std::size_t size, Pool& pool, const Queue& queue) {
  deref(address) = 0;
  if (size > 0)
    *address = queue.capturing() ? allocateInCapture(queue, pool, size) : pool.allocate(queue, size);
}

}  // namespace

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream stream) {
  return entry([&] {
    const Queue queue = healthyStream(stream);
    allocate(address, size, *currentPool(kPinned, onDevice(queue.context->device())), queue);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool, CUstream stream) {
  return entry([&] { allocate(address, size, *state().pools.get(pool), healthyStream(stream)); });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return entry([&] {
    require(pool != nullptr);
    *pool = Pool::create(deref(properties))->handle;
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return entry([&] { state().pools.get(pool)->destroy(); });
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  return entry([&] { deref(pool) = defaultPool(type, deref(location))->handle; });
}

CUresult cuMemGetMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  return entry([&] { deref(pool) = currentPool(type, deref(location))->handle; });
}

CUresult cuMemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool pool) {
  return entry([&] { setCurrentPool(type, deref(location), state().pools.get(pool)); });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  return entry([&] { deref(pool) = defaultPool(kPinned, onDevice(device))->handle; });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return entry([&] { deref(pool) = currentPool(kPinned, onDevice(device))->handle; });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  return entry([&] { setCurrentPool(kPinned, onDevice(device), state().pools.get(pool)); });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t kept) {
  return entry([&] { state().pools.get(pool)->trimTo(kept); });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return entry([&] {
    require(value != nullptr);
    state().pools.get(pool)->readAttribute(attribute, value);
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return entry([&] {
    require(value != nullptr);
    state().pools.get(pool)->setAttribute(attribute, value);
  });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  return entry([&] { deref(flags) = accessFlags(state().pools.get(pool)->access(), deref(location)); });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* grants, std::size_t count) {
  return entry([&] { state().pools.get(pool)->grant(grants, count); });
}

CUresult cuMemPoolExportToShareableHandle(void* descriptor, CUmemoryPool pool, CUmemAllocationHandleType type,
                                          unsigned long long flags) {
  return entry([&] {
    require(descriptor != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    *static_cast<int*>(descriptor) = state().pools.get(pool)->share();
  });
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* pool, void* descriptor,
                                            CUmemAllocationHandleType type, unsigned long long flags) {
  return entry([&] {
    require(pool != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    *pool = Pool::import(static_cast<int>(device::toAddress(descriptor)))->handle;
  });
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
  return entry([&] {
    const auto allocation = state().heap.find(address);
    require(allocation && allocation->address == address && poolOf(*allocation));
    deref(data) = poolOf(*allocation)->exportPointer(*allocation);
  });
}

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool pool, CUmemPoolPtrExportData* data) {
  return entry([&] {
    require(address != nullptr);
    *address = state().pools.get(pool)->importPointer(deref(data));
  });
}
