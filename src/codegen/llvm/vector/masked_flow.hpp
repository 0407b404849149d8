#pragma once

#include "codegen/llvm/vector/lanes.hpp"

namespace nogpu::codegen {

// Emits the control flow that a Plan describes. Masks and phis live in allocas, for SROA to promote.
class MaskedFlow {
 public:
  // `end` is where a group goes when none of its lanes is left.
  MaskedFlow(Lanes& lanes, const Plan& plan, llvm::BasicBlock* end);

  void start(llvm::Value* liveLanes);
  // These two go around the code of each block, in the plan's order.
  void enter(const BlockPlan& block);
  void leave();

  const BlockPlan& current() const { return *current_; }
  // As a mask: the lanes that have not ended.
  llvm::Value* live();
  // If `needed`, the running lanes go on from here alone, and the waiting ones move to a new fiber.
  void separateIf(llvm::Value* needed);

 private:
  struct Target {
    llvm::BasicBlock* code = nullptr;
    llvm::AllocaInst* lanes = nullptr;
    llvm::SmallVector<const BlockPlan*, 2> approaches;  // the blocks whose slots start afresh here
  };

  llvm::AllocaInst* slotFor(llvm::Type* type) { return context_.allocate(type); }
  llvm::Value* read(llvm::Value* slot);
  void clear(llvm::Value* slot);
  void clearSlots(const BlockPlan& block);
  void send(llvm::Value* mask, llvm::BasicBlock* successor);
  void endLanes(llvm::Value* mask);
  llvm::BasicBlock* earliest(llvm::ArrayRef<const llvm::BasicBlock*> alsoWaiting = {}) const;

  Lanes& lanes_;
  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
  const Plan& plan_;
  llvm::BasicBlock* end_;
  llvm::AllocaInst* live_;
  std::vector<Target> targets_;
  llvm::DenseMap<const llvm::PHINode*, Lanes::Forms> slots_;
  const BlockPlan* current_ = nullptr;
};

}  // namespace nogpu::codegen
