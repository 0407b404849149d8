#pragma once

// What a CUtensorMap holds. Kernels also build one from zero bytes with tensormap.replace, so the numbers of
// the enumerations are that instruction's, and a copy checks the map each time.

#include <array>
#include <cstdint>

namespace nogpu::abi {

inline constexpr unsigned kMostTensorRank = 5;

// clang-format off
enum class CopyElement : std::uint8_t {
  U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz, B4x16, B4x16P64, B6x16P32,
};
// clang-format on

enum class TensorKind : std::uint8_t { Tiled, Im2col, WideIm2col };
enum class SwizzleAtom : std::uint8_t { Bytes16, Bytes32, Bytes32Flip8, Bytes64 };

struct TensorMap {
  // CUTLASS and Triton clear this bit themselves under drivers before 13.2, so nothing else may lie there.
  static constexpr std::uint8_t kLargeClass = 1U << 5;

  std::uint64_t address;
  TensorKind kind;
  std::uint8_t lastDimension;  // the rank less one
  std::uint8_t allocationClass;
  CopyElement element;
  std::uint8_t interleave;  // 1 for 16 bytes, 2 for 32
  std::uint8_t swizzle;     // 1 for 32 bytes, 2 for 64, 3 for 128
  SwizzleAtom atom;
  std::uint8_t fillsWithNan;
  std::array<std::uint64_t, kMostTensorRank> strides;  // in bytes, from dimension 1 on
  std::array<std::uint32_t, kMostTensorRank> sizes;
  std::array<std::uint32_t, kMostTensorRank> box;  // for im2col: channels, and then pixels
  std::array<std::uint8_t, kMostTensorRank> steps;
  std::array<std::int16_t, 3> lowerCorner;  // W, H, D
  std::array<std::int16_t, 3> upperCorner;

  unsigned rank() const { return lastDimension + 1U; }
};

inline constexpr unsigned kTensorMapBytes = 128;
inline constexpr unsigned kTensorMapAlignment = 64;
static_assert(sizeof(TensorMap) <= kTensorMapBytes);

}  // namespace nogpu::abi
