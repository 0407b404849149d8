#pragma once

#include "codegen/llvm/vector/masked_flow.hpp"

namespace nogpu::codegen {

// Barriers, waits and the operations across a warp. A group is a whole warp wherever these need the runtime.
class VectorSync {
 public:
  VectorSync(Lanes& lanes, MaskedFlow& flow)
      : lanes_(lanes), flow_(flow), context_(lanes.context()), builder_(context_.builder()) {}

  llvm::Value* barrier(ThreadCall call);
  llvm::Value* warpOperation(ThreadCall call);
  llvm::Value* warpRoutine(ThreadCall call);
  // Gives the lanes of the warp that are at this site, once those on other fibers have caught up.
  llvm::Value* converge(ThreadCall call);
  llvm::Value* giveWay(ThreadCall call);
  void poll(ThreadCall call);
  void sleep(ThreadCall call);

 private:
  llvm::Value* word(unsigned value) { return builder_.getInt32(value); }
  llvm::Value* running() { return lanes_.bits(lanes_.mask()); }
  llvm::Value* separated();
  llvm::Value* ofFirstLane(llvm::Value* value);
  llvm::Value* amongRunningLanes(ThreadCall call);
  llvm::Value* acrossFibers(ThreadCall call);
  llvm::Value* participants(llvm::Value* members);
  llvm::Value* shuffle(ThreadCall call);
  llvm::Value* permute(llvm::Value* values, llvm::Value* sources);
  llvm::Value* reduce(ReduceOp op, llvm::Value* lanes, llvm::Value* values);
  // Gives each lane `resultOf` the lanes that share its key.
  llvm::Value* forEachKey(llvm::Value* keys, llvm::function_ref<llvm::Value*(llvm::Value* lanes)> resultOf);

  Lanes& lanes_;
  MaskedFlow& flow_;
  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
};

}  // namespace nogpu::codegen
