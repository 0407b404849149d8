#pragma once

#include <span>
#include <string>

#include "driver/event.hpp"
#include "driver/stream.hpp"

// Stream capture, as the rest of the driver meets it. Thread-safe.
namespace nogpu::driver {

// These add a node after a capturing stream's dependencies. The first returns the node's parameters.
CUgraphNodeParams capture(const Queue& queue, const CUgraphNodeParams& parameters);
void captureLaunch(const Queue& queue, CUfunction function, const CUlaunchConfig& config, void** arguments,
                   void** extra);
void captureLibraryWork(const Queue& queue, std::string name, device::CommandPtr work);

// Makes the event stand for a capturing stream's dependencies.
void captureEventRecord(const Queue& queue, Event& event);
// For a stream that is capturing, or an event that was recorded in a capture. It can make the stream join
// one.
void captureEventWait(const Queue& queue, const Event& event);

// The rest are checks. One that fails also invalidates the captures that it concerns.

// For what a capturing stream cannot do.
[[noreturn]] void refuseCapture(const Queue& queue, const char* what);
// The legacy stream cannot be used while a blocking stream of its context captures.
void checkImplicitDependency(const Queue& queue, bool invalidates = true);
// Nothing may wait for a whole context while one of its streams captures. `green` may be null.
void checkNoCaptureIn(const Context& context, const GreenContext* green, const char* what);
// For the calls that the capture modes restrict.
void checkSafeDuringCapture(const char* what);
// An event that was recorded in a capture has no state to ask about.
void checkNotCaptured(const Event& event);

// Discards the capture that began in this stream, or those that began in this context.
void abandonCapture(const Stream& stream);
void abandonCaptures(const Context& context);
// Invalidates those that a stream of the green context is part of.
void invalidateCaptures(const GreenContext& green);

CUstreamCaptureMode& threadCaptureMode();

struct CaptureRequest {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUgraph graph = nullptr;  // null for a new one
  bool recaptures = false;
  CUgraphRecaptureCallback callback = nullptr;
  void* callbackData = nullptr;
};

// These need graphMutex().
void beginCapture(const Queue& queue, const CaptureRequest& request);
CUgraph endCapture(const Queue& queue);
void addCaptureDependencies(const Queue& queue, std::span<const CUgraphNode> nodes,
                            const CUgraphEdgeData* data, bool replace);

struct CaptureInfo {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  std::uint64_t id = 0;
  CUgraph graph = nullptr;
};
CaptureInfo captureInfo(const Queue& queue);

}  // namespace nogpu::driver
