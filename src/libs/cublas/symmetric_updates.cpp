// Level 3: syrk and its kin, which update one triangle with half of a product's work.

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::blas {
// NOLINTBEGIN(readability-identifier-naming)
NOGPU_BLAS_FAMILY(kSyrk, syrk);
NOGPU_BLAS_PAIR(kHerk, syrk, herk);
NOGPU_BLAS_FAMILY(kSyr2k, syr2k);
NOGPU_BLAS_PAIR(kHer2k, syr2k, her2k);
// NOLINTEND(readability-identifier-naming)
}  // namespace nogpu::libs::blas

namespace nogpu::libs::api {
using namespace blas;
namespace {

enum class Terms : std::uint8_t { Square, Both, One };  // A A'; A B' + B A'; A B'

// An update whose operands are at hand. `a` and `b` are n by k.
struct Update {
  static constexpr Index kLargestMirrored = 512;

  Terms terms;
  bool hermitian;
  char fill;
  Index k;
  Number alpha, beta;
  View a, b, c;

  // Adds the update of these rows and columns to `target`.
  void rectangle(Range rows, Range columns, Number keep, View target) const {
    const auto addTerm = [&](Number factor, View left, View right, Number old) {
      right = right.from(columns.begin, 0);
      right.op = right.op != 'N' ? 'N' : hermitian ? 'C' : 'T';
      multiply({c.type, c.type}, rows.size(), columns.size(), k, factor, left.from(rows.begin, 0), right, old,
               target);
    };
    addTerm(alpha, a, b, keep);
    if (terms == Terms::Both) addTerm(conjugateIf(hermitian, alpha), b, a, 1);
  }

  void offDiagonal(Range earlier, Range later) const {
    const Range rows = fill == 'L' ? later : earlier;
    const Range columns = fill == 'L' ? earlier : later;
    rectangle(rows, columns, beta, c.from(rows.begin, columns.begin));
  }

  void diagonal(Range range) const {
    const Index n = range.size();
    const View left = a.from(range.begin, 0);
    const View target = c.from(range.begin, range.begin);
    if (terms == Terms::One || k == 0 || a.type != c.type) return diagonalByHalves(range);
    if (terms == Terms::Both && n <= kLargestMirrored) return diagonalByMirror(range);
    // The Hermitian routines read only the real parts of their real scalars.
    if (terms == Terms::Square) {
      call(hermitian ? kHerk : kSyrk, c.type, fill, a.op, n, k, alpha, left.data, a.ld, beta, target.data,
           c.ld);
    } else {
      call(hermitian ? kHer2k : kSyr2k, c.type, fill, a.op, n, k, alpha, left.data, a.ld,
           b.from(range.begin, 0).data, b.ld, beta, target.data, c.ld);
    }
  }

  // For what OpenBLAS has no routine for. Small blocks are computed whole, aside.
  void diagonalByHalves(Range range) const {
    constexpr Index kSmall = 32;
    const Index n = range.size();
    if (n > kSmall) {
      const Index middle = range.begin + splitInto(n, 2).length;
      offDiagonal({range.begin, middle}, {middle, range.end});
      diagonalByHalves({range.begin, middle});
      return diagonalByHalves({middle, range.end});
    }
    const Scratch block(c.type, n * n);
    rectangle(range, range, 0, {c.type, block.get(), n});
    addTriangle(range, {c.type, block.get(), n}, false);
  }

  // One term is the transpose of the other here, so a single product, which packs less, gives both.
  void diagonalByMirror(Range range) const {
    const Index ld = range.size() + 8;  // so that a row does not fall in one set of the cache
    const Scratch block(c.type, ld * range.size());
    Update half = *this;
    half.terms = Terms::One;
    half.rectangle(range, range, 0, {c.type, block.get(), ld});
    addTriangle(range, {c.type, block.get(), ld}, true);
  }

  void addTriangle(Range range, View block, bool withMirror) const {
    visitWorkType(c.type, [&]<typename T>(T) {
      const T keep = as<T>(beta);
      const T* added = static_cast<T*>(block.data);
      for (Index j = 0; j < range.size(); ++j) {
        T* column = static_cast<T*>(c.from(range.begin, range.begin + j).data);
        const Range rows = rowsInTriangle(fill, range.size(), j);
        if (hermitian) column[j] = std::real(column[j]);
        for (Index i = rows.begin; i < rows.end; ++i) {
          T sum = added[i + (j * block.ld)];
          if (withMirror) sum += conjugateIf(hermitian, added[j + (i * block.ld)]);
          column[i] = keep == T{} ? sum : sum + (keep * column[i]);
        }
        if (hermitian) column[j] = std::real(column[j]);
      }
    });
  }
};

void run(Terms terms, bool hermitian, Handle handle, Fill uplo, Operation trans, Index n, Index k,
         const void* alpha, Matrices a, Matrices b, const void* beta, const Matrices& c) {
  const Session& context = session(handle);
  const char fill = fillLetter(uplo);
  const Type type = c.type;
  a.op = b.op = operationLetter(trans);
  require(!isComplex(type) || a.op != (hermitian ? 'T' : 'C'),
          "the operation must be CUBLAS_OP_N or CUBLAS_OP_{}", hermitian ? 'C' : 'T');
  requireSizes(0, n, k);
  a.requireLd(n, k);
  b.requireLd(n, k);
  c.requireLd(n, n);
  if (n == 0) return;

  // An even number of strips makes whole tiles and pairs of half tiles, which the workers share out evenly.
  const Index chunks = chunksFor((terms == Terms::Both ? 1.0 : 0.5) * n * n * k);
  const Split strips =
      splitInto(n, chunks == 1 ? 1 : 2 * static_cast<Index>(std::ceil(std::sqrt(chunks / 2.0))));
  std::vector<std::pair<Index, Index>> tiles;
  for (Index distance = strips.count() - 1; distance >= 0; --distance) {
    for (Index strip = distance; strip < strips.count(); ++strip) tiles.emplace_back(strip - distance, strip);
  }
  const Scalar factor =
      context.scalar(hermitian && terms == Terms::Square ? realOf(type) : type, alpha, "alpha");
  const Scalar keep = context.scalar(hermitian ? realOf(type) : type, beta, "beta");
  launch(context.stream, std::ssize(tiles), [=](const Memory& memory, Index tile) {
    const Index depth = factor(memory) == 0.0 ? 0 : k;
    if (depth == 0 && keep(memory) == 1.0) return;
    const Update update{terms,
                        hermitian,
                        fill,
                        depth,
                        factor(memory),
                        keep(memory),
                        a.reach(memory, n, depth),
                        b.reach(memory, n, depth),
                        c.reach(memory, n, n)};
    const auto [earlier, later] = tiles[tile];
    return earlier == later ? update.diagonal(strips[later])
                            : update.offDiagonal(strips[earlier], strips[later]);
  });
}

}  // namespace

#define NOGPU_TWO_MATRIX_UPDATE(name, terms, hermitian)                                                     \
  void name(Type type, Handle handle, Fill uplo, Operation trans, Index n, Index k, const void* alpha,      \
            const void* a, Index lda, const void* b, Index ldb, const void* beta, void* c, Index ldc) {     \
    run(terms, hermitian, handle, uplo, trans, n, k, alpha, {"A", type, a, lda}, {"B", type, b, ldb}, beta, \
        {"C", type, c, ldc});                                                                               \
  }
NOGPU_TWO_MATRIX_UPDATE(syr2k, Terms::Both, false)
NOGPU_TWO_MATRIX_UPDATE(her2k, Terms::Both, true)
NOGPU_TWO_MATRIX_UPDATE(syrkx, Terms::One, false)
NOGPU_TWO_MATRIX_UPDATE(herkx, Terms::One, true)

#define NOGPU_ONE_MATRIX_UPDATE(name, hermitian)                                                           \
  void name##Ex(Type type, Handle handle, Fill uplo, Operation trans, Index n, Index k, const void* alpha, \
                const void* a, Type aType, Index lda, const void* beta, void* c, Type cType, Index ldc) {  \
    requireSupport(cType == type && (aType == type || aType == CUDA_C_8I), "it cannot take {} into {}",    \
                   nameOf(aType), nameOf(cType));                                                          \
    const Matrices matrix{"A", aType, a, lda};                                                             \
    run(Terms::Square, hermitian, handle, uplo, trans, n, k, alpha, matrix, matrix, beta,                  \
        {"C", type, c, ldc});                                                                              \
  }                                                                                                        \
  void name(Type type, Handle handle, Fill uplo, Operation trans, Index n, Index k, const void* alpha,     \
            const void* a, Index lda, const void* beta, void* c, Index ldc) {                              \
    name##Ex(type, handle, uplo, trans, n, k, alpha, a, type, lda, beta, c, type, ldc);                    \
  }
NOGPU_ONE_MATRIX_UPDATE(syrk, false)
NOGPU_ONE_MATRIX_UPDATE(herk, true)

}  // namespace nogpu::libs::api
