#include <cublas_v2.h>
#include <cuda.h>

#include <array>

#include "bugs.cuh"

__global__ void produce(int* out) { out[threadIdx.x] = 1; }
__global__ void consume(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void stillWriting(int* out) { out[threadIdx.x] = 1; }  // <-
BUG(copyBesideNonBlockingStream, "stream/unordered") {
  const Stream stream(bug ? cudaStreamNonBlocking : cudaStreamDefault);
  const Buffer data(32);
  std::array<int, 32> host{};
  stillWriting<<<1, 32, 0, stream>>>(data);                            // <-
  cudaMemcpy(host.data(), data, sizeof host, cudaMemcpyDeviceToHost);  // <-
}

BUG(twoStreams, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer data(32);
  const Buffer out(32);
  produce<<<1, 32, 0, streams[0]>>>(data);  // <-
  if (!bug) streams[1].waitFor(streams[0]);
  consume<<<1, 32, 0, streams[1]>>>(data, out);  // <-
}

BUG(eventRecordedTooEarly, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer data(32);
  const Buffer out(32);
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, streams[0]);
  produce<<<1, 32, 0, streams[0]>>>(data);  // <-
  if (!bug) cudaEventRecord(event, streams[0]);
  while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  consume<<<1, 32, 0, streams[1]>>>(data, out);  // <-
}

BUG(fillInDefaultStream, "stream/unordered") {
  const Stream stream;
  const Buffer data(32);
  cudaMemset(data, 0, 128);  // <-
  if (!bug) cudaStreamSynchronize(nullptr);
  produce<<<1, 32, 0, stream>>>(data);  // <-
}

BUG(chunksOverlap, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer<char> data(20000);
  cudaMemsetAsync(data, 1, bug ? 10002 : 10001, streams[0]);  // <-
  cudaMemsetAsync(data + 10001, 2, 9999, streams[1]);         // <-
}

BUG(columnsOverlap, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer<char> data(64 * 8);
  cudaMemset2DAsync(data, 64, 1, bug ? 33 : 32, 8, streams[0]);  // <-
  cudaMemset2DAsync(data + 32, 64, 2, 32, 8, streams[1]);        // <-
}

BUG(pinnedBufferReused, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer data(32);
  const Buffer other(32);
  void* staging = nullptr;
  cudaMallocHost(&staging, 128);
  cudaMemcpyAsync(staging, data, 128, cudaMemcpyDeviceToHost, streams[0]);  // <-
  if (!bug) cudaStreamSynchronize(streams[0]);
  cudaMemcpyAsync(other, staging, 128, cudaMemcpyHostToDevice, streams[1]);  // <-
  cudaFreeHost(staging);
}

__global__ void useWhileFreed(int* out) { *out = 1; }  // <-
BUG(freedInOtherStream, "stream/unordered") {
  const std::array<Stream, 2> streams;
  int* data = nullptr;
  cudaMallocAsync(&data, 128, streams[0]);
  streams[1].waitFor(streams[0]);
  useWhileFreed<<<1, 1, 0, streams[1]>>>(data);
  if (!bug) streams[0].waitFor(streams[1]);
  cudaFreeAsync(data, streams[0]);  // <-
}

__global__ void useUnborn(int* out) { *out = 1; }  // <-
BUG(allocatedInOtherStream, "stream/unordered") {
  const std::array<Stream, 2> streams;
  int* data = nullptr;
  cudaMallocAsync(&data, 128, streams[0]);  // <-
  if (!bug) streams[1].waitFor(streams[0]);
  useUnborn<<<1, 1, 0, streams[1]>>>(data);
  cudaFreeAsync(data, streams[1]);
}

__global__ void firstNode(int* out) { out[0] = 1; }        // <-
__global__ void secondNode(int* out) { out[1] = out[0]; }  // <-
BUG(missingGraphEdge, "stream/unordered") {
  Buffer data(2);
  void* argument = &data.data;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  std::array<cudaGraphNode_t, 2> nodes{};
  cudaGraphCreate(&graph, 0);
  cudaKernelNodeParams node{reinterpret_cast<void*>(firstNode), 1, 1, 0, &argument};
  cudaGraphAddKernelNode(nodes.data(), graph, nullptr, 0, &node);
  node.func = reinterpret_cast<void*>(secondNode);
  cudaGraphAddKernelNode(&nodes[1], graph, nodes.data(), bug ? 0 : 1, &node);
  cudaGraphInstantiate(&executable, graph);
  for (int run = 0; run < 2; ++run) cudaGraphLaunch(executable, nullptr);  // <-
}

BUG(libraryInOtherStream, "stream/unordered") {
  const Stream stream;
  const Buffer<float> x(32);
  const Buffer<float> y(32);
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  if (!bug) cublasSetStream(handle, stream);
  produce<<<1, 32, 0, stream>>>(reinterpret_cast<int*>(x.data));  // <-
  cublasScopy(handle, 32, x, 1, y, 1);                            // <-
  cublasDestroy(handle);
}

BUG(flagWrittenTooEarly, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer data(32);
  const Buffer out(32);
  const Buffer flag(1);
  const auto address = reinterpret_cast<CUdeviceptr>(flag.data);
  if (bug) cuStreamWriteValue32(streams[0], address, 1, 0);
  produce<<<1, 32, 0, streams[0]>>>(data);  // <-
  if (!bug) cuStreamWriteValue32(streams[0], address, 1, 0);
  cuStreamWaitValue32(streams[1], address, 1, CU_STREAM_WAIT_VALUE_EQ);
  consume<<<1, 32, 0, streams[1]>>>(data, out);  // <-
}

void launchDependent(void (*kernel)(int*, bool), int* data, bool bug, cudaStream_t stream) {
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, stream, &overlap, 1};
  cudaLaunchKernelEx(&config, kernel, data, bug);
}

__global__ void primary(int* data) {
  cudaTriggerProgrammaticLaunchCompletion();
  data[0] = 1;  // <-
}
__global__ void dependent(int* data, bool bug) {
  if (!bug) cudaGridDependencySynchronize();
  data[1] = data[0];  // <-
}
BUG(readsBeforeWait, "stream/dependent-launch") {
  const Buffer data(2);
  primary<<<1, 1>>>(data);
  launchDependent(dependent, data, bug, nullptr);
}

__global__ void dependentNode(int* data, bool bug) {
  if (!bug) cudaGridDependencySynchronize();
  data[1] = data[0];  // <-
}
BUG(readsBeforeWaitInGraph, "stream/dependent-launch") {
  const Stream stream;
  const Buffer data(2);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  primary<<<1, 1, 0, stream>>>(data);
  launchDependent(dependentNode, data, bug, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
}

// Two copies of 64 bytes.
void copyBoth(std::array<void*, 2> to, std::array<const void*, 2> from) {
  const Stream stream;
  const std::array<std::size_t, 2> sizes{64, 64};
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  std::size_t first = 0;
  cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), 2, &attributes, &first, 1, stream);  // <-
}
BUG(batchIsAChain, "stream/batch-alias") {
  const Buffer<char> data(256);
  copyBoth({data + 64, data + 192}, {data, data + (bug ? 64 : 128)});
}

BUG(batchTargetsOverlap, "stream/batch-alias") {
  const Buffer<char> data(256);
  copyBoth({data + 64, data + (bug ? 127 : 128)}, {data, data});
}

__global__ void relay(int* /*data*/, bool bug) {
  if (bug) cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
}
__global__ void third(int* data, bool /*bug*/) { data[1] = data[0]; }  // <-
BUG(signalBeforeOwnWait, "stream/dependent-launch") {
  const Buffer data(2);
  primary<<<1, 1>>>(data);
  launchDependent(relay, data, bug, nullptr);
  launchDependent(third, data, bug, nullptr);
}

__global__ void setFlag(volatile int* flag) { *flag = 1; }
__global__ void awaitFlag(const volatile int* flag) {
  while (*flag == 0) continue;
}
BUG(flagKernelTooEarly, "stream/unordered") {
  const std::array<Stream, 2> streams;
  const Buffer data(32);
  const Buffer out(32);
  const Buffer flag(1);
  if (bug) setFlag<<<1, 1, 0, streams[0]>>>(flag);
  produce<<<1, 32, 0, streams[0]>>>(data);  // <-
  if (!bug) setFlag<<<1, 1, 0, streams[0]>>>(flag);
  awaitFlag<<<1, 1, 0, streams[1]>>>(flag);
  consume<<<1, 32, 0, streams[1]>>>(data, out);  // <-
}
