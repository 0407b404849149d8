#include "codegen/llvm/vector/shape.hpp"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/SimplifyQuery.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace nogpu::codegen {
using namespace llvm;

namespace {

using Condition = Shape::Condition;

// Larger offsets are of no use to an access, and leaving them out keeps the arithmetic here from overflowing.
constexpr std::int64_t kLargestOffset = std::int64_t{1} << 30;
constexpr unsigned kMostLowBits = 40;
// With a divisor this many times a pattern's span, most groups have one quotient.
constexpr std::int64_t kSpansPerDivisor = 4;

unsigned knownLowBits(const KnownBits& bits) { return (bits.Zero | bits.One).countr_one(); }

KnownBits knownResult(const Instruction& instruction, ArrayRef<Shape> operands) {
  const unsigned bits = instruction.getType()->getIntegerBitWidth();
  if (operands.empty() || !instruction.getOperand(0)->getType()->isIntegerTy()) return {bits};
  const KnownBits& a = operands.front().first;
  const KnownBits& b = operands.back().first;
  KnownBits result(bits);
  switch (instruction.getOpcode()) {
    case Instruction::Add:
    case Instruction::Sub:
      return KnownBits::computeForAddSub(instruction.getOpcode() == Instruction::Add, false, false, a, b);
    case Instruction::Mul:
      return KnownBits::mul(a, b);
    case Instruction::And:
      return a & b;
    case Instruction::Or:
      return a | b;
    case Instruction::Xor:
      return a ^ b;
    case Instruction::ZExt:
      return a.zext(bits);
    case Instruction::SExt:
      return a.sext(bits);
    case Instruction::Trunc:
      return a.trunc(bits);
    case Instruction::Select:
      return operands[1].first.intersectWith(b);
    case Instruction::Shl:
      result = KnownBits::shl(a, b);
      break;
    case Instruction::LShr:
      result = KnownBits::lshr(a, b);
      break;
    case Instruction::AShr:
      result = KnownBits::ashr(a, b);
      break;
    case Instruction::UDiv:
      result = KnownBits::udiv(a, b);
      break;
    case Instruction::URem:
      result = KnownBits::urem(a, b);
      break;
    default:
      break;
  }
  return result.hasConflict() ? KnownBits(bits) : result;
}

bool cannotWrap(const Shape& shape, bool isSigned) {
  const unsigned bits = shape.first.getBitWidth();
  const auto widen = [&](const APInt& value) { return isSigned ? value.sext(128) : value.zext(128); };
  const auto fits = [&](const APInt& end, std::int64_t offset) {
    const APInt sum = widen(end) + APInt(128, offset, true);
    return isSigned ? sum.isSignedIntN(bits) : sum.isIntN(bits);
  };
  return fits(isSigned ? shape.first.getSignedMinValue() : shape.first.getMinValue(), shape.leastOffset()) &&
         fits(isSigned ? shape.first.getSignedMaxValue() : shape.first.getMaxValue(), shape.greatestOffset());
}

// Sees a pattern as a multiple of 2^count that all lanes share, plus a known number for each lane.
class LowBits {
 public:
  LowBits(const Shape& shape, unsigned count)
      : shape_(shape),
        count_(count),
        first_(static_cast<std::int64_t>(shape.first.One.getLoBits(count).getZExtValue())) {}
  std::int64_t operator[](unsigned lane) const { return first_ + shape_.offset(lane); }
  bool neverCarry() const {
    return first_ + shape_.leastOffset() >= 0 && (first_ + shape_.greatestOffset()) >> count_ == 0;
  }

 private:
  const Shape& shape_;
  unsigned count_;
  std::int64_t first_;
};

// For an instruction with an integer result, whose operands are patterns and not all uniform.
class PatternRules {
 public:
  PatternRules(Instruction& instruction, unsigned width, ArrayRef<Shape> operands)
      : instruction_(instruction),
        width_(width),
        operands_(operands),
        a_(operands.front()),
        b_(operands.back()) {}

  Shape apply() {
    if (all_of(operands_, [](const Shape& shape) { return shape.first.isConstant(); })) return foldEachLane();
    if (isa<MinMaxIntrinsic>(instruction_)) return clamped();
    switch (instruction_.getOpcode()) {
      case Instruction::Add:
        return sum();
      case Instruction::Sub:
        return from([&](unsigned lane) { return a_.offset(lane) - b_.offset(lane); });
      case Instruction::Mul:
        return constantOf(a_) ? scaled(b_, constantOf(a_)) : scaled(a_, constantOf(b_));
      case Instruction::Shl:
        return scaled(a_, shiftCount() ? std::optional(std::int64_t{1} << *shiftCount()) : std::nullopt);
      case Instruction::Trunc:
        return sameOffsets();
      case Instruction::ZExt:
        return unlessItWraps(sameOffsets(), false);
      case Instruction::SExt:
        return unlessItWraps(sameOffsets(), true);
      case Instruction::LShr:
        return shiftedRight(shiftCount(), false);
      case Instruction::AShr:
        return shiftedRight(shiftCount(), true);
      case Instruction::UDiv:
      case Instruction::URem:
      case Instruction::SDiv:
      case Instruction::SRem:
        return divided();
      case Instruction::And:
      case Instruction::Or:
      case Instruction::Xor:
        return bitwise();
      case Instruction::ICmp:
        return compared();
      case Instruction::Select:
        return selected();
      default:
        return Shape::varying();
    }
  }

 private:
  unsigned operandBits() const { return a_.first.getBitWidth(); }

  static std::optional<std::int64_t> constantOf(const Shape& shape) {
    if (!shape.isUniform() || !shape.first.isConstant()) return std::nullopt;
    return shape.first.getConstant().getSExtValue();
  }

  std::optional<unsigned> shiftCount() const {
    const auto count = constantOf(b_);
    return count && *count >= 0 && *count < std::min(operandBits(), kMostLowBits)
               ? std::optional<unsigned>(*count)
               : std::nullopt;
  }

  // `valueOf` may leave out any part that all lanes share.
  Shape from(function_ref<std::int64_t(unsigned)> valueOf) const {
    const unsigned bits = instruction_.getType()->getIntegerBitWidth();
    Shape result{.first = knownResult(instruction_, operands_)};
    const auto first = static_cast<std::uint64_t>(valueOf(0));
    for (unsigned lane = 0; lane < width_; ++lane) {
      const std::int64_t offset = SignExtend64(valueOf(lane) - first, bits);
      if (offset > kLargestOffset || offset < -kLargestOffset || (bits == 1 && offset != 0))
        return Shape::varying();
      result.offsets.push_back(offset);
    }
    if (all_equal(result.offsets)) result.offsets.clear();
    return result;
  }

  static Shape provided(Shape shape, Condition condition) {
    if (shape.isVarying) return shape;
    shape.isGuarded = true;
    shape.condition = condition;
    return shape;
  }

  Shape sum() const {
    return from([&](unsigned lane) { return a_.offset(lane) + b_.offset(lane); });
  }
  Shape sameOffsets() const {
    return from([&](unsigned lane) { return a_.offset(lane); });
  }
  Shape noOffsets() const {
    return from([](unsigned) { return 0; });
  }

  Shape scaled(const Shape& shape, std::optional<std::int64_t> factor) const {
    if (!factor || *factor > kLargestOffset || *factor < -kLargestOffset) return Shape::varying();
    return from([&](unsigned lane) { return shape.offset(lane) * *factor; });
  }

  Shape unlessItWraps(Shape shape, bool isSigned) const {
    if (cannotWrap(a_, isSigned)) return shape;
    if (operandBits() < 32) return Shape::varying();  // narrow values often do
    return provided(std::move(shape), isSigned ? Condition::NoSignedWrap : Condition::NoUnsignedWrap);
  }

  Shape foldEachLane() const {
    SmallVector<const ConstantInt*, abi::kWarpSize> results;
    for (unsigned lane = 0; lane < width_; ++lane) {
      SmallVector<Constant*> values;
      for (const Shape& shape : operands_) {
        values.push_back(
            ConstantInt::get(instruction_.getContext(), shape.first.getConstant() + shape.offset(lane)));
      }
      if (auto* call = dyn_cast<CallInst>(&instruction_)) values.push_back(call->getCalledFunction());
      results.push_back(dyn_cast_or_null<ConstantInt>(
          ConstantFoldInstOperands(&instruction_, values, instruction_.getDataLayout())));
      if (results.back() == nullptr) return Shape::varying();
    }
    Shape result = from([&](unsigned lane) { return results[lane]->getSExtValue(); });
    if (result.isPattern()) result.first = KnownBits::makeConstant(results[0]->getValue());
    return result;
  }

  Shape shiftedRight(std::optional<unsigned> count, bool isSigned) const {
    if (!count || *count > knownLowBits(a_.first)) return Shape::varying();
    const LowBits low(a_, *count);
    return unlessItWraps(from([&](unsigned lane) { return low[lane] >> *count; }), isSigned);
  }

  Shape divided() const {
    const unsigned opcode = instruction_.getOpcode();
    const bool isQuotient = opcode == Instruction::UDiv || opcode == Instruction::SDiv;
    const bool isUnsigned = opcode == Instruction::UDiv || opcode == Instruction::URem ||
                            (a_.first.isNonNegative() && a_.leastOffset() == 0 && cannotWrap(a_, true));
    const auto divisor = constantOf(b_);
    if (isUnsigned && divisor && *divisor > 0 && isPowerOf2_64(*divisor)) {
      const unsigned count = Log2_64(*divisor);
      if (count <= std::min(knownLowBits(a_.first), kMostLowBits)) {
        if (isQuotient) return shiftedRight(count, false);
        const LowBits low(a_, count);
        return from([&](unsigned lane) { return low[lane] & (*divisor - 1); });
      }
    }
    if (!b_.isUniform() || a_.leastOffset() < 0 ||
        (divisor && *divisor < kSpansPerDivisor * a_.greatestOffset()))
      return Shape::varying();
    return provided(isQuotient ? noOffsets() : sameOffsets(), Condition::SameQuotient);
  }

  Shape bitwise() const {
    const unsigned opcode = instruction_.getOpcode();
    const auto combine = [&](std::int64_t x, std::int64_t y) {
      if (opcode == Instruction::And) return x & y;
      return opcode == Instruction::Or ? x | y : x ^ y;
    };
    const unsigned count = std::min({knownLowBits(a_.first), knownLowBits(b_.first), kMostLowBits});
    const LowBits a(a_, count);
    const LowBits b(b_, count);
    if (a.neverCarry() && b.neverCarry())
      return from([&](unsigned lane) { return combine(a[lane], b[lane]); });
    // A constant whose high bits are all alike treats a carry as it treats the rest.
    const auto constant = constantOf(b_);
    if (constant && (*constant >> count == 0 || *constant >> count == -1)) {
      return from([&](unsigned lane) { return combine(a[lane], *constant); });
    }
    const SimplifyQuery query(instruction_.getDataLayout());
    const bool adds = opcode != Instruction::And &&
                      haveNoCommonBitsSet(instruction_.getOperand(0), instruction_.getOperand(1), query);
    return adds ? sum() : Shape::varying();
  }

  Shape compared() const {
    const auto& comparison = cast<ICmpInst>(instruction_);
    if (comparison.isEquality() && a_.offsets == b_.offsets) return noOffsets();
    const unsigned count =
        std::min({knownLowBits(a_.first), knownLowBits(b_.first), kMostLowBits, operandBits() - 1});
    const LowBits a(a_, count);
    const LowBits b(b_, count);
    if (!a.neverCarry() || !b.neverCarry()) return Shape::varying();
    return from([&](unsigned lane) {
      return ICmpInst::compare(APInt(64, a[lane]), APInt(64, b[lane]), comparison.getPredicate()) ? 1 : 0;
    });
  }

  Shape selected() const {
    if (!a_.isUniform()) return Shape::varying();
    const Shape either = join(operands_[1], b_);
    return operands_[1].offsets == b_.offsets ? either : provided(either, Condition::PatternChosen);
  }

  // As when an index is kept inside an image: only the groups at the edge break the pattern.
  Shape clamped() const {
    if (!a_.offsets.empty() && !b_.offsets.empty()) return Shape::varying();
    return provided(sum(), Condition::NotClamped);
  }

  Instruction& instruction_;
  unsigned width_;
  ArrayRef<Shape> operands_;
  const Shape& a_;
  const Shape& b_;
};

Shape shapeOfCall(ThreadCall call, unsigned width, ShapeOf shapeOf) {
  Instruction& instruction = *call.instruction();
  Shape result = Shape::uniform(instruction.getType());
  const auto uniformIf = [&](bool condition) { return condition ? result : Shape::varying(); };
  switch (call.op()) {
    case Op::Lane:
      result.first.setAllZero();
      for (unsigned lane = 0; lane < width; ++lane) result.offsets.push_back(lane);
      return result;
    case Op::Group:
    case Op::Special:
      result.first = computeKnownBits(&instruction, instruction.getDataLayout());
      return result;
    case Op::Load:
      return uniformIf(shapeOf(call.operand(0)).isUniform());
    case Op::Atomic:
    case Op::Routine:
      return uniformIf(width == 1);
    case Op::WarpRoutine:
    case Op::Texture:
      return Shape::varying();
    case Op::Warp:
      return uniformIf(call.warp().op != abi::WarpOp::Match && shapeOf(call.operand(0)).isUniform() &&
                       shapeOf(call.operand(2)).isUniform());
    default:
      return result;
  }
}

}  // namespace

Shape Shape::uniform(Type* type) {
  return {.first = KnownBits(type->isIntegerTy() ? type->getIntegerBitWidth() : 1)};
}

bool mayBeGuarded(const Type* type) { return type->isIntegerTy(32) || type->isIntegerTy(64); }

Shape shapeOfConstant(Constant* constant) {
  const auto* integer = dyn_cast<ConstantInt>(constant);
  return integer != nullptr ? Shape{.first = KnownBits::makeConstant(integer->getValue())}
                            : Shape::uniform(constant->getType());
}

Shape deriveShape(Instruction& instruction, unsigned width, ShapeOf shapeOf) {
  if (const auto call = ThreadCall::match(&instruction)) return shapeOfCall(*call, width, shapeOf);
  SmallVector<Shape, 3> operands;
  bool allIntegers = instruction.getType()->isIntegerTy();
  auto* call = dyn_cast<CallInst>(&instruction);
  for (Value* operand : call != nullptr ? call->args() : instruction.operands()) {
    operands.push_back(shapeOf(operand));
    if (operands.back().isVarying) return Shape::varying();
    allIntegers = allIntegers && operand->getType()->isIntegerTy();
  }
  const bool guarded = any_of(operands, [](const Shape& shape) { return shape.isGuarded; });
  Shape result = Shape::uniform(instruction.getType());
  if (all_of(operands, [](const Shape& shape) { return shape.offsets.empty(); })) {
    if (guarded && instruction.isIntDivRem() && !operands[1].isUniform()) return Shape::varying();
    if (allIntegers) result.first = knownResult(instruction, operands);
  } else {
    result = allIntegers ? PatternRules(instruction, width, operands).apply() : Shape::varying();
  }
  result.isGuarded = result.isGuarded || guarded;
  return result.isVarying || (result.isGuarded && !mayBeGuarded(instruction.getType())) ? Shape::varying()
                                                                                        : result;
}

Shape join(const Shape& a, const Shape& b) {
  if (a.isVarying || b.isVarying) return Shape::varying();
  Shape result{.isGuarded = a.isGuarded || b.isGuarded,
               .offsets = a.offsets.empty() ? b.offsets : a.offsets,
               .first = a.first.intersectWith(b.first)};
  if (a.offsets == b.offsets) return result;
  // A constant beside a pattern is usually a placeholder, on a path that does not use the value.
  const Shape& other = a.offsets.empty() ? a : b;
  if (!other.offsets.empty() || !other.first.isConstant()) return Shape::varying();
  result.isGuarded = true;
  return result;
}

Value* emitCondition(IRBuilderBase& builder, Instruction& instruction, ShapeOf shapeOf,
                     ArrayRef<Value*> firsts) {
  const Shape shape = shapeOf(&instruction);
  const unsigned patternIndex =
      shape.condition == Condition::NotClamped && shapeOf(instruction.getOperand(0)).offsets.empty() ? 1 : 0;
  const Shape pattern = shapeOf(instruction.getOperand(patternIndex));
  Value* first = firsts[patternIndex];
  const auto plus = [&](std::int64_t offset) {
    return builder.CreateAdd(first, ConstantInt::getSigned(first->getType(), offset));
  };
  const auto staysInOrder = [&](bool isSigned) {
    return builder.CreateICmp(isSigned ? ICmpInst::ICMP_SLE : ICmpInst::ICMP_ULE, plus(pattern.leastOffset()),
                              plus(pattern.greatestOffset()));
  };
  switch (shape.condition) {
    case Condition::None:
      return builder.getTrue();
    case Condition::NoUnsignedWrap:
      return staysInOrder(false);
    case Condition::NoSignedWrap:
      return staysInOrder(true);
    case Condition::PatternChosen:
      return shapeOf(instruction.getOperand(1)).offsets.empty() ? builder.CreateNot(first) : first;
    case Condition::NotClamped: {
      const auto& clamp = cast<MinMaxIntrinsic>(instruction);
      const auto predicate = ICmpInst::getNonStrictPredicate(clamp.getPredicate());
      Value* nearest = plus(ICmpInst::isLE(predicate) ? pattern.greatestOffset() : pattern.leastOffset());
      return builder.CreateAnd(staysInOrder(clamp.isSigned()),
                               builder.CreateICmp(predicate, nearest, firsts[1 - patternIndex]));
    }
    case Condition::SameQuotient:
      break;
  }
  Value* divisor = firsts[1];
  Value* last = plus(pattern.greatestOffset());
  Value* allPositive = builder.CreateIsNotNeg(builder.CreateOr({first, last, divisor}));
  Value* room = builder.CreateSub(divisor, builder.CreateURem(first, divisor));
  return builder.CreateAnd(
      allPositive, builder.CreateICmpUGT(room, ConstantInt::get(first->getType(), pattern.greatestOffset())));
}

}  // namespace nogpu::codegen
