#include "device/exec/launch.hpp"
#include "device/exec/scheduler.hpp"

namespace nogpu::device {
namespace {

class ChunkJob : public Job {
 public:
  ChunkJob(std::size_t count, int priority, std::function<void(std::size_t)> chunk,
           std::function<void()> done, std::shared_ptr<abi::SchedulingPolicy> policy)
      : count_(count),
        priority_(priority),
        chunk_(std::move(chunk)),
        done_(std::move(done)),
        policy_(std::move(policy)) {}

  const std::shared_ptr<abi::SchedulingPolicy>& policy() const override { return policy_; }
  int priority() const override { return priority_; }
  bool hasUnclaimedWork() const override { return next_ < count_; }
  std::unique_ptr<Task> startTask(Worker& worker) override { return std::make_unique<Runner>(*this, worker); }
  void finish() override { std::exchange(done_, nullptr)(); }

 private:
  class Runner : public Task {
   public:
    Runner(ChunkJob& job, const Worker& worker) : job_(job), worker_(worker) {}
    Step run() override {
      for (std::size_t index = job_.next_++; index < job_.count_; index = job_.next_++) {
        job_.chunk_(index);
        if (!worker_.mayCarryOn()) break;
      }
      return Step::Finished;
    }

   private:
    ChunkJob& job_;
    const Worker& worker_;
  };

  std::size_t count_;
  int priority_;
  std::function<void(std::size_t)> chunk_;
  std::function<void()> done_;
  std::shared_ptr<abi::SchedulingPolicy> policy_;
  std::atomic<std::size_t> next_ = 0;
};

}  // namespace

void startChunks(std::size_t count, int priority, std::function<void(std::size_t)> chunk,
                 std::function<void()> done, std::shared_ptr<abi::SchedulingPolicy> policy) {
  schedule(std::make_shared<ChunkJob>(count, priority, std::move(chunk), std::move(done), std::move(policy)));
}

}  // namespace nogpu::device
