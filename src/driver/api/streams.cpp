// Streams, events and host functions.
#include <algorithm>
#include <chrono>

#include "driver/graph/capture.hpp"
#include "driver/green_context.hpp"
#include "driver/pool.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

// A program that only polls must still see its kernels' output.
CUresult readiness(const Context& context, bool pending) {
  if (!pending) context.flushOutput();
  context.checkHealthy();
  return pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

// A stream whose state the host is about to ask for.
Queue observedStream(CUstream handle, const char* what) {
  Queue queue = resolveStream(handle);
  if (queue.capturing()) refuseCapture(queue, what);
  checkImplicitDependency(queue);
  checkSafeDuringCapture(what);
  return queue;
}

std::shared_ptr<Event> observedEvent(CUevent handle, const char* what) {
  auto event = state().events.get(handle);
  checkNotCaptured(*event);
  checkSafeDuringCapture(what);
  return event;
}

void launchHostFunction(const Queue& queue, CUhostFn function, void* data, unsigned syncMode) {
  require(function != nullptr && syncMode <= CU_HOST_TASK_SPINWAIT);
  if (queue.capturing()) {
    capture(queue,
            {.type = CU_GRAPH_NODE_TYPE_HOST, .host = {function, data, syncMode, {queue.context->handle()}}});
    return;
  }
  queue.submit({queue.context->hostFunctions().makeCommand([=](CUresult status) {
    if (status == CUDA_SUCCESS) function(data);
  })});
}

CUstreamAttrValue defaultHint(CUstreamAttrID id, CUdevice device) {
  CUstreamAttrValue value{};
  if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY) {
    value.syncPolicy = CU_SYNC_POLICY_AUTO;
    return value;
  }
  require(checkHint(id, value, device));
  if (id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP) {
    value.memSyncDomainMap.remote =
        state().attribute(device, CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT) > 1 ? 1 : 0;
  }
  return value;
}

void readHint(const Queue& queue, CUstreamAttrID id, CUstreamAttrValue& value) {
  const std::scoped_lock lock(queue.stream->hintsMutex);
  const auto found = queue.stream->hints.find(id);
  value = found != queue.stream->hints.end() ? found->second : defaultHint(id, queue.context->device());
}

}  // namespace

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return entry([&] {
    requireFlags(flags, CU_STREAM_NON_BLOCKING);
    require(handle != nullptr);
    const auto kind = flags == CU_STREAM_NON_BLOCKING ? Stream::Kind::NonBlocking : Stream::Kind::Blocking;
    *handle = state().streams.add(
        std::make_shared<Stream>(*healthyContext(), kind, clampPriority(priority), findGreenContext()));
  });
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return cuStreamCreateWithPriority(handle, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return entry([&] {
    const auto removed = state().streams.remove(stream);
    if (removed->capturing) abandonCapture(*removed);
  });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return entry([&] { deref(priority) = resolveStream(stream).stream->priority; });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return entry([&] {
    const bool nonBlocking = resolveStream(stream).stream->kind == Stream::Kind::NonBlocking;
    deref(flags) = nonBlocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return entry([&] { deref(id) = resolveStream(stream).stream->id; });
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return entry([&] { deref(device) = resolveStream(stream).context->device(); });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return entry([&] { deref(context) = resolveStream(stream).contextHandle(); });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* greenContext) {
  return entry([&] {
    const Queue queue = resolveStream(stream);
    setIfAsked(context, queue.context->handle());
    setIfAsked(greenContext, queue.stream->group ? queue.stream->green()->handle : nullptr);
  });
}

CUresult cuStreamGetAttribute(CUstream stream, CUstreamAttrID id, CUstreamAttrValue* value) {
  return entry([&] {
    const Queue queue = resolveStream(stream);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
      deref(value).priority = queue.stream->priority;
    } else {
      readHint(queue, id, deref(value));
    }
  });
}

CUresult cuStreamSetAttribute(CUstream stream, CUstreamAttrID id, const CUstreamAttrValue* value) {
  return entry([&] {
    const Queue queue = resolveStream(stream);
    require(value != nullptr);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
      queue.stream->priority = clampPriority(value->priority);
      return;
    }
    require(id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
                ? value->syncPolicy >= CU_SYNC_POLICY_AUTO &&
                      value->syncPolicy <= CU_SYNC_POLICY_BLOCKING_SYNC
                : checkHint(id, *value, queue.context->device()));
    const std::scoped_lock lock(queue.stream->hintsMutex);
    queue.stream->hints[id] = *value;
  });
}

CUresult cuStreamCopyAttributes(CUstream to, CUstream from) {
  return entry([&] {
    const auto target = resolveStream(to).stream;
    const auto source = resolveStream(from).stream;
    require(target->owner.id() == source->owner.id());
    if (target == source) return;
    const std::scoped_lock lock(target->hintsMutex, source->hintsMutex);
    target->hints = source->hints;
    target->priority = source->priority.load();
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return entry([&] {
    const Queue queue = observedStream(stream, "querying a stream");
    return readiness(*queue.context, !std::ranges::all_of(queue.pending(), &device::QueuedTask::query));
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return entry([&] {
    const Queue queue = observedStream(stream, "waiting for a stream");
    queue.context->waitFor(queue.pending());
    releaseSparePoolMemory();
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_EVENT_WAIT_EXTERNAL);
    const Queue queue = healthyStream(stream);
    const auto event = state().events.get(handle);
    if (flags == CU_EVENT_WAIT_EXTERNAL) {
      capture(queue, {.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .eventWait = {handle}});
    } else if (queue.capturing() || event->capturedPoint()) {
      captureEventWait(queue, *event);
    } else {
      const device::TaskPtr point = event->point();
      queue.submit({.after = {&point, 1}});
    }
  });
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned flags) {
  return entry([&] {
    require(callback != nullptr && flags == 0);
    const Queue queue = healthyStream(stream);
    if (queue.capturing()) refuseCapture(queue, "a stream callback, unlike a host function,");
    queue.submit({queue.context->hostFunctions().makeCommand(
        [=](CUresult status) { callback(stream, status, data); })});
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return entry([&] { launchHostFunction(healthyStream(stream), function, data, CU_HOST_TASK_BLOCKING); });
}

CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void* data, unsigned syncMode) {
  return entry([&] { launchHostFunction(healthyStream(stream), function, data, syncMode); });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
    require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
    require(handle != nullptr);
    *handle = state().events.add(std::make_shared<Event>(*healthyContext(), flags));
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return entry([&] { state().events.remove(event); });
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_EVENT_RECORD_EXTERNAL);
    const Queue queue = healthyStream(stream);
    const auto event = eventToRecord(handle, *queue.context);
    if (flags == CU_EVENT_RECORD_EXTERNAL) {
      capture(queue, {.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .eventRecord = {handle}});
    } else if (queue.capturing()) {
      captureEventRecord(queue, *event);
    } else {
      event->record(queue.submit({event->announceRecord()}));
    }
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) { return cuEventRecordWithFlags(event, stream, 0); }

CUresult cuEventQuery(CUevent handle) {
  return entry([&] {
    const auto event = observedEvent(handle, "querying an event");
    return readiness(*event->owner.context(), event->isPending());
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return entry([&] {
    const auto event = observedEvent(handle, "waiting for an event");
    const device::TaskPtr point = event->point();
    event->owner.context()->waitFor({&point, point ? 1U : 0U});
    releaseSparePoolMemory();
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent startHandle, CUevent endHandle) {
  return entry([&] {
    require(milliseconds != nullptr);
    const auto start = state().events.get(startHandle);
    const auto end = state().events.get(endHandle);
    checkNotCaptured(*start);
    checkNotCaptured(*end);
    const device::TaskPtr from = start->point();
    const device::TaskPtr to = end->point();
    const bool timed = ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0;
    require(timed && from && to && start->owner.id() == end->owner.id(), CUDA_ERROR_INVALID_HANDLE);
    start->owner.context()->checkHealthy();
    if (!from->query() || !to->query()) return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(to->finishTime() - from->finishTime()).count();
    return CUDA_SUCCESS;
  });
}
