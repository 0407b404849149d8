#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "device/exec/stack_pool.hpp"
#include "support/error.hpp"

namespace nogpu::device {

// What a task may use of the worker that runs it.
class Worker {
 public:
  StackPool& stacks() { return stacks_; }
  // Whether a task that has finished its part may claim another without asking the scheduler.
  bool mayCarryOn() const { return alone_ && jobsAdded_->load(std::memory_order_relaxed) == jobsSeen_; }

 private:
  friend class Scheduler;
  StackPool stacks_;
  const std::atomic<std::uint64_t>* jobsAdded_ = nullptr;
  std::uint64_t jobsSeen_ = 0;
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
  virtual std::string describeStall() { return {}; }
  virtual bool hostCanWake() const { return true; }
  virtual void abort(const Error& /*cause*/) {}
};

// Hands the job to the process's one pool of workers, which starts on first use.
void schedule(std::shared_ptr<Job> job);

}  // namespace nogpu::device
