#include "device/texture/colors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "device/texture/bptc.hpp"

namespace nogpu::device {
namespace {

using machine::TexelEncoding;

float srgbToLinear(double value) {
  return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
}

unsigned field(std::uint64_t bits, unsigned position, unsigned width) {
  return (bits >> position) & ((1U << width) - 1);
}

float between(float from, float to, unsigned step, unsigned steps) {
  return ((from * (steps - step)) + (to * step)) / steps;
}

// Two RGB565 colours, then two bits for each texel.
std::array<float, 4> colorOf(std::uint64_t block, unsigned index, bool mayBeTransparent) {
  constexpr std::array<unsigned, 3> kPositions{11, 5, 0};
  constexpr std::array<unsigned, 3> kWidths{5, 6, 5};
  const unsigned code = field(block, 32 + (2 * index), 2);
  const unsigned steps = mayBeTransparent && field(block, 0, 16) <= field(block, 16, 16) ? 2 : 3;
  if (code > steps) return {};
  std::array<float, 4> color{0, 0, 0, 1};
  for (unsigned channel = 0; channel < 3; ++channel) {
    const auto end = [&](unsigned which) {
      return field(block, (16 * which) + kPositions[channel], kWidths[channel]) /
             ((1 << kWidths[channel]) - 1.0F);
    };
    color[channel] = code < 2 ? end(code) : between(end(0), end(1), code - 1, steps);
  }
  return color;
}

// Two bytes, then three bits for each texel.
float channelOf(std::uint64_t block, unsigned index, bool isSigned) {
  const auto byte = [&](unsigned which) -> int {
    const unsigned bits = field(block, 8 * which, 8);
    return isSigned ? static_cast<std::int8_t>(bits) : static_cast<int>(bits);
  };
  const auto end = [&](unsigned which) {
    return std::max(-1.0F, byte(which) / (isSigned ? 127.0F : 255.0F));
  };
  const unsigned code = field(block, 16 + (3 * index), 3);
  const unsigned steps = byte(0) > byte(1) ? 7 : 5;
  if (code < 2) return end(code);
  if (code <= steps) return between(end(0), end(1), code - 1, steps);
  if (code == 7) return 1;
  return isSigned ? -1 : 0;
}

std::array<float, 4> colorOfBptc(const machine::TexelFormat& format, const std::byte* block, unsigned index) {
  std::array<float, 4> color{0, 0, 0, 1};
  if (format.encoding == TexelEncoding::Bc6) {
    std::ranges::transform(halvesOfBc6(block, index, format.isSigned), color.begin(),
                           [](std::uint16_t half) -> float { return std::bit_cast<_Float16>(half); });
    return color;
  }
  const std::array<std::uint8_t, 4> bytes = bytesOfBc7(block, index);
  for (unsigned channel = 0; channel < 4; ++channel)
    color[channel] = format.srgb && channel < 3 ? srgbTable()[bytes[channel]] : bytes[channel] / 255.0F;
  return color;
}

}  // namespace

const std::array<float, 256>& srgbTable() {
  static const auto table = [] {
    std::array<float, 256> values{};
    for (unsigned code = 0; code < values.size(); ++code) values[code] = srgbToLinear(code / 255.0);
    return values;
  }();
  return table;
}

std::array<float, 4> decompressTexel(const machine::TexelFormat& format, const std::byte* block,
                                     unsigned index) {
  if (format.encoding >= TexelEncoding::Bc6) return colorOfBptc(format, block, index);
  std::array<std::uint64_t, 2> halves{};
  std::memcpy(halves.data(), block, format.elementBytes());
  if (format.encoding >= TexelEncoding::Bc4) {
    return {channelOf(halves[0], index, format.isSigned), channelOf(halves[1], index, format.isSigned), 0, 1};
  }
  const bool colorOnly = format.encoding == TexelEncoding::Bc1;
  std::array<float, 4> color = colorOf(halves[colorOnly ? 0 : 1], index, colorOnly);
  if (format.encoding == TexelEncoding::Bc2) color[3] = field(halves[0], 4 * index, 4) / 15.0F;
  if (format.encoding == TexelEncoding::Bc3) color[3] = channelOf(halves[0], index, false);
  if (format.srgb) std::transform(color.begin(), color.begin() + 3, color.begin(), srgbToLinear);
  return color;
}

}  // namespace nogpu::device
