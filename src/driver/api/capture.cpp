#include "driver/graph/capture.hpp"

#include <algorithm>

#include "driver/graph/graph.hpp"

using namespace nogpu;
using namespace nogpu::driver;

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return graphEntry([&] { beginCapture(healthyStream(stream), {mode}); });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* dependencies,
                                     const CUgraphEdgeData* data, std::size_t count,
                                     CUstreamCaptureMode mode) {
  return graphEntry([&] {
    const Queue queue = healthyStream(stream);
    Graph::get(graph).resolveDependencies(dependencies, data, count);  // for its checks
    beginCapture(queue, {mode, graph});
    addCaptureDependencies(queue, {dependencies, count}, data, true);
  });
}

CUresult cuStreamBeginRecaptureToGraph(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                       CUgraphRecaptureCallback callback, void* data) {
  return graphEntry(
      [&] { beginCapture(healthyStream(stream), {mode, Graph::get(graph).handle, true, callback, data}); });
}

// A capture into a graph that the program already holds needs no result.
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return graphEntry([&] {
    setIfAsked(graph, nullptr);
    setIfAsked(graph, endCapture(resolveStream(stream)));
  });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** dependencies,
                                   const CUgraphEdgeData** data, std::size_t* count) {
  return graphEntry([&] {
    require(data == nullptr || dependencies != nullptr);
    const Queue queue = resolveStream(stream);
    const CaptureInfo info = captureInfo(queue);
    const CaptureDependencies& current = queue.stream->captureDependencies;
    deref(status) = info.status;
    require(dependencies == nullptr || data != nullptr || std::ranges::all_of(current.data, isPlain),
            CUDA_ERROR_LOSSY_QUERY);
    setIfAsked(id, info.id);
    setIfAsked(graph, info.graph);
    setIfAsked(dependencies, current.nodes.data());
    setIfAsked(data, current.data.data());
    setIfAsked(count, current.nodes.size());
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return graphEntry([&] { deref(status) = captureInfo(resolveStream(stream)).status; });
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* dependencies,
                                              const CUgraphEdgeData* data, std::size_t count,
                                              unsigned flags) {
  return graphEntry([&] {
    requireFlags(flags, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    addCaptureDependencies(resolveStream(stream), {dependencies, count}, data,
                           flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return entry([&] {
    require(deref(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
    std::swap(threadCaptureMode(), *mode);
  });
}
