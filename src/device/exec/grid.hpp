#pragma once

#include <chrono>
#include <random>

#include "abi/kernel_context.hpp"
#include "device/exec/block_memory.hpp"
#include "device/exec/device_runtime.hpp"
#include "device/exec/kernel_code.hpp"
#include "device/exec/scheduler.hpp"

namespace nogpu::device {

struct ClusterRange {
  std::uint64_t next = 0;
  std::uint64_t end = 0;
  bool empty() const { return next >= end; }
};

// One run of a launch. Its tasks claim clusters in index order.
class Grid : public Job {
 public:
  explicit Grid(Launch launch);
  void begin(std::function<void(std::optional<Error>)> done, Overlap overlap);

  const Launch& launch() const { return launch_; }
  Launch takeLaunch() && { return std::move(launch_); }
  // The exact engine's code gives way to vector code once that is compiled.
  const Executable& bestExecutable();
  Dim3 clusterSize() const { return launch_.cluster.value_or(Dim3{}); }
  Dim3 sizeInClusters() const { return sizeInClusters_; }
  // Only under a seed, when the grid has one worker.
  std::mt19937_64& random() { return *random_; }
  std::uint64_t id() const { return id_; }
  std::uint64_t workspaceAddress() const { return workspace_ ? workspace_->address() : 0; }
  DeviceRuntime& deviceRuntime();
  abi::KernelWatch* watch() const { return watch_.get(); }
  const abi::SmPlaces& places() const { return policy() ? policy()->places() : launch_.context->allSms(); }

  ClusterRange claim();
  // Takes a cluster that has not started out of the launch, and gives its first block.
  std::optional<Dim3> cancelNextCluster();
  Dim3 firstBlockOf(std::uint64_t cluster) const;
  // Whether the GPU could hold one more cluster.
  bool fitsBeside(std::size_t residentClusters);
  // Of blocks that have signalled their dependents or ended.
  void countSignals(std::uint64_t blocks);
  bool prerequisitesEnded() const { return !overlap_.prerequisitesEnded || overlap_.prerequisitesEnded(); }
  // Whether a fault or the timeout has ended the context's work.
  bool mustStop();

  const std::shared_ptr<abi::SchedulingPolicy>& policy() const final { return launch_.policy; }
  int priority() const override { return launch_.priority; }
  bool hasUnclaimedWork() const override { return nextCluster_ < clusterCount_; }
  bool takesAnotherWorker(std::size_t tasks) const override {
    return tasks == 0 || (!random_ && tasks < clusterCount_);
  }
  std::unique_ptr<Task> startTask(Worker& worker) override;
  void finish() override;
  bool canWait() const override { return canWait_; }
  std::uint64_t claimedParts() const override { return nextCluster_; }
  bool hasRoomBeside(std::size_t resident) override;
  std::string describeStall() override;
  void noteDeadlock(const Task& task) override {
    if (watch_) watch_->deadlock(task.describeWait());
  }
  bool hostCanWake() const override { return launch_.context->memory().sharesMemory(); }
  // Says why, naming the kernel, and makes the error sticky.
  void abort(const Error& cause) override;

 private:
  std::int64_t elapsed() const;
  int smCount() const { return policy() ? policy()->smCount : launch_.context->gpu().smCount; }
  int blocksPerSm();
  std::size_t mostResidentClusters();
  void recordUsage(const Executable& executable, std::int64_t until);

  Launch launch_;
  std::atomic<const Executable*> executable_;
  bool canWait_;
  Dim3 sizeInClusters_;
  std::uint64_t id_;
  std::uint64_t clusterCount_;
  std::optional<BlockMemoryPool::Lease> workspace_;
  std::function<void(std::optional<Error>)> done_;
  std::chrono::steady_clock::time_point started_;
  std::atomic<std::int64_t> recordedUntil_ = 0;  // nanoseconds from the start
  Overlap overlap_;
  std::shared_ptr<abi::KernelWatch> watch_;
  std::atomic<std::uint64_t> signalledBlocks_ = 0;
  std::unique_ptr<std::mt19937_64> random_;
  std::mutex deviceRuntimeMutex_;
  std::unique_ptr<DeviceRuntime> deviceRuntime_;
  std::once_flag askedResidency_;
  int blocksPerSm_ = 1;
  alignas(64) std::atomic<std::uint64_t> nextCluster_ = 0;
};

}  // namespace nogpu::device
