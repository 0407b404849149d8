#include "codegen/llvm/tile/tiles.hpp"

#include <numeric>

#include "codegen/llvm/watch/watch.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;

namespace {

constexpr std::uint64_t kCacheLineBytes = 64;
constexpr std::uint64_t kMostMemoryBytes = std::uint64_t{1} << 30;
// Computing a tile again is better than storing it, up to this cost.
constexpr unsigned kMostRepeatedCost = 5;
constexpr unsigned kTransposeCost = 16;
// Elements this close together are loaded as one vector, and then shuffled.
constexpr std::uint32_t kWidestShuffledSpan = 64;

std::uint32_t moveBits(std::uint32_t index, const BitMap& bits) {
  std::uint32_t moved = 0;
  for (const auto [from, to] : enumerate(bits)) moved |= to < 0 ? 0 : ((index >> from) & 1U) << to;
  return moved;
}

Value* moveBits(IRBuilderBase& builder, Value* index, const BitMap& bits) {
  Value* moved = builder.getInt64(0);
  for (std::size_t from = 0, end = 0; from < bits.size(); from = end) {
    for (end = from + 1; bits[from] >= 0 && end < bits.size() && bits[end] == bits[end - 1] + 1;) ++end;
    if (bits[from] < 0) continue;
    Value* field =
        builder.CreateAnd(builder.CreateLShr(index, from), maskTrailingOnes<std::uint64_t>(end - from));
    moved = builder.CreateOr(builder.CreateShl(field, bits[from]), moved);
  }
  return moved;
}

Type* withLanes(Type* scalar, unsigned lanes) {
  return lanes == 1 ? scalar : FixedVectorType::get(scalar, lanes);
}

}  // namespace

Lanes::Lanes(Value* first, unsigned count) : base(first), offsets(count) {
  std::iota(offsets.begin(), offsets.end(), 0);
}

unsigned lanesOf(const Value* value) {
  const auto* vector = dyn_cast<FixedVectorType>(value->getType());
  return vector != nullptr ? vector->getNumElements() : 1;
}

unsigned bitsBelow(const Shape& shape, std::size_t dimension) {
  return Log2_64(tile::countOf(std::span(shape).subspan(dimension + 1)));
}

BitMap mapDimensions(const Shape& from, const Shape& to, ArrayRef<std::int64_t> dimensions) {
  BitMap bits(Log2_64(tile::countOf(from)), -1);
  for (std::size_t i = 0; i < from.size(); ++i) {
    const std::size_t target = dimensions.empty() ? i : dimensions[i];
    for (unsigned bit = 0; bit < Log2_64(std::min(from[i], to[target])); ++bit)
      bits[bitsBelow(from, i) + bit] = bitsBelow(to, target) + bit;
  }
  return bits;
}

Type* Tiles::typeOf(Element element, unsigned lanes) const {
  return element.is(Scalar::I1) ? withLanes(builder_.getInt1Ty(), lanes) : storedType(element, lanes);
}

Type* Tiles::storedType(Element element, unsigned lanes) const {
  if (element.is(Scalar::F32)) return withLanes(builder_.getFloatTy(), lanes);
  if (element.is(Scalar::F64)) return withLanes(builder_.getDoubleTy(), lanes);
  return withLanes(builder_.getIntNTy(8 * element.bytes()), lanes);
}

Value* Tiles::toStored(Value* value) const {
  Type* type = value->getType();
  return type->isIntOrIntVectorTy(1) ? builder_.CreateZExt(value, type->getWithNewBitWidth(8)) : value;
}

Value* Tiles::fromStored(Element element, Value* value) const {
  return element.is(Scalar::I1) ? builder_.CreateIsNotNull(value) : value;
}

Value* Tiles::splat(Value* value, unsigned lanes) const {
  return lanesOf(value) == lanes ? value : builder_.CreateVectorSplat(lanes, value);
}

Value* Tiles::fromBits(Element element, std::uint64_t bits) const {
  Type* type = typeOf(element);
  const APInt integer(type->getScalarSizeInBits(), bits & maskTrailingOnes<std::uint64_t>(element.bits()));
  return builder_.CreateBitCast(builder_.getInt(integer), type);
}

Tile Tiles::uniform(Element element, std::uint64_t count, Value* value) {
  return {.element = element, .count = count, .single = value};
}

Tile Tiles::lazy(Element element, std::uint64_t count, unsigned cost, Tile::Compute compute) {
  return {.element = element,
          .count = count,
          .compute = std::make_shared<Tile::Compute>(std::move(compute)),
          .cost = cost};
}

Tile Tiles::poison(Element element, std::uint64_t count) const {
  // All ones is a NaN in every format that has one. The integer is what fresh device memory holds.
  return uniform(element, count,
                 fromBits(element, element.isFloat() ? ~std::uint64_t{0} : 0xCDCDCDCDCDCDCDCD));
}

Tile Tiles::iota(Element element, std::uint64_t count) {
  if (count == 1) return uniform(element, 1, fromBits(element, 0));
  return lazy(element, count, 1, [this, element](const Lanes& lanes) {
    SmallVector<Constant*, 16> offsets;
    for (const std::uint32_t offset : lanes.offsets)
      offsets.push_back(cast<Constant>(fromBits(element, offset)));
    Value* base = splat(builder_.CreateTrunc(lanes.base, typeOf(element)), offsets.size());
    return builder_.CreateAdd(base, offsets.size() == 1 ? offsets[0] : ConstantVector::get(offsets));
  });
}

Tile Tiles::map(Element element, ArrayRef<Tile> sources, Map function, unsigned cost) {
  const std::uint64_t count = sources[0].count;
  unsigned widest = 1;
  for (const Tile& source : sources) {
    cost += source.cost;
    if (source.single != nullptr) widest = std::max(widest, lanesOf(source.single));
  }
  const auto compute = [this, inputs = sources.vec(), function = std::move(function)](const Lanes& lanes) {
    lower::Vals values;
    for (const Tile& input : inputs) values.emplace_back(builder_, read(input, lanes));
    return function(values).ir();
  };
  if (all_of(sources, [](const Tile& source) { return source.single != nullptr; }))
    return uniform(element, count, compute({builder_.getInt64(0), widest}));
  return lazy(element, count, cost, compute);
}

Tile Tiles::rearrange(const Tile& source, std::uint64_t count, const BitMap& bits, Value* extra) {
  if (source.single != nullptr) return uniform(source.element, count, source.single);
  const bool movesNothing = equal(bits, seq<int>(0, bits.size()));
  if (movesNothing && count == source.count) return source;
  const unsigned cost = source.cost + (!bits.empty() && bits[0] > 0 ? kTransposeCost : 0);
  return lazy(source.element, count, cost, [this, source, bits, extra](Lanes lanes) {
    lanes.base = moveBits(builder_, lanes.base, bits);
    if (extra != nullptr) lanes.base = builder_.CreateOr(lanes.base, extra);
    for (std::uint32_t& offset : lanes.offsets) offset = moveBits(offset, bits);
    return read(source, lanes);
  });
}

Tile Tiles::broadcast(const Tile& source, const Shape& from, const Shape& to) {
  return from == to ? source : rearrange(reusable(source), tile::countOf(to), mapDimensions(to, from));
}

Tile Tiles::permute(const Tile& source, const Shape& from, ArrayRef<std::int64_t> order) {
  Shape to;
  for (const std::int64_t dimension : order) to.push_back(from[dimension]);
  return rearrange(source, source.count, mapDimensions(to, from, order));
}

Tile Tiles::allocate(Element element, std::uint64_t count) {
  // The extra line keeps tiles of one size from competing for the same sets of the cache.
  const std::uint64_t bytes = alignUp(count * element.bytes(), kCacheLineBytes) + kCacheLineBytes;
  std::vector<std::uint64_t>& free = freeBySize_[bytes];
  if (free.empty()) free.push_back(std::exchange(end_, end_ + bytes));
  if (end_ > kMostMemoryBytes) {
    fail(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the tiles of one block take more than {} MiB",
         kMostMemoryBytes >> 20);
  }
  const std::uint64_t offset = free.back();
  free.pop_back();
  Value* start = context_.constant(NOGPU_FIELD(local), builder_.getPtrTy());
  return {
      .element = element,
      .count = count,
      .memory = builder_.CreateConstInBoundsGEP1_64(builder_.getInt8Ty(), start, offset),
      .lease = std::shared_ptr<const void>(this, [&free, offset](const void*) { free.push_back(offset); }),
      .cost = 1};
}

Value* Tiles::deviceAddress(Value* memory) {
  Value* start = context_.constant(NOGPU_FIELD(local), builder_.getPtrTy());
  return builder_.CreateAdd(ThreadOps(builder_).special(Special::LocalWindow),
                            builder_.CreatePtrDiff(builder_.getInt8Ty(), memory, start));
}

void Tiles::fill(Value* memory, const Tile& source, unsigned lanes) {
  lanes = std::min<std::uint64_t>(lanes != 0 ? lanes : lanes_, source.count);
  repeat(source.count, lanes,
         [&](Value* index) { write(source.element, memory, index, read(source, {index, lanes})); });
}

Tile Tiles::copy(const Tile& source, unsigned lanes) {
  const Tile result = allocate(source.element, source.count);
  fill(result.memory, source, lanes);
  return result;
}

Tile Tiles::reusable(const Tile& source) { return source.cost > kMostRepeatedCost ? copy(source) : source; }

Value* Tiles::read(const Tile& source, const Lanes& lanes) {
  const unsigned count = lanes.offsets.size();
  if (source.single != nullptr) return splat(source.single, count);
  if (count > 1 && all_equal(lanes.offsets)) {
    Lanes first = lanes;
    first.offsets.truncate(1);
    return splat(read(source, first), count);
  }
  return source.memory != nullptr ? fromStored(source.element, load(source, lanes))
                                  : (*source.compute)(lanes);
}

Value* Tiles::load(const Tile& source, const Lanes& lanes) {
  Type* scalar = storedType(source.element);
  Value* start = builder_.CreateInBoundsGEP(scalar, source.memory, lanes.base);
  const auto loadAt = [&](std::uint32_t offset, unsigned count) {
    return builder_.CreateAlignedLoad(withLanes(scalar, count),
                                      builder_.CreateConstInBoundsGEP1_64(scalar, start, offset), Align(1));
  };
  if (lanes.offsets.size() == 1) return loadAt(lanes.offsets[0], 1);
  const std::uint32_t least = *min_element(lanes.offsets);
  const std::uint32_t span = PowerOf2Ceil(*max_element(lanes.offsets) - least + 1);
  // Only a span that the lanes' own bits cover is sure to lie inside the tile.
  if (span <= kWidestShuffledSpan && least == 0 && lanes.offsets.back() == span - 1) {
    const SmallVector<int, 16> picks(lanes.offsets.begin(), lanes.offsets.end());
    return builder_.CreateShuffleVector(loadAt(0, span), picks);
  }
  Value* gathered = PoisonValue::get(withLanes(scalar, lanes.offsets.size()));
  for (const auto [lane, offset] : enumerate(lanes.offsets))
    gathered = builder_.CreateInsertElement(gathered, loadAt(offset, 1), lane);
  return gathered;
}

void Tiles::write(Element element, Value* memory, Value* index, Value* elements) {
  StoreInst* store = builder_.CreateAlignedStore(
      toStored(elements), builder_.CreateInBoundsGEP(storedType(element), memory, index), Align(1));
  store->setMetadata(kFillsTile, MDNode::get(builder_.getContext(), {}));
}

Values Tiles::fold(std::uint64_t end, std::uint64_t step, const Values& initial,
                   function_ref<Values(Value*, const Values&)> body) {
  if (end == step) return body(builder_.getInt64(0), initial);
  BasicBlock* before = builder_.GetInsertBlock();
  BasicBlock* head = context_.newBlock("elements");
  builder_.CreateBr(head);
  builder_.SetInsertPoint(head);
  const auto carry = [&](Value* first) {
    PHINode* phi = builder_.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  PHINode* index = carry(builder_.getInt64(0));
  Values carried;
  for (Value* first : initial) carried.push_back(carry(first));
  const Values next = body(index, carried);
  Value* following = builder_.CreateNUWAdd(index, builder_.getInt64(step));
  index->addIncoming(following, builder_.GetInsertBlock());
  for (const auto [phi, value] : zip(carried, next))
    cast<PHINode>(phi)->addIncoming(value, builder_.GetInsertBlock());
  BasicBlock* after = context_.newBlock("done");
  builder_.CreateCondBr(builder_.CreateICmpULT(following, builder_.getInt64(end)), head, after);
  builder_.SetInsertPoint(after);
  return next;
}

void Tiles::repeat(std::uint64_t end, std::uint64_t step, function_ref<void(Value*)> body) {
  fold(end, step, {}, [&](Value* index, const Values& nothing) {
    body(index);
    return nothing;
  });
}

}  // namespace nogpu::codegen::tiles
