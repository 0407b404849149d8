#pragma once

// Programs may keep cuBLASLt's descriptors in their own memory and copy them, so these are plain data that
// fit the header's opaque types. A tag tells an initialised one.

#include <cublasLt.h>

#include "libs/common/elements.hpp"
#include "libs/common/objects.hpp"

struct cublasLtContext {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::lt {

struct Layout {
  using Opaque = cublasLtMatrixLayoutOpaque_t;
  static constexpr std::uint32_t kTag = 0x4c744c31;
  std::uint32_t tag = kTag;
  Type type;
  Index rows, columns, ld;
  cublasLtOrder_t order = CUBLASLT_ORDER_COL;
  std::int32_t batchCount = 1;
  Index batchStride = 0;
  Index planeOffset = 0;
  cublasLtBatchMode_t batchMode = CUBLASLT_BATCH_MODE_STRIDED;
};

struct Matmul {
  using Opaque = cublasLtMatmulDescOpaque_t;
  static constexpr std::uint32_t kTag = 0x4c744d31;
  std::uint32_t tag = kTag;
  cublasComputeType_t compute;
  Type scale;
  cublasLtPointerMode_t pointerMode = CUBLASLT_POINTER_MODE_HOST;
  cublasOperation_t transA = CUBLAS_OP_N, transB = CUBLAS_OP_N, transC = CUBLAS_OP_N;
  cublasFillMode_t fill = CUBLAS_FILL_MODE_FULL;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  std::int32_t biasType = -1, auxType = -1;
  void *bias = nullptr, *aux = nullptr;
  Index biasStride = 0, auxLd = 0, auxStride = 0, alphaVectorStride = 0;
  const void *aScale = nullptr, *bScale = nullptr, *cScale = nullptr, *dScale = nullptr;
  void* dAmax = nullptr;
  std::int32_t aScaleMode = 0, bScaleMode = 0, cScaleMode = 0, dScaleMode = 0;
  // Hints that no result here depends on.
  std::int32_t smCountTarget = 0;
  std::int8_t fastAccumulation = 0;
};

struct Transform {
  using Opaque = cublasLtMatrixTransformDescOpaque_t;
  static constexpr std::uint32_t kTag = 0x4c745431;
  std::uint32_t tag = kTag;
  Type scale;
  cublasLtPointerMode_t pointerMode = CUBLASLT_POINTER_MODE_HOST;
  cublasOperation_t transA = CUBLAS_OP_N, transB = CUBLAS_OP_N;
};

// The one algorithm needs no workspace and no alignment, so it meets every preference.
struct Preference {
  using Opaque = cublasLtMatmulPreferenceOpaque_t;
  static constexpr std::uint32_t kTag = 0x4c745031;
  std::uint32_t tag = kTag;
  std::uint32_t searchMode = CUBLASLT_SEARCH_BEST_FIT, reductionMask = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t alignA = 256, alignB = 256, alignC = 256, alignD = 256;
  float waves = 0;
  std::uint64_t workspace = 0, implementationMask = ~std::uint64_t{0};
};

struct Algorithm {
  using Opaque = cublasLtMatmulAlgo_t;
  static constexpr std::uint32_t kTag = 0x4c744131;
  std::uint32_t tag = kTag;
  std::int32_t id = 0, tile = 0, splitK = 1, reduction = 0, swizzling = 0, custom = 0, stages = 0;
  std::uint16_t innerShape = 0, clusterShape = 0;
};

template <typename Descriptor>
Descriptor& open(const typename Descriptor::Opaque* opaque, const char* name = "the descriptor") {
  static_assert(sizeof(Descriptor) <= sizeof(*opaque));
  auto& descriptor = reinterpret_cast<Descriptor&>(const_cast<Descriptor::Opaque&>(deref(opaque, name)));
  require(descriptor.tag == Descriptor::kTag, "{} is not initialised", name);
  return descriptor;
}

template <typename Descriptor>
void initialise(typename Descriptor::Opaque* opaque, std::size_t size, const Descriptor& value) {
  if (size < sizeof(Descriptor)) refuse(Fault::NoMemory, "the descriptor has only {} bytes", size);
  new (&deref(opaque, "the descriptor")) Descriptor(value);
}

inline void requireHandle(cublasLtHandle_t handle) {
  // A handle of cuBLAS may stand for one of cuBLASLt, so only null can be refused.
  if (handle == nullptr) refuse(Fault::NotInitialized, "the handle is null");
}

}  // namespace nogpu::libs::lt
