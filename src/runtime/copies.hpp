#pragma once

#include "runtime/entry.hpp"

// The runtime's descriptions of copies, as the driver's.
namespace nogpu::runtime {

CUDA_MEMCPY3D describeCopy(const cudaMemcpy3DParms& copy);
CUDA_MEMCPY3D describeCopy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);
CUDA_MEMCPY3D describeCopyToSymbol(const void* symbol, const void* from, std::size_t bytes,
                                   std::size_t offset, cudaMemcpyKind kind);
CUDA_MEMCPY3D describeCopyFromSymbol(void* to, const void* symbol, std::size_t bytes, std::size_t offset,
                                     cudaMemcpyKind kind);

cudaMemcpy3DParms runtimeCopy(const CUDA_MEMCPY3D& copy);

// The bytes in one element of an array.
std::size_t elementBytes(CUarray array);

}  // namespace nogpu::runtime
