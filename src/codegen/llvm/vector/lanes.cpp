#include "codegen/llvm/vector/lanes.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kDeepestRebuild = 8;
constexpr unsigned kLanesPerTrip = 8;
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
  const bool isCheap = instruction != nullptr &&
                       isa<BinaryOperator, CastInst, SelectInst, MinMaxIntrinsic>(instruction) &&
                       !instruction->isIntDivRem();
  if (shape(value).isCertain() || !mayBeGuarded(value->getType()) || depth == kDeepestRebuild ||
      !(isCheap || (shape(value).isGuarded && !isa<PHINode>(value))))
    return vector(value);
  return applyToVectors(*instruction, [&](Value* operand) { return rebuild(operand, depth + 1); });
}

Lanes::Forms emitForFirstLane(IRBuilderBase& builder, Instruction& instruction, ShapeOf shapeOf,
                              function_ref<Lanes::Forms(Value*)> formsOf) {
  const Shape known = shapeOf(&instruction);
  Instruction* copy = instruction.clone();
  copy->dropPoisonGeneratingAnnotations();
  SmallVector<Value*, 3> guards;
  for (Use& operand : copy->operands()) {
    const Lanes::Forms forms = formsOf(operand);
    if (shapeOf(operand).isGuarded) guards.push_back(forms.guard);
    operand.set(forms.first);
  }
  Lanes::Forms forms{builder.Insert(copy)};
  if (known.condition != Shape::Condition::None)
    guards.push_back(emitCondition(builder, instruction, shapeOf, to_vector(copy->operand_values())));
  forms.guard = guards.empty() ? builder.getTrue() : builder.CreateAnd(guards);
  if (instruction.getType()->isIntegerTy() && known.first.isConstant())
    forms.first = builder.getInt(known.first.getConstant());
  return forms;
}

void Lanes::widenInstruction(Instruction& instruction) {
  const Shape known = shape(&instruction);
  Forms forms;
  if (known.isPattern()) {
    forms = emitForFirstLane(
        builder_, instruction, [&](Value* value) { return shape(value); },
        [&](Value* operand) { return Forms{first(operand), guard(operand)}; });
  }
  if (!known.isCertain())
    forms.vector = applyToVectors(instruction, [&](Value* operand) { return vector(operand); });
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

ContextAccess::Values Lanes::forEachLane(ArrayRef<Value*> operands, LaneBody body, Which which) {
  const auto buffer = [&](unsigned index) {
    return context_.scratch(kFirstLoopScratch + index, width_ * sizeof(std::uint64_t));
  };
  const Align alignment(sizeof(std::uint64_t));
  for (const auto& [i, operand] : enumerate(operands)) {
    if (getSplatValue(operand) == nullptr) builder_.CreateAlignedStore(operand, buffer(i), alignment);
  }
  ContextAccess::Values results;
  const auto visit = [&](Value* lane) {
    SmallVector<Value*> own;
    for (const auto& [i, operand] : enumerate(operands)) {
      Type* type = operand->getType()->getScalarType();
      Value* common = getSplatValue(operand);
      own.push_back(common != nullptr ? common
                                      : builder_.CreateLoad(type, builder_.CreateGEP(type, buffer(i), lane)));
    }
    results = body(lane, own);
    for (const auto& [i, result] : enumerate(results))
      builder_.CreateStore(result, builder_.CreateGEP(result->getType(), buffer(operands.size() + i), lane));
  };

  Value* start = which == Which::All ? builder_.getInt32(0) : bits(mask_);
  BasicBlock* before = builder_.GetInsertBlock();
  BasicBlock* rest = context_.splitHere();
  BasicBlock* loop = context_.newBlock("lane");
  builder_.CreateBr(loop);
  builder_.SetInsertPoint(loop);
  PHINode* state = builder_.CreatePHI(builder_.getInt32Ty(), 2);  // the next lane, or the lanes that are left
  Value* next = nullptr;
  if (which == Which::All) {
    const unsigned step = std::min(width_, kLanesPerTrip);
    for (unsigned i = 0; i < step; ++i)
      visit(builder_.CreateNUWAdd(builder_.CreateZExt(state, builder_.getInt64Ty()), builder_.getInt64(i)));
    next = builder_.CreateAdd(state, builder_.getInt32(step));
  } else {
    visit(firstLane(state));
    next = builder_.CreateAnd(state, builder_.CreateSub(state, builder_.getInt32(1)));
  }
  state->addIncoming(start, before);
  state->addIncoming(next, builder_.GetInsertBlock());
  builder_.CreateCondBr(builder_.CreateICmpEQ(next, builder_.getInt32(which == Which::All ? width_ : 0)),
                        rest, loop);
  builder_.SetInsertPoint(rest, rest->begin());
  for (auto [i, result] : enumerate(results))
    result = builder_.CreateAlignedLoad(widen(result->getType()), buffer(operands.size() + i), alignment);
  return results;
}

}  // namespace nogpu::codegen
