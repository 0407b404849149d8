#include "codegen/llvm/lower/rounding.hpp"

#include <cmath>
#include <limits>

#include "ptx/float_formats.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::DoubleOperation;
using ptx::Type;

constexpr int kSingleMantissaBits = 23;
constexpr int kSingleBias = 127;
constexpr std::uint32_t kSingleInfinity = 0x7F800000;
constexpr std::uint32_t kSingleMagnitude = 0x7FFFFFFF;  // also the GPU's NaN

using Format = ptx::FloatFormat;

Val truth(Val model, bool value) {
  return {model.builder(), llvm::ConstantInt::getBool(model.typeLike(model.builder().getInt1Ty()), value)};
}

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
  const Val rounded = truncated + (inexact & roundsOutwards(rounding, negative)).resize(bits.width());
  // The engines mend only the NaNs that come straight from arithmetic.
  return (bits.width() == 32 ? select(isNan(nearest), kSingleMagnitude, rounded) : rounded).asFloat();
}

Val shiftRightRounding(Val value, Val count, Rounding rounding, Val negative) {
  const Val half = like(value, 1) << (count - 1);
  if (rounding == Rounding::NearestEven) return (value + (half - 1) + ((value >> count) & 1)) >> count;
  if (rounding == Rounding::NearestAway) return (value + half) >> count;
  return (value + select(roundsOutwards(rounding, negative), half + half - 1, 0)) >> count;
}

// The code of a magnitude, as if the format's exponent had no upper limit.
Val unboundedCode(Val magnitude, const Format& format, const Narrowing& how, Val negative) {
  const int dropped = kSingleMantissaBits - format.mantissaBits;
  const auto shift = [&](Val value, Val extra) {
    if (how.randomBits)
      return (shiftRightClamped(value, extra) + (*how.randomBits & ((1 << dropped) - 1))) >> dropped;
    // Beyond this count, every bit is already below half of the last place.
    return shiftRightRounding(value, min(extra + dropped, kSingleMantissaBits + 2), how.rounding, negative);
  };
  if (format.bias() == kSingleBias) return shift(magnitude, like(magnitude, 0));
  const Val exponent = max(magnitude >> kSingleMantissaBits, 1);
  const Val significand = magnitude - ((exponent - 1) << kSingleMantissaBits);
  const int leastExponent = kSingleBias - format.bias() + 1;
  const Val kept = max(exponent, leastExponent);
  return ((kept - leastExponent) << format.mantissaBits) + shift(significand, kept - exponent);
}

// The processor converts to f16, and rounding to bf16 overflows into infinity by itself.
Val nearestHalf(Val single, Type format) {
  auto& builder = single.builder();
  if (format == Type::Bf16) {
    const Val bits = single.bits().asUnsigned();
    const Val code = shiftRightRounding(bits, like(bits, 16), Rounding::NearestEven, signBit(single));
    return select(isNan(single), 0x7FFF, code).resize(16);
  }
  const Val half = single.with(builder.CreateFPTrunc(single.ir(), single.typeLike(builder.getHalfTy())));
  return select(isNan(single), 0x7FFF, half.bits().asUnsigned());
}

// S2F6 counts sixty-fourths in a signed byte.
Val roundToFixedPoint(Val single) {
  const Val count = roundEven(single * 64);
  const Val clamped = select(count < 127, select(count > -128, count, -128), 127);
  auto& builder = single.builder();
  return single.with(builder.CreateFPToSI(clamped.ir(), builder.getInt32Ty())).resize(8);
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
  // Dekker's Fast2Sum. Where the sum overflows, the rest is the opposite infinity, which is on the right
  // side.
  const Val sum = a + b;
  const Val aIsLarger = abs(a) >= abs(b);
  const Val rest = select(aIsLarger, b, a) - (sum - select(aIsLarger, a, b));
  // Rounding down, x - x is -0. Negating twice gives just that, and changes nothing else.
  return {rounding == Rounding::Down ? -(-a - b) : sum, rest};
}

// A product of floats is exact as a double. A quotient or root is not, but as a double it never lands on a
// float unless it is one.
Exact computeInDouble(DoubleOperation operation, llvm::ArrayRef<Val> x, Rounding rounding) {
  const Val a = x[0].toDouble();
  switch (operation) {
    case DoubleOperation::Multiply:
      return exactly(a * x[1].toDouble());
    case DoubleOperation::FusedMultiplyAdd:
      return exactSum(a * x[1].toDouble(), x[2].toDouble(), rounding);
    case DoubleOperation::Divide:
      return exactly(a / x[1].toDouble());
    default:
      return exactly(sqrt(a));
  }
}

Val computeToNearest(DoubleOperation operation, llvm::ArrayRef<Val> x) {
  switch (operation) {
    case DoubleOperation::Add:
      return x[0] + x[1];
    case DoubleOperation::Multiply:
      return x[0] * x[1];
    case DoubleOperation::FusedMultiplyAdd:
      return fma(x[0], x[1], x[2]);
    case DoubleOperation::Divide:
      return x[0] / x[1];
    default:
      return sqrt(x[0]);
  }
}

Val roundToSingle(const Exact& number, Rounding rounding) {
  const Val single = number.nearest.toSingle();
  const Val back = single.toDouble();
  const Val same = back == number.nearest;
  return redirect(single, (back > number.nearest) | (same & (number.rest < 0)),
                  (back < number.nearest) | (same & (number.rest > 0)), rounding);
}

Val round(const Exact& number, Rounding rounding) {
  const Val tooHigh = number.rest < 0;
  return redirect(number.nearest, tooHigh, number.rest > 0, rounding);
}

Val roundToFormat(Val single, Type format, const Narrowing& how) {
  if (format == Type::Ue8m0) return roundToScale(single, how.rounding, how.saturate);
  if (format == Type::S2f6) return roundToFixedPoint(single);
  const bool plain = how.rounding == Rounding::NearestEven && !how.saturate && !how.randomBits;
  if (plain && bitsOf(format) == 16) return nearestHalf(single, format);
  const Format& target = ptx::floatFormat(format);
  const Val magnitude = single.bits().asUnsigned() & kSingleMagnitude;
  const Val negative = target.hasSign ? signBit(single) : truth(single, false);
  const bool toNearest = how.rounding == Rounding::NearestEven || how.rounding == Rounding::NearestAway;
  const Val mayOverflow = how.saturate || toNearest
                              ? truth(single, !how.saturate)
                              : roundsOutwards(how.rounding, negative) | (magnitude == kSingleInfinity);
  const Val limit = select(mayOverflow, like(magnitude, target.largest + 1), target.largest);
  const Val code = min(unboundedCode(magnitude, target, how, negative), limit);
  const Val givesNan =
      target.hasInfinity || how.saturate ? isNan(single) : isNan(single) | (code > target.largest);
  const Val bits = select(givesNan, target.allOnes(), code | (negative.resize(32) << target.signPosition()));
  if (format == Type::Tf32) return bits << (kSingleMantissaBits - target.mantissaBits);
  return bits.resize(std::max(bitsOf(format), 8U));
}

Val widenFormat(Val bits, Type format) {
  const Val code = bits.asUnsigned().resize(32);
  if (format == Type::Ue8m0) return widenScale(code);
  if (format == Type::S2f6) return bits.asSigned().resize(32).toSingle() * (1.0 / 64);
  if (format == Type::Bf16) return (code << 16).asFloat();
  if (format == Type::F16) {
    auto& builder = bits.builder();
    return bits.with(builder.CreateBitCast(bits.ir(), bits.typeLike(builder.getHalfTy()))).toSingle();
  }
  const Format& source = ptx::floatFormat(format);
  const Val magnitude = code & source.allOnes();
  // Arithmetic on subnormal floats is slow on many processors, so small numbers are counted instead.
  const Val small =
      magnitude.asSigned().toSingle() * std::ldexp(1.0, 1 - source.bias() - source.mantissaBits);
  const Val normal = (magnitude << (kSingleMantissaBits - source.mantissaBits)) +
                     ((kSingleBias - source.bias()) << kSingleMantissaBits);
  Val value = select(magnitude < (1 << source.mantissaBits), small.bits(), normal);
  if (source.hasInfinity) value = select(magnitude > source.largest, kSingleInfinity, value);
  value = select(magnitude > source.largest + (source.hasInfinity ? 1 : 0), kSingleMagnitude, value);
  return (source.hasSign ? value | ((code >> source.signPosition()) << 31) : value).asFloat();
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
