// Level 2: updates of rank 1 and 2, a column at a time.

#include <optional>

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

struct Update {
  Index m, n;
  Vector x, y;
  void* a;
  std::optional<Index> ld;  // none for packed storage
  char fill;                // or 'G' for the whole matrix
  bool conjugates;
  bool addsMirror;  // the term y x', beside x y'
};

void updateColumns(const Update& update, const Memory& memory, Number alpha, Range columns) {
  const auto& [m, n, xGiven, yGiven, aGiven, ld, fill, conjugates, addsMirror] = update;
  const Type type = xGiven.type;
  const Vector x = xGiven.reach(memory, m);
  const Vector y = yGiven.reach(memory, n);
  void* a =
      ld ? memory.matrix(type, aGiven, m, n, *ld, "A") : memory.array(type, aGiven, n * (n + 1) / 2, "AP");
  for (Index j = columns.begin; j < columns.end; ++j) {
    const Range rows = fill == 'G' ? Range{0, m} : rowsInTriangle(fill, n, j);
    void* column = advance(a, type, ld ? rows.begin + (j * *ld) : packedColumnStart(fill, n, j));
    const auto addTerm = [&](Number factor, const Vector& down, const Vector& across) {
      factor *= conjugateIf(update.conjugates, load(type, across.element(update.n, j)));
      call(kAxpy, type, rows.size(), factor, down.lowest(update.m, rows), down.step, column, Index{1});
    };
    addTerm(alpha, x, y);
    if (addsMirror) addTerm(conjugateIf(conjugates, alpha), y, x);
    if (conjugates && fill != 'G') {
      void* diagonal = advance(column, type, j - rows.begin);
      store(type, diagonal, load(type, diagonal).real());
    }
  }
}

void run(Handle handle, Type alphaType, const void* alpha, const Update& update) {
  const Session& context = session(handle);
  requireSizes(update.m, update.n);
  requireSteps(update.x.step, update.y.step);
  if (update.ld) requireAtLeast("lda", *update.ld, std::max<Index>(1, update.m));
  if (update.m == 0) return;
  constexpr Index kElementsPerChunk = 1 << 17;
  const Split columns{update.n, piecesOf(kElementsPerChunk, update.m)};
  launch(context.stream, columns.count(),
         [=, factor = context.scalar(alphaType, alpha, "alpha")](const Memory& memory, Index chunk) {
           if (factor(memory) != 0.0) updateColumns(update, memory, factor(memory), columns[chunk]);
         });
}

void rankOne(bool hermitian, Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x,
             Index incx, void* a, std::optional<Index> lda) {
  const Vector vector{"x", type, x, incx};
  run(handle, hermitian ? realOf(type) : type, alpha,
      {n, n, vector, vector, a, lda, fillLetter(uplo), hermitian, false});
}

void rankTwo(bool hermitian, Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x,
             Index incx, const void* y, Index incy, void* a, std::optional<Index> lda) {
  run(handle, type, alpha,
      {n, n, {"x", type, x, incx}, {"y", type, y, incy}, a, lda, fillLetter(uplo), hermitian, true});
}

}  // namespace

#define NOGPU_GENERAL_UPDATE(name, conjugates)                                                        \
  void name(Type type, Handle handle, Index m, Index n, const void* alpha, const void* x, Index incx, \
            const void* y, Index incy, void* a, Index lda) {                                          \
    run(handle, type, alpha,                                                                          \
        {m, n, {"x", type, x, incx}, {"y", type, y, incy}, a, lda, 'G', conjugates, false});          \
  }
NOGPU_GENERAL_UPDATE(ger, false)
NOGPU_GENERAL_UPDATE(geru, false)
NOGPU_GENERAL_UPDATE(gerc, true)

#define NOGPU_SYMMETRIC_UPDATES(full, packed, hermitian)                                                     \
  void full(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x, Index incx,      \
            void* a, Index lda) {                                                                            \
    rankOne(hermitian, type, handle, uplo, n, alpha, x, incx, a, lda);                                       \
  }                                                                                                          \
  void packed(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x, Index incx,    \
              void* a) {                                                                                     \
    rankOne(hermitian, type, handle, uplo, n, alpha, x, incx, a, {});                                        \
  }                                                                                                          \
  void full##2(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x, Index incx,   \
               const void* y, Index incy, void* a, Index lda) {                                              \
    rankTwo(hermitian, type, handle, uplo, n, alpha, x, incx, y, incy, a, lda);                              \
  }                                                                                                          \
  void packed##2(Type type, Handle handle, Fill uplo, Index n, const void* alpha, const void* x, Index incx, \
                 const void* y, Index incy, void* a) {                                                       \
    rankTwo(hermitian, type, handle, uplo, n, alpha, x, incx, y, incy, a, {});                               \
  }
NOGPU_SYMMETRIC_UPDATES(syr, spr, false)
NOGPU_SYMMETRIC_UPDATES(her, hpr, true)

}  // namespace nogpu::libs::api
