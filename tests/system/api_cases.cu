// The cases of test_api.py: those that need another machine than the default, or that a GPU leaves undefined.
#include <fstream>
#include <functional>

#include "../../src/driver/extension.hpp"
#include "../conformance/api_support.cuh"

__global__ void greet() { printf("from the device\n"); }

namespace {

template <typename Handle>
using Calls = std::vector<std::function<cudaError_t(Handle)>>;

// `other` is a live handle of another type.
template <typename Handle>
void checkRefused(const Calls<Handle>& calls, Handle destroyed, void* other, cudaError_t error,
                  bool nullIsBad = true) {
  int local = 0;
  std::vector<void*> bad{destroyed, other, &local};
  if (nullIsBad) bad.push_back(nullptr);
  for (std::size_t call = 0; call < calls.size(); ++call) {
    for (void* handle : bad) {
      CHECK_EQ(harness::formatted("call %zu: %d", call, calls[call](static_cast<Handle>(handle))),
               harness::formatted("call %zu: %d", call, error));
    }
  }
}

long residentKiB() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * (getpagesize() / 1024);
}

// One object of each kind.
struct Objects {
  Objects() {
    const cudaMemPoolProps properties{
        cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice}};
    CHECK_OK(cudaMemPoolCreate(&pool, &properties));
    CHECK_OK(cudaUserObjectCreate(&object, nullptr, [](void*) {}, 1, cudaUserObjectNoDestructorSync));
    CHECK_OK(cudaGraphCreate(&graph, 0));
    CHECK_OK(cudaGraphAddEventRecordNode(&node, graph, nullptr, 0, event));
    CHECK_OK(cudaGraphInstantiate(&executable, graph));
    CHECK_OK(cudaGraphLaunch(executable, stream));
  }
  void destroy() const {
    CHECK_OK(cudaGraphExecDestroy(executable));
    CHECK_OK(cudaGraphDestroy(graph));
    CHECK_OK(cudaUserObjectRelease(object));
    CHECK_OK(cudaMemPoolDestroy(pool));
    CHECK_OK(cudaEventDestroy(event));
    CHECK_OK(cudaStreamDestroy(stream));
  }

  cudaStream_t stream = newStream();
  cudaEvent_t event = newEvent();
  cudaMemPool_t pool = nullptr;
  cudaUserObject_t object = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
};

}  // namespace

#define CALL(expression) [&](auto h) { return static_cast<cudaError_t>(expression); }

TEST_CASE(badHandles) {
  const Objects live;
  const Objects dead;
  dead.destroy();
  union {
    void* pointer;
    int descriptor;
    unsigned flag;
    unsigned long long number;
    std::size_t count;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    cudaEvent_t event;
    cudaGraphNodeType type;
    cudaStreamCaptureStatus status;
    cudaGraphExecUpdateResultInfo info;
    cudaMemsetParams parameters;
    cudaIpcEventHandle_t shared;
  } out{};
  cudaGraphNodeParams empty{cudaGraphNodeTypeEmpty};
  const auto word = reinterpret_cast<CUdeviceptr>(pinnedInts(1));
  checkRefused<cudaStream_t>(
      {cudaStreamDestroy, cudaStreamQuery, cudaStreamSynchronize, CALL(cudaStreamWaitEvent(h, live.event)),
       CALL(cudaEventRecord(live.event, h)), CALL(cudaStreamBeginCapture(h, cudaStreamCaptureModeGlobal)),
       CALL(cudaStreamEndCapture(h, &out.graph)), CALL(cudaStreamIsCapturing(h, &out.status)),
       CALL(cudaGraphLaunch(live.executable, h)), CALL(cudaGraphUpload(live.executable, h)),
       CALL(cudaMallocAsync(&out.pointer, 4, h)), CALL(cudaFreeAsync(nullptr, h)),
       CALL(cuStreamWriteValue32(h, word, 0, 0)),
       CALL(cudaMemcpyBatchAsync(nullptr, nullptr, nullptr, 1, nullptr, nullptr, 1, h))},
      dead.stream, live.event, cudaErrorInvalidResourceHandle, false);
  checkRefused<cudaEvent_t>(
      {cudaEventDestroy, cudaEventQuery, cudaEventSynchronize, CALL(cudaEventRecord(h)),
       CALL(cudaStreamWaitEvent(nullptr, h)), CALL(cudaIpcGetEventHandle(&out.shared, h)),
       CALL(cudaGraphAddEventWaitNode(&out.node, live.graph, nullptr, 0, h)),
       CALL(cudaGraphExecEventRecordNodeSetEvent(live.executable, live.node, h))},
      dead.event, live.stream, cudaErrorInvalidResourceHandle);
  checkRefused<cudaGraph_t>(
      {cudaGraphDestroy, CALL(cudaGraphClone(&out.graph, h)), CALL(cudaGraphInstantiate(&out.executable, h)),
       CALL(cudaGraphAddNode(&out.node, h, nullptr, nullptr, 0, &empty)),
       CALL(cudaGraphGetNodes(h, nullptr, &out.count)),
       CALL(cudaGraphGetEdges(h, nullptr, nullptr, nullptr, &out.count)),
       CALL(cudaGraphDebugDotPrint(h, "unused.dot", 0)),
       CALL(cudaGraphAddDependencies(h, nullptr, nullptr, nullptr, 0)),
       CALL(cudaGraphExecUpdate(live.executable, h, &out.info)),
       CALL(cudaGraphAddChildGraphNode(&out.node, live.graph, nullptr, 0, h)),
       CALL(cudaGraphRetainUserObject(h, live.object)),
       CALL(cudaGraphConditionalHandleCreate(&out.number, h)),
       CALL(cudaStreamBeginCaptureToGraph(live.stream, h, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal))},
      dead.graph, live.executable, cudaErrorInvalidValue);
  checkRefused<cudaGraphNode_t>(
      {cudaGraphDestroyNode, CALL(cudaGraphNodeGetType(h, &out.type)),
       CALL(cudaGraphMemsetNodeGetParams(h, &out.parameters)), CALL(cudaGraphNodeSetParams(h, &empty)),
       CALL(cudaGraphAddEmptyNode(&out.node, live.graph, &h, 1)),
       CALL(cudaGraphNodeGetDependencies(h, nullptr, nullptr, &out.count)),
       CALL(cudaGraphNodeSetEnabled(live.executable, h, 0)),
       CALL(cudaGraphExecNodeSetParams(live.executable, h, &empty)),
       CALL(cudaGraphEventRecordNodeGetEvent(h, &out.event)),
       CALL(cudaGraphAddDependencies(live.graph, &h, &live.node, nullptr, 1))},
      dead.node, live.graph, cudaErrorInvalidValue);
  checkRefused<cudaGraphExec_t>(
      {cudaGraphExecDestroy, CALL(cudaGraphLaunch(h, nullptr)), CALL(cudaGraphUpload(h, nullptr)),
       CALL(cudaGraphExecGetFlags(h, &out.number)), CALL(cudaGraphExecUpdate(h, live.graph, &out.info)),
       CALL(cudaGraphNodeGetEnabled(h, live.node, &out.flag)),
       CALL(cudaGraphExecEventRecordNodeSetEvent(h, live.node, live.event))},
      dead.executable, live.graph, cudaErrorInvalidValue);
  checkRefused<cudaMemPool_t>(
      {cudaMemPoolDestroy, CALL(cudaMemPoolTrimTo(h, 0)), CALL(cudaDeviceSetMemPool(0, h)),
       CALL(cudaMallocFromPoolAsync(&out.pointer, 4, h, nullptr)), CALL(cudaMemPoolSetAccess(h, nullptr, 0)),
       CALL(cudaMemPoolGetAttribute(h, cudaMemPoolAttrUsedMemHigh, &out.number)),
       CALL(cudaMemPoolExportToShareableHandle(&out.descriptor, h, cudaMemHandleTypePosixFileDescriptor, 0))},
      dead.pool, live.graph, cudaErrorInvalidValue);
  checkRefused<cudaUserObject_t>(
      {CALL(cudaUserObjectRetain(h)), CALL(cudaUserObjectRelease(h)),
       CALL(cudaGraphRetainUserObject(live.graph, h)), CALL(cudaGraphReleaseUserObject(live.graph, h))},
      dead.object, live.pool, cudaErrorInvalidValue);
  CHECK_EQ(cuMemRelease(reinterpret_cast<CUmemGenericAllocationHandle>(live.pool)), CUDA_ERROR_INVALID_VALUE);
  CHECK_EQ(cudaIpcOpenMemHandle(&out.pointer, {}, cudaIpcMemLazyEnablePeerAccess), cudaErrorInvalidValue);
  CHECK_EQ(cudaIpcOpenEventHandle(&out.event, {}), cudaErrorInvalidValue);
  CHECK_EQ(cudaLaunchKernel(&out, 1, 1, nullptr, 0, nullptr), cudaErrorInvalidDeviceFunction);
}

TEST_CASE(memoryStaysFlat) {
  const auto churn = [](int rounds) {
    for (int i = 0; i < rounds; ++i) Objects().destroy();
    return residentKiB();
  };
  const long before = churn(10000);
  // Leaking 32 bytes a round would show.
  CHECK(churn(100000) - before < 2048);
}

TEST_CASE(describeDevices) {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error != cudaSuccess) std::printf("error %d\n", error);
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp p{};
    CHECK_OK(cudaGetDeviceProperties(&p, device));
    std::printf("%s; %d.%d; %d SMs; %d threads; %zu KiB; bus %d\n", p.name, p.major, p.minor,
                p.multiProcessorCount, p.maxThreadsPerMultiProcessor, p.sharedMemPerBlockOptin / 1024,
                p.pciBusID);
  }
}

TEST_CASE(peers) {
  const DeviceArray<int> first(counting(4));
  CHECK_OK(cudaSetDevice(1));
  const DeviceArray<int> second(4);
  CHECK_OK(cudaMemcpyPeer(second.get(), 1, first.get(), 0, first.bytes()));
  CHECK_EQ(second.toHost(), counting(4));
  CHECK_OK(cudaDeviceEnablePeerAccess(0, 0));
  CHECK_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
  add<<<1, 1>>>(first.get(), 9);
  CHECK_OK(cudaDeviceDisablePeerAccess(0));
  CHECK_EQ(readInt(first.get()), 9);

  cudaMemPool_t pool = nullptr;
  int* pooled = nullptr;
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, {1}}, cudaMemAccessFlagsProtReadWrite};
  CHECK_OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK_OK(cudaMallocFromPoolAsync(&pooled, sizeof(int), pool, nullptr));
  CHECK_EQ(cudaMemcpyAsync(second.get(), pooled, sizeof(int), cudaMemcpyDefault), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpyAsync(pooled, second.get(), sizeof(int), cudaMemcpyDefault), cudaErrorInvalidValue);
  int* managed = nullptr;
  CHECK_OK(cudaMallocManaged(&managed, sizeof(int)));
  CHECK_EQ(cudaMemcpyAsync(managed, pooled, sizeof(int), cudaMemcpyDefault), cudaErrorInvalidValue);
  CHECK_OK(cudaMemcpyPeerAsync(pooled, 0, second.get() + 3, 1, sizeof(int)));
  CHECK_EQ(readInt(pooled), 3);
  const cudaMemcpy3DPeerParms box{.srcPtr = {second.get() + 2, sizeof(int)},
                                  .srcDevice = 1,
                                  .dstPtr = {pooled, sizeof(int)},
                                  .extent = {sizeof(int), 1, 1}};
  CHECK_OK(cudaMemcpy3DPeer(&box));
  CHECK_EQ(readInt(pooled), 2);
  CHECK_OK(cudaMemPoolSetAccess(pool, &access, 1));
  CHECK_OK(cudaMemcpyAsync(pooled, second.get() + 1, sizeof(int), cudaMemcpyDefault));
  CHECK_EQ(readInt(pooled), 1);
  CHECK_OK(cudaMemset(pooled, 0, sizeof(int)));
  add<<<1, 1>>>(pooled, 4);
  CHECK_EQ(readInt(pooled), 4);

  add<<<1, 1>>>(first.get(), 9);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  CHECK_OK(cudaSetDevice(0));
  CHECK_EQ(readInt(first.get()), 9);
}

TEST_CASE(launchBlocking) {
  cudaStream_t stream = newStream();
  add<<<1, 1, 0, stream>>>(nullptr, 1);
  CHECK_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
}

TEST_CASE(captureBatch) {
  cudaStream_t stream = newStream();
  void* to = pinnedInts(1);
  const void* from = pinnedInts(1);
  const std::size_t size = sizeof(int);
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  std::size_t first = 0;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  std::printf("batch %d\n", cudaMemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, stream));
}

TEST_CASE(unsupported) {
  for (int i = 0; i < 2; ++i) {
    CHECK_EQ(cudaDestroyExternalMemory(nullptr), cudaErrorNotSupported);
    CHECK_EQ(cuCheckpointProcessUnlock(0, nullptr), CUDA_ERROR_NOT_SUPPORTED);
  }
}

TEST_CASE(freshMemoryIsNotZero) {
  int* plain = nullptr;
  int* pooled = nullptr;
  CHECK_OK(cudaMalloc(&plain, sizeof(int)));
  CHECK_OK(cudaMallocAsync(&pooled, sizeof(int), nullptr));
  CHECK(readInt(plain) != 0 && readInt(pooled) != 0);
}

TEST_CASE(aGraphRefusesFreedMemory) {
  cudaStream_t stream = newStream();
  int* memory = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaMalloc(&memory, sizeof(int)));
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_OK(cudaMemsetAsync(memory, 0, sizeof(int), stream));
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  CHECK_OK(cudaFree(memory));
  CHECK_EQ(cudaGraphLaunch(executable, stream), cudaErrorInvalidValue);
}

TEST_CASE(libraryWorkIsReplayed) {
  cudaStream_t stream = newStream();
  const DeviceArray<int> counts(3);
  void* host = nullptr;
  CHECK_OK(nogpuTranslate(&host, reinterpret_cast<CUdeviceptr>(counts.get()), counts.bytes(), stream));
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_OK(nogpu::launchChunks(stream, "counting", 3, [host](std::size_t chunk) {
    return ++static_cast<int*>(host)[chunk] < 3 ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
  }));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 2; ++i) CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(counts.toHost(), std::vector{2, 2, 2});
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
}

TEST_CASE(printfIsFlushedByAWait) {
  greet<<<1, 1>>>();
  CHECK_OK(cudaDeviceSynchronize());
  std::printf("from the host\n");
}

// The program is built with a default stream per thread, so this does not wait for the gate.
TEST_CASE(streamZeroIsPerThread) {
  const Gate gate;
  const DeviceArray<int> value(1);
  gate.block(newStream(cudaStreamDefault));
  add<<<1, 1>>>(value.get(), 3);
  CHECK_EQ(readInt(value.get()), 3);
  gate.open();
}
