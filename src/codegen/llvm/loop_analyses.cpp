#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>

#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {
using namespace llvm;

struct LoopAnalyses::State {
  explicit State(Function& of)
      : function(of),
        library(libraryFacts),
        assumptions(of),
        dominators(of),
        loops(dominators),
        evolution(of, library, assumptions, dominators, loops) {}

  Function& function;
  TargetLibraryInfoImpl libraryFacts;
  TargetLibraryInfo library;
  AssumptionCache assumptions;
  DominatorTree dominators;
  LoopInfo loops;
  ScalarEvolution evolution;
};

LoopAnalyses::LoopAnalyses(Function& function) : state_(std::make_unique<State>(function)) {}
LoopAnalyses::~LoopAnalyses() = default;

DominatorTree& LoopAnalyses::dominators() const { return state_->dominators; }
LoopInfo& LoopAnalyses::loops() const { return state_->loops; }
ScalarEvolution& LoopAnalyses::evolution() const { return state_->evolution; }

bool LoopAnalyses::hasIrreducibleLoops() const {
  ReversePostOrderTraversal<const Function*> order(&state_->function);
  return containsIrreducibleCFG<const BasicBlock*>(order, state_->loops);
}

}  // namespace nogpu::codegen
