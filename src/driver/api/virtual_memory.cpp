#include "driver/virtual_memory.hpp"

#include "driver/context.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

// Queued copies hold the places of mapped bytes, so pages may not become unreachable under them.
void waitForUsersOf(CUdeviceptr address) {
  if (virtualMemory().mappedAt(address).access.count() == 0) return;
  for (const auto& context : state().contexts.all()) {
    for (const auto& task : context->streams().pending()) task->wait();
  }
}

}  // namespace

// The address that is asked for is only a hint.
CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t alignment,
                             CUdeviceptr /*hint*/, unsigned long long flags) {
  return entry([&] {
    require(address != nullptr && flags == 0);
    *address = virtualMemory().reserve(size, alignment);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  return entry([&] { virtualMemory().freeReservation({address, size}); });
}

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags option) {
  return entry([&] {
    checkPlacement(CU_MEM_ALLOCATION_TYPE_PINNED, deref(properties).location);
    require(option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    deref(granularity) = device::kLargePageBytes;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return entry([&] {
    require(handle != nullptr && flags == 0);
    *handle = virtualMemory().retain(std::make_shared<PhysicalMemory>(size, deref(properties)));
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return entry([&] { virtualMemory().release(handle); });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return entry([&] {
    require(handle != nullptr);
    *handle = virtualMemory().retain(virtualMemory().mappedAt(device::toAddress(address)).memory);
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return entry([&] {
    const auto memory = virtualMemory().find(handle);
    if (memory->multicast())
      fail(CUDA_ERROR_INVALID_VALUE, "a multicast object has no allocation properties");
    deref(properties) = memory->properties();
  });
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return entry([&] {
    require(flags == 0);
    virtualMemory().map({address, size}, virtualMemory().find(handle), offset);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  return entry([&] {
    waitForUsersOf(address);
    virtualMemory().unmap({address, size});
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* grants,
                        std::size_t count) {
  return entry([&] {
    require(grants != nullptr && count > 0);
    const auto restricts = [](const CUmemAccessDesc& grant) {
      return grant.flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    };
    if (std::any_of(grants, grants + count, restricts)) waitForUsersOf(address);
    virtualMemory().grant({address, size}, grants, count);
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return entry(
      [&] { deref(flags) = accessFlags(virtualMemory().mappedAt(address).access, deref(location)); });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return entry([&] {
    require(descriptor != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    *static_cast<int*>(descriptor) = virtualMemory().find(handle)->share();
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return entry([&] {
    require(handle != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    *handle = virtualMemory().retain(PhysicalMemory::import(static_cast<int>(device::toAddress(descriptor))));
  });
}
