#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "abi/scheduling_policy.hpp"
#include "device/exec/stack_pool.hpp"
#include "support/error.hpp"

namespace nogpu::device {

// What a task may use of the worker that runs it.
class Worker {
 public:
  StackPool& stacks() { return stacks_; }
  // Whether a task that has finished its part may claim another without asking the scheduler.
  bool mayCarryOn() const {
    return alone_ && changes_->load(std::memory_order_relaxed) == changesSeen_ && !turnIsOver();
  }

 private:
  friend class Scheduler;
  bool turnIsOver() const { return turnEnd_ && std::chrono::steady_clock::now() >= *turnEnd_; }

  StackPool stacks_;
  const std::atomic<std::uint64_t>* changes_ = nullptr;  // of the jobs and their policies
  std::uint64_t changesSeen_ = 0;
  std::optional<std::chrono::steady_clock::time_point> turnEnd_;
  bool alone_ = false;
};

// A part of a job, such as a resident block. It stays on one worker.
class Task {
 public:
  enum class Step : std::uint8_t {
    Finished,
    Working,  // it gave way to others, and has more to do
    Polling,  // it waits for memory or time, and may also be getting on by itself
    Stuck,    // it cannot go on until someone else writes
  };
  virtual ~Task() = default;
  virtual Step run() = 0;
  // Who waits for what, while it is stuck.
  virtual std::string describeWait() const { return {}; }
};

class Job {
 public:
  virtual ~Job() = default;
  // Null for none. Priorities order the jobs of one policy.
  virtual const std::shared_ptr<abi::SchedulingPolicy>& policy() const = 0;
  virtual int priority() const = 0;
  virtual bool hasUnclaimedWork() const = 0;
  virtual bool takesAnotherWorker(std::size_t /*tasks*/) const { return true; }
  // Null if there is nothing left to claim.
  virtual std::unique_ptr<Task> startTask(Worker& worker) = 0;
  // Called once, after the last task has been destroyed.
  virtual void finish() = 0;

  // The rest is for jobs whose tasks can wait for one another.
  virtual bool canWait() const { return false; }
  virtual std::uint64_t claimedParts() const { return 0; }
  // Whether one more task fits beside `resident` others. The answer can be slow the first time.
  virtual bool hasRoomBeside(std::size_t /*resident*/) { return true; }
  // For the checkers: the task is one of those that nothing can wake.
  virtual void noteDeadlock(const Task& /*task*/) {}
  virtual std::string describeStall() { return {}; }
  virtual bool hostCanWake() const { return true; }
  virtual void abort(const Error& /*cause*/) {}
};

// Hands the job to the process's one pool of workers, which starts on first use.
void schedule(std::shared_ptr<Job> job);

// Makes the workers ask the policies again, and gives a number for this change.
std::uint64_t notePolicyChange();
// Whether no worker still acts on what the policies said before that change.
bool workersHaveSeen(std::uint64_t change);

}  // namespace nogpu::device
