#include "device/routines/arithmetic.hpp"

#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>

#include "support/error.hpp"

#pragma STDC FENV_ACCESS ON

namespace nogpu::device {
namespace {

double compute(abi::DoubleOperation operation, double a, double b, double c) {
  switch (operation) {
    case abi::DoubleOperation::Add:
      return a + b;
    case abi::DoubleOperation::Multiply:
      return a * b;
    case abi::DoubleOperation::FusedMultiplyAdd:
      return std::fma(a, b, c);
    case abi::DoubleOperation::Divide:
      return a / b;
    default:
      return std::sqrt(a);
  }
}

Wide* reach(const DeviceView& memory, std::uint64_t address) {
  if (address % sizeof(Wide) != 0) {
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "a 16-byte atomic at {:#x} is not aligned", address);
  }
  std::byte* bytes = memory.translate(address, sizeof(Wide));
  if (bytes == nullptr) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "a 16-byte atomic at {:#x}, which is {}", address,
         memory.describe(address));
  }
  return reinterpret_cast<Wide*>(bytes);
}

std::array<std::uint64_t, 5> firstFive(const abi::RoutineArguments& arguments) {
  return {arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]};
}

}  // namespace

#ifdef __x86_64__
[[gnu::target("cx16")]]
#endif
Wide compareExchange(Wide* place, Wide expected, Wide wanted) {
  return __sync_val_compare_and_swap(place, expected, wanted);
}

std::uint64_t roundedDouble(const abi::RoutineArguments& arguments) {
  // In the order of abi::Rounding.
  constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const auto [operation, rounding, a, b, c] = firstFive(arguments);
  const int before = std::fegetround();
  std::fesetround(kModes.at(rounding));
  const double result = compute(static_cast<abi::DoubleOperation>(operation), std::bit_cast<double>(a),
                                std::bit_cast<double>(b), std::bit_cast<double>(c));
  std::fesetround(before);
  return std::bit_cast<std::uint64_t>(result);
}

void exchange128(const DeviceView& memory, const abi::RoutineArguments& arguments) {
  const auto [address, scratchAddress, low, high, compare] = firstFive(arguments);
  Wide* place = reach(memory, address);
  Wide& scratch = *reach(memory, scratchAddress);
  for (Wide expected = scratch;; expected = scratch) {
    scratch = compareExchange(place, expected, (Wide{high} << 64) | low);
    if (compare != 0 || scratch == expected) return;
  }
}

}  // namespace nogpu::device
