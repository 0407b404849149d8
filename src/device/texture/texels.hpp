#pragma once

// Reads texels and decodes their channels.

#include "device/texture/lanes.hpp"

namespace nogpu::device::sampler {

// The bits of floats, or integers.
template <unsigned N>
struct Texels {
  Words<N> channels[4];
};

template <unsigned N>
Vector<std::uint64_t, N> offsetsOf(const TextureLevel& level, unsigned elementBytes, Ints<N> x, Ints<N> y,
                                   Ints<N> slice) {
  const Words<N> row = bitsAs<std::uint32_t>(y) + (bitsAs<std::uint32_t>(slice) * level.rowsPerSlice);
  return (convert<std::uint64_t>(row) * level.rowPitch) +
         convert<std::uint64_t>(bitsAs<std::uint32_t>(x) << std::countr_zero(elementBytes));
}

template <typename Element, unsigned N>
Words<N> gather(const std::byte* bytes, Vector<std::uint64_t, N> offsets) {
  Words<N> words{};
#pragma unroll
  for (unsigned lane = 0; lane < N; ++lane) {
    Element element = 0;
    std::memcpy(&element, bytes + offsets[lane], sizeof element);
    words[lane] = element;
  }
  return words;
}

template <unsigned N>
Words<N> widenHalves(Words<N> halves) {
  const Words<N> magnitude = (halves & 0x7FFF) << 13;
  const Words<N> scaled = bitsAs<std::uint32_t>(bitsAs<float>(magnitude) * 0x1p112F);
  return ((halves & 0x7C00) == 0x7C00 ? magnitude | 0x7F800000 : scaled) | ((halves & 0x8000) << 16);
}

// `word` holds the channel.
template <unsigned N>
Words<N> decodeChannel(const machine::TexelFormat& format, unsigned channel, Words<N> word) {
  if (format.channelBits == 32) return word;
  const unsigned position = channel * format.channelBits % 32;
  const unsigned bits = std::min(format.channelBits, 32 - position);
  const Words<N> atTop = word << (32 - position - bits);
  const Ints<N> code = format.isSigned ? bitsAs<std::int32_t>(atTop) >> (32 - bits)
                                       : bitsAs<std::int32_t>(atTop >> (32 - bits));
  if (format.encoding == machine::TexelEncoding::Float) return widenHalves<N>(bitsAs<std::uint32_t>(code));
  if (!format.normalized) return bitsAs<std::uint32_t>(code);
  if (format.srgb && channel < 3) {
    return gather<std::uint32_t, N>(reinterpret_cast<const std::byte*>(srgbTable().data()),
                                    convert<std::uint64_t>(code * 4));
  }
  const auto most = static_cast<float>((1 << (format.isSigned ? bits - 1 : bits)) - 1);
  return bitsAs<std::uint32_t>(clamp(convert<float>(code) / most, -1.0F, 1.0F));
}

// Every lane's place must be within the level. Sets only the channels that the format has.
template <unsigned N>
void readTexels(const machine::TexelFormat& format, const TextureLevel& level, Ints<N> x, Ints<N> y,
                Ints<N> slice, Texels<N>& texels) {
  const unsigned bytes = format.elementBytes();
  if (format.isCompressed()) {
    constexpr int kWidth = machine::kCompressedBlockWidth;
    const auto offsets = offsetsOf<N>(level, bytes, x / kWidth, y / kWidth, slice);
    const Ints<N> indexes = (y % kWidth * kWidth) + (x % kWidth);
#pragma nounroll
    for (unsigned lane = 0; lane < N; ++lane) {
      const auto color = decompressTexel(format, level.bytes + offsets[lane], indexes[lane]);
      for (unsigned channel = 0; channel < 4; ++channel)
        texels.channels[channel][lane] = std::bit_cast<std::uint32_t>(color[channel]);
    }
    return;
  }
  const auto offsets = offsetsOf<N>(level, bytes, x, y, slice);
  Words<N> word{};
  for (unsigned channel = 0; channel < format.channels; ++channel) {
    const unsigned position = channel * format.channelBits;
    if (position % 32 == 0) {
      word = bytes >= 4   ? gather<std::uint32_t, N>(level.bytes + (position / 8), offsets)
             : bytes == 2 ? gather<std::uint16_t, N>(level.bytes, offsets)
                          : gather<std::uint8_t, N>(level.bytes, offsets);
    }
    texels.channels[channel] = decodeChannel<N>(format, channel, word);
  }
}

}  // namespace nogpu::device::sampler
