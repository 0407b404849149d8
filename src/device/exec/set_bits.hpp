#pragma once

#include <bit>
#include <cstdint>

namespace nogpu::device {

constexpr std::uint32_t bit(unsigned index) { return std::uint32_t{1} << index; }
constexpr bool hasBit(std::uint32_t mask, unsigned index) { return (mask & bit(index)) != 0; }
constexpr std::uint32_t lowBits(unsigned count) { return count >= 32 ? ~std::uint32_t{0} : bit(count) - 1; }

// The indexes of a mask's set bits, lowest first, for a range-based loop.
class SetBits {
 public:
  explicit constexpr SetBits(std::uint32_t mask) : mask_(mask) {}
  constexpr SetBits begin() const { return *this; }
  static constexpr SetBits end() { return SetBits(0); }
  constexpr unsigned operator*() const { return std::countr_zero(mask_); }
  constexpr void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const SetBits&) const = default;

 private:
  std::uint32_t mask_;
};

}  // namespace nogpu::device
