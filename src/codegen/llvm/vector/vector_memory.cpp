#include "codegen/llvm/vector/vector_memory.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/PatternMatch.h>

#include "codegen/llvm/vector/pieces.hpp"
#include "codegen/llvm/vector/row_view.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

// A scaled 32-bit index must stay inside abi::kWindowGuardBytes.
constexpr unsigned kLargestScaleLog2 = 4;
constexpr unsigned kMostAddressTerms = 16;
// A gather that the processor lacks is long code, so outside loops only the first few are written out.
constexpr unsigned kMostColdAccessesInlined = 8;

}  // namespace

ContextAccess::Values VectorMemory::emit(ThreadCall call) {
  Request request{MemoryOp(call), call.operand(0), call.operandsFrom(1),
                  analyses_.loops().getLoopDepth(call.instruction()->getParent()) > 0,
                  !call.instruction()->use_empty()};
  MemoryOp& op = request.op;
  op.cannotFault = isProvenValid(op, request.address);
  const Shape shape = lanes_.shape(request.address);
  if (shape.isUniform() && (op.op != Op::Atomic || lanes_.width() == 1)) return atOneAddress(request);
  if (op.op == Op::Atomic && shape.isUniform() && request.isGlobal()) return {combinedAtomic(request)};
  const bool isStrong = op.access.ordering == Ordering::Strong;
  if (op.op == Op::Atomic || (isStrong && request.isGlobal())) return laneByLane(request);

  // No other worker reaches the block's own memory, so a strong access there need only stay in its place.
  if (isStrong) context_.compilerBarrier();
  const bool isAligned = all_of(shape.offsets, [&](std::int64_t offset) { return offset % op.size() == 0; });
  Values results = shape.isPattern() && isAligned ? atPattern(request) : atAnyAddresses(request);
  if (isStrong) context_.compilerBarrier();
  return results;
}

bool VectorMemory::isProvenValid(const MemoryOp& op, Value* address) const {
  if (op.access.space == Space::Global) return false;
  ScalarEvolution& evolution = analyses_.evolution();
  const SCEV* value = evolution.getSCEV(address);
  const std::uint64_t bytes = op.access.space == Space::Shared ? known_.sharedBytes : known_.localBytes;
  return evolution.getMinTrailingZeros(value) >= Log2_32(op.size()) &&
         evolution.getUnsignedRangeMax(value).getZExtValue() + op.size() <= bytes;
}

bool VectorMemory::canMask(const MemoryOp& op) const {
  return op.element->getPrimitiveSizeInBits() >= lanes_.unit().narrowestMaskedBits;
}

bool VectorMemory::canInline(const Request& request) {
  const bool isOneInstruction =
      lanes_.unit().hasGathers && request.op.element->getPrimitiveSizeInBits() >= 32;
  return isOneInstruction || request.isHot || coldAccessesInlined_++ < kMostColdAccessesInlined;
}

void VectorMemory::record(const Request& request, abi::AddressForm form, Value* base, unsigned scaleLog2) {
  scalar_.record(builder_.getInt32(request.op.tag(form, scaleLog2)), lanes_.bits(lanes_.mask()), base);
}

// Of several lanes that store to one address, the last wins.
ContextAccess::Values VectorMemory::atOneAddress(const Request& request) {
  Value* running = lanes_.bits(lanes_.mask());
  SmallVector<Value*> operands;
  for (Value* operand : request.operands) {
    operands.push_back(lanes_.shape(operand).isUniform()
                           ? lanes_.first(operand)
                           : builder_.CreateExtractElement(lanes_.vector(operand), lanes_.lastLane(running)));
  }
  return scalar_.access(request.op, builder_.getInt32(request.op.tag(abi::AddressForm::Uniform)), running,
                        lanes_.first(request.address), operands);
}

ContextAccess::Values VectorMemory::atPattern(const Request& request) {
  const MemoryOp& op = request.op;
  const Shape shape = lanes_.shape(request.address);
  Value* first = lanes_.first(request.address);
  Value* holds = lanes_.guard(request.address);
  const auto require = [&](Value* condition) {
    holds = holds == builder_.getTrue() ? condition : builder_.CreateAnd(holds, condition);
  };
  const auto otherwise = [&] { return throughRuntime(request, lanes_.rebuild(request.address)); };
  if (shape.offsets.empty()) {
    return context_.choose(
        holds,
        [&] {
          return map_to_vector<4>(atOneAddress(request), [&](Value* value) { return lanes_.splat(value); });
        },
        otherwise);
  }

  Pieces pieces(lanes_, lanes_.width(), op, shape);
  const bool isLoad = op.op == Op::Load;
  const bool readsFreely = isLoad && !request.isGlobal() &&
                           shape.greatestOffset() - shape.leastOffset() <= abi::kBlockMemorySlackBytes / 2;
  const bool usesPieces =
      pieces.isWorthwhile() &&
      (readsFreely || (pieces.hasOneLanePerElement() && (canMask(op) || !pieces.hasGaps())));
  if (!usesPieces && !canInline(request)) return otherwise();
  if (usesPieces && !readsFreely && !canMask(op)) require(lanes_.isFull(lanes_.mask()));
  if (request.isGlobal() && scalar_.hasRegisteredHostMemory()) require(scalar_.isInUnifiedRange(first));
  if (!request.isGlobal() && !op.cannotFault) {
    for (const std::int64_t end : {shape.leastOffset(), shape.greatestOffset()}) {
      require(scalar_.isValidOffset(op.access.space, builder_.CreateAdd(first, builder_.getInt32(end)),
                                    op.size()));
    }
  }

  const auto usually = [&]() -> Values {
    Value* offsets =
        lanes_.constants(builder_.getInt32Ty(), [&](unsigned lane) { return shape.offset(lane); });
    Value* start = nullptr;
    if (request.isGlobal()) {
      if (!pieces.isContiguous()) context_.store(NOGPU_FIELD(access.indexes), offsets);
      record(request, pieces.isContiguous() ? abi::AddressForm::Contiguous : abi::AddressForm::SignedIndex,
             first);
      start = scalar_.inWindow(first, op.size());
    } else {
      start = scalar_.inSpace(op.access.space, first);
    }
    if (!usesPieces) return atIndexes(request, start, offsets, 1);
    Value* mask = readsFreely || !canMask(op) ? nullptr : lanes_.mask();
    const SmallVector<Value*> operands = lanes_.vectors(request.operands);
    const auto under = [&](Value* lanes) {
      if (isLoad) return pieces.load(start, lanes);
      pieces.store(start, lanes, operands);
      return Values{};
    };
    if (request.isGlobal() && pieces.isContiguous()) prefetchNeighbour(request, start, lanes_.width());
    // A masked load does not set the processor's prefetcher going, which makes a stream of them several times
    // slower.
    if (mask == nullptr || pieces.hasGaps() || (!isLoad && lanes_.unit().hasFastMaskedStores))
      return under(mask);
    return context_.choose(lanes_.isFull(mask), [&] { return under(nullptr); }, [&] { return under(mask); });
  };
  return context_.choose(holds, usually, otherwise);
}

// In a loop, or in the rows of a tile, successive accesses are too far apart for the processor to foresee.
// But the next group, or the next block, nearly always wants the bytes that follow.
void VectorMemory::prefetchNeighbour(const Request& request, Value* start, unsigned lanes) {
  constexpr unsigned kLineBytes = 64;
  constexpr unsigned kNeighboursAhead = 3;
  const bool isTile = layout_.block && layout_.block->count() != layout_.block->x;
  if (!request.isHot && !isTile) return;
  const unsigned bytes = request.op.size() * lanes;
  const unsigned ahead =
      std::max(isTile ? request.op.size() * layout_.block->x : bytes, kLineBytes) * kNeighboursAhead;
  for (unsigned offset = 0; offset < bytes; offset += kLineBytes) {
    Value* line = builder_.CreateConstGEP1_32(builder_.getInt8Ty(), start, ahead + offset);
    builder_.CreateIntrinsic(Intrinsic::prefetch, line->getType(),
                             {line, builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)});
  }
}

// For a group of several rows, each of which is contiguous or at one address.
std::optional<ContextAccess::Values> VectorMemory::atRows(const Request& request) {
  const MemoryOp& op = request.op;
  const unsigned length = layout_.wholeRowLength();
  if (length == 0 || !request.isGlobal() || scalar_.hasRegisteredHostMemory()) return std::nullopt;
  const bool isLoad = op.op == Op::Load;
  SmallVector<RowView, 4> rows;
  for (unsigned lane = 0; lane < lanes_.width(); lane += length) {
    const Shape shape = rows.emplace_back(lanes_, lane, length).shape(request.address);
    if (shape.isVarying || shape.offsets != rows.front().shape(request.address).offsets) return std::nullopt;
  }
  const Shape shape = rows.front().shape(request.address);
  Pieces pieces(lanes_, length, op, shape);
  const bool isBroadcast = isLoad && shape.offsets.empty();
  if (!isBroadcast && !pieces.isContiguous()) return std::nullopt;

  const auto under = [&](Value* mask) {
    const SmallVector<Value*> operands = lanes_.vectors(request.operands);
    SmallVector<SmallVector<Value*>, 4> parts(isLoad ? op.access.count : 0);
    for (auto [index, row] : enumerate(rows)) {
      Value* first = row.forms(request.address).first;
      const unsigned lane = index * length;
      Value* running = builder_.CreateAnd(mask != nullptr ? lanes_.bits(mask) : builder_.getInt32(~0U),
                                          maskTrailingOnes<std::uint32_t>(length) << lane);
      scalar_.record(
          builder_.getInt32(op.tag(isBroadcast ? abi::AddressForm::Uniform : abi::AddressForm::Contiguous)),
          running, builder_.CreateSub(first, builder_.getInt64(isBroadcast ? 0 : lane * op.size())));
      Value* start = scalar_.inWindow(first, op.size());
      Value* rowMask = mask != nullptr ? row.part(mask) : nullptr;
      if (!isBroadcast) prefetchNeighbour(request, start, length);
      if (!isLoad) {
        pieces.store(start, rowMask,
                     map_to_vector(operands, [&, &row = row](Value* operand) { return row.part(operand); }));
        continue;
      }
      const Values loaded = isBroadcast ? scalar_.perform(op, start, {}) : pieces.load(start, rowMask);
      for (auto [part, value] : zip(parts, loaded))
        part.push_back(isBroadcast ? builder_.CreateVectorSplat(length, value) : value);
    }
    return map_to_vector<4>(parts, [&](ArrayRef<Value*> part) { return concatenateVectors(builder_, part); });
  };
  Value* holds =
      builder_.CreateAnd(map_to_vector(rows, [&](RowView& row) { return row.forms(request.address).guard; }));
  Value* isFull = lanes_.isFull(lanes_.mask());
  const auto otherwise = [&] { return throughRuntime(request, lanes_.rebuild(request.address)); };
  return context_.choose(
      builder_.CreateAnd(holds, isFull), [&] { return under(nullptr); },
      [&] {
        return isBroadcast || !canMask(op)
                   ? otherwise()
                   : context_.choose(holds, [&] { return under(lanes_.mask()); }, otherwise);
      });
}

Value* VectorMemory::allValid(const Request& request, Value* addresses) {
  if (request.op.cannotFault) return builder_.getTrue();
  Value* invalid =
      builder_.CreateNot(scalar_.isValidOffset(request.op.access.space, addresses, request.op.size()));
  return builder_.CreateNot(lanes_.any(builder_.CreateLogicalAnd(lanes_.mask(), invalid)));
}

ContextAccess::Values VectorMemory::atAnyAddresses(const Request& request) {
  const MemoryOp& op = request.op;
  const auto otherwise = [&] { return throughRuntime(request, lanes_.vector(request.address)); };
  if (auto results = atRows(request)) return *results;
  if (!canInline(request)) return otherwise();
  if (!request.isGlobal()) {
    Value* addresses = lanes_.vector(request.address);
    return context_.choose(
        allValid(request, addresses),
        [&] {
          return atIndexes(request, scalar_.spaceStart(op.access.space, builder_.getTrue()), addresses, 1);
        },
        otherwise);
  }
  if (const auto indexed = findIndexed(request)) {
    const auto usually = [&] {
      context_.store(NOGPU_FIELD(access.indexes), indexed->index);
      record(request, indexed->isSigned ? abi::AddressForm::SignedIndex : abi::AddressForm::UnsignedIndex,
             indexed->base, indexed->scaleLog2);
      Value* start = scalar_.inWindow(indexed->base, op.size());
      if (indexed->isSigned) return atIndexes(request, start, indexed->index, 1U << indexed->scaleLog2);
      // The processor's indexes are signed, so count from the middle.
      constexpr std::uint64_t kMiddle = std::uint64_t{1} << 31;
      start = builder_.CreatePtrAdd(start, builder_.getInt64(kMiddle << indexed->scaleLog2));
      return atIndexes(request, start, builder_.CreateXor(indexed->index, kMiddle), 1U << indexed->scaleLog2);
    };
    return context_.choose(
        scalar_.hasRegisteredHostMemory() ? scalar_.isInUnifiedRange(indexed->base) : builder_.getTrue(),
        usually, otherwise);
  }
  if (scalar_.hasRegisteredHostMemory()) return otherwise();
  Value* addresses = lanes_.vector(request.address);
  context_.store(NOGPU_FIELD(access.addresses), addresses);
  record(request, abi::AddressForm::PerLane, builder_.getInt64(0));
  return atIndexes(request, scalar_.window(), scalar_.windowOffset(addresses, op.size()), 1);
}

// Looks for a sum in which only one term varies, and that one is a scaled 32-bit value.
std::optional<VectorMemory::Indexed> VectorMemory::findIndexed(const Request& request) {
  using namespace PatternMatch;
  struct Term {
    Value* value;
    unsigned scaleLog2;
  };
  SmallVector<Term> work{{request.address, 0}};
  SmallVector<Term> uniform;
  std::optional<Term> varying;
  while (!work.empty()) {
    const auto [value, scaleLog2] = work.pop_back_val();
    Value* a = nullptr;
    Value* b = nullptr;
    const APInt* constant = nullptr;
    if (lanes_.shape(value).isUniform()) {
      uniform.push_back({value, scaleLog2});
    } else if (match(value, m_Add(m_Value(a), m_Value(b))) &&
               uniform.size() + work.size() < kMostAddressTerms) {
      work.append({{a, scaleLog2}, {b, scaleLog2}});
    } else if (match(value, m_Mul(m_Value(a), m_Power2(constant))) &&
               scaleLog2 + constant->logBase2() <= kLargestScaleLog2) {
      work.push_back({a, scaleLog2 + constant->logBase2()});
    } else if (match(value, m_Shl(m_Value(a), m_APInt(constant))) &&
               constant->ule(kLargestScaleLog2 - scaleLog2)) {
      work.push_back({a, scaleLog2 + static_cast<unsigned>(constant->getZExtValue())});
    } else if (std::exchange(varying, Term{value, scaleLog2})) {
      return std::nullopt;
    }
  }
  const DataLayout& layout = builder_.GetInsertBlock()->getDataLayout();
  const KnownBits bits = computeKnownBits(varying->value, layout);
  const bool isSigned = ComputeNumSignBits(varying->value, layout) > 32;
  if ((!isSigned && bits.countMaxActiveBits() > 32) ||
      varying->scaleLog2 + bits.countMinTrailingZeros() < Log2_32(request.op.size())) {
    return std::nullopt;
  }
  Value* base = builder_.getInt64(0);
  for (const Term& term : uniform)
    base = builder_.CreateAdd(base, builder_.CreateShl(lanes_.first(term.value), term.scaleLog2));
  return Indexed{base,
                 builder_.CreateTrunc(lanes_.vector(varying->value), lanes_.widen(builder_.getInt32Ty())),
                 isSigned, varying->scaleLog2};
}

ContextAccess::Values VectorMemory::atIndexes(const Request& request, Value* start, Value* indexes,
                                              unsigned scale) {
  const MemoryOp& op = request.op;
  const Align alignment(op.size() / op.access.count);
  SmallVector<Value*> operands = lanes_.vectors(request.operands);
  Value* mask = lanes_.mask();
  if (!lanes_.unit().hasGathers || op.element->getPrimitiveSizeInBits() < 32) {
    // Lanes that are off repeat the last running one, which spares a branch for each lane.
    Value* last = lanes_.lastLane(lanes_.bits(mask));
    const auto fill = [&](Value* values) {
      return builder_.CreateSelect(mask, values, lanes_.splat(builder_.CreateExtractElement(values, last)));
    };
    indexes = fill(indexes);
    for (Value*& operand : operands) operand = fill(operand);
    mask = Constant::getAllOnesValue(mask->getType());
  }
  Values loaded;
  for (unsigned i = 0; i < op.access.count; ++i) {
    Value* pointers = builder_.CreateGEP(ArrayType::get(builder_.getInt8Ty(), scale),
                                         builder_.CreateConstGEP1_32(op.element, start, i), indexes);
    Type* type = lanes_.widen(op.element);
    if (op.op == Op::Load) {
      loaded.push_back(
          builder_.CreateMaskedGather(type, pointers, alignment, mask, Constant::getNullValue(type)));
    } else {
      builder_.CreateMaskedScatter(operands[i], pointers, alignment, mask);
    }
  }
  return loaded;
}

ContextAccess::Values VectorMemory::throughRuntime(const Request& request, Value* addresses) {
  const MemoryOp& op = request.op;
  context_.store(request.isGlobal() ? NOGPU_FIELD(access.addresses) : NOGPU_FIELD(access.indexes), addresses);
  record(request, request.isGlobal() ? abi::AddressForm::PerLane : abi::AddressForm::UnsignedIndex,
         builder_.getInt64(0));
  Type* type = lanes_.widen(op.element);
  const Align alignment(op.size() / op.access.count);
  Value* data = context_.scratch(0, op.size() * lanes_.width());
  if (op.op == Op::Store) {
    for (const auto& [i, operand] : enumerate(request.operands)) {
      builder_.CreateAlignedStore(lanes_.vector(operand), builder_.CreateConstGEP1_64(type, data, i),
                                  alignment);
    }
  }
  context_.call(NOGPU_CALL(accessLanes), builder_.getVoidTy(),
                {data, builder_.getInt32(alignment.value()), builder_.getInt32(lanes_.width())});
  Values loaded;
  for (unsigned i = 0; op.op == Op::Load && i < op.access.count; ++i) {
    loaded.push_back(builder_.CreateAlignedLoad(type, builder_.CreateConstGEP1_64(type, data, i), alignment));
  }
  return loaded;
}

}  // namespace nogpu::codegen
