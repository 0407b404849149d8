#include "device/async/tensor_map.hpp"

#include <fmt/core.h>

namespace nogpu::device {
namespace {

using abi::CopyElement;
using abi::SwizzleAtom;
using abi::TensorKind;
using abi::TensorMap;

constexpr unsigned kMostBoxSize = 256;
constexpr unsigned kMostPixels = 1024;
constexpr unsigned kMostStep = 8;
constexpr unsigned kPaddedRowElements = 128;
constexpr std::uint8_t kInterleave32 = 2;
constexpr std::uint8_t kSwizzle32 = 1;
constexpr std::uint8_t kSwizzle128 = 3;

const char* rowName(const TensorMap& map) {
  return map.kind == TensorKind::Tiled ? "boxDim[0]" : "channelsPerPixel";
}

std::string problemWithModes(const TensorMap& map) {
  if (map.element > CopyElement::B6x16P32 || map.kind > TensorKind::WideIm2col)
    return "tensorDataType is not a known type";
  if (map.interleave > kInterleave32) return "interleave is not a known layout";
  if (map.swizzle > kSwizzle128 || map.atom > SwizzleAtom::Bytes64) return "swizzle is not a known pattern";
  if (map.fillsWithNan > 1) return "oobFill is not a known mode";
  const unsigned leastRank = map.kind != TensorKind::Tiled || map.interleave != 0 ? 3 : 1;
  if (map.rank() < leastRank || map.rank() > abi::kMostTensorRank)
    return fmt::format("tensorRank must be from {} to {}", leastRank, abi::kMostTensorRank);
  if (map.fillsWithNan != 0 && (map.element < CopyElement::F16 || map.element > CopyElement::Tf32Ftz))
    return "only a floating-point type can be filled with NaN";
  if (map.interleave == kInterleave32 && map.swizzle != kSwizzle32)
    return "the 32-byte interleave needs the 32-byte swizzle";
  if (map.atom != SwizzleAtom::Bytes16 && map.swizzle != kSwizzle128 && map.swizzle != 0)
    return "only the 128-byte swizzle has atoms of more than 16 bytes";
  if (map.kind == TensorKind::WideIm2col && (map.swizzle <= kSwizzle32 || map.atom > SwizzleAtom::Bytes32))
    return "the wide im2col mode does not have this swizzle";
  return "";
}

std::string problemWithPacking(const TensorMap& map) {
  if (map.element == CopyElement::B4x16 && map.sizes[0] % 2 != 0)
    return "globalDim[0] must be even for this type";
  if (!isPadded(map.element)) return "";
  if (map.sizes[0] % kPaddedRowElements != 0)
    return fmt::format("globalDim[0] must be a multiple of {} for this type", kPaddedRowElements);
  if (map.box[0] != kPaddedRowElements)
    return fmt::format("{} must be {} for this type", rowName(map), kPaddedRowElements);
  const bool sixBits = map.element == CopyElement::B6x16P32;
  if (sixBits && map.interleave != 0) return "this type cannot be interleaved";
  const bool atomSuits = map.atom <= SwizzleAtom::Bytes32 || (sixBits && map.atom == SwizzleAtom::Bytes64);
  return map.swizzle == 0 || (map.swizzle == kSwizzle128 && atomSuits)
             ? ""
             : "this type does not have this swizzle";
}

std::string problemWithTensor(const TensorMap& map) {
  const unsigned alignment = map.interleave == kInterleave32 || isPadded(map.element) ? 32 : 16;
  if (map.address % alignment != 0)
    return fmt::format("globalAddress must be aligned to {} bytes", alignment);
  for (unsigned dimension = 0; dimension < map.rank(); ++dimension) {
    if (map.sizes[dimension] == 0 || map.sizes[dimension] > 1U << 31)
      return fmt::format("globalDim[{}] must be from 1 to 2^31", dimension);
    if (map.steps[dimension] == 0 || map.steps[dimension] > kMostStep)
      return fmt::format("elementStrides[{}] must be from 1 to {}", dimension, kMostStep);
    const std::uint64_t stride = dimension < map.lastDimension ? map.strides[dimension] : 0;
    if (stride % alignment != 0 || stride >> 40 != 0) {
      return fmt::format("globalStrides[{}] must be a multiple of {} below 2^40, not {}", dimension,
                         alignment, stride);
    }
  }
  return "";
}

std::string problemWithCorners(const TensorMap& map) {
  constexpr std::array kLimitByCorners{1 << 15, 1 << 7, 1 << 4};
  const unsigned corners = map.kind == TensorKind::WideIm2col ? 1 : map.rank() - 2;
  const int limit = kLimitByCorners[corners - 1];
  for (unsigned index = 0; index < corners; ++index) {
    for (const int corner : {map.lowerCorner[index], map.upperCorner[index]}) {
      if (corner < -limit || corner >= limit)
        return fmt::format("the pixel box's corners must be from {} to {}", -limit, limit - 1);
    }
    if (std::int64_t{map.sizes[index + 1]} + map.upperCorner[index] <= map.lowerCorner[index])
      return "the pixel box is empty";
  }
  return "";
}

std::string problemWithBox(const TensorMap& map) {
  if (map.kind == TensorKind::Tiled) {
    for (unsigned dimension = 0; dimension < map.rank(); ++dimension) {
      if (map.box[dimension] == 0 || map.box[dimension] > kMostBoxSize)
        return fmt::format("boxDim[{}] must be from 1 to {}", dimension, kMostBoxSize);
    }
  } else {
    if (map.box[0] == 0 || map.box[0] > kMostBoxSize)
      return fmt::format("channelsPerPixel must be from 1 to {}", kMostBoxSize);
    if (map.box[1] == 0 || map.box[1] > kMostPixels)
      return fmt::format("pixelsPerColumn must be from 1 to {}", kMostPixels);
    if (std::string problem = problemWithCorners(map); !problem.empty()) return problem;
  }
  if (map.interleave != 0) return "";
  if (map.box[0] * bitsOf(map.element) % (16 * 8) != 0)
    return fmt::format("{} must span a multiple of 16 bytes", rowName(map));
  if (map.swizzle != 0 && sharedRowBytes(map) > swizzleBytes(map)) {
    return fmt::format("{} spans {} bytes, more than the swizzle's {}", rowName(map), sharedRowBytes(map),
                       swizzleBytes(map));
  }
  return "";
}

}  // namespace

unsigned bitsOf(CopyElement element) {
  constexpr std::array<std::uint8_t, 16> kBits{8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 32, 32, 4, 4, 6};
  return kBits[static_cast<std::size_t>(element)];
}

bool isPadded(CopyElement element) { return element >= CopyElement::B4x16P64; }

std::uint64_t sharedRowBytes(const TensorMap& map) {
  return isPadded(map.element) ? map.box[0] : map.box[0] * bitsOf(map.element) / 8;
}

unsigned swizzleBytes(const TensorMap& map) { return map.swizzle == 0 ? 0 : 16U << map.swizzle; }

std::string problemWith(const TensorMap& map) {
  // Each relies on those before it.
  for (const auto find : {problemWithModes, problemWithPacking, problemWithTensor, problemWithBox}) {
    if (std::string problem = find(map); !problem.empty()) return problem;
  }
  return "";
}

}  // namespace nogpu::device
