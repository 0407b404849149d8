#pragma once

#include "libs/blas/openblas.hpp"
#include "libs/blas/product.hpp"
#include "libs/common/objects.hpp"

struct cublasContext : nogpu::libs::Session {  // NOLINT(readability-identifier-naming)
  int capability = 0;
  cublasMath_t mathMode = CUBLAS_DEFAULT_MATH;
  // Permissions and hints that no result here depends on.
  cublasAtomicsMode_t atomicsMode = CUBLAS_ATOMICS_NOT_ALLOWED;
  cublasEmulationStrategy_t emulationStrategy = CUBLAS_EMULATION_STRATEGY_DEFAULT;
  int smCountTarget = 0;
};

namespace nogpu::libs::blas {

using Handle = cublasHandle_t;
using Operation = cublasOperation_t;
using Fill = cublasFillMode_t;
using Side = cublasSideMode_t;
using Diagonal = cublasDiagType_t;

inline cublasContext& session(Handle handle) { return live(handle, "the handle", Fault::NotInitialized); }

inline char fillLetter(Fill fill) {
  requireWithin("the fill mode", fill, CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER);
  return "LU"[fill];
}

inline char sideLetter(Side side) {
  requireWithin("the side", side, CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT);
  return "LR"[side];
}

inline char diagonalLetter(Diagonal diagonal) {
  requireWithin("the diagonal type", diagonal, CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT);
  return "NU"[diagonal];
}

inline void requireSizes(Index m, Index n, Index k = 0) {
  requireAtLeast("m", m, 0);
  requireAtLeast("n", n, 0);
  requireAtLeast("k", k, 0);
}

inline void requireSteps(Index incx, Index incy = 1) {
  require(incx != 0, "incx is 0");
  require(incy != 0, "incy is 0");
}

// The rows of a column that lie in a triangle of an n by n matrix.
inline Range rowsInTriangle(char fill, Index n, Index column) {
  return fill == 'L' ? Range{column, n} : Range{0, column + 1};
}

// Where those rows start in packed storage.
inline Index packedColumnStart(char fill, Index n, Index column) {
  return fill == 'L' ? column * ((2 * n) - column + 1) / 2 : column * (column + 1) / 2;
}

// A strided vector. With a negative step its first element is the last in memory.
struct Vector {
  const char* name;
  Type type;
  const void* data;
  Index step;

  Vector reach(const Memory& memory, Index n) const {
    return {name, type, memory.vector(type, data, n, step, name), step};
  }
  void* element(Index n, Index i) const { return advance(data, type, (step < 0 ? i + 1 - n : i) * step); }
  // The lowest address of these elements, which is how BLAS names them.
  void* lowest(Index n, Range part) const { return element(n, step < 0 ? part.end - 1 : part.begin); }
};

}  // namespace nogpu::libs::blas
