#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace nogpu::device {

class ExecutionContext;
class Task;
using TaskPtr = std::shared_ptr<Task>;

// Work that a stream can hold.
class Command {
 public:
  enum class Progress : std::uint8_t { Finished, Running };

  virtual ~Command() = default;

  // Runs on whichever thread ended the last dependency, so it may neither block nor throw. A command that is
  // Running calls task->finish() later, which destroys it, perhaps before start() has returned.
  virtual Progress start(const TaskPtr& task) = 0;
};

// One run of a command: a node in the graph of pending work. With no command it only marks a point in time.
class Task : public std::enable_shared_from_this<Task> {
 public:
  using Clock = std::chrono::steady_clock;

  Task(std::unique_ptr<Command> command, ExecutionContext& context, int priority)
      : command_(std::move(command)), context_(context), priority_(priority) {}

  // Only before release(). `earlier` may be null.
  void dependOn(const TaskPtr& earlier);
  // Lets the task start once its dependencies have finished.
  void release();
  void finish();

  // Only until the task has finished.
  ExecutionContext& context() const { return context_; }
  int priority() const { return priority_; }

  bool finished() const { return finished_.load(std::memory_order_acquire); }
  Clock::time_point finishTime() const { return finishTime_; }
  // Blocks a host thread.
  void wait();

 private:
  void complete(std::vector<TaskPtr>& ready);
  void start(const TaskPtr& self, std::vector<TaskPtr>& ready);
  static void startAll(std::vector<TaskPtr>& ready);

  std::unique_ptr<Command> command_;
  ExecutionContext& context_;
  const int priority_;
  std::atomic<int> blockers_ = 1;
  std::atomic<bool> finished_ = false;
  Clock::time_point finishTime_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<TaskPtr> dependents_;
};

inline bool isPending(const TaskPtr& task) { return task && !task->finished(); }

}  // namespace nogpu::device
