#pragma once

#include <llvm/ADT/BitVector.h>

#include <vector>

#include "codegen/llvm/passes.hpp"
#include "codegen/llvm/vector/shape.hpp"

namespace nogpu::codegen {

// Blocks have one fixed order, and a group always runs the earliest block that has lanes waiting for it. So
// lanes that part meet again as early as they can, and a branch that they all take alike stays a plain
// branch.
struct BlockPlan {
  llvm::BasicBlock* block = nullptr;
  unsigned index = 0;
  llvm::BitVector waiting;      // the later blocks at which other lanes may wait while this one runs
  bool mayBeEmpty = false;      // it can be reached with no lanes, and is then skipped
  bool merges = false;          // lanes can reach it at different times
  bool diverges = false;        // its branch can send lanes both ways
  bool mayBeSeparated = false;  // some of the warp's lanes may be running on another fiber
  bool hasAllLanes() const { return waiting.none(); }
};

// The control flow and the shapes of a kernel, which depend on each other.
class Plan {
 public:
  // Needs reducible loops in simplified and LCSSA form, whose latches have one successor.
  Plan(llvm::Function& function, const LoopAnalyses& analyses, unsigned width, bool needsFibers);

  const std::vector<BlockPlan>& blocks() const { return blocks_; }
  const BlockPlan& of(const llvm::BasicBlock* block) const { return blocks_[indexes_.at(block)]; }
  Shape shape(llvm::Value* value) const;
  // Lanes that branch there simply end.
  static bool isExit(const llvm::BasicBlock* block);
  // The last block that every lane passes, once only, on its way to `block`.
  const llvm::BasicBlock* approachTo(const llvm::BasicBlock* block) const;
  // Whether its warps must be able to stop anywhere, and so each need a fiber.
  bool needsFibers() const { return needsFibers_; }

 private:
  void orderBlocks(llvm::Function& function);
  void deriveShapes(const BlockPlan& plan);
  void followBranch(BlockPlan& plan);
  void moveOn(llvm::BitVector waiting);
  void findSeparations();
  void raise(bool& flag) { changed_ = !std::exchange(flag, true) || changed_; }

  const LoopAnalyses& analyses_;
  unsigned width_;
  std::vector<BlockPlan> blocks_;
  llvm::DenseMap<const llvm::BasicBlock*, unsigned> indexes_;
  llvm::DenseMap<const llvm::Value*, Shape> shapes_;
  bool changed_ = false;
  bool needsFibers_;
};

// Whether a thread can wait there for others of its block.
bool waitsForSiblings(ThreadCall call);

}  // namespace nogpu::codegen
