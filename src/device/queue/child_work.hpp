#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "device/queue/task.hpp"

namespace nogpu::device {

// A stream as a kernel names it.
struct ChildStream {
  enum class Kind : std::uint8_t { OfBlock, OfThread, Named, FireAndForget, Tail };
  Kind kind;
  std::uint64_t id = 0;  // the handle, or the block
  std::uint32_t thread = 0;

  auto operator<=>(const ChildStream&) const = default;
};

// The streams and events of one running grid, and the work in them. Thread-safe.
// A stream or an event that is not the grid's own is Error 400.
class ChildWork {
 public:
  ChildWork(ExecutionContext& context, int priority, std::size_t mostPending);

  std::uint64_t createStream();
  void destroyStream(std::uint64_t handle);
  std::uint64_t createEvent();
  void destroyEvent(std::uint64_t handle);

  void submit(ChildStream stream, CommandPtr command);
  void record(std::uint64_t event, ChildStream stream);
  void wait(ChildStream stream, std::uint64_t event);

  // Lets the tail stream start once the other work has ended, and calls `done` after that.
  void close(std::function<void()> done);

 private:
  TaskPtr makeTask(CommandPtr command) const;
  TaskPtr& lastIn(ChildStream stream);
  TaskPtr& recordedBy(std::uint64_t event);

  ExecutionContext& context_;
  const int priority_;
  const std::size_t mostPending_;
  std::mutex mutex_;
  std::map<ChildStream, TaskPtr> streams_;
  std::map<std::uint64_t, TaskPtr> events_;
  const abi::OrderPtr parent_ = abi::eventSink != nullptr ? abi::eventSink->callingKernel() : nullptr;
  const TaskPtr beforeTail_;
  TaskPtr tail_;
  std::size_t tailLength_ = 0;
};

}  // namespace nogpu::device
