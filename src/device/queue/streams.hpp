#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "device/queue/task.hpp"

namespace nogpu::device {

// Some streams of a set that can be waited for, and held back, apart from the rest.
class StreamGroup {
 public:
  // Without a default stream of its own, its legacy and blocking streams are ordered with the set's.
  explicit StreamGroup(bool withDefaultStream) : hasDefaultStream_(withDefaultStream) {}

 private:
  friend class StreamSet;
  const bool hasDefaultStream_;
  TaskPtr lastLegacy_;
  TaskPtr hold_;
};

// An order of tasks. Its StreamSet does the work.
class Stream {
 public:
  // The legacy stream and the blocking ones wait for each other.
  enum class Kind : std::uint8_t { Legacy, Blocking, NonBlocking };

  Stream(Kind streamKind, int streamPriority, std::shared_ptr<StreamGroup> streamGroup = nullptr)
      : kind(streamKind), group(std::move(streamGroup)), priority(streamPriority) {}

  const Kind kind;
  const std::shared_ptr<StreamGroup> group;  // may be null
  std::atomic<int> priority;

 private:
  friend class StreamSet;
  TaskPtr last_;
  TaskPtr lastStarted_;              // differs from last_ after an overlapping kernel
  std::vector<TaskPtr> signallers_;  // kernels whose signals it has waited for
  TaskPtr checkpoint_;
  std::deque<std::pair<TaskPtr, CommandPtr>> retiring_;
  std::uint64_t submitted_ = 0;
  bool listed_ = false;
};

using StreamPtr = std::shared_ptr<Stream>;

struct Submission {
  CommandPtr command;              // null to mark a point in the stream
  std::span<const TaskPtr> after;  // besides what the stream's order asks for
  std::optional<int> priority;     // in place of the stream's
  bool overlaps = false;  // it may start when the work before it signals, and ends no sooner than that work
  // A later submission destroys the command. Workers that free what the host allocated fight it for the
  // allocator's lock, which costs more than a short kernel.
  bool retiresLate = false;
};

// The streams of one context, and the rules between them. Thread-safe.
class StreamSet {
 public:
  explicit StreamSet(ExecutionContext& context) : context_(context) {}
  // Waits for all tasks, because they refer to the context.
  ~StreamSet();
  StreamSet(const StreamSet&) = delete;
  StreamSet& operator=(const StreamSet&) = delete;

  // Blocks while the stream is very far behind the host, as a GPU's full queue does.
  // The task is that of the command itself.
  TaskPtr submit(const StreamPtr& stream, Submission submission);
  // Holds back all later work of every stream until `task` has finished. Here and below, a group narrows it
  // to that group's streams.
  void holdUntil(const TaskPtr& task, StreamGroup* group = nullptr);
  // A task that runs `command`, if there is one, when all work so far has finished.
  TaskPtr markAll(CommandPtr command = nullptr, const StreamGroup* group = nullptr);

  // What a wait for the stream must wait for.
  std::vector<TaskPtr> pending(const Stream& stream);
  // The same for the whole context, streams that were destroyed included.
  std::vector<TaskPtr> pending(const StreamGroup* group = nullptr);

 private:
  void forgetIdleStreams();
  // The group that holds the default stream with which this one is ordered.
  StreamGroup& orderOf(const Stream& stream);
  bool legacyWaitsFor(const Stream& legacy, const Stream& other);

  ExecutionContext& context_;
  std::mutex mutex_;
  std::vector<StreamPtr> busy_;  // holds every stream with unfinished work
  std::size_t nextSweep_ = 0;
  StreamGroup all_{true};
};

}  // namespace nogpu::device
