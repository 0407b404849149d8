#include "tile/tables.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace nogpu::tile {
namespace {

using Kind = Type::Kind;

constexpr unsigned kDeepestNesting = 16;
constexpr std::size_t kHighestRank = 64;

enum class TypeTag : std::uint64_t {
  Pointer = 12,
  Tile = 13,
  TensorView = 14,
  PartitionView = 15,
  Function = 16,
  Token = 17,
  GatherScatterView = 20,
  StridedView = 21,
};

enum class AttributeTag : std::uint64_t {
  Integer = 1,
  Float = 2,
  Bool = 3,
  Type = 4,
  String = 5,
  Array = 6,
  Dense = 7,
  DivisibleBy = 8,
  SameElements = 9,
  Dictionary = 10,
  Hints = 11,
  Bounded = 12,
  // The constant arguments of a library call, and how it uses an operand.
  SymbolicInteger = 0xD1,
  DataType = 0xDB,
  Access = 0xDF,
  SymbolicString = 0xE4,
};

class TypeReader {
 public:
  TypeReader(Cursor section, int minorVersion)
      : items_(section.table(4, section.offset())), types_(items_.size()), version_(minorVersion) {}

  std::vector<Type> readAll() {
    std::vector<Type> all;
    all.reserve(items_.size());
    for (std::size_t index = 0; index < items_.size(); ++index) all.push_back(at(index));
    return all;
  }

 private:
  // A type may refer to a later one.
  const Type& at(std::size_t index) {
    if (types_[index]) return *types_[index];
    if (++depth_ > kDeepestNesting) items_[index].reject("a type contains itself");
    Type type = read(items_[index]);
    --depth_;
    return types_[index].emplace(std::move(type));
  }

  const Type& inner(Cursor& in, Kind kind) {
    const Type& type = at(&in.pick(items_, "type") - items_.data());
    if (type.kind != kind) in.reject("a type cannot be built from {}", describe(type));
    return type;
  }

  Element number(Cursor& in) {
    const Element element = inner(in, Kind::Element).element;
    if (element.isPointer) in.reject("pointers and views refer to numbers, not to pointers");
    return element;
  }

  bool hasPointerKind(Cursor& in) const { return version_ >= 4 && (in.varint() & 1) != 0; }
  static PointerKind pointerKind(Cursor& in, bool isPresent) {
    return isPresent ? in.choice(PointerKind::Multicast, "kind of pointer") : PointerKind::Plain;
  }

  static Shape tileShape(Cursor& in, unsigned size) {
    Shape shape = in.list(size);
    if (shape.size() > kHighestRank) in.reject("a tile has {} dimensions", shape.size());
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) {
      if (extent <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(extent)))
        in.reject("a tile's extents are powers of two, and {} is not", extent);
      if (extent > kMostElements / count) in.reject("a tile has more than {} elements", kMostElements);
      count *= extent;
    }
    return shape;
  }

  Type tensorView(Cursor& in) {
    const bool hasKind = hasPointerKind(in);
    Type type{.kind = Kind::TensorView, .element = number(in), .extents = in.list(8), .strides = in.list(8)};
    type.element.kind = pointerKind(in, hasKind);
    if (type.extents.size() != type.strides.size() || type.extents.size() > kHighestRank)
      in.reject("a tensor view has {} extents and {} strides", type.extents.size(), type.strides.size());
    const auto isNegative = [](std::int64_t value) { return value < 0 && value != kDynamic; };
    if (std::ranges::any_of(type.extents, isNegative) || std::ranges::any_of(type.strides, isNegative))
      in.reject("a tensor view has a negative extent or stride");
    return type;
  }

  Type tiledView(Cursor& in, Kind kind) {
    if (kind != Kind::PartitionView && version_ < 3) in.reject("this kind of view needs version 13.3");
    bool isPadded = version_ >= 3 && (in.varint() & 1) != 0;
    const Shape shape = tileShape(in, 4);
    Shape steps = kind == Kind::StridedView ? in.list(4) : shape;
    Type type = inner(in, Kind::TensorView);
    Shape inOrder(shape.size());
    std::iota(inOrder.begin(), inOrder.end(), 0);
    if (kind == Kind::GatherScatterView) {
      type.sparseDimension = in.varint();
      if (*type.sparseDimension >= shape.size()) in.reject("a view lacks its sparse dimension");
      steps.assign(shape.size(), 1);
    }
    type.dimensions = kind == Kind::GatherScatterView ? inOrder : in.list(4);
    if (version_ < 3) isPadded = in.varint() != 0;
    if (isPadded) type.padding = in.choice(Padding::NegativeInfinity, "padding value");
    if (type.padding > Padding::Zero && !type.element.isFloat()) in.reject("integers are padded only with 0");
    if (shape.size() != type.extents.size() || steps.size() != shape.size() ||
        !std::ranges::is_permutation(inOrder, type.dimensions)) {
      in.reject("the dimensions of a view do not match those of its tensor");
    }
    if (std::ranges::any_of(steps, [](std::int64_t step) { return step <= 0; }))
      in.reject("a view's traversal strides must be positive");
    type.kind = kind;
    type.shape = shape;
    type.steps = std::move(steps);
    return type;
  }

  Type function(Cursor& in) {
    Type type{.kind = Kind::Function};
    for (std::size_t left = in.count(); left > 0; --left) {
      const Type& parameter = inner(in, Kind::Tile);
      if (!parameter.shape.empty()) in.reject("a kernel takes scalars, not {}", describe(parameter));
      type.parameters.push_back(parameter);
    }
    if (in.varint() != 0) in.reject("a kernel has no results");
    return type;
  }

  Type read(Cursor in) {
    const std::uint64_t tag = in.varint();
    switch (static_cast<TypeTag>(tag)) {
      case TypeTag::Token:
        return {.kind = Kind::Token};
      case TypeTag::Pointer: {
        const bool hasKind = hasPointerKind(in);
        return {.element = {number(in).scalar, true, pointerKind(in, hasKind)}};
      }
      case TypeTag::Tile:
        return {.kind = Kind::Tile, .element = inner(in, Kind::Element).element, .shape = tileShape(in, 8)};
      case TypeTag::TensorView:
        return tensorView(in);
      case TypeTag::PartitionView:
        return tiledView(in, Kind::PartitionView);
      case TypeTag::StridedView:
        return tiledView(in, Kind::StridedView);
      case TypeTag::GatherScatterView:
        return tiledView(in, Kind::GatherScatterView);
      case TypeTag::Function:
        return function(in);
    }
    const auto scalar = std::ranges::find(scalars(), tag, &ScalarInfo::tag);
    if (scalar == scalars().end()) in.reject("{} is not a known kind of type", tag);
    if (scalar->since > version_) in.reject("{} needs version 13.{}", scalar->name, scalar->since);
    return {.element = {scalar->scalar}};
  }

  std::vector<Cursor> items_;
  std::vector<std::optional<Type>> types_;
  int version_;
  unsigned depth_ = 0;
};

// A line of these means little to the user, so the line that called it is given instead.
bool isFrontEndFile(std::string_view file) {
  return file.ends_with("cuda_tile.h") || file.find("/cuda/tile/") != std::string_view::npos;
}

Location resolveLocation(const std::vector<Cursor>& attributes, const std::vector<Cursor>& strings,
                         std::uint64_t id) {
  constexpr std::uint64_t kLineTag = 4;
  constexpr std::uint64_t kCallSiteTag = 6;
  constexpr unsigned kMostSteps = 256;
  Location location;
  std::vector<std::uint64_t> pending{id};
  for (unsigned step = 0; step < kMostSteps && !pending.empty(); ++step) {
    id = pending.back();
    pending.pop_back();
    if (id == 0 || id > attributes.size()) continue;
    Cursor in = attributes[id - 1];
    const std::uint64_t tag = in.varint();
    if (tag == kCallSiteTag) {
      const std::uint64_t callee = in.varint();
      pending.insert(pending.end(), {in.varint(), callee});
    } else if (tag == kLineTag) {
      in.varint();
      location = {in.pick(strings, "string").rest(), in.varint(), in.varint()};
      if (!isFrontEndFile(location.file)) break;
    }
  }
  return location;
}

void skipOptionalPair(Cursor& in) {
  const std::uint64_t present = in.fixed(1);
  if ((present & 1) != 0) in.varint();
  if ((present & 2) != 0) in.varint();
}

}  // namespace

std::vector<Type> readTypes(Cursor section, int minorVersion) {
  return TypeReader(section, minorVersion).readAll();
}

DebugTable::DebugTable(Cursor section, const std::vector<Cursor>& strings) {
  if (section.atEnd()) return;
  const std::size_t origin = section.offset();
  const auto readNumbers = [&](unsigned size) {
    std::vector<std::uint64_t> numbers(section.count());
    section.align(size, origin);
    for (std::uint64_t& number : numbers) number = section.fixed(size);
    return numbers;
  };
  starts_ = readNumbers(4);
  entries_ = readNumbers(8);
  const std::vector<Cursor> attributes = section.table(4, origin);
  for (std::size_t id = 0; id <= attributes.size(); ++id)
    locations_.push_back(resolveLocation(attributes, strings, id));
}

Location DebugTable::locate(std::uint64_t function, std::size_t position) const {
  if (function == 0 || function > starts_.size()) return {};
  const std::uint64_t index = starts_[function - 1] + position;
  return index < entries_.size() && entries_[index] < locations_.size() ? locations_[entries_[index]]
                                                                        : Location{};
}

std::string_view Tables::readConstant(Cursor& cursor) const {
  Cursor constant = cursor.pick(constants, "constant");
  return constant.take(constant.varint()).rest();
}

void Tables::skipDictionary(Cursor& cursor, unsigned depth) const {
  for (std::size_t left = cursor.count(); left > 0; --left) {
    readString(cursor);
    readAttribute(cursor, depth + 1);
  }
}

Attribute Tables::readAttribute(Cursor& cursor, unsigned depth) const {
  if (depth > kDeepestNesting) cursor.reject("attributes are nested too deeply");
  const std::uint64_t tag = cursor.varint();
  switch (static_cast<AttributeTag>(tag)) {
    case AttributeTag::Integer:
      return {readType(cursor).element, cursor.varint()};
    case AttributeTag::Float: {
      const Element element = readType(cursor).element;
      if (element.bits() <= 8) return {element, cursor.fixed(1)};
      // Zigzag. cuTile Python does not make a double's bits negative first, so they can take 65 bits.
      Cursor ahead = cursor;
      const std::uint64_t zigzag = cursor.varint();
      const std::string_view encoded = ahead.take(cursor.offset() - ahead.offset()).rest();
      const std::uint64_t top = encoded.size() == 10 && (encoded.back() & 2) != 0 ? 1 : 0;
      return {element, ((zigzag >> 1) | (top << 63)) ^ -(zigzag & 1)};
    }
    case AttributeTag::Bool:
      return {Element{Scalar::I1}, cursor.fixed(1) != 0 ? 1U : 0U};
    case AttributeTag::Type:
    case AttributeTag::String:
    case AttributeTag::Access:
    case AttributeTag::SymbolicInteger:
    case AttributeTag::DataType:
    case AttributeTag::SymbolicString:
      cursor.varint();
      return {};
    case AttributeTag::Array:
      for (std::size_t left = cursor.count(); left > 0; --left) readAttribute(cursor, depth + 1);
      return {};
    case AttributeTag::Dense:
      cursor.varint();
      cursor.varint();
      return {};
    case AttributeTag::DivisibleBy:
      cursor.varint();
      skipOptionalPair(cursor);
      return {};
    case AttributeTag::SameElements:
      cursor.list(8);
      return {};
    case AttributeTag::Dictionary:
    case AttributeTag::Hints:
      skipDictionary(cursor, depth);
      return {};
    case AttributeTag::Bounded:
      skipOptionalPair(cursor);
      return {};
  }
  cursor.reject("{} is not a known kind of attribute", tag);
}

}  // namespace nogpu::tile
