// Devices and their contexts.
#include "runtime/contexts.hpp"

using namespace nogpu::runtime;

namespace {

// Mapping host memory is always on.
void setFlags(int device, unsigned flags) {
  require((flags & ~cudaDeviceMask) == 0);
  check(cuDevicePrimaryCtxSetFlags(device, flags & ~cudaDeviceMapHost));
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  if (count != nullptr) *count = 0;
  return forwardWithoutContext(cuDeviceGetCount, count);
}

cudaError_t cudaSetDevice(int device) {
  return entryBeforeInit([&] { return cuCtxSetCurrent(primaryContext(device)); });
}

cudaError_t cudaGetDevice(int* device) {
  return entryBeforeInit([&] { deref(device) = currentDevice(); });
}

cudaError_t cudaInitDevice(int device, unsigned deviceFlags, unsigned flags) {
  return entryWithoutContext([&] {
    require(flags <= cudaInitDeviceFlagsAreValid);
    if (flags == cudaInitDeviceFlagsAreValid) setFlags(device, deviceFlags);
    primaryContext(device);
  });
}

// Every device is available, so the first of the list is the one that is used.
cudaError_t cudaSetValidDevices(int* devices, int length) {
  return entryWithoutContext([&] {
    int count = 0;
    check(cuDeviceGetCount(&count));
    require(length >= 0 && length <= count && (length == 0 || devices != nullptr));
    for (int i = 0; i < length; ++i) require(devices[i] >= 0 && devices[i] < count, cudaErrorInvalidDevice);
    defaultDevice() = length > 0 ? devices[0] : 0;
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return entry([&] { setFlags(currentDevice(), flags); });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return entryWithoutContext([&] {
    int active = 0;
    if (cuCtxGetFlags(flags) != CUDA_SUCCESS)
      check(cuDevicePrimaryCtxGetState(currentDevice(), flags, &active));
    *flags |= cudaDeviceMapHost;
  });
}

cudaError_t cudaDeviceReset() {
  return entryBeforeInit([] {
    check(cuDevicePrimaryCtxReset(currentDevice()));
    lastError() = cudaSuccess;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return entry([&] {
    require(peer != currentDevice(), cudaErrorInvalidDevice);
    return cuCtxEnablePeerAccess(primaryContext(peer), flags);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return entry([&] { return cuCtxDisablePeerAccess(primaryContext(peer)); });
}

cudaError_t cudaDeviceSynchronize() { return forward(cuCtxSynchronize); }

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) { return forward(cuCtxSetLimit, limit, value); }

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return forward(cuCtxGetLimit, value, limit);
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* cacheConfig) {
  return forward(cuCtxGetCacheConfig, cacheConfig);
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cacheConfig) {
  return forward(cuCtxSetCacheConfig, cacheConfig);
}

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* config) {
  return forward(cuCtxGetSharedMemConfig, config);
}

cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig config) {
  return forward(cuCtxSetSharedMemConfig, config);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return forward(cuCtxGetStreamPriorityRange, leastPriority, greatestPriority);
}

cudaError_t cudaCtxResetPersistingL2Cache() { return forward(cuCtxResetPersistingL2Cache); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return forwardWithoutContext(cuDeviceGetAttribute, value, attribute, device);
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* pciBusId) {
  return forwardWithoutContext(cuDeviceGetByPCIBusId, device, pciBusId);
}

cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int length, int device) {
  return forwardWithoutContext(cuDeviceGetPCIBusId, pciBusId, length, device);
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return forwardWithoutContext(cuDeviceCanAccessPeer, canAccessPeer, device, peerDevice);
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int srcDevice, int dstDevice) {
  return forwardWithoutContext(cuDeviceGetP2PAttribute, value, attribute, srcDevice, dstDevice);
}

cudaError_t cudaDeviceGetHostAtomicCapabilities(unsigned* capabilities, const cudaAtomicOperation* operations,
                                                unsigned count, int device) {
  return forwardWithoutContext(cuDeviceGetHostAtomicCapabilities, capabilities, operations, count, device);
}

cudaError_t cudaDeviceGetP2PAtomicCapabilities(unsigned* capabilities, const cudaAtomicOperation* operations,
                                               unsigned count, int srcDevice, int dstDevice) {
  return forwardWithoutContext(cuDeviceGetP2PAtomicCapabilities, capabilities, operations, count, srcDevice,
                               dstDevice);
}
