// Accesses through tiles of addresses. Program order is one order that the tokens allow.

#include "codegen/llvm/tile/lowering.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;

namespace {

using ElementAccess = function_ref<Value*(Value* address, const Lanes& element)>;

// Gives what `access` gave for each element, or `masked` where the mask is off. Without that, it gives
// nothing.
Tile accessSingly(Lowering& lowering, const Places& places, const Tile* masked, ElementAccess access) {
  Tiles& tiles = lowering.tiles();
  const auto atIndex = [&](Value* index) {
    const Lanes element(index, 1);
    const auto perform = [&] {
      Value* result = access(tiles.read(places.addresses, element), element);
      return masked != nullptr ? Values{result} : Values{};
    };
    const auto skip = [&] { return masked != nullptr ? Values{tiles.read(*masked, element)} : Values{}; };
    return places.mask ? lowering.context().choose(tiles.read(*places.mask, element), perform, skip)
                       : perform();
  };
  const std::uint64_t count = places.addresses.count;
  if (masked == nullptr) {
    tiles.repeat(count, 1, atIndex);
    return {};
  }
  // A scalar stays out of memory, so that a loop that waits on it is seen to do nothing else.
  if (count == 1) return Tiles::uniform(masked->element, 1, atIndex(lowering.word(0).ir())[0]);
  const Tile result = tiles.allocate(masked->element, count);
  tiles.repeat(count, 1,
               [&](Value* index) { tiles.write(result.element, result.memory, index, atIndex(index)[0]); });
  return result;
}

Ordering orderingOf(const Operation& operation) {
  return operation.order == tile::MemoryOrder::Weak ? Ordering::Weak : Ordering::Strong;
}

void copyElements(Lowering& lowering, const Operation& operation, const Places& places, const Tile& own,
                  bool writes) {
  IRBuilderBase& builder = lowering.builder();
  const Tile addresses = lowering.tiles().inMemory(places.addresses);
  const Tile mask = places.mask ? lowering.tiles().inMemory(*places.mask) : Tile{};
  lowering.context().call(
      NOGPU_CALL(copyTileElements), builder.getVoidTy(),
      {accessTag(lowering, operation, own.element, writes), own.memory, addresses.memory,
       places.mask ? mask.memory : Constant::getNullValue(builder.getPtrTy()), builder.getInt32(own.count)});
}

AtomicOp atomicOpOf(tile::AtomicMode mode) {
  static constexpr std::array kByMode{AtomicOp::And,      AtomicOp::Or,      AtomicOp::Xor, AtomicOp::Add,
                                      AtomicOp::FloatAdd, AtomicOp::Max,     AtomicOp::Min, AtomicOp::UMax,
                                      AtomicOp::UMin,     AtomicOp::Exchange};
  return kByMode.at(static_cast<std::size_t>(mode));
}

Value* addHalf(Lowering& lowering, Scalar scalar, Value* address, Val value, unsigned site) {
  IRBuilderBase& builder = lowering.builder();
  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* after = lowering.context().newBlock("added");
  BasicBlock* attempt = lowering.context().newBlock("attempt");
  builder.CreateBr(attempt);
  builder.SetInsertPoint(attempt);
  PHINode* expected = builder.CreatePHI(value.type(), 2);
  const Val sum = narrow(widen(value.with(expected), scalar) + widen(value, scalar), scalar);
  Value* seen =
      lowering.ops().atomic(Space::Global, AtomicOp::CompareExchange, address, sum.ir(), expected, site);
  expected->addIncoming(builder.getInt16(0), before);
  expected->addIncoming(seen, attempt);
  builder.CreateCondBr(builder.CreateICmpEQ(seen, expected), after, attempt);
  builder.SetInsertPoint(after);
  return seen;
}

}  // namespace

bool accessesSingly(const Lowering& lowering, const Operation& operation, std::uint64_t count) {
  return count == 1 || orderingOf(operation) == Ordering::Strong || lowering.options().accessesElementsSingly;
}

Value* accessTag(Lowering& lowering, const Operation& operation, Element element, bool writes) {
  return lowering.builder().getInt32(std::bit_cast<std::uint32_t>(abi::AccessTag{
      .site = lowering.site(operation), .sizeLog2 = Log2_32(element.bytes()), .writes = writes ? 1U : 0U}));
}

Tile loadFrom(Lowering& lowering, const Operation& operation, const Places& places, const Tile& padding) {
  Tiles& tiles = lowering.tiles();
  if (!accessesSingly(lowering, operation, padding.count)) {
    const Tile result = places.mask ? tiles.copy(padding) : tiles.allocate(padding.element, padding.count);
    copyElements(lowering, operation, places, result, false);
    return asLoaded(tiles, result);
  }
  return accessSingly(lowering, places, &padding, [&](Value* address, const Lanes&) {
    const auto loaded =
        lowering.ops().load(Space::Global, orderingOf(operation), tiles.storedType(padding.element), 1,
                            address, lowering.site(operation));
    return tiles.fromStored(padding.element, loaded[0]);
  });
}

void storeTo(Lowering& lowering, const Operation& operation, const Places& places, const Tile& values) {
  Tiles& tiles = lowering.tiles();
  if (!accessesSingly(lowering, operation, values.count))
    return copyElements(lowering, operation, places, tiles.inMemory(values), true);
  const Tile source = tiles.reusable(values);
  accessSingly(lowering, places, nullptr, [&](Value* address, const Lanes& element) {
    lowering.ops().store(Space::Global, orderingOf(operation), address,
                         tiles.toStored(tiles.read(source, element)), lowering.site(operation));
    return nullptr;
  });
}

Tile asLoaded(Tiles& tiles, const Tile& bytes) {
  if (!bytes.element.is(Scalar::I1)) return bytes;
  return tiles.map(bytes.element, bytes, [](ArrayRef<Val> x) { return x[0]; });
}

Tile updateAtomically(Lowering& lowering, const Operation& operation, const Places& places,
                      const Tile& values, const Tile* expected) {
  Tiles& tiles = lowering.tiles();
  const Tile source = tiles.reusable(values);
  const Tile masked =
      expected != nullptr ? tiles.reusable(*expected) : tiles.poison(values.element, values.count);
  const AtomicOp op = expected != nullptr ? AtomicOp::CompareExchange : atomicOpOf(operation.mode);
  const unsigned site = lowering.site(operation);
  const bool givesValues = lowering.typeOf(operation.results[0]).isTile();
  return accessSingly(
      lowering, places, givesValues ? &masked : nullptr, [&](Value* address, const Lanes& element) {
        const Val value(lowering.builder(), tiles.read(source, element));
        if (op == AtomicOp::FloatAdd && !value.isFloat())
          return addHalf(lowering, values.element.scalar, address, value, site);
        Value* compared = expected != nullptr ? value.with(tiles.read(masked, element)).bits().ir() : nullptr;
        Value* operand = op == AtomicOp::FloatAdd ? value.ir() : value.bits().ir();
        return lowering.builder().CreateBitCast(
            lowering.ops().atomic(Space::Global, op, address, operand, compared, site), value.type());
      });
}

void emitPointerAccess(Lowering& lowering, const Operation& operation) {
  Places places{lowering.tile(operation.operands[0])};
  if (operation.mask) places.mask = lowering.tile(*operation.mask);
  const Tile& values = lowering.tile(operation.operands.back());
  if (operation.opcode() == Opcode::StorePtr) return storeTo(lowering, operation, places, values);
  const ValueId result = operation.results[0];
  if (operation.opcode() == Opcode::LoadPtr) {
    const Tile padding = operation.padding
                             ? lowering.tile(*operation.padding)
                             : lowering.tiles().poison(lowering.typeOf(result).element, values.count);
    return lowering.define(result, loadFrom(lowering, operation, places, padding));
  }
  const Tile* expected =
      operation.opcode() == Opcode::AtomicCas ? &lowering.tile(operation.operands[1]) : nullptr;
  lowering.define(result, updateAtomically(lowering, operation, places, values, expected));
}

}  // namespace nogpu::codegen::tiles
