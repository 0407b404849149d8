#include "device/queue/task.hpp"

#include <algorithm>
#include <thread>

#include "device/exec/launch.hpp"

namespace nogpu::device {
namespace {

// Sleeping and waking cost more than a short kernel. A longer spin would take a core from the workers.
constexpr std::chrono::microseconds kSpinTime{50};

}  // namespace

void QueuedTask::List::push(TaskPtr task) {
  if (first_) {
    rest_.push_back(std::move(task));
  } else {
    first_ = std::move(task);
  }
}

TaskPtr QueuedTask::List::pop() {
  if (first_ || rest_.empty()) return std::move(first_);
  TaskPtr last = std::move(rest_.back());
  rest_.pop_back();
  return last;
}

void QueuedTask::dependOn(const TaskPtr& earlier) {
  if (order() && earlier) order()->follow(earlier->order(), abi::Order::Edge::End);
  if (!isPending(earlier)) return;
  const std::scoped_lock lock(earlier->mutex_);
  if (earlier->finished()) return;
  earlier->dependents_.push(shared_from_this());
  ++blockers_;
}

void QueuedTask::addPrerequisite(TaskPtr earlier) {
  if (order()) order()->follow(earlier->order(), abi::Order::Edge::Prerequisite);
  prerequisites_.push_back(std::move(earlier));
}

void QueuedTask::release() {
  if (--blockers_ > 0) return;
  List ready;
  ready.push(shared_from_this());
  startAll(ready);
}

void QueuedTask::finish() {
  const TaskPtr self = std::move(self_);
  List ready;
  complete(ready);
  startAll(ready);
}

void QueuedTask::signal() {
  std::unique_lock lock(mutex_);
  signalled_ = true;
  const TaskPtr point = signalPoint_;
  lock.unlock();
  if (point) point->release();
}

bool QueuedTask::prerequisitesEnded() const { return std::ranges::none_of(prerequisites_, isPending); }

TaskPtr QueuedTask::signalPoint() {
  std::unique_lock lock(mutex_);
  if (signalPoint_) return signalPoint_;
  TaskPtr point = signalPoint_ = std::make_shared<QueuedTask>(nullptr, context(), 0);
  point->signaller_ = weak_from_this();
  if (order()) point->order()->follow(order(), abi::Order::Edge::Signal);
  const bool reached = signalled_;
  lock.unlock();
  if (reached) point->release();
  return point;
}

bool QueuedTask::query() const {
  if (!finished()) return false;
  if (order()) order()->showToHost();
  return true;
}

void QueuedTask::wait() {
  awaitFinish();
  query();
}

void QueuedTask::awaitFinish() {
  if (finished()) return;
  for (const auto end = Clock::now() + kSpinTime; Clock::now() < end;) {
    if (finished()) return;
    std::this_thread::yield();
  }
  const HostWaitScope waiting;
  {
    const std::scoped_lock lock(mutex_);
    hasSleepers_ = true;
  }
  finished_.wait(0);
}

void QueuedTask::complete(List& ready) {
  if (!command_) finishTime_ = Clock::now();
  command_.reset();  // first, so that the memory it holds is free by the time a waiter wakes
  prerequisites_.clear();
  bool wakes = false;
  TaskPtr point;
  {
    const std::scoped_lock lock(mutex_);
    finished_ = 1;
    wakes = hasSleepers_;
    if (!std::exchange(signalled_, true)) point = signalPoint_;
  }
  if (point) ready.push(std::move(point));
  if (wakes) finished_.notify_all();
  while (TaskPtr dependent = dependents_.pop()) {
    if (--dependent->blockers_ == 0) ready.push(std::move(dependent));
  }
}

// A loop, where recursion would overflow the stack on a long chain of instant commands.
void QueuedTask::startAll(List& ready) {
  while (TaskPtr next = ready.pop()) {
    QueuedTask& task = *next;
    task.self_ = std::move(next);
    if (task.order()) task.order()->begin();
    if (task.command_ && task.command_->start(task) == Command::Progress::Running) continue;
    next = std::move(task.self_);
    task.complete(ready);
  }
}

}  // namespace nogpu::device
