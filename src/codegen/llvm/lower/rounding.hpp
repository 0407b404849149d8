#pragma once

// Rounding and the narrow floating-point formats. The host itself only ever rounds to nearest.

#include <optional>

#include "abi/routines.hpp"
#include "codegen/llvm/lower/value.hpp"
#include "ptx/forms.hpp"

namespace nogpu::codegen::lower {

using abi::Rounding;

// From .rn, .rzi and their like. NearestEven if there is none.
Rounding roundingOf(const ptx::Spelling& spelling);

// A number as its nearest float or double, and what is left over. Only the sign of `rest` matters.
struct Exact {
  Val nearest;
  Val rest;
};

Exact exactly(Val number);  // of any type, as a double
// Of two floats or two doubles. `rounding` decides the sign of a zero.
Exact exactSum(Val a, Val b, Rounding rounding);
// Of floats, and not for Add.
Exact computeInDouble(abi::DoubleOperation operation, llvm::ArrayRef<Val> x, Rounding rounding);
Val computeToNearest(abi::DoubleOperation operation, llvm::ArrayRef<Val> x);

// Neither is for NearestEven or NearestAway. The first keeps the type, and the second takes a double.
Val round(const Exact& number, Rounding rounding);
Val roundToSingle(const Exact& number, Rounding rounding);

struct Narrowing {
  Rounding rounding = Rounding::NearestEven;
  bool saturate = false;
  // For stochastic rounding: an i32 whose low bits, as many as the format drops, are added to those dropped.
  std::optional<Val> randomBits;
};

// `format` is any unpacked type of 19 bits or fewer that is not an integer. Gives its bits: an i32 for Tf32,
// an i16 or an i8.
Val roundToFormat(Val single, ptx::Type format, const Narrowing& how = {});
// A NaN keeps its sign, and may have any payload.
Val widenFormat(Val bits, ptx::Type format);

// Takes a float, a double, or the i16 of an F16.
Val flushSubnormal(Val value);
// .sat: [0, 1], with NaN giving 0.
Val clampToUnit(Val value);
// .relu: NaN stays.
Val clampNegative(Val value);

}  // namespace nogpu::codegen::lower
