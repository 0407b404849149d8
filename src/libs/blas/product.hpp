#pragma once

// The matrix product behind cuBLAS and cuBLASLt.

#include <cublas_api.h>

#include "libs/common/work.hpp"

namespace nogpu::libs::blas {

// op(A), for a column-major A that host code can reach.
struct View {
  Type type;
  void* data;
  Index ld;
  char op = 'N';

  // The part of op(A) that starts at this element.
  View from(Index row, Index column) const {
    return {type, advance(data, type, op == 'N' ? row + (column * ld) : column + (row * ld)), ld, op};
  }
  // The distance from an element of op(A) to the one below it.
  Index rowStep() const { return op == 'N' ? 1 : ld; }
  Index columnStep() const { return op == 'N' ? ld : 1; }
};

// An argument: a batch of matrices on the device, a stride apart or listed in an array there.
struct Matrices {
  const char* name;
  Type type;
  const void* data;
  Index ld;
  char op = 'N';
  Index stride = 0;
  bool listed = false;

  const void* pointer(const Memory& memory, Index batch) const;
  // `rows` and `columns` are those of op(A).
  View reach(const Memory& memory, Index rows, Index columns, Index batch = 0) const;
  void requireLd(Index rows, Index columns) const;
};

// What tensor cores cut 32-bit inputs down to.
enum class InputRounding : std::uint8_t { None, Tf32, Half, Bfloat };

struct Arithmetic {
  Type work;
  Type scale;  // of alpha and beta
  InputRounding rounding = InputRounding::None;
};

// Refuses the combinations that cuBLAS does not have.
Arithmetic arithmeticFor(cublasComputeType_t compute, Type input, Type output, int capability);

// C = alpha A B + beta C on this thread. As in BLAS, a factor of zero leaves its term unread.
void multiply(const Arithmetic& arithmetic, Index m, Index n, Index k, Number alpha, View a, View b,
              Number beta, View c);

// Cuts a batch of products into chunks: several small products, or one tile of a large one.
struct Tiling {
  Tiling(Index m, Index n, Index k, Index batchCount, bool wholeRows = false);
  Index count() const { return batches.count() * rows.count() * columns.count(); }
  Range rowsOf(Index chunk) const { return rows[chunk % rows.count()]; }
  Range columnsOf(Index chunk) const { return columns[chunk / rows.count() % columns.count()]; }
  Range batchesOf(Index chunk) const { return batches[chunk / rows.count() / columns.count()]; }

  Split rows, columns, batches;
};

// How many chunks work of this many multiplications is worth.
Index chunksFor(double multiplications);

// At most `pieces` pieces, of a length that suits OpenBLAS's kernels.
Split splitInto(Index total, Index pieces);

char operationLetter(cublasOperation_t operation);

}  // namespace nogpu::libs::blas
