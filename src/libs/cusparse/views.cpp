#include "libs/cusparse/views.hpp"

#include <cstring>
#include <limits>
#include <numeric>

namespace nogpu::libs::sparse {
namespace {

constexpr Index kPiece = 1 << 16;

void checkOffsets(Team& team, const Sparse& a) {
  if (a.rows == 0) return;
  requireWithin("the first offset", a.outer[0], a.base, a.nnz + a.base);
  requireWithin("the last offset", a.outer[a.rows], a.base, a.nnz + a.base);
  team.forRanges({a.rows, kPiece}, [&](Range rows) {
    a.outer.visit([&](const auto* offsets) {
      int falls = 0;
      for (Index row = rows.begin; row < rows.end; ++row) falls |= offsets[row] > offsets[row + 1];
      if (falls == 0) return;
      const auto* fall = std::is_sorted_until(offsets + rows.begin, offsets + rows.end + 1);
      refuse(Fault::InvalidValue, "offset {} is {}, which is below the one before it", fall - offsets, *fall);
    });
  });
}

void conjugate(Type type, void* values, Index count, Index step) {
  visitWorkType(type, [&]<typename T>(T) {
    for (Index i = 0; i < count; ++i)
      static_cast<T*>(values)[i * step] = conjugateIf(true, static_cast<T*>(values)[i * step]);
  });
}

void* allocate(Sparse& owner, Index bytes) { return owner.owned.emplace_back(bytes).get(); }

}  // namespace

Indices reachIndices(const Memory& memory, const void* data, cusparseIndexType_t type, Index first,
                     Index count, const char* name) {
  const bool wide = type == CUSPARSE_INDEX_64I;
  const Type sameSize = wide ? CUDA_R_64F : CUDA_R_32F;
  return {memory.array(sameSize, advance(data, sameSize, first), count, name), wide};
}

void refuseIndex(Index entry, Index index, Index base, Index count) {
  refuse(Fault::InvalidValue, "entry {} has the index {}, which is outside {} to {}", entry, index, base,
         count - 1 + base);
}

Index Sparse::rowOf(Index entry) const {
  return firstWhere(rows, [&](Index row) { return outer[row + 1] - base > entry; });
}

Sparse reachSparse(const Memory& memory, Team& team, const SparseMatrix& matrix, Needs needs, Index batch) {
  Sparse a{matrix.rows, matrix.columns, matrix.nnz, matrix.base, matrix.format != CUSPARSE_FORMAT_COO};
  if (matrix.format == CUSPARSE_FORMAT_CSC) std::swap(a.rows, a.columns);
  if (matrix.batchCount == 1) batch = 0;
  const Index first = batch * matrix.entryStride;
  const Index offsets = a.rows == 0 ? 0 : a.rows + 1;
  a.type = matrix.type;
  a.outer = reachIndices(memory, matrix.outer, matrix.outerType, batch * matrix.outerStride,
                         a.compressed ? offsets : a.nnz,
                         a.compressed ? "the array of offsets" : "the array of rows");
  if (needs != Needs::Offsets)
    a.inner = reachIndices(memory, matrix.inner, matrix.innerType, first, a.nnz, "the array of indices");
  if (needs == Needs::Values)
    a.values = memory.array(a.type, advance(matrix.values, a.type, first), a.nnz, "the array of values");
  if (a.compressed) checkOffsets(team, a);
  return a;
}

void regroup(const Sparse& source, bool byColumn, const Sparse& target) {
  std::vector<Index> next(target.rows + 1);
  source.forEntries({0, source.nnz},
                    [&](Index, Index row, Index column) { ++next[(byColumn ? column : row) + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (Index row = 0; row <= target.rows; ++row) target.outer.set(row, next[row] + target.base);
  const Index size = target.values == nullptr ? 0 : sizeOf(source.type);
  source.forEntries({0, source.nnz}, [&](Index entry, Index row, Index column) {
    const Index place = next[byColumn ? column : row]++;
    target.inner.set(place, (byColumn ? row : column) + target.base);
    if (size != 0)
      std::memcpy(static_cast<char*>(target.values) + (place * size),
                  static_cast<char*>(source.values) + (entry * size), size);
  });
}

Sparse compressedRows(const Memory& memory, Team& team, const SparseMatrix& matrix, Operation operation,
                      Type work, Index batch) {
  Sparse a = reachSparse(memory, team, matrix, Needs::Values, batch);
  const bool conjugates = operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE && isComplex(a.type);
  if (a.type != work || conjugates) {
    void* values = allocate(a, a.nnz * sizeOf(work));
    team.forRanges({a.nnz, kPiece}, [&](Range part) {
      convert(a.type, advance(a.values, a.type, part.begin), work, advance(values, work, part.begin),
              part.size());
      if (conjugates) conjugate(work, advance(values, work, part.begin), part.size(), 1);
    });
    a.values = values;
    a.type = work;
  }
  const bool flips = transposes(operation) != (matrix.format == CUSPARSE_FORMAT_CSC);
  if (a.compressed && !flips) return a;
  Sparse copy{rowsOf(matrix, operation), columnsOf(matrix, operation), a.nnz};
  const bool wide = copy.columns > std::numeric_limits<int>::max();
  copy.outer = {allocate(copy, (copy.rows + 1) * sizeof(Index)), true};
  copy.inner = {allocate(copy, a.nnz * (wide ? sizeof(Index) : sizeof(int))), wide};
  copy.type = work;
  copy.values = allocate(copy, a.nnz * sizeOf(work));
  regroup(a, flips, copy);
  return copy;
}

Dense reachDense(const Memory& memory, const DenseMatrix& matrix, const char* name, Operation operation,
                 Index batch) {
  const bool rowMajor = matrix.order == CUSPARSE_ORDER_ROW;
  const void* first =
      advance(matrix.values, matrix.type, matrix.batchCount == 1 ? 0 : batch * matrix.batchStride);
  Dense lines{matrix.type,
              nullptr,
              rowMajor ? matrix.rows : matrix.columns,
              rowMajor ? matrix.columns : matrix.rows,
              matrix.ld,
              1,
              operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE && isComplex(matrix.type)};
  lines.data = memory.matrix(matrix.type, first, lines.columns, lines.rows, matrix.ld, name);
  return rowMajor == transposes(operation) ? lines.transposed() : lines;
}

void copyDense(Team& team, const Dense& from, const Dense& to) {
  // Short runs down the columns keep both layouts in the cache.
  team.forRanges({from.rows, 256}, [&](Range rows) {
    for (Index column = 0; column < from.columns; ++column) {
      convertStrided(from.type, from.at(rows.begin, column), from.rowStep, to.type, to.at(rows.begin, column),
                     to.rowStep, rows.size());
      if (from.conjugate) conjugate(to.type, to.at(rows.begin, column), rows.size(), to.rowStep);
    }
  });
}

Dense staged(Team& team, const Dense& matrix, Type work, bool rowMajor, Scratch& room) {
  if (matrix.type == work && !matrix.conjugate && (!rowMajor || matrix.hasContiguousRows())) return matrix;
  room = Scratch(work, matrix.rows * matrix.columns);
  const Dense copy{work, room.get(), matrix.rows, matrix.columns, matrix.columns, 1};
  copyDense(team, matrix, copy);
  return copy;
}

Type checkedWorkType(Type sparse, Type input, Type output, Type compute) {
  const Type work = workTypeOf(compute);
  const bool uniform = sparse == compute && input == compute && output == compute && sizeOf(compute) >= 4 &&
                       compute != CUDA_R_32I;
  const bool narrow = sparse == input && sizeOf(realOf(input)) <= 2 && workTypeOf(input) == compute &&
                      (output == compute || (output == input && sizeOf(realOf(input)) == 2));
  const bool integers =
      sparse == CUDA_R_8I && input == CUDA_R_8I && output == CUDA_R_32I && compute == CUDA_R_32I;
  const bool widerVectors = input == compute && output == compute && compute == work &&
                            (sparse == realOf(compute) || (sparse == CUDA_R_32F && compute == CUDA_R_64F));
  requireSupport(uniform || narrow || integers || widerVectors,
                 "it cannot take {} and {} into {} and compute in {}", nameOf(sparse), nameOf(input),
                 nameOf(output), nameOf(compute));
  return work;
}

}  // namespace nogpu::libs::sparse
