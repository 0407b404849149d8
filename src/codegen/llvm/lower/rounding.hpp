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

// A number as its nearest double and what is left over.
struct Exact {
  Val nearest;
  Val rest;
};

Exact exactly(Val number);  // of any type
// Of two doubles. `rounding` decides the sign of a zero.
Exact exactSum(Val a, Val b, Rounding rounding);

// Not for NearestEven or NearestAway.
Val roundToSingle(const Exact& number, Rounding rounding);
Val roundToDouble(const Exact& number, Rounding rounding);

// `format` is F16, Bf16, Tf32, or a packed type of 8-, 6- or 4-bit numbers, which stands for one of them.
// Gives the bits: an i16, an i32 for Tf32, or an i8.
Val roundToFormat(Val single, ptx::Type format, Rounding rounding, bool saturate = false);
Val widenFormat(Val bits, ptx::Type format);

// Takes a float, a double, or the i16 of an F16.
Val flushSubnormal(Val value);
// .sat: [0, 1], with NaN giving 0.
Val clampToUnit(Val value);
// .relu: NaN stays.
Val clampNegative(Val value);

}  // namespace nogpu::codegen::lower
