#pragma once

#include <cstdint>

namespace nogpu {

constexpr std::uint64_t divideRoundingUp(std::uint64_t value, std::uint64_t divisor) {
  return (value / divisor) + (value % divisor != 0 ? 1 : 0);
}

constexpr std::uint64_t alignUp(std::uint64_t value, std::uint64_t alignment) {
  return divideRoundingUp(value, alignment) * alignment;
}

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  constexpr std::uint64_t count() const { return std::uint64_t{x} * y * z; }
  // The coordinates of element `index`, with x varying fastest.
  constexpr Dim3 locate(std::uint64_t index) const {
    return {static_cast<std::uint32_t>(index % x), static_cast<std::uint32_t>(index / x % y),
            static_cast<std::uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

}  // namespace nogpu
