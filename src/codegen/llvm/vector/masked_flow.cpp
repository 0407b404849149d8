#include "codegen/llvm/vector/masked_flow.hpp"

namespace nogpu::codegen {
using namespace llvm;

MaskedFlow::MaskedFlow(Lanes& lanes, const Plan& plan, BasicBlock* end)
    : lanes_(lanes),
      context_(lanes.context()),
      builder_(context_.builder()),
      plan_(plan),
      end_(end),
      live_(slotFor(lanes.widen(builder_.getInt1Ty()))),
      targets_(plan.blocks().size()) {
  for (const BlockPlan& block : plan.blocks()) {
    Target& target = targets_[block.index];
    target.code = BasicBlock::Create(builder_.getContext(), block.block->getName(), end->getParent(), end);
    target.lanes = slotFor(live_->getAllocatedType());
    if (block.index != 0) targets_[plan.of(plan.approachTo(block.block)).index].approaches.push_back(&block);
    for (PHINode& phi : block.block->phis()) {
      const Shape shape = plan.shape(&phi);
      slots_[&phi] = {shape.isPattern() ? slotFor(phi.getType()) : nullptr,
                      shape.isGuarded ? slotFor(builder_.getInt1Ty()) : nullptr,
                      shape.isCertain() ? nullptr : slotFor(lanes.widen(phi.getType()))};
    }
  }
}

Value* MaskedFlow::read(Value* slot) {
  return slot != nullptr ? builder_.CreateLoad(cast<AllocaInst>(slot)->getAllocatedType(), slot) : nullptr;
}

void MaskedFlow::clear(Value* slot) {
  if (slot != nullptr)
    builder_.CreateStore(Constant::getNullValue(cast<AllocaInst>(slot)->getAllocatedType()), slot);
}

void MaskedFlow::clearSlots(const BlockPlan& block) {
  clear(targets_[block.index].lanes);
  for (const PHINode& phi : block.block->phis()) {
    const Lanes::Forms& slots = slots_.at(&phi);
    for (Value* slot : {slots.first, slots.guard, slots.vector}) clear(slot);
  }
}

Value* MaskedFlow::live() { return current_->hasAllLanes() ? lanes_.mask() : read(live_); }

void MaskedFlow::start(Value* liveLanes) {
  builder_.CreateStore(liveLanes, live_);
  builder_.CreateBr(targets_.front().code);
}

BasicBlock* MaskedFlow::earliest(ArrayRef<const BasicBlock*> alsoWaiting) const {
  auto index = static_cast<unsigned>(current_->waiting.find_first());
  for (const BasicBlock* block : alsoWaiting) {
    if (!Plan::isExit(block)) index = std::min(index, plan_.of(block).index);
  }
  return index < targets_.size() ? targets_[index].code : end_;
}

void MaskedFlow::enter(const BlockPlan& block) {
  current_ = &block;
  const Target& target = targets_[block.index];
  builder_.SetInsertPoint(target.code);
  // Reading the live lanes, where they are the same, lets later passes see that a mask is full again.
  lanes_.setMask(read(block.hasAllLanes() ? live_ : target.lanes));
  if (block.mayBeEmpty) {
    BasicBlock* body = context_.newBlock("run");
    builder_.CreateCondBr(lanes_.any(lanes_.mask()), body, earliest());
    builder_.SetInsertPoint(body);
  }
  if (lanes_.width() == 1) lanes_.setMask(lanes_.splat(builder_.getTrue()));
  for (const PHINode& phi : block.block->phis()) {
    const Lanes::Forms& slots = slots_.at(&phi);
    lanes_.define(&phi, {read(slots.first), read(slots.guard), read(slots.vector)});
  }
  for (const BlockPlan* later : target.approaches) clearSlots(*later);
}

void MaskedFlow::leave() {
  Value* mask = lanes_.mask();
  const auto* branch = dyn_cast<BranchInst>(current_->block->getTerminator());
  if (branch == nullptr) {
    endLanes(mask);
    builder_.CreateBr(earliest());
    return;
  }
  const auto successors = to_vector_of<const BasicBlock*>(branch->successors());
  const auto sendAll = [&](BasicBlock* successor) {
    send(mask, successor);
    builder_.CreateBr(earliest({successor}));
  };
  if (all_equal(successors)) return sendAll(branch->getSuccessor(0));
  if (current_->diverges) {
    // Not `and`: a lane that is switched off may hold poison.
    Value* taken = builder_.CreateLogicalAnd(mask, lanes_.vector(branch->getCondition()));
    send(taken, branch->getSuccessor(0));
    send(builder_.CreateXor(mask, taken), branch->getSuccessor(1));
    builder_.CreateBr(earliest(successors));
    return;
  }
  const std::array edges{context_.newBlock("edge"), context_.newBlock("edge")};
  builder_.CreateCondBr(lanes_.first(branch->getCondition()), edges[0], edges[1]);
  for (unsigned i = 0; i < edges.size(); ++i) {
    builder_.SetInsertPoint(edges[i]);
    sendAll(branch->getSuccessor(i));
  }
}

void MaskedFlow::endLanes(Value* mask) { builder_.CreateStore(builder_.CreateXor(read(live_), mask), live_); }

void MaskedFlow::send(Value* mask, BasicBlock* successor) {
  if (Plan::isExit(successor)) return endLanes(mask);
  const unsigned index = plan_.of(successor).index;
  Value* earlier = current_->waiting[index] ? read(targets_[index].lanes) : nullptr;
  builder_.CreateStore(earlier != nullptr ? builder_.CreateOr(earlier, mask) : mask, targets_[index].lanes);
  for (PHINode& phi : successor->phis()) {
    Value* incoming = phi.getIncomingValueForBlock(current_->block);
    const Lanes::Forms& slots = slots_.at(&phi);
    if (slots.vector != nullptr) {
      Value* values = lanes_.vector(incoming);
      builder_.CreateStore(earlier != nullptr ? lanes_.blend(mask, values, read(slots.vector)) : values,
                           slots.vector);
    }
    if (slots.first == nullptr) continue;
    Value* first = lanes_.first(incoming);
    if (slots.guard != nullptr) {
      const bool fits = plan_.shape(incoming).offsets == plan_.shape(&phi).offsets;
      Value* guard = fits ? lanes_.guard(incoming) : builder_.getFalse();
      if (earlier != nullptr) {
        // The pattern survives if the lanes that came earlier brought the same one.
        Value* same = builder_.CreateAnd(read(slots.guard), builder_.CreateICmpEQ(read(slots.first), first));
        guard = builder_.CreateAnd(guard, builder_.CreateOr(same, builder_.CreateNot(lanes_.any(earlier))));
        Value* arrives = current_->diverges ? lanes_.any(mask) : builder_.getTrue();
        guard = builder_.CreateSelect(arrives, guard, read(slots.guard));
        first = builder_.CreateSelect(arrives, first, read(slots.first));
      }
      builder_.CreateStore(guard, slots.guard);
    }
    builder_.CreateStore(first, slots.first);
  }
}

void MaskedFlow::separateIf(Value* needed) {
  if (current_->hasAllLanes()) return;
  Value* running = lanes_.bits(lanes_.mask());
  Value* all = lanes_.bits(live());
  context_.ifThen(
      builder_.CreateAnd(needed, builder_.CreateICmpNE(running, all)), ContextAccess::Likelihood::Rare, [&] {
        Value* goesOn = context_.call(NOGPU_CALL(separate), builder_.getInt32Ty(), {running, all});
        BasicBlock* alone = context_.newBlock("alone");
        BasicBlock* others = context_.newBlock("others");
        builder_.CreateCondBr(builder_.CreateIsNotNull(goesOn), alone, others);
        builder_.SetInsertPoint(others);
        endLanes(lanes_.mask());
        builder_.CreateBr(earliest());
        builder_.SetInsertPoint(alone);
        builder_.CreateStore(lanes_.mask(), live_);
        for (const unsigned index : current_->waiting.set_bits()) clear(targets_[index].lanes);
      });
}

}  // namespace nogpu::codegen
