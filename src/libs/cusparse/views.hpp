#pragma once

// The matrices that descriptors name, where host code can reach them.

#include "libs/cusparse/descriptors.hpp"

namespace nogpu::libs::sparse {

struct Indices {
  void* data = nullptr;
  bool wide = false;

  Index operator[](Index i) const {
    return wide ? static_cast<const Index*>(data)[i] : static_cast<const int*>(data)[i];
  }
  void set(Index i, Index value) const {
    if (wide) {
      static_cast<Index*>(data)[i] = value;
    } else {
      static_cast<int*>(data)[i] = value;
    }
  }
  // For hot loops: calls the visitor with a pointer of the right type.
  template <typename Visitor>
  auto visit(const Visitor& visitor) const {
    return wide ? visitor(static_cast<const Index*>(data)) : visitor(static_cast<const int*>(data));
  }
};

Indices reachIndices(const Memory& memory, const void* data, cusparseIndexType_t type, Index first,
                     Index count, const char* name);

[[noreturn]] void refuseIndex(Index entry, Index index, Index base, Index count);

// Returns the index, counted from 0.
inline Index checkedIndex(Index entry, Index index, Index base, Index count) {
  if (static_cast<std::uint64_t>(index) - base >= static_cast<std::uint64_t>(count))
    refuseIndex(entry, index, base, count);
  return index - base;
}

// A sparse matrix as its arrays hold it: CSC shows as the CSR of the transpose. The offsets have been
// checked. The indices have not, so that each routine can check them as it reads them anyway.
struct Sparse {
  Index rows = 0, columns = 0, nnz = 0, base = 0;
  bool compressed = true;
  Indices outer, inner;
  Type type = CUDA_R_32F;
  void* values = nullptr;
  std::vector<Scratch> owned;

  Range entriesOf(Index row) const { return {outer[row] - base, outer[row + 1] - base}; }
  Index columnOf(Index entry) const { return checkedIndex(entry, inner[entry], base, columns); }

  // Calls visit(entry, row, column) for the entries in this range, in order.
  template <typename Visit>
  void forEntries(Range range, const Visit& visit) const {
    if (compressed && rows > 0)
      range = {std::max(range.begin, outer[0] - base), std::min(range.end, outer[rows] - base)};
    Index row = compressed ? rowOf(range.begin) : 0;
    for (Index entry = range.begin; entry < range.end; ++entry) {
      while (compressed && outer[row + 1] - base <= entry) ++row;
      visit(entry, compressed ? row : checkedIndex(entry, outer[entry], base, rows), columnOf(entry));
    }
  }

 private:
  Index rowOf(Index entry) const;
};

enum class Needs : std::uint8_t { Offsets, Pattern, Values };

Sparse reachSparse(const Memory& memory, Team& team, const SparseMatrix& matrix, Needs needs = Needs::Values,
                   Index batch = 0);

// Sorts the entries by row, or by column, into the arrays of `target`. Keeps the order of the entries within
// each.
void regroup(const Sparse& source, bool byColumn, const Sparse& target);

// op(A) in CSR, with values of the type `work`. It is a copy unless A is stored so.
Sparse compressedRows(const Memory& memory, Team& team, const SparseMatrix& matrix, Operation operation,
                      Type work, Index batch = 0);

// op(A) for a dense A.
struct Dense {
  Type type;
  void* data;
  Index rows, columns, rowStep, columnStep;
  bool conjugate = false;

  void* at(Index row, Index column) const {
    return advance(data, type, (row * rowStep) + (column * columnStep));
  }
  Dense transposed() const { return {type, data, columns, rows, columnStep, rowStep, conjugate}; }
  bool hasContiguousRows() const { return columnStep == 1 || columns == 1; }
};

Dense reachDense(const Memory& memory, const DenseMatrix& matrix, const char* name,
                 Operation operation = CUSPARSE_OPERATION_NON_TRANSPOSE, Index batch = 0);

void copyDense(Team& team, const Dense& from, const Dense& to);

// The matrix itself, or a row-major copy in `room` if its type, conjugation or layout is not as asked.
Dense staged(Team& team, const Dense& matrix, Type work, bool rowMajor, Scratch& room);

// The type to compute in. Refuses the combinations that cuSPARSE does not have.
Type checkedWorkType(Type sparse, Type input, Type output, Type compute);

// The first i in [0, count) for which `holds` is true, or count. It must stay true from there on.
template <typename Condition>
Index firstWhere(Index count, const Condition& holds) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace nogpu::libs::sparse
