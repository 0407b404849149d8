#pragma once

// The approximate instructions, on floats and without branches. docs/numerics.md gives their errors.

#include "codegen/llvm/lower/value.hpp"

namespace nogpu::codegen::lower {

Val approximateExp2(Val x, bool flushes);
Val approximateLog2(Val x);
Val approximateTanh(Val x);
// An angle in radians as a fraction of a turn, less the whole turns.
Val radiansToTurns(Val x);
Val approximateSine(Val turns, bool cosine);

}  // namespace nogpu::codegen::lower
