#pragma once

// Functions of floats at full accuracy, without branches. Each is within 2 units in the last place.

#include "codegen/llvm/lower/value.hpp"

namespace nogpu::codegen::tiles {

lower::Val exponential(lower::Val x);
// In the base whose natural logarithm is `logOfBase`.
lower::Val logarithm(lower::Val x, double logOfBase);
// `y` is a double.
lower::Val power(lower::Val x, lower::Val y);
// These three are right only up to this magnitude.
inline constexpr double kLargestAngle = 0x1p30;
lower::Val sine(lower::Val x);
lower::Val cosine(lower::Val x);
lower::Val tangent(lower::Val x);
lower::Val hyperbolicSine(lower::Val x);
lower::Val hyperbolicCosine(lower::Val x);
lower::Val hyperbolicTangent(lower::Val x);

}  // namespace nogpu::codegen::tiles
