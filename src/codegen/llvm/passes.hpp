#pragma once

// Passes over thread IR that both engines use. compile.cpp gives their order.

#include <optional>

#include "codegen/kernel_object.hpp"
#include "codegen/llvm/thread_call.hpp"

namespace llvm {
class DominatorTree;
class LoopInfo;
class ScalarEvolution;
}  // namespace llvm

namespace nogpu::codegen {

// Makes each float NaN that arithmetic produces 0x7FFFFFFF, where its bits can be seen. Needs SSA form.
void canonicalizeNans(llvm::Function& function);

// Calls Routine::PeerAtomic before each atomic in global memory.
void reportPeerAtomics(llvm::Function& function);

inline constexpr unsigned kMostThreadsPerBlock = 1024;

// How a block's threads form groups.
struct GroupLayout {
  unsigned size = 1;
  std::optional<Dim3> block;
  bool withinRow = true;  // a group's threads differ only in x
  std::optional<std::uint32_t> stackBytes;
  bool defersCopies = false;

  // If a group is several whole rows of a useful length: that length. Otherwise 0.
  unsigned wholeRowLength() const {
    return !withinRow && block && block->x >= 4 && size % block->x == 0 ? block->x : 0;
  }
  unsigned mostGroups() const {
    return divideRoundingUp(block ? block->count() : kMostThreadsPerBlock, size);
  }
};

// Expresses thread indexes, and the kernel's `stackTop`, through Op::Group and Op::Lane.
void expandThreadIndexes(llvm::Function& function, bool isKernel, const GroupLayout& layout);

struct LoopFacts {
  bool hasLoops = false;
  bool canWait = false;
};

// Puts Op::Poll at the end of each loop that may wait for another thread, and Op::Budget in other long loops.
LoopFacts insertYields(llvm::Module& module);

// Loop and range analyses of one function, valid until its control flow changes.
class LoopAnalyses {
 public:
  explicit LoopAnalyses(llvm::Function& function);
  ~LoopAnalyses();
  LoopAnalyses(const LoopAnalyses&) = delete;
  LoopAnalyses& operator=(const LoopAnalyses&) = delete;

  llvm::DominatorTree& dominators() const;
  llvm::LoopInfo& loops() const;
  llvm::ScalarEvolution& evolution() const;
  bool hasIrreducibleLoops() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nogpu::codegen
