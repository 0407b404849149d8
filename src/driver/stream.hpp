#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "driver/event.hpp"

namespace nogpu::driver {

struct Capture;
class GreenContext;

// The nodes that a capturing stream's next node will follow, in the form that the API shows them.
struct CaptureDependencies {
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> data;
};

struct Stream : device::Stream {
  Stream(Context& context, Kind streamKind, int streamPriority,
         std::shared_ptr<device::StreamGroup> greenContext = nullptr)
      : device::Stream(streamKind, streamPriority, std::move(greenContext)), owner(context) {}

  // Null unless it is of a green context.
  const GreenContext* green() const;

  const Owner owner;
  const std::uint64_t id = newId();
  std::mutex hintsMutex;
  std::map<CUstreamAttrID, CUstreamAttrValue> hints;

  std::atomic<bool> capturing = false;
  // Under graphMutex().
  std::shared_ptr<Capture> capture;
  CaptureDependencies captureDependencies;
};

// A stream and its context, both kept alive for the length of a call. All work is queued through it.
struct Queue {
  std::shared_ptr<Context> context;
  std::shared_ptr<Stream> stream;

  // These two are those of the stream's green context, if it has one.
  CUcontext contextHandle() const;
  std::shared_ptr<abi::SchedulingPolicy> policy() const;

  bool capturing() const { return stream->capturing; }
  // A capturing stream refuses it: work that can be captured goes to graph/capture.hpp instead.
  device::TaskPtr submit(device::Submission submission) const;
  // Keeps its pages for the stream's earlier work, until the task that it gives.
  device::TaskPtr free(const std::shared_ptr<device::Allocation>& allocation) const;
  std::vector<device::TaskPtr> pending() const { return context->streams().pending(*stream); }
  void waitFor(const device::TaskPtr& task) const { context->waitFor({&task, 1}); }
};

// Whether stream 0 is the calling thread's own stream, as it is during a call through a _ptsz symbol.
bool& defaultStreamIsPerThread();

// Takes the special handles too.
Queue resolveStream(CUstream handle);
// The same, for new work. It throws the context's sticky error, and refuses a stream that a capture blocks.
Queue healthyStream(CUstream handle);

int clampPriority(int priority);

// Checks the value of an attribute that only tunes a GPU's speed. False if `id` is not of that kind.
bool checkHint(CUlaunchAttributeID id, const CUlaunchAttributeValue& value, CUdevice device);

}  // namespace nogpu::driver
