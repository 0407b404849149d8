#include "codegen/llvm/vector/plan.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

namespace nogpu::codegen {
using namespace llvm;

namespace {

using BlockSet = SmallPtrSet<const BasicBlock*, 32>;

BlockSet findBlocksLeadingToWaits(Function& function) {
  BlockSet found;
  SmallVector<BasicBlock*> work;
  for (BasicBlock& block : function) {
    if (any_of(threadCalls(block), waitsForSiblings)) work.push_back(&block);
  }
  while (!work.empty()) {
    BasicBlock* block = work.pop_back_val();
    if (found.insert(block).second) append_range(work, predecessors(block));
  }
  return found;
}

// A topological order that, where it has the choice, first runs the lanes that will never wait, so that they
// are gone when the others do.
SmallVector<BasicBlock*> reversePostOrder(Function& function) {
  const BlockSet leadsToWait = findBlocksLeadingToWaits(function);
  SmallVector<BasicBlock*> order;
  BlockSet seen{&function.getEntryBlock()};
  SmallVector<BasicBlock*> path{&function.getEntryBlock()};
  while (!path.empty()) {
    BasicBlock* next = nullptr;
    for (BasicBlock* successor : successors(path.back())) {
      if (!seen.contains(successor) && (next == nullptr || !leadsToWait.contains(next))) next = successor;
    }
    if (next == nullptr) {
      order.push_back(path.pop_back_val());
    } else {
      seen.insert(next);
      path.push_back(next);
    }
  }
  std::ranges::reverse(order);
  return order;
}

// The outermost loop around `from` that does not hold `to`.
const Loop* loopLeft(const LoopInfo& loops, const BasicBlock* from, const BasicBlock* to) {
  const Loop* left = nullptr;
  for (const Loop* loop = loops.getLoopFor(from); loop != nullptr && !loop->contains(to);
       loop = loop->getParentLoop()) {
    left = loop;
  }
  return left;
}

// A counter's high bits would otherwise become unknown one round at a time.
void forgetHighBits(KnownBits& bits) {
  const unsigned low = (bits.Zero | bits.One).countr_one();
  bits.Zero = bits.Zero.getLoBits(low);
  bits.One = bits.One.getLoBits(low);
}

bool isWholeBlockSync(ThreadCall call) {
  const auto isZero = [](const Value* value) {
    return isa<ConstantInt>(value) && cast<ConstantInt>(value)->isZero();
  };
  return static_cast<BarrierOp>(call.detail()) == BarrierOp::Sync && isZero(call.operand(0)) &&
         isZero(call.operand(1));
}

}  // namespace

bool waitsForSiblings(ThreadCall call) {
  return is_contained({Op::Barrier, Op::Warp, Op::WarpRoutine, Op::Poll, Op::Sleep}, call.op());
}

Plan::Plan(Function& function, const LoopAnalyses& analyses, unsigned width, bool needsFibers)
    : analyses_(analyses), width_(width), needsFibers_(needsFibers) {
  orderBlocks(function);
  do {
    changed_ = false;
    for (BlockPlan& plan : blocks_) {
      deriveShapes(plan);
      followBranch(plan);
    }
  } while (changed_);
  findSeparations();
}

bool Plan::isExit(const BasicBlock* block) {
  return !block->isEntryBlock() && isa<ReturnInst, UnreachableInst>(block->front());
}

const BasicBlock* Plan::approachTo(const BasicBlock* block) const {
  const BasicBlock* dominator = analyses_.dominators().getNode(block)->getIDom()->getBlock();
  const Loop* left = loopLeft(analyses_.loops(), dominator, block);
  return left != nullptr ? left->getLoopPreheader() : dominator;
}

// Each loop, and all that a block dominates, ends up in one unbroken run. Skipping a block then skips every
// use of its values, and a loop's lanes all wait at its latch before any goes round again.
void Plan::orderBlocks(Function& function) {
  DenseMap<const BasicBlock*, SmallVector<BasicBlock*, 2>> followers;
  for (BasicBlock* block : reversePostOrder(function)) {
    if (!block->isEntryBlock() && !isExit(block)) followers[approachTo(block)].push_back(block);
  }
  SmallVector<BasicBlock*> work{&function.getEntryBlock()};
  while (!work.empty()) {
    BasicBlock* block = work.pop_back_val();
    indexes_[block] = blocks_.size();
    blocks_.push_back({.block = block, .index = static_cast<unsigned>(blocks_.size())});
    append_range(work, reverse(followers[block]));
  }
  for (BlockPlan& plan : blocks_) plan.waiting.resize(blocks_.size());
}

Shape Plan::shape(Value* value) const {
  if (auto* constant = dyn_cast<Constant>(value)) return shapeOfConstant(constant);
  return shapes_.at(value);
}

void Plan::deriveShapes(const BlockPlan& plan) {
  for (Instruction& instruction : *plan.block) {
    if (instruction.getType()->isVoidTy()) continue;
    auto* phi = dyn_cast<PHINode>(&instruction);
    if (phi == nullptr) {
      Shape derived = deriveShape(instruction, width_, [&](Value* value) { return shape(value); });
      shapes_[&instruction] = std::move(derived);
      continue;
    }
    std::optional<Shape> joined;
    for (Value* incoming : phi->incoming_values()) {
      if (!isa<Constant>(incoming) && !shapes_.contains(incoming)) {
        changed_ = true;
      } else {
        joined = joined ? join(*joined, shape(incoming)) : join(shape(incoming), shape(incoming));
      }
    }
    const auto known = shapes_.find(phi);
    if (known != shapes_.end()) joined = join(known->second, *joined);
    joined->isGuarded = joined->isGuarded || plan.merges;
    if (joined->isVarying || (joined->isGuarded && !mayBeGuarded(phi->getType()))) joined = Shape::varying();
    if (known != shapes_.end() && *joined != known->second) {
      changed_ = true;
      if (analyses_.loops().isLoopHeader(plan.block)) forgetHighBits(joined->first);
    }
    shapes_[phi] = std::move(*joined);
  }
}

void Plan::followBranch(BlockPlan& plan) {
  const auto* branch = dyn_cast<BranchInst>(plan.block->getTerminator());
  if (branch != nullptr && branch->isConditional() && !shape(branch->getCondition()).isUniform())
    raise(plan.diverges);
  BitVector afterParting = plan.waiting;
  for (const BasicBlock* successor : successors(plan.block)) {
    if (isExit(successor)) continue;
    const unsigned target = indexes_.at(successor);
    if (plan.waiting[target]) raise(blocks_[target].merges);
    afterParting.set(target);
    if (plan.diverges) {
      raise(blocks_[target].mayBeEmpty);
    } else {
      BitVector waiting = plan.waiting;
      moveOn(std::move(waiting.set(target)));
    }
  }
  if (plan.diverges) moveOn(std::move(afterParting));
  // Its lanes may also be absent, end, or leave for another fiber.
  moveOn(plan.waiting);
}

void Plan::moveOn(BitVector waiting) {
  if (waiting.none()) return;
  BlockPlan& next = blocks_[waiting.find_first()];
  waiting.reset(next.index);
  if (!waiting.test(next.waiting)) return;
  for (const unsigned index : waiting.set_bits()) blocks_[index].mayBeEmpty = true;
  next.waiting |= waiting;
  changed_ = true;
}

void Plan::findSeparations() {
  unsigned firstSeparated = blocks_.size();
  for (const BlockPlan& plan : blocks_) {
    for (const ThreadCall call : threadCalls(*plan.block)) {
      needsFibers_ = needsFibers_ || call.op() == Op::Poll || call.op() == Op::Sleep ||
                     (call.op() == Op::Barrier && !isWholeBlockSync(call));
      if (plan.hasAllLanes() || !waitsForSiblings(call)) continue;
      needsFibers_ = true;
      const Loop* loop = analyses_.loops().getLoopFor(plan.block);
      firstSeparated = std::min(
          firstSeparated, loop != nullptr ? of(loop->getOutermostLoop()->getHeader()).index : plan.index);
    }
  }
  for (BlockPlan& plan : drop_begin(blocks_, firstSeparated)) plan.mayBeSeparated = true;
}

}  // namespace nogpu::codegen
