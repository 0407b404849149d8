#include "device/queue/child_work.hpp"

#include <driver_types.h>

#include <atomic>

#include "device/queue/commands.hpp"

namespace nogpu::device {
namespace {

using Kind = ChildStream::Kind;

// Never used twice, so that a handle from another grid is refused.
std::uint64_t newHandle() {
  static std::atomic<std::uint64_t> last = std::uint64_t{1} << 32;
  return ++last;
}

}  // namespace

ChildWork::ChildWork(ExecutionContext& context, int priority, std::size_t mostPending)
    : context_(context),
      priority_(priority),
      mostPending_(mostPending),
      beforeTail_(makeTask(nullptr)),
      tail_(beforeTail_) {}

TaskPtr ChildWork::makeTask(CommandPtr command) const {
  return std::make_shared<QueuedTask>(std::move(command), context_, priority_);
}

TaskPtr& ChildWork::lastIn(ChildStream stream) {
  if (stream.kind == Kind::FireAndForget || stream.kind == Kind::Tail)
    fail(CUDA_ERROR_INVALID_VALUE, "the fire-and-forget and tail streams take no events");
  if (stream.kind == Kind::Named && !streams_.contains(stream))
    fail(CUDA_ERROR_INVALID_HANDLE, "a kernel can use only the live streams that its own grid made");
  return streams_[stream];
}

TaskPtr& ChildWork::recordedBy(std::uint64_t event) {
  if (!events_.contains(event))
    fail(CUDA_ERROR_INVALID_HANDLE, "a kernel can use only the live events that its own grid made");
  return events_[event];
}

std::uint64_t ChildWork::createStream() {
  const std::scoped_lock lock(mutex_);
  return streams_.try_emplace({Kind::Named, newHandle()}).first->first.id;
}

void ChildWork::destroyStream(std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  lastIn({Kind::Named, handle});
  streams_.erase({Kind::Named, handle});
}

std::uint64_t ChildWork::createEvent() {
  const std::scoped_lock lock(mutex_);
  return events_.try_emplace(newHandle()).first->first;
}

void ChildWork::destroyEvent(std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  recordedBy(handle);
  events_.erase(handle);
}

void ChildWork::submit(ChildStream stream, CommandPtr command) {
  const TaskPtr task = makeTask(std::move(command));
  if (parent_) task->order()->submit();
  {
    const std::scoped_lock lock(mutex_);
    if (stream.kind == Kind::Tail) {
      // Only these are sure to be pending together. How many others are depends on the GPU's timing.
      if (tailLength_ == mostPending_) {
        fail(static_cast<CUresult>(cudaErrorLaunchPendingCountExceeded),
             "{} tail launches are pending; cudaLimitDevRuntimePendingLaunchCount raises that", tailLength_);
      }
      ++tailLength_;
      task->dependOn(std::exchange(tail_, task));
    } else {
      if (stream.kind != Kind::FireAndForget) task->dependOn(std::exchange(lastIn(stream), task));
      beforeTail_->dependOn(task);
    }
  }
  task->release();
}

void ChildWork::record(std::uint64_t event, ChildStream stream) {
  const std::scoped_lock lock(mutex_);
  recordedBy(event) = lastIn(stream);
}

void ChildWork::wait(ChildStream stream, std::uint64_t event) {
  const std::scoped_lock lock(mutex_);
  TaskPtr& last = lastIn(stream);
  const TaskPtr both = makeTask(nullptr);
  both->dependOn(recordedBy(event));
  both->dependOn(std::exchange(last, both));
  both->release();
}

void ChildWork::close(std::function<void()> done) {
  // Through the scheduler, or else a long line of descendants would end in one deep recursion.
  const TaskPtr end = makeTask(
      makeAction([priority = priority_, done = std::move(done), parent = parent_, last = tail_->order()] {
        if (parent) parent->absorb(*last);
        startChunks(1, priority, [](std::size_t /*chunk*/) {}, done);
      }));
  if (parent_) beforeTail_->order()->absorb(*parent_);
  end->dependOn(tail_);
  end->release();
  beforeTail_->release();
}

}  // namespace nogpu::device
