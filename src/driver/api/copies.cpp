// Copies and memsets.
#include <bit>

#include "driver/transfer.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

constexpr auto kSync = CallForm::Synchronous;
constexpr auto kAsync = CallForm::Asynchronous;

Operand onHost(const void* pointer) { return {CU_MEMORYTYPE_HOST, device::toAddress(pointer)}; }
Operand onDevice(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }
Operand anywhere(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

CUresult copyBytes(Operand to, Operand from, std::size_t bytes, CallForm form, CUstream stream = nullptr,
                   Reach reach = Reach::OwnDevice) {
  const CUDA_MEMCPY3D description{.srcMemoryType = from.type,
                                  .srcHost = device::toPointer(from.address),
                                  .srcDevice = from.address,
                                  .dstMemoryType = to.type,
                                  .dstHost = device::toPointer(to.address),
                                  .dstDevice = to.address,
                                  .WidthInBytes = bytes,
                                  .Height = 1,
                                  .Depth = 1};
  return entry([&] { copy(healthyStream(stream), description, form, reach); });
}

CUDA_MEMCPY3D asBox(const CUDA_MEMCPY3D& box) { return box; }

// Only the contexts are in place of reserved fields.
CUDA_MEMCPY3D asBox(const CUDA_MEMCPY3D_PEER& peer) {
  auto box = std::bit_cast<CUDA_MEMCPY3D>(peer);
  box.reserved0 = box.reserved1 = nullptr;
  return box;
}

CUDA_MEMCPY3D asBox(const CUDA_MEMCPY2D& d) {
  return {d.srcXInBytes,
          d.srcY,
          0,
          0,
          d.srcMemoryType,
          d.srcHost,
          d.srcDevice,
          d.srcArray,
          nullptr,
          d.srcPitch,
          0,
          d.dstXInBytes,
          d.dstY,
          0,
          0,
          d.dstMemoryType,
          d.dstHost,
          d.dstDevice,
          d.dstArray,
          nullptr,
          d.dstPitch,
          0,
          d.WidthInBytes,
          d.Height,
          1};
}

template <typename Description>
CUresult copyBox(const Description* description, CallForm form, CUstream stream = nullptr) {
  return entry([&] { copy(healthyStream(stream), asBox(deref(description)), form); });
}

// Addresses are unique across devices, so the contexts of a peer copy need only exist.
template <typename Copy>
CUresult betweenContexts(CUcontext to, CUcontext from, const Copy& doCopy) {
  return entry([&] {
    resolveContext(to);
    resolveContext(from);
    return doCopy();
  });
}

CUresult copyPeerBox(const CUDA_MEMCPY3D_PEER* description, CallForm form, CUstream stream = nullptr) {
  if (description == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return betweenContexts(description->dstContext, description->srcContext,
                         [&] { copy(healthyStream(stream), asBox(*description), form, Reach::Peers); });
}

template <typename Element>
CUresult fillRows(CUdeviceptr address, std::size_t pitch, Element value, std::size_t width,
                  std::size_t height, CallForm form, CUstream stream = nullptr) {
  return entry([&] {
    const Queue queue = healthyStream(stream);
    fill(queue, {address, pitch, value, sizeof value, width, height, queue.context->handle()}, form);
  });
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return copyBytes(anywhere(to), anywhere(from), bytes, kSync);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copyBytes(anywhere(to), anywhere(from), bytes, kAsync, stream);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, std::size_t bytes) {
  return copyBytes(onDevice(to), onHost(from), bytes, kSync);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copyBytes(onDevice(to), onHost(from), bytes, kAsync, stream);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, std::size_t bytes) {
  return copyBytes(onHost(to), onDevice(from), bytes, kSync);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copyBytes(onHost(to), onDevice(from), bytes, kAsync, stream);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  return copyBytes(onDevice(to), onDevice(from), bytes, kSync);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copyBytes(onDevice(to), onDevice(from), bytes, kAsync, stream);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext,
                      std::size_t bytes) {
  return betweenContexts(toContext, fromContext, [&] {
    return copyBytes(onDevice(to), onDevice(from), bytes, kSync, nullptr, Reach::Peers);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext,
                           std::size_t bytes, CUstream stream) {
  return betweenContexts(toContext, fromContext, [&] {
    return copyBytes(onDevice(to), onDevice(from), bytes, kAsync, stream, Reach::Peers);
  });
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* description) { return copyBox(description, kSync); }

CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* description) { return copyBox(description, kSync); }

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* description, CUstream stream) {
  return copyBox(description, kAsync, stream);
}

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D* description) { return copyBox(description, kSync); }

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* description, CUstream stream) {
  return copyBox(description, kAsync, stream);
}

CUresult cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER* description) { return copyPeerBox(description, kSync); }

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* description, CUstream stream) {
  return copyPeerBox(description, kAsync, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, std::size_t count) {
  return fillRows(to, 0, value, count, 1, kSync);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t count, CUstream stream) {
  return fillRows(to, 0, value, count, 1, kAsync, stream);
}

CUresult cuMemsetD2D8_v2(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                         std::size_t height) {
  return fillRows(to, pitch, value, width, height, kSync);
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, std::size_t pitch, unsigned char value, std::size_t width,
                           std::size_t height, CUstream stream) {
  return fillRows(to, pitch, value, width, height, kAsync, stream);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, std::size_t count) {
  return fillRows(to, 0, value, count, 1, kSync);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, std::size_t count, CUstream stream) {
  return fillRows(to, 0, value, count, 1, kAsync, stream);
}

CUresult cuMemsetD2D16_v2(CUdeviceptr to, std::size_t pitch, unsigned short value, std::size_t width,
                          std::size_t height) {
  return fillRows(to, pitch, value, width, height, kSync);
}

CUresult cuMemsetD2D16Async(CUdeviceptr to, std::size_t pitch, unsigned short value, std::size_t width,
                            std::size_t height, CUstream stream) {
  return fillRows(to, pitch, value, width, height, kAsync, stream);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, std::size_t count) {
  return fillRows(to, 0, value, count, 1, kSync);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return fillRows(to, 0, value, count, 1, kAsync, stream);
}

CUresult cuMemsetD2D32_v2(CUdeviceptr to, std::size_t pitch, unsigned value, std::size_t width,
                          std::size_t height) {
  return fillRows(to, pitch, value, width, height, kSync);
}

CUresult cuMemsetD2D32Async(CUdeviceptr to, std::size_t pitch, unsigned value, std::size_t width,
                            std::size_t height, CUstream stream) {
  return fillRows(to, pitch, value, width, height, kAsync, stream);
}
