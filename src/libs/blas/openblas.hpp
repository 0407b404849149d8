#pragma once

// OpenBLAS's Fortran interface takes every argument by address, so one call serves all four element types.

#include <array>

#include "libs/common/elements.hpp"

namespace nogpu::libs::blas {

// For float, double and their complex forms.
using Routine = std::array<void (*)(), 4>;

#define NOGPU_BLAS_ROUTINE(constant, s, d, c, z)  \
  extern "C" void s##_(), d##_(), c##_(), z##_(); \
  constexpr Routine constant { s##_, d##_, c##_, z##_ }
#define NOGPU_BLAS_FAMILY(constant, name) NOGPU_BLAS_ROUTINE(constant, s##name, d##name, c##name, z##name)
#define NOGPU_BLAS_PAIR(constant, real, complex) \
  NOGPU_BLAS_ROUTINE(constant, s##real, d##real, c##complex, z##complex)

// NOLINTBEGIN(readability-identifier-naming)
NOGPU_BLAS_FAMILY(kAxpy, axpy);
NOGPU_BLAS_FAMILY(kGemv, gemv);
NOGPU_BLAS_FAMILY(kGbmv, gbmv);
NOGPU_BLAS_FAMILY(kSymv, symv);
NOGPU_BLAS_PAIR(kHemv, symv, hemv);
NOGPU_BLAS_PAIR(kHbmv, sbmv, hbmv);
NOGPU_BLAS_PAIR(kHpmv, spmv, hpmv);
NOGPU_BLAS_FAMILY(kTrmv, trmv);
NOGPU_BLAS_FAMILY(kTbmv, tbmv);
NOGPU_BLAS_FAMILY(kTpmv, tpmv);
NOGPU_BLAS_FAMILY(kTrsv, trsv);
NOGPU_BLAS_FAMILY(kTbsv, tbsv);
NOGPU_BLAS_FAMILY(kTpsv, tpsv);
NOGPU_BLAS_FAMILY(kGemm, gemm);
NOGPU_BLAS_FAMILY(kSymm, symm);
NOGPU_BLAS_PAIR(kHemm, symm, hemm);
NOGPU_BLAS_FAMILY(kTrmm, trmm);
NOGPU_BLAS_FAMILY(kTrsm, trsm);
// NOLINTEND(readability-identifier-naming)

template <typename T>
struct Argument {
  static_assert(std::is_same_v<T, Index> || std::is_same_v<T, char> || std::is_pointer_v<T>);
  Argument(Type /*type*/, T given) : value(given) {}
  const void* address() const {
    if constexpr (std::is_pointer_v<T>) {
      return value;
    } else {
      return &value;
    }
  }
  T value;
};

template <>
struct Argument<Number> {
  Argument(Type type, Number given) { store(type, &bytes, given); }
  const void* address() const { return &bytes; }
  Number bytes;
};

// Arguments are sizes, option letters, pointers, and Numbers, which are rounded to `type`.
template <typename... Args>
void call(const Routine& routine, Type type, Args... args) {
  const int slot = (isComplex(type) ? 2 : 0) + (realOf(type) == CUDA_R_64F ? 1 : 0);
  reinterpret_cast<void (*)(decltype(Argument<Args>(type, args).address())...)>(routine[slot])(
      Argument<Args>(type, args).address()...);
}

// Steps may be negative, and the pointers are then to the last elements, as in BLAS.
Number dot(Type type, bool conjugate, Index n, const void* x, Index xStep, const void* y, Index yStep);
double norm(Type type, Index n, const void* x, Index step);

// Multiplies `lines` runs of `length` elements by beta. Zero overwrites them, whatever they hold.
void scaleByBeta(Type type, Number beta, void* data, Index length, Index lines, Index pitch);

}  // namespace nogpu::libs::blas
