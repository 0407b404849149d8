#pragma once

#include <mutex>
#include <utility>

#include "device/queue/task.hpp"

namespace nogpu::device {

// A name for the point in a stream at which it was last recorded. Thread-safe.
class Event {
 public:
  void record(TaskPtr point) {
    const std::scoped_lock lock(mutex_);
    point_ = std::move(point);
  }

  // Null until it is recorded.
  TaskPtr point() const {
    const std::scoped_lock lock(mutex_);
    return point_;
  }

 private:
  mutable std::mutex mutex_;
  TaskPtr point_;
};

}  // namespace nogpu::device
