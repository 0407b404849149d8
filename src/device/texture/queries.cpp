// txq and suq. The PTX ISA numbers channel types and orders as OpenCL does.

#include <algorithm>
#include <bit>

#include "device/texture/access.hpp"

namespace nogpu::device {
namespace {

std::uint32_t channelType(const machine::TexelFormat& format) {
  constexpr std::uint32_t kSignedNormalized8 = 0x10D0;
  constexpr std::uint32_t kUnsignedNormalized8 = 0x10D2;
  constexpr std::uint32_t kPacked101010 = 0x10D6;
  constexpr std::uint32_t kSigned8 = 0x10D7;
  constexpr std::uint32_t kUnsigned8 = 0x10DA;
  constexpr std::uint32_t kHalf = 0x10DD;
  const unsigned bytesLog2 = std::countr_zero(format.channelBits / 8);
  if (format.encoding == machine::TexelEncoding::Packed1010102) return kPacked101010;
  if (format.encoding == machine::TexelEncoding::Float) return kHalf + bytesLog2 - 1;
  if (format.normalized) return (format.isSigned ? kSignedNormalized8 : kUnsignedNormalized8) + bytesLog2;
  return (format.isSigned ? kSigned8 : kUnsigned8) + bytesLog2;
}

}  // namespace

std::uint32_t queryTexture(const Texture& texture, abi::TextureQuery query, std::int32_t level) {
  constexpr std::array<std::uint32_t, 4> kOrderByChannels{0x10B0, 0x10B2, 0x10B4, 0x10B5};
  // By CUaddress_mode. PTX has wrap, mirror, clamp_ogl, clamp_to_edge and clamp_to_border.
  constexpr std::array<std::uint32_t, 4> kAddressModes{0, 3, 1, 4};
  using enum abi::TextureQuery;
  const auto axisFrom = [&](abi::TextureQuery x) {
    return static_cast<unsigned>(query) - static_cast<unsigned>(x);
  };
  switch (query) {
    case Width:
    case Height:
    case Depth:
      return texture.levels[std::clamp<std::int32_t>(level, 0, texture.levels.size() - 1)]
          .size[axisFrom(Width)];
    case ChannelType:
      return channelType(texture.format);
    case ChannelOrder:
      return kOrderByChannels[texture.format.channels - 1];
    case NormalizedCoordinates:
      return texture.sampling.normalizedCoordinates ? 1 : 0;
    case Filter:
      return texture.sampling.linear ? 1 : 0;
    case AddressModeX:
    case AddressModeY:
    case AddressModeZ:
      return kAddressModes[texture.sampling.addressing[axisFrom(AddressModeX)]];
    case Layers:
      return texture.layers;
    case Levels:
      return texture.levels.size();
    case IsLinear:
      return texture.array ? 0 : 1;
    case Exists:
      return 1;
    case ForcesUnnormalized:
    case Samples:
      break;
  }
  return 0;
}

}  // namespace nogpu::device
