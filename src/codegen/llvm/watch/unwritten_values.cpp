// Each value that may stem from a load gets a taint: 0, or the token of a load that found nothing written.

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/watch/watch.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

class TaintTracker {
 public:
  TaintTracker(Function& function, const DenseMap<Value*, Value*>& tokens)
      : function_(function), tokens_(tokens), taints_(tokens), builder_(function.getContext()) {}

  void run() {
    findCandidates();
    SmallVector<Instruction*> instructions;
    for (BasicBlock* block : ReversePostOrderTraversal(&function_)) {
      for (Instruction& instruction : *block) instructions.push_back(&instruction);
    }
    for (Instruction* instruction : instructions) {
      builder_.SetInsertPoint(instruction);
      checkUses(*instruction);
      if (candidates_.contains(instruction)) {
        Value* taint = propagate(*instruction);
        taints_[instruction] = taint;
      }
    }
    for (const auto& [phi, taint] : phis_) {
      for (BasicBlock* from : phi->blocks())
        taint->addIncoming(of(phi->getIncomingValueForBlock(from)), from);
    }
  }

 private:
  static bool carriesTaint(Instruction& user) {
    const auto call = ThreadCall::match(&user);
    if (!call) return !user.getType()->isVoidTy() && (!isa<CallInst>(user) || isa<IntrinsicInst>(user));
    if (call->op() == Op::Routine)
      return static_cast<abi::Routine>(call->detail()) == abi::Routine::RoundedDouble;
    return call->op() == Op::Warp && call->warp().op == abi::WarpOp::Shuffle;
  }

  void findCandidates() {
    SmallVector<Value*> open(make_first_range(tokens_));
    while (!open.empty()) {
      for (User* user : open.pop_back_val()->users()) {
        if (carriesTaint(*cast<Instruction>(user)) && candidates_.insert(user).second) open.push_back(user);
      }
    }
  }

  Value* clean() { return builder_.getInt32(0); }
  Value* of(Value* value) {
    Value* taint = taints_.lookup(value);
    return taint != nullptr ? taint : clean();
  }

  Value* either(Value* a, Value* b) {
    if (a == clean() || a == b) return b;
    return b == clean() ? a : builder_.CreateBinaryIntrinsic(Intrinsic::umax, a, b);
  }

  Value* propagate(Instruction& instruction) {
    if (auto* phi = dyn_cast<PHINode>(&instruction))
      return phis_.emplace_back(phi, builder_.CreatePHI(builder_.getInt32Ty(), 2)).second;
    if (auto* select = dyn_cast<SelectInst>(&instruction)) {
      return either(of(select->getCondition()),
                    builder_.CreateSelect(select->getCondition(), of(select->getTrueValue()),
                                          of(select->getFalseValue())));
    }
    if (auto* part = dyn_cast<ExtractValueInst>(&instruction);
        part && tokens_.contains(part->getOperand(0))) {
      Value* token = of(part->getOperand(0));
      Value* mark = builder_.CreateAnd(token, 1U << (part->getIndices()[0] % abi::WatchHooks::kElementBits));
      return builder_.CreateSelect(builder_.CreateIsNull(mark), clean(), token);
    }
    if (const auto call = ThreadCall::match(&instruction); call && call->op() == Op::Warp)
      return ThreadOps(builder_).shuffle(call->operand(0), of(call->operand(1)), call->operand(2),
                                         call->site());
    Value* taint = clean();
    for (Value* operand : instruction.operands()) taint = either(taint, of(operand));
    if (!instruction.getType()->isIntegerTy(1) || !instruction.isBitwiseLogicOp() ||
        instruction.getOpcode() == Instruction::Xor)
      return taint;
    // One sound operand can settle a conjunction or a disjunction.
    for (Value* operand : instruction.operands()) {
      Value* settles = instruction.getOpcode() == Instruction::Or ? operand : builder_.CreateNot(operand);
      taint = builder_.CreateSelect(builder_.CreateAnd(settles, builder_.CreateIsNull(of(operand))), clean(),
                                    taint);
    }
    return taint;
  }

  // A copy of a structure also copies its padding.
  bool isCopied(Value* value) const {
    while (isa<CastInst, ExtractValueInst>(value)) value = cast<Instruction>(value)->getOperand(0);
    return tokens_.contains(value);
  }

  // `storedAs` counts a store's elements from 1.
  void use(Value* value, bool onlyMoves, unsigned storedAs = 0) {
    Value* taint = of(value);
    if (taint == clean()) return;
    emitEvent(builder_, abi::WatchedEvent::UseUnwritten, {},
              {taint, builder_.getInt32((storedAs << 1) | (onlyMoves && isCopied(value) ? 1 : 0))},
              builder_.CreateIsNotNull(taint));
  }

  // Votes, matrix products and texture fetches take no blame: unused lanes feed them anything.
  void checkUses(Instruction& instruction) {
    const auto call = ThreadCall::match(&instruction);
    // Nothing follows a value into a tile, so it counts as used there.
    const bool fillsTile = instruction.getMetadata(kFillsTile) != nullptr;
    if (carriesTaint(instruction) || (isa<StoreInst>(instruction) && !fillsTile)) return;
    if (!call) {
      for (Value* operand : instruction.operands()) use(operand, isa<CallInst, ReturnInst>(instruction));
    } else if (call->accessesMemory() || call->op() == Op::Routine || call->op() == Op::Barrier ||
               (call->op() == Op::Warp && call->warp().op == abi::WarpOp::Reduce)) {
      for (const auto& [index, operand] : enumerate(call->operandsFrom(0)))
        use(operand, call->op() == Op::Store && index > 0, call->op() == Op::Store ? index : 0);
    }
  }

  Function& function_;
  const DenseMap<Value*, Value*>& tokens_;
  DenseMap<Value*, Value*> taints_;
  IRBuilder<> builder_;
  SmallPtrSet<Value*, 32> candidates_;
  SmallVector<std::pair<PHINode*, PHINode*>> phis_;
};

}  // namespace

void watchUnwrittenValues(Function& function, const DenseMap<Value*, Value*>& tokens) {
  TaintTracker(function, tokens).run();
}

}  // namespace nogpu::codegen
