#include "libs/nccl/reductions.hpp"

#include <algorithm>

#include <array>
#include <cmath>

#include "libs/common/elements.hpp"

namespace nogpu::libs::nccl {
namespace {

// Integers wrap.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <typename T>
void applyAs(Reduction reduction, void* totals, const void* values, std::size_t count) {
  const auto each = [&](const auto& operation) {
    auto* total = static_cast<T*>(totals);
    std::transform(total, total + count, static_cast<const T*>(values), total, operation);
  };
  // Of a NaN and a number, the extremes give the number.
  if (reduction == Reduction::Max) return each([](T a, T b) { return a < b || std::isnan(a) ? b : a; });
  if (reduction == Reduction::Min) return each([](T a, T b) { return b < a || std::isnan(a) ? b : a; });
  if (reduction == Reduction::Product) {
    return each([](T a, T b) { return static_cast<T>(static_cast<Wrapping<T>>(a) * b); });
  }
  each([](T a, T b) { return static_cast<T>(static_cast<Wrapping<T>>(a) + b); });
}

template <typename T>
void divideAs(void* totals, std::size_t count, std::int64_t divisor) {
  for (T& total : std::span(static_cast<T*>(totals), count)) total = static_cast<T>(total / divisor);
}

struct Element {
  const char* name;
  std::size_t bytes;
  void (*apply)(Reduction, void*, const void*, std::size_t);  // null for a type that is widened to float
  void (*divide)(void*, std::size_t, std::int64_t);           // for integers
  Type floating;
};

template <typename T>
constexpr Element integer(const char* name) {
  return {name, sizeof(T), applyAs<T>, divideAs<T>, {}};
}

// In the order of ncclDataType_t.
constexpr auto kElements = std::to_array<Element>({
    integer<std::int8_t>("int8"),
    integer<std::uint8_t>("uint8"),
    integer<std::int32_t>("int32"),
    integer<std::uint32_t>("uint32"),
    integer<std::int64_t>("int64"),
    integer<std::uint64_t>("uint64"),
    {"float16", 2, nullptr, nullptr, CUDA_R_16F},
    {"float32", 4, applyAs<float>, nullptr, CUDA_R_32F},
    {"float64", 8, applyAs<double>, nullptr, CUDA_R_64F},
    {"bfloat16", 2, nullptr, nullptr, CUDA_R_16BF},
    {"float8e4m3", 1, nullptr, nullptr, CUDA_R_8F_E4M3},
    {"float8e5m2", 1, nullptr, nullptr, CUDA_R_8F_E5M2},
});

constexpr std::size_t kPieceElements = 1024;

const Element& elementOf(int type) {
  requireWithin("the data type", type, 0, kElements.size() - 1);
  return kElements[type];
}

// Piece by piece. If `repeats`, `values` is one piece that serves them all.
void apply(const Element& element, Reduction reduction, const Bytes& totals, const Bytes& values,
           bool repeats = false) {
  const std::size_t pieceBytes = kPieceElements * element.bytes;
  for (std::size_t offset = 0; offset < totals.size(); offset += pieceBytes) {
    const std::size_t count = std::min(pieceBytes, totals.size() - offset) / element.bytes;
    std::byte* total = totals.data() + offset;
    const std::byte* value = values.data() + (repeats ? 0 : offset);
    if (element.apply != nullptr) {
      element.apply(reduction, total, value, count);
      continue;
    }
    std::array<float, kPieceElements> wideTotal;
    std::array<float, kPieceElements> wideValue;
    convert(element.floating, total, CUDA_R_32F, wideTotal.data(), static_cast<Index>(count));
    convert(element.floating, value, CUDA_R_32F, wideValue.data(), static_cast<Index>(count));
    applyAs<float>(reduction, wideTotal.data(), wideValue.data(), count);
    convert(CUDA_R_32F, wideTotal.data(), element.floating, total, static_cast<Index>(count));
  }
}

}  // namespace

std::size_t elementBytes(int type) { return elementOf(type).bytes; }
const char* elementName(int type) { return elementOf(type).name; }

void scale(int type, const Bytes& values, const void* factor) {
  const Element& element = elementOf(type);
  const Bytes factors(std::min(values.size(), kPieceElements * element.bytes));
  for (std::size_t offset = 0; offset < factors.size(); offset += element.bytes) {
    std::memcpy(factors.data() + offset, factor, element.bytes);
  }
  apply(element, Reduction::Product, values, factors, true);
}

// A floating-point average divides first, so that its sum cannot overflow.
void prepare(int type, Reduction reduction, int ranks, const Bytes& values) {
  const Element& element = elementOf(type);
  if (reduction != Reduction::Average || element.divide != nullptr) return;
  double factor = 0;
  store(element.floating, &factor, 1.0 / ranks);
  scale(type, values, &factor);
}

Bytes combine(int type, Reduction reduction, const std::vector<Bytes>& parts) {
  const Element& element = elementOf(type);
  const Bytes& totals = parts.front();
  for (const Bytes& part : std::span(parts).subspan(1)) apply(element, reduction, totals, part);
  if (reduction == Reduction::Average && element.divide != nullptr) {
    element.divide(totals.data(), totals.size() / element.bytes, std::ssize(parts));
  }
  return totals;
}

}  // namespace nogpu::libs::nccl
