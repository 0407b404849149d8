#pragma once

// A thin typed layer over IRBuilder, so that emitters read like the arithmetic that they generate.
// No operation here yields poison or traps.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Intrinsics.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <variant>

namespace nogpu::codegen::lower {

// An integer, signed or not, a float, a double or a predicate. Tile code also holds vectors of them.
class Val {
 public:
  Val(llvm::IRBuilderBase& builder, llvm::Value* value, bool isSigned = false)
      : builder_(&builder), value_(value), signed_(isSigned) {}

  llvm::Value* ir() const { return value_; }
  llvm::IRBuilderBase& builder() const { return *builder_; }
  llvm::Type* type() const { return value_->getType(); }
  // `scalar`, or for a vector as many lanes of it.
  llvm::Type* typeLike(llvm::Type* scalar) const { return type()->getWithNewType(scalar); }
  unsigned width() const { return type()->getScalarSizeInBits(); }
  bool isFloat() const { return type()->isFPOrFPVectorTy(); }
  bool isSigned() const { return signed_; }
  std::optional<std::uint64_t> constant() const;

  Val with(llvm::Value* value) const { return {*builder_, value, signed_}; }
  Val withSign(bool isSigned) const { return {*builder_, value_, isSigned}; }
  Val asSigned() const { return withSign(true); }
  Val asUnsigned() const { return withSign(false); }

  // The same bits as an integer, or as a float or double.
  Val bits() const;
  Val asFloat() const;
  // Truncates an integer, or extends it as its sign says.
  Val resize(unsigned width) const;
  // The nearest float or double.
  Val toSingle() const;
  Val toDouble() const;

 private:
  Val toFloating(llvm::Type* target) const;

  llvm::IRBuilderBase* builder_;
  llvm::Value* value_;
  bool signed_;
};

using Vals = llvm::SmallVector<Val, 4>;

// A value, or a number that takes the type of the value beside it.
class Arg {
 public:
  // NOLINTBEGIN(google-explicit-constructor): the conversions are its purpose
  Arg(Val value) : content_(value) {}
  Arg(double number) : content_(number) {}
  template <std::integral Integer>
  Arg(Integer number) : content_(static_cast<std::int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const Val* value() const { return std::get_if<Val>(&content_); }
  Val like(Val model) const;

 private:
  std::variant<Val, double, std::int64_t> content_;
};

inline Val like(Val model, Arg number) { return number.like(model); }

// The left operand gives the type and the sign.
Val operator+(Val a, Arg b);
Val operator-(Val a, Arg b);
Val operator*(Val a, Arg b);
Val operator/(Val a, Arg b);  // floating point only
Val operator-(Val a);
Val operator&(Val a, Arg b);
Val operator|(Val a, Arg b);
Val operator^(Val a, Arg b);
Val operator~(Val a);
// The count, of any width, is taken modulo the value's width.
Val operator<<(Val a, Arg count);
Val operator>>(Val a, Arg count);
// With a NaN, only != is true.
Val operator==(Val a, Arg b);
Val operator!=(Val a, Arg b);
Val operator<(Val a, Arg b);
Val operator<=(Val a, Arg b);
Val operator>(Val a, Arg b);
Val operator>=(Val a, Arg b);

// One of the choices must be a Val.
Val select(Val condition, Arg ifTrue, Arg ifFalse);
// An intrinsic that is overloaded on the type of its first argument.
Val intrinsic(llvm::Intrinsic::ID id, llvm::ArrayRef<Val> arguments);

// For integers.
Val min(Val a, Arg b);
Val max(Val a, Arg b);
Val popCount(Val a);
Val leadingZeros(Val a);
Val trailingZeros(Val a);
// A count of the width or more shifts every bit out.
Val shiftLeftClamped(Val a, Val count);
Val shiftRightClamped(Val a, Val count);
// Clamps to the range of an integer of that width and sign. The type stays the same.
Val saturateTo(Val a, unsigned width, bool isSigned);
// The same bits in integers of another width, lowest first.
Vals regroup(llvm::ArrayRef<Val> parts, unsigned width);
Val join(llvm::ArrayRef<Val> parts);

Val abs(Val a);

// For floating point.
Val fma(Val a, Arg b, Arg c);
Val sqrt(Val a);
Val roundEven(Val a);
Val copySign(Val magnitude, Val sign);
Val isNan(Val a);
Val signBit(Val a);

}  // namespace nogpu::codegen::lower
