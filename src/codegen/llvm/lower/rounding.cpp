#include "codegen/llvm/lower/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace nogpu::codegen::lower {
namespace {

using ptx::Type;

constexpr int kSingleMantissaBits = 23;
constexpr int kSingleBias = 127;
constexpr std::uint32_t kSingleInfinity = 0x7F800000;
constexpr std::uint32_t kSingleMagnitude = 0x7FFFFFFF;  // also the GPU's NaN

struct Format {
  Type type;
  int exponentBits;
  int mantissaBits;
  int largest;  // the code of the largest finite number
  bool hasInfinity;

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  int signPosition() const { return exponentBits + mantissaBits; }
  // The NaN, or the largest number in a format that has none.
  int allOnes() const { return (1 << signPosition()) - 1; }
};

constexpr auto kFormats = std::to_array<Format>({
    {Type::F16, 5, 10, 0x7BFF, true},
    {Type::Bf16, 8, 7, 0x7F7F, true},
    {Type::Tf32, 8, 10, 0x3FBFF, true},
    {Type::E4m3x2, 4, 3, 0x7E, false},
    {Type::E5m2x2, 5, 2, 0x7B, true},
    {Type::E2m3x2, 2, 3, 0x1F, false},
    {Type::E3m2x2, 3, 2, 0x1F, false},
    {Type::E2m1x2, 2, 1, 0x7, false},
});

const Format& formatOf(Type type) { return *std::ranges::find(kFormats, type, &Format::type); }

Val truth(Val model, bool value) { return {model.builder(), model.builder().getInt1(value)}; }

// Whether an inexact magnitude grows.
Val roundsOutwards(Rounding rounding, Val negative) {
  if (rounding == Rounding::Down) return negative;
  return rounding == Rounding::Up ? ~negative : truth(negative, false);
}

// Moves `nearest` to its neighbour where the direction asks for it.
Val redirect(Val nearest, Val tooHigh, Val tooLow, Rounding rounding) {
  const Val bits = nearest.bits();
  const Val negative = signBit(nearest);
  const Val truncated = bits - select(negative, tooLow, tooHigh).resize(bits.width());
  const Val inexact = tooHigh | tooLow;
  if (rounding == Rounding::Odd) return (truncated | inexact.resize(bits.width())).asFloat();
  return (truncated + (inexact & roundsOutwards(rounding, negative)).resize(bits.width())).asFloat();
}

Val shiftRightRounding(Val value, Val count, Rounding rounding, Val negative) {
  const Val half = like(value, 1) << (count - 1);
  if (rounding == Rounding::NearestEven) return (value + (half - 1) + ((value >> count) & 1)) >> count;
  if (rounding == Rounding::NearestAway) return (value + half) >> count;
  return (value + select(roundsOutwards(rounding, negative), half + half - 1, 0)) >> count;
}

// The code of a magnitude, as if the format's exponent had no upper limit.
Val unboundedCode(Val magnitude, const Format& format, Rounding rounding, Val negative) {
  const Val dropped = like(magnitude, kSingleMantissaBits - format.mantissaBits);
  if (format.bias() == kSingleBias) return shiftRightRounding(magnitude, dropped, rounding, negative);
  const Val exponent = max(magnitude >> kSingleMantissaBits, 1);
  const Val significand = magnitude - ((exponent - 1) << kSingleMantissaBits);
  const int leastExponent = kSingleBias - format.bias() + 1;
  const Val kept = max(exponent, leastExponent);
  // Beyond this count, every bit is already below half of the last place.
  const Val count = min(dropped + (kept - exponent), kSingleMantissaBits + 2);
  return ((kept - leastExponent) << format.mantissaBits) +
         shiftRightRounding(significand, count, rounding, negative);
}

// UE8M0 is a bare exponent: it has no sign and no zero, and code 0 is 2^-127.
constexpr std::uint32_t kLeastScale = 0x00400000;

Val roundToScale(Val single, Rounding rounding, bool saturate) {
  const Val magnitude = single.bits().asUnsigned() & kSingleMagnitude;
  const int increment = rounding == Rounding::Up ? (1 << kSingleMantissaBits) - 1 : 0;
  const Val code = select(magnitude <= kLeastScale, 0, (magnitude + increment) >> kSingleMantissaBits);
  return select(isNan(single), 0xFF, saturate ? min(code, 0xFE) : code).resize(8);
}

Val widenScale(Val code) {
  return select(code == 0xFF, kSingleMagnitude, max(code << kSingleMantissaBits, kLeastScale)).asFloat();
}

}  // namespace

Rounding roundingOf(const ptx::Spelling& spelling) {
  if (spelling.has("rz") || spelling.has("rzi")) return Rounding::Zero;
  if (spelling.has("rm") || spelling.has("rmi")) return Rounding::Down;
  if (spelling.has("rp") || spelling.has("rpi")) return Rounding::Up;
  return spelling.has("rna") ? Rounding::NearestAway : Rounding::NearestEven;
}

Exact exactly(Val number) {
  if (!number.isFloat() && number.width() == 64) {
    const Val low = number.resize(32).asUnsigned().toDouble();
    return exactSum((number >> 32).resize(32).toDouble() * 0x1p32, low, Rounding::NearestEven);
  }
  const Val nearest = number.toDouble();
  return {nearest, like(nearest, 0)};
}

Exact exactSum(Val a, Val b, Rounding rounding) {
  // Knuth's TwoSum.
  const Val sum = a + b;
  const Val partOfB = sum - a;
  const Val rest = (a - (sum - partOfB)) + (b - partOfB);
  // Rounding down, x - x is -0. Negating twice gives just that, and changes nothing else.
  return {rounding == Rounding::Down ? -(-a - b) : sum, rest};
}

Val roundToSingle(const Exact& number, Rounding rounding) {
  const Val single = number.nearest.toSingle();
  const Val back = single.toDouble();
  const Val same = back == number.nearest;
  return redirect(single, (back > number.nearest) | (same & (number.rest < 0)),
                  (back < number.nearest) | (same & (number.rest > 0)), rounding);
}

Val roundToDouble(const Exact& number, Rounding rounding) {
  const Val tooHigh = number.rest < 0;
  return redirect(number.nearest, tooHigh, number.rest > 0, rounding);
}

Val roundToFormat(Val single, Type format, Rounding rounding, bool saturate) {
  if (format == Type::Ue8m0x2) return roundToScale(single, rounding, saturate);
  const Format& target = formatOf(format);
  if (format == Type::F16 && rounding == Rounding::NearestEven && !saturate) {
    auto& builder = single.builder();
    const Val half = single.with(builder.CreateFPTrunc(single.ir(), builder.getHalfTy()));
    return select(isNan(single), target.allOnes(), half.bits().asUnsigned());
  }
  const Val magnitude = single.bits().asUnsigned() & kSingleMagnitude;
  const Val negative = signBit(single);
  const bool toNearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
  const Val mayOverflow = saturate || toNearest
                              ? truth(single, !saturate)
                              : roundsOutwards(rounding, negative) | (magnitude == kSingleInfinity);
  const Val limit = select(mayOverflow, like(magnitude, target.largest + 1), target.largest);
  const Val code = min(unboundedCode(magnitude, target, rounding, negative), limit);
  const Val bits =
      select(isNan(single), target.allOnes(), code | (negative.resize(32) << target.signPosition()));
  if (format == Type::Tf32) return bits << (kSingleMantissaBits - target.mantissaBits);
  return bits.resize(target.signPosition() < 8 ? 8 : 16);
}

Val widenFormat(Val bits, Type format) {
  const Val code = bits.asUnsigned().resize(32);
  if (format == Type::Ue8m0x2) return widenScale(code);
  if (format == Type::Bf16) return (code << 16).asFloat();
  const Val nan = like(code, kSingleMagnitude).asFloat();
  if (format == Type::F16) {
    auto& builder = bits.builder();
    const Val single = bits.with(builder.CreateBitCast(bits.ir(), builder.getHalfTy())).toSingle();
    return select(isNan(single), nan, single);
  }
  const Format& source = formatOf(format);
  const Val magnitude = code & source.allOnes();
  const Val scaled = (magnitude << (kSingleMantissaBits - source.mantissaBits)).asFloat() *
                     std::ldexp(1.0, kSingleBias - source.bias());
  const Val positive = select(magnitude > source.largest, kSingleInfinity, scaled.bits());
  const Val value = (positive | ((code >> source.signPosition()) << 31)).asFloat();
  return select(magnitude > source.largest + (source.hasInfinity ? 1 : 0), nan, value);
}

Val flushSubnormal(Val value) {
  if (!value.isFloat()) return select((value & 0x7C00) == 0, value & 0x8000, value);
  const double least =
      value.width() == 32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  return select(abs(value) < least, value * 0, value);
}

Val clampToUnit(Val value) { return select(value > 0, select(value < 1, value, 1), 0); }

Val clampNegative(Val value) { return select(value <= 0, 0, value); }

}  // namespace nogpu::codegen::lower
