// Batched LU: factoring, solving and inverting. Pivots count from 1, and a null array of them means none.

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

void swapRows(View a, Index columns, Index first, Index second) {
  if (first == second) return;
  visitWorkType(a.type, [&]<typename T>(T) {
    T* values = static_cast<T*>(a.data);
    for (Index j = 0; j < columns; ++j) std::swap(values[first + (j * a.ld)], values[second + (j * a.ld)]);
  });
}

// Eliminates within these columns, and exchanges whole rows.
template <typename T>
void factorPanel(View a, Index n, Range panel, int* pivots) {
  for (Index j = panel.begin; j < panel.end; ++j) {
    T* column = static_cast<T*>(a.data) + (j * a.ld);
    if (pivots != nullptr) {
      const Index best = std::ranges::max_element(column + j, column + n, {}, sumOfParts<T>) - column;
      pivots[j] = best + 1;
      swapRows(a, n, j, best);
    }
    const T pivot = column[j];
    for (Index i = j + 1; i < n && pivot != T{}; ++i) column[i] /= pivot;
    for (Index later = 1; later < panel.end - j; ++later) {
      T* other = column + (later * a.ld);
      const T factor = other[j];
      for (Index i = j + 1; i < n; ++i) other[i] -= column[i] * factor;
    }
  }
}

void factor(View a, Index n, int* pivots) {
  const Split panels{n, 16};
  for (Index p = 0; p < panels.count(); ++p) {
    const auto [begin, end] = panels[p];
    visitWorkType(a.type, [&]<typename T>(T) { factorPanel<T>(a, n, panels[p], pivots); });
    if (end == n) break;
    call(kTrsm, a.type, 'L', 'L', 'N', 'U', end - begin, n - end, Number{1}, a.from(begin, begin).data, a.ld,
         a.from(begin, end).data, a.ld);
    multiply({a.type, a.type}, n - end, n - end, end - begin, -1, a.from(end, begin), a.from(begin, end), 1,
             a.from(end, end));
  }
}

// The position, from 1, of the first zero on U's diagonal; 0 if there is none.
int firstZeroPivot(View lu, Index n) {
  for (Index j = 0; j < n; ++j) {
    if (load(lu.type, lu.from(j, j).data) == 0.0) return j + 1;
  }
  return 0;
}

void solve(char op, View lu, Index n, const int* pivots, View b, Index columns) {
  const auto exchange = [&](Index row) {
    if (pivots == nullptr) return;
    requireWithin("a pivot", pivots[row], 1, n);
    swapRows(b, columns, row, pivots[row] - 1);
  };
  const auto substitute = [&](char fill) {
    call(kTrsm, b.type, 'L', fill, op, fill == 'L' ? 'U' : 'N', n, columns, Number{1}, lu.data, lu.ld, b.data,
         b.ld);
  };
  for (Index row = 0; row < n && op == 'N'; ++row) exchange(row);
  substitute(op == 'N' ? 'L' : 'U');
  substitute(op == 'N' ? 'U' : 'L');
  for (Index row = n - 1; row >= 0 && op != 'N'; --row) exchange(row);
}

int invert(View lu, Index n, const int* pivots, View inverse) {
  if (const int zero = firstZeroPivot(lu, n); zero != 0) return zero;
  scaleByBeta(lu.type, 0, inverse.data, n, n, inverse.ld);
  for (Index j = 0; j < n; ++j) store(lu.type, inverse.from(j, j).data, 1);
  solve('N', lu, n, pivots, inverse, n);
  return 0;
}

Matrices listOf(const char* name, Type type, const void* list, Index ld, Index n) {
  requireSizes(0, n);
  const Matrices matrices{name, type, list, ld, 'N', 0, true};
  matrices.requireLd(n, n);
  return matrices;
}

void forBatch(Handle handle, Index n, Index batchSize,
              const std::function<void(const Memory&, Index)>& work) {
  requireAtLeast("the batch size", batchSize, 0);
  const Split batches{n == 0 ? 0 : batchSize, Tiling(n, n, n, batchSize).batches.length};
  launch(session(handle).stream, batches.count(), [=](const Memory& memory, Index chunk) {
    for (Index batch = batches[chunk].begin; batch < batches[chunk].end; ++batch) work(memory, batch);
  });
}

template <typename Int>
Int* pivotsOf(const Memory& memory, Int* pivots, Index n, Index batch) {
  return pivots == nullptr ? nullptr : memory.array(pivots + (batch * n), n, "the array of pivots");
}

}  // namespace

void getrfBatched(Type type, Handle handle, Index n, const void* list, Index lda, int* pivots, int* info,
                  Index batchSize) {
  forBatch(handle, n, batchSize, [=, a = listOf("A", type, list, lda, n)](const Memory& memory, Index batch) {
    const View lu = a.reach(memory, n, n, batch);
    factor(lu, n, pivotsOf(memory, pivots, n, batch));
    if (info != nullptr || pivots != nullptr) *memory.array(info + batch, 1, "info") = firstZeroPivot(lu, n);
  });
}

void getrsBatched(Type type, Handle handle, Operation trans, Index n, Index columns, const void* list,
                  Index lda, const int* pivots, const void* sides, Index ldb, int* info, Index batchSize) {
  // The negated position of the first wrong argument, as in LAPACK.
  const Index least = std::max<Index>(n, 1);
  deref(info, "info") = trans > CUBLAS_OP_C ? -1
                        : n < 0             ? -2
                        : columns < 0       ? -3
                        : lda < least       ? -5
                        : ldb < least       ? -8
                                            : 0;
  requireAtLeast("nrhs", columns, 0);
  forBatch(handle, columns == 0 ? 0 : n, batchSize,
           [=, op = operationLetter(trans), a = listOf("A", type, list, lda, n),
            b = listOf("B", type, sides, ldb, n)](const Memory& memory, Index batch) {
             solve(op, a.reach(memory, n, n, batch), n, pivotsOf(memory, pivots, n, batch),
                   b.reach(memory, n, columns, batch), columns);
           });
}

void getriBatched(Type type, Handle handle, Index n, const void* list, Index lda, const int* pivots,
                  const void* inverses, Index ldc, int* info, Index batchSize) {
  forBatch(handle, n, batchSize,
           [=, a = listOf("A", type, list, lda, n), c = listOf("C", type, inverses, ldc, n)](
               const Memory& memory, Index batch) {
             *memory.array(info + batch, 1, "info") =
                 invert(a.reach(memory, n, n, batch), n, pivotsOf(memory, pivots, n, batch),
                        c.reach(memory, n, n, batch));
           });
}

void matinvBatched(Type type, Handle handle, Index n, const void* list, Index lda, const void* inverses,
                   Index ldc, int* info, Index batchSize) {
  constexpr Index kLargest = 32;
  requireWithin("n", n, 0, kLargest);
  forBatch(handle, n, batchSize,
           [=, a = listOf("A", type, list, lda, n), c = listOf("Ainv", type, inverses, ldc, n)](
               const Memory& memory, Index batch) {
             const Scratch room(type, n * n);
             const View given = a.reach(memory, n, n, batch);
             const View lu{type, room.get(), n};
             for (Index j = 0; j < n; ++j) convert(type, given.from(0, j).data, type, lu.from(0, j).data, n);
             std::array<int, kLargest> pivots{};
             factor(lu, n, pivots.data());
             *memory.array(info + batch, 1, "info") =
                 invert(lu, n, pivots.data(), c.reach(memory, n, n, batch));
           });
}

}  // namespace nogpu::libs::api
