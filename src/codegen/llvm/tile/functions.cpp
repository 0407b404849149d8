#include "codegen/llvm/tile/functions.hpp"

#include <limits>
#include <numbers>

#include "codegen/llvm/lower/approximations.hpp"

namespace nogpu::codegen::tiles {
using lower::Val;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kMantissaBits = 52;

// Adding this to a double of less than 2^51 leaves the nearest integer in the sum's low bits.
constexpr double kShifter = 0x1.8p52;

// e^x + `added`, for a double, and good to about 32 bits. x is first clamped, well outside a float's range.
Val exponentialPlus(Val x, double added) {
  constexpr int kDegree = 9;
  constexpr double kMost = 120;
  const Val clamped = select(x > kMost, kMost, select(x < -kMost, -kMost, x));
  const Val shifted = fma(clamped, std::numbers::log2e, kShifter);
  const Val rest = fma(shifted - kShifter, -std::numbers::ln2, clamped);
  Val series = like(rest, 1);
  for (int term = kDegree; term > 1; --term) series = fma(series, rest * (1.0 / term), 1);
  const Val scale = ((shifted.bits() + 1023) << kMantissaBits).asFloat();
  return fma(scale, series * rest, scale + added);
}

// e^|x| - 1 as a double.
Val growth(Val x) { return exponentialPlus(abs(x).toDouble(), -1); }

// Of a float, as a double.
Val wideLogarithm(Val x, double logOfBase) {
  constexpr int kTerms = 7;
  // x = m * 2^exponent, with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh s.
  const Val bits = x.toDouble().bits().asSigned();
  const Val exponent = (bits - std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2)) >> kMantissaBits;
  const Val m = (bits - (exponent << kMantissaBits)).asFloat();
  const Val s = (m - 1) / (m + 1);
  Val series = like(s, 0);
  for (int term = kTerms; term > 0; --term) series = fma(series, s * s, 2 / (((2 * term) - 1) * logOfBase));
  const Val value = fma(s, series, exponent.resize(32).toDouble() * (std::numbers::ln2 / logOfBase));
  return select((x > 0) & (x < kInfinity), value, select(x == 0, -kInfinity, sqrt(x)).toDouble());
}

// sin(x + quarters * pi / 2) of a float, as a double.
Val wideSine(Val x, int quarters) {
  constexpr double kPiRest = 1.2246467991473532e-16;  // what the double lacks
  constexpr int kDegree = 13;
  const Val angle = x.toDouble();
  // The angle is `rest` plus a whole number of half turns.
  const Val shifted = fma(angle, std::numbers::inv_pi, quarters / 2.0) + kShifter;
  const Val halfTurns = shifted - kShifter - (quarters / 2.0);
  const Val rest = fma(halfTurns, -kPiRest, fma(halfTurns, -std::numbers::pi, angle));
  const Val square = rest * rest;
  Val series = like(rest, 1);
  for (int term = kDegree; term > 1; term -= 2)
    series = fma(series, square * (-1.0 / (term * (term - 1))), 1);
  const Val value = ((series * rest).bits() ^ (shifted.bits() << 63)).asFloat();
  return quarters == 0 ? select(x == 0, angle, value) : value;
}

}  // namespace

Val exponential(Val x) {
  constexpr double kHigh = std::numbers::log2e_v<float>;
  const Val exponent = x * kHigh;
  const Val lost = fma(x, std::numbers::log2e - kHigh, fma(x, kHigh, -exponent));
  const Val whole = approximateExp2(exponent, false);
  return select(abs(exponent) < 128, fma(whole, lost * std::numbers::ln2, whole), whole);
}

Val logarithm(Val x, double logOfBase) { return wideLogarithm(x, logOfBase).toSingle(); }

Val power(Val x, Val y) {
  const auto isWhole = [](Val number) { return roundEven(number) == number; };
  const Val isOne = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity));
  const Val magnitude = exponentialPlus(wideLogarithm(abs(x), 1) * y, 0).toSingle();
  const Val value = select(signBit(x) & isWhole(y) & ~isWhole(y * 0.5), -magnitude, magnitude);
  const Val isComplex = (x < 0) & (x > -kInfinity) & ~isWhole(y);
  return select(isOne, 1, select(isComplex, std::numeric_limits<double>::quiet_NaN(), value));
}

Val sine(Val x) { return wideSine(x, 0).toSingle(); }
Val cosine(Val x) { return wideSine(x, 1).toSingle(); }
Val tangent(Val x) { return (wideSine(x, 0) / wideSine(x, 1)).toSingle(); }

Val hyperbolicSine(Val x) {
  const Val g = growth(x);
  return copySign(((g + g / (g + 1)) * 0.5).toSingle(), x);
}

Val hyperbolicCosine(Val x) {
  const Val whole = growth(x) + 1;
  return ((whole + like(whole, 1) / whole) * 0.5).toSingle();
}

Val hyperbolicTangent(Val x) {
  const Val g = growth(x + x);
  return copySign((g / (g + 2)).toSingle(), x);
}

}  // namespace nogpu::codegen::tiles
