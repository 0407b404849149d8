#include "device/exec/whole_block_task.hpp"

namespace nogpu::device {

WholeBlockTask::WholeBlockTask(const BlockPlace& place)
    : BlockTask(place, calls()), stackTop_(stacks().take()) {}

WholeBlockTask::~WholeBlockTask() { stacks().giveBack(stackTop_); }

const abi::Calls& WholeBlockTask::calls() {
  static const abi::Calls kCalls = [] {
    abi::Calls calls = commonCalls();
    calls.yield = [](abi::KernelContext* context) {
      auto& self = from<WholeBlockTask>(context);
      self.refillBudget();
      self.suspend();
    };
    calls.awaitPrerequisites = [](abi::KernelContext* context, std::uint32_t /*site*/) {
      auto& self = from<WholeBlockTask>(context);
      while (!self.grid().prerequisitesEnded()) {
        self.step_ = Step::Stuck;
        self.suspend();
      }
      context->hasPrerequisites = 0;
    };
    return calls;
  }();
  return kCalls;
}

Task::Step WholeBlockTask::runBlocks() {
  if (std::exchange(step_, Step::Working) == Step::Finished) fiber_ = makeFiber(stackTop_);
  fiber_ = resume(fiber_, stackTop_);
  return step_;
}

void WholeBlockTask::fiberMain() {
  while (advanceBlock()) callEntry();
  step_ = Step::Finished;
}

}  // namespace nogpu::device
