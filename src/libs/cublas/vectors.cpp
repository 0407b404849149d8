// Level 1. The pieces have a fixed length, so a sum has the same bits on any number of workers.

#include <numeric>
#include <span>

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::api {
using namespace blas;
namespace {

constexpr Index kPiece = 1 << 16;

Split piecesFor(Index n) { return {std::max<Index>(n, 0), kPiece}; }

// Part of a vector, contiguous and in its work type: the memory itself if it is that already.
class Piece {
 public:
  Piece(const Memory& memory, const Vector& vector, Index n, Range range)
      : vector_(vector), first_(vector.reach(memory, n).element(n, range.begin)), count_(range.size()) {
    if (vector.step == 1 && vector.type == type()) return;
    copy_ = Scratch(type(), count_);
    convertStrided(vector.type, first_, vector.step, type(), copy_.get(), 1, count_);
  }
  Type type() const { return workTypeOf(vector_.type); }
  template <typename T = void>
  T* data() const {
    return static_cast<T*>(copy_.get() != nullptr ? copy_.get() : first_);
  }
  void writeBack() const {
    if (copy_.get() != nullptr)
      convertStrided(type(), copy_.get(), 1, vector_.type, first_, vector_.step, count_);
  }

 private:
  Vector vector_;
  void* first_;
  Index count_;
  Scratch copy_;
};

void requireTypes(Type x, Type y, Type execution) {
  requireSupport(x == y && workTypeOf(x) == execution && sizeOf(realOf(x)) > 1 && x != CUDA_R_32I,
                 "it cannot take {} and {} and compute in {}", nameOf(x), nameOf(y), nameOf(execution));
}

void requireScalarType(Type given, Type expected) {
  requireSupport(given == expected, "the scalar's type is {}, and must be {}", nameOf(given),
                 nameOf(expected));
}

void forPieces(Handle handle, Index n, const std::function<void(const Memory&, Range)>& work) {
  launch(session(handle).stream, piecesFor(n).count(),
         [=](const Memory& memory, Index piece) { work(memory, piecesFor(n)[piece]); });
}

using Partial = std::function<Number(const Memory&, Range)>;
using Combine = Number (*)(Number, Number);

Number add(Number a, Number b) { return a + b; }

Number reducePieces(const Memory& memory, Team& team, Index n, const Partial& partial, Combine combine) {
  std::vector<Number> partials(piecesFor(n).count());
  team.forEach(std::ssize(partials),
               [&](Index piece) { partials[piece] = partial(memory, piecesFor(n)[piece]); });
  return partials.empty() ? 0 : std::accumulate(partials.begin() + 1, partials.end(), partials[0], combine);
}

void reduceInto(Handle handle, Index n, Type type, void* result, Combine combine, const Partial& partial) {
  session(handle).reduce(n, result, sizeOf(type), [=](const Memory& memory, Team& team, void* target) {
    store(type, target, reducePieces(memory, team, n, partial, combine));
  });
}

void dotProduct(Handle handle, bool conjugate, Index n, Vector x, Vector y, void* result, Type resultType,
                Type execution) {
  requireTypes(x.type, y.type, execution);
  requireScalarType(resultType, x.type);
  reduceInto(handle, n, resultType, result, add, [=](const Memory& memory, Range range) {
    return blas::dot(execution, conjugate, range.size(), Piece(memory, x, n, range).data(), 1,
                     Piece(memory, y, n, range).data(), 1);
  });
}

// Either of the two types of result.
struct IndexResult {
  IndexResult(int* result) : pointer(result), bytes(sizeof(int)) {}
  IndexResult(Index* result) : pointer(result), bytes(sizeof(Index)) {}
  void* pointer;
  Index bytes;
};

// A partial result is the size (times `sign`) as its real part, and the position as its imaginary part.
void findExtreme(Handle handle, double sign, Index n, Vector x, IndexResult result) {
  const Partial partial = [=](const Memory& memory, Range range) {
    const Piece piece(memory, x, n, range);
    Number best{-HUGE_VAL, static_cast<double>(range.begin + 1)};
    visitWorkType(piece.type(), [&]<typename T>(T) {
      const T* values = piece.data<T>();
      for (Index i = 0; i < range.size(); ++i) {
        const double size = sign * sumOfParts(values[i]);
        if (size > best.real()) best = {size, static_cast<double>(range.begin + i + 1)};
      }
    });
    return best;
  };
  session(handle).reduce(
      n, result.pointer, result.bytes, [=](const Memory& memory, Team& team, void* target) {
        const auto first = [](Number a, Number b) { return b.real() > a.real() ? b : a; };
        const auto position =
            static_cast<Index>(reducePieces(memory, team, x.step > 0 ? n : 0, partial, first).imag());
        std::memcpy(target, &position, result.bytes);
      });
}

// Replaces each pair (x, y) by the row-major 2 by 2 matrix times it.
void transformPairs(Handle handle, Index n, Vector x, Vector y,
                    const std::function<std::array<Number, 4>(const Memory&)>& matrix) {
  forPieces(handle, n, [=](const Memory& memory, Range range) {
    const std::array<Number, 4> h = matrix(memory);
    if (h == std::array<Number, 4>{1, 0, 0, 1}) return;
    const Piece xs(memory, x, n, range);
    const Piece ys(memory, y, n, range);
    visitWorkType(xs.type(), [&]<typename T>(T) {
      T* first = xs.data<T>();
      T* second = ys.data<T>();
      for (Index i = 0; i < range.size(); ++i) {
        const T old = first[i];
        first[i] = (as<T>(h[0]) * old) + (as<T>(h[1]) * second[i]);
        second[i] = (as<T>(h[2]) * old) + (as<T>(h[3]) * second[i]);
      }
    });
    xs.writeBack();
    ys.writeBack();
  });
}

void rotate(Handle handle, Index n, Vector x, Vector y, const void* c, Type cType, const void* s,
            Type sType) {
  transformPairs(handle, n, x, y,
                 [cosine = session(handle).scalar(cType, c, "c"),
                  sine = session(handle).scalar(sType, s, "s")](const Memory& memory) {
                   const Number real = cosine(memory).real();
                   return std::array{real, sine(memory), -std::conj(sine(memory)), real};
                 });
}

}  // namespace

void axpyEx(Handle handle, Index n, const void* alpha, Type alphaType, const void* x, Type xType, Index incx,
            void* y, Type yType, Index incy, Type execution) {
  requireTypes(xType, yType, execution);
  requireScalarType(alphaType, execution);
  if (n <= 0) return void(session(handle));
  forPieces(
      handle, n,
      [=, factor = session(handle).scalar(alphaType, alpha, "alpha")](const Memory& memory, Range range) {
        const Piece xs(memory, {"x", xType, x, incx}, n, range);
        const Piece ys(memory, {"y", yType, y, incy}, n, range);
        call(kAxpy, execution, range.size(), factor(memory), xs.data(), Index{1}, ys.data(), Index{1});
        ys.writeBack();
      });
}

void scalEx(Handle handle, Index n, const void* alpha, Type alphaType, void* x, Type xType, Index incx,
            Type execution) {
  requireTypes(xType, xType, execution);
  if (alphaType != realOf(execution)) requireScalarType(alphaType, execution);
  if (n <= 0 || incx <= 0) return void(session(handle));
  forPieces(
      handle, n,
      [=, factor = session(handle).scalar(alphaType, alpha, "alpha")](const Memory& memory, Range range) {
        const Piece xs(memory, {"x", xType, x, incx}, n, range);
        visitWorkType(alphaType, [&, by = factor(memory)]<typename T>(T) {
          for (T& value : std::span(xs.data<T>(), range.size() * sizeOf(execution) / sizeof(T)))
            value *= as<T>(by);
        });
        xs.writeBack();
      });
}

void copyEx(Handle handle, Index n, const void* x, Type xType, Index incx, void* y, Type yType, Index incy) {
  requireScalarType(yType, xType);
  forPieces(handle, n, [=](const Memory& memory, Range range) {
    convertStrided(xType, Vector{"x", xType, x, incx}.reach(memory, n).element(n, range.begin), incx, yType,
                   Vector{"y", yType, y, incy}.reach(memory, n).element(n, range.begin), incy, range.size());
  });
}

void swapEx(Handle handle, Index n, void* x, Type xType, Index incx, void* y, Type yType, Index incy) {
  requireScalarType(yType, xType);
  forPieces(handle, n, [=](const Memory& memory, Range range) {
    const Piece xs(memory, {"x", xType, x, incx}, n, range);
    const Piece ys(memory, {"y", yType, y, incy}, n, range);
    std::swap_ranges(xs.data<char>(), xs.data<char>() + (range.size() * sizeOf(xs.type())), ys.data<char>());
    xs.writeBack();
    ys.writeBack();
  });
}

void dotEx(Handle handle, Index n, const void* x, Type xType, Index incx, const void* y, Type yType,
           Index incy, void* result, Type resultType, Type execution) {
  dotProduct(handle, false, n, {"x", xType, x, incx}, {"y", yType, y, incy}, result, resultType, execution);
}

void dotcEx(Handle handle, Index n, const void* x, Type xType, Index incx, const void* y, Type yType,
            Index incy, void* result, Type resultType, Type execution) {
  dotProduct(handle, true, n, {"x", xType, x, incx}, {"y", yType, y, incy}, result, resultType, execution);
}

void nrm2Ex(Handle handle, Index n, const void* x, Type xType, Index incx, void* result, Type resultType,
            Type execution) {
  requireTypes(realOf(xType), realOf(resultType), realOf(execution));
  const auto hypotenuse = [](Number a, Number b) { return Number{std::hypot(a.real(), b.real())}; };
  reduceInto(handle, incx > 0 ? n : 0, realOf(resultType), result, hypotenuse,
             [=](const Memory& memory, Range range) {
               return blas::norm(workTypeOf(xType), range.size(),
                                 Piece(memory, {"x", xType, x, incx}, n, range).data(), 1);
             });
}

void asumEx(Handle handle, Index n, const void* x, Type xType, Index incx, void* result, Type resultType,
            Type execution) {
  requireTypes(realOf(xType), realOf(resultType), realOf(execution));
  reduceInto(handle, incx > 0 ? n : 0, realOf(resultType), result, add,
             [=](const Memory& memory, Range range) {
               const Piece xs(memory, {"x", xType, x, incx}, n, range);
               double sum = 0;
               visitWorkType(xs.type(), [&]<typename T>(T) {
                 sum = std::transform_reduce(xs.data<T>(), xs.data<T>() + range.size(), 0.0,
                                             std::plus<double>(), sumOfParts<T>);
               });
               return sum;
             });
}

void rotEx(Handle handle, Index n, void* x, Type xType, Index incx, void* y, Type yType, Index incy,
           const void* c, const void* s, Type csType, Type execution) {
  requireTypes(xType, yType, execution);
  requireScalarType(realOf(csType), realOf(xType));
  rotate(handle, n, {"x", xType, x, incx}, {"y", yType, y, incy}, c, csType, s, csType);
}

void rot(Type type, Handle handle, Index n, void* x, Index incx, void* y, Index incy, const void* c,
         const void* s) {
  rotate(handle, n, {"x", type, x, incx}, {"y", type, y, incy}, c, realOf(type), s, type);
}

void rotReal(Type type, Handle handle, Index n, void* x, Index incx, void* y, Index incy, const void* c,
             const void* s) {
  rotEx(handle, n, x, type, incx, y, type, incy, c, s, realOf(type), type);
}

void rotm(Type type, Handle handle, Index n, void* x, Index incx, void* y, Index incy, const void* param) {
  require(param != nullptr, "param is null");
  std::array<Scalar, 5> p;
  for (Index i = 0; i < 5; ++i) p[i] = session(handle).scalar(type, advance(param, type, i), "param");
  transformPairs(handle, n, {"x", type, x, incx}, {"y", type, y, incy},
                 [p](const Memory& memory) -> std::array<Number, 4> {
                   const double flag = p[0](memory).real();
                   if (flag == -2) return {1, 0, 0, 1};
                   if (flag < 0) return {p[1](memory), p[3](memory), p[2](memory), p[4](memory)};
                   if (flag == 0) return {1, p[3](memory), p[2](memory), 1};
                   return {p[1](memory), 1, -1, p[4](memory)};
                 });
}

#define NOGPU_EXTREME(name, sign, Result)                                     \
  void name(Type type, Handle handle, Index n, const void* x, Index incx,     \
            std::add_pointer_t<Result> result) {                              \
    findExtreme(handle, sign, n, {"x", type, x, incx}, result);               \
  }                                                                           \
  void name##Ex(Handle handle, Index n, const void* x, Type type, Index incx, \
                std::add_pointer_t<Result> result) {                          \
    name(type, handle, n, x, incx, result);                                   \
  }
NOGPU_EXTREME(iamax, 1, int)
NOGPU_EXTREME(iamax, 1, Index)
NOGPU_EXTREME(iamin, -1, int)
NOGPU_EXTREME(iamin, -1, Index)

void axpy(Type type, Handle handle, Index n, const void* alpha, const void* x, Index incx, void* y,
          Index incy) {
  axpyEx(handle, n, alpha, type, x, type, incx, y, type, incy, type);
}
void scal(Type type, Handle handle, Index n, const void* alpha, void* x, Index incx) {
  scalEx(handle, n, alpha, type, x, type, incx, type);
}
void scalReal(Type type, Handle handle, Index n, const void* alpha, void* x, Index incx) {
  scalEx(handle, n, alpha, realOf(type), x, type, incx, type);
}
void copy(Type type, Handle handle, Index n, const void* x, Index incx, void* y, Index incy) {
  copyEx(handle, n, x, type, incx, y, type, incy);
}
void swap(Type type, Handle handle, Index n, void* x, Index incx, void* y,
          Index incy) {  // NOLINT(*exception-escape,*noexcept-swap)
  swapEx(handle, n, x, type, incx, y, type, incy);
}
void dot(Type type, Handle handle, Index n, const void* x, Index incx, const void* y, Index incy,
         void* result) {
  dotEx(handle, n, x, type, incx, y, type, incy, result, type, type);
}
void dotu(Type type, Handle handle, Index n, const void* x, Index incx, const void* y, Index incy,
          void* result) {
  dot(type, handle, n, x, incx, y, incy, result);
}
void dotc(Type type, Handle handle, Index n, const void* x, Index incx, const void* y, Index incy,
          void* result) {
  dotcEx(handle, n, x, type, incx, y, type, incy, result, type, type);
}
void nrm2(Type type, Handle handle, Index n, const void* x, Index incx, void* result) {
  nrm2Ex(handle, n, x, type, incx, result, type, type);
}
void asum(Type type, Handle handle, Index n, const void* x, Index incx, void* result) {
  asumEx(handle, n, x, type, incx, result, type, type);
}

}  // namespace nogpu::libs::api
