#include "device/exec/whole_block_task.hpp"

namespace nogpu::device {

WholeBlockTask::WholeBlockTask(Grid& grid, Worker& worker, BlockRange blocks)
    : BlockTask(grid, worker, blocks, calls()), stackTop_(stacks().take()) {}

WholeBlockTask::~WholeBlockTask() { stacks().giveBack(stackTop_); }

const abi::Calls& WholeBlockTask::calls() {
  static const abi::Calls kCalls = [] {
    abi::Calls calls = commonCalls();
    calls.yield = [](abi::KernelContext* context) {
      auto& self = from<WholeBlockTask>(context);
      self.refillBudget();
      self.suspend();
    };
    return calls;
  }();
  return kCalls;
}

Task::Step WholeBlockTask::runBlocks() {
  if (std::exchange(finished_, false)) fiber_ = makeFiber(stackTop_);
  fiber_ = resume(fiber_, stackTop_);
  return finished_ ? Step::Finished : Step::Working;
}

void WholeBlockTask::fiberMain() {
  while (advanceBlock()) callEntry();
  finished_ = true;
}

}  // namespace nogpu::device
