#pragma once

#include <cusparse.h>

#include "libs/common/objects.hpp"
#include "libs/common/work.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct cusparseContext : nogpu::libs::Session {};

struct cusparseMatDescr {
  cusparseMatrixType_t type = CUSPARSE_MATRIX_TYPE_GENERAL;
  cusparseFillMode_t fill = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
  cusparseIndexBase_t base = CUSPARSE_INDEX_BASE_ZERO;
};

struct cusparseSpVecDescr {
  int64_t size, nnz;
  void *indices, *values;
  cusparseIndexType_t indexType;
  cusparseIndexBase_t base;
  cudaDataType type;
};

struct cusparseDnVecDescr {
  int64_t size;
  void* values;
  cudaDataType type;
};

struct cusparseDnMatDescr {
  int64_t rows, columns, ld;
  void* values;
  cudaDataType type;
  cusparseOrder_t order;
  int batchCount = 1;
  int64_t batchStride = 0;
};

struct cusparseSpMatDescr {
  cusparseFormat_t format;
  int64_t rows, columns, nnz;
  void* outer;  // the offsets, or COO's rows
  void* inner;  // the other index of each entry
  void* values;
  cusparseIndexType_t outerType, innerType;
  cusparseIndexBase_t base;
  cudaDataType type;
  int batchCount = 1;
  int64_t outerStride = 0, entryStride = 0;
  cusparseFillMode_t fill = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
};
// NOLINTEND(readability-identifier-naming)

namespace nogpu::libs::sparse {

using Handle = cusparseHandle_t;
using Operation = cusparseOperation_t;
using SparseMatrix = cusparseSpMatDescr;
using DenseMatrix = cusparseDnMatDescr;
using SparseVector = cusparseSpVecDescr;
using DenseVector = cusparseDnVecDescr;

// What every size query answers. Working memory is the host's, so it does not count against the device.
constexpr int kBufferBytes = 128;

inline Session& session(Handle handle) { return live(handle, "the handle", Fault::NotInitialized); }

inline bool transposes(Operation operation) {
  requireWithin("the operation", operation, CUSPARSE_OPERATION_NON_TRANSPOSE,
                CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE);
  return operation != CUSPARSE_OPERATION_NON_TRANSPOSE;
}

template <typename Matrix>
Index rowsOf(const Matrix& matrix, Operation operation) {
  return transposes(operation) ? matrix.columns : matrix.rows;
}

template <typename Matrix>
Index columnsOf(const Matrix& matrix, Operation operation) {
  return transposes(operation) ? matrix.rows : matrix.columns;
}

inline DenseMatrix asColumn(const DenseVector& vector) {
  return {vector.size, 1, 1, vector.values, vector.type, CUSPARSE_ORDER_ROW};
}

void validate(const SparseMatrix& matrix);

// The matrix that the arguments of an older function describe.
SparseMatrix legacyCsr(Index rows, Index columns, Index nnz, cusparseIndexBase_t base, const int* offsets,
                       const int* indices, Type type = CUDA_R_32F, const void* values = nullptr);

// The base of a descriptor that must be of a general matrix.
cusparseIndexBase_t baseOfGeneral(cusparseMatDescr_t descriptor);

// Waits, so that a bad matrix is refused by the call itself, unless a graph is capturing the work.
void runAnalysis(CUstream stream, Index effort, const std::function<void(const Memory&, Team&)>& work);

}  // namespace nogpu::libs::sparse
