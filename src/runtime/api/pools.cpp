// Stream-ordered allocation, and memory and events that processes share.
#include "runtime/entry.hpp"

using namespace nogpu::runtime;

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return forward(cuMemAllocAsync, pointer, size, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
  return forward(cuMemAllocFromPoolAsync, pointer, size, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return forward(cuMemFreeAsync, pointer, stream);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return forward(cuDeviceGetDefaultMemPool, pool, device);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return forward(cuDeviceGetMemPool, pool, device);
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return forward(cuDeviceSetMemPool, device, pool);
}

cudaError_t cudaMemGetDefaultMemPool(cudaMemPool_t* pool, cudaMemLocation* location,
                                     cudaMemAllocationType type) {
  return forward(cuMemGetDefaultMemPool, pool, location, type);
}

cudaError_t cudaMemGetMemPool(cudaMemPool_t* pool, cudaMemLocation* location, cudaMemAllocationType type) {
  return forward(cuMemGetMemPool, pool, location, type);
}

cudaError_t cudaMemSetMemPool(cudaMemLocation* location, cudaMemAllocationType type, cudaMemPool_t pool) {
  return forward(cuMemSetMemPool, location, type, pool);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* poolProps) {
  return forward(cuMemPoolCreate, pool, poolProps);
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return forward(cuMemPoolDestroy, pool); }

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t minBytesToKeep) {
  return forward(cuMemPoolTrimTo, pool, minBytesToKeep);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return forward(cuMemPoolSetAttribute, pool, attribute, value);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return forward(cuMemPoolGetAttribute, pool, attribute, value);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* descList, size_t count) {
  return forward(cuMemPoolSetAccess, pool, descList, count);
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool, cudaMemLocation* location) {
  return forward(cuMemPoolGetAccess, flags, pool, location);
}

cudaError_t cudaMemPoolExportToShareableHandle(void* shareableHandle, cudaMemPool_t pool,
                                               cudaMemAllocationHandleType handleType, unsigned flags) {
  return forward(cuMemPoolExportToShareableHandle, shareableHandle, pool, handleType, flags);
}

cudaError_t cudaMemPoolImportFromShareableHandle(cudaMemPool_t* pool, void* shareableHandle,
                                                 cudaMemAllocationHandleType handleType, unsigned flags) {
  return forward(cuMemPoolImportFromShareableHandle, pool, shareableHandle, handleType, flags);
}

cudaError_t cudaMemPoolExportPointer(cudaMemPoolPtrExportData* exportData, void* pointer) {
  return forward(cuMemPoolExportPointer, exportData, pointer);
}

cudaError_t cudaMemPoolImportPointer(void** pointer, cudaMemPool_t pool,
                                     cudaMemPoolPtrExportData* exportData) {
  return forward(cuMemPoolImportPointer, pointer, pool, exportData);
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return forward(cuIpcGetEventHandle, handle, event);
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return forward(cuIpcOpenEventHandle, event, handle);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return forward(cuIpcGetMemHandle, handle, pointer);
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return forward(cuIpcOpenMemHandle, pointer, handle, flags);
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) { return forward(cuIpcCloseMemHandle, pointer); }
