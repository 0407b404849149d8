#pragma once

#include <memory>
#include <mutex>

#include "device/memory/memory_file.hpp"
#include "device/queue/task.hpp"
#include "driver/owner.hpp"

namespace nogpu::driver {

struct CapturedPoint;
class SharedEvent;

// A name for the point in a stream at which it was last recorded. Thread-safe.
class Event {
 public:
  Event(Context& context, unsigned eventFlags) : owner(context), flags(eventFlags) {}
  // Opens an event of another process.
  Event(Context& context, const device::FileLocator& locator);

  // What the point of a new record must run, so that other processes see it. Null unless they share the
  // event.
  device::CommandPtr announceRecord();
  void record(device::TaskPtr point);
  void recordInCapture(std::shared_ptr<const CapturedPoint> point);

  // Null if there is nothing to wait for.
  device::TaskPtr point() const;
  bool isPending() const;
  // Null unless it was last recorded in a capture.
  std::shared_ptr<const CapturedPoint> capturedPoint() const;

  device::FileLocator share();

  const Owner owner;
  const unsigned flags;

 private:
  mutable std::mutex mutex_;
  device::TaskPtr point_;
  std::shared_ptr<const CapturedPoint> captured_;
  std::shared_ptr<SharedEvent> shared_;
};

// An event that work of `context` may record.
std::shared_ptr<Event> eventToRecord(CUevent handle, const Context& context);

}  // namespace nogpu::driver
