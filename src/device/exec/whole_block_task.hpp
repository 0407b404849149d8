#pragma once

#include "device/exec/block_task.hpp"

namespace nogpu::device {

// For vector code that loops over a block's warps itself, and so needs one fiber for all of them.
class WholeBlockTask final : public BlockTask {
 public:
  explicit WholeBlockTask(const BlockPlace& place);
  ~WholeBlockTask() override;
  WholeBlockTask(const WholeBlockTask&) = delete;
  WholeBlockTask& operator=(const WholeBlockTask&) = delete;

  std::string describeWait() const override { return "its blocks wait for the kernel before it to end"; }

 private:
  static const abi::Calls& calls();
  Step runBlocks() override;
  void fiberMain() override;

  std::byte* stackTop_;
  FiberState fiber_ = nullptr;
  Step step_ = Step::Finished;
};

}  // namespace nogpu::device
