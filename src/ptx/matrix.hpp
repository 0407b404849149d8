#pragma once

// The shapes and fragments that the spelling of a matrix instruction implies.

#include "ptx/forms.hpp"

namespace nogpu::ptx {

// The part of a matrix that one warp holds.
struct Fragment {
  Type type = Type::None;
  unsigned rows = 0;
  unsigned columns = 0;      // as stored, so half of a sparse matrix's
  unsigned elementBits = 0;  // with any padding
  unsigned registers = 0;    // in each thread, with any copies
};

struct MatrixProduct {
  Fragment d, a, b, c;
  bool sparse = false;
  bool quadPairs = false;  // mma.m8n8k4 on .f16, where each eight threads have a product of their own
  bool aIsRowMajor = true;
  bool bIsRowMajor = false;
};

// Of mma, wmma.mma or wgmma.mma_async.
MatrixProduct productOf(const Spelling& spelling);
// Of wmma.load or wmma.store.
Fragment transferredFragment(const Spelling& spelling);

}  // namespace nogpu::ptx
