#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nogpu::tile {

// clang-format off
enum class Scalar : std::uint8_t {
  I1, I4, I8, I16, I32, I64,
  F16, Bf16, F32, F64,
  Tf32, E4m3, E5m2, E8m0, E2m1, E5m3,
};
// clang-format on

struct ScalarInfo {
  Scalar scalar;
  std::string_view name;
  unsigned tag;
  unsigned bits;  // in memory, apart from i1, which takes a byte
  int since;      // the bytecode's minor version
  int leastSm;
};

std::span<const ScalarInfo> scalars();
const ScalarInfo& info(Scalar scalar);

enum class PointerKind : std::uint8_t { Plain, Unicast, Multicast };

// A number, or a pointer to one.
struct Element {
  Scalar scalar = Scalar::I32;
  bool isPointer = false;
  PointerKind kind = PointerKind::Plain;  // also of a view's memory

  bool is(Scalar wanted) const { return !isPointer && scalar == wanted; }
  bool isInteger() const { return !isPointer && scalar <= Scalar::I64; }
  bool isFloat() const { return !isPointer && scalar >= Scalar::F16; }
  // The other floating-point types are only stored, converted and multiplied as matrices.
  bool hasArithmetic() const { return isFloat() && scalar <= Scalar::F64; }
  unsigned bits() const { return isPointer ? 64 : info(scalar).bits; }
  // In a tile, where no two elements share a byte.
  unsigned bytes() const { return (bits() + 7) / 8; }
  bool operator==(const Element&) const = default;
};

using Shape = std::vector<std::int64_t>;

inline constexpr std::int64_t kDynamic = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 24;

std::uint64_t countOf(std::span<const std::int64_t> shape);

enum class Padding : std::uint8_t { Zero, NegativeZero, Nan, Infinity, NegativeInfinity };

struct Type {
  enum class Kind : std::uint8_t {
    Element,
    Token,
    Tile,
    TensorView,
    PartitionView,
    StridedView,
    GatherScatterView,
    Function,
  };

  Kind kind = Kind::Element;
  Element element;
  Shape shape;  // of a tile, or of the tiles of a view; powers of two

  // Of any view's tensor.
  Shape extents;
  Shape strides;
  // For each dimension of a view's tiles: the tensor's dimension, and how many elements one index moves.
  Shape dimensions;
  Shape steps;
  std::optional<std::size_t> sparseDimension;
  std::optional<Padding> padding;

  std::vector<Type> parameters;  // of a function

  bool isTile() const { return kind == Kind::Tile; }
  bool isTiledView() const { return kind >= Kind::PartitionView && kind <= Kind::GatherScatterView; }
  std::uint64_t count() const { return countOf(shape); }
  bool operator==(const Type&) const = default;
};

// "tile<4x8xf32>"
std::string describe(const Type& type);

}  // namespace nogpu::tile
