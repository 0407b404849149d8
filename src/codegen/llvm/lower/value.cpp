#include "codegen/llvm/lower/value.hpp"

#include <algorithm>

namespace nogpu::codegen::lower {
namespace {

using Opcode = llvm::Instruction::BinaryOps;
using Predicate = llvm::CmpInst::Predicate;

Val binary(Opcode opcode, Val a, const Arg& b) {
  return a.with(a.builder().CreateBinOp(opcode, a.ir(), b.like(a).ir()));
}

Val compare(Val a, const Arg& b, Predicate ifFloat, Predicate ifSigned, Predicate ifUnsigned) {
  const Predicate ifInteger = a.isSigned() ? ifSigned : ifUnsigned;
  return {a.builder(), a.builder().CreateCmp(a.isFloat() ? ifFloat : ifInteger, a.ir(), b.like(a).ir())};
}

Val shiftCount(Val a, const Arg& count) {
  return count.like(a).asUnsigned().resize(a.width()) & (a.width() - 1);
}

Val withDefinedEdge(llvm::Intrinsic::ID id, Val a) {
  return intrinsic(id, {a, a.with(a.builder().getFalse())});
}

}  // namespace

std::optional<std::uint64_t> Val::constant() const {
  const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(value_);
  return integer == nullptr ? std::nullopt : std::optional(integer->getZExtValue());
}

Val Val::bits() const {
  return with(builder_->CreateBitCast(value_, typeLike(builder_->getIntNTy(width()))));
}

Val Val::asFloat() const {
  return with(builder_->CreateBitCast(
      value_, typeLike(width() == 64 ? builder_->getDoubleTy() : builder_->getFloatTy())));
}

Val Val::resize(unsigned width) const {
  return with(builder_->CreateIntCast(value_, typeLike(builder_->getIntNTy(width)), signed_));
}

Val Val::toSingle() const { return toFloating(typeLike(builder_->getFloatTy())); }
Val Val::toDouble() const { return toFloating(typeLike(builder_->getDoubleTy())); }

Val Val::toFloating(llvm::Type* target) const {
  if (isFloat()) return {*builder_, builder_->CreateFPCast(value_, target)};
  return {*builder_,
          signed_ ? builder_->CreateSIToFP(value_, target) : builder_->CreateUIToFP(value_, target)};
}

Val Arg::like(Val model) const {
  if (const Val* own = value()) return *own;
  if (const auto* real = std::get_if<double>(&content_)) {
    return model.with(llvm::ConstantFP::get(model.type(), *real));
  }
  const std::int64_t integer = std::get<std::int64_t>(content_);
  if (model.isFloat()) return model.with(llvm::ConstantFP::get(model.type(), static_cast<double>(integer)));
  return model.with(
      llvm::ConstantInt::get(model.type(), llvm::APInt(64, integer).sextOrTrunc(model.width())));
}

Val operator+(Val a, Arg b) { return binary(a.isFloat() ? Opcode::FAdd : Opcode::Add, a, b); }
Val operator-(Val a, Arg b) { return binary(a.isFloat() ? Opcode::FSub : Opcode::Sub, a, b); }
Val operator*(Val a, Arg b) { return binary(a.isFloat() ? Opcode::FMul : Opcode::Mul, a, b); }
Val operator/(Val a, Arg b) { return binary(Opcode::FDiv, a, b); }
Val operator-(Val a) { return a.isFloat() ? a.with(a.builder().CreateFNeg(a.ir())) : like(a, 0) - a; }
Val operator&(Val a, Arg b) { return binary(Opcode::And, a, b); }
Val operator|(Val a, Arg b) { return binary(Opcode::Or, a, b); }
Val operator^(Val a, Arg b) { return binary(Opcode::Xor, a, b); }
Val operator~(Val a) { return a ^ -1; }

Val operator<<(Val a, Arg count) { return binary(Opcode::Shl, a, shiftCount(a, count)); }
Val operator>>(Val a, Arg count) {
  return binary(a.isSigned() ? Opcode::AShr : Opcode::LShr, a, shiftCount(a, count));
}

using enum llvm::CmpInst::Predicate;
Val operator==(Val a, Arg b) { return compare(a, b, FCMP_OEQ, ICMP_EQ, ICMP_EQ); }
Val operator!=(Val a, Arg b) { return compare(a, b, FCMP_UNE, ICMP_NE, ICMP_NE); }
Val operator<(Val a, Arg b) { return compare(a, b, FCMP_OLT, ICMP_SLT, ICMP_ULT); }
Val operator<=(Val a, Arg b) { return compare(a, b, FCMP_OLE, ICMP_SLE, ICMP_ULE); }
Val operator>(Val a, Arg b) { return compare(a, b, FCMP_OGT, ICMP_SGT, ICMP_UGT); }
Val operator>=(Val a, Arg b) { return compare(a, b, FCMP_OGE, ICMP_SGE, ICMP_UGE); }

Val select(Val condition, Arg ifTrue, Arg ifFalse) {
  const Val model = ifTrue.value() != nullptr ? *ifTrue.value() : *ifFalse.value();
  if (const auto known = condition.constant())
    return model.with((*known != 0 ? ifTrue : ifFalse).like(model).ir());
  return model.with(
      model.builder().CreateSelect(condition.ir(), ifTrue.like(model).ir(), ifFalse.like(model).ir()));
}

Val intrinsic(llvm::Intrinsic::ID id, llvm::ArrayRef<Val> arguments) {
  llvm::SmallVector<llvm::Value*, 3> values;
  for (const Val argument : arguments) values.push_back(argument.ir());
  const Val first = arguments.front();
  return first.with(first.builder().CreateIntrinsic(id, {first.type()}, values));
}

Val min(Val a, Arg b) {
  if (a.constant() && b.like(a).constant()) return select(a < b, a, b);
  return intrinsic(a.isSigned() ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, {a, b.like(a)});
}

Val max(Val a, Arg b) {
  return intrinsic(a.isSigned() ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, {a, b.like(a)});
}

Val popCount(Val a) { return intrinsic(llvm::Intrinsic::ctpop, {a}); }
Val leadingZeros(Val a) { return withDefinedEdge(llvm::Intrinsic::ctlz, a); }
Val trailingZeros(Val a) { return withDefinedEdge(llvm::Intrinsic::cttz, a); }

Val shiftLeftClamped(Val a, Val count) { return select(count.asUnsigned() < a.width(), a << count, 0); }

Val shiftRightClamped(Val a, Val count) {
  if (a.isSigned()) return a >> min(count.asUnsigned(), a.width() - 1);
  return select(count.asUnsigned() < a.width(), a >> count, 0);
}

Val saturateTo(Val a, unsigned width, bool isSigned) {
  const unsigned valueBits = width - (isSigned ? 1 : 0);
  if (valueBits < a.width() - (a.isSigned() ? 1 : 0)) a = min(a, (std::uint64_t{1} << valueBits) - 1);
  if (!a.isSigned() || (isSigned && width >= a.width())) return a;
  return max(a, isSigned ? -(std::int64_t{1} << valueBits) : 0);
}

Vals regroup(llvm::ArrayRef<Val> parts, unsigned width) {
  Vals groups;
  unsigned filled = 0;
  for (const Val part : parts) {
    const Val bits = part.bits().asUnsigned();
    for (unsigned taken = 0; taken < bits.width(); taken += width) {
      const Val piece = (taken == 0 ? bits : bits >> taken).resize(width);
      if (filled == 0) {
        groups.push_back(piece);
      } else {
        groups.back() = groups.back() | (piece << filled);
      }
      filled = (filled + std::min(width, bits.width())) % width;
    }
  }
  return groups;
}

Val join(llvm::ArrayRef<Val> parts) {
  return parts.size() == 1 ? parts[0] : regroup(parts, parts.size() * parts[0].width())[0];
}

Val abs(Val a) {
  return a.isFloat() ? intrinsic(llvm::Intrinsic::fabs, {a}) : withDefinedEdge(llvm::Intrinsic::abs, a);
}

Val fma(Val a, Arg b, Arg c) { return intrinsic(llvm::Intrinsic::fma, {a, b.like(a), c.like(a)}); }
Val sqrt(Val a) { return intrinsic(llvm::Intrinsic::sqrt, {a}); }
Val roundEven(Val a) { return intrinsic(llvm::Intrinsic::roundeven, {a}); }
Val copySign(Val magnitude, Val sign) { return intrinsic(llvm::Intrinsic::copysign, {magnitude, sign}); }
Val isNan(Val a) { return a != a; }  // NOLINT(misc-redundant-expression)
Val signBit(Val a) { return a.bits().asSigned() < 0; }

}  // namespace nogpu::codegen::lower
