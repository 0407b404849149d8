#include "formats.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>

namespace nogpu::ptx::testing {
namespace {

std::uint64_t lowBits(int count) { return (std::uint64_t{1} << count) - 1; }

// The powers of two from 2^-127 to 2^127, and a NaN.
std::uint64_t encodeScale(Real& value, mpfr_rnd_t rounding, bool saturate) {
  if (mpfr_nan_p(value.get()) != 0) return 0xFF;
  const double magnitude = std::abs(mpfr_get_d(value.get(), MPFR_RNDN));
  if (magnitude <= 0x1p-127) return 0;
  int exponent = std::isinf(magnitude) ? 128 : std::ilogb(magnitude);
  if (rounding == MPFR_RNDU && magnitude > std::ldexp(1.0, exponent)) ++exponent;
  return std::min(exponent + 127, saturate ? 0xFE : 0xFF);
}

std::uint64_t encodeFixedPoint(Real& value) {
  if (mpfr_nan_p(value.get()) != 0) return 127;
  mpfr_mul_2si(value.get(), value.get(), 6, MPFR_RNDN);
  return std::clamp(mpfr_get_si(value.get(), MPFR_RNDN), -128L, 127L) & 0xFF;
}

}  // namespace

mpfr_rnd_t roundingOf(const Spelling& s) {
  if (s.has("rz") || s.has("rzi")) return MPFR_RNDZ;
  if (s.has("rm") || s.has("rmi")) return MPFR_RNDD;
  if (s.has("rp") || s.has("rpi")) return MPFR_RNDU;
  return s.has("rna") ? MPFR_RNDNA : MPFR_RNDN;
}

const Format& formatOf(Type type) {
  static const std::map<Type, Format> formats{
      {Type::F64, {11, 52, DBL_MAX, true, true, 0x7FF8000000000000}},
      {Type::F32, {8, 23, FLT_MAX, true, true, 0x7FFFFFFF}},
      {Type::Tf32, {8, 10, 0x1.ffcp127, true, true, 0x3FFFF, 13}},
      {Type::F16, {5, 10, 65504, true, true, 0x7FFF}},
      {Type::Bf16, {8, 7, 0x1.fep127, true, true, 0x7FFF}},
      {Type::E5m2, {5, 2, 57344, true, true, 0x7F}},
      {Type::E4m3, {4, 3, 448, false, true, 0x7F}},
      {Type::Ue4m3, {4, 3, 448, false, false, 0x7F}},
      {Type::Ue5m3, {5, 3, 114688, false, false, 0xFF}},
      {Type::E3m2, {3, 2, 28, false, true, 0x1F}},
      {Type::E2m3, {2, 3, 7.5, false, true, 0x1F}},
      {Type::E2m1, {2, 1, 6, false, true, 0x7}},
      {Type::E2m1p4, {2, 1, 6, false, true, 0x7}},
  };
  return formats.at(type);
}

double decode(Type type, std::uint64_t bits) {
  if (type == Type::F64) return std::bit_cast<double>(bits);
  if (type == Type::F32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == Type::Ue8m0) return bits == 0xFF ? NAN : std::ldexp(1.0, static_cast<int>(bits) - 127);
  if (type == Type::S2f6) return static_cast<std::int8_t>(bits) / 64.0;
  const Format& format = formatOf(type);
  bits >>= format.shift;
  const std::uint64_t mantissa = bits & lowBits(format.mantissaBits);
  const auto exponent = static_cast<int>((bits >> format.mantissaBits) & lowBits(format.exponentBits));
  double magnitude =
      std::ldexp(static_cast<double>(mantissa | (exponent == 0 ? 0 : 1 << format.mantissaBits)),
                 std::max(exponent, 1) - format.bias() - format.mantissaBits);
  if (magnitude > format.largest) magnitude = format.hasInfinity && mantissa == 0 ? INFINITY : NAN;
  const bool negative = format.hasSign && ((bits >> (format.exponentBits + format.mantissaBits)) & 1) != 0;
  return negative ? -magnitude : magnitude;
}

std::uint64_t encode(Type type, Real& value, mpfr_rnd_t rounding, bool saturate) {
  if (type == Type::Ue8m0) return encodeScale(value, rounding, saturate);
  if (type == Type::S2f6) return encodeFixedPoint(value);
  const Format& format = formatOf(type);
  mpfr_ptr x = value.get();
  if (mpfr_nan_p(x) != 0) return format.nan << format.shift;
  if (!format.hasSign) mpfr_abs(x, x, MPFR_RNDN);
  const bool negative = mpfr_signbit(x) != 0;
  const bool wasInfinite = mpfr_inf_p(x) != 0;
  if (mpfr_regular_p(x) != 0) {
    const long lastPlace = std::max<long>(mpfr_get_exp(x) - 1, 1 - format.bias()) - format.mantissaBits;
    mpfr_mul_2si(x, x, -lastPlace, MPFR_RNDN);
    rounding == MPFR_RNDNA ? mpfr_round(x, x) : mpfr_rint(x, x, rounding);
    mpfr_mul_2si(x, x, lastPlace, MPFR_RNDN);
  }
  double magnitude = std::abs(mpfr_get_d(x, MPFR_RNDN));
  const std::uint64_t sign = std::uint64_t{negative} << (format.exponentBits + format.mantissaBits);
  if (magnitude > format.largest) {
    const bool inwards = rounding == MPFR_RNDZ || rounding == (negative ? MPFR_RNDU : MPFR_RNDD);
    if (!saturate && (wasInfinite || !inwards)) {
      return (format.hasInfinity ? sign | (lowBits(format.exponentBits) << format.mantissaBits) : format.nan)
             << format.shift;
    }
    magnitude = format.largest;
  }
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias());
  const auto significand = static_cast<std::uint64_t>(std::ldexp(magnitude, format.mantissaBits - exponent));
  return (sign |
          ((static_cast<std::uint64_t>(exponent + format.bias() - 1) << format.mantissaBits) + significand))
         << format.shift;
}

std::uint64_t encode(Type type, double value, mpfr_rnd_t rounding, bool saturate) {
  Real real(value);
  return encode(type, real, rounding, saturate);
}

double flushed(Type type, double value) {
  return std::abs(value) < std::ldexp(1.0, 1 - formatOf(type).bias()) ? std::copysign(0.0, value) : value;
}

double unitInLastPlace(Type type, double value) {
  const Format& format = formatOf(type);
  return std::ldexp(1.0, std::max(std::ilogb(value), 1 - format.bias()) - format.mantissaBits);
}

}  // namespace nogpu::ptx::testing
