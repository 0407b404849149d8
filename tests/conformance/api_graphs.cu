// nvcc: -lcuda
// Graphs: construction, capture, conditional nodes, memory nodes and updates.
#include <atomic>
#include <fstream>
#include <thread>

#include "graph_support.cuh"

__global__ void countDown(cudaGraphConditionalHandle handle, int* left) {
  cudaGraphSetConditional(handle, --*left);
}

__global__ void choose(cudaGraphConditionalHandle handle, const int* value) {
  cudaGraphSetConditional(handle, *value);
}

namespace {

using Nodes = std::vector<cudaGraphNode_t>;

cudaGraph_t newGraph() {
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaGraphCreate(&graph, 0));
  return graph;
}

template <typename Work>
void captureInto(cudaGraph_t graph, const Work& work) {
  cudaStream_t stream = newStream();
  CHECK_OK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  work(stream);
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
}

// How a capture ends after `mistake`, which must itself give `error`.
template <typename Mistake>
cudaError_t endAfter(cudaStream_t stream, cudaError_t error, const Mistake& mistake,
                     cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, mode));
  CHECK_EQ(mistake(), error);
  const cudaError_t result = cudaStreamEndCapture(stream, &graph);
  CHECK_EQ(graph != nullptr, result == cudaSuccess);
  return result;
}

Nodes nodesOf(cudaGraph_t graph) {
  std::size_t count = 0;
  CHECK_OK(cudaGraphGetNodes(graph, nullptr, &count));
  Nodes nodes(count);
  CHECK_OK(cudaGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

struct DigitNode {
  int* value;
  int digit;
  void* arguments[2] = {&value, &digit};
  cudaKernelNodeParams parameters{reinterpret_cast<void*>(appendDigit), 1, 1, 0, arguments};
};

cudaGraphNode_t addDigit(cudaGraph_t graph, int* value, int digit, const Nodes& after = {}) {
  const DigitNode kernel{value, digit};
  cudaGraphNode_t node = nullptr;
  CHECK_OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &kernel.parameters));
  return node;
}

cudaGraph_t* addConditional(cudaGraph_t graph, cudaGraphConditionalHandle handle,
                            cudaGraphConditionalNodeType type, unsigned size) {
  const Nodes after = nodesOf(graph);
  cudaGraphNodeParams parameters{cudaGraphNodeTypeConditional};
  parameters.conditional = {handle, type, size};
  cudaGraphNode_t node = nullptr;
  CHECK_OK(cudaGraphAddNode(&node, graph, after.data(), nullptr, after.size(), &parameters));
  return parameters.conditional.phGraph_out;
}

}  // namespace

TEST_CASE(everyPlainNodeRunsInOrder) {
  const DeviceArray<int> word(1);
  int* host = pinnedInts(1);
  cudaGraph_t graph = newGraph();
  cudaGraph_t child = newGraph();
  addDigit(child, word.get(), 3, {addDigit(child, word.get(), 2)});
  Nodes nodes(5);
  const cudaMemsetParams fill{word.get(), 0, 1, sizeof(int), 1, 1};
  const cudaHostNodeParams doubling{[](void* data) { *static_cast<int*>(data) *= 2; }, host};
  // Added in reverse, so that only the edges give the order.
  CHECK_OK(cudaGraphAddHostNode(&nodes[4], graph, nullptr, 0, &doubling));
  CHECK_OK(cudaGraphAddMemcpyNode1D(&nodes[3], graph, nullptr, 0, host, word.get(), sizeof(int),
                                    cudaMemcpyDeviceToHost));
  CHECK_OK(cudaGraphAddEmptyNode(&nodes[2], graph, nullptr, 0));
  CHECK_OK(cudaGraphAddChildGraphNode(&nodes[1], graph, nullptr, 0, child));
  CHECK_OK(cudaGraphAddMemsetNode(nodes.data(), graph, nullptr, 0, &fill));
  CHECK_OK(cudaGraphAddDependencies(graph, nodes.data(), &nodes[1], nullptr, 4));
  CHECK_OK(cudaGraphDestroy(child));
  cudaGraphExec_t executable = instantiate(graph);
  CHECK_OK(cudaGraphDestroy(graph));
  CHECK_EQ(replay(executable, word.get()), 123);
  CHECK_EQ(*host, 246);
}

TEST_CASE(structureIsCheckedAndReported) {
  const DeviceArray<int> word(1);
  cudaGraph_t graph = newGraph();
  cudaGraphNode_t a = addDigit(graph, word.get(), 1);
  cudaGraphNode_t b = addDigit(graph, word.get(), 2, {a});
  cudaGraphNode_t node = nullptr;
  const Nodes twice{a, a};
  CHECK_EQ(cudaGraphAddEmptyNode(&node, graph, twice.data(), 2), cudaErrorInvalidValue);
  CHECK_EQ(cudaGraphAddEmptyNode(&node, newGraph(), &a, 1), cudaErrorInvalidValue);
  CHECK_EQ(cudaGraphAddDependencies(graph, &a, &b, nullptr, 1), cudaErrorInvalidValue);
  CHECK_EQ(cudaGraphRemoveDependencies(graph, &b, &a, nullptr, 1), cudaErrorInvalidValue);
  Nodes roots{b, b, b};
  std::size_t count = roots.size();
  CHECK_OK(cudaGraphGetRootNodes(graph, roots.data(), &count));
  CHECK(count == 1 && roots == Nodes{a, nullptr, nullptr});
  cudaKernelNodeParams read{};
  CHECK_OK(cudaGraphKernelNodeGetParams(b, &read));
  CHECK(read.func == reinterpret_cast<void*>(appendDigit) && *static_cast<int*>(read.kernelParams[1]) == 2);

  CHECK_OK(cudaGraphAddDependencies(graph, &b, &a, nullptr, 1));
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateParams outcome{};
  CHECK_EQ(cudaGraphInstantiateWithParams(&executable, graph, &outcome), cudaErrorInvalidValue);
  CHECK_EQ(outcome.result_out, cudaGraphInstantiateInvalidStructure);
  CHECK_OK(cudaGraphRemoveDependencies(graph, &a, &b, nullptr, 1));
  CHECK_EQ(replay(instantiate(graph), word.get()), 21);
}

TEST_CASE(aCloneIsIndependent) {
  const DeviceArray<int> word(1);
  cudaGraph_t graph = newGraph();
  cudaGraphNode_t last = addDigit(graph, word.get(), 2, {addDigit(graph, word.get(), 1)});
  cudaGraph_t clone = nullptr;
  cudaGraphNode_t twin = nullptr;
  CHECK_OK(cudaGraphClone(&clone, graph));
  CHECK_OK(cudaGraphNodeFindInClone(&twin, last, clone));
  const DigitNode changed{word.get(), 9};
  CHECK_OK(cudaGraphKernelNodeSetParams(twin, &changed.parameters));
  CHECK_OK(cudaGraphDestroyNode(last));
  CHECK_EQ(replay(instantiate(graph), word.get()), 1);
  CHECK_EQ(replay(instantiate(clone), word.get()), 19);
}

TEST_CASE(dotOutputNamesKernelsAndEdges) {
  const DeviceArray<int> word(1);
  cudaGraph_t graph = newGraph();
  addDigit(graph, word.get(), 2, {addDigit(graph, word.get(), 1)});
  char path[] = "/tmp/graphXXXXXX";
  close(mkstemp(path));
  CHECK_OK(cudaGraphDebugDotPrint(graph, path, cudaGraphDebugDotFlagsVerbose));
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  unlink(path);
  CHECK(text.starts_with("digraph") && text.find("appendDigit") != std::string::npos &&
        text.find("->") != std::string::npos);
}

TEST_CASE(captureForksAndJoinsAndReadsCurrentBytes) {
  cudaStream_t origin = newStream();
  cudaStream_t branch = newStream();
  cudaEvent_t event = newEvent();
  const DeviceArray<int> total(1);
  int* input = pinnedInts(1);
  cudaGraph_t graph = captured(origin, [&] {
    CHECK_OK(cudaMemcpyAsync(total.get(), input, sizeof(int), cudaMemcpyHostToDevice, origin));
    CHECK_OK(cudaEventRecord(event, origin));
    CHECK_OK(cudaStreamWaitEvent(branch, event));
    add<<<1, 1, 0, branch>>>(total.get(), 2);
    add<<<1, 1, 0, origin>>>(total.get(), 3);
    CHECK_OK(cudaEventRecord(event, branch));
    CHECK_OK(cudaStreamWaitEvent(origin, event));
    appendDigit<<<1, 1, 0, origin>>>(total.get(), 7);
  });
  CHECK_EQ(readInt(total.get()), 0);
  std::size_t edges = 0;
  CHECK_OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  CHECK(edges == 4 && nodesOf(graph).size() == 4);
  cudaGraphExec_t executable = instantiate(graph);
  for (const int value : {10, 20}) {
    *input = value;
    CHECK_EQ(replay(executable, total.get()), ((value + 5) * 10) + 7);
  }
}

TEST_CASE(mistakesInvalidateACapture) {
  constexpr cudaError_t kInvalid = cudaErrorStreamCaptureInvalidated;
  constexpr cudaError_t kUnsupported = cudaErrorStreamCaptureUnsupported;
  cudaStream_t stream = newStream(cudaStreamDefault);
  cudaStream_t other = newStream();
  cudaEvent_t event = newEvent();
  const DeviceArray<int> word(1);
  void* pointer = nullptr;
  CHECK_EQ(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal), kUnsupported);
  CHECK_EQ(endAfter(stream, kUnsupported, [&] { return cudaStreamSynchronize(stream); }), kInvalid);
  CHECK_EQ(endAfter(stream, kUnsupported, [&] { return cudaDeviceSynchronize(); }), kInvalid);
  CHECK_EQ(endAfter(stream, kUnsupported, [&] { return cudaMalloc(&pointer, 4); }), kInvalid);
  CHECK_OK(
      endAfter(stream, cudaSuccess, [&] { return cudaMalloc(&pointer, 4); }, cudaStreamCaptureModeRelaxed));
  CHECK_EQ(endAfter(stream, cudaErrorStreamCaptureImplicit,
                    [&] { return cudaMemsetAsync(word.get(), 0, 4, cudaStreamLegacy); }),
           kInvalid);
  CHECK_OK(endAfter(stream, cudaErrorIllegalState,
                    [&] { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); }));
  add<<<1, 1, 0, other>>>(word.get(), 1);
  CHECK_OK(cudaEventRecord(event, other));
  CHECK_EQ(
      endAfter(stream, cudaErrorStreamCaptureIsolation, [&] { return cudaStreamWaitEvent(stream, event); }),
      kInvalid);
  CHECK_EQ(endAfter(stream, cudaErrorCapturedEvent,
                    [&] {
                      CHECK_OK(cudaEventRecord(event, stream));
                      return cudaEventQuery(event);
                    }),
           kInvalid);
  CHECK_EQ(endAfter(stream, cudaSuccess,
                    [&] {
                      CHECK_OK(cudaEventRecord(event, stream));
                      CHECK_OK(cudaStreamWaitEvent(other, event));
                      return cudaMemsetAsync(word.get(), 0, 4, other);
                    }),
           cudaErrorStreamCaptureUnjoined);
  add<<<1, 1, 0, other>>>(word.get(), 1);
  CHECK_OK(cudaStreamSynchronize(other));
  CHECK_EQ(readInt(word.get()), 2);
}

TEST_CASE(twoCapturesCannotMerge) {
  cudaStream_t first = newStream();
  cudaStream_t second = newStream();
  cudaEvent_t event = newEvent();
  const DeviceArray<int> word(1);
  CHECK_OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, first>>>(word.get(), 1);
  CHECK_OK(cudaEventRecord(event, first));
  CHECK_EQ(endAfter(second, cudaErrorStreamCaptureMerge, [&] { return cudaStreamWaitEvent(second, event); }),
           cudaErrorStreamCaptureInvalidated);
}

TEST_CASE(modesDecideWhatOtherThreadsMayDo) {
  cudaStream_t stream = newStream();
  const auto mallocElsewhere = [](cudaStreamCaptureMode mode) {
    return [mode]() {
      cudaError_t result{};
      std::thread([&, own = mode]() mutable {
        void* pointer = nullptr;
        CHECK_OK(cudaThreadExchangeStreamCaptureMode(&own));
        result = cudaMalloc(&pointer, 4);
      }).join();
      return result;
    };
  };
  CHECK_EQ(endAfter(stream, cudaErrorStreamCaptureUnsupported, mallocElsewhere(cudaStreamCaptureModeGlobal)),
           cudaErrorStreamCaptureInvalidated);
  CHECK_OK(endAfter(stream, cudaSuccess, mallocElsewhere(cudaStreamCaptureModeThreadLocal)));
  CHECK_OK(endAfter(stream, cudaSuccess, mallocElsewhere(cudaStreamCaptureModeGlobal),
                    cudaStreamCaptureModeThreadLocal));
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  std::thread([&] {
    cudaGraph_t graph = nullptr;
    CHECK_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureWrongThread);
  }).join();
}

TEST_CASE(aProgrammaticLaunchIsCapturedAsSuchAnEdge) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> total(1);
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, stream, &overlap, 1};
  cudaGraph_t graph = captured(stream, [&] {
    add<<<1, 1, 0, stream>>>(total.get(), 1);
    CHECK_OK(cudaLaunchKernelEx(&config, add, total.get(), 2));
  });
  cudaGraphNode_t from = nullptr;
  cudaGraphNode_t to = nullptr;
  cudaGraphEdgeData data{};
  std::size_t count = 1;
  CHECK_EQ(cudaGraphGetEdges(graph, &from, &to, nullptr, &count), cudaErrorLossyQuery);
  CHECK_OK(cudaGraphGetEdges(graph, &from, &to, &data, &count));
  CHECK(data.type == cudaGraphDependencyTypeProgrammatic &&
        data.from_port == cudaGraphKernelNodePortProgrammatic);
  CHECK_EQ(replay(instantiate(graph), total.get()), 3);
}

TEST_CASE(eventNodesOrderWorkOutsideTheGraph) {
  const Gate gate;
  cudaStream_t before = newStream();
  cudaStream_t stream = newStream();
  cudaStream_t after = newStream();
  cudaEvent_t input = newEvent();
  cudaEvent_t output = newEvent();
  const DeviceArray<int> digits(1);
  cudaGraphExec_t executable = instantiate(captured(stream, [&] {
    CHECK_OK(cudaStreamWaitEvent(stream, input, cudaEventWaitExternal));
    appendDigit<<<1, 1, 0, stream>>>(digits.get(), 2);
    CHECK_OK(cudaEventRecordWithFlags(output, stream, cudaEventRecordExternal));
  }));
  gate.block(before);
  appendDigit<<<1, 1, 0, before>>>(digits.get(), 1);
  CHECK_OK(cudaEventRecord(input, before));
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaStreamWaitEvent(after, output));
  appendDigit<<<1, 1, 0, after>>>(digits.get(), 3);
  CHECK_EQ(cudaEventQuery(output), cudaErrorNotReady);
  gate.open();
  CHECK_OK(cudaStreamSynchronize(after));
  CHECK_EQ(readInt(digits.get()), 123);
}

TEST_CASE(updatesDoNotChangeQueuedLaunches) {
  const Gate gate;
  cudaStream_t stream = newStream();
  const DeviceArray<int> digits(1);
  cudaGraph_t graph = newGraph();
  cudaGraphNode_t node = addDigit(graph, digits.get(), 1);
  cudaGraph_t other = newGraph();
  addDigit(other, digits.get(), 3);
  cudaGraphExec_t executable = instantiate(graph);
  const DigitNode second{digits.get(), 2};
  cudaGraphExecUpdateResultInfo info{};
  gate.block(stream);
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaGraphExecKernelNodeSetParams(executable, node, &second.parameters));
  CHECK_OK(cudaGraphLaunch(executable, newStream()));  // still after the first launch
  CHECK_OK(cudaGraphNodeSetEnabled(executable, node, 0));
  CHECK_OK(cudaGraphExecUpdate(executable, other, &info));
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaGraphNodeSetEnabled(executable, node, 1));
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaGraphExecDestroy(executable));
  gate.open();
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(readInt(digits.get()), 123);
}

TEST_CASE(wholeGraphUpdatesAreRefusedWithTheReason) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> words(8);
  int* pinned = pinnedInts(8);
  const auto build = [&](int* filled, std::size_t rows, const auto& last) {
    return captured(stream, [&] {
      CHECK_OK(cudaMemset2DAsync(filled, 8, 0, 4, rows, stream));
      last();
    });
  };
  const auto digit = [&](int value) {
    return [&, value] { appendDigit<<<1, 1, 0, stream>>>(words.get(), value); };
  };
  cudaGraphExec_t executable = instantiate(build(words.get(), 2, digit(1)));
  const auto refusal = [&](cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo info{};
    CHECK_EQ(cudaGraphExecUpdate(executable, graph, &info), cudaErrorGraphExecUpdateFailure);
    return info.result;
  };
  CHECK_EQ(refusal(build(words.get(), 2, [] {})), cudaGraphExecUpdateErrorTopologyChanged);
  CHECK_EQ(refusal(build(words.get(), 2, [&] { cudaMemsetAsync(words.get(), 0, 4, stream); })),
           cudaGraphExecUpdateErrorNodeTypeChanged);
  CHECK_EQ(refusal(build(words.get(), 3, digit(2))), cudaGraphExecUpdateErrorParametersChanged);
  CHECK_EQ(refusal(build(pinned, 2, digit(2))), cudaGraphExecUpdateErrorParametersChanged);
  cudaGraph_t cooperative = build(words.get(), 2, digit(2));
  cudaKernelNodeAttrValue on{};
  on.cooperative = 1;
  CHECK_OK(cudaGraphKernelNodeSetAttribute(nodesOf(cooperative)[1], cudaLaunchAttributeCooperative, &on));
  CHECK_EQ(refusal(cooperative), cudaGraphExecUpdateErrorAttributesChanged);
  CHECK_EQ(replay(executable, words.get()), 1);
  cudaGraphExecUpdateResultInfo info{};
  CHECK_OK(cudaGraphExecUpdate(
      executable, build(words.get(), 2, [&] { add<<<2, 3, 0, stream>>>(words.get(), 1); }), &info));
  CHECK_EQ(replay(executable, words.get()), 6);
}

TEST_CASE(ifAndSwitchChooseTheirBodies) {
  const DeviceArray<int> digits(1);
  int* choice = pinnedInts(1);
  for (const auto& [type, size] :
       {std::pair{cudaGraphCondTypeIf, 1}, {cudaGraphCondTypeIf, 2}, {cudaGraphCondTypeSwitch, 3}}) {
    cudaGraph_t graph = newGraph();
    cudaGraphConditionalHandle handle = 0;
    CHECK_OK(cudaGraphConditionalHandleCreate(&handle, graph));
    captureInto(graph, [&](cudaStream_t stream) { choose<<<1, 1, 0, stream>>>(handle, choice); });
    cudaGraph_t* bodies = addConditional(graph, handle, type, size);
    for (int body = 0; body < size; ++body) addDigit(bodies[body], digits.get(), body + 1);
    cudaGraphExec_t executable = instantiate(graph);
    for (*choice = 0; *choice < 4; ++*choice) {
      const int body = type == cudaGraphCondTypeSwitch ? *choice : static_cast<int>(*choice == 0);
      CHECK_EQ(replay(executable, digits.get()), body < size ? body + 1 : 0);
    }
    cudaGraph_t clone = nullptr;
    CHECK(cudaGraphClone(&clone, graph) != cudaSuccess);
  }
}

TEST_CASE(whileLoopsStartFromTheDefaultAtEachLaunch) {
  const DeviceArray<int> total(1);
  int* left = pinnedInts(1);
  cudaGraph_t graph = newGraph();
  cudaGraphConditionalHandle handle = 0;
  CHECK_OK(cudaGraphConditionalHandleCreate(&handle, graph, 1, cudaGraphCondAssignDefault));
  cudaGraphExec_t executable = nullptr;
  CHECK_EQ(cudaGraphInstantiate(&executable, graph), cudaErrorInvalidValue);  // the handle has no node
  captureInto(*addConditional(graph, handle, cudaGraphCondTypeWhile, 1), [&](cudaStream_t stream) {
    add<<<1, 2, 0, stream>>>(total.get(), 1);
    countDown<<<1, 1, 0, stream>>>(handle, left);
  });
  executable = instantiate(graph);
  for (const int rounds : {1, 20000}) {
    *left = rounds;
    CHECK_EQ(replay(executable, total.get()), 2 * rounds);
  }
}

static std::uint64_t reservedGraphBytes() {
  std::uint64_t bytes = 0;
  CHECK_OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &bytes));
  return bytes;
}

TEST_CASE(graphMemoryLivesBetweenItsNodes) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> result(1);
  int* temporary = nullptr;
  int* kept = nullptr;
  cudaGraph_t graph = captured(stream, [&] {
    CHECK_OK(cudaMallocAsync(&temporary, 1 << 20, stream));
    CHECK_OK(cudaMemsetAsync(temporary, 0, sizeof(int), stream));
    add<<<1, 5, 0, stream>>>(temporary, 1);
    CHECK_OK(cudaMemcpyAsync(result.get(), temporary, sizeof(int), cudaMemcpyDefault, stream));
    CHECK_OK(cudaFreeAsync(temporary, stream));
    CHECK_OK(cudaMallocAsync(&kept, sizeof(int), stream));
    CHECK_OK(cudaMemcpyAsync(kept, result.get(), sizeof(int), cudaMemcpyDefault, stream));
  });
  cudaGraphExec_t executable = instantiate(graph);
  cudaGraphExec_t second = nullptr;
  CHECK(cudaGraphInstantiate(&second, graph) != cudaSuccess);
  CHECK_EQ(replay(executable, result.get()), 5);
  CHECK_EQ(readInt(kept), 5);
  CHECK_EQ(cudaGraphLaunch(executable, stream), cudaErrorInvalidValue);
  CHECK_OK(cudaFree(kept));
  CHECK_EQ(replay(executable, result.get()), 5);
  CHECK_OK(
      cudaGraphLaunch(instantiate(captured(stream, [&] { CHECK_OK(cudaFreeAsync(kept, stream)); })), stream));
  CHECK_OK(cudaStreamSynchronize(stream));

  CHECK(reservedGraphBytes() >= 1 << 20);
  CHECK_OK(cudaDeviceGraphMemTrim(0));
  CHECK(reservedGraphBytes() == 0);
  CHECK_OK(cudaGraphExecDestroy(executable));
  executable = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  for (int round = 0; round < 2; ++round) CHECK_EQ(replay(executable, result.get()), 5);
}

TEST_CASE(graphsInOneStreamShareTheirMemory) {
  constexpr std::size_t kBytes = 64 << 20;
  cudaStream_t stream = newStream();
  for (int i = 0; i < 3; ++i) {
    cudaGraph_t graph = captured(stream, [&] {
      void* memory = nullptr;
      CHECK_OK(cudaMallocAsync(&memory, kBytes, stream));
      CHECK_OK(cudaFreeAsync(memory, stream));
    });
    CHECK_OK(cudaGraphLaunch(instantiate(graph), stream));
  }
  std::uint64_t used = 0;
  CHECK_OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
  CHECK_EQ(used, kBytes);
}

TEST_CASE(graphMemoryStaysReservedUntilItIsTrimmed) {
  constexpr std::size_t kBytes = 64 << 20;
  cudaStream_t stream = newStream();
  for (int i = 0; i < 3; ++i) {
    cudaGraph_t graph = captured(stream, [&] {
      void* memory = nullptr;
      CHECK_OK(cudaMallocAsync(&memory, kBytes, stream));
      CHECK_OK(cudaFreeAsync(memory, stream));
    });
    cudaGraphExec_t executable = instantiate(graph);
    CHECK_OK(cudaGraphLaunch(executable, stream));
    CHECK_OK(cudaStreamSynchronize(stream));
    CHECK_OK(cudaGraphExecDestroy(executable));
    CHECK_OK(cudaGraphDestroy(graph));
    CHECK_EQ(reservedGraphBytes(), kBytes);
  }
  CHECK_OK(cudaDeviceGraphMemTrim(0));
  CHECK(reservedGraphBytes() == 0);
}

TEST_CASE(aUserObjectOutlivesEveryLaunchThatHoldsIt) {
  static std::atomic<int> destroyed = 0;
  const Gate gate;
  cudaStream_t stream = newStream();
  cudaGraph_t graph = captured(stream, [&] { gate.block(stream); });
  cudaUserObject_t object = nullptr;
  CHECK_OK(cudaUserObjectCreate(
      &object, &destroyed, [](void*) { ++destroyed; }, 2, cudaUserObjectNoDestructorSync));
  CHECK_OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  CHECK_OK(cudaUserObjectRelease(object));
  cudaGraphExec_t executable = instantiate(graph);
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaGraphDestroy(graph));
  CHECK_OK(cudaGraphExecDestroy(executable));
  usleep(20000);
  CHECK(destroyed == 0);
  gate.open();
  CHECK_OK(cudaStreamSynchronize(stream));
  while (destroyed == 0) std::this_thread::yield();
}

#if CUDART_VERSION >= 13050
TEST_CASE(aCapturedBatchCanChangeItsAddressesAndSizes) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> from(counting(4, 1));
  const DeviceArray<int> to(2);
  void* targets[] = {to.get(), to.get() + 1};
  void* sources[] = {from.get(), from.get() + 1};
  std::size_t sizes[] = {sizeof(int), sizeof(int)};
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  std::size_t first = 0;
  cudaGraph_t graph = captured(stream, [&] {
    CHECK_OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &first, 1, stream));
  });
  cudaGraphExec_t executable = instantiate(graph);
  replay(executable, to.get());
  CHECK_EQ(to.toHost(), counting(2, 1));

  cudaGraphNode_t node = nodesOf(graph).at(0);
  cudaGraphNodeParams parameters{};
  CHECK_OK(cudaGraphNodeGetParams(node, &parameters));
  CHECK_EQ(parameters.type, cudaGraphNodeTypeMemcpyBatch);
  sources[1] = from.get() + 3;
  sizes[0] = 0;
  parameters.memcpyBatch.srcs = sources;
  parameters.memcpyBatch.sizes = sizes;
  CHECK_OK(cudaGraphExecNodeSetParams(executable, node, &parameters));
  replay(executable, to.get());
  CHECK_EQ(to.toHost(), std::vector{0, 4});
  parameters.memcpyBatch.count = 1;
  CHECK_EQ(cudaGraphExecNodeSetParams(executable, node, &parameters), cudaErrorInvalidValue);
}

TEST_CASE(recaptureUpdatesNodesAndReportsThem) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> digits(1);
  const auto work = [&](int last) {
    appendDigit<<<1, 1, 0, stream>>>(digits.get(), 1);
    appendDigit<<<1, 1, 0, stream>>>(digits.get(), last);
  };
  cudaGraph_t graph = captured(stream, [&] { work(2); });
  Nodes changed;
  cudaGraphRecaptureCallbackData callback{[](void* data, cudaGraphNode_t node, const cudaGraphNodeParams*,
                                             const cudaGraphNodeParams*, cudaGraphRecaptureStatus) {
                                            static_cast<Nodes*>(data)->push_back(node);
                                            return cudaSuccess;
                                          },
                                          &changed};
  CHECK_OK(cudaStreamBeginRecaptureToGraph(stream, cudaStreamCaptureModeGlobal, graph, &callback));
  work(7);
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK(changed == Nodes{nodesOf(graph)[1]});
  CHECK_EQ(replay(instantiate(graph), digits.get()), 17);
  CHECK_OK(cudaStreamBeginRecaptureToGraph(stream, cudaStreamCaptureModeGlobal, graph));
  CHECK_EQ(cudaMemsetAsync(digits.get(), 0, 4, stream), cudaErrorGraphRecaptureFailure);
}
#endif
