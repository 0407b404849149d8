// A kernel becomes a coroutine for each group, and a loop that resumes them in turn until all have ended.

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/context_access.hpp"
#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kDeepestHoist = 8;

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
      BasicBlock* before = barrier->getParent();
      ConstantInt* place = builder_.getInt32(dispatch_->getNumCases() + 1);
      dispatch_->addCase(place, before->splitBasicBlock(barrier, "resume"));
      barrier->eraseFromParent();
      suspendAt(before, place->getZExtValue());
    }
    if (!barriers.empty()) keepValuesAcrossBarriers();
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

  // A use that its value no longer dominates can be reached through a barrier.
  void keepValuesAcrossBarriers() {
    const DominatorTree dominators(kernel_);
    SmallVector<Instruction*> values;
    for (BasicBlock& block : kernel_) append_range(values, make_pointer_range(block));
    for (Instruction* value : values) {
      SmallVector<Use*> uses;
      for (Use& use : value->uses()) {
        if (!dominators.dominates(value, use)) uses.push_back(&use);
      }
      if (uses.empty() || hoist(value)) continue;
      AllocaInst* saved = allocatePerGroup(value->getType());
      builder_.SetInsertPoint(*value->getInsertionPointAfterDef());
      builder_.CreateStore(value, own(saved));
      DenseMap<Instruction*, Value*> reloads;  // a phi must see one value from each block
      for (Use* use : uses) {
        auto* user = cast<Instruction>(use->getUser());
        if (const auto* phi = dyn_cast<PHINode>(user)) user = phi->getIncomingBlock(*use)->getTerminator();
        builder_.SetInsertPoint(user);
        Value*& reload = reloads[user];
        if (reload == nullptr) reload = builder_.CreateLoad(value->getType(), own(saved));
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
};

}  // namespace

void loopOverGroups(Function& kernel, const GroupLayout& layout) { GroupLoop(kernel, layout).run(); }

}  // namespace nogpu::codegen
