#pragma once

// The floating-point formats, from their definitions and with MPFR. It shares nothing with nogpu's own code.

#include <cstdint>
// MPFR declares its functions on intmax_t only after <cstdint>.
#include <mpfr.h>

#include <array>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

class Real {
 public:
  // Ample for rounding to odd first, and then to a double.
  static constexpr mpfr_prec_t kPrecision = 128;

  explicit Real(double value = 0) {
    mpfr_custom_init_set(value_, MPFR_ZERO_KIND, 0, kPrecision, limbs_.data());
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;

  mpfr_ptr get() { return value_; }
  // After an operation that rounded towards zero and gave `ternary`: marks an inexact value as such.
  void makeOdd(int ternary) {
    if (ternary != 0) limbs_[0] |= 1;
  }

 private:
  std::array<mp_limb_t, 2> limbs_{};
  mpfr_t value_;
};

struct Format {
  int exponentBits;
  int mantissaBits;
  double largest;
  bool hasInfinity;
  bool hasSign;
  std::uint64_t nan;  // what nogpu documents that it gives
  int shift = 0;      // of the code in its register

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
};

mpfr_rnd_t roundingOf(const Spelling& s);
// Of an unpacked type, other than ue8m0 and s2f6.
const Format& formatOf(Type type);
double decode(Type type, std::uint64_t bits);
// MPFR_RNDNA stands for .rna. Changes `value`.
std::uint64_t encode(Type type, Real& value, mpfr_rnd_t rounding, bool saturate = false);
std::uint64_t encode(Type type, double value, mpfr_rnd_t rounding = MPFR_RNDN, bool saturate = false);
// Zero, with its sign, if it is subnormal in that type.
double flushed(Type type, double value);
// The distance between that type's numbers at that value.
double unitInLastPlace(Type type, double value);

}  // namespace nogpu::ptx::testing
