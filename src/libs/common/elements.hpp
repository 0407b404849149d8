#pragma once

// Element types as run-time values, so that most routines are compiled once and not once a type.

#include <complex>
#include <cstddef>
#include <type_traits>

#include "libs/common/entry.hpp"

namespace nogpu::libs {

using Type = cudaDataType_t;
// Holds any element exactly.
using Number = std::complex<double>;

// These refuse a type that nogpu does not know.
Index sizeOf(Type type);
const char* nameOf(Type type);
// The type of the real part.
Type realOf(Type type);
// Which of float, double and their complex forms is used to compute with it.
Type workTypeOf(Type type);

inline bool isComplex(Type type) { return realOf(type) != type; }

// Rounds to nearest, ties to even. 8-bit types saturate and 32-bit integers wrap.
void convert(Type from, const void* source, Type to, void* target, Index count);
void convertStrided(Type from, const void* source, Index sourceStep, Type to, void* target, Index targetStep,
                    Index count);
Number load(Type type, const void* element);
void store(Type type, void* element, Number value);

inline void* advance(const void* pointer, Type type, Index elements) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(pointer) + (elements * sizeOf(type)));
}

// Calls visitor(T{}) with the C++ type of a work type.
template <typename Visitor>
void visitWorkType(Type type, const Visitor& visitor) {
  if (type == CUDA_R_32F) return visitor(float{});
  if (type == CUDA_R_64F) return visitor(double{});
  if (type == CUDA_C_32F) return visitor(std::complex<float>{});
  return visitor(Number{});
}

template <typename T>
T as(Number value) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value.real());
  } else {
    return static_cast<T>(value);
  }
}

template <typename T>
T conjugateIf(bool conjugate, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    return conjugate ? std::conj(value) : value;
  }
}

// The size by which BLAS picks pivots and extremes.
template <typename T>
auto sumOfParts(T value) {
  return std::abs(std::real(value)) + std::abs(std::imag(value));
}

}  // namespace nogpu::libs
