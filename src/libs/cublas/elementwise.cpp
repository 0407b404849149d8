// Extensions that touch each element once: sums, scaling by a diagonal, and packing.

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

void forColumns(Handle handle, Index m, Index n, const std::function<void(const Memory&, Range)>& work) {
  constexpr Index kElementsPerChunk = 1 << 17;
  constexpr Index kLeastColumns = 16;
  const Split columns{m == 0 ? 0 : n, std::max(kLeastColumns, kElementsPerChunk / std::max<Index>(m, 1))};
  launch(session(handle).stream, columns.count(),
         [=](const Memory& memory, Index chunk) { work(memory, columns[chunk]); });
}

void repack(bool packs, Type type, Handle handle, Fill uplo, Index n, const void* full, Index lda,
            const void* packed) {
  const Matrices a{"A", type, full, lda};
  requireSizes(0, n);
  a.requireLd(n, n);
  forColumns(handle, n, n, [=, fill = fillLetter(uplo)](const Memory& memory, Range columns) {
    const View square = a.reach(memory, n, n);
    const void* list = memory.array(type, packed, n * (n + 1) / 2, "AP");
    for (Index j = columns.begin; j < columns.end; ++j) {
      const Range rows = rowsInTriangle(fill, n, j);
      void* from = square.from(rows.begin, j).data;
      void* to = advance(list, type, packedColumnStart(fill, n, j));
      if (!packs) std::swap(from, to);
      convert(type, from, type, to, rows.size());
    }
  });
}

template <typename T>
T term(Number factor, const View& matrix, Index i, Index j) {
  if (factor == 0.0) return {};
  const T value = static_cast<const T*>(matrix.data)[(i * matrix.rowStep()) + (j * matrix.columnStep())];
  return as<T>(factor) * conjugateIf(matrix.op == 'C', value);
}

}  // namespace

void geam(Type type, Handle handle, Operation transa, Operation transb, Index m, Index n, const void* alpha,
          const void* aData, Index lda, const void* beta, const void* bData, Index ldb, void* cData,
          Index ldc) {
  const Matrices a{"A", type, aData, lda, operationLetter(transa)};
  const Matrices b{"B", type, bData, ldb, operationLetter(transb)};
  const Matrices c{"C", type, cData, ldc};
  requireSizes(m, n);
  for (const Matrices& each : {a, b, c}) {
    each.requireLd(m, n);
    require(each.data != cData || (each.op == 'N' && each.ld == ldc),
            "C is {}, which then must have its layout", each.name);
  }
  const Scalar first = session(handle).scalar(type, alpha, "alpha");
  const Scalar second = session(handle).scalar(type, beta, "beta");
  forColumns(handle, m, n, [=](const Memory& memory, Range columns) {
    const Number p = first(memory);
    const Number q = second(memory);
    const View left = a.reach(memory, p == 0.0 ? 0 : m, n);
    const View right = b.reach(memory, q == 0.0 ? 0 : m, n);
    const Split tiles{m, 64};  // so that a transposed operand stays in the cache
    visitWorkType(type, [&]<typename T>(T) {
      T* sum = static_cast<T*>(c.reach(memory, m, n).data);
      for (Index tile = 0; tile < tiles.count(); ++tile) {
        for (Index j = columns.begin; j < columns.end; ++j) {
          for (Index i = tiles[tile].begin; i < tiles[tile].end; ++i)
            sum[i + (j * ldc)] = term<T>(p, left, i, j) + term<T>(q, right, i, j);
        }
      }
    });
  });
}

void dgmm(Type type, Handle handle, Side side, Index m, Index n, const void* aData, Index lda, const void* x,
          Index incx, void* cData, Index ldc) {
  const Matrices a{"A", type, aData, lda};
  const Matrices c{"C", type, cData, ldc};
  requireSizes(m, n);
  a.requireLd(m, n);
  c.requireLd(m, n);
  forColumns(handle, m, n, [=, left = sideLetter(side) == 'L'](const Memory& memory, Range columns) {
    visitWorkType(type, [&]<typename T>(T) {
      const Index length = left ? m : n;
      const T* diagonal =
          static_cast<T*>(Vector{"x", type, x, incx}.reach(memory, length).element(length, 0));
      const T* from = static_cast<T*>(a.reach(memory, m, n).data);
      T* to = static_cast<T*>(c.reach(memory, m, n).data);
      for (Index j = columns.begin; j < columns.end; ++j) {
        for (Index i = 0; i < m; ++i)
          to[i + (j * ldc)] = from[i + (j * lda)] * diagonal[(left ? i : j) * incx];
      }
    });
  });
}

void tpttr(Type type, Handle handle, Fill uplo, Index n, const void* packed, void* a, Index lda) {
  repack(false, type, handle, uplo, n, a, lda, packed);
}

void trttp(Type type, Handle handle, Fill uplo, Index n, const void* a, Index lda, void* packed) {
  repack(true, type, handle, uplo, n, a, lda, packed);
}

}  // namespace nogpu::libs::api
