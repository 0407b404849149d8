// nvcc: -rdc=true
// Launches and runtime calls from kernels, by the programming guide's chapter on dynamic parallelism.
#include "harness.cuh"

// NOLINTBEGIN(modernize-use-nullptr): it takes the <<< of a launch from a kernel for a zero
namespace {

using Ints = std::vector<int>;

// Runs the kernel on one thread, and gives what it and its children left in `count` zeros.
template <typename... Rest>
Ints resultsOf(void (*kernel)(int*, Rest...), size_t count, Rest... rest) {
  const DeviceArray<int> out(count);
  kernel<<<1, 1>>>(out.get(), rest...);
  CHECK_OK(cudaGetLastError());
  return out.toHost();
}

// A step that runs out of turn changes the order of the digits. The delay gives later steps their chance.
__global__ void appendDigit(int* number, int digit, int delay) {
  for (int step = 0; step < delay; ++step) __nanosleep(100000);
  *number = (*number * 10) + digit;
}

struct Mixed {
  char tag;
  double scale;
  short offsets[3];
};

__device__ int base = 1000;

__global__ void child(int* out, char first, Mixed mixed) {
  extern __shared__ int staged[];
  const int thread = threadIdx.x + (blockDim.x * threadIdx.y);
  const int count = blockDim.x * blockDim.y;
  staged[thread] = base + first + mixed.tag + static_cast<int>(mixed.scale * thread) + mixed.offsets[2];
  __syncthreads();
  out[(blockIdx.z * count) + thread] = staged[count - 1 - thread];
}

__global__ void launchFromEveryThread(int* out) {
  const int thread = (blockIdx.x * blockDim.x) + threadIdx.x;
  child<<<dim3(1, 1, 2), dim3(2, 2), 4 * sizeof(int)>>>(out + (8 * thread), 1,
                                                        {2, 3.0, {0, 0, static_cast<short>(thread)}});
}

__global__ void countTree(int* nodes, int depth) {
  atomicAdd(nodes, 1);
  if (depth > 0) countTree<<<1, 2, 0, cudaStreamFireAndForget>>>(nodes, depth - 1);
}

__global__ void countDown(int* steps, int left) {
  ++*steps;
  if (left > 1) countDown<<<1, 1, 0, cudaStreamTailLaunch>>>(steps, left - 1);
}

__global__ void launchGrandchild(int* number, int digit) { appendDigit<<<1, 1>>>(number, digit, 20); }

__global__ void useOrderedStreams(int* out) {
  appendDigit<<<1, 1, 0, cudaStreamTailLaunch>>>(out, 4, 10);
  appendDigit<<<1, 1, 0, cudaStreamTailLaunch>>>(out, 5, 0);
  appendDigit<<<1, 1>>>(out, 1, 20);
  launchGrandchild<<<1, 1>>>(out, 2);
  appendDigit<<<1, 1>>>(out, 3, 0);

  appendDigit<<<1, 1, 0, cudaStreamTailLaunch>>>(out + 1, 2, 0);
  appendDigit<<<1, 1, 0, cudaStreamFireAndForget>>>(out + 1, 1, 100);

  appendDigit<<<1, 1, 0, cudaStreamTailLaunch>>>(out + 2, 2, 0);
  for (int step = 0; step < 200; ++step) __nanosleep(100000);
  out[2] = 1;
}

__global__ void shareBlockStream(int* out) {
  for (int turn = 0; turn < 3; ++turn) {
    if (threadIdx.x == 32 * turn) appendDigit<<<1, 1>>>(out + blockIdx.x, turn + 1, 10 * (2 - turn));
    __syncthreads();
  }
}

__global__ void useEvent(int* out) {
  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaEvent_t event = nullptr;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  appendDigit<<<1, 1, 0, first>>>(out, 1, 20);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event, 0);
  appendDigit<<<1, 1, 0, second>>>(out, 2, 0);
  cudaEventDestroy(event);
  cudaStreamDestroy(first);
  cudaStreamDestroy(second);
  out[1] = cudaGetLastError();
}

__global__ void makeMistakes(int* out, char* name) {
  if (threadIdx.x == 0) appendDigit<<<1, 2000>>>(out, 1, 0);
  __syncthreads();
  out[1 + threadIdx.x] = cudaPeekAtLastError();
  if (threadIdx.x != 0) return;
  const cudaError_t error = cudaGetLastError();
  out[3] = error;
  out[4] = cudaGetLastError();
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  out[5] = cudaStreamCreateWithFlags(&stream, cudaStreamDefault);
  out[6] = cudaEventCreateWithFlags(&event, cudaEventDefault);
  for (const char* text = cudaGetErrorName(error); *text != '\0'; ++text) *name++ = *text;
}

__global__ void queueTails(int* out, int count) {
  for (int index = 0; index < count; ++index) countTree<<<1, 1, 0, cudaStreamTailLaunch>>>(out, 0);
  out[1] = cudaGetLastError();
}

__global__ void release(int* memory, int* out) { *out = cudaFree(memory); }

__global__ void copyAndFill(int* out) {
  int* scratch = nullptr;
  cudaMalloc(&scratch, 4 * sizeof(int));
  for (int index = 0; index < 4; ++index) scratch[index] = index + 1;
  cudaMemsetAsync(out, 0xFF, 2 * sizeof(int), nullptr);
  cudaMemcpyAsync(out + 1, scratch, 2 * sizeof(int), cudaMemcpyDeviceToDevice, nullptr);
  cudaMemcpy2DAsync(out + 3, 8, scratch + 2, 4, 4, 2, cudaMemcpyDeviceToDevice, nullptr);
  cudaMemset3DAsync({out + 6, 4, 4, 2}, 1, {1, 1, 2}, nullptr);
  release<<<1, 1, 0, cudaStreamTailLaunch>>>(scratch, out + 9);
  out[10] = cudaGetLastError();
}

__global__ void __launch_bounds__(96) bounded() {}

__global__ void askQuestions(int* out) {
  cudaGetDevice(out);
  cudaDeviceGetAttribute(out + 1, cudaDevAttrMultiProcessorCount, out[0]);
  size_t pending = 0;
  cudaDeviceGetLimit(&pending, cudaLimitDevRuntimePendingLaunchCount);
  out[2] = pending;
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(bounded));
  out[3] = attributes.maxThreadsPerBlock;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(out + 4, reinterpret_cast<const void*>(bounded), 96, 0);
}

__global__ void launchByBuffer(int* out) {
  struct Parameters {
    int* number;
    int digit;
    int delay;
  };
  auto* buffer = static_cast<Parameters*>(cudaGetParameterBuffer(alignof(Parameters), sizeof(Parameters)));
  *buffer = {out, 7, 0};
  out[1] = cudaLaunchDevice(reinterpret_cast<void*>(appendDigit), buffer, dim3(1), dim3(1), 0, nullptr);
}

__global__ void launchFaulty(int* out) { appendDigit<<<1, 1>>>(out, 1, 0); }

}  // namespace
// NOLINTEND(modernize-use-nullptr)

TEST_CASE(childrenGetTheirShapeAndParameters) {
  constexpr int kThreads = 2 * 40;
  const DeviceArray<int> out(8 * kThreads);
  launchFromEveryThread<<<2, kThreads / 2>>>(out.get());
  Ints expected(out.size());
  for (size_t index = 0; index < expected.size(); ++index)
    expected[index] = 1003 + (3 * (3 - (index % 4))) + (index / 8);
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(parentEndsAfterAllDescendants) { CHECK_EQ(resultsOf(countTree, 1, 8), Ints{511}); }

TEST_CASE(longChainOfTailLaunches) { CHECK_EQ(resultsOf(countDown, 1, 30000), Ints{30000}); }

TEST_CASE(streamsKeepTheirOrder) { CHECK_EQ(resultsOf(useOrderedStreams, 3), (Ints{12345, 12, 12})); }

TEST_CASE(threadsOfABlockShareTheNullStream) {
  const DeviceArray<int> out(2);
  shareBlockStream<<<2, 96>>>(out.get());
  CHECK_EQ(out.toHost(), (Ints{123, 123}));
}

TEST_CASE(eventsJoinStreams) { CHECK_EQ(resultsOf(useEvent, 2), (Ints{12, cudaSuccess})); }

TEST_CASE(errorsBelongToOneThread) {
  const DeviceArray<int> out(7);
  const DeviceArray<char> name(64);
  makeMistakes<<<1, 2>>>(out.get(), name.get());
  CHECK_EQ(out.toHost(), (Ints{0, cudaErrorInvalidConfiguration, cudaSuccess, cudaErrorInvalidConfiguration,
                               cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidValue}));
  CHECK_EQ(std::string(name.toHost().data()), "cudaErrorInvalidConfiguration");
  CHECK_OK(cudaGetLastError());
}

TEST_CASE(pendingLaunchesAreLimited) {
  CHECK_EQ(resultsOf(queueTails, 2, 3000)[1], static_cast<int>(cudaErrorLaunchPendingCountExceeded));
  CHECK_OK(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 4096));
  CHECK_EQ(resultsOf(queueTails, 2, 3000), (Ints{3000, cudaSuccess}));
}

TEST_CASE(copiesAndMemsets) {
  CHECK_EQ(resultsOf(copyAndFill, 11), (Ints{-1, 1, 2, 3, 0, 4, 1, 0, 1, 0, 0}));
}

TEST_CASE(queriesAgreeWithTheHost) {
  Ints expected{0, 0, 2048, 96, 0};
  CHECK_OK(cudaDeviceGetAttribute(&expected[1], cudaDevAttrMultiProcessorCount, 0));
  CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&expected[4], bounded, 96, 0));
  CHECK_EQ(resultsOf(askQuestions, 5), expected);
}

TEST_CASE(explicitParameterBuffer) { CHECK_EQ(resultsOf(launchByBuffer, 2), (Ints{7, cudaSuccess})); }

TEST_CASE(childFaultReachesTheHost) {
  launchFaulty<<<1, 1>>>(nullptr);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(graphNodeWaitsForItsChildren) {
  const DeviceArray<int> out(1);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  launchGrandchild<<<1, 1, 0, cudaStreamPerThread>>>(out.get(), 1);
  appendDigit<<<1, 1, 0, cudaStreamPerThread>>>(out.get(), 2, 0);
  CHECK_OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  for (int run = 0; run < 2; ++run) CHECK_OK(cudaGraphLaunch(executable, nullptr));
  CHECK_EQ(out.toHost(), Ints{1212});
}
