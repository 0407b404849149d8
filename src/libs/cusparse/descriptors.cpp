// The descriptors of the generic API. Each function has a twin for constant data, which only differs in its
// types.

#include "libs/cusparse/descriptors.hpp"

#include <cstring>
#include <limits>

namespace nogpu::libs::sparse {
namespace {

void requireIndexType(cusparseIndexType_t type, Index largest) {
  requireSupport(type != CUSPARSE_INDEX_16U, "16-bit indices are not supported");
  requireWithin("the index type", type, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_64I);
  require(type == CUSPARSE_INDEX_64I || largest <= std::numeric_limits<int>::max(),
          "{} does not fit a 32-bit index", largest);
}

SparseVector checked(const SparseVector& x) {
  requireWithin("nnz", x.nnz, 0, x.size);
  requireIndexType(x.indexType, x.size);
  requireWithin("the base", x.base, 0, 1);
  sizeOf(x.type);
  return x;
}

DenseVector checked(const DenseVector& x) {
  requireAtLeast("the size", x.size, 0);
  sizeOf(x.type);
  return x;
}

DenseMatrix checked(const DenseMatrix& a) {
  require(a.rows >= 0 && a.columns >= 0, "the matrix is {} by {}", a.rows, a.columns);
  requireWithin("the order", a.order, CUSPARSE_ORDER_COL, CUSPARSE_ORDER_ROW);
  requireAtLeast("the leading dimension", a.ld, a.order == CUSPARSE_ORDER_COL ? a.rows : a.columns);
  sizeOf(a.type);
  return a;
}

SparseMatrix checked(const SparseMatrix& a) {
  validate(a);
  return a;
}

template <typename Matrix>
Matrix& inFormat(Matrix* matrix, cusparseFormat_t format) {
  require(live(matrix, "the matrix").format == format, "the matrix is in another format");
  return *matrix;
}

// Programs pass null for what they do not want.
template <typename T, typename Value>
void give(T* target, Value value) {
  if (target != nullptr) *target = value;
}

void* writable(const void* pointer) { return const_cast<void*>(pointer); }

template <typename Matrix>
auto* attributeOf(Matrix& matrix, cusparseSpMatAttribute_t attribute, const void* data, size_t size) {
  requireWithin("the attribute", attribute, CUSPARSE_SPMAT_FILL_MODE, CUSPARSE_SPMAT_SYMMETRY_TYPE);
  requireSupport(attribute <= CUSPARSE_SPMAT_DIAG_TYPE, "symmetric storage is not supported");
  require(data != nullptr && size == sizeof(int), "the attribute needs a pointer to {} bytes", sizeof(int));
  return attribute == CUSPARSE_SPMAT_FILL_MODE ? writable(&matrix.fill) : writable(&matrix.diagonal);
}

void setBatch(SparseMatrix& a, int count, Index outerStride, Index entryStride) {
  requireAtLeast("the batch count", count, 1);
  requireAtLeast("a batch's stride", std::min(outerStride, entryStride), 0);
  a.batchCount = count;
  a.outerStride = outerStride;
  a.entryStride = entryStride;
}

void setPointers(SparseMatrix& a, void* outer, void* inner, void* values) {
  a.outer = outer;
  a.inner = inner;
  a.values = values;
}

}  // namespace

void validate(const SparseMatrix& a) {
  require(a.rows >= 0 && a.columns >= 0, "the matrix is {} by {}", a.rows, a.columns);
  requireAtLeast("nnz", a.nnz, 0);
  require(a.nnz <= static_cast<double>(a.rows) * a.columns, "{} entries do not fit {} by {}", a.nnz, a.rows,
          a.columns);
  requireIndexType(a.outerType, a.format == CUSPARSE_FORMAT_COO ? a.rows : a.nnz);
  requireIndexType(a.innerType, a.format == CUSPARSE_FORMAT_CSC ? a.rows : a.columns);
  requireSupport(a.outerType >= a.innerType, "32-bit offsets cannot go with 64-bit indices");
  requireWithin("the base", a.base, 0, 1);
  sizeOf(a.type);
}

SparseMatrix legacyCsr(Index rows, Index columns, Index nnz, cusparseIndexBase_t base, const int* offsets,
                       const int* indices, Type type, const void* values) {
  return checked(SparseMatrix{CUSPARSE_FORMAT_CSR, rows, columns, nnz, writable(offsets), writable(indices),
                              writable(values), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, base, type});
}

}  // namespace nogpu::libs::sparse

namespace nogpu::libs::api {
using namespace sparse;
using IndexType = cusparseIndexType_t;
using Base = cusparseIndexBase_t;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NOGPU_COMPRESSED(create, get, format, CONST)                                                         \
  void create(CONST SparseMatrix** a, Index rows, Index columns, Index nnz, CONST void* offsets,             \
              CONST void* indices, CONST void* values, IndexType offsetType, IndexType indexType, Base base, \
              Type type) {                                                                                   \
    createObject(a, checked(SparseMatrix{format, rows, columns, nnz, writable(offsets), writable(indices),   \
                                         writable(values), offsetType, indexType, base, type}));             \
  }                                                                                                          \
  void get(CONST SparseMatrix* matrix, Index* rows, Index* columns, Index* nnz, CONST void** offsets,        \
           CONST void** indices, CONST void** values, IndexType* offsetType, IndexType* indexType,           \
           Base* base, Type* type) {                                                                         \
    getSparse(inFormat(matrix, format), rows, columns, nnz, offsets, indices, values, offsetType, indexType, \
              base, type);                                                                                   \
  }

#define NOGPU_DESCRIPTORS(Const, constPrefix, CONST)                                                        \
  NOGPU_COMPRESSED(create##Const##Csr, constPrefix(Csr, csr, Get), CUSPARSE_FORMAT_CSR, CONST)              \
  NOGPU_COMPRESSED(create##Const##Csc, constPrefix(Csc, csc, Get), CUSPARSE_FORMAT_CSC, CONST)              \
  void create##Const##Coo(CONST SparseMatrix** a, Index rows, Index columns, Index nnz,                     \
                          CONST void* rowIndices, CONST void* columnIndices, CONST void* values,            \
                          IndexType indexType, Base base, Type type) {                                      \
    createObject(a, checked(SparseMatrix{CUSPARSE_FORMAT_COO, rows, columns, nnz, writable(rowIndices),     \
                                         writable(columnIndices), writable(values), indexType, indexType,   \
                                         base, type}));                                                     \
  }                                                                                                         \
  void constPrefix(Coo, coo, Get)(CONST SparseMatrix * matrix, Index * rows, Index * columns, Index * nnz,  \
                                  CONST void** rowIndices, CONST void** columnIndices, CONST void** values, \
                                  IndexType* indexType, Base* base, Type* type) {                           \
    getSparse(inFormat(matrix, CUSPARSE_FORMAT_COO), rows, columns, nnz, rowIndices, columnIndices, values, \
              indexType, indexType, base, type);                                                            \
  }                                                                                                         \
  void create##Const##SpVec(CONST SparseVector** x, Index size, Index nnz, CONST void* indices,             \
                            CONST void* values, IndexType indexType, Base base, Type type) {                \
    createObject(                                                                                           \
        x, checked(SparseVector{size, nnz, writable(indices), writable(values), indexType, base, type}));   \
  }                                                                                                         \
  void constPrefix(SpVec, spVec, Get)(CONST SparseVector * x, Index * size, Index * nnz,                    \
                                      CONST void** indices, CONST void** values, IndexType* indexType,      \
                                      Base* base, Type* type) {                                             \
    give(size, live(x, "the vector").size);                                                                 \
    give(nnz, x->nnz);                                                                                      \
    give(indices, x->indices);                                                                              \
    give(values, x->values);                                                                                \
    give(indexType, x->indexType);                                                                          \
    give(base, x->base);                                                                                    \
    give(type, x->type);                                                                                    \
  }                                                                                                         \
  void create##Const##DnVec(CONST DenseVector** x, Index size, CONST void* values, Type type) {             \
    createObject(x, checked(DenseVector{size, writable(values), type}));                                    \
  }                                                                                                         \
  void constPrefix(DnVec, dnVec, Get)(CONST DenseVector * x, Index * size, CONST void** values,             \
                                      Type* type) {                                                         \
    give(size, live(x, "the vector").size);                                                                 \
    give(values, x->values);                                                                                \
    give(type, x->type);                                                                                    \
  }                                                                                                         \
  void create##Const##DnMat(CONST DenseMatrix** a, Index rows, Index columns, Index ld, CONST void* values, \
                            Type type, cusparseOrder_t order) {                                             \
    createObject(a, checked(DenseMatrix{rows, columns, ld, writable(values), type, order}));                \
  }                                                                                                         \
  void constPrefix(DnMat, dnMat, Get)(CONST DenseMatrix * a, Index * rows, Index * columns, Index * ld,     \
                                      CONST void** values, Type* type, cusparseOrder_t* order) {            \
    give(rows, live(a, "the matrix").rows);                                                                 \
    give(columns, a->columns);                                                                              \
    give(ld, a->ld);                                                                                        \
    give(values, a->values);                                                                                \
    give(type, a->type);                                                                                    \
    give(order, a->order);                                                                                  \
  }                                                                                                         \
  void constPrefix(SpMat, spMat, GetValues)(CONST SparseMatrix * a, CONST void** values) {                  \
    deref(values) = live(a, "the matrix").values;                                                           \
  }                                                                                                         \
  void constPrefix(DnMat, dnMat, GetValues)(CONST DenseMatrix * a, CONST void** values) {                   \
    deref(values) = live(a, "the matrix").values;                                                           \
  }                                                                                                         \
  void constPrefix(SpVec, spVec, GetValues)(CONST SparseVector * x, CONST void** values) {                  \
    deref(values) = live(x, "the vector").values;                                                           \
  }                                                                                                         \
  void constPrefix(DnVec, dnVec, GetValues)(CONST DenseVector * x, CONST void** values) {                   \
    deref(values) = live(x, "the vector").values;                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace {

template <typename Pointer>
void getSparse(const SparseMatrix& a, Index* rows, Index* columns, Index* nnz, Pointer* outer, Pointer* inner,
               Pointer* values, IndexType* outerType, IndexType* innerType, Base* base, Type* type) {
  give(rows, a.rows);
  give(columns, a.columns);
  give(nnz, a.nnz);
  give(outer, a.outer);
  give(inner, a.inner);
  give(values, a.values);
  give(outerType, a.outerType);
  give(innerType, a.innerType);
  give(base, a.base);
  give(type, a.type);
}

}  // namespace

#define NOGPU_PLAIN_NAME(Upper, lower, suffix) lower##suffix
#define NOGPU_CONST_NAME(Upper, lower, suffix) const##Upper##suffix
NOGPU_DESCRIPTORS(, NOGPU_PLAIN_NAME, )
NOGPU_DESCRIPTORS(Const, NOGPU_CONST_NAME, const)

void destroySpMat(const SparseMatrix* a) { destroyUnlessNull(a); }
void destroyDnMat(const DenseMatrix* a) { destroyUnlessNull(a); }
void destroySpVec(const SparseVector* x) { destroyUnlessNull(x); }
void destroyDnVec(const DenseVector* x) { destroyUnlessNull(x); }

void spMatSetValues(SparseMatrix* a, void* values) { live(a, "the matrix").values = values; }
void dnMatSetValues(DenseMatrix* a, void* values) { live(a, "the matrix").values = values; }
void spVecSetValues(SparseVector* x, void* values) { live(x, "the vector").values = values; }
void dnVecSetValues(DenseVector* x, void* values) { live(x, "the vector").values = values; }

void csrSetPointers(SparseMatrix* a, void* offsets, void* columns, void* values) {
  setPointers(inFormat(a, CUSPARSE_FORMAT_CSR), offsets, columns, values);
}
void cscSetPointers(SparseMatrix* a, void* offsets, void* rows, void* values) {
  setPointers(inFormat(a, CUSPARSE_FORMAT_CSC), offsets, rows, values);
}
void cooSetPointers(SparseMatrix* a, void* rows, void* columns, void* values) {
  setPointers(inFormat(a, CUSPARSE_FORMAT_COO), rows, columns, values);
}

void spVecGetIndexBase(const SparseVector* x, Base* base) { deref(base) = live(x, "the vector").base; }
void spMatGetIndexBase(const SparseMatrix* a, Base* base) { deref(base) = live(a, "the matrix").base; }
void spMatGetFormat(const SparseMatrix* a, cusparseFormat_t* format) {
  deref(format) = live(a, "the matrix").format;
}
void spMatGetStridedBatch(const SparseMatrix* a, int* count) {
  deref(count) = live(a, "the matrix").batchCount;
}

void spMatGetSize(const SparseMatrix* a, Index* rows, Index* columns, Index* nnz) {
  give(rows, live(a, "the matrix").rows);
  give(columns, a->columns);
  give(nnz, a->nnz);
}

void csrSetStridedBatch(SparseMatrix* a, int count, Index offsetStride, Index entryStride) {
  setBatch(inFormat(a, CUSPARSE_FORMAT_CSR), count, offsetStride, entryStride);
}

void cooSetStridedBatch(SparseMatrix* a, int count, Index stride) {
  setBatch(inFormat(a, CUSPARSE_FORMAT_COO), count, stride, stride);
}

void dnMatSetStridedBatch(DenseMatrix* a, int count, Index stride) {
  requireAtLeast("the batch count", count, 1);
  requireAtLeast("the stride", stride, 0);
  live(a, "the matrix").batchCount = count;
  a->batchStride = stride;
}

void dnMatGetStridedBatch(const DenseMatrix* a, int* count, Index* stride) {
  give(count, live(a, "the matrix").batchCount);
  give(stride, a->batchStride);
}

void spMatGetAttribute(const SparseMatrix* a, cusparseSpMatAttribute_t attribute, void* data, size_t size) {
  std::memcpy(data, attributeOf(live(a, "the matrix"), attribute, data, size), size);
}

void spMatSetAttribute(SparseMatrix* a, cusparseSpMatAttribute_t attribute, void* data, size_t size) {
  void* target = attributeOf(live(a, "the matrix"), attribute, data, size);
  requireWithin("the value", *static_cast<const int*>(data), 0, 1);
  std::memcpy(target, data, size);
}

}  // namespace nogpu::libs::api
