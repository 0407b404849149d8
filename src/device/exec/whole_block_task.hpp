#pragma once

#include "device/exec/block_task.hpp"

namespace nogpu::device {

// For vector code that loops over a block's warps itself, and so needs one fiber for all of them.
class WholeBlockTask final : public BlockTask {
 public:
  WholeBlockTask(Grid& grid, Worker& worker, BlockRange blocks);
  ~WholeBlockTask() override;
  WholeBlockTask(const WholeBlockTask&) = delete;
  WholeBlockTask& operator=(const WholeBlockTask&) = delete;

 private:
  static const abi::Calls& calls();
  Step runBlocks() override;
  void fiberMain() override;

  std::byte* stackTop_;
  FiberState fiber_ = nullptr;
  bool finished_ = true;
};

}  // namespace nogpu::device
