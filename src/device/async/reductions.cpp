#include "device/async/reductions.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace nogpu::device {
namespace {

using abi::CopyElement;
using abi::CopyReduction;

constexpr std::uint16_t kHalfNan = 0x7FFF;
constexpr std::uint32_t kSingleNan = 0x7FFFFFFF;

template <typename Integer>
Integer combineIntegers(CopyReduction reduction, Integer old, Integer value) {
  using Bits = std::make_unsigned_t<Integer>;
  switch (reduction) {
    case CopyReduction::Min:
      return std::min(old, value);
    case CopyReduction::Max:
      return std::max(old, value);
    case CopyReduction::Increment:
      return old >= value ? 0 : old + 1;
    case CopyReduction::Decrement:
      return old == 0 || old > value ? value : old - 1;
    case CopyReduction::And:
      return old & value;
    case CopyReduction::Or:
      return old | value;
    case CopyReduction::Xor:
      return old ^ value;
    default:
      return static_cast<Integer>(static_cast<Bits>(old) + static_cast<Bits>(value));
  }
}

// A float has over twice the precision of either 16-bit format, so rounding a sum twice does no harm.
float combineNarrow(CopyReduction reduction, float old, float value) {
  if (reduction == CopyReduction::Add) return old + value;
  if (std::isnan(old) || std::isnan(value)) return std::isnan(old) ? value : old;
  const bool oldIsLess = old < value || (old == value && std::signbit(old));
  return oldIsLess == (reduction == CopyReduction::Min) ? old : value;
}

std::uint16_t combineHalves(CopyReduction reduction, std::uint16_t old, std::uint16_t value) {
  const float result = combineNarrow(reduction, std::bit_cast<_Float16>(old), std::bit_cast<_Float16>(value));
  return std::isnan(result) ? kHalfNan : std::bit_cast<std::uint16_t>(static_cast<_Float16>(result));
}

std::uint16_t combineBfloats(CopyReduction reduction, std::uint16_t old, std::uint16_t value) {
  const auto widen = [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); };
  const float result = combineNarrow(reduction, widen(old), widen(value));
  const auto bits = std::bit_cast<std::uint32_t>(result);
  return std::isnan(result) ? kHalfNan : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

float addSingles(CopyReduction /*reduction*/, float old, float value) {
  const float sum = old + value;
  return std::isnan(sum) ? std::bit_cast<float>(kSingleNan) : sum;
}

float addFlushedSingles(CopyReduction reduction, float old, float value) {
  const auto flush = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
  return flush(addSingles(reduction, flush(old), flush(value)));
}

double addDoubles(CopyReduction /*reduction*/, double old, double value) { return old + value; }

template <typename T, T (*combine)(CopyReduction, T, T)>
void reduceEach(std::byte* place, std::span<const std::byte> values, CopyReduction reduction) {
  for (std::size_t offset = 0; offset < values.size(); offset += sizeof(T)) {
    T value;
    std::memcpy(&value, &values[offset], sizeof value);
    const std::atomic_ref<T> target(*reinterpret_cast<T*>(place + offset));
    T old = target.load(std::memory_order_relaxed);
    while (!target.compare_exchange_weak(old, combine(reduction, old, value), std::memory_order_relaxed)) {
    }
  }
}

}  // namespace

bool canReduce(CopyReduction reduction, CopyElement element) {
  using enum CopyElement;
  const bool isInteger = element >= U32 && element <= S64;
  switch (reduction) {
    case CopyReduction::None:
      return true;
    case CopyReduction::Add:
      return element >= U32 && element <= Tf32Ftz && element != S64;
    case CopyReduction::Min:
    case CopyReduction::Max:
      return isInteger || element == F16 || element == Bf16;
    case CopyReduction::Increment:
    case CopyReduction::Decrement:
      return element == U32;
    default:
      return isInteger;
  }
}

void reduceInto(std::byte* place, std::span<const std::byte> values, CopyReduction reduction,
                CopyElement element) {
  switch (element) {
    case CopyElement::U32:
      return reduceEach<std::uint32_t, combineIntegers>(place, values, reduction);
    case CopyElement::S32:
      return reduceEach<std::int32_t, combineIntegers>(place, values, reduction);
    case CopyElement::U64:
      return reduceEach<std::uint64_t, combineIntegers>(place, values, reduction);
    case CopyElement::S64:
      return reduceEach<std::int64_t, combineIntegers>(place, values, reduction);
    case CopyElement::F16:
      return reduceEach<std::uint16_t, combineHalves>(place, values, reduction);
    case CopyElement::Bf16:
      return reduceEach<std::uint16_t, combineBfloats>(place, values, reduction);
    case CopyElement::F64:
      return reduceEach<double, addDoubles>(place, values, reduction);
    case CopyElement::F32Ftz:
    case CopyElement::Tf32Ftz:
      return reduceEach<float, addFlushedSingles>(place, values, reduction);
    default:
      return reduceEach<float, addSingles>(place, values, reduction);
  }
}

}  // namespace nogpu::device
