#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "abi/async_operations.hpp"
#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

// An inner loop with no more trips than this is paid for by the loop around it.
constexpr unsigned kMostUnbudgetedTrips = 4096;

using FunctionSet = SmallPtrSet<const Function*, 8>;

const Function* deviceCallee(const Instruction& instruction) {
  const auto* call = dyn_cast<CallInst>(&instruction);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  return callee != nullptr && !callee->isDeclaration() ? callee : nullptr;
}

// Whether it can learn of another thread's write, or of time passing, without a barrier.
bool observes(Instruction& instruction, const FunctionSet& observers) {
  const auto call = ThreadCall::match(&instruction);
  if (!call) return observers.contains(deviceCallee(instruction));
  switch (call->op()) {
    case Op::Load:
      return call->access().ordering == Ordering::Strong;
    case Op::Atomic:
      return !instruction.use_empty();
    default:
      return is_contained({Op::Fence, Op::Time, Op::Sleep}, call->op());
  }
}

FunctionSet findObservers(Module& module) {
  FunctionSet observers;
  for (bool grew = true; grew;) {
    grew = false;
    for (Function& function : module) {
      for (BasicBlock& block : function) {
        const bool found =
            any_of(block, [&](Instruction& instruction) { return observes(instruction, observers); });
        grew = (found && observers.insert(&function).second) || grew;
      }
    }
  }
  return observers;
}

// Walks back from branch conditions through all that they depend on inside a loop.
class Dependencies {
 public:
  Dependencies(const Loop& loop, ArrayRef<BasicBlock*> branching) : loop_(loop) {
    for (BasicBlock* block : branching) visit(block->getTerminator());
  }
  bool areOnlyCounters() const { return onlyCounters_; }
  bool carryState() const { return cyclic_; }

 private:
  void visit(Instruction* root) {
    SmallVector<std::pair<Instruction*, unsigned>> path{{root, 0}};
    while (!path.empty()) {
      auto& [instruction, nextOperand] = path.back();
      if (nextOperand == instruction->getNumOperands()) {
        finished_[instruction] = true;
        path.pop_back();
        continue;
      }
      auto* operand = dyn_cast<Instruction>(instruction->getOperand(nextOperand++));
      if (operand == nullptr || !loop_.contains(operand)) continue;
      const auto [state, isNew] = finished_.try_emplace(operand, false);
      cyclic_ = cyclic_ || (!isNew && !state->second);
      const bool merges = isa<PHINode>(operand) && operand->getParent() != loop_.getHeader();
      onlyCounters_ = onlyCounters_ && !merges && !operand->mayReadOrWriteMemory();
      if (isNew) path.emplace_back(operand, 0);
    }
  }

  const Loop& loop_;
  DenseMap<Instruction*, bool> finished_;
  bool onlyCounters_ = true;
  bool cyclic_ = false;
};

bool endsByCounting(const Loop& loop, const DominatorTree& dominators) {
  SmallVector<BasicBlock*> exiting;
  loop.getExitingBlocks(exiting);
  const auto runsEveryTrip = [&](BasicBlock* block) {
    return dominators.dominates(block, loop.getLoopLatch());
  };
  return !exiting.empty() && all_of(exiting, runsEveryTrip) && Dependencies(loop, exiting).areOnlyCounters();
}

// It lands all that it can at once, so a second call does nothing.
bool advancesMbarrier(ThreadCall call) {
  if (call.op() != Op::Routine || static_cast<abi::Routine>(call.detail()) != abi::Routine::Asynchronous)
    return false;
  const auto* detail = dyn_cast<ConstantInt>(call.operand(0));
  return detail != nullptr && std::bit_cast<abi::AsyncDetail>(detail->getZExtValue()).operation ==
                                  abi::AsyncOperation::AdvanceBarrier;
}

// Whether a trip that finds memory unchanged changes nothing itself, as when it waits for a flag or a lock.
bool isFutile(const Loop& loop) {
  const auto isIdle = [](Instruction& instruction) {
    const auto call = ThreadCall::match(&instruction);
    if (!call) return !instruction.mayReadOrWriteMemory();
    if (advancesMbarrier(*call)) return true;
    if (call->op() != Op::Atomic)
      return !is_contained({Op::Store, Op::Routine, Op::WarpRoutine, Op::Texture, Op::Time, Op::Barrier},
                           call->op());
    const auto* operand = dyn_cast<ConstantInt>(call->operand(1));
    const AtomicOp op = call->access().atomicOp;
    if (op == AtomicOp::CompareExchange || op == AtomicOp::Exchange) return true;
    return (op == AtomicOp::Add || op == AtomicOp::Or) && operand != nullptr && operand->isZero();
  };
  return all_of(loop.blocks(), [&](BasicBlock* block) { return all_of(*block, isIdle); }) &&
         !Dependencies(loop, loop.getBlocks()).carryState();
}

void insertPoll(Loop& loop, BasicBlock* backEdge, PollDetail detail, unsigned site) {
  IRBuilder<> builder(&loop.getHeader()->front());
  PHINode* iteration = builder.CreatePHI(builder.getInt32Ty(), 2);
  builder.SetInsertPoint(backEdge->getTerminator());
  ThreadCall::emit(builder, Op::Poll, builder.getVoidTy(), site, std::bit_cast<std::uint32_t>(detail),
                   iteration);
  Value* next = builder.CreateAdd(iteration, builder.getInt32(1));
  for (BasicBlock* from : predecessors(loop.getHeader())) {
    iteration->addIncoming(from == backEdge ? next : builder.getInt32(0), from);
  }
}

void insertBudget(BasicBlock* block) {
  IRBuilder<> builder(block->getTerminator());
  ThreadCall::emit(builder, Op::Budget, builder.getVoidTy(), 0, 0);
}

// Gives the back edge a block of its own, which only threads that go round again reach.
BasicBlock* isolateBackEdge(const Loop& loop) {
  BasicBlock* latch = loop.getLoopLatch();
  BasicBlock* header = loop.getHeader();
  BasicBlock* backEdge =
      BasicBlock::Create(header->getContext(), "again", header->getParent(), latch->getNextNode());
  BranchInst::Create(header, backEdge);
  latch->getTerminator()->replaceSuccessorWith(header, backEdge);
  for (PHINode& phi : header->phis()) {
    Value* incoming = phi.getIncomingValueForBlock(latch);
    phi.removeIncomingValueIf([&](unsigned i) { return phi.getIncomingBlock(i) == latch; }, false);
    phi.addIncoming(incoming, backEdge);
  }
  return backEdge;
}

struct LoopPlan {
  Loop* loop;
  bool waits = false;
  bool futile = false;
  bool contends = false;
  bool budgeted = false;
  unsigned site = 0;
};

LoopPlan plan(Loop& loop, const LoopAnalyses& analyses, const FunctionSet& observers, LoopFacts& facts) {
  LoopPlan result{&loop};
  bool observing = false;
  for (BasicBlock* block : loop.blocks()) {
    for (Instruction& instruction : *block) {
      if (!observes(instruction, observers)) continue;
      const auto call = ThreadCall::match(&instruction);
      if (call && call->accessesMemory()) result.site = call->site();
      result.contends = result.contends || !call || call->op() == Op::Atomic;
      observing = true;
    }
  }
  result.waits = observing && !endsByCounting(loop, analyses.dominators());
  result.futile = result.waits && isFutile(loop);
  const unsigned trips = analyses.evolution().getSmallConstantMaxTripCount(&loop);
  result.budgeted = trips == 0 || trips > kMostUnbudgetedTrips || !loop.isInnermost();
  facts.canWait = facts.canWait || result.waits;
  return result;
}

void insertYields(Function& function, const FunctionSet& observers, LoopFacts& facts) {
  const LoopAnalyses analyses(function);
  if (analyses.hasIrreducibleLoops()) {
    // These cannot be told apart, so they all give way on the budget.
    SmallVector<std::pair<const BasicBlock*, const BasicBlock*>> edges;
    FindFunctionBackedges(function, edges);
    for (const auto& edge : edges) insertBudget(const_cast<BasicBlock*>(edge.first));
    facts = {true, facts.canWait || observers.contains(&function)};
  }
  SmallVector<LoopPlan> plans;
  for (Loop* loop : analyses.loops().getLoopsInPreorder()) {
    if (loop->getLoopLatch() != nullptr) plans.push_back(plan(*loop, analyses, observers, facts));
  }
  for (const LoopPlan& loopPlan : plans) {
    facts.hasLoops = true;
    BasicBlock* backEdge = isolateBackEdge(*loopPlan.loop);
    if (loopPlan.waits) {
      insertPoll(*loopPlan.loop, backEdge, {loopPlan.futile, loopPlan.contends, 0}, loopPlan.site);
    } else if (loopPlan.budgeted) {
      insertBudget(backEdge);
    }
    if (!loopPlan.futile) continue;
    // A sleep may last no time at all, and here it would hide that the thread is stuck.
    for (BasicBlock* block : loopPlan.loop->blocks()) {
      for (const ThreadCall call : threadCalls(*block)) {
        if (call.op() == Op::Sleep) call.instruction()->eraseFromParent();
      }
    }
  }
}

}  // namespace

LoopFacts insertYields(Module& module) {
  const FunctionSet observers = findObservers(module);
  SmallVector<Function*> defined;
  for (Function& function : module) {
    if (!function.isDeclaration()) defined.push_back(&function);
  }
  LoopFacts facts;
  for (Function* function : defined) insertYields(*function, observers, facts);
  return facts;
}

}  // namespace nogpu::codegen
