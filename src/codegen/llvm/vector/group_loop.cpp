// A kernel becomes a coroutine for each group, and a loop that resumes them in turn until all have ended.

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/context_access.hpp"
#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kDeepestHoist = 8;

// Whether it has one operand that is no constant, and either spreads it over lanes or adds to it.
bool isCheaperRepeated(Instruction& instruction) {
  const bool spreads =
      isa<InsertElementInst>(instruction) ||
      (isa<ShuffleVectorInst>(instruction) && cast<ShuffleVectorInst>(instruction).isZeroEltSplat());
  const bool adds = is_contained({Instruction::Add, Instruction::Or}, instruction.getOpcode()) ||
                    isa<GetElementPtrInst>(instruction);
  return (spreads || adds) && count_if(instruction.operand_values(),
                                       [](const Value* operand) { return !isa<Constant>(operand); }) == 1;
}

// The value that a loop's phi takes on the next trip, if the phi is dead by then, so that they can share a
// place.
Instruction* successorOf(PHINode& phi, const DominatorTree& dominators) {
  if (phi.getNumIncomingValues() != 2) return nullptr;
  const unsigned back = dominators.dominates(phi.getParent(), phi.getIncomingBlock(0)) ? 0 : 1;
  auto* next = dyn_cast<Instruction>(phi.getIncomingValue(back));
  if (next == nullptr || !dominators.properlyDominates(phi.getParent(), next->getParent()) ||
      !dominators.dominates(phi.getParent(), phi.getIncomingBlock(back)) ||
      phi.getIncomingBlock(1 - back)->getSingleSuccessor() == nullptr) {
    return nullptr;
  }
  SmallPtrSet<BasicBlock*, 16> later{phi.getParent()};
  for (SmallVector<BasicBlock*> work{next->getParent()}; !work.empty();) {
    BasicBlock* block = work.pop_back_val();
    if (later.insert(block).second) append_range(work, successors(block));
  }
  later.erase(phi.getParent());
  const auto isUsedLater = [&](const Use& use) {
    const auto* user = dyn_cast<PHINode>(use.getUser());
    return later.contains(user != nullptr ? user->getIncomingBlock(use)
                                          : cast<Instruction>(use.getUser())->getParent());
  };
  return none_of(phi.uses(), isUsedLater) ? next : nullptr;
}

class GroupLoop {
 public:
  GroupLoop(Function& kernel, const GroupLayout& layout)
      : kernel_(kernel),
        layout_(layout),
        entry_(kernel.getEntryBlock()),
        builder_(kernel.getContext()),
        context_(builder_, kernel),
        mostGroups_(layout.mostGroups()) {}

  void run() {
    SmallVector<Instruction*> groupCalls;
    SmallVector<Instruction*> barriers;
    for (const ThreadCall call : threadCalls(kernel_))
      (call.op() == Op::Group ? groupCalls : barriers).push_back(call.instruction());
    // The entry block keeps what all groups share: whatever comes before the first use of the group or of
    // memory.
    const auto isOwn = [](const Instruction& instruction) {
      return instruction.isTerminator() || instruction.mayHaveSideEffects() ||
             (isa<CallInst>(instruction) && !isa<IntrinsicInst>(instruction));
    };
    BasicBlock* start = entry_.splitBasicBlock(find_if(entry_, isOwn), "start");
    for (Instruction* barrier : barriers) barrier->getParent()->splitBasicBlock(barrier, "resume");
    SmallVector<Instruction*> values;
    for (BasicBlock* block : ReversePostOrderTraversal<Function*>(&kernel_)) {
      for (Instruction& instruction : *block) {
        if (!instruction.use_empty() && !ThreadCall::match(&instruction)) values.push_back(&instruction);
      }
    }
    if (!barriers.empty()) findSharedPlaces(values);
    SmallVector<BasicBlock*> ends;
    for (BasicBlock& block : kernel_) {
      if (isa<ReturnInst>(block.getTerminator())) ends.push_back(&block);
    }
    buildLoop(start, !barriers.empty());
    for (Instruction* call : groupCalls) {
      call->replaceAllUsesWith(group_);
      call->eraseFromParent();
    }
    for (BasicBlock* end : ends) suspendAt(end, kEnded);
    for (Instruction* barrier : barriers) {
      BasicBlock* before = barrier->getParent()->getSinglePredecessor();
      ConstantInt* place = builder_.getInt32(dispatch_->getNumCases() + 1);
      dispatch_->addCase(place, barrier->getParent());
      barrier->eraseFromParent();
      suspendAt(before, place->getZExtValue());
    }
    if (!barriers.empty()) keepValuesAcrossBarriers(std::move(values));
  }

 private:
  static constexpr unsigned kEnded = 0;
  static constexpr unsigned kAtStart = 1;

  Value* own(AllocaInst* perGroup) {
    return builder_.CreateInBoundsGEP(perGroup->getAllocatedType(), perGroup,
                                      {builder_.getInt64(0), groupIndex_});
  }

  AllocaInst* allocatePerGroup(Type* type) { return context_.allocate(ArrayType::get(type, mostGroups_)); }

  void buildLoop(BasicBlock* start, bool hasBarriers) {
    const auto newBlock = [&](StringRef name, BasicBlock* before) {
      return BasicBlock::Create(kernel_.getContext(), name, &kernel_, before);
    };
    BasicBlock* round = newBlock("round", start);
    BasicBlock* step = newBlock("step", start);
    next_ = newBlock("next", nullptr);
    BasicBlock* roundEnd = newBlock("roundEnd", nullptr);
    BasicBlock* end = newBlock("end", nullptr);
    Type* word = builder_.getInt32Ty();

    builder_.SetInsertPoint(entry_.getTerminator());
    entry_.getTerminator()->setSuccessor(0, round);
    Value* groups = builder_.CreateUDiv(
        builder_.CreateAdd(context_.blockThreads(layout_.block), builder_.getInt32(layout_.size - 1)),
        builder_.getInt32(layout_.size));
    waiting_ = context_.allocate(word);
    places_ = allocatePerGroup(word);
    if (hasBarriers)
      builder_.CreateAlignedStore(builder_.CreateVectorSplat(mostGroups_, builder_.getInt32(kAtStart)),
                                  places_, Align(4));

    builder_.SetInsertPoint(round);
    builder_.CreateStore(builder_.getInt32(kEnded), waiting_);
    builder_.CreateBr(step);

    builder_.SetInsertPoint(step);
    group_ = builder_.CreatePHI(word, 2);
    groupIndex_ = builder_.CreateZExt(group_, builder_.getInt64Ty());
    context_.store(NOGPU_FIELD(group), group_);
    dispatch_ = builder_.CreateSwitch(
        hasBarriers ? cast<Value>(builder_.CreateLoad(word, own(places_))) : builder_.getInt32(kAtStart),
        next_);
    dispatch_->addCase(builder_.getInt32(kAtStart), start);

    builder_.SetInsertPoint(next_);
    Value* following = builder_.CreateNUWAdd(group_, builder_.getInt32(1));
    builder_.CreateCondBr(builder_.CreateICmpULT(following, groups), step, roundEnd);
    group_->addIncoming(builder_.getInt32(0), round);
    group_->addIncoming(following, next_);

    builder_.SetInsertPoint(roundEnd);
    builder_.CreateCondBr(builder_.CreateIsNull(builder_.CreateLoad(word, waiting_)), end, round);
    ReturnInst::Create(kernel_.getContext(), end);
  }

  void suspendAt(BasicBlock* block, unsigned place) {
    block->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(block);
    builder_.CreateStore(builder_.getInt32(place), own(places_));
    if (place != kEnded) builder_.CreateStore(builder_.getInt32(1), waiting_);
    builder_.CreateBr(next_);
  }

  // Moves the value to the entry block, if it is the same for all groups.
  bool hoist(Value* value, unsigned depth = 0) {
    auto* instruction = dyn_cast<Instruction>(value);
    if (instruction == nullptr || instruction->getParent() == &entry_) return true;
    if (depth == kDeepestHoist || instruction->mayReadOrWriteMemory() ||
        !isSafeToSpeculativelyExecute(instruction) ||
        !all_of(instruction->operand_values(), [&](Value* operand) { return hoist(operand, depth + 1); })) {
      return false;
    }
    instruction->dropPoisonGeneratingAnnotations();
    instruction->moveBefore(entry_.getTerminator());
    return true;
  }

  // Otherwise a loop around a barrier would copy each of its accumulators from one place to another on every
  // trip.
  void findSharedPlaces(ArrayRef<Instruction*> values) {
    const DominatorTree dominators(kernel_);
    SmallPtrSet<Instruction*, 16> taken;
    for (Instruction* value : values) {
      auto* phi = dyn_cast<PHINode>(value);
      Instruction* next = phi != nullptr && phi->getType()->isVectorTy() && !taken.contains(phi)
                              ? successorOf(*phi, dominators)
                              : nullptr;
      if (next != nullptr && taken.insert(next).second) sharing_.emplace_back(phi, next);
    }
  }

  // Keeps the phi in memory alone, if all its uses lie beyond a barrier.
  void sharePlace(PHINode* phi, Instruction* next, const DominatorTree& dominators) {
    if (any_of(phi->uses(), [&](const Use& use) { return dominators.dominates(phi, use); })) return;
    AllocaInst* place = allocatePerGroup(phi->getType());
    const unsigned entering = phi->getIncomingValue(0) == next ? 1 : 0;
    builder_.SetInsertPoint(phi->getIncomingBlock(entering)->getTerminator());
    builder_.CreateStore(phi->getIncomingValue(entering), own(place));
    builder_.SetInsertPoint(*next->getInsertionPointAfterDef());
    builder_.CreateStore(next, own(place));
    for (Use& incoming : phi->incoming_values()) incoming.set(PoisonValue::get(phi->getType()));
    placeOf_[phi] = placeOf_[next] = place;
  }

  // A use that its value no longer dominates can be reached through a barrier.
  void keepValuesAcrossBarriers(SmallVector<Instruction*> values) {
    const DominatorTree dominators(kernel_);
    for (const auto& [phi, next] : sharing_) sharePlace(phi, next, dominators);
    // Operands come later, so that they see the uses that a repeated instruction adds.
    while (!values.empty()) {
      Instruction* value = values.pop_back_val();
      SmallVector<Use*> uses;
      for (Use& use : value->uses()) {
        if (!dominators.dominates(value, use)) uses.push_back(&use);
      }
      AllocaInst* saved = placeOf_.lookup(value);
      if (uses.empty() || (saved == nullptr && hoist(value))) continue;
      if (saved == nullptr && !isCheaperRepeated(*value)) {
        saved = allocatePerGroup(value->getType());
        builder_.SetInsertPoint(*value->getInsertionPointAfterDef());
        builder_.CreateStore(value, own(saved));
      }
      DenseMap<Instruction*, Value*> reloads;  // a phi must see one value from each block
      for (Use* use : uses) {
        auto* user = cast<Instruction>(use->getUser());
        if (const auto* phi = dyn_cast<PHINode>(user)) user = phi->getIncomingBlock(*use)->getTerminator();
        builder_.SetInsertPoint(user);
        Value*& reload = reloads[user];
        if (reload == nullptr)
          reload = saved != nullptr ? builder_.CreateLoad(value->getType(), own(saved))
                                    : builder_.Insert(value->clone());
        use->set(reload);
      }
    }
  }

  Function& kernel_;
  const GroupLayout& layout_;
  BasicBlock& entry_;
  IRBuilder<> builder_;
  ContextAccess context_;
  unsigned mostGroups_;
  PHINode* group_ = nullptr;
  Value* groupIndex_ = nullptr;
  AllocaInst* waiting_ = nullptr;
  AllocaInst* places_ = nullptr;
  SwitchInst* dispatch_ = nullptr;
  BasicBlock* next_ = nullptr;
  SmallVector<std::pair<PHINode*, Instruction*>> sharing_;
  DenseMap<Instruction*, AllocaInst*> placeOf_;
};

}  // namespace

void loopOverGroups(Function& kernel, const GroupLayout& layout) { GroupLoop(kernel, layout).run(); }

}  // namespace nogpu::codegen
