// What the vector engine does to thread IR before widening it.

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

// Compile time grows faster than size, and beyond this it would not be paid back.
constexpr unsigned kMostInstructions = 100'000;

// The loop-invariant values that take the counter from one trip to the next.
std::optional<SmallVector<Value*>> stepsOf(PHINode& counter, const Loop& loop) {
  using namespace PatternMatch;
  SmallVector<Value*> steps;
  Value* value = counter.getIncomingValueForBlock(loop.getLoopLatch());
  while (value != &counter) {
    Value* step = nullptr;
    if (!match(value, m_Add(m_Value(value), m_Value(step)))) return std::nullopt;
    if (loop.isLoopInvariant(value)) std::swap(value, step);
    if (!loop.isLoopInvariant(step) || loop.isLoopInvariant(value)) return std::nullopt;
    steps.push_back(step);
  }
  return steps;
}

void rebase(PHINode& counter, const Loop& loop) {
  Value* start = counter.getIncomingValueForBlock(loop.getLoopPreheader());
  const auto steps = isa<Constant>(start) ? std::nullopt : stepsOf(counter, loop);
  if (!steps || steps->empty()) return;
  IRBuilder<> builder(&counter);
  PHINode* distance = builder.CreatePHI(counter.getType(), 2);
  builder.SetInsertPoint(loop.getLoopLatch()->getTerminator());
  Value* next = distance;
  for (Value* step : *steps) next = builder.CreateAdd(next, step);
  distance->addIncoming(Constant::getNullValue(counter.getType()), loop.getLoopPreheader());
  distance->addIncoming(next, loop.getLoopLatch());
  builder.SetInsertPoint(loop.getHeader()->getFirstInsertionPt());
  counter.replaceAllUsesWith(builder.CreateAdd(start, distance));
  counter.eraseFromParent();
}

}  // namespace

void inlineEverything(Function& kernel) {
  SmallVector<CallBase*> work;
  for (BasicBlock& block : kernel) {
    for (Instruction& instruction : block) {
      if (auto* call = dyn_cast<CallBase>(&instruction)) work.push_back(call);
    }
  }
  unsigned size = kernel.getInstructionCount();
  while (!work.empty() && size <= kMostInstructions) {
    CallBase* call = work.pop_back_val();
    if (call->getCalledFunction()->isDeclaration()) continue;
    size += call->getCalledFunction()->getInstructionCount();
    InlineFunctionInfo inlined;
    if (!InlineFunction(*call, inlined, false, nullptr, false).isSuccess())
      throw Declined("it calls a function that cannot be inlined");
    append_range(work, inlined.InlinedCallSites);
  }
  if (size > kMostInstructions) throw Declined("it is too large");
  for (const ThreadCall call : threadCalls(kernel)) {
    if (call.op() != Op::Exit) continue;
    BasicBlock* block = call.instruction()->getParent();
    block->erase(call.instruction()->getIterator(), block->end());
    ReturnInst::Create(kernel.getContext(), block);
  }
}

void rebaseInductions(Function& kernel) {
  const LoopAnalyses analyses(kernel);
  for (const Loop* loop : analyses.loops().getLoopsInPreorder()) {
    if (!loop->isLoopSimplifyForm()) continue;
    for (PHINode& phi : make_early_inc_range(loop->getHeader()->phis())) rebase(phi, *loop);
  }
}

}  // namespace nogpu::codegen
