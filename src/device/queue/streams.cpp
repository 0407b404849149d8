#include "device/queue/streams.hpp"

#include <functional>
#include <utility>

namespace nogpu::device {
namespace {

// Deeper than a GPU's queue, so a program that does not block there does not block here.
constexpr std::uint64_t kCheckpointInterval = 4096;

}  // namespace

StreamSet::~StreamSet() {
  for (const TaskPtr& task : pending()) task->wait();
}

TaskPtr StreamSet::submit(const StreamPtr& stream, Submission submission) {
  CommandPtr retiring = submission.retiresLate ? submission.command : nullptr;
  auto task = std::make_shared<QueuedTask>(std::move(submission.command), context_,
                                           submission.priority.value_or(stream->priority));
  if (task->order()) task->order()->submit();
  for (const TaskPtr& earlier : submission.after) task->dependOn(earlier);
  TaskPtr longAgo;
  TaskPtr end = task;
  {
    const std::scoped_lock lock(mutex_);
    const bool sweeps = stream->kind == Stream::Kind::Legacy && busy_.size() > 1;
    if (sweeps || busy_.size() > nextSweep_) forgetIdleStreams();
    task->dependOn(all_.hold_);
    if (stream->group) task->dependOn(stream->group->hold_);
    for (const TaskPtr& point : submission.after) {
      if (auto signaller = point ? point->signaller() : nullptr)
        stream->signallers_.push_back(std::move(signaller));
    }
    std::erase_if(stream->signallers_, std::not_fn(isUnsettled));
    for (const TaskPtr& signaller : stream->signallers_) task->addPrerequisite(signaller);
    if (submission.overlaps && isUnsettled(stream->last_)) {
      task->dependOn(stream->lastStarted_->signalPoint());
      task->addPrerequisite(stream->last_);
      end = std::make_shared<QueuedTask>(nullptr, context_, 0);
      end->dependOn(stream->last_);
      end->dependOn(task);
    } else {
      task->dependOn(stream->last_);
    }
    if (stream->kind == Stream::Kind::Blocking) task->dependOn(orderOf(*stream).lastLegacy_);
    if (stream->kind == Stream::Kind::Legacy) {
      for (const StreamPtr& other : busy_) {
        if (legacyWaitsFor(*stream, *other)) task->dependOn(other->last_);
      }
      orderOf(*stream).lastLegacy_ = end;
    }
    while (!stream->retiring_.empty() && stream->retiring_.front().first->finished())
      stream->retiring_.pop_front();
    if (retiring) stream->retiring_.emplace_back(task, std::move(retiring));
    stream->lastStarted_ = task;
    stream->last_ = end;
    if (!std::exchange(stream->listed_, true)) busy_.push_back(stream);
    if (++stream->submitted_ % kCheckpointInterval == 0) longAgo = std::exchange(stream->checkpoint_, task);
  }
  if (end != task) end->release();
  task->release();
  if (longAgo) longAgo->awaitFinish();
  return task;
}

void StreamSet::holdUntil(const TaskPtr& task, StreamGroup* group) {
  auto hold = std::make_shared<QueuedTask>(nullptr, context_, 0);
  hold->dependOn(task);
  {
    const std::scoped_lock lock(mutex_);
    hold->dependOn(std::exchange((group != nullptr ? *group : all_).hold_, hold));
  }
  hold->release();
}

TaskPtr StreamSet::markAll(CommandPtr command, const StreamGroup* group) {
  auto mark = std::make_shared<QueuedTask>(std::move(command), context_, 0);
  for (const TaskPtr& task : pending(group)) mark->dependOn(task);
  mark->release();
  return mark;
}

std::vector<TaskPtr> StreamSet::pending(const Stream& stream) {
  std::vector<TaskPtr> tasks;
  const std::scoped_lock lock(mutex_);
  if (isUnsettled(stream.last_)) tasks.push_back(stream.last_);
  if (stream.kind != Stream::Kind::Legacy) return tasks;
  for (const StreamPtr& other : busy_) {
    if (legacyWaitsFor(stream, *other) && isUnsettled(other->last_)) tasks.push_back(other->last_);
  }
  return tasks;
}

std::vector<TaskPtr> StreamSet::pending(const StreamGroup* group) {
  std::vector<TaskPtr> tasks;
  const std::scoped_lock lock(mutex_);
  forgetIdleStreams();
  tasks.reserve(busy_.size());
  for (const StreamPtr& stream : busy_) {
    if (group == nullptr || stream->group.get() == group) tasks.push_back(stream->last_);
  }
  if (isUnsettled(all_.hold_)) tasks.push_back(all_.hold_);
  if (group != nullptr && isUnsettled(group->hold_)) tasks.push_back(group->hold_);
  return tasks;
}

StreamGroup& StreamSet::orderOf(const Stream& stream) {
  return stream.group && stream.group->hasDefaultStream_ ? *stream.group : all_;
}

bool StreamSet::legacyWaitsFor(const Stream& legacy, const Stream& other) {
  return other.kind != Stream::Kind::NonBlocking && &other != &legacy && &orderOf(other) == &orderOf(legacy);
}

void StreamSet::forgetIdleStreams() {
  for (const StreamPtr& stream : busy_) stream->listed_ = isUnsettled(stream->last_);
  std::erase_if(busy_, [](const StreamPtr& stream) { return !stream->listed_; });
  nextSweep_ = (2 * busy_.size()) + 16;
}

}  // namespace nogpu::device
