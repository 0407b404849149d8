#include "codegen/llvm/lower/approximations.hpp"

#include <bit>
#include <limits>
#include <numbers>
#include <vector>

namespace nogpu::codegen::lower {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kTurn = 2 * std::numbers::pi;

// Lowest power first.
Val polynomial(Val x, const std::vector<double>& coefficients) {
  Val sum = like(x, coefficients.back());
  for (std::size_t power = coefficients.size() - 1; power > 0; --power)
    sum = fma(sum, x, coefficients[power - 1]);
  return sum;
}

// The Taylor coefficients of e^(scale * x).
std::vector<double> exponentialSeries(double scale, int degree) {
  std::vector<double> coefficients{1};
  for (int power = 1; power <= degree; ++power) coefficients.push_back(coefficients.back() * scale / power);
  return coefficients;
}

// Those of cos(2 pi x), or of sin(2 pi x) / x, in powers of x squared.
std::vector<double> circularSeries(bool cosine) {
  const std::vector<double> terms = exponentialSeries(kTurn, 10);
  std::vector<double> coefficients;
  for (std::size_t power = cosine ? 0 : 1; power < terms.size(); power += 2) {
    coefficients.push_back(coefficients.size() % 2 == 0 ? terms[power] : -terms[power]);
  }
  return coefficients;
}

struct NearestInteger {
  Val asFloat;
  Val asInteger;
};

// For |x| < 2^22. The sum's last place is 1, so its low bits are the integer, and no conversion can overflow.
NearestInteger nearestInteger(Val x) {
  constexpr float kShifter = 0x1.8p23F;
  const Val shifted = x + double{kShifter};
  return {shifted - double{kShifter}, shifted.bits().asSigned() - std::bit_cast<std::int32_t>(kShifter)};
}

Val powerOfTwo(Val exponent) { return ((exponent + 127) << 23).asFloat(); }

}  // namespace

Val approximateExp2(Val x, bool flushes) {
  // Flushing first keeps clear of subnormal results, which are slow on many processors.
  const Val vanishes = x < (flushes ? -126 : -151);
  const Val clamped = select(vanishes, 0, select(x > 129, 129, x));
  const auto [whole, exponent] = nearestInteger(clamped);
  const Val fraction = polynomial(clamped - whole, exponentialSeries(std::numbers::ln2, 7));
  // In two steps, because 2^exponent itself may be out of range.
  const Val half = exponent >> 1;
  return select(vanishes, 0, fraction * powerOfTwo(half) * powerOfTwo(exponent - half));
}

Val approximateLog2(Val x) {
  const Val subnormal = x < double{std::numeric_limits<float>::min()};
  const Val bits = select(subnormal, x * 0x1p24, x).bits().asSigned();
  // x = m * 2^exponent, with m between sqrt(1/2) and sqrt(2).
  const Val exponent = (bits - std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const Val m = (bits - (exponent << 23)).asFloat();
  // ln m = 2 atanh s.
  const Val s = (m - 1) / (m + 1);
  constexpr double kScale = 2 * std::numbers::log2e;
  const Val series = polynomial(s * s, {kScale, kScale / 3, kScale / 5, kScale / 7, kScale / 9});
  const Val value = fma(s, series, select(subnormal, exponent - 24, exponent).toSingle());
  // The square root gives NaN for negative numbers and NaNs, and keeps infinity.
  return select((x > 0) & (x < kInfinity), value, select(x == 0, -kInfinity, sqrt(x)));
}

Val approximateTanh(Val x) {
  const Val magnitude = abs(x);
  const Val large =
      like(x, 1) - like(x, 2) / (approximateExp2(magnitude * (2 * std::numbers::log2e), true) + 1);
  const Val small = x * polynomial(x * x, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835});
  return select(magnitude < 0.25, small, select(x < 0, -large, large));
}

Val radiansToTurns(Val x) {
  constexpr double kHigh = static_cast<float>(1 / kTurn);
  constexpr double kLow = (1 / kTurn) - kHigh;
  return select(x == 0, x, fma(x, kLow, fma(x, kHigh, -roundEven(x * kHigh))));
}

Val approximateSine(Val turns, bool cosine) {
  const Val fraction = turns - roundEven(turns);
  const auto [quarters, count] = nearestInteger(fraction * 4);
  const Val rest = fma(quarters, -0.25, fraction);
  const Val quadrant = cosine ? count + 1 : count;
  const Val square = rest * rest;
  const Val value = select((quadrant & 1) == 0, rest * polynomial(square, circularSeries(false)),
                           polynomial(square, circularSeries(true)));
  const Val withSign = select((quadrant & 2) == 0, value, like(value, 0) - value);
  return cosine ? withSign : select(turns == 0, turns, withSign);
}

}  // namespace nogpu::codegen::lower
