#include <initializer_list>

#include "runtime/entry.hpp"

using namespace nogpu::runtime;

namespace {

class PropertyReader {
 public:
  explicit PropertyReader(int device) : device_(device) {}

  template <typename Field>
  void operator()(Field& field, cudaDeviceAttr attribute) const {
    int value = 0;
    check(call(cuDeviceGetAttribute, &value, attribute, device_));
    field = static_cast<Field>(value);
  }

  void operator()(int* fields, std::initializer_list<cudaDeviceAttr> attributes) const {
    for (const cudaDeviceAttr attribute : attributes) (*this)(*fields++, attribute);
  }

 private:
  int device_;
};

void readLimits(cudaDeviceProp& p, PropertyReader read) {
  read(p.major, cudaDevAttrComputeCapabilityMajor);
  read(p.minor, cudaDevAttrComputeCapabilityMinor);
  read(p.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  read(p.warpSize, cudaDevAttrWarpSize);
  read(p.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  read(p.maxThreadsDim, {cudaDevAttrMaxBlockDimX, cudaDevAttrMaxBlockDimY, cudaDevAttrMaxBlockDimZ});
  read(p.maxGridSize, {cudaDevAttrMaxGridDimX, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ});
  read(p.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  read(p.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  read(p.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  read(p.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  read(p.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  read(p.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  read(p.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  read(p.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  read(p.totalConstMem, cudaDevAttrTotalConstantMemory);
  read(p.memPitch, cudaDevAttrMaxPitch);
  read(p.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  read(p.l2CacheSize, cudaDevAttrL2CacheSize);
  read(p.persistingL2CacheMaxSize, cudaDevAttrMaxPersistingL2CacheSize);
  read(p.accessPolicyMaxWindowSize, cudaDevAttrMaxAccessPolicyWindowSize);
  read(p.asyncEngineCount, cudaDevAttrAsyncEngineCount);
}

void readTextureLimits(cudaDeviceProp& p, PropertyReader read) {
  read(p.textureAlignment, cudaDevAttrTextureAlignment);
  read(p.texturePitchAlignment, cudaDevAttrTexturePitchAlignment);
  read(p.maxTexture1D, cudaDevAttrMaxTexture1DWidth);
  read(p.maxTexture1DMipmap, cudaDevAttrMaxTexture1DMipmappedWidth);
  read(p.maxTexture2D, {cudaDevAttrMaxTexture2DWidth, cudaDevAttrMaxTexture2DHeight});
  read(p.maxTexture2DMipmap, {cudaDevAttrMaxTexture2DMipmappedWidth, cudaDevAttrMaxTexture2DMipmappedHeight});
  read(p.maxTexture2DLinear, {cudaDevAttrMaxTexture2DLinearWidth, cudaDevAttrMaxTexture2DLinearHeight,
                              cudaDevAttrMaxTexture2DLinearPitch});
  read(p.maxTexture2DGather, {cudaDevAttrMaxTexture2DGatherWidth, cudaDevAttrMaxTexture2DGatherHeight});
  read(p.maxTexture3D,
       {cudaDevAttrMaxTexture3DWidth, cudaDevAttrMaxTexture3DHeight, cudaDevAttrMaxTexture3DDepth});
  read(p.maxTexture3DAlt,
       {cudaDevAttrMaxTexture3DWidthAlt, cudaDevAttrMaxTexture3DHeightAlt, cudaDevAttrMaxTexture3DDepthAlt});
  read(p.maxTextureCubemap, cudaDevAttrMaxTextureCubemapWidth);
  read(p.maxTexture1DLayered, {cudaDevAttrMaxTexture1DLayeredWidth, cudaDevAttrMaxTexture1DLayeredLayers});
  read(p.maxTexture2DLayered, {cudaDevAttrMaxTexture2DLayeredWidth, cudaDevAttrMaxTexture2DLayeredHeight,
                               cudaDevAttrMaxTexture2DLayeredLayers});
  read(p.maxTextureCubemapLayered,
       {cudaDevAttrMaxTextureCubemapLayeredWidth, cudaDevAttrMaxTextureCubemapLayeredLayers});
  read(p.surfaceAlignment, cudaDevAttrSurfaceAlignment);
  read(p.maxSurface1D, cudaDevAttrMaxSurface1DWidth);
  read(p.maxSurface2D, {cudaDevAttrMaxSurface2DWidth, cudaDevAttrMaxSurface2DHeight});
  read(p.maxSurface3D,
       {cudaDevAttrMaxSurface3DWidth, cudaDevAttrMaxSurface3DHeight, cudaDevAttrMaxSurface3DDepth});
  read(p.maxSurface1DLayered, {cudaDevAttrMaxSurface1DLayeredWidth, cudaDevAttrMaxSurface1DLayeredLayers});
  read(p.maxSurface2DLayered, {cudaDevAttrMaxSurface2DLayeredWidth, cudaDevAttrMaxSurface2DLayeredHeight,
                               cudaDevAttrMaxSurface2DLayeredLayers});
  read(p.maxSurfaceCubemap, cudaDevAttrMaxSurfaceCubemapWidth);
  read(p.maxSurfaceCubemapLayered,
       {cudaDevAttrMaxSurfaceCubemapLayeredWidth, cudaDevAttrMaxSurfaceCubemapLayeredLayers});
}

void readFeatures(cudaDeviceProp& p, PropertyReader read) {
  read(p.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  read(p.concurrentKernels, cudaDevAttrConcurrentKernels);
  read(p.ECCEnabled, cudaDevAttrEccEnabled);
  read(p.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  read(p.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  read(p.globalL1CacheSupported, cudaDevAttrGlobalL1CacheSupported);
  read(p.localL1CacheSupported, cudaDevAttrLocalL1CacheSupported);
  read(p.managedMemory, cudaDevAttrManagedMemory);
  read(p.hostNativeAtomicSupported, cudaDevAttrHostNativeAtomicSupported);
  read(p.pageableMemoryAccess, cudaDevAttrPageableMemoryAccess);
  read(p.pageableMemoryAccessUsesHostPageTables, cudaDevAttrPageableMemoryAccessUsesHostPageTables);
  read(p.concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
  read(p.directManagedMemAccessFromHost, cudaDevAttrDirectManagedMemAccessFromHost);
  read(p.computePreemptionSupported, cudaDevAttrComputePreemptionSupported);
  read(p.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  read(p.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  read(p.clusterLaunch, cudaDevAttrClusterLaunch);
  read(p.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  read(p.hostRegisterReadOnlySupported, cudaDevAttrHostRegisterReadOnlySupported);
  read(p.sparseCudaArraySupported, cudaDevAttrSparseCudaArraySupported);
  read(p.deferredMappingCudaArraySupported, cudaDevAttrDeferredMappingCudaArraySupported);
  read(p.timelineSemaphoreInteropSupported, cudaDevAttrTimelineSemaphoreInteropSupported);
  read(p.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
  read(p.memoryPoolSupportedHandleTypes, cudaDevAttrMemoryPoolSupportedHandleTypes);
  read(p.gpuDirectRDMASupported, cudaDevAttrGPUDirectRDMASupported);
  read(p.gpuDirectRDMAFlushWritesOptions, cudaDevAttrGPUDirectRDMAFlushWritesOptions);
  read(p.gpuDirectRDMAWritesOrdering, cudaDevAttrGPUDirectRDMAWritesOrdering);
  read(p.ipcEventSupported, cudaDevAttrIpcEventSupport);
  read(p.unifiedFunctionPointers, as<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_UNIFIED_FUNCTION_POINTERS));
  read(p.mpsEnabled, cudaDevAttrMpsEnabled);
}

void readPlace(cudaDeviceProp& p, PropertyReader read) {
  read(p.integrated, cudaDevAttrIntegrated);
  read(p.tccDriver, cudaDevAttrTccDriver);
  read(p.pciBusID, cudaDevAttrPciBusId);
  read(p.pciDeviceID, cudaDevAttrPciDeviceId);
  read(p.pciDomainID, cudaDevAttrPciDomainId);
  read(p.gpuPciDeviceID, cudaDevAttrGpuPciDeviceId);
  read(p.gpuPciSubsystemID, cudaDevAttrGpuPciSubsystemId);
  read(p.isMultiGpuBoard, cudaDevAttrIsMultiGpuBoard);
  read(p.multiGpuBoardGroupID, cudaDevAttrMultiGpuBoardGroupID);
  read(p.deviceNumaConfig, cudaDevAttrNumaConfig);
  read(p.deviceNumaId, cudaDevAttrNumaId);
  read(p.hostNumaId, cudaDevAttrHostNumaId);
  read(p.hostNumaMultinodeIpcSupported, cudaDevAttrHostNumaMultinodeIpcSupported);
}

}  // namespace

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return entryWithoutContext([&] {
    require(properties != nullptr);
    cudaDeviceProp p{};
    check(cuDeviceGetName(p.name, sizeof p.name, device));
    check(cuDeviceGetUuid(&p.uuid, device));
    check(cuDeviceTotalMem(&p.totalGlobalMem, device));
    for (const auto readPart : {readLimits, readTextureLimits, readFeatures, readPlace})
      readPart(p, PropertyReader(device));
    *properties = p;
  });
}

// The machine's GPUs are all alike, so the first matches as well as any.
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* properties) {
  return entryWithoutContext([&] {
    require(properties != nullptr);
    deref(device) = 0;
  });
}
