#pragma once

#include <llvm/ADT/SmallVectorExtras.h>

#include "codegen/llvm/context_access.hpp"
#include "codegen/llvm/host_target.hpp"
#include "codegen/llvm/vector/plan.hpp"

namespace nogpu::codegen {

// The values of thread IR, as vector code holds them for all the lanes of a group.
class Lanes {
 public:
  // A pattern has `first`, a guarded one also `guard`, and all but a certain one `vector`.
  struct Forms {
    llvm::Value* first = nullptr;
    llvm::Value* guard = nullptr;
    llvm::Value* vector = nullptr;
  };

  Lanes(ContextAccess& context, const Plan& plan, unsigned width, VectorUnit unit)
      : context_(context), builder_(context.builder()), plan_(plan), width_(width), unit_(unit) {}

  ContextAccess& context() const { return context_; }
  unsigned width() const { return width_; }
  const VectorUnit& unit() const { return unit_; }
  Shape shape(llvm::Value* value) const { return plan_.shape(value); }
  llvm::Type* widen(llvm::Type* type) const;

  // The lanes that are running: a vector of i1, and never none.
  llvm::Value* mask() const { return mask_; }
  void setMask(llvm::Value* mask) { mask_ = mask; }

  void define(const llvm::Value* value, Forms forms) { forms_[value] = forms; }
  // Takes a scalar or a vector, as the value's shape asks.
  void defineResult(llvm::Value* value, llvm::Value* result);
  // For an instruction that only computes.
  void widenInstruction(llvm::Instruction& instruction);

  llvm::Value* first(llvm::Value* value) const;
  llvm::Value* guard(llvm::Value* value) const;
  llvm::Value* vector(llvm::Value* value);
  llvm::SmallVector<llvm::Value*> vectors(llvm::ArrayRef<llvm::Value*> values);
  // The same, computed afresh, so that a rare path does not make the usual one compute it.
  llvm::Value* rebuild(llvm::Value* value, unsigned depth = 0);

  llvm::Value* splat(llvm::Value* scalar);
  llvm::Value* blend(llvm::Value* mask, llvm::Value* chosen, llvm::Value* otherwise);
  llvm::Constant* constants(llvm::Type* type, llvm::function_ref<std::int64_t(unsigned)> valueOf) const;
  // Between a mask and an i32 with a bit for each lane.
  llvm::Value* bits(llvm::Value* mask);
  llvm::Value* maskOf(llvm::Value* bits);
  llvm::Value* any(llvm::Value* mask) { return builder_.CreateIsNotNull(bits(mask)); }
  llvm::Value* isFull(llvm::Value* mask) {
    return builder_.CreateICmpEQ(bits(mask), builder_.getInt32(~0U >> (abi::kWarpSize - width_)));
  }
  llvm::Value* firstLane(llvm::Value* bits);
  llvm::Value* lastLane(llvm::Value* bits);

  enum class Which : std::uint8_t { Running, All };
  using LaneBody =
      llvm::function_ref<ContextAccess::Values(llvm::Value* lane, llvm::ArrayRef<llvm::Value*> operands)>;
  // A loop over the running lanes. `body` gets a lane's element of each vector, and its results become
  // vectors.
  ContextAccess::Values forEachLane(llvm::ArrayRef<llvm::Value*> operands, LaneBody body,
                                    Which which = Which::Running);

 private:
  llvm::Value* applyToVectors(llvm::Instruction& instruction,
                              llvm::function_ref<llvm::Value*(llvm::Value*)> vectorOf);
  llvm::Value* divide(llvm::Instruction& instruction, llvm::Value* dividend, llvm::Value* divisor);

  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
  const Plan& plan_;
  unsigned width_;
  VectorUnit unit_;
  llvm::Value* mask_ = nullptr;
  llvm::DenseMap<const llvm::Value*, Forms> forms_;
};

// Runs an instruction whose result is a pattern, and gives its `first` and `guard`.
Lanes::Forms emitForFirstLane(llvm::IRBuilderBase& builder, llvm::Instruction& instruction, ShapeOf shapeOf,
                              llvm::function_ref<Lanes::Forms(llvm::Value*)> formsOf);

}  // namespace nogpu::codegen
