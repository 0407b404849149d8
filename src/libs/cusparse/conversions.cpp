// Between formats, and into sorted order.

#include <cstring>
#include <numeric>

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::api {
using namespace sparse;
namespace {

void checkSameShape(Handle handle, const SparseMatrix* sparse, const DenseMatrix* dense, int algorithm) {
  session(handle);
  requireEqual("the sparse rows", live(sparse, "the sparse matrix").rows, "the dense ones",
               live(dense, "the dense matrix").rows);
  requireEqual("the sparse columns", sparse->columns, "the dense ones", dense->columns);
  requireWithin("the algorithm", algorithm, 0, 0);
  requireSupport(sparse->type == dense->type, "{} and {} differ", nameOf(sparse->type), nameOf(dense->type));
}

// The dense matrix, turned as reachSparse() turns the sparse one.
Dense reachLike(const Memory& memory, const DenseMatrix& dense, const SparseMatrix& sparse) {
  const Dense matrix = reachDense(memory, dense, "the dense matrix");
  return sparse.format == CUSPARSE_FORMAT_CSC ? matrix.transposed() : matrix;
}

// Calls visit(row, column) for each element that is not zero.
void forNonZeros(const Dense& dense, const std::function<void(Index, Index)>& visit) {
  std::vector<Number> values(dense.columns);
  for (Index row = 0; row < dense.rows; ++row) {
    convertStrided(dense.type, dense.at(row, 0), dense.columnStep, CUDA_C_64F, values.data(), 1,
                   dense.columns);
    for (Index column = 0; column < dense.columns; ++column) {
      if (values[column] != 0.0) visit(row, column);
    }
  }
}

Index writeOffsets(const Memory& memory, const Dense& dense, const SparseMatrix& sparse) {
  std::vector<Index> offsets(dense.rows + 1);
  forNonZeros(dense, [&](Index row, Index) { ++offsets[row + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (sparse.format != CUSPARSE_FORMAT_COO && sparse.outer != nullptr) {
    const Indices target =
        reachIndices(memory, sparse.outer, sparse.outerType, 0, dense.rows + 1, "the array of offsets");
    for (Index row = 0; row <= dense.rows; ++row) target.set(row, offsets[row] + sparse.base);
  }
  return offsets.back();
}

// Sorts these entries by their keys, and moves the elements of `arrays` with them. An array may be null.

void sortEntries(Range entries, const std::function<Index(int)>& key, std::initializer_list<int*> arrays) {
  std::vector<int> order(entries.size());
  std::iota(order.begin(), order.end(), entries.begin);
  std::ranges::stable_sort(order, {}, key);
  std::vector<int> moved(order.size());
  for (int* array : arrays) {
    if (array == nullptr) continue;
    std::ranges::transform(order, moved.begin(), [&](int entry) { return array[entry]; });
    std::ranges::copy(moved, array + entries.begin);
  }
}

void requireSizes(Handle handle, Index m, Index n, Index nnz) {
  session(handle);
  require(m >= 0 && n >= 0 && nnz >= 0, "a size is negative");
}

void sortCoo(Handle handle, Index m, Index n, Index nnz, int* majorGiven, int* minorGiven, int* permutation) {
  requireSizes(handle, m, n, nnz);
  launch(handle->stream, 1, [=](const Memory& memory, Index) {
    int* major = memory.array(majorGiven, nnz, "an array of indices");
    int* minor = memory.array(minorGiven, nnz, "an array of indices");
    sortEntries({0, nnz}, [&](int entry) { return (Index{major[entry]} << 32) + minor[entry]; },
                {major, minor, memory.array(permutation, permutation == nullptr ? 0 : nnz, "P")});
  });
}

}  // namespace

void sparseToDenseBufferSize(Handle handle, const SparseMatrix* a, DenseMatrix* b,
                             cusparseSparseToDenseAlg_t algorithm, size_t* size) {
  checkSameShape(handle, a, b, algorithm);
  deref(size) = kBufferBytes;
}

void sparseToDense(Handle handle, const SparseMatrix* a, DenseMatrix* b, cusparseSparseToDenseAlg_t algorithm,
                   void* /*buffer*/) {
  checkSameShape(handle, a, b, algorithm);
  launchTeam(handle->stream, b->rows * b->columns, [a = *a, b = *b](const Memory& memory, Team& team) {
    const Sparse sparse = reachSparse(memory, team, a);
    const Dense dense = reachLike(memory, b, a);
    if (dense.data == nullptr) return;
    const Dense lines = dense.hasContiguousRows() ? dense : dense.transposed();
    const Index size = sizeOf(dense.type);
    team.forRanges({lines.rows, 64}, [&](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row)
        std::memset(lines.at(row, 0), 0, lines.columns * size);
    });
    sparse.forEntries({0, sparse.nnz}, [&](Index entry, Index row, Index column) {
      std::memcpy(dense.at(row, column), advance(sparse.values, sparse.type, entry), size);
    });
  });
}

void denseToSparseBufferSize(Handle handle, const DenseMatrix* a, SparseMatrix* b,
                             cusparseDenseToSparseAlg_t algorithm, size_t* size) {
  checkSameShape(handle, b, a, algorithm);
  deref(size) = kBufferBytes;
}

void denseToSparseAnalysis(Handle handle, const DenseMatrix* a, SparseMatrix* b,
                           cusparseDenseToSparseAlg_t algorithm, void* /*buffer*/) {
  checkSameShape(handle, b, a, algorithm);
  runTeam(handle->stream, 0,
          [&](const Memory& memory, Team&) { b->nnz = writeOffsets(memory, reachLike(memory, *a, *b), *b); });
}

void denseToSparseConvert(Handle handle, const DenseMatrix* a, SparseMatrix* b,
                          cusparseDenseToSparseAlg_t algorithm, void* /*buffer*/) {
  checkSameShape(handle, b, a, algorithm);
  launchTeam(handle->stream, 0, [a = *a, b = *b](const Memory& memory, Team& team) {
    const Dense dense = reachLike(memory, a, b);
    requireEqual("the non-zeros", writeOffsets(memory, dense, b), "those that the analysis found", b.nnz);
    const Sparse sparse = reachSparse(memory, team, b);
    Index entry = 0;
    forNonZeros(dense, [&](Index row, Index column) {
      if (!sparse.compressed) sparse.outer.set(entry, row + sparse.base);
      sparse.inner.set(entry, column + sparse.base);
      std::memcpy(advance(sparse.values, sparse.type, entry++), dense.at(row, column), sizeOf(sparse.type));
    });
  });
}

void csr2cscEx2BufferSize(Handle handle, Index m, Index n, Index nnz, const void* /*values*/,
                          const int* /*offsets*/, const int* /*indices*/, void* /*cscValues*/,
                          int* /*cscOffsets*/, int* /*cscIndices*/, Type /*type*/,
                          cusparseAction_t /*action*/, cusparseIndexBase_t /*base*/,
                          cusparseCsr2CscAlg_t /*algorithm*/, size_t* size) {
  requireSizes(handle, m, n, nnz);
  deref(size) = kBufferBytes;
}

void csr2cscEx2(Handle handle, Index m, Index n, Index nnz, const void* values, const int* offsets,
                const int* indices, void* cscValues, int* cscOffsets, int* cscIndices, Type type,
                cusparseAction_t action, cusparseIndexBase_t base, cusparseCsr2CscAlg_t /*algorithm*/,
                void* /*buffer*/) {
  requireWithin("the action", action, CUSPARSE_ACTION_SYMBOLIC, CUSPARSE_ACTION_NUMERIC);
  const bool numeric = action == CUSPARSE_ACTION_NUMERIC;
  launchTeam(
      session(handle).stream, 0,
      [=, a = legacyCsr(m, n, nnz, base, offsets, indices, type, values)](const Memory& memory, Team& team) {
        if (n == 0 && cscOffsets == nullptr) return;
        regroup(reachSparse(memory, team, a, numeric ? Needs::Values : Needs::Pattern), true,
                {n,
                 m,
                 nnz,
                 base,
                 true,
                 {memory.array(cscOffsets, n + 1, "cscColPtr")},
                 {memory.array(cscIndices, nnz, "cscRowInd")},
                 type,
                 memory.array(type, cscValues, numeric ? nnz : 0, "cscVal")});
      });
}

void xcoo2csr(Handle handle, const int* rowsGiven, Index nnz, Index m, int* offsetsGiven,
              cusparseIndexBase_t base) {
  requireSizes(handle, m, 0, nnz);
  requireWithin("the base", base, 0, 1);
  launch(handle->stream, m == 0 ? 0 : 1, [=](const Memory& memory, Index) {
    const int* rows = memory.array(rowsGiven, nnz, "cooRowInd");
    int* offsets = memory.array(offsetsGiven, m + 1, "csrRowPtr");
    std::fill_n(offsets, m + 1, 0);
    offsets[0] = base;
    for (Index entry = 0; entry < nnz; ++entry) {
      require(entry == 0 || rows[entry - 1] <= rows[entry], "the rows are not sorted at entry {}", entry);
      ++offsets[checkedIndex(entry, rows[entry], base, m) + 1];
    }
    std::partial_sum(offsets, offsets + m + 1, offsets);
  });
}

void xcsr2coo(Handle handle, const int* offsets, Index nnz, Index m, int* rowsGiven,
              cusparseIndexBase_t base) {
  launchTeam(session(handle).stream, 0,
             [=, matrix = legacyCsr(m, nnz, nnz, base, offsets, nullptr)](const Memory& memory, Team& team) {
               const Sparse a = reachSparse(memory, team, matrix, Needs::Offsets);
               int* rows = memory.array(rowsGiven, nnz, "cooRowInd");
               for (Index row = 0; row < m; ++row)
                 std::fill(rows + a.entriesOf(row).begin, rows + a.entriesOf(row).end, row + base);
             });
}

void createIdentityPermutation(Handle handle, Index n, int* given) {
  requireSizes(handle, 0, n, 0);
  launch(handle->stream, 1, [=](const Memory& memory, Index) {
    int* permutation = memory.array(given, n, "p");
    std::iota(permutation, permutation + n, 0);
  });
}

#define NOGPU_SORT_BUFFER_SIZE(name)                                                                \
  void name(Handle handle, Index m, Index n, Index nnz, const int* /*outer*/, const int* /*inner*/, \
            size_t* size) {                                                                         \
    requireSizes(handle, m, n, nnz);                                                                \
    deref(size) = kBufferBytes;                                                                     \
  }
NOGPU_SORT_BUFFER_SIZE(xcoosortBufferSizeExt)
NOGPU_SORT_BUFFER_SIZE(xcsrsortBufferSizeExt)
NOGPU_SORT_BUFFER_SIZE(xcscsortBufferSizeExt)

void xcoosortByRow(Handle handle, Index m, Index n, Index nnz, int* rows, int* columns, int* permutation,
                   void* /*buffer*/) {
  sortCoo(handle, m, n, nnz, rows, columns, permutation);
}

void xcoosortByColumn(Handle handle, Index m, Index n, Index nnz, int* rows, int* columns, int* permutation,
                      void* /*buffer*/) {
  sortCoo(handle, m, n, nnz, columns, rows, permutation);
}

void xcsrsort(Handle handle, Index m, Index n, Index nnz, cusparseMatDescr_t descriptor, const int* offsets,
              int* indices, int* permutation, void* /*buffer*/) {
  const Session& context = session(handle);
  launchTeam(context.stream, nnz,
             [=, matrix = legacyCsr(m, n, nnz, baseOfGeneral(descriptor), offsets, indices)](
                 const Memory& memory, Team& team) {
               const Sparse a = reachSparse(memory, team, matrix, Needs::Pattern);
               int* moved = memory.array(permutation, permutation == nullptr ? 0 : nnz, "P");
               auto* columns = static_cast<int*>(a.inner.data);
               team.forRanges({m, 1 << 10}, [&](Range rows) {
                 for (Index row = rows.begin; row < rows.end; ++row)
                   sortEntries(a.entriesOf(row), [&](int entry) { return Index{columns[entry]}; },
                               {columns, moved});
               });
             });
}

void xcscsort(Handle handle, Index m, Index n, Index nnz, cusparseMatDescr_t descriptor, const int* offsets,
              int* indices, int* permutation, void* buffer) {
  xcsrsort(handle, n, m, nnz, descriptor, offsets, indices, permutation, buffer);
}

}  // namespace nogpu::libs::api
