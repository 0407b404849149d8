#include "device/queue/task.hpp"

#include <thread>

#include "device/exec/launch.hpp"

namespace nogpu::device {
namespace {

// Sleeping and waking cost more than a short kernel. A longer spin would take a core from the workers.
constexpr std::chrono::microseconds kSpinTime{20};

}  // namespace

void Task::dependOn(const TaskPtr& earlier) {
  if (!isPending(earlier)) return;
  const std::scoped_lock lock(earlier->mutex_);
  if (earlier->finished()) return;
  earlier->dependents_.push_back(shared_from_this());
  ++blockers_;
}

void Task::release() {
  if (--blockers_ > 0) return;
  std::vector<TaskPtr> ready;
  start(shared_from_this(), ready);
  startAll(ready);
}

void Task::finish() {
  std::vector<TaskPtr> ready;
  complete(ready);
  startAll(ready);
}

void Task::wait() {
  if (finished()) return;
  for (const auto end = Clock::now() + kSpinTime; Clock::now() < end;) {
    if (finished()) return;
    std::this_thread::yield();
  }
  const HostWaitScope waiting;
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return finished(); });
}

void Task::complete(std::vector<TaskPtr>& ready) {
  command_.reset();  // first, so that the memory it holds is free by the time a waiter wakes
  std::vector<TaskPtr> dependents;
  {
    const std::scoped_lock lock(mutex_);
    finishTime_ = Clock::now();
    finished_.store(true, std::memory_order_release);
    dependents.swap(dependents_);
  }
  ended_.notify_all();
  for (TaskPtr& dependent : dependents) {
    if (--dependent->blockers_ == 0) ready.push_back(std::move(dependent));
  }
}

void Task::start(const TaskPtr& self, std::vector<TaskPtr>& ready) {
  if (!command_ || command_->start(self) == Command::Progress::Finished) complete(ready);
}

// A loop, where recursion would overflow the stack on a long chain of instant commands.
void Task::startAll(std::vector<TaskPtr>& ready) {
  std::vector<TaskPtr> batch;
  while (!ready.empty()) {
    batch.swap(ready);
    for (const TaskPtr& task : batch) task->start(task, ready);
    batch.clear();
  }
}

}  // namespace nogpu::device
