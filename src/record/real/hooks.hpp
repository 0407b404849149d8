#pragma once

#include "record/real/real_call.hpp"
#include "record/real/timing.hpp"

// What the recorder learns from the arguments of a call. Each hook has its function's symbol as its name, and
// serves the per-thread twin too.
namespace nogpu::record::hooks {

inline std::uint64_t bytesOf(const CUDA_MEMCPY2D& box) { return box.WidthInBytes * box.Height; }
inline std::uint64_t bytesOf(const CUDA_MEMCPY3D& box) { return box.WidthInBytes * box.Height * box.Depth; }

template <typename Box>
RealTransfer transferOf(const Box& box) {
  const RealTransfer unified = transferBetween(box.dstDevice, box.srcDevice, bytesOf(box));
  const auto isOnHost = [](CUmemorytype type, bool ifUnified) {
    return type == CU_MEMORYTYPE_UNIFIED ? ifUnified : type == CU_MEMORYTYPE_HOST;
  };
  return {isOnHost(box.srcMemoryType, unified.fromHost), isOnHost(box.dstMemoryType, unified.toHost),
          unified.bytes};
}

inline void cuGetProcAddress(RealCall& call, const char* name, void** address, int version, cuuint64_t flags,
                             auto...) {
  call.findsFunction(name, address, version, flags);
}
inline void cuGetProcAddress_v2(RealCall& call, const char* name, void** address, int version,
                                cuuint64_t flags, auto...) {
  call.findsFunction(name, address, version, flags);
}

inline void cuLibraryLoadData(RealCall&, auto, const void* image, auto...) { noteImage(image, std::nullopt); }
inline void cuModuleLoadData(RealCall&, auto, const void* image, auto...) { noteImage(image, std::nullopt); }
inline void cuModuleLoadDataEx(RealCall&, auto, const void* image, auto...) {
  noteImage(image, std::nullopt);
}
inline void cuModuleLoadFatBinary(RealCall&, auto, const void* image, auto...) {
  noteImage(image, std::nullopt);
}

inline void cuLaunchKernel(RealCall& call, CUfunction function, unsigned, unsigned, unsigned, unsigned,
                           unsigned, unsigned, unsigned, CUstream stream, auto...) {
  call.launchesKernel(function, stream);
}
inline void cuLaunchCooperativeKernel(RealCall& call, CUfunction function, unsigned, unsigned, unsigned,
                                      unsigned, unsigned, unsigned, unsigned, CUstream stream, auto...) {
  call.launchesKernel(function, stream);
}
inline void cuLaunchKernelEx(RealCall& call, const CUlaunchConfig* launch, CUfunction function, auto...) {
  if (launch != nullptr) call.launchesKernel(function, launch->hStream);
}
inline void cuGraphLaunch(RealCall& call, CUgraphExec, CUstream stream) { call.launchesGraph(stream); }

inline void cuMemcpyHtoD_v2(RealCall& call, auto, auto, std::size_t bytes) {
  call.copiesAndWaits({true, false, bytes});
}
inline void cuMemcpyHtoDAsync_v2(RealCall& call, auto, auto, std::size_t bytes, CUstream stream) {
  call.copies({{true, false, bytes}}, stream);
}
inline void cuMemcpyDtoH_v2(RealCall& call, auto, auto, std::size_t bytes) {
  call.copiesAndWaits({false, true, bytes});
}
inline void cuMemcpyDtoHAsync_v2(RealCall& call, auto, auto, std::size_t bytes, CUstream stream) {
  call.copies({{false, true, bytes}}, stream);
}
inline void cuMemcpyDtoD_v2(RealCall& call, auto, auto, std::size_t bytes) {
  call.copiesAndWaits({false, false, bytes});
}
inline void cuMemcpyDtoDAsync_v2(RealCall& call, auto, auto, std::size_t bytes, CUstream stream) {
  call.copies({{false, false, bytes}}, stream);
}
inline void cuMemcpy(RealCall& call, CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  call.copiesAndWaits(transferBetween(to, from, bytes));
}
inline void cuMemcpyAsync(RealCall& call, CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                          CUstream stream) {
  call.copies({transferBetween(to, from, bytes)}, stream);
}
inline void cuMemcpy2D_v2(RealCall& call, const auto* box) {
  if (box != nullptr) call.copiesAndWaits(transferOf(*box));
}
inline void cuMemcpy2DUnaligned_v2(RealCall& call, const auto* box) {
  if (box != nullptr) call.copiesAndWaits(transferOf(*box));
}
inline void cuMemcpy3D_v2(RealCall& call, const auto* box) {
  if (box != nullptr) call.copiesAndWaits(transferOf(*box));
}
inline void cuMemcpy2DAsync_v2(RealCall& call, const auto* box, CUstream stream) {
  if (box != nullptr) call.copies({transferOf(*box)}, stream);
}
inline void cuMemcpy3DAsync_v2(RealCall& call, const auto* box, CUstream stream) {
  if (box != nullptr) call.copies({transferOf(*box)}, stream);
}
inline void cuMemcpyBatchAsync_v2(RealCall& call, const CUdeviceptr* to, const CUdeviceptr* from,
                                  const std::size_t* sizes, std::size_t count, auto, auto, auto,
                                  CUstream stream) {
  if (to == nullptr || from == nullptr || sizes == nullptr) return;
  std::vector<RealTransfer> transfers(count);
  for (std::size_t index = 0; index < count; ++index)
    transfers[index] = transferBetween(to[index], from[index], sizes[index]);
  call.copies(std::move(transfers), stream);
}

inline void cuCtxSynchronize(RealCall& call) { call.waits(); }
inline void cuCtxSynchronize_v2(RealCall& call, auto) { call.waits(); }
inline void cuEventSynchronize(RealCall& call, auto) { call.waits(); }
inline void cuStreamSynchronize(RealCall& call, auto) { call.waits(); }

inline void cuMemAlloc_v2(RealCall& call, CUdeviceptr* address, std::size_t bytes, auto...) {
  call.allocates(address, bytes);
}
inline void cuMemAllocAsync(RealCall& call, CUdeviceptr* address, std::size_t bytes, auto...) {
  call.allocates(address, bytes);
}
inline void cuMemAllocFromPoolAsync(RealCall& call, CUdeviceptr* address, std::size_t bytes, auto...) {
  call.allocates(address, bytes);
}
inline void cuMemAllocManaged(RealCall& call, CUdeviceptr* address, std::size_t bytes, auto...) {
  call.allocates(address, bytes);
}
inline void cuMemAllocPitch_v2(RealCall& call, CUdeviceptr* address, auto, std::size_t width,
                               std::size_t height, auto) {
  call.allocates(address, width * height);
}
inline void cuMemFree_v2(RealCall& call, CUdeviceptr address, auto...) { call.frees(address); }
inline void cuMemFreeAsync(RealCall& call, CUdeviceptr address, auto...) { call.frees(address); }

inline void cuCtxDestroy_v2(RealCall&, auto) { closeWork(); }
inline void cuDevicePrimaryCtxRelease_v2(RealCall&, auto) { closeWork(); }
inline void cuDevicePrimaryCtxReset_v2(RealCall&, auto) { closeWork(); }

}  // namespace nogpu::record::hooks
