#pragma once

// From the words of a fragment to numbers.

#include "device/routines/matrix/lanes.hpp"
#include "ptx/float_formats.hpp"

namespace nogpu::device::matrix {

using abi::MatrixElement;

constexpr unsigned bitsOf(MatrixElement element) {
  // In the order of MatrixElement. Single bits are handled 32 at a time.
  constexpr std::array<std::uint8_t, 16> kBits{16, 16, 32, 64, 8, 8, 8, 8, 8, 4, 8, 8, 4, 4, 32, 32};
  return kBits[static_cast<std::size_t>(element)];
}

constexpr bool isInteger(MatrixElement element) { return element >= MatrixElement::S8; }

inline Floats widenHalves(Words words) {
  return convert<float>(bitsAs<Lanes<_Float16>>(convert<std::uint16_t>(words)));
}

inline Words narrowToHalves(Floats values) {
  const Words halves = convert<std::uint32_t>(bitsAs<Lanes<std::uint16_t>>(convert<_Float16>(values)));
  return (halves & 0x7FFF) > 0x7C00 ? 0x7FFF : halves;
}

inline Words withGpuNans(Floats values) {
  const auto bits = bitsAs<Words>(values);
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFFFFF : bits;
}

// The codes are in the low bits.
inline Floats widen(Words codes, const ptx::FloatFormat& format) {
  const Words magnitude = codes & format.allOnes();
  const auto leastStep = bitsAs<float>((128 - format.bias() - format.mantissaBits) << 23);
  const auto small = bitsAs<Words>(convert<float>(bitsAs<Lanes<std::int32_t>>(magnitude)) * leastStep);
  const Words normal = (magnitude << (23 - format.mantissaBits)) + ((127 - format.bias()) << 23);
  // Infinity and then NaNs follow the largest number, or else the NaN alone does.
  const Words special = (magnitude - format.largest - (format.hasInfinity ? 1 : 0)) | 0x7F800000;
  Words value = magnitude < (1U << format.mantissaBits) ? small : normal;
  value = magnitude > static_cast<unsigned>(format.largest) ? special : value;
  return bitsAs<Floats>(value | ((codes >> format.signPosition()) << 31));
}

inline const ptx::FloatFormat& formatOf(MatrixElement element) {
  using ptx::floatFormat;
  using enum ptx::Type;
  static constexpr std::array kFormats{floatFormat(E4m3), floatFormat(E5m2), floatFormat(E3m2),
                                       floatFormat(E2m3), floatFormat(E2m1), floatFormat(E2m1)};
  return kFormats[static_cast<std::size_t>(element) - static_cast<std::size_t>(MatrixElement::E4m3)];
}

// Element `index` of each word. Integers are exact as floats, and so are the sums of their products.
inline Floats numbersIn(Words words, MatrixElement element, unsigned index) {
  const unsigned bits = bitsOf(element);
  const Words low = words >> (index * bits);
  switch (element) {
    case MatrixElement::F16:
      return widenHalves(low);
    case MatrixElement::Bf16:
      return bitsAs<Floats>(low << 16);
    case MatrixElement::Tf32:
      return bitsAs<Floats>(words & 0xFFFFE000);
    case MatrixElement::S8:
    case MatrixElement::S4:
      return convert<float>(bitsAs<Lanes<std::int32_t>>(low << (32 - bits)) >> (32 - bits));
    case MatrixElement::U8:
    case MatrixElement::U4:
      return convert<float>(bitsAs<Lanes<std::int32_t>>(low & ((1U << bits) - 1)));
    default:
      return widen(element == MatrixElement::E2m1InByte ? low >> 2 : low, formatOf(element));
  }
}

inline Lanes<double> doublesIn(const Words* words) {
  return bitsAs<Lanes<double>>(convert<std::uint64_t>(words[0]) | (convert<std::uint64_t>(words[1]) << 32));
}

inline void storeDoubles(Lanes<double> values, Words* words) {
  const auto bits = bitsAs<Lanes<std::uint64_t>>(values);
  words[0] = convert<std::uint32_t>(bits);
  words[1] = convert<std::uint32_t>(bits >> 32);
}

}  // namespace nogpu::device::matrix
