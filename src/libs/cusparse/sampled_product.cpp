// SDDMM: the product of two dense matrices, at the entries of a sparse one.

#include <numeric>

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::api {
using namespace sparse;
namespace {

Type checkSampled(Handle handle, Operation opA, Operation opB, const DenseMatrix* a, const DenseMatrix* b,
                  SparseMatrix* c, Type compute, cusparseSDDMMAlg_t algorithm) {
  session(handle);
  requireEqual("the rows of op(A)", rowsOf(live(a, "matA"), opA), "those of C", live(c, "matC").rows);
  requireEqual("the columns of op(B)", columnsOf(live(b, "matB"), opB), "those of C", c->columns);
  requireEqual("the columns of op(A)", columnsOf(*a, opA), "the rows of op(B)", rowsOf(*b, opB));
  requireWithin("the algorithm", algorithm, 0, 0);
  requireSupport(c->format == CUSPARSE_FORMAT_CSR, "C must be in CSR");
  requireSupport(std::max(opA, opB) != CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, "it cannot conjugate");
  for (const int count : {a->batchCount, b->batchCount}) {
    require(count == 1 || count == c->batchCount, "an input has {} batches and C has {}", count,
            c->batchCount);
  }
  return checkedWorkType(a->type, b->type, c->type, compute);
}

// `right` is the transpose of op(B), so that both factors of a sum are contiguous.
template <typename T>
void sample(const Sparse& c, Range entries, const Dense& left, const Dense& right, T alpha, T beta,
            Type work) {
  std::vector<T> values(entries.size());
  void* stored = advance(c.values, c.type, entries.begin);
  convert(c.type, stored, work, values.data(), entries.size());
  c.forEntries(entries, [&](Index entry, Index row, Index column) {
    const T* x = static_cast<const T*>(left.data) + (row * left.rowStep);
    const T* y = static_cast<const T*>(right.data) + (column * right.rowStep);
    constexpr Index kLanes = 8;
    std::array<T, kLanes> sums{};
    Index i = 0;
    for (; i + kLanes <= left.columns; i += kLanes) {
      for (Index lane = 0; lane < kLanes; ++lane) sums[lane] += x[i + lane] * y[i + lane];
    }
    const T sum =
        std::inner_product(x + i, x + left.columns, y + i, std::accumulate(sums.begin(), sums.end(), T{}));
    T& value = values[entry - entries.begin];
    value = beta == T{} ? alpha * sum : (alpha * sum) + (beta * value);
  });
  convert(work, values.data(), c.type, stored, entries.size());
}

}  // namespace

void sddmmPreprocess(Handle handle, Operation opA, Operation opB, const void* /*alpha*/, const DenseMatrix* a,
                     const DenseMatrix* b, const void* /*beta*/, SparseMatrix* c, Type compute,
                     cusparseSDDMMAlg_t algorithm, void* /*buffer*/) {
  checkSampled(handle, opA, opB, a, b, c, compute, algorithm);
}

void sddmmBufferSize(Handle handle, Operation opA, Operation opB, const void* /*alpha*/, const DenseMatrix* a,
                     const DenseMatrix* b, const void* /*beta*/, SparseMatrix* c, Type compute,
                     cusparseSDDMMAlg_t algorithm, size_t* size) {
  checkSampled(handle, opA, opB, a, b, c, compute, algorithm);
  deref(size) = kBufferBytes;
}

void sddmm(Handle handle, Operation opA, Operation opB, const void* alphaGiven, const DenseMatrix* a,
           const DenseMatrix* b, const void* betaGiven, SparseMatrix* c, Type compute,
           cusparseSDDMMAlg_t algorithm, void* /*buffer*/) {
  const Type work = checkSampled(handle, opA, opB, a, b, c, compute, algorithm);
  const Scalar alpha = handle->scalar(compute, alphaGiven, "alpha");
  const Scalar beta = handle->scalar(compute, betaGiven, "beta");
  launchTeam(handle->stream, c->nnz * columnsOf(*a, opA),
             [=, a = *a, b = *b, c = *c](const Memory& memory, Team& team) {
               for (Index batch = 0; batch < c.batchCount; ++batch) {
                 Scratch leftRoom;
                 Scratch rightRoom;
                 const Dense left =
                     staged(team, reachDense(memory, a, "A", opA, batch), work, true, leftRoom);
                 const Dense right =
                     staged(team, reachDense(memory, b, "B", opB, batch).transposed(), work, true, rightRoom);
                 const Sparse result = reachSparse(memory, team, c, Needs::Values, batch);
                 team.forRanges({c.nnz, 1 << 11}, [&](Range entries) {
                   visitWorkType(work, [&]<typename T>(T) {
                     sample(result, entries, left, right, as<T>(alpha(memory)), as<T>(beta(memory)), work);
                   });
                 });
               }
             });
}

}  // namespace nogpu::libs::api
