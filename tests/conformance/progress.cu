// Threads that wait for one another: in a warp, in a block, across blocks and streams, and for the host.

#include <chrono>
#include <numeric>
#include <thread>

#include "harness.cuh"

namespace {

constexpr unsigned kAllLanes = ~0U;

template <typename Model>
void checkEach(const DeviceArray<int>& results, Model model) {
  std::vector<int> expected(results.size());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = model(static_cast<int>(i));
  CHECK_EQ(results.toHost(), expected);
}

__global__ void shuffleInBranch(int* out) {
  int value = threadIdx.x * 10;
  if (threadIdx.x % 16 == 0) value = __shfl_xor_sync(0x00010001, value, 16) + 1;
  out[threadIdx.x] = __shfl_xor_sync(kAllLanes, value, 1);
}

__global__ void shuffleAfterLongLoop(int* out, int trips) {
  unsigned value = threadIdx.x;
  for (int i = 0; threadIdx.x == 7 && i < trips; ++i) value = (value * 3) + 1;
  out[threadIdx.x] = __shfl_sync(kAllLanes, value, 7);
}

__global__ void countUnderLock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each lane waits for the one after it, so the warp can only go on in pieces, and must then meet again.
__global__ void relayAlongBlock(int* out) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (turn != threadIdx.x) {
  }
  turn = threadIdx.x - 1;
  const int neighbour = __shfl_xor_sync(kAllLanes, threadIdx.x, 3);
  out[threadIdx.x] = (neighbour * 1000) + __syncthreads_count(threadIdx.x % 3 == 0);
}

__global__ void waitForFlag(volatile int* flag, int* out) {
  while (*flag == 0) {
  }
  out[threadIdx.x] = *flag;
}

__global__ void setFlag(volatile int* flag, int value) { *flag = value; }

__global__ void waitForPreviousBlock(volatile int* sums) {
  if (threadIdx.x != 0) return;
  int before = 0;
  while (blockIdx.x > 0 && (before = sums[blockIdx.x - 1]) == 0) __nanosleep(20);
  sums[blockIdx.x] = before + 1;
}

__global__ void __launch_bounds__(1024, 2) meetAcrossGrid(unsigned* arrived, int* out) {
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {
    }
  }
  __syncthreads();
  out[(blockIdx.x * blockDim.x) + threadIdx.x] = *static_cast<volatile unsigned*>(arrived);
}

__global__ void reduceInStep(int* out) {
  __shared__ volatile int sums[64];
  const int t = threadIdx.x;
  sums[t] = t + 1;
  __syncthreads();
  if (t >= 32) return;
  for (int distance = 32; distance > 0; distance /= 2) sums[t] = sums[t] + sums[t + distance];
  if (t == 0) *out = sums[0];
}

__global__ void produceAndConsume(int* out, int rounds) {
  __shared__ int buffer[32];
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x < 32) {
      buffer[threadIdx.x] = round * threadIdx.x;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += buffer[threadIdx.x - 32];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  if (threadIdx.x >= 32) out[threadIdx.x - 32] = sum;
}

__global__ void syncAfterSomeExit(int* out, int stay) {
  __shared__ int values[256];
  if (threadIdx.x >= stay) return;
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = values[stay - 1 - threadIdx.x];
}

__global__ void voteAcrossBlock(int* out) {
  const int all = __syncthreads_and(threadIdx.x < 70);
  const int notAll = __syncthreads_and(threadIdx.x != 69);
  const int any = __syncthreads_or(threadIdx.x == 40);
  out[threadIdx.x] = (all * 100) + (notAll * 10) + any;
}

__global__ void waitForClock(int* out, long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
  *out = 1;
}

__global__ void trapBesideBarrier() {
  if (threadIdx.x == 37) __trap();
  __syncthreads();
}

// Two ways into one loop, which no structured statement can say.
__global__ void enterLoopInTheMiddle(int* out) {
  int value = threadIdx.x;
  asm("{ .reg .pred p; .reg .b32 odd; and.b32 odd, %0, 1; setp.ne.u32 p, odd, 0; @p bra second;"
      "first: add.s32 %0, %0, 7; second: mul.lo.s32 %0, %0, 2; setp.lt.s32 p, %0, 200; @p bra first; }"
      : "+r"(value));
  out[threadIdx.x] = value;
}

}  // namespace

TEST_CASE(shuffleUnderAPartialMaskThenAFullOne) {
  const DeviceArray<int> out(32);
  shuffleInBranch<<<1, 32>>>(out.get());
  checkEach(out, [](int i) { return (i ^ 1) % 16 == 0 ? ((i ^ 17) * 10) + 1 : (i ^ 1) * 10; });
}

TEST_CASE(aShuffleWaitsForALateLane) {
  constexpr int kTrips = 200'000;
  unsigned value = 7;
  for (int i = 0; i < kTrips; ++i) value = (value * 3) + 1;
  const DeviceArray<int> out(32);
  shuffleAfterLongLoop<<<1, 32>>>(out.get(), kTrips);
  checkEach(out, [&](int) { return static_cast<int>(value); });
}

TEST_CASE(lanesContendForALock) {
  const DeviceArray<int> lock(1), count(1);
  countUnderLock<<<6, 100>>>(lock.get(), count.get());
  CHECK_EQ(count.toHost()[0], 600);
}

TEST_CASE(lanesWaitForEachOtherAndMeetAgain) {
  const DeviceArray<int> out(96);
  relayAlongBlock<<<1, 96>>>(out.get());
  checkEach(out, [](int i) { return ((i ^ 3) * 1000) + 32; });
}

TEST_CASE(aKernelWaitsForTheHost) {
  int* flag = nullptr;
  CHECK_OK(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped));
  *flag = 0;
  const DeviceArray<int> out(64);
  waitForFlag<<<1, 64>>>(flag, out.get());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  CHECK_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  *static_cast<volatile int*>(flag) = 5;
  checkEach(out, [](int) { return 5; });
}

TEST_CASE(aKernelWaitsForAnotherStream) {
  const DeviceArray<int> flag(1), out(64);
  setFlag<<<1, 1>>>(flag.get(), 0);  // loads it now, since loading may wait for running kernels
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) CHECK_OK(cudaStreamCreate(&stream));
  waitForFlag<<<8, 64, 0, streams[0]>>>(flag.get(), out.get());
  setFlag<<<1, 1, 0, streams[1]>>>(flag.get(), 9);
  checkEach(out, [](int) { return 9; });
}

TEST_CASE(blocksWaitForEarlierBlocks) {
  const DeviceArray<int> sums(6000);
  waitForPreviousBlock<<<6000, 64>>>(sums.get());
  checkEach(sums, [](int i) { return i + 1; });
}

// 270,336 threads on an H100.
TEST_CASE(aFullGpuWaitsAtOnce) {
  cudaDeviceProp gpu{};
  CHECK_OK(cudaGetDeviceProperties(&gpu, 0));
  const int blocks = gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / 1024);
  const DeviceArray<unsigned> arrived(1);
  const DeviceArray<int> out(blocks * 1024);
  meetAcrossGrid<<<blocks, 1024>>>(arrived.get(), out.get());
  checkEach(out, [&](int) { return blocks; });
}

TEST_CASE(volatileSharedAccessesOfAWarpGoInStep) {
  const DeviceArray<int> out(1);
  reduceInStep<<<1, 64>>>(out.get());
  CHECK_EQ(out.toHost()[0], 64 * 65 / 2);
}

TEST_CASE(namedBarriers) {
  const DeviceArray<int> out(32);
  produceAndConsume<<<1, 64>>>(out.get(), 10);
  checkEach(out, [](int i) { return 45 * i; });
}

TEST_CASE(aBarrierDoesNotWaitForExitedThreads) {
  const DeviceArray<int> out(70);
  syncAfterSomeExit<<<1, 256>>>(out.get(), 70);
  checkEach(out, [](int i) { return 69 - i; });
}

TEST_CASE(barrierVotes) {
  const DeviceArray<int> out(70);
  voteAcrossBlock<<<1, 70>>>(out.get());
  checkEach(out, [](int) { return 101; });
}

TEST_CASE(aClockLoopEnds) {
  const DeviceArray<int> out(1);
  waitForClock<<<4, 40>>>(out.get(), 1'000'000);
  CHECK_EQ(out.toHost()[0], 1);
}

TEST_CASE(aTrapEndsThreadsThatWaitAtABarrier) {
  trapBesideBarrier<<<10, 128>>>();
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  void* memory = nullptr;
  CHECK_EQ(cudaMalloc(&memory, 16), cudaErrorLaunchFailure);
}

TEST_CASE(anIrreducibleLoop) {
  const DeviceArray<int> out(64);
  enterLoopInTheMiddle<<<1, 64>>>(out.get());
  checkEach(out, [](int value) {
    value = value % 2 != 0 ? value * 2 : (value + 7) * 2;
    while (value < 200) value = (value + 7) * 2;
    return value;
  });
}
