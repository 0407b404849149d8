#pragma once

#include <memory>
#include "abi/kernel_context.hpp"
#include "device/async/pending_copies.hpp"
#include "device/async/pending_fabric.hpp"
#include "device/exec/block_memory.hpp"

namespace nogpu::device {

// What the blocks of a running cluster share. They are all on one worker. A plain block is a cluster of one.
class Cluster {
 public:
  Cluster(BlockMemoryPool& pool, unsigned blocks, unsigned threadsPerBlock)
      : memory_(pool, abi::kBlockMemorySlackBytes + (std::uint64_t{blocks} * abi::kSharedWindowBytes)),
        blocks_(blocks),
        threads_(blocks * threadsPerBlock) {}

  unsigned blocks() const { return blocks_; }
  std::uint64_t sharedWindow(unsigned rank) const { return memory_.address() + offsetOf(rank); }
  std::byte* shared(unsigned rank) const { return memory_.host() + offsetOf(rank); }

  PendingCopies& pendingCopies() { return pendingCopies_; }
  PendingFabric& pendingFabric() { return pendingFabric_; }
  std::shared_ptr<void>& checkerState() { return checkerState_; }

  // The cluster's barrier. It waits for no thread that has exited.
  std::uint64_t phase() const { return phase_; }
  void arrive(unsigned threads) {
    arrived_ += threads;
    if (arrived_ + exited_ < threads_) return;
    arrived_ = 0;
    ++phase_;
  }
  void exit(unsigned threads, unsigned ofWhichArrived) {
    exited_ += threads;
    arrived_ -= ofWhichArrived;
    arrive(0);
    if (exited_ == threads_) exited_ = 0;
  }

 private:
  static std::uint64_t offsetOf(unsigned rank) {
    return abi::kBlockMemorySlackBytes + (std::uint64_t{rank} * abi::kSharedWindowBytes);
  }

  BlockMemoryPool::Lease memory_;
  unsigned blocks_;
  unsigned threads_;
  unsigned arrived_ = 0;
  unsigned exited_ = 0;
  std::uint64_t phase_ = 0;
  PendingCopies pendingCopies_;
  PendingFabric pendingFabric_;
  std::shared_ptr<void> checkerState_;
};

}  // namespace nogpu::device
