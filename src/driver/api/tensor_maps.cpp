#include <algorithm>
#include <cstring>
#include <limits>

#include "device/async/tensor_map.hpp"
#include "driver/context.hpp"
#include "driver/driver.hpp"
#include "driver/entry.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

using abi::CopyElement;
using abi::SwizzleAtom;
using abi::TensorKind;
using abi::TensorMap;

constexpr std::uint64_t kLeastLargeBytes = std::uint64_t{128} * 1024;

// What every kind of map is made from.
struct Tensor {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* sizes;
  const cuuint64_t* strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

void requireOfMap(bool condition, std::string_view problem) {
  if (!condition) fail(CUDA_ERROR_INVALID_VALUE, "invalid tensor map: {}", problem);
}

bool isBlackwellOrLater() { return state().gpu.sm >= 100; }

void checkStorage(const CUtensorMap* storage) {
  resolveContext();
  if (state().gpu.sm < 90) fail(CUDA_ERROR_NOT_SUPPORTED, "the {} has no tensor maps", state().gpu.name);
  require(storage != nullptr);
  requireOfMap(reinterpret_cast<std::uintptr_t>(storage) % abi::kTensorMapAlignment == 0,
               "tensorMap must be aligned to 64 bytes");
}

// A value that is too large for its field stays too large for its rule.
template <typename Field>
Field saturated(std::uint64_t value) {
  return static_cast<Field>(std::min<std::uint64_t>(value, std::numeric_limits<Field>::max()));
}

CopyElement elementOf(CUtensorMapDataType type) {
  using enum CopyElement;
  constexpr std::array kElements{U8,  U16,  U32,    S32,  U64,     S64,   F16,      F32,
                                 F64, Bf16, F32Ftz, Tf32, Tf32Ftz, B4x16, B4x16P64, B6x16P32};
  requireOfMap(static_cast<std::size_t>(type) < kElements.size(), "tensorDataType is not a known type");
  return kElements[type];
}

TensorMap describe(TensorKind kind, const Tensor& tensor) {
  requireOfMap(tensor.rank >= 1 && tensor.rank <= abi::kMostTensorRank, "tensorRank must be from 1 to 5");
  require(tensor.sizes != nullptr && tensor.steps != nullptr &&
          (tensor.strides != nullptr || tensor.rank == 1));
  requireOfMap(tensor.promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "l2Promotion is not a known size");
  const unsigned swizzle = std::min(tensor.swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  TensorMap map{.address = reinterpret_cast<std::uintptr_t>(tensor.address),
                .kind = kind,
                .lastDimension = static_cast<std::uint8_t>(tensor.rank - 1),
                .element = elementOf(tensor.type),
                .interleave = saturated<std::uint8_t>(tensor.interleave),
                .swizzle = static_cast<std::uint8_t>(swizzle),
                .atom = SwizzleAtom{saturated<std::uint8_t>(tensor.swizzle - swizzle)},
                .fillsWithNan = saturated<std::uint8_t>(tensor.fill)};
  requireOfMap(isBlackwellOrLater() || (map.element < CopyElement::B4x16 && map.atom == SwizzleAtom::Bytes16),
               "packed types and swizzle atoms need compute capability 10.0");
  for (unsigned dimension = 0; dimension < tensor.rank; ++dimension) {
    map.sizes[dimension] = saturated<std::uint32_t>(tensor.sizes[dimension]);
    map.steps[dimension] = saturated<std::uint8_t>(tensor.steps[dimension]);
    if (dimension > 0) map.strides[dimension - 1] = tensor.strides[dimension - 1];
  }
  return map;
}

void setCorners(TensorMap& map, unsigned index, int lower, int upper) {
  requireOfMap(std::in_range<std::int16_t>(lower) && std::in_range<std::int16_t>(upper),
               "a corner of the pixel box is out of range");
  map.lowerCorner[index] = static_cast<std::int16_t>(lower);
  map.upperCorner[index] = static_cast<std::int16_t>(upper);
}

// Whether its first kLeastLargeBytes have no gaps.
bool isLargeAndDense(const TensorMap& map) {
  std::uint64_t bytes = std::uint64_t{map.sizes[0]} * device::bitsOf(map.element) / 8;
  for (unsigned dimension = 1; dimension < map.rank() && bytes < kLeastLargeBytes; ++dimension) {
    if (map.strides[dimension - 1] != bytes) return false;
    bytes *= map.sizes[dimension];
  }
  return bytes >= kLeastLargeBytes;
}

void check(const TensorMap& map) {
  const std::string problem = device::problemWith(map);
  requireOfMap(problem.empty(), problem);
}

TensorMap read(const CUtensorMap* storage) {
  checkStorage(storage);
  TensorMap map{};
  std::memcpy(&map, static_cast<const void*>(storage), sizeof map);
  check(map);
  return map;
}

// The storage may be less aligned than its type claims, so it is written as bytes.
bool write(void* storage, TensorMap map, CUtensorMapAllocClass wanted = CU_TENSOR_MAP_ALLOC_CLASS_AUTO) {
  check(map);
  const bool isLarge = isBlackwellOrLater() &&
                       (wanted == CU_TENSOR_MAP_ALLOC_CLASS_AUTO ? isLargeAndDense(map)
                                                                 : wanted == CU_TENSOR_MAP_ALLOC_CLASS_LARGE);
  map.allocationClass = isLarge ? TensorMap::kLargeClass : 0;
  std::memset(storage, 0, abi::kTensorMapBytes);
  std::memcpy(storage, &map, offsetof(TensorMap, upperCorner) + sizeof map.upperCorner);
  return isLarge;
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* storage, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return entry([&] {
    checkStorage(storage);
    TensorMap map = describe(TensorKind::Tiled, {type, rank, address, sizes, strides, steps, interleave,
                                                 swizzle, promotion, fill});
    require(box != nullptr);
    std::copy_n(box, rank, map.box.begin());
    write(storage, map);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* storage, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                 const int* lowerCorner, const int* upperCorner, cuuint32_t channels,
                                 cuuint32_t pixels, const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  return entry([&] {
    checkStorage(storage);
    TensorMap map = describe(TensorKind::Im2col, {type, rank, address, sizes, strides, steps, interleave,
                                                  swizzle, promotion, fill});
    require(lowerCorner != nullptr && upperCorner != nullptr);
    for (unsigned index = 0; index + 2 < rank; ++index)
      setCorners(map, index, lowerCorner[index], upperCorner[index]);
    map.box = {channels, pixels};
    write(storage, map);
  });
}

CUresult cuTensorMapEncodeIm2colWide(CUtensorMap* storage, CUtensorMapDataType type, cuuint32_t rank,
                                     void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                     int lowerCorner, int upperCorner, cuuint32_t channels, cuuint32_t pixels,
                                     const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                     CUtensorMapIm2ColWideMode mode, CUtensorMapSwizzle swizzle,
                                     CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return entry([&] {
    checkStorage(storage);
    if (!isBlackwellOrLater())
      fail(CUDA_ERROR_NOT_SUPPORTED, "the {} has no wide im2col mode", state().gpu.name);
    requireOfMap(mode <= CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128, "mode is not a known one");
    TensorMap map = describe(TensorKind::WideIm2col, {type, rank, address, sizes, strides, steps, interleave,
                                                      swizzle, promotion, fill});
    setCorners(map, 0, lowerCorner, upperCorner);
    map.box = {channels, mode == CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128 ? 128 : pixels};
    write(storage, map);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* storage, void* address) {
  return entry([&] {
    TensorMap map = read(storage);
    map.address = reinterpret_cast<std::uintptr_t>(address);
    write(storage, map,
          map.allocationClass != 0 ? CU_TENSOR_MAP_ALLOC_CLASS_LARGE : CU_TENSOR_MAP_ALLOC_CLASS_SMALL);
  });
}

CUresult cuTensorMapSetAllocationClass(CUtensorMap* storage, CUtensorMapAllocClass wanted,
                                       CUtensorMapAllocClass* inEffect) {
  return entry([&] {
    setIfAsked(inEffect, CU_TENSOR_MAP_ALLOC_CLASS_SMALL);
    require(wanted <= CU_TENSOR_MAP_ALLOC_CLASS_LARGE);
    if (write(storage, read(storage), wanted)) setIfAsked(inEffect, CU_TENSOR_MAP_ALLOC_CLASS_LARGE);
  });
}
