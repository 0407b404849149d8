#pragma once

#include <chrono>

#include "abi/kernel_context.hpp"
#include "device/exec/block_memory.hpp"
#include "device/exec/kernel_code.hpp"
#include "device/exec/scheduler.hpp"

namespace nogpu::device {

struct BlockRange {
  std::uint64_t next = 0;
  std::uint64_t end = 0;
  bool empty() const { return next >= end; }
};

// One run of a launch. Its tasks claim blocks in index order.
class Grid : public Job {
 public:
  explicit Grid(Launch launch);
  void begin(std::function<void(std::optional<Error>)> done);

  const Launch& launch() const { return launch_; }
  const Executable& executable() const { return executable_; }
  std::uint64_t id() const { return id_; }
  std::uint64_t workspaceAddress() const { return workspace_ ? workspace_->address() : 0; }

  BlockRange claim();
  // Whether a fault or the timeout has ended the context's work.
  bool mustStop();

  int priority() const override { return launch_.priority; }
  bool hasUnclaimedWork() const override { return nextBlock_ < blockCount_; }
  std::unique_ptr<Task> startTask(Worker& worker) override;
  void finish() override;
  bool canWait() const override { return executable_.object.traits.canWait; }
  std::uint64_t claimedParts() const override { return nextBlock_; }
  bool hasRoomBeside(std::size_t resident) override;
  std::string describeStall(std::size_t resident) override;
  bool hostCanWake() const override { return launch_.context->memory().sharesMemory(); }
  // Says why, naming the kernel, and makes the error sticky.
  void abort(const Error& cause) override;

 private:
  int blocksPerSm();

  Launch launch_;
  const Executable& executable_;
  std::uint64_t id_;
  std::uint64_t blockCount_;
  std::optional<BlockMemoryPool::Lease> workspace_;
  std::function<void(std::optional<Error>)> done_;
  std::chrono::steady_clock::time_point started_;
  std::once_flag askedResidency_;
  int blocksPerSm_ = 1;
  alignas(64) std::atomic<std::uint64_t> nextBlock_ = 0;
};

}  // namespace nogpu::device
