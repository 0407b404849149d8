#pragma once

// The floating-point formats that are narrower than a float.

#include <algorithm>
#include <array>

#include "ptx/types.hpp"

namespace nogpu::ptx {

struct FloatFormat {
  Type type;
  int exponentBits;
  int mantissaBits;
  int largest;  // the code of the largest finite number
  bool hasInfinity = false;
  bool hasSign = true;

  constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }
  constexpr int signPosition() const { return exponentBits + mantissaBits; }
  // The NaN, or the largest number in a format that has none.
  constexpr int allOnes() const { return (1 << signPosition()) - 1; }
};

inline constexpr auto kFloatFormats = std::to_array<FloatFormat>({
    {Type::F16, 5, 10, 0x7BFF, true},
    {Type::Bf16, 8, 7, 0x7F7F, true},
    {Type::Tf32, 8, 10, 0x3FBFF, true},
    {Type::E4m3, 4, 3, 0x7E},
    {Type::E5m2, 5, 2, 0x7B, true},
    {Type::E2m3, 2, 3, 0x1F},
    {Type::E3m2, 3, 2, 0x1F},
    {Type::E2m1, 2, 1, 0x7},
    {Type::E2m1p4, 2, 1, 0x7},
    {Type::Ue4m3, 4, 3, 0x7E, false, false},
    {Type::Ue5m3, 5, 3, 0xFE, false, false},
});

constexpr const FloatFormat& floatFormat(Type type) {
  return *std::ranges::find(kFloatFormats, type, &FloatFormat::type);
}

}  // namespace nogpu::ptx
