// Level 2: products of a matrix and a vector, and triangular solves.

#include <optional>

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

struct Operands {
  Number alpha;
  const void* a;
  const void* x;
  void* y;
};

// How much memory a matrix in any of the storage schemes covers.
struct Storage {
  const void* data;
  Index length, lines, ld;

  static Storage full(const void* a, Index rows, Index columns, Index lda) {
    requireAtLeast("lda", lda, std::max<Index>(1, rows));
    return {a, rows, columns, lda};
  }
  static Storage packed(const void* a, Index n) { return {a, n * (n + 1) / 2, 1, 0}; }
  const void* reach(const Memory& memory, Type type) const {
    return memory.matrix(type, data, length, lines, ld, "A");
  }
};

// y = alpha A x + beta y, where `product` adds the first term.
void accumulate(Handle handle, Index outputs, Index inputs, const void* alpha, Storage a, Vector x,
                const void* beta, Vector y, const std::function<void(const Operands&)>& product) {
  const Session& context = session(handle);
  requireSizes(outputs, inputs);
  requireSteps(x.step, y.step);
  if (outputs == 0 || inputs == 0) return;
  const Type type = y.type;
  launch(context.stream, 1,
         [=, scale = context.scalar(type, alpha, "alpha"), keep = context.scalar(type, beta, "beta")](
             const Memory& memory, Index) {
           void* target = memory.vector(type, y.data, outputs, y.step, "y");
           scaleByBeta(type, keep(memory), target, 1, outputs, std::abs(y.step));
           if (scale(memory) != 0.0)
             product({scale(memory), a.reach(memory, type), x.reach(memory, inputs).data, target});
         });
}

void symmetricProduct(const Routine& routine, Type type, Handle handle, Fill uplo, Index n, const void* alpha,
                      const void* a, Index lda, const void* x, Index incx, const void* beta, void* y,
                      Index incy) {
  accumulate(handle, n, n, alpha, Storage::full(a, n, n, lda), {"x", type, x, incx}, beta,
             {"y", type, y, incy}, [=, fill = fillLetter(uplo)](const Operands& at) {
               call(routine, type, fill, n, at.alpha, at.a, lda, at.x, incx, Number{1}, at.y, incy);
             });
}

struct Triangle {
  Triangle(Fill uplo, Operation trans, Diagonal diag)
      : fill(fillLetter(uplo)), op(operationLetter(trans)), diagonal(diagonalLetter(diag)) {}
  char fill, op, diagonal;
};

// A band's width comes between n and A, and only packed storage has no leading dimension.
void triangular(const Routine& routine, Handle handle, Triangle shape, Index n, std::optional<Index> band,
                Storage a, Vector x) {
  const Session& context = session(handle);
  requireSizes(0, n, band.value_or(0));
  requireSteps(x.step);
  launch(context.stream, n == 0 ? 0 : 1, [=](const Memory& memory, Index) {
    const auto run = [&](auto... matrix) {
      call(routine, x.type, shape.fill, shape.op, shape.diagonal, n, matrix..., x.reach(memory, n).data,
           x.step);
    };
    const void* matrix = a.reach(memory, x.type);
    if (band) return run(*band, matrix, a.ld);
    return a.ld == 0 ? run(matrix) : run(matrix, a.ld);
  });
}

void generalProduct(Handle handle, Index m, Index n, const void* alpha, Matrices a, Matrices x,
                    const void* beta, Matrices y, Index batchCount) {
  const Session& context = session(handle);
  requireSizes(m, n);
  requireAtLeast("lda", a.ld, std::max<Index>(1, m));
  requireSteps(x.ld, y.ld);
  requireAtLeast("the batch count", batchCount, 0);
  if (m == 0 || n == 0) return;
  const Index outputs = a.op == 'N' ? m : n;
  const Index inputs = a.op == 'N' ? n : m;
  const Type work = workTypeOf(a.type);
  const Tiling tiling(outputs, 1, inputs, batchCount, true);
  launch(context.stream, tiling.count(),
         [=, scale = context.scalar(work, alpha, "alpha"), keep = context.scalar(work, beta, "beta")](
             const Memory& memory, Index chunk) {
           const Range rows = tiling.rowsOf(chunk);
           const Index depth = scale(memory) == 0.0 ? 0 : inputs;
           const Scratch xs(x.type, depth);
           const Scratch ys(y.type, rows.size());
           const auto element = [&](const Matrices& vectors, Index batch, Index length, Index i) {
             return Vector{vectors.name, vectors.type, vectors.pointer(memory, batch), vectors.ld}
                 .reach(memory, length)
                 .element(length, i);
           };
           for (Index batch = tiling.batchesOf(chunk).begin; batch < tiling.batchesOf(chunk).end; ++batch) {
             void* target = element(y, batch, outputs, rows.begin);
             convertStrided(x.type, element(x, batch, depth, 0), x.ld, x.type, xs.get(), 1, depth);
             convertStrided(y.type, target, y.ld, y.type, ys.get(), 1, rows.size());
             multiply({work, work}, rows.size(), 1, depth, scale(memory),
                      a.reach(memory, outputs, depth, batch).from(rows.begin, 0), {x.type, xs.get(), depth},
                      keep(memory), {y.type, ys.get(), rows.size()});
             convertStrided(y.type, ys.get(), 1, y.type, target, y.ld, rows.size());
           }
         });
}

}  // namespace

// The three types are those of the inputs, the scalars and the output.
void gemvStridedBatched(Type input, Type /*scalars*/, Type output, Handle handle, Operation trans, Index m,
                        Index n, const void* alpha, const void* a, Index lda, Index strideA, const void* x,
                        Index incx, Index strideX, const void* beta, void* y, Index incy, Index strideY,
                        Index batchCount) {
  generalProduct(handle, m, n, alpha, {"A", input, a, lda, operationLetter(trans), strideA},
                 {"x", input, x, incx, 'N', strideX}, beta, {"y", output, y, incy, 'N', strideY}, batchCount);
}

void gemvBatched(Type input, Type /*scalars*/, Type output, Handle handle, Operation trans, Index m, Index n,
                 const void* alpha, const void* a, Index lda, const void* x, Index incx, const void* beta,
                 const void* y, Index incy, Index batchCount) {
  generalProduct(handle, m, n, alpha, {"A", input, a, lda, operationLetter(trans), 0, true},
                 {"x", input, x, incx, 'N', 0, true}, beta, {"y", output, y, incy, 'N', 0, true}, batchCount);
}

void gemv(Type type, Handle handle, Operation trans, Index m, Index n, const void* alpha, const void* a,
          Index lda, const void* x, Index incx, const void* beta, void* y, Index incy) {
  gemvStridedBatched(type, type, type, handle, trans, m, n, alpha, a, lda, 0, x, incx, 0, beta, y, incy, 0,
                     1);
}

void gbmv(Type type, Handle handle, Operation trans, Index m, Index n, Index kl, Index ku, const void* alpha,
          const void* a, Index lda, const void* x, Index incx, const void* beta, void* y, Index incy) {
  requireAtLeast("kl", kl, 0);
  requireAtLeast("ku", ku, 0);
  const char op = operationLetter(trans);
  accumulate(handle, op == 'N' ? m : n, op == 'N' ? n : m, alpha, Storage::full(a, kl + ku + 1, n, lda),
             {"x", type, x, incx}, beta, {"y", type, y, incy}, [=](const Operands& at) {
               call(kGbmv, type, op, m, n, kl, ku, at.alpha, at.a, lda, at.x, incx, Number{1}, at.y, incy);
             });
}

void symv(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* a, Index lda,
          const void* x, Index incx, const void* beta, void* y, Index incy) {
  symmetricProduct(kSymv, type, handle, uplo, n, alpha, a, lda, x, incx, beta, y, incy);
}

void hemv(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* a, Index lda,
          const void* x, Index incx, const void* beta, void* y, Index incy) {
  symmetricProduct(kHemv, type, handle, uplo, n, alpha, a, lda, x, incx, beta, y, incy);
}

void hbmv(Type type, Handle handle, Fill uplo, Index n, Index k, const void* alpha, const void* a, Index lda,
          const void* x, Index incx, const void* beta, void* y, Index incy) {
  requireAtLeast("k", k, 0);
  accumulate(handle, n, n, alpha, Storage::full(a, k + 1, n, lda), {"x", type, x, incx}, beta,
             {"y", type, y, incy}, [=, fill = fillLetter(uplo)](const Operands& at) {
               call(kHbmv, type, fill, n, k, at.alpha, at.a, lda, at.x, incx, Number{1}, at.y, incy);
             });
}

void hpmv(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* a, const void* x,
          Index incx, const void* beta, void* y, Index incy) {
  accumulate(handle, n, n, alpha, Storage::packed(a, n), {"x", type, x, incx}, beta, {"y", type, y, incy},
             [=, fill = fillLetter(uplo)](const Operands& at) {
               call(kHpmv, type, fill, n, at.alpha, at.a, at.x, incx, Number{1}, at.y, incy);
             });
}

#define NOGPU_TRIANGULAR(suffix, fullRoutine, banded, packedRoutine)                                     \
  void tr##suffix(Type type, Handle handle, Fill uplo, Operation trans, Diagonal diag, Index n,          \
                  const void* a, Index lda, void* x, Index incx) {                                       \
    triangular(fullRoutine, handle, {uplo, trans, diag}, n, {}, Storage::full(a, n, n, lda),             \
               {"x", type, x, incx});                                                                    \
  }                                                                                                      \
  void tb##suffix(Type type, Handle handle, Fill uplo, Operation trans, Diagonal diag, Index n, Index k, \
                  const void* a, Index lda, void* x, Index incx) {                                       \
    triangular(banded, handle, {uplo, trans, diag}, n, k, Storage::full(a, k + 1, n, lda),               \
               {"x", type, x, incx});                                                                    \
  }                                                                                                      \
  void tp##suffix(Type type, Handle handle, Fill uplo, Operation trans, Diagonal diag, Index n,          \
                  const void* a, void* x, Index incx) {                                                  \
    triangular(packedRoutine, handle, {uplo, trans, diag}, n, {}, Storage::packed(a, n),                 \
               {"x", type, x, incx});                                                                    \
  }
NOGPU_TRIANGULAR(mv, kTrmv, kTbmv, kTpmv)
NOGPU_TRIANGULAR(sv, kTrsv, kTbsv, kTpsv)

}  // namespace nogpu::libs::api
