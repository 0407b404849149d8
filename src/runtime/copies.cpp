#include "runtime/copies.hpp"

#include "runtime/channels.hpp"
#include "runtime/registry.hpp"

namespace nogpu::runtime {
namespace {

CUmemorytype sideType(cudaMemcpyKind kind, bool isSource) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  const bool onDevice = kind == cudaMemcpyDeviceToDevice ||
                        kind == (isSource ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice);
  return onDevice ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

// The fields of one side of a CUDA_MEMCPY3D.
template <typename HostPointer>
struct Side {
  CUmemorytype& type;
  HostPointer& host;
  CUdeviceptr& device;
  CUarray& array;
  std::size_t &x, &y, &z, &pitch, &height;

  void set(CUmemorytype pointerType, cudaArray_t fromArray, cudaPos position, cudaPitchedPtr pointer,
           const CUDA_MEMCPY3D& copy) const {
    require((fromArray == nullptr) != (pointer.ptr == nullptr));
    x = position.x;
    y = position.y;
    z = position.z;
    if (fromArray != nullptr) {
      require(pointerType != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
      type = CU_MEMORYTYPE_ARRAY;
      array = as<CUarray>(fromArray);
      x *= elementBytes(array);
      return;
    }
    require(pointer.pitch >= copy.WidthInBytes || (copy.Height == 1 && copy.Depth == 1),
            cudaErrorInvalidPitchValue);
    type = pointerType;
    if (type == CU_MEMORYTYPE_HOST) {
      host = pointer.ptr;
    } else {
      device = as<CUdeviceptr>(pointer.ptr);
    }
    pitch = pointer.pitch;
    height = pointer.ysize;
  }

  void get(cudaArray_t& toArray, cudaPos& position, cudaPitchedPtr& pointer) const {
    position = {x, y, z};
    if (type == CU_MEMORYTYPE_ARRAY) {
      toArray = as<cudaArray_t>(array);
      position.x /= elementBytes(array);
    } else {
      pointer = {type == CU_MEMORYTYPE_HOST ? as<void*>(host) : as<void*>(device), pitch, pitch, height};
    }
  }
};

Side<const void*> sourceOf(CUDA_MEMCPY3D& c) {
  return {c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray, c.srcXInBytes,
          c.srcY,          c.srcZ,    c.srcPitch,  c.srcHeight};
}

Side<void*> destinationOf(CUDA_MEMCPY3D& c) {
  return {c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray, c.dstXInBytes,
          c.dstY,          c.dstZ,    c.dstPitch,  c.dstHeight};
}

// With an array on either side, widths count its elements.
std::size_t widthUnit(cudaArray_t source, cudaArray_t destination) {
  cudaArray_t array = source != nullptr ? source : destination;
  return array != nullptr ? elementBytes(as<CUarray>(array)) : 1;
}

void* symbolBytes(const void* symbol, std::size_t bytes, std::size_t offset) {
  const Symbol found = findSymbol(symbol);
  require(offset <= found.size && bytes <= found.size - offset);
  return as<void*>(found.address + offset);
}

}  // namespace

std::size_t elementBytes(CUarray array) { return formatOf(as<cudaArray_t>(array)).texel().elementBytes(); }

CUDA_MEMCPY3D describeCopy(const cudaMemcpy3DParms& copy) {
  CUDA_MEMCPY3D result{};
  const CUmemorytype from = sideType(copy.kind, true);
  const CUmemorytype to = sideType(copy.kind, false);
  result.WidthInBytes = copy.extent.width * widthUnit(copy.srcArray, copy.dstArray);
  result.Height = copy.extent.height;
  result.Depth = copy.extent.depth;
  if (result.WidthInBytes == 0 || result.Height == 0 || result.Depth == 0) return result;
  sourceOf(result).set(from, copy.srcArray, copy.srcPos, copy.srcPtr, result);
  destinationOf(result).set(to, copy.dstArray, copy.dstPos, copy.dstPtr, result);
  return result;
}

CUDA_MEMCPY3D describeCopy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return describeCopy({.srcPtr = {as<void*>(from)}, .dstPtr = {to}, .extent = {bytes, 1, 1}, .kind = kind});
}

CUDA_MEMCPY3D describeCopyToSymbol(const void* symbol, const void* from, std::size_t bytes,
                                   std::size_t offset, cudaMemcpyKind kind) {
  void* to = symbolBytes(symbol, bytes, offset);
  require(sideType(kind, false) != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  return describeCopy(to, from, bytes, kind);
}

CUDA_MEMCPY3D describeCopyFromSymbol(void* to, const void* symbol, std::size_t bytes, std::size_t offset,
                                     cudaMemcpyKind kind) {
  const void* from = symbolBytes(symbol, bytes, offset);
  require(sideType(kind, true) != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  return describeCopy(to, from, bytes, kind);
}

cudaMemcpy3DParms runtimeCopy(const CUDA_MEMCPY3D& copy) {
  CUDA_MEMCPY3D fields = copy;
  cudaMemcpy3DParms result{};
  sourceOf(fields).get(result.srcArray, result.srcPos, result.srcPtr);
  destinationOf(fields).get(result.dstArray, result.dstPos, result.dstPtr);
  result.extent = {copy.WidthInBytes / widthUnit(result.srcArray, result.dstArray), copy.Height, copy.Depth};
  const bool toHost = copy.dstMemoryType == CU_MEMORYTYPE_HOST;
  if (copy.srcMemoryType == CU_MEMORYTYPE_UNIFIED || copy.dstMemoryType == CU_MEMORYTYPE_UNIFIED) {
    result.kind = cudaMemcpyDefault;
  } else if (copy.srcMemoryType == CU_MEMORYTYPE_HOST) {
    result.kind = toHost ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
  } else {
    result.kind = toHost ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
  }
  return result;
}

}  // namespace nogpu::runtime
