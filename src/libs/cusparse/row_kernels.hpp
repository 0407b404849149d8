#pragma once

// The SIMD inner loop of SpMM, compiled for each instruction set and chosen at run time.

#include <cstdint>

namespace nogpu::libs::sparse {

// Consecutive rows of C = alpha A B + beta C, for a CSR A and row-major B and C. It includes no other header
// of nogpu, so that no inline function of theirs is compiled for one instruction set.
struct RowProducts {
  bool isDouble;
  bool wideIndices;
  std::int64_t rows;
  const std::int64_t* offsets;  // rows + 1 of them, counted from 0
  const void* indices;
  const void* values;
  std::int64_t nnz, base, depth, width;
  const void* b;
  std::int64_t bStep;
  void* c;
  std::int64_t cStep;
  double alpha, beta;
  bool prefetches;     // the rows of B are visited in no order that the processor could foresee
  bool bypassesCache;  // C is too large to stay there
};

// Stops at an entry whose index is out of range, and returns its position. Otherwise returns -1.
std::int64_t multiplyRows(const RowProducts& task);

}  // namespace nogpu::libs::sparse
