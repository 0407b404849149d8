// Views, and the accesses through them.

#include <limits>
#include <numeric>

#include "abi/multimem.hpp"
#include "codegen/llvm/tile/lowering.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;
using Sources = ArrayRef<Val>;

namespace {

constexpr Element kByte{Scalar::I8};
constexpr Element kIndex{Scalar::I64};
constexpr Element kTruth{Scalar::I1};

abi::MultimemDetail multimemDetail(const Operation& operation, Scalar scalar) {
  using abi::MultimemElement;
  using Reduction = abi::CopyReduction;
  static constexpr std::array kReductions{Reduction::Add, Reduction::Min, Reduction::Max, Reduction::And,
                                          Reduction::Or,  Reduction::Xor, Reduction::Min, Reduction::Max};
  const bool isSigned = operation.reduction < tile::MultimemReduction::UMin;
  abi::MultimemDetail detail{.operation = abi::MultimemOperation::LoadReduce,
                             .reduction = kReductions.at(static_cast<std::size_t>(operation.reduction)),
                             .element = isSigned ? MultimemElement::S32 : MultimemElement::U32};
  if (operation.opcode() == Opcode::MultimemStore) detail.operation = abi::MultimemOperation::Store;
  if (operation.opcode() == Opcode::MultimemReduce) detail.operation = abi::MultimemOperation::Reduce;
  if (scalar == Scalar::I64) detail.element = isSigned ? MultimemElement::S64 : MultimemElement::U64;
  if (scalar == Scalar::F16) detail.element = MultimemElement::F16;
  if (scalar == Scalar::Bf16) detail.element = MultimemElement::Bf16;
  if (scalar == Scalar::F32) detail.element = MultimemElement::F32;
  if (scalar == Scalar::F64) detail.element = MultimemElement::F64;
  detail.accumulatesWide = info(scalar).bits == 16 && operation.operands.empty();
  return detail;
}

// One tile of a view.
class ViewAccess {
 public:
  ViewAccess(Lowering& lowering, const Operation& operation)
      : lowering_(lowering),
        tiles_(lowering.tiles()),
        operation_(operation),
        type_(lowering.typeOf(*operation.view)),
        view_(lowering.view(*operation.view)),
        element_{type_.element.scalar} {
    constexpr std::uint64_t kFarOutside = std::uint64_t{1} << 62;
    for (std::size_t i = 0; i < rank(); ++i) {
      const Val index = i == type_.sparseDimension ? lowering.word(0) : lowering.index(operation.indices[i]);
      origins_.push_back(min(index, kFarOutside / type_.steps[i]) * type_.steps[i]);
    }
  }

  Tile load() {
    if (element_.bits() == 4) return loadNibbles();
    if (!isBox()) return loadFrom(lowering_, operation_, places(offsets()), padding());
    const Shape order = memoryOrder();
    const Tile result = tiles_.allocate(element_, type_.count());
    lowering_.context().ifThen((~isWhole(false)).ir(), ContextAccess::Likelihood::Rare,
                               [&] { tiles_.fill(result.memory, padding()); });
    transfer(result, order, false);
    Shape inverse(rank());
    for (const auto [position, dimension] : enumerate(order)) inverse[dimension] = position;
    return tiles_.permute(asLoaded(tiles_, result), shapeIn(order), inverse);
  }

  void store(const Tile& values) {
    lowering_.faultIf(~isWhole(true), operation_, CUDA_ERROR_ILLEGAL_ADDRESS,
                      "an unmasked store promises that its tile lies inside the tensor, and it does not");
    if (operation_.opcode() == Opcode::AtomicRedView) {
      updateAtomically(lowering_, operation_, places(offsets()), values);
    } else if (element_.bits() == 4) {
      storeNibbles(values);
    } else if (isBox()) {
      const Shape order = memoryOrder();
      transfer(tiles_.inMemory(tiles_.permute(values, type_.shape, order)), order, true);
    } else {
      storeTo(lowering_, operation_, places(offsets()), values);
    }
  }

 private:
  std::size_t rank() const { return type_.shape.size(); }
  Val val(Value* value) const { return {lowering_.builder(), value}; }
  Val extent(std::size_t i) const { return val(view_.extents[type_.dimensions[i]]); }
  Val stride(std::size_t i) const { return val(view_.strides[type_.dimensions[i]]); }
  bool hasUnitStride(std::size_t i) const { return type_.strides[type_.dimensions[i]] == 1; }
  bool isPromised(std::size_t i) const {
    return i < operation_.inbounds.size() && operation_.inbounds[i] != 0;
  }
  bool isMultimem() const { return type_.element.kind == tile::PointerKind::Multicast; }
  bool isBox() const {
    return isMultimem() || (!type_.sparseDimension && !accessesSingly(lowering_, operation_, type_.count()));
  }

  // How much of the tile lies in the tensor.
  Val inside(std::size_t i) const {
    return min(intrinsic(Intrinsic::usub_sat, {extent(i), origins_[i]}), type_.shape[i]);
  }

  Val isWhole(bool onlyWherePromised) const {
    Val whole = val(lowering_.builder().getTrue());
    for (std::size_t i = 0; i < rank(); ++i) {
      if (i != type_.sparseDimension && (isPromised(i) || !onlyWherePromised))
        whole = whole & (inside(i) == type_.shape[i]);
    }
    return whole;
  }

  // A broken promise to stay in bounds gets no padding.
  Tile padding() const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    static constexpr std::array kValues{0.0, -0.0, std::numeric_limits<double>::quiet_NaN(), kInfinity,
                                        -kInfinity};
    Tile poison = tiles_.poison(element_, type_.count());
    if (!type_.padding) return poison;
    const Val number = val(ConstantFP::get(lowering_.builder().getFloatTy(),
                                           kValues.at(static_cast<std::size_t>(*type_.padding))));
    Val value = type_.padding == tile::Padding::Zero ? val(tiles_.fromBits(element_, 0))
                                                     : narrow(number, element_.scalar);
    if (type_.padding == tile::Padding::Nan) value = val(poison.single);
    return Tiles::uniform(element_, type_.count(), select(isWhole(true), value, val(poison.single)).ir());
  }

  // The tile's dimensions, from the one with the longest stride, as far as the type shows that.
  Shape memoryOrder() const {
    Shape order(rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](std::size_t i) { return std::pair(hasUnitStride(i), type_.dimensions[i]); });
    return order;
  }

  Shape shapeIn(const Shape& order) const {
    Shape shape;
    for (const std::int64_t dimension : order) shape.push_back(type_.shape[dimension]);
    return shape;
  }

  // From the address that this access had when the block last made it; 0 the first time.
  Val stepTo(Val address) {
    IRBuilderBase& builder = lowering_.builder();
    AllocaInst* last = lowering_.context().allocate(address.type());
    IRBuilder<>(last->getNextNode()).CreateStore(builder.getInt64(0), last);
    const Val previous = val(builder.CreateLoad(address.type(), last));
    builder.CreateStore(address.ir(), last);
    return select(previous == 0, 0, address - previous);
  }

  // Copies the part that lies in the tensor. `own` has its dimensions in `order`.
  void transfer(const Tile& own, const Shape& order, bool writes) {
    IRBuilderBase& builder = lowering_.builder();
    const Shape shape = shapeIn(order);
    Val address = val(view_.base);
    Val hasAny = val(builder.getTrue());
    Values axes;
    for (const auto [position, i] : enumerate(order)) {
      const Val strideBytes = stride(i) * element_.bytes();
      address = address + origins_[i] * strideBytes;
      hasAny = hasAny & (inside(i) != 0);
      const Val ownStride = lowering_.word(std::uint64_t{element_.bytes()} << bitsBelow(shape, position));
      if (shape[position] > 1) axes.append({inside(i).ir(), strideBytes.ir(), ownStride.ir()});
    }
    const Val axisCount = lowering_.word(axes.size() / 3);
    lowering_.context().ifThen(hasAny.ir(), ContextAccess::Likelihood::Even, [&] {
      if (isMultimem()) {
        const auto detail = std::bit_cast<std::uint64_t>(multimemDetail(operation_, element_.scalar));
        // The fence also tells the engine that a loop around this may be waiting.
        if (operation_.order != tile::MemoryOrder::Weak) lowering_.ops().fence(true);
        return lowering_.routine(operation_, abi::TileRoutine::Multimem,
                                 {builder.getInt64(detail), builder.getInt64(element_.bytes()), own.memory,
                                  address.ir(), lowering_.passWords(axes), axisCount.ir()});
      }
      lowering_.context().call(NOGPU_CALL(copyTileBox), builder.getVoidTy(),
                               {accessTag(lowering_, operation_, element_, writes), own.memory, address.ir(),
                                lowering_.passWords(axes), axisCount.resize(32).ir(), stepTo(address).ir()});
    });
  }

  Tile everywhere(Val value) const { return Tiles::uniform(kIndex, type_.count(), value.ir()); }

  // Each element's index along one dimension of the tensor.
  Tile coordinates(std::size_t i) const {
    Shape line(rank(), 1);
    line[i] = type_.shape[i];
    const Tile along =
        i == type_.sparseDimension ? lowering_.tile(operation_.indices[i]) : tiles_.iota(kIndex, line[i]);
    return tiles_.map(kIndex, {tiles_.broadcast(along, line, type_.shape), everywhere(origins_[i])},
                      [](Sources x) { return x[0].resize(64) + x[1]; });
  }

  // From the tensor's start, in elements.
  Tile offsets() const {
    Tile sum = everywhere(lowering_.word(0));
    for (std::size_t i = 0; i < rank(); ++i) {
      sum = tiles_.map(kIndex, {sum, coordinates(i), everywhere(stride(i))},
                       [](Sources x) { return x[0] + x[1] * x[2]; });
    }
    return sum;
  }

  Places places(const Tile& offsets) const {
    Tile mask = Tiles::uniform(kTruth, type_.count(), lowering_.builder().getTrue());
    for (std::size_t i = 0; i < rank(); ++i) {
      mask = tiles_.map(kTruth, {mask, coordinates(i), everywhere(extent(i))},
                        [](Sources x) { return x[0] & (x[1] < x[2]); });
    }
    const auto address = [element = element_](Sources x) {
      return x[0] + (element.bits() == 4 ? x[1] >> 1 : x[1] * element.bytes());
    };
    return {tiles_.map(kIndex, {everywhere(val(view_.base)), offsets}, address), mask};
  }

  // Two elements share a byte, the first in its low half.
  Tile loadNibbles() {
    const Tile nibbles = tiles_.reusable(offsets());
    const Tile both = tiles_.map(kByte, padding(), [](Sources x) { return x[0] * 0x11; });
    return tiles_.map(element_, {loadFrom(lowering_, operation_, places(nibbles), both), nibbles},
                      [](Sources x) { return (x[0] >> (x[1].resize(8) * 4)) & 0xF; });
  }

  // Both elements of a pair write its byte.
  void storeNibbles(const Tile& values) {
    const std::size_t packed = memoryOrder().back();
    if (type_.shape[packed] == 1) {
      return lowering_.faultIf(val(lowering_.builder().getTrue()), operation_, CUDA_ERROR_MISALIGNED_ADDRESS,
                               "4-bit elements are stored in pairs, and this tile has none");
    }
    const Tile stored = tiles_.inMemory(values);
    const unsigned pairBit = bitsBelow(type_.shape, packed);
    BitMap bits = mapDimensions(type_.shape, type_.shape);
    bits[pairBit] = -1;
    const Tile low = tiles_.rearrange(stored, values.count, bits);
    const Tile high =
        tiles_.rearrange(stored, values.count, bits, lowering_.word(std::uint64_t{1} << pairBit).ir());
    storeTo(lowering_, operation_, places(offsets()),
            tiles_.map(kByte, {low, high}, [](Sources x) { return x[0] | (x[1] << 4); }));
  }

  Lowering& lowering_;
  Tiles& tiles_;
  const Operation& operation_;
  const tile::Type& type_;
  const View& view_;
  Element element_;
  lower::Vals origins_;  // the tile's first element, by the tile's dimensions
};

View makeTensorView(Lowering& lowering, const Operation& operation) {
  const auto resolve = [&](const Shape& known, ArrayRef<ValueId> given) {
    Values values;
    for (const std::int64_t value : known) {
      values.push_back((value == tile::kDynamic ? lowering.index(given.front()) : lowering.word(value)).ir());
      if (value == tile::kDynamic) given = given.drop_front();
    }
    return values;
  };
  const tile::Type& type = lowering.typeOf(operation.results[0]);
  return {lowering.scalar(operation.operands[0]).ir(),
          resolve(type.extents, ArrayRef(operation.operands).drop_front()),
          resolve(type.strides, operation.indices)};
}

}  // namespace

void emitView(Lowering& lowering, const Operation& operation) {
  if (operation.opcode() == Opcode::MakeTensorView)
    return lowering.define(operation.results[0], makeTensorView(lowering, operation));
  const View& view = lowering.view(operation.operands[0]);
  const tile::Type& type = lowering.typeOf(operation.operands[0]);
  if (operation.opcode() != Opcode::GetTensorShape && operation.opcode() != Opcode::GetIndexSpaceShape)
    return lowering.define(operation.results[0], view);
  IRBuilderBase& builder = lowering.builder();
  for (const auto [i, result] : enumerate(operation.results)) {
    const std::uint64_t step = type.isTiledView() ? type.steps[i] : 1;
    const Val extent(builder, view.extents[type.isTiledView() ? type.dimensions[i] : i]);
    const Val count(builder, builder.CreateUDiv((extent + (step - 1)).ir(), builder.getInt64(step)));
    lowering.define(result, count.resize(lowering.typeOf(result).element.bits()).ir());
  }
}

void emitViewAccess(Lowering& lowering, const Operation& operation) {
  ViewAccess access(lowering, operation);
  if (operation.operands.empty()) return lowering.define(operation.results[0], access.load());
  access.store(lowering.tile(operation.operands[0]));
}

}  // namespace nogpu::codegen::tiles
