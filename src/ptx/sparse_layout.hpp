#pragma once

#include "ptx/forms.hpp"

namespace nogpu::ptx {

// Of spcompress or spdecompress. Elements and indexes are packed from the low bits of the first register.
struct SparseLayout {
  unsigned elementBits = 0;
  unsigned indexBits = 0;
  unsigned kept = 0;   // of each group's elements
  unsigned dense = 0;  // elements in a group
  unsigned groups = 0;
};

SparseLayout sparseLayout(const Spelling& spelling);

}  // namespace nogpu::ptx
