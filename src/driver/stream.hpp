#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "device/queue/event.hpp"
#include "driver/owner.hpp"

namespace nogpu::driver {

struct Stream : device::Stream {
  Stream(Context& context, Kind streamKind, int streamPriority)
      : device::Stream(streamKind, streamPriority), owner(context) {}

  const Owner owner;
  const std::uint64_t id = newId();
  std::mutex hintsMutex;
  std::map<CUstreamAttrID, CUstreamAttrValue> hints;
};

struct Event : device::Event {
  Event(Context& context, unsigned eventFlags) : owner(context), flags(eventFlags) {}

  const Owner owner;
  const unsigned flags;
};

// A stream and its context, both kept alive for the length of a call. All work is queued through it.
struct Queue {
  std::shared_ptr<Context> context;
  std::shared_ptr<Stream> stream;

  device::TaskPtr submit(device::Submission submission) const {
    return context->streams().submit(stream, std::move(submission));
  }
  std::vector<device::TaskPtr> pending() const { return context->streams().pending(*stream); }
  void waitFor(const device::TaskPtr& task) const { context->waitFor({&task, 1}); }
};

// Whether stream 0 is the calling thread's own stream, as it is during a call through a _ptsz symbol.
bool& defaultStreamIsPerThread();

// Takes the special handles too.
Queue resolveStream(CUstream handle);
// The same, and throws the context's sticky error.
Queue healthyStream(CUstream handle);

// An event that work of `context` may record.
std::shared_ptr<Event> eventToRecord(CUevent handle, const Context& context);

int clampPriority(int priority);

// Checks the value of an attribute that only tunes a GPU's speed. False if `id` is not of that kind.
bool checkHint(CUlaunchAttributeID id, const CUlaunchAttributeValue& value, CUdevice device);

}  // namespace nogpu::driver
