// Allocation, registration, pointer attributes and managed memory.
#include <array>

#include "runtime/entry.hpp"

using namespace nogpu::runtime;

namespace {

// The driver refuses a size of zero, and the runtime gives a null pointer for it.
cudaError_t allocate(void** pointer, bool empty, const auto& fromDriver) {
  return entry([&] {
    deref(pointer) = nullptr;
    return empty ? CUDA_SUCCESS : fromDriver();
  });
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate(pointer, size == 0, [&] { return call(cuMemAlloc, pointer, size); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size == 0, [&] { return call(cuMemAllocManaged, pointer, size, flags); });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (pitch == nullptr) return record(cudaErrorInvalidValue);
  *pitch = 0;
  return allocate(pointer, width == 0 || height == 0,
                  [&] { return call(cuMemAllocPitch, pointer, pitch, width, height, 4); });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pointer, cudaExtent extent) {
  return entry([&] {
    size_t rows = 0;
    require(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
    deref(pointer) = {nullptr, 0, extent.width, extent.height};
    return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width, rows);
  });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return entry([&] {
    deref(attributes) = {};
    unsigned type = 0;
    unsigned managed = 0;
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                     CU_POINTER_ATTRIBUTE_HOST_POINTER,   CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL};
    std::array<void*, names.size()> values{&type,
                                           &managed,
                                           &attributes->device,
                                           &attributes->devicePointer,
                                           &attributes->hostPointer,
                                           &attributes->localityDomainOrdinal};
    check(call(cuPointerGetAttributes, names.size(), names.data(), values.data(), pointer));
    attributes->type = managed != 0 ? cudaMemoryTypeManaged : as<cudaMemoryType>(type);
    if (attributes->type == cudaMemoryTypeUnregistered) attributes->hostPointer = as<void*>(pointer);
  });
}

cudaError_t cudaMemGetLocationInfo(void* pointer, size_t size, size_t summaryGranularity,
                                   size_t samplingGranularity, cudaMemLocation* locations) {
  return forward(cuMemGetLocationInfo, pointer, size, summaryGranularity, samplingGranularity, locations);
}

cudaError_t cudaFree(void* pointer) { return forward(cuMemFree, pointer); }

cudaError_t cudaHostAlloc(void** host, size_t size, unsigned flags) {
  return forward(cuMemHostAlloc, host, size, flags);
}

cudaError_t cudaFreeHost(void* pointer) { return forward(cuMemFreeHost, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return forward(cuMemHostRegister, pointer, size, flags);
}

cudaError_t cudaHostUnregister(void* pointer) { return forward(cuMemHostUnregister, pointer); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return forward(cuMemHostGetDevicePointer, device, host, flags);
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* host) { return forward(cuMemHostGetFlags, flags, host); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return forward(cuMemGetInfo, free, total); }

cudaError_t cudaMemAdvise(const void* pointer, size_t count, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
  return forward(cuMemAdvise, pointer, count, advice, location);
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t count, cudaMemLocation location, unsigned flags,
                                 cudaStream_t stream) {
  return forward(cuMemPrefetchAsync, pointer, count, location, flags, stream);
}

cudaError_t cudaMemPrefetchBatchAsync(void** dptrs, size_t* sizes, size_t count,
                                      cudaMemLocation* prefetchLocs, size_t* prefetchLocIdxs,
                                      size_t numPrefetchLocs, unsigned long long flags, cudaStream_t stream) {
  return forward(cuMemPrefetchBatchAsync, dptrs, sizes, count, prefetchLocs, prefetchLocIdxs, numPrefetchLocs,
                 flags, stream);
}

cudaError_t cudaMemDiscardBatchAsync(void** dptrs, size_t* sizes, size_t count, unsigned long long flags,
                                     cudaStream_t stream) {
  return forward(cuMemDiscardBatchAsync, dptrs, sizes, count, flags, stream);
}

cudaError_t cudaMemDiscardAndPrefetchBatchAsync(void** dptrs, size_t* sizes, size_t count,
                                                cudaMemLocation* prefetchLocs, size_t* prefetchLocIdxs,
                                                size_t numPrefetchLocs, unsigned long long flags,
                                                cudaStream_t stream) {
  return forward(cuMemDiscardAndPrefetchBatchAsync, dptrs, sizes, count, prefetchLocs, prefetchLocIdxs,
                 numPrefetchLocs, flags, stream);
}

cudaError_t cudaMemRangeGetAttribute(void* data, size_t dataSize, cudaMemRangeAttribute attribute,
                                     const void* pointer, size_t count) {
  return forward(cuMemRangeGetAttribute, data, dataSize, attribute, pointer, count);
}

cudaError_t cudaMemRangeGetAttributes(void** data, size_t* dataSizes, cudaMemRangeAttribute* attributes,
                                      size_t numAttributes, const void* pointer, size_t count) {
  return forward(cuMemRangeGetAttributes, data, dataSizes, attributes, numAttributes, pointer, count);
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t length, unsigned flags) {
  return forward(cuStreamAttachMemAsync, stream, pointer, length, flags);
}
