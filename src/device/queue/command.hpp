#pragma once

#include <cstdint>
#include <memory>

#include "abi/event_sink.hpp"

namespace nogpu::device {

class ExecutionContext;

// One run of a command, in a stream or in a graph. It lasts until the command has finished.
class Activity {
 public:
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  ExecutionContext& context() const { return *context_; }
  int priority() const { return priority_; }
  // Null without --check.
  const abi::OrderPtr& order() const { return order_; }

  // Starts what waited for it. It may destroy the command, perhaps before start() has returned.
  virtual void finish() = 0;
  // From a kernel whose blocks have all signalled: starts the kernels that may overlap it.
  virtual void signal() {}
  // Whether the kernels that this one overlaps have ended.
  virtual bool prerequisitesEnded() const { return true; }

 protected:
  Activity() = default;
  Activity(ExecutionContext& context, int priority) : context_(&context), priority_(priority) {}
  ~Activity() = default;
  void setOrder(abi::OrderPtr order) { order_ = std::move(order); }

  void place(ExecutionContext& context, int priority) {
    context_ = &context;
    priority_ = priority;
  }

 private:
  ExecutionContext* context_ = nullptr;
  int priority_ = 0;
  abi::OrderPtr order_;
};

// Work that a stream or a graph can hold. A graph starts its commands again and again.
class Command {
 public:
  enum class Progress : std::uint8_t { Finished, Running };

  virtual ~Command() = default;

  // Runs on whichever thread ended the last dependency, so it may neither wait nor throw. A command that is
  // Running calls activity.finish() later.
  virtual Progress start(Activity& activity) = 0;
};

using CommandPtr = std::shared_ptr<Command>;

}  // namespace nogpu::device
