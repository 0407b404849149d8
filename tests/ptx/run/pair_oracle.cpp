#include "pair_oracle.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include "formats.hpp"

#ifdef __x86_64__
#define VECTORISED [[gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#else
#define VECTORISED
#endif

namespace nogpu::ptx::testing {
namespace {

constexpr std::uint16_t kSign = 0x8000;
constexpr std::uint16_t kNan = 0x7FFF;
constexpr int kDoubleBias = 1023;
constexpr int kDoubleMantissaBits = 52;

// Every 16-bit integer and float is a double.
const double* valuesOf(Type type, bool flushes) {
  static std::map<std::pair<Type, bool>, std::vector<double>> tables;
  std::vector<double>& values = tables[{type, flushes}];
  for (unsigned bits = values.size(); bits < kRowLength; ++bits) {
    if (isIntegerOrBits(type)) {
      values.push_back(isSigned(type) ? static_cast<std::int16_t>(bits) : static_cast<int>(bits));
    } else {
      values.push_back(flushes ? flushed(type, decode(type, bits)) : decode(type, bits));
    }
  }
  return values.data();
}

struct Arithmetic {
  int mantissaBits;
  int bias;
  bool multiplies;
  bool subtracts;
  bool toUnit;
  bool flushes;
};

// A double holds each product exactly, and has over twice the precision that lets a sum be rounded twice.
VECTORISED void computeRounded(Arithmetic how, double a, const double* values, std::uint16_t* results) {
  const std::int64_t leastExponent = kDoubleBias + 1 - how.bias;
  const std::int64_t leastNormal = 1 << how.mantissaBits;
  const std::int64_t infinity = kSign - leastNormal;
  for (unsigned index = 0; index < kRowLength; ++index) {
    const double b = values[index];
    double value = how.multiplies ? a * b : a + (how.subtracts ? -b : b);
    if (how.toUnit) value = value > 0 ? (value < 1 ? value : 1) : 0;
    const double magnitude = std::abs(value) < 0x1p200 ? std::abs(value) : 0x1p200;
    const std::int64_t exponent =
        std::max(std::bit_cast<std::int64_t>(magnitude) >> kDoubleMantissaBits, leastExponent);
    // The last place of this number is that of the result, so adding it rounds, and its low bits count
    // places.
    const std::int64_t large = (exponent + kDoubleMantissaBits - how.mantissaBits) << kDoubleMantissaBits;
    const std::int64_t places = std::bit_cast<std::int64_t>(magnitude + std::bit_cast<double>(large)) - large;
    std::int64_t code = std::min(((exponent - leastExponent) << how.mantissaBits) + places, infinity);
    if (how.flushes && code < leastNormal) code = 0;
    results[index] = std::isnan(value) ? kNan : code | (std::signbit(value) ? kSign : 0);
  }
}

struct Extreme {
  std::uint16_t leastNormal;
  bool largest;
  bool keepsNan;
  bool combinesSigns;
  bool flushes;
};

VECTORISED void computeExtreme(Extreme how, std::uint16_t a, std::uint16_t* results) {
  const auto isNan = [&](int bits)
                         __attribute__((always_inline)) { return (bits & ~kSign) > kSign - how.leastNormal; };
  const auto asUsed = [&](int bits) __attribute__((always_inline)) {
    if (how.flushes && (bits & ~kSign) < how.leastNormal) bits &= kSign;
    return how.combinesSigns ? bits & ~kSign : bits;
  };
  const auto order = [](int bits) __attribute__((always_inline)) {
    return (bits & kSign) != 0 ? kSign - 1 - bits : bits;
  };
  const int x = asUsed(a);
  for (int b = 0; b < static_cast<int>(kRowLength); ++b) {
    const int y = asUsed(b);
    const int chosen = isNan(x) || (!isNan(y) && (order(y) > order(x)) == how.largest) ? y : x;
    const bool givesNan = isNan(chosen) || (how.keepsNan && (isNan(x) || isNan(y)));
    results[b] = givesNan ? kNan : chosen | (how.combinesSigns ? (a ^ b) & kSign : 0);
  }
}

VECTORISED void computeRelations(double a, const double* values, std::uint16_t* results) {
  for (unsigned index = 0; index < kRowLength; ++index) {
    const double b = values[index];
    results[index] = (a < b ? 1 : 0) | (a == b ? 2 : 0) | (a > b ? 4 : 0) | (std::isunordered(a, b) ? 8 : 0);
  }
}

constexpr auto kIntegerOpcodes =
    std::to_array<std::string_view>({"add", "sub", "mul", "div", "rem", "min", "max", "and", "or", "xor"});

struct IntegerOperation {
  std::ptrdiff_t opcode;  // in kIntegerOpcodes
  bool isSigned;
  bool highHalf;
  bool relu;
};

VECTORISED void computeIntegers(IntegerOperation how, std::uint16_t first, std::uint16_t* results) {
  const int offset = how.isSigned ? kSign : 0;
  const int a = (first ^ offset) - offset;
  std::ptrdiff_t opcode = 0;
  const auto each = [&](auto operation) __attribute__((always_inline)) {
    if (opcode++ != how.opcode) return;
    for (int bits = 0; bits < static_cast<int>(kRowLength); ++bits)
      results[bits] = operation((bits ^ offset) - offset);
  };
  const int shift = how.highHalf ? 16 : 0;
  const int least = how.relu ? 0 : -offset;
  // A float divides such small integers exactly enough, and in vectors.
  const auto quotient = [&](int b) {
    return static_cast<int>(static_cast<float>(a) / static_cast<float>(b == 0 ? 1 : b));
  };
  each([&](int b) { return a + b; });
  each([&](int b) { return a - b; });
  each([&](int b) { return (static_cast<unsigned>(a) * b) >> shift; });
  each([&](int b) { return b == 0 ? -1 : quotient(b); });
  each([&](int b) { return b == 0 ? -1 : a - (quotient(b) * b); });
  each([&](int b) { return std::max(std::min(a, b), least); });
  each([&](int b) { return std::max(std::max(a, b), least); });
  each([&](int b) { return a & b; });
  each([&](int b) { return a | b; });
  each([&](int b) { return a ^ b; });
}

}  // namespace

void computeRow(const Spelling& spelling, std::uint16_t a, bool highHalf, Row& results) {
  const Type type = elementOf(spelling.types[0]);
  const bool flushes = spelling.has("ftz");
  const double* values = valuesOf(type, flushes);
  if (spelling.opcode == "setp") return computeRelations(values[a], values, results.data());
  if (isIntegerOrBits(type)) {
    return computeIntegers({std::ranges::find(kIntegerOpcodes, spelling.opcode) - kIntegerOpcodes.begin(),
                            isSigned(type), highHalf || spelling.has("hi"), spelling.has("relu")},
                           a, results.data());
  }
  const Format& format = formatOf(type);
  if (spelling.opcode == "min" || spelling.opcode == "max") {
    return computeExtreme({static_cast<std::uint16_t>(1U << format.mantissaBits), spelling.opcode == "max",
                           spelling.has("NaN"), spelling.has("xorsign"), flushes},
                          a, results.data());
  }
  computeRounded({format.mantissaBits, format.bias(), spelling.opcode == "mul", spelling.opcode == "sub",
                  spelling.has("sat"), flushes},
                 values[a], values, results.data());
}

}  // namespace nogpu::ptx::testing
