// Level 3 with a symmetric or triangular A. The columns of B are independent when A is on the left, and its
// rows when A is on the right.

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

struct Strip {
  char side;
  Index m, n;
  Number alpha;
  View a, b, c;  // `a` and `b` are null if alpha is 0
};

void forStrips(Handle handle, Side side, Index m, Index n, const void* alpha, const Matrices& a,
               const Matrices& b, const Matrices& c, Index batchCount,
               const std::function<void(const Memory&, const Strip&)>& work) {
  const Session& context = session(handle);
  const char letter = sideLetter(side);
  const bool left = letter == 'L';
  const Index order = left ? m : n;
  requireSizes(m, n);
  requireAtLeast("the batch count", batchCount, 0);
  a.requireLd(order, order);
  b.requireLd(m, n);
  c.requireLd(m, n);
  const Tiling tiling(left ? n : m, order, order, batchCount, true);
  if (tiling.count() == 0) return;
  launch(context.stream, tiling.count(),
         [=, factor = context.scalar(c.type, alpha, "alpha")](const Memory& memory, Index chunk) {
           const Range part = tiling.rowsOf(chunk);
           const Index row = left ? 0 : part.begin;
           const Index column = left ? part.begin : 0;
           const bool reads = factor(memory) != 0.0;
           for (Index batch = tiling.batchesOf(chunk).begin; batch < tiling.batchesOf(chunk).end; ++batch) {
             work(memory, {letter, left ? m : part.size(), left ? part.size() : n, factor(memory),
                           a.reach(memory, reads ? order : 0, order, batch),
                           b.reach(memory, reads ? m : 0, n, batch).from(row, column),
                           c.reach(memory, m, n, batch).from(row, column)});
           }
         });
}

void triangular(const Routine& routine, Handle handle, Side side, Fill uplo, Operation trans, Diagonal diag,
                Index m, Index n, const void* alpha, const Matrices& a, const Matrices& b, const Matrices& c,
                Index batchCount) {
  forStrips(handle, side, m, n, alpha, a, b, c, batchCount,
            [=, type = c.type, fill = fillLetter(uplo), op = operationLetter(trans),
             diagonal = diagonalLetter(diag)](const Memory&, const Strip& s) {
              if (s.alpha == 0.0) return scaleByBeta(type, 0, s.c.data, s.m, s.n, s.c.ld);
              for (Index j = 0; j < s.n && s.b.data != s.c.data; ++j)
                convert(type, s.b.from(0, j).data, type, s.c.from(0, j).data, s.m);
              call(routine, type, s.side, fill, op, diagonal, s.m, s.n, s.alpha, s.a.data, s.a.ld, s.c.data,
                   s.c.ld);
            });
}

void symmetric(const Routine& routine, Type type, Handle handle, Side side, Fill uplo, Index m, Index n,
               const void* alpha, const void* a, Index lda, const void* b, Index ldb, const void* beta,
               void* c, Index ldc) {
  forStrips(handle, side, m, n, alpha, {"A", type, a, lda}, {"B", type, b, ldb}, {"C", type, c, ldc}, 1,
            [=, fill = fillLetter(uplo), keep = session(handle).scalar(type, beta, "beta")](
                const Memory& memory, const Strip& s) {
              if (s.alpha == 0.0) return scaleByBeta(type, keep(memory), s.c.data, s.m, s.n, ldc);
              call(routine, type, s.side, fill, s.m, s.n, s.alpha, s.a.data, lda, s.b.data, ldb, keep(memory),
                   s.c.data, ldc);
            });
}

}  // namespace

void symm(Type type, Handle handle, Side side, Fill uplo, Index m, Index n, const void* alpha, const void* a,
          Index lda, const void* b, Index ldb, const void* beta, void* c, Index ldc) {
  symmetric(kSymm, type, handle, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
}

void hemm(Type type, Handle handle, Side side, Fill uplo, Index m, Index n, const void* alpha, const void* a,
          Index lda, const void* b, Index ldb, const void* beta, void* c, Index ldc) {
  symmetric(kHemm, type, handle, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
}

void trmm(Type type, Handle handle, Side side, Fill uplo, Operation trans, Diagonal diag, Index m, Index n,
          const void* alpha, const void* a, Index lda, const void* b, Index ldb, void* c, Index ldc) {
  triangular(kTrmm, handle, side, uplo, trans, diag, m, n, alpha, {"A", type, a, lda}, {"B", type, b, ldb},
             {"C", type, c, ldc}, 1);
}

void trsm(Type type, Handle handle, Side side, Fill uplo, Operation trans, Diagonal diag, Index m, Index n,
          const void* alpha, const void* a, Index lda, void* b, Index ldb) {
  const Matrices sides{"B", type, b, ldb};
  triangular(kTrsm, handle, side, uplo, trans, diag, m, n, alpha, {"A", type, a, lda}, sides, sides, 1);
}

void trsmBatched(Type type, Handle handle, Side side, Fill uplo, Operation trans, Diagonal diag, Index m,
                 Index n, const void* alpha, const void* a, Index lda, const void* b, Index ldb,
                 Index batchCount) {
  const Matrices sides{"B", type, b, ldb, 'N', 0, true};
  triangular(kTrsm, handle, side, uplo, trans, diag, m, n, alpha, {"A", type, a, lda, 'N', 0, true}, sides,
             sides, batchCount);
}

}  // namespace nogpu::libs::api
