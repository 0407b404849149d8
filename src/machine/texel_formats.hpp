#pragma once

// The formats of CUDA arrays and textures. Only a header, because the runtime needs it too.

#include <cuda.h>

#include <array>
#include <cstdint>
#include <optional>

namespace nogpu::machine {

enum class TexelEncoding : std::uint8_t { Integer, Float, Packed1010102, Bc1, Bc2, Bc3, Bc4, Bc5, Bc6, Bc7 };

inline constexpr unsigned kCompressedBlockWidth = 4;

struct TexelFormat {
  TexelEncoding encoding = TexelEncoding::Integer;
  unsigned channelBits = 0;
  unsigned channels = 0;
  bool isSigned = false;
  bool normalized = false;  // it always reads as floats
  bool srgb = false;

  constexpr bool isCompressed() const { return encoding >= TexelEncoding::Bc1; }
  // An element is a texel, or a square block of compressed ones.
  constexpr unsigned elementWidth() const { return isCompressed() ? kCompressedBlockWidth : 1; }
  constexpr unsigned elementBytes() const {
    if (isCompressed()) return encoding == TexelEncoding::Bc1 || encoding == TexelEncoding::Bc4 ? 8 : 16;
    return encoding == TexelEncoding::Packed1010102 ? 4 : channels * channelBits / 8;
  }
};

struct NamedTexelFormat {
  CUarray_format name;
  TexelFormat format;  // with no channels if the array's descriptor gives their number
};

// clang-format off
inline constexpr auto kTexelFormats = [] {
  using enum TexelEncoding;
  return std::to_array<NamedTexelFormat>({
    //                                               bits channels signed normalized sRGB
    {CU_AD_FORMAT_UNSIGNED_INT8,      {Integer,        8, 0, false}},
    {CU_AD_FORMAT_UNSIGNED_INT16,     {Integer,       16, 0, false}},
    {CU_AD_FORMAT_UNSIGNED_INT32,     {Integer,       32, 0, false}},
    {CU_AD_FORMAT_SIGNED_INT8,        {Integer,        8, 0, true}},
    {CU_AD_FORMAT_SIGNED_INT16,       {Integer,       16, 0, true}},
    {CU_AD_FORMAT_SIGNED_INT32,       {Integer,       32, 0, true}},
    {CU_AD_FORMAT_HALF,               {Float,         16, 0, false}},
    {CU_AD_FORMAT_FLOAT,              {Float,         32, 0, false}},
    {CU_AD_FORMAT_UNORM_INT8X1,       {Integer,        8, 1, false, true}},
    {CU_AD_FORMAT_UNORM_INT8X2,       {Integer,        8, 2, false, true}},
    {CU_AD_FORMAT_UNORM_INT8X4,       {Integer,        8, 4, false, true}},
    {CU_AD_FORMAT_UNORM_INT16X1,      {Integer,       16, 1, false, true}},
    {CU_AD_FORMAT_UNORM_INT16X2,      {Integer,       16, 2, false, true}},
    {CU_AD_FORMAT_UNORM_INT16X4,      {Integer,       16, 4, false, true}},
    {CU_AD_FORMAT_SNORM_INT8X1,       {Integer,        8, 1, true,  true}},
    {CU_AD_FORMAT_SNORM_INT8X2,       {Integer,        8, 2, true,  true}},
    {CU_AD_FORMAT_SNORM_INT8X4,       {Integer,        8, 4, true,  true}},
    {CU_AD_FORMAT_SNORM_INT16X1,      {Integer,       16, 1, true,  true}},
    {CU_AD_FORMAT_SNORM_INT16X2,      {Integer,       16, 2, true,  true}},
    {CU_AD_FORMAT_SNORM_INT16X4,      {Integer,       16, 4, true,  true}},
    {CU_AD_FORMAT_UNORM_INT_101010_2, {Packed1010102, 10, 4, false, true}},
    {CU_AD_FORMAT_BC1_UNORM,          {Bc1,            8, 4, false, true}},
    {CU_AD_FORMAT_BC1_UNORM_SRGB,     {Bc1,            8, 4, false, true, true}},
    {CU_AD_FORMAT_BC2_UNORM,          {Bc2,            8, 4, false, true}},
    {CU_AD_FORMAT_BC2_UNORM_SRGB,     {Bc2,            8, 4, false, true, true}},
    {CU_AD_FORMAT_BC3_UNORM,          {Bc3,            8, 4, false, true}},
    {CU_AD_FORMAT_BC3_UNORM_SRGB,     {Bc3,            8, 4, false, true, true}},
    {CU_AD_FORMAT_BC4_UNORM,          {Bc4,            8, 1, false, true}},
    {CU_AD_FORMAT_BC4_SNORM,          {Bc4,            8, 1, true,  true}},
    {CU_AD_FORMAT_BC5_UNORM,          {Bc5,            8, 2, false, true}},
    {CU_AD_FORMAT_BC5_SNORM,          {Bc5,            8, 2, true,  true}},
    {CU_AD_FORMAT_BC6H_UF16,          {Bc6,           16, 3, false, true}},
    {CU_AD_FORMAT_BC6H_SF16,          {Bc6,           16, 3, true,  true}},
    {CU_AD_FORMAT_BC7_UNORM,          {Bc7,            8, 4, false, true}},
    {CU_AD_FORMAT_BC7_UNORM_SRGB,     {Bc7,            8, 4, false, true, true}},
  });
}();
// clang-format on

// The YUV formats, which nogpu lacks.
constexpr bool isVideoFormat(CUarray_format name) {
  return (name >= CU_AD_FORMAT_UINT8_PACKED_422 && name <= CU_AD_FORMAT_UINT16_PLANAR_444) ||
         (name >= CU_AD_FORMAT_P010 && name <= CU_AD_FORMAT_Y410) ||
         (name >= CU_AD_FORMAT_NV12 && name <= CU_AD_FORMAT_YUV444_16bit_SemiPlanar);
}

// Empty if there is no such format, or it cannot have that many channels.
constexpr std::optional<TexelFormat> findTexelFormat(CUarray_format name, unsigned channels) {
  for (auto [candidate, format] : kTexelFormats) {
    if (candidate != name) continue;
    if (format.channels == 0 && (channels == 1 || channels == 2 || channels == 4)) format.channels = channels;
    if (format.channels == channels && channels != 0) return format;
  }
  return std::nullopt;
}

}  // namespace nogpu::machine
