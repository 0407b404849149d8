#include "codegen/llvm/scalar_memory.hpp"

#include <llvm/IR/PatternMatch.h>

#include "abi/address_layout.hpp"
#include "abi/mbarrier.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr auto kOrder = AtomicOrdering::SequentiallyConsistent;

std::optional<AtomicRMWInst::BinOp> processorAtomic(AtomicOp op) {
  switch (op) {
    case AtomicOp::Add:
      return AtomicRMWInst::Add;
    case AtomicOp::Min:
      return AtomicRMWInst::Min;
    case AtomicOp::Max:
      return AtomicRMWInst::Max;
    case AtomicOp::UMin:
      return AtomicRMWInst::UMin;
    case AtomicOp::UMax:
      return AtomicRMWInst::UMax;
    case AtomicOp::And:
      return AtomicRMWInst::And;
    case AtomicOp::Or:
      return AtomicRMWInst::Or;
    case AtomicOp::Xor:
      return AtomicRMWInst::Xor;
    case AtomicOp::Exchange:
      return AtomicRMWInst::Xchg;
    default:
      return std::nullopt;
  }
}

// Takes off the constants that are added last, as far as they are small multiples of `unit`.
std::pair<Value*, std::int64_t> splitDisplacement(Value* address, unsigned unit) {
  using namespace PatternMatch;
  constexpr std::int64_t kLargest = std::int64_t{1} << 28;
  std::int64_t distance = 0;
  Value* base = nullptr;
  const APInt* step = nullptr;
  while (match(address, m_c_Add(m_Value(base), m_APInt(step))) &&
         step->abs().ult(kLargest - std::abs(distance)) && step->countr_zero() >= Log2_32(unit)) {
    distance += step->getSExtValue();
    address = base;
  }
  return {address, distance};
}

Value* flushSubnormal(IRBuilderBase& builder, Value* value) {
  Value* bits = builder.CreateBitCast(value, builder.getInt32Ty());
  Value* isTiny = builder.CreateIsNull(builder.CreateAnd(bits, 0x7F800000));
  return builder.CreateBitCast(builder.CreateSelect(isTiny, builder.CreateAnd(bits, 0x80000000), bits),
                               value->getType());
}

Value* addFloats(IRBuilderBase& builder, Value* a, Value* b) {
  Value* sum = builder.CreateFAdd(a, b);
  if (!sum->getType()->isFloatTy()) return sum;
  return builder.CreateSelect(builder.CreateFCmpUNO(sum, sum),
                              builder.CreateBitCast(builder.getInt32(kGpuNan), sum->getType()), sum);
}

Value* completePhaseIfDue(IRBuilderBase& builder, Value* word) {
  using namespace abi::mbarrier;
  Value* expected = builder.CreateAnd(builder.CreateLShr(word, kExpectedShift), kMostCount);
  return builder.CreateSelect(builder.CreateIsNull(builder.CreateAnd(word, kOutstanding)),
                              builder.CreateOr(builder.CreateXor(word, kPhase), expected), word);
}

}  // namespace

MemoryOp::MemoryOp(ThreadCall call)
    : op(call.op()), access(call.access()), element(call.elementType()), site(call.site()) {}

std::uint32_t MemoryOp::tag(abi::AddressForm form, unsigned scaleLog2) const {
  return std::bit_cast<std::uint32_t>(abi::AccessTag{site, Log2_32(size()), scaleLog2,
                                                     static_cast<unsigned>(access.space),
                                                     static_cast<unsigned>(form), op == Op::Load ? 0U : 1U});
}

Value* ScalarMemory::like(Value* model, Value* scalar) {
  const auto* vector = dyn_cast<FixedVectorType>(model->getType());
  return vector != nullptr ? builder_.CreateVectorSplat(vector->getNumElements(), scalar) : scalar;
}

// Rotating moves the bits of a misaligned offset to the top, so one comparison checks range and alignment.
Value* ScalarMemory::inUnits(Value* offset, unsigned size) {
  Type* type = offset->getType();
  return builder_.CreateIntrinsic(Intrinsic::fshr, {type},
                                  {offset, offset, ConstantInt::get(type, Log2_32(size))});
}

Value* ScalarMemory::windowOffset(Value* address, unsigned size) {
  Value* base = like(address, context_.constant(NOGPU_FIELD(unifiedBase), builder_.getInt64Ty()));
  Value* limit = ConstantInt::get(address->getType(), abi::kUnifiedRangeBytes / size);
  Value* units = builder_.CreateBinaryIntrinsic(Intrinsic::umin,
                                                inUnits(builder_.CreateSub(address, base), size), limit);
  return builder_.CreateShl(units, Log2_32(size));
}

Value* ScalarMemory::isInUnifiedRange(Value* address) {
  Value* base = like(address, context_.constant(NOGPU_FIELD(unifiedBase), builder_.getInt64Ty()));
  return builder_.CreateICmpULT(builder_.CreateSub(address, base),
                                ConstantInt::get(address->getType(), abi::kUnifiedRangeBytes));
}

Value* ScalarMemory::isValidOffset(Space space, Value* address, unsigned size) {
  const std::size_t field = space == Space::Shared ? NOGPU_FIELD(sharedBytes) : NOGPU_FIELD(localBytes);
  Value* limit = builder_.CreateLShr(context_.constant(field, builder_.getInt32Ty()), Log2_32(size));
  return builder_.CreateICmpULT(inUnits(address, size), like(address, limit));
}

Value* ScalarMemory::window() { return context_.constant(NOGPU_FIELD(window), builder_.getPtrTy()); }

// Addresses that differ by a constant share one translation, because the guards are wider than any such
// distance.
Value* ScalarMemory::inWindow(Value* address, unsigned size) {
  const auto [base, distance] = splitDisplacement(address, size);
  return builder_.CreatePtrAdd(builder_.CreatePtrAdd(window(), windowOffset(base, size)),
                               builder_.getInt64(distance));
}

Value* ScalarMemory::inSpace(Space space, Value* address) {
  const auto [base, distance] = splitDisplacement(address, 1);
  Value* start = builder_.CreatePtrAdd(spaceStart(space, builder_.getTrue()),
                                       builder_.CreateSExt(base, builder_.getInt64Ty()));
  return builder_.CreatePtrAdd(start, builder_.getInt64(distance));
}

Value* ScalarMemory::spaceStart(Space space, Value* valid) {
  Value* start = context_.constant(space == Space::Shared ? NOGPU_FIELD(shared) : NOGPU_FIELD(local),
                                   builder_.getPtrTy());
  if (valid == builder_.getTrue()) return start;
  return builder_.CreateSelect(valid, start, context_.constant(NOGPU_FIELD(unmapped), builder_.getPtrTy()));
}

void ScalarMemory::record(Value* tag, Value* lanes, Value* base) {
  context_.store(NOGPU_FIELD(access.tag), tag);
  if (groupSize_ > 1)
    context_.store(NOGPU_FIELD(access.lanes), builder_.CreateZExt(lanes, builder_.getInt32Ty()));
  context_.store(NOGPU_FIELD(access.base), builder_.CreateZExt(base, builder_.getInt64Ty()));
}

Value* ScalarMemory::translate(const MemoryOp& op, Value* address) {
  if (op.access.space != Space::Global) {
    if (op.cannotFault) return inSpace(op.access.space, address);
    Value* valid = isValidOffset(op.access.space, address, op.size());
    return builder_.CreatePtrAdd(spaceStart(op.access.space, valid),
                                 builder_.CreateZExt(address, builder_.getInt64Ty()));
  }
  const auto onDevice = [&] { return ContextAccess::Values{inWindow(address, op.size())}; };
  const auto onHost = [&] {
    return ContextAccess::Values{context_.call(NOGPU_CALL(translateHost), builder_.getPtrTy(),
                                               {address, builder_.getInt32(op.size())})};
  };
  return context_
      .choose(registeredHostMemory_ ? isInUnifiedRange(address) : builder_.getTrue(), onDevice, onHost)
      .front();
}

ContextAccess::Values ScalarMemory::access(const MemoryOp& op, Value* tag, Value* lanes, Value* address,
                                           ArrayRef<Value*> operands) {
  if (!op.cannotFault) record(tag, lanes, address);
  return perform(op, translate(op, address), operands);
}

ContextAccess::Values ScalarMemory::perform(const MemoryOp& op, Value* pointer, ArrayRef<Value*> operands) {
  if (op.op == Op::Atomic) return {atomic(op, pointer, operands)};
  const bool strong = op.access.ordering == Ordering::Strong;
  const unsigned count = op.access.count;
  ContextAccess::Values loaded;
  if (!strong) {
    for (unsigned i = 0; i < count; ++i) {
      Value* place = builder_.CreateConstGEP1_32(op.element, pointer, i);
      if (op.op == Op::Load) {
        loaded.push_back(builder_.CreateLoad(op.element, place));
      } else {
        builder_.CreateStore(operands[i], place);
      }
    }
    return loaded;
  }
  // One instruction for all the elements: CUB publishes a status and a value together this way.
  Type* type = FixedVectorType::get(op.element, count);
  Type* whole = op.size() <= sizeof(std::uint64_t) ? builder_.getIntNTy(op.size() * 8) : type;
  context_.compilerBarrier();
  if (op.op == Op::Load) {
    Value* all =
        builder_.CreateBitCast(builder_.CreateAlignedLoad(whole, pointer, Align(op.size()), true), type);
    for (unsigned i = 0; i < count; ++i) loaded.push_back(builder_.CreateExtractElement(all, i));
  } else {
    Value* all = PoisonValue::get(type);
    for (unsigned i = 0; i < count; ++i) all = builder_.CreateInsertElement(all, operands[i], i);
    builder_.CreateAlignedStore(builder_.CreateBitCast(all, whole), pointer, Align(op.size()), true);
  }
  context_.compilerBarrier();
  return loaded;
}

Value* ScalarMemory::atomicResult(AtomicOp op, Value* old, ArrayRef<Value*> operands) {
  Value* value = operands[0];
  Type* type = old->getType();
  switch (op) {
    case AtomicOp::Add:
      return builder_.CreateAdd(old, value);
    case AtomicOp::Min:
      return builder_.CreateBinaryIntrinsic(Intrinsic::smin, old, value);
    case AtomicOp::Max:
      return builder_.CreateBinaryIntrinsic(Intrinsic::smax, old, value);
    case AtomicOp::UMin:
      return builder_.CreateBinaryIntrinsic(Intrinsic::umin, old, value);
    case AtomicOp::UMax:
      return builder_.CreateBinaryIntrinsic(Intrinsic::umax, old, value);
    case AtomicOp::And:
      return builder_.CreateAnd(old, value);
    case AtomicOp::Or:
      return builder_.CreateOr(old, value);
    case AtomicOp::Xor:
      return builder_.CreateXor(old, value);
    case AtomicOp::Exchange:
      return value;
    case AtomicOp::CompareExchange:
      return builder_.CreateSelect(builder_.CreateICmpEQ(old, operands[1]), value, old);
    case AtomicOp::FloatAdd:
      return addFloats(builder_, old, value);
    case AtomicOp::FloatAddFtz:
      return flushSubnormal(
          builder_, addFloats(builder_, flushSubnormal(builder_, old), flushSubnormal(builder_, value)));
    case AtomicOp::Mbarrier:
      return completePhaseIfDue(builder_, builder_.CreateAdd(old, value));
    case AtomicOp::Increment:
      return builder_.CreateSelect(builder_.CreateICmpUGE(old, value), ConstantInt::get(type, 0),
                                   builder_.CreateAdd(old, ConstantInt::get(type, 1)));
    case AtomicOp::Decrement:
      break;
  }
  Value* wraps = builder_.CreateOr(builder_.CreateIsNull(old), builder_.CreateICmpUGT(old, value));
  return builder_.CreateSelect(wraps, value, builder_.CreateSub(old, ConstantInt::get(type, 1)));
}

Value* ScalarMemory::atomic(const MemoryOp& op, Value* pointer, ArrayRef<Value*> operands) {
  const AtomicOp kind = op.access.atomicOp;
  const Align alignment(op.size());
  if (op.access.space != Space::Global) {  // only this worker can reach it
    Value* old = builder_.CreateLoad(op.element, pointer);
    builder_.CreateStore(atomicResult(kind, old, operands), pointer);
    return old;
  }
  if (const auto native = processorAtomic(kind))
    return builder_.CreateAtomicRMW(*native, pointer, operands[0], alignment, kOrder);
  if (kind == AtomicOp::CompareExchange) {
    return builder_.CreateExtractValue(
        builder_.CreateAtomicCmpXchg(pointer, operands[1], operands[0], alignment, kOrder, kOrder), 0);
  }
  return exchangeLoop(op.element, pointer, [&](Value* old) { return atomicResult(kind, old, operands); });
}

Value* ScalarMemory::exchangeLoop(Type* type, Value* pointer, function_ref<Value*(Value*)> update) {
  Type* bits = builder_.getIntNTy(type->getPrimitiveSizeInBits());
  const Align alignment(type->getPrimitiveSizeInBits() / 8);
  BasicBlock* rest = context_.splitHere();
  BasicBlock* retry = context_.newBlock("retry");
  builder_.CreateBr(retry);
  builder_.SetInsertPoint(retry);
  Value* seen = builder_.CreateAlignedLoad(bits, pointer, alignment, true);
  Value* old = builder_.CreateBitCast(seen, type);
  Value* wanted = builder_.CreateBitCast(update(old), bits);
  Value* outcome = builder_.CreateAtomicCmpXchg(pointer, seen, wanted, alignment, kOrder, kOrder);
  builder_.CreateCondBr(builder_.CreateExtractValue(outcome, 1), rest, retry);
  builder_.SetInsertPoint(rest, rest->begin());
  return old;
}

}  // namespace nogpu::codegen
