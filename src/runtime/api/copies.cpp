// Copies and memsets.
#include "runtime/copies.hpp"

#include <bit>

#include "runtime/contexts.hpp"
#include "runtime/registry.hpp"

using namespace nogpu::runtime;

namespace {

cudaError_t copyNow(const auto& describe) {
  return entry([&] {
    const CUDA_MEMCPY3D copy = describe();
    return cuMemcpy3D(&copy);
  });
}

cudaError_t copyIn(cudaStream_t stream, const auto& describe) {
  return entry([&] {
    const CUDA_MEMCPY3D copy = describe();
    return cuMemcpy3DAsync(&copy, stream);
  });
}

CUDA_MEMCPY3D describeRows(void* to, size_t toPitch, const void* from, size_t fromPitch, size_t width,
                           size_t height, cudaMemcpyKind kind) {
  require(height == 0 || (width <= toPitch && width <= fromPitch), cudaErrorInvalidPitchValue);
  return describeCopy({.srcPtr = {as<void*>(from), fromPitch},
                       .dstPtr = {to, toPitch},
                       .extent = {width, height, 1},
                       .kind = kind});
}

// The driver's two descriptions differ only in having contexts in place of reserved fields.
CUDA_MEMCPY3D_PEER describePeerCopy(const cudaMemcpy3DPeerParms& copy) {
  CUcontext from = primaryContext(copy.srcDevice);
  CUcontext to = primaryContext(copy.dstDevice);
  auto peer = std::bit_cast<CUDA_MEMCPY3D_PEER>(
      describeCopy({copy.srcArray, copy.srcPos, copy.srcPtr, copy.dstArray, copy.dstPos, copy.dstPtr,
                    copy.extent, cudaMemcpyDeviceToDevice}));
  peer.srcContext = from;
  peer.dstContext = to;
  return peer;
}

// Calls fillRows(address, rows) for the whole extent if its slices adjoin, or else for each slice.
cudaError_t fillSlices(cudaPitchedPtr to, cudaExtent extent, const auto& fillRows) {
  return entry([&] {
    const auto first = as<CUdeviceptr>(to.ptr);
    // With nothing to fill, the stream is still checked.
    if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return check(fillRows(first, 0));
    require(extent.depth == 1 || extent.height <= to.ysize);
    if (extent.height == to.ysize) return check(fillRows(first, extent.height * extent.depth));
    for (size_t z = 0; z < extent.depth; ++z)
      check(fillRows(first + (z * to.ysize * to.pitch), extent.height));
  });
}

}  // namespace

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return copyNow([&] { return describeCopy(to, from, bytes, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copyIn(stream, [&] { return describeCopy(to, from, bytes, kind); });
}

cudaError_t cudaMemcpy2D(void* to, size_t toPitch, const void* from, size_t fromPitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  return copyNow([&] { return describeRows(to, toPitch, from, fromPitch, width, height, kind); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t toPitch, const void* from, size_t fromPitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copyIn(stream, [&] { return describeRows(to, toPitch, from, fromPitch, width, height, kind); });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  return copyNow([&] { return describeCopy(deref(copy)); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return copyIn(stream, [&] { return describeCopy(deref(copy)); });
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* copy) {
  return entry([&] {
    const auto peer = describePeerCopy(deref(copy));
    return cuMemcpy3DPeer(&peer);
  });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* copy, cudaStream_t stream) {
  return entry([&] {
    const auto peer = describePeerCopy(deref(copy));
    return cuMemcpy3DPeerAsync(&peer, stream);
  });
}

cudaError_t cudaMemcpyPeer(void* to, int toDevice, const void* from, int fromDevice, size_t bytes) {
  return entry([&] {
    return call(cuMemcpyPeer, to, primaryContext(toDevice), from, primaryContext(fromDevice), bytes);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int toDevice, const void* from, int fromDevice, size_t bytes,
                                cudaStream_t stream) {
  return entry([&] {
    return call(cuMemcpyPeerAsync, to, primaryContext(toDevice), from, primaryContext(fromDevice), bytes,
                stream);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return copyNow([&] { return describeCopyToSymbol(symbol, from, bytes, offset, kind); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return copyIn(stream, [&] { return describeCopyToSymbol(symbol, from, bytes, offset, kind); });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return copyNow([&] { return describeCopyFromSymbol(to, symbol, bytes, offset, kind); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copyIn(stream, [&] { return describeCopyFromSymbol(to, symbol, bytes, offset, kind); });
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return entry([&] { deref(address) = as<void*>(findSymbol(symbol).address); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return entry([&] { deref(size) = findSymbol(symbol).size; });
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* sizes, size_t count,
                                 cudaMemcpyAttributes* attributes, size_t* firstCopies, size_t attributeCount,
                                 cudaStream_t stream) {
  return forward(cuMemcpyBatchAsync, to, from, sizes, count, attributes, firstCopies, attributeCount, stream);
}

cudaError_t cudaMemcpy3DBatchAsync(size_t count, cudaMemcpy3DBatchOp* copies, unsigned long long flags,
                                   cudaStream_t stream) {
  return forward(cuMemcpy3DBatchAsync, count, copies, flags, stream);
}

cudaError_t cudaMemcpyWithAttributesAsync(void* to, const void* from, size_t bytes,
                                          cudaMemcpyAttributes* attributes, cudaStream_t stream) {
  return forward(cuMemcpyWithAttributesAsync, to, from, bytes, attributes, stream);
}

cudaError_t cudaMemcpy3DWithAttributesAsync(cudaMemcpy3DBatchOp* copy, unsigned long long flags,
                                            cudaStream_t stream) {
  return forward(cuMemcpy3DWithAttributesAsync, copy, flags, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) { return forward(cuMemsetD8, to, value, bytes); }

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return forward(cuMemsetD8Async, to, value, bytes, stream);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return forward(cuMemsetD2D8, to, pitch, value, width, height);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return forward(cuMemsetD2D8Async, to, pitch, value, width, height, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return fillSlices(to, extent, [&](CUdeviceptr first, size_t rows) {
    return cuMemsetD2D8(first, to.pitch, value, extent.width, rows);
  });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  return fillSlices(to, extent, [&](CUdeviceptr first, size_t rows) {
    return cuMemsetD2D8Async(first, to.pitch, value, extent.width, rows, stream);
  });
}
