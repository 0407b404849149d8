#include "codegen/llvm/vector/lanes.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kDeepestRebuild = 8;
// Slot 0 is left to the loop's body.
constexpr unsigned kFirstLoopScratch = 1;

}  // namespace

Type* Lanes::widen(Type* type) const {
  if (!type->isStructTy()) return FixedVectorType::get(type, width_);
  SmallVector<Type*> members;
  for (Type* member : type->subtypes()) members.push_back(widen(member));
  return StructType::get(type->getContext(), members);
}

void Lanes::defineResult(Value* value, Value* result) {
  if (value->getType()->isVoidTy()) return;
  define(value, shape(value).isPattern() ? Forms{.first = result} : Forms{.vector = result});
}

Value* Lanes::first(Value* value) const {
  if (isa<UndefValue>(value)) return Constant::getNullValue(value->getType());
  return isa<Constant>(value) ? value : forms_.at(value).first;
}

Value* Lanes::guard(Value* value) const {
  return shape(value).isGuarded ? forms_.at(value).guard : builder_.getTrue();
}

Value* Lanes::vector(Value* value) {
  const Shape known = shape(value);
  if (!known.isCertain()) return forms_.at(value).vector;
  Value* firsts = splat(first(value));
  if (known.offsets.empty()) return firsts;
  return builder_.CreateAdd(firsts,
                            constants(value->getType(), [&](unsigned lane) { return known.offsets[lane]; }));
}

SmallVector<Value*> Lanes::vectors(ArrayRef<Value*> values) {
  return map_to_vector(values, [&](Value* value) { return vector(value); });
}

Value* Lanes::rebuild(Value* value, unsigned depth) {
  auto* instruction = dyn_cast<Instruction>(value);
  if (!shape(value).isGuarded || isa<PHINode>(value) || depth == kDeepestRebuild) return vector(value);
  return applyToVectors(*instruction, [&](Value* operand) { return rebuild(operand, depth + 1); });
}

void Lanes::widenInstruction(Instruction& instruction) {
  const Shape known = shape(&instruction);
  Forms forms;
  if (!known.isCertain())
    forms.vector = applyToVectors(instruction, [&](Value* operand) { return vector(operand); });
  if (known.isPattern()) {
    Instruction* copy = instruction.clone();
    copy->dropPoisonGeneratingAnnotations();
    for (Use& operand : copy->operands()) operand.set(first(operand));
    forms.first = builder_.Insert(copy);
    if (known.isGuarded) {
      forms.guard = emitCondition(
          builder_, instruction, [&](Value* value) { return shape(value); },
          to_vector(copy->operand_values()));
      for (Value* operand : instruction.operand_values())
        forms.guard = builder_.CreateAnd(forms.guard, guard(operand));
    }
    if (instruction.getType()->isIntegerTy() && known.first.isConstant())
      forms.first = builder_.getInt(known.first.getConstant());
  }
  define(&instruction, forms);
}

Value* Lanes::applyToVectors(Instruction& instruction, function_ref<Value*(Value*)> vectorOf) {
  const auto operand = [&](unsigned index) { return vectorOf(instruction.getOperand(index)); };
  Type* type = widen(instruction.getType());
  if (instruction.isIntDivRem()) return divide(instruction, operand(0), operand(1));
  if (const auto* binary = dyn_cast<BinaryOperator>(&instruction))
    return builder_.CreateBinOp(binary->getOpcode(), operand(0), operand(1));
  if (const auto* conversion = dyn_cast<CastInst>(&instruction))
    return builder_.CreateCast(conversion->getOpcode(), operand(0), type);
  if (const auto* comparison = dyn_cast<CmpInst>(&instruction))
    return builder_.CreateCmp(comparison->getPredicate(), operand(0), operand(1));
  if (const auto* part = dyn_cast<ExtractValueInst>(&instruction))
    return builder_.CreateExtractValue(operand(0), part->getIndices());
  if (const auto* part = dyn_cast<InsertValueInst>(&instruction))
    return builder_.CreateInsertValue(operand(0), operand(1), part->getIndices());
  if (isa<SelectInst>(instruction)) return blend(operand(0), operand(1), operand(2));
  if (isa<FreezeInst>(instruction)) return builder_.CreateFreeze(operand(0));
  if (instruction.getOpcode() == Instruction::FNeg) return builder_.CreateFNeg(operand(0));
  const auto* call = dyn_cast<IntrinsicInst>(&instruction);
  if (call == nullptr || !(isTriviallyVectorizable(call->getIntrinsicID()) || isa<WithOverflowInst>(call))) {
    throw Declined(
        std::string("it has no vector form for ") +
        (call != nullptr ? call->getCalledFunction()->getName().str() : instruction.getOpcodeName()));
  }
  SmallVector<Value*> arguments;
  for (unsigned i = 0; i < call->arg_size(); ++i) {
    arguments.push_back(isVectorIntrinsicWithScalarOpAtArg(call->getIntrinsicID(), i) ? call->getArgOperand(i)
                                                                                      : operand(i));
  }
  return builder_.CreateIntrinsic(type, call->getIntrinsicID(), arguments);
}

// The processor has no vector division of integers.
Value* Lanes::divide(Instruction& instruction, Value* dividend, Value* divisor) {
  const auto opcode = static_cast<Instruction::BinaryOps>(instruction.getOpcode());
  const auto* constant = dyn_cast<ConstantInt>(instruction.getOperand(1));
  const bool isWide = instruction.getType()->getIntegerBitWidth() > 32;
  if (constant != nullptr && (!isWide || constant->getValue().isPowerOf2()))
    return builder_.CreateBinOp(opcode, dividend, divisor);
  const bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
  const auto throughDoubles = [&] {
    Type* doubles = widen(builder_.getDoubleTy());
    const auto toDouble = isSigned ? Instruction::SIToFP : Instruction::UIToFP;
    Value* ratio = builder_.CreateFDiv(builder_.CreateCast(toDouble, dividend, doubles),
                                       builder_.CreateCast(toDouble, divisor, doubles));
    Value* quotient =
        builder_.CreateCast(isSigned ? Instruction::FPToSI : Instruction::FPToUI, ratio, dividend->getType());
    if (opcode == Instruction::SDiv || opcode == Instruction::UDiv) return quotient;
    return builder_.CreateSub(dividend, builder_.CreateMul(quotient, divisor));
  };
  if (!isWide) return throughDoubles();
  return forEachLane({dividend, divisor},
                     [&](Value*, ArrayRef<Value*> own) {
                       return ContextAccess::Values{builder_.CreateBinOp(
                           opcode, own[0], constant != nullptr ? instruction.getOperand(1) : own[1])};
                     })
      .front();
}

Value* Lanes::splat(Value* scalar) {
  if (!scalar->getType()->isStructTy()) return builder_.CreateVectorSplat(width_, scalar);
  SmallVector<Value*> members;
  for (unsigned i = 0; i < scalar->getType()->getStructNumElements(); ++i)
    members.push_back(splat(builder_.CreateExtractValue(scalar, i)));
  return packStruct(builder_, members);
}

Value* Lanes::blend(Value* mask, Value* chosen, Value* otherwise) {
  if (!chosen->getType()->isStructTy()) return builder_.CreateSelect(mask, chosen, otherwise);
  SmallVector<Value*> members;
  for (unsigned i = 0; i < chosen->getType()->getStructNumElements(); ++i) {
    members.push_back(
        blend(mask, builder_.CreateExtractValue(chosen, i), builder_.CreateExtractValue(otherwise, i)));
  }
  return packStruct(builder_, members);
}

Constant* Lanes::constants(Type* type, function_ref<std::int64_t(unsigned)> valueOf) const {
  SmallVector<Constant*, abi::kWarpSize> elements;
  for (unsigned lane = 0; lane < width_; ++lane)
    elements.push_back(ConstantInt::getSigned(type, valueOf(lane)));
  return ConstantVector::get(elements);
}

Value* Lanes::bits(Value* mask) {
  if (const auto* constant = dyn_cast<Constant>(mask); constant != nullptr && constant->isAllOnesValue()) {
    return builder_.getInt32(~0U >> (abi::kWarpSize - width_));
  }
  return builder_.CreateZExt(builder_.CreateBitCast(mask, builder_.getIntNTy(width_)), builder_.getInt32Ty());
}

Value* Lanes::maskOf(Value* bits) {
  return builder_.CreateBitCast(builder_.CreateTrunc(bits, builder_.getIntNTy(width_)),
                                widen(builder_.getInt1Ty()));
}

Value* Lanes::firstLane(Value* bits) {
  return builder_.CreateBinaryIntrinsic(Intrinsic::cttz, bits, builder_.getTrue());
}

Value* Lanes::lastLane(Value* bits) {
  return builder_.CreateXor(builder_.CreateBinaryIntrinsic(Intrinsic::ctlz, bits, builder_.getTrue()),
                            abi::kWarpSize - 1);
}

ContextAccess::Values Lanes::forEachLane(ArrayRef<Value*> operands, LaneBody body) {
  unsigned slot = kFirstLoopScratch;
  const auto nextBuffer = [&] { return context_.scratch(slot++, width_ * sizeof(std::uint64_t)); };
  const Align alignment(sizeof(std::uint64_t));
  SmallVector<Value*> buffers;
  for (Value* operand : operands) {
    buffers.push_back(getSplatValue(operand) == nullptr ? nextBuffer() : nullptr);
    if (buffers.back() != nullptr) builder_.CreateAlignedStore(operand, buffers.back(), alignment);
  }
  Value* all = bits(mask_);
  BasicBlock* before = builder_.GetInsertBlock();
  BasicBlock* rest = context_.splitHere();
  BasicBlock* loop = context_.newBlock("lane");
  builder_.CreateBr(loop);
  builder_.SetInsertPoint(loop);
  PHINode* left = builder_.CreatePHI(builder_.getInt32Ty(), 2);
  Value* lane = firstLane(left);
  SmallVector<Value*> own;
  for (const auto [operand, buffer] : zip(operands, buffers)) {
    Type* type = operand->getType()->getScalarType();
    own.push_back(buffer != nullptr ? builder_.CreateLoad(type, builder_.CreateGEP(type, buffer, lane))
                                    : getSplatValue(operand));
  }
  ContextAccess::Values results = body(lane, own);
  buffers.clear();
  for (Value* result : results)
    builder_.CreateStore(result,
                         builder_.CreateGEP(result->getType(), buffers.emplace_back(nextBuffer()), lane));
  Value* remaining = builder_.CreateAnd(left, builder_.CreateSub(left, builder_.getInt32(1)));
  left->addIncoming(all, before);
  left->addIncoming(remaining, builder_.GetInsertBlock());
  builder_.CreateCondBr(builder_.CreateIsNull(remaining), rest, loop);
  builder_.SetInsertPoint(rest, rest->begin());
  for (auto [result, buffer] : zip(results, buffers))
    result = builder_.CreateAlignedLoad(widen(result->getType()), buffer, alignment);
  return results;
}

}  // namespace nogpu::codegen
