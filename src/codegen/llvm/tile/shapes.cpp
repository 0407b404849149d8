// Operations that make tiles from nothing, or move their elements.

#include "codegen/llvm/tile/lowering.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;
using Sources = ArrayRef<Val>;

namespace {

constexpr Element kByte{Scalar::I8};
constexpr Element kWord{Scalar::I32};
constexpr Element kTruth{Scalar::I1};

Tile constant(Lowering& lowering, const tile::Type& type, std::string_view encoded) {
  const std::string elements = decodeConstant(type, encoded);
  if (elements.size() > type.element.bytes())
    return {.element = type.element,
            .count = type.count(),
            .memory = lowering.constantBytes(elements),
            .cost = 1};
  std::uint64_t bits = 0;
  elements.copy(reinterpret_cast<char*>(&bits), elements.size());
  return Tiles::uniform(type.element, type.count(), lowering.tiles().fromBits(type.element, bits));
}

// Where a slice lies in its tile.
struct Slice {
  Val start;
  Val exists;
  std::uint64_t numberBits = 0;  // those of an index that tell slices apart
};

Slice locateSlice(Lowering& lowering, const Shape& whole, const Shape& part, ArrayRef<ValueId> numbers) {
  Slice slice{lowering.word(0), {lowering.builder(), lowering.builder().getTrue()}};
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const std::uint64_t last = (whole[i] / part[i]) - 1;
    const unsigned position = bitsBelow(whole, i) + Log2_64(part[i]);
    const Val number = lowering.index(numbers[i]);
    slice = {slice.start | ((number & last) << position), slice.exists & (number <= last),
             slice.numberBits | (last << position)};
  }
  return slice;
}

Tile choose(Tiles& tiles, const Tile& condition, const Tile& ifTrue, const Tile& ifFalse) {
  return tiles.map(ifTrue.element, {condition, ifTrue, ifFalse},
                   [](Sources x) { return select(x[0], x[1], x[2]); });
}

Tile poisonUnless(Tiles& tiles, Val condition, const Tile& source) {
  if (condition.constant() == 1U) return source;
  return choose(tiles, Tiles::uniform(kTruth, source.count, condition.ir()), source,
                tiles.poison(source.element, source.count));
}

// `whole`, with `part` in the place of one slice.
Tile insert(Tiles& tiles, const Tile& whole, const Shape& wholeShape, const Tile& part,
            const Shape& partShape, const Slice& slice) {
  const Tile start = Tiles::uniform(kWord, whole.count, slice.start.resize(32).ir());
  const Tile isInside = tiles.map(kTruth, {tiles.iota(kWord, whole.count), start},
                                  [bits = slice.numberBits](Sources x) { return (x[0] & bits) == x[1]; });
  return choose(tiles, isInside, tiles.broadcast(part, partShape, wholeShape), whole);
}

Tile concatenate(Lowering& lowering, const Operation& operation) {
  Tiles& tiles = lowering.tiles();
  const Shape& half = lowering.typeOf(operation.operands[0]).shape;
  const Shape& whole = lowering.typeOf(operation.results[0]).shape;
  const std::size_t dimension = operation.numbers[0];
  const std::uint64_t second = half[dimension] << bitsBelow(half, dimension);
  const Val start = lowering.word(second);
  return insert(tiles, tiles.broadcast(lowering.tile(operation.operands[0]), half, whole), whole,
                lowering.tile(operation.operands[1]), half, {start, start == second, second});
}

// The same bytes as other elements. Those of less than a byte fill it from its low end.
Tile reinterpret(Lowering& lowering, const Tile& source, const tile::Type& to) {
  Tiles& tiles = lowering.tiles();
  const unsigned bits = std::min(source.element.bits(), to.element.bits());
  if (bits >= 8) {
    Tile result = tiles.inMemory(source);
    result.element = to.element;
    result.count = to.count();
    return result;
  }
  const std::int64_t bytes = std::min(source.count, to.count());
  const Shape apart{bytes, 8 / bits};
  if (to.element != kByte) {
    return tiles.map(to.element, {tiles.broadcast(source, {bytes, 1}, apart), tiles.iota(kByte, to.count())},
                     [bits](Sources x) {
                       const Val shifted = x[0] >> (x[1] * bits);
                       return bits == 1 ? shifted.resize(1) : shifted & 0xF;
                     });
  }
  const Tile stored = tiles.inMemory(source);
  SmallVector<Tile, 8> parts;
  for (std::int64_t part = 0; part < apart[1]; ++part)
    parts.push_back(
        tiles.rearrange(stored, bytes, mapDimensions({bytes, 1}, apart), lowering.word(part).ir()));
  return tiles.map(kByte, parts, [bits](Sources x) {
    Val byte = x[0].resize(8);
    for (std::size_t part = 1; part < x.size(); ++part) byte = byte | (x[part].resize(8) << (part * bits));
    return byte;
  });
}

Tile reshape(Lowering& lowering, const Operation& operation) {
  Tiles& tiles = lowering.tiles();
  const ArrayRef operands(operation.operands);
  const Tile& source = lowering.tile(operands[0]);
  const Shape& from = lowering.typeOf(operands[0]).shape;
  const tile::Type& to = lowering.typeOf(operation.results[0]);
  switch (operation.opcode()) {
    case Opcode::Broadcast:
      return tiles.broadcast(source, from, to.shape);
    case Opcode::Permute:
      return tiles.permute(source, from, operation.numbers);
    case Opcode::Cat:
      return concatenate(lowering, operation);
    case Opcode::Extract: {
      const Slice slice = locateSlice(lowering, from, to.shape, operands.drop_front());
      return poisonUnless(
          tiles, slice.exists,
          tiles.rearrange(source, to.count(), mapDimensions(to.shape, from), slice.start.ir()));
    }
    case Opcode::Insert: {
      const Slice slice = locateSlice(lowering, to.shape, from, operands.drop_front(2));
      return poisonUnless(tiles, slice.exists,
                          insert(tiles, lowering.tile(operands[1]), to.shape, source, from, slice));
    }
    case Opcode::Pack:
    case Opcode::Unpack:
      return reinterpret(lowering, source, to);
    default:
      return source;
  }
}

Val allocateOnStack(Lowering& lowering, const Operation& operation) {
  Tiles& tiles = lowering.tiles();
  const Element pointee{lowering.typeOf(operation.results[0]).element.scalar};
  const std::uint64_t alignment = std::max<std::uint64_t>(operation.numbers[1], pointee.bytes());
  const std::uint64_t count = PowerOf2Ceil(operation.numbers[0] + (alignment / pointee.bytes()));
  const Tile memory = tiles.copy(tiles.poison(pointee, count));
  lowering.keepUntilTheEnd(memory);
  return (Val(lowering.builder(), tiles.deviceAddress(memory.memory)) + (alignment - 1)) & ~(alignment - 1);
}

}  // namespace

void emitShaping(Lowering& lowering, const Operation& operation) {
  const ValueId result = operation.results[0];
  if (lowering.typeOf(result).isTile()) return lowering.define(result, reshape(lowering, operation));
  lowering.define(result, lowering.view(operation.operands[0]));
}

void emitSource(Lowering& lowering, const Operation& operation) {
  const ValueId result = operation.results[0];
  const tile::Type& type = lowering.typeOf(result);
  switch (operation.opcode()) {
    case Opcode::Constant:
      return lowering.define(result, constant(lowering, type, operation.text));
    case Opcode::Iota:
      return lowering.define(result, lowering.tiles().iota(type.element, type.count()));
    case Opcode::Alloca:
      return lowering.define(result, allocateOnStack(lowering, operation).ir());
    case Opcode::GetGlobal: {
      const Val segment(lowering.builder(), lowering.ops().special(Special::DeviceSegment));
      return lowering.define(result, (segment + lowering.module().findGlobal(operation.text)->offset).ir());
    }
    default:
      const Special first = operation.opcode() == Opcode::GetTileBlockId ? Special::CtaidX : Special::NctaidX;
      for (const auto [axis, value] : enumerate(operation.results))
        lowering.define(value,
                        lowering.ops().special(static_cast<Special>(static_cast<unsigned>(first) + axis)));
  }
}

}  // namespace nogpu::codegen::tiles
