#include "driver/graph/capture.hpp"

#include <algorithm>
#include <thread>

#include "driver/graph/describe.hpp"
#include "driver/graph/snapshot.hpp"

namespace nogpu::driver {

struct Capture {
  // Null once it has been destroyed, as a body can be with the graph around it.
  Graph* graph() const { return state().graphs.find(request.graph).get(); }

  CaptureRequest request;
  bool ownsGraph = false;
  const std::uint64_t id = newId();
  const std::thread::id thread = std::this_thread::get_id();
  std::vector<std::shared_ptr<Stream>> streams;  // the first began it; empty once it has ended
  bool invalidated = false;
  std::size_t recapturedNodes = 0;
};

struct CapturedPoint {
  std::shared_ptr<Capture> capture;
  CaptureDependencies dependencies;
};

namespace {

// Lets programs that never capture skip the lock.
std::atomic<int> captureCount = 0;

std::vector<std::shared_ptr<Capture>>& captures() {
  static auto* const all = new std::vector<std::shared_ptr<Capture>>;
  return *all;
}

// Whether any capture matches.
bool anyCapture(bool invalidates, const auto& matches) {
  if (captureCount == 0) return false;
  const std::scoped_lock lock(graphMutex());
  bool found = false;
  for (const auto& capture : captures()) {
    if (!matches(*capture)) continue;
    found = true;
    capture->invalidated = capture->invalidated || invalidates;
  }
  return found;
}

[[noreturn]] void invalidate(Capture& capture, CUresult code, std::string_view reason) {
  capture.invalidated = true;
  fail(code, "{}; the capture is now invalid", reason);
}

Capture& activeCapture(const Stream& stream) {
  require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(!stream.capture->invalidated && stream.capture->graph() != nullptr,
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return *stream.capture;
}

void join(const std::shared_ptr<Capture>& capture, const std::shared_ptr<Stream>& stream) {
  capture->streams.push_back(stream);
  stream->capture = capture;
  stream->capturing = true;
}

void finish(const std::shared_ptr<Capture>& ending, bool succeeded) {
  // A copy, because `ending` may be one of the pointers that this clears.
  const auto capture = ending;  // NOLINT(performance-unnecessary-copy-initialization)
  for (const auto& stream : std::exchange(capture->streams, {})) {
    stream->capturing = false;
    stream->capture.reset();
    stream->captureDependencies = {};
  }
  std::erase(captures(), capture);
  --captureCount;
  if (Graph* graph = capture->graph()) {
    --graph->captures;
    if (!succeeded && capture->ownsGraph) graph->destroy();
  }
}

void addDependency(CaptureDependencies& list, CUgraphNode node, CUgraphEdgeData data) {
  for (std::size_t i = 0; i < list.nodes.size(); ++i) {
    if (list.nodes[i] == node && isSame(list.data[i], data)) return;
  }
  list.nodes.push_back(node);
  list.data.push_back(data);
}

// The edges to the stream's next node. Only those between kernels can be programmatic.
std::vector<Edge> edgesTo(const Stream& stream, CUgraphNodeType type, bool programmaticLaunch) {
  const CaptureDependencies& all = stream.captureDependencies;
  CaptureDependencies own;
  for (std::size_t i = 0; i < all.nodes.size(); ++i) {
    CUgraphEdgeData data = type == CU_GRAPH_NODE_TYPE_KERNEL ? all.data[i] : CUgraphEdgeData{};
    if (programmaticLaunch && isPlain(data) && getNode(all.nodes[i]).operation.launch) {
      data = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    }
    addDependency(own, all.nodes[i], data);
  }
  return activeCapture(stream).graph()->resolveDependencies(own.nodes.data(), own.data.data(),
                                                            own.nodes.size());
}

// Gives the graph's next node the new operation, which must be in the same place.
Node& recapture(Capture& capture, Operation operation, std::span<const Edge> edges) {
  constexpr CUresult kCode = CUDA_ERROR_GRAPH_RECAPTURE_FAILURE;
  const auto& nodes = capture.graph()->nodes();
  if (capture.recapturedNodes == nodes.size())
    invalidate(capture, kCode, "the recapture has more nodes than the graph");
  Node& node = *nodes[capture.recapturedNodes++];
  const auto sameEdge = [](const Edge& a, const Edge& b) {
    return a.from == b.from && isSame(a.data, b.data);
  };
  if (node.operation.type() != operation.type() ||
      !std::ranges::is_permutation(node.incoming, edges, sameEdge)) {
    invalidate(capture, kCode, "a recaptured node differs in its type or its dependencies");
  }
  if (operation.type() == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    operation.parameters.alloc.dptr = node.operation.parameters.alloc.dptr;
  if (describeParameters(node.operation) == describeParameters(operation)) return node;
  if (node.operation.memory)
    invalidate(capture, kCode, "a recaptured allocation or free differs from the graph's");
  const auto status = checkUpdate(node.operation, operation, {}) ? CU_GRAPH_RECAPTURE_INELIGIBLE_FOR_UPDATE
                                                                 : CU_GRAPH_RECAPTURE_ELIGIBLE_FOR_UPDATE;
  const CaptureRequest& request = capture.request;
  if (request.callback != nullptr &&
      request.callback(request.callbackData, node.handle, &node.operation.parameters, &operation.parameters,
                       status) != CUDA_SUCCESS) {
    invalidate(capture, kCode, "the recapture's callback refused a node");
  }
  node.operation = std::move(operation);
  return node;
}

// `work` is an Operation, or the parameters of a memory node, which only its graph can make.
template <typename Work>
Node& append(Stream& stream, Work work, CUgraphNodeType type, bool programmaticLaunch = false) {
  Capture& capture = activeCapture(stream);
  std::vector<Edge> edges = edgesTo(stream, type, programmaticLaunch);
  Node& node = capture.request.recaptures ? recapture(capture, Operation{std::move(work)}, edges)
                                          : capture.graph()->add(std::move(work), std::move(edges));
  stream.captureDependencies = {{node.handle}, {{}}};
  return node;
}

bool hasUnjoinedWork(const Capture& capture) {
  const auto joined = ancestorsThrough(edgesTo(*capture.streams.front(), CU_GRAPH_NODE_TYPE_EMPTY, false));
  return std::ranges::any_of(capture.streams, [&](const auto& stream) {
    return std::ranges::any_of(stream->captureDependencies.nodes, [&](CUgraphNode node) {
      return std::ranges::count(joined, node, &Node::handle) == 0;
    });
  });
}

}  // namespace

CUgraphNodeParams capture(const Queue& queue, const CUgraphNodeParams& parameters) {
  const std::scoped_lock lock(graphMutex());
  const CUgraphNodeType type = parameters.type;
  if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return append(*queue.stream, parameters, type).parameters();
  }
  return append(*queue.stream, makeOperation(parameters), type).parameters();
}

void captureLaunch(const Queue& queue, CUfunction function, const CUlaunchConfig& config, void** arguments,
                   void** extra) {
  bool programmatic = false;
  std::vector<std::pair<std::shared_ptr<Event>, CUgraphEdgeData>> events;
  std::vector<CUlaunchAttribute> attributes{
      {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value = {.priority = queue.stream->priority}}};
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      programmatic = attribute.value.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      const auto& trigger = attribute.value.programmaticEvent;
      const auto port = trigger.triggerAtBlockStart != 0 ? CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER
                                                         : CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      events.emplace_back(
          eventToRecord(trigger.event, *queue.context),
          CUgraphEdgeData{static_cast<unsigned char>(port), 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC});
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      events.emplace_back(eventToRecord(attribute.value.launchCompletionEvent.event, *queue.context),
                          CUgraphEdgeData{CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER});
    } else {
      std::erase_if(attributes, [&](const CUlaunchAttribute& other) { return other.id == attribute.id; });
      attributes.push_back(attribute);
    }
  }
  Operation operation =
      makeOperation({.type = CU_GRAPH_NODE_TYPE_KERNEL,
                     .kernel = {function, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                                config.blockDimY, config.blockDimZ, config.sharedMemBytes, arguments, extra,
                                nullptr, queue.contextHandle()}},
                    attributes);
  require(operation.owner->id() == queue.context->id(), CUDA_ERROR_INVALID_HANDLE);
  const std::scoped_lock lock(graphMutex());
  const Node& node = append(*queue.stream, std::move(operation), CU_GRAPH_NODE_TYPE_KERNEL, programmatic);
  for (const auto& [event, data] : events) {
    event->recordInCapture(
        std::make_shared<CapturedPoint>(queue.stream->capture, CaptureDependencies{{node.handle}, {data}}));
  }
}

void captureLibraryWork(const Queue& queue, std::string name, device::CommandPtr work) {
  const std::scoped_lock lock(graphMutex());
  append(*queue.stream,
         Operation{.parameters = {.type = CU_GRAPH_NODE_TYPE_KERNEL},
                   .owner = Owner(*queue.context),
                   .name = std::move(name),
                   .libraryWork = std::move(work)},
         CU_GRAPH_NODE_TYPE_KERNEL);
}

void captureEventRecord(const Queue& queue, Event& event) {
  const std::scoped_lock lock(graphMutex());
  activeCapture(*queue.stream);
  event.recordInCapture(
      std::make_shared<CapturedPoint>(queue.stream->capture, queue.stream->captureDependencies));
}

void captureEventWait(const Queue& queue, const Event& event) {
  const std::scoped_lock lock(graphMutex());
  Stream& stream = *queue.stream;
  const auto point = event.capturedPoint();
  if (!point) {
    Capture& capture = activeCapture(stream);
    if (!event.point()) return;
    invalidate(
        capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        "a capturing stream can wait for an event from outside its capture only with cudaEventWaitExternal");
  }
  if (point->capture->streams.empty()) checkNotCaptured(event);
  require(!point->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream.kind == Stream::Kind::Legacy) {
    invalidate(*point->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy default stream cannot join a capture");
  }
  if (!stream.capture) join(point->capture, queue.stream);
  if (stream.capture != point->capture) {
    stream.capture->invalidated = true;
    invalidate(*point->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
               "a capturing stream cannot wait for another capture's event");
  }
  const CaptureDependencies& added = point->dependencies;
  for (std::size_t i = 0; i < added.nodes.size(); ++i)
    addDependency(stream.captureDependencies, added.nodes[i], added.data[i]);
}

void refuseCapture(const Queue& queue, const char* what) {
  const std::scoped_lock lock(graphMutex());
  invalidate(activeCapture(*queue.stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
             fmt::format("{} is not allowed in a capturing stream", what));
}

void checkImplicitDependency(const Queue& queue, bool invalidates) {
  if (queue.stream->kind != Stream::Kind::Legacy) return;
  const bool found = anyCapture(invalidates, [&](const Capture& capture) {
    return std::ranges::any_of(capture.streams, [&](const auto& stream) {
      return stream->kind == Stream::Kind::Blocking && stream->owner.id() == queue.context->id();
    });
  });
  require(!found || invalidates, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (found) {
    fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         "the legacy default stream cannot be used while a blocking stream captures; the capture is now "
         "invalid");
  }
}

void checkNoCaptureIn(const Context& context, const GreenContext* green, const char* what) {
  const auto isInContext = [&](const Capture& capture) {
    return std::ranges::any_of(capture.streams, [&](const auto& stream) {
      return green != nullptr ? stream->green() == green : stream->owner.id() == context.id();
    });
  };
  if (anyCapture(true, isInContext)) {
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         "{} is not allowed while a stream captures; the capture is now invalid", what);
  }
}

void checkSafeDuringCapture(const char* what) {
  const auto forbids = [](const Capture& capture) {
    const CUstreamCaptureMode own = threadCaptureMode();
    const CUstreamCaptureMode mode = capture.request.mode;
    if (own == CU_STREAM_CAPTURE_MODE_RELAXED || mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    return capture.thread == std::this_thread::get_id() ||
           (own == CU_STREAM_CAPTURE_MODE_GLOBAL && mode == own);
  };
  if (anyCapture(true, forbids)) {
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         "{} is not allowed during a capture that is not relaxed; the capture is now invalid", what);
  }
}

void checkNotCaptured(const Event& event) {
  const auto point = event.capturedPoint();
  if (!point) return;
  const std::scoped_lock lock(graphMutex());
  if (point->capture->streams.empty()) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "the event was last recorded in a capture, where it only made an edge; "
         "cudaEventRecordExternal makes a node that records it at each launch");
  }
  invalidate(*point->capture, CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capturing stream");
}

void abandonCapture(const Stream& stream) {
  const std::scoped_lock lock(graphMutex());
  if (stream.capture && stream.capture->streams.front().get() == &stream) finish(stream.capture, false);
}

void abandonCaptures(const Context& context) {
  const std::scoped_lock lock(graphMutex());
  for (const auto& capture : std::vector(captures())) {
    if (capture->streams.front()->owner.id() == context.id()) finish(capture, false);
  }
}

void invalidateCaptures(const GreenContext& green) {
  anyCapture(true, [&](const Capture& capture) {
    return std::ranges::any_of(capture.streams,
                               [&](const auto& stream) { return stream->green() == &green; });
  });
}

CUstreamCaptureMode& threadCaptureMode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void beginCapture(const Queue& queue, const CaptureRequest& request) {
  require(request.mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  if (queue.stream->kind == Stream::Kind::Legacy) {
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy default stream cannot be captured");
  }
  if (queue.capturing()) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  Graph& graph = request.graph != nullptr ? Graph::get(request.graph) : Graph::create();
  const auto capture = std::make_shared<Capture>(request, request.graph == nullptr);
  capture->request.graph = graph.handle;
  ++graph.captures;
  if (request.recaptures) graph.userObjects.clear();
  captures().push_back(capture);
  ++captureCount;
  join(capture, queue.stream);
}

CUgraph endCapture(const Queue& queue) {
  const auto capture = queue.stream->capture;
  if (!capture) fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (capture->streams.front() != queue.stream) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
               "a capture must end in the stream where it began");
  }
  try {
    if (capture->request.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        capture->thread != std::this_thread::get_id()) {
      fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
           "a capture that is not relaxed must end in the thread that began it");
    }
    if (hasUnjoinedWork(activeCapture(*queue.stream))) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
           "a stream that was forked from the capture has work that was not joined back");
    }
    if (capture->request.recaptures && capture->recapturedNodes < capture->graph()->nodes().size()) {
      fail(CUDA_ERROR_GRAPH_RECAPTURE_FAILURE, "the recapture has fewer nodes than the graph");
    }
  } catch (const Error&) {
    finish(capture, false);
    throw;
  }
  finish(capture, true);
  return capture->request.graph;
}

void addCaptureDependencies(const Queue& queue, std::span<const CUgraphNode> nodes,
                            const CUgraphEdgeData* data, bool replace) {
  Stream& stream = *queue.stream;
  const auto edges = activeCapture(stream).graph()->resolveDependencies(nodes.data(), data, nodes.size());
  if (replace) stream.captureDependencies = {};
  for (const Edge& edge : edges) addDependency(stream.captureDependencies, edge.from->handle, edge.data);
}

CaptureInfo captureInfo(const Queue& queue) {
  checkImplicitDependency(queue, false);
  const Capture* capture = queue.stream->capture.get();
  if (capture == nullptr) return {};
  return {capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE,
          capture->id, capture->request.graph};
}

}  // namespace nogpu::driver
