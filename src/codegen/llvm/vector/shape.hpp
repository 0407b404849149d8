#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/Support/KnownBits.h>

#include "codegen/llvm/thread_call.hpp"

namespace nogpu::codegen {

// How a value differs between the lanes of a group.
//
// In a *pattern*, each lane holds the first lane's value plus a constant, so one scalar stands for them all:
// the original instruction, run for the first lane. A *guarded* pattern holds only while a scalar condition
// does.
struct Shape {
  using Offsets = llvm::SmallVector<std::int64_t, 0>;
  // What the instruction itself adds to its operands' guards.
  enum class Condition : std::uint8_t {
    None,
    NoUnsignedWrap,
    NoSignedWrap,
    NotClamped,
    SameQuotient,
    PatternChosen
  };

  static Shape uniform(llvm::Type* type);
  static Shape varying() { return {.isVarying = true}; }

  bool isPattern() const { return !isVarying; }
  bool isCertain() const { return !isVarying && !isGuarded; }
  bool isUniform() const { return isCertain() && offsets.empty(); }
  std::int64_t offset(unsigned lane) const { return offsets.empty() ? 0 : offsets[lane]; }
  std::int64_t leastOffset() const { return offsets.empty() ? 0 : *llvm::min_element(offsets); }
  std::int64_t greatestOffset() const { return offsets.empty() ? 0 : *llvm::max_element(offsets); }
  bool operator==(const Shape&) const = default;

  bool isVarying = false;
  bool isGuarded = false;
  Condition condition = Condition::None;
  Offsets offsets;           // empty if all are zero
  llvm::KnownBits first{1};  // of the first lane's value, if it is an integer
};

using ShapeOf = llvm::function_ref<Shape(llvm::Value*)>;

Shape shapeOfConstant(llvm::Constant* constant);
// For anything but a phi.
Shape deriveShape(llvm::Instruction& instruction, unsigned width, ShapeOf shapeOf);
// The shape of a value that is one of two, the same one in all lanes.
Shape join(const Shape& a, const Shape& b);
// Only addresses gain from a guard, so other types never have one.
bool mayBeGuarded(const llvm::Type* type);

// Emits Shape::condition, given the first lane's operands.
llvm::Value* emitCondition(llvm::IRBuilderBase& builder, llvm::Instruction& instruction, ShapeOf shapeOf,
                           llvm::ArrayRef<llvm::Value*> firsts);

}  // namespace nogpu::codegen
