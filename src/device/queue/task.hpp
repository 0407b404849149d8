#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "device/queue/command.hpp"

namespace nogpu::device {

class QueuedTask;
using TaskPtr = std::shared_ptr<QueuedTask>;

// A node in the graph of pending work. With no command it only marks a point in time.
class QueuedTask final : public Activity, public std::enable_shared_from_this<QueuedTask> {
 public:
  using Clock = std::chrono::steady_clock;

  QueuedTask(CommandPtr command, ExecutionContext& context, int priority)
      : Activity(context, priority), command_(std::move(command)) {
    if (abi::eventSink != nullptr) setOrder(abi::eventSink->makeOrder());
  }

  // Only before release(). `earlier` may be null.
  void dependOn(const TaskPtr& earlier);
  // Only before release(). The task's kernel can wait for `earlier` from inside.
  void addPrerequisite(TaskPtr earlier);
  // Lets the task start once its dependencies have finished.
  void release();
  void finish() override;
  void signal() override;
  bool prerequisitesEnded() const override;

  // A point that is reached when this task signals, or else when it finishes.
  TaskPtr signalPoint();
  // For such a point, its task. Null for others.
  TaskPtr signaller() const { return signaller_.lock(); }

  bool finished() const { return finished_.load(std::memory_order_acquire); }
  // Only for a task with no command.
  Clock::time_point finishTime() const { return finishTime_; }
  // The same, for an answer that the program gets.
  bool query() const;
  // Blocks a host thread.
  void wait();
  // The same, for a wait that the program cannot count on.
  void awaitFinish();

 private:
  // Most tasks have one dependent, which then needs no allocation.
  class List {
   public:
    void push(TaskPtr task);
    // Null if it is empty.
    TaskPtr pop();

   private:
    TaskPtr first_;
    std::vector<TaskPtr> rest_;
  };

  void complete(List& ready);
  static void startAll(List& ready);

  CommandPtr command_;
  TaskPtr self_;  // while the command runs
  std::atomic<int> blockers_ = 1;
  std::atomic<int> finished_ = 0;
  std::mutex mutex_;
  bool hasSleepers_ = false;
  bool signalled_ = false;
  List dependents_;
  TaskPtr signalPoint_;
  std::weak_ptr<QueuedTask> signaller_;
  std::vector<TaskPtr> prerequisites_;
  Clock::time_point finishTime_;
};

inline bool isPending(const TaskPtr& task) { return task && !task->finished(); }

// Whether later work must still be ordered after it. To the checkers, work that happens to have finished is
// pending until the host has learned so.
inline bool isUnsettled(const TaskPtr& task) {
  return isPending(task) || (task && task->order() && !task->order()->hostHasSeen());
}

}  // namespace nogpu::device
