// libcu++'s atomics, barriers, latches, semaphores and pipelines.
#include <cooperative_groups.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>
#include <new>
#include <numeric>

#include "device_checks.cuh"

namespace {

constexpr int kBlocks = 4;
constexpr int kThreads = 72;
constexpr int kAll = kBlocks * kThreads;
constexpr auto kBlock = cuda::thread_scope_block;
constexpr auto kDevice = cuda::thread_scope_device;

__device__ int gridRank() { return blockIdx.x * blockDim.x + threadIdx.x; }

// An object that both the host and kernels use. It lasts as long as the case's process.
template <typename T, typename... Arguments>
T* makeManaged(Arguments... arguments) {
  void* memory = nullptr;
  CHECK_OK(cudaMallocManaged(&memory, sizeof(T)));
  return new (memory) T(arguments...);
}

// Room in shared memory, where no constructor runs.
template <typename T>
__device__ T& inSharedMemory() {
  alignas(T) __shared__ unsigned char room[sizeof(T)];
  return *reinterpret_cast<T*>(room);
}

struct alignas(8) Span {
  int low;
  int high;
};

struct Atomics {
  cuda::atomic<int, kDevice> sum{0};
  cuda::atomic<long long> wide{0};
  cuda::atomic<unsigned, kDevice> set{0};
  cuda::atomic<unsigned, kDevice> cleared{~0u};
  cuda::atomic<unsigned, kDevice> flipped{0};
  cuda::atomic<int, kDevice> least{0};
  cuda::atomic<int, kDevice> most{0};
  cuda::atomic<float, kDevice> real{0};
  cuda::std::atomic<double> wideReal{0};
  cuda::atomic<int, kDevice> swapped{0};
  cuda::atomic<Span, kDevice> span{Span{0, 0}};
  // Neighbours within one word, which libcu++ updates by compare-and-swap.
  alignas(4) unsigned char bytes[4] = {};
  alignas(4) short halves[2] = {};
};

__global__ void updateAtomics(Atomics* all) {
  const int me = gridRank();
  all->sum.fetch_add(me, cuda::memory_order_relaxed);
  all->wide.fetch_sub(1LL << 33, cuda::memory_order_acq_rel);
  all->set.fetch_or(1u << me % 20, cuda::memory_order_release);
  all->cleared.fetch_and(~(1u << me % 20), cuda::memory_order_acquire);
  all->flipped ^= me + 1;
  all->least.fetch_min(-me);
  all->most.fetch_max(me);
  all->real.fetch_add(0.5f);
  all->wideReal.fetch_add(0.25);
  // Every value that is put in comes out once, except the last.
  all->sum -= all->swapped.exchange(me);
  Span seen = all->span.load();
  while (!all->span.compare_exchange_weak(seen, Span{seen.low - 1, seen.high + 2})) {
  }
  ++cuda::atomic_ref<unsigned char, kDevice>(all->bytes[me % 3]);
  cuda::atomic_ref<short, kDevice>(all->halves[me % 2]) -= 3;

  __shared__ int arrivals;
  if (threadIdx.x == 0) arrivals = 0;
  __syncthreads();
  const cuda::atomic_ref<int, kBlock> inBlock(arrivals);
  ++inBlock;
  __syncthreads();
  int wrong = 0;
  DEVICE_CHECK_EQ(inBlock.compare_exchange_strong(wrong, 1), false);
  DEVICE_CHECK_EQ(wrong, kThreads);
}

// Threads take turns from the last to the first, against the order in which they start.
__global__ void takeTurns(cuda::atomic<int, kDevice>* turn, int* plain) {
  const int me = gridDim.x * blockDim.x - 1 - gridRank();
  for (int now = 0; (now = turn->load(cuda::memory_order_acquire)) != me;) turn->wait(now);
  DEVICE_CHECK_EQ((*plain)++, me);
  cuda::atomic_thread_fence(cuda::memory_order_release, kDevice);
  turn->store(me + 1, cuda::memory_order_relaxed);
  turn->notify_all();
}

__global__ void countUnderFlag(cuda::std::atomic_flag* flag, int* plain) {
  while (flag->test_and_set(cuda::memory_order_acquire)) {
  }
  ++*plain;
  flag->clear(cuda::memory_order_release);
}

__global__ void answerHost(cuda::atomic<int>* message) {
  message->store(1);
  message->wait(1);
  DEVICE_CHECK_EQ(message->load(), 2);
}

// In each round the threads pass values around a ring, which loses its last thread.
template <typename Barrier>
__device__ void passAround(Barrier& barrier, int* slots, int me, int count) {
  for (int round = 0; round < 4; ++round, --count) {
    slots[me] = me + round;
    barrier.wait(barrier.arrive());
    const int next = (me + 1) % count;
    DEVICE_CHECK_EQ(slots[next], next + round);
    if (me == count - 1) {
      barrier.arrive_and_drop();
      return;
    }
    barrier.arrive_and_wait();
  }
}

__global__ void blockBarrier() {
  auto& barrier = inSharedMemory<cuda::barrier<kBlock>>();
  __shared__ int slots[kThreads];
  if (threadIdx.x == 0) init(&barrier, kThreads);
  __syncthreads();
  passAround(barrier, slots, threadIdx.x, kThreads);
}

__global__ void deviceBarrier(cuda::barrier<kDevice>* barrier, int* slots) {
  passAround(*barrier, slots, gridRank(), kAll);
}

__global__ void barrierPhases() {
  auto& barrier = inSharedMemory<cuda::barrier<kBlock>>();
  init(&barrier, 3);
  auto token = barrier.arrive(2);
  DEVICE_CHECK_EQ(barrier.try_wait_parity_for(false, cuda::std::chrono::microseconds(20)), false);
  static_cast<void>(barrier.arrive());
  barrier.wait_parity(false);
  // NOLINTNEXTLINE(performance-move-const-arg): the barrier takes the token as an rvalue
  DEVICE_CHECK_EQ(barrier.try_wait_for(cuda::std::move(token), cuda::std::chrono::seconds(1)), true);
}

struct CountPhase {
  int* phases;
  __host__ __device__ void operator()() const noexcept { ++*phases; }
};

__global__ void barrierWithCompletion(cuda::barrier<kDevice, CountPhase>* barrier, const int* phases) {
  for (int phase = 1; phase <= 3; ++phase) {
    barrier->arrive_and_wait();
    DEVICE_CHECK_EQ(*phases, phase);
  }
}

__global__ void meetAtLatch(cuda::latch<kDevice>* latch, int* slots) {
  const int me = gridRank();
  DEVICE_CHECK_EQ(latch->try_wait(), false);
  slots[me] = me;
  if (me % 2 == 0) {
    latch->arrive_and_wait();
  } else {
    latch->count_down();
    latch->wait();
  }
  DEVICE_CHECK_EQ(slots[kAll - 1 - me], kAll - 1 - me);
  DEVICE_CHECK_EQ(latch->try_wait(), true);
}

constexpr int kSeats = 3;
using Seats = cuda::counting_semaphore<kDevice, kSeats>;

__global__ void shareSeats(Seats* seats, cuda::binary_semaphore<kDevice>* lock, int* seated, int* plain) {
  seats->acquire();
  DEVICE_CHECK_EQ(atomicAdd(seated, 1) < kSeats, true);
  lock->acquire();
  ++*plain;
  lock->release();
  atomicSub(seated, 1);
  seats->release();
}

__global__ void exhaustSeats(Seats* seats) {
  for (int seat = 0; seat < kSeats; ++seat) seats->acquire();
  DEVICE_CHECK_EQ(seats->try_acquire(), false);
  DEVICE_CHECK_EQ(seats->try_acquire_for(cuda::std::chrono::microseconds(100)), false);
  seats->release(2);
  DEVICE_CHECK_EQ(seats->try_acquire_for(cuda::std::chrono::seconds(1)), true);
}

constexpr int kBatches = 7;
constexpr int kStages = 3;
constexpr int kBatch = 128;

__global__ void copyWithBarrier(const int* source) {
  auto& barrier = inSharedMemory<cuda::barrier<kBlock>>();
  alignas(16) __shared__ int buffer[kBatch];
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kThreads);
  block.sync();
  // A bulk copy where the GPU has them, and then a narrow one.
  cuda::memcpy_async(block, buffer, source, cuda::aligned_size_t<16>(sizeof buffer), barrier);
  barrier.arrive_and_wait();
  DEVICE_CHECK_EQ(buffer[kBatch - 1 - threadIdx.x], kBatch - 1 - threadIdx.x);
  barrier.arrive_and_wait();
  cuda::memcpy_async(block, buffer, source + 1, sizeof buffer, barrier);
  barrier.arrive_and_wait();
  DEVICE_CHECK_EQ(buffer[kBatch - 1 - threadIdx.x], kBatch - threadIdx.x);
}

__global__ void threadPipeline(const int* source) {
  __shared__ int buffers[kStages][kThreads];
  auto pipeline = cuda::make_pipeline();
  const int me = threadIdx.x;
  for (int batch = 0, fetched = 0; batch < kBatches; ++batch) {
    for (; fetched < batch + kStages; ++fetched) {
      pipeline.producer_acquire();
      if (fetched < kBatches) {
        cuda::memcpy_async(&buffers[fetched % kStages][me], source + fetched * kBatch + me, sizeof(int),
                           pipeline);
      }
      pipeline.producer_commit();
    }
    cuda::pipeline_consumer_wait_prior<kStages - 1>(pipeline);
    DEVICE_CHECK_EQ(buffers[batch % kStages][me], batch * kBatch + me);
    pipeline.consumer_release();
  }
}

__global__ void blockPipeline(const int* source) {
  auto& state = inSharedMemory<cuda::pipeline_shared_state<kBlock, kStages>>();
  __shared__ int buffers[kStages][kBatch];
  const auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int batch = 0, fetched = 0; batch < kBatches; ++batch) {
    for (; fetched < min(kBatches, batch + kStages); ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, buffers[fetched % kStages], source + fetched * kBatch, sizeof buffers[0],
                         pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    const int at = kBatch - 1 - threadIdx.x;
    DEVICE_CHECK_EQ(buffers[batch % kStages][at], batch * kBatch + at);
    pipeline.consumer_release();
  }
}

// Producers and consumers alternate within each warp.
__global__ void partitionedPipeline(const int* source) {
  auto& state = inSharedMemory<cuda::pipeline_shared_state<kBlock, kStages>>();
  __shared__ int buffers[kStages][kThreads];
  const int me = threadIdx.x;
  const bool produces = me % 2 == 0;
  auto pipeline =
      cuda::make_pipeline(cooperative_groups::this_thread_block(), &state,
                          produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  for (int batch = 0; batch < kBatches; ++batch) {
    int* buffer = buffers[batch % kStages];
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(buffer + me, source + batch * kBatch + me, 2 * sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      DEVICE_CHECK_EQ(buffer[kThreads - me], batch * kBatch + kThreads - me);
      pipeline.consumer_release();
    }
  }
}

void checkCopies(void (*kernel)(const int*)) {
  std::vector<int> values(kBatches * kBatch);
  std::iota(values.begin(), values.end(), 0);
  const DeviceArray<int> source(values);
  kernel<<<kBlocks, kThreads>>>(source.get());
  COLLECT_DEVICE_CHECKS();
}

}  // namespace

TEST_CASE(atomicOperations) {
  Atomics& all = *makeManaged<Atomics>();
  updateAtomics<<<kBlocks, kThreads>>>(&all);
  COLLECT_DEVICE_CHECKS();
  CHECK_EQ(all.sum.load(), all.swapped.load());
  CHECK_EQ(all.wide.load(), -(1LL << 33) * kAll);
  CHECK_EQ(all.set.load(), 0xfffffu);
  CHECK_EQ(all.cleared.load(), ~0xfffffu);
  // The exclusive or of 1 to n is n, when n is a multiple of four.
  CHECK_EQ(all.flipped.load(), unsigned{kAll});
  CHECK_EQ(all.least.load(), 1 - kAll);
  CHECK_EQ(all.most.load(), kAll - 1);
  CHECK_EQ(all.real.load(), 0.5f * kAll);
  CHECK_EQ(all.wideReal.load(), 0.25 * kAll);
  CHECK_EQ(all.span.load().low, -kAll);
  CHECK_EQ(all.span.load().high, 2 * kAll);
  CHECK_EQ(std::vector<int>(all.bytes, all.bytes + 4), std::vector{kAll / 3, kAll / 3, kAll / 3, 0});
  CHECK_EQ(std::vector<int>(all.halves, all.halves + 2), std::vector(2, -3 * kAll / 2));
}

TEST_CASE(atomicWaits) {
  takeTurns<<<2, 40>>>(makeManaged<cuda::atomic<int, kDevice>>(0), makeManaged<int>(0));
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(atomicFlagAsALock) {
  int* count = makeManaged<int>(0);
  countUnderFlag<<<kBlocks, kThreads>>>(makeManaged<cuda::std::atomic_flag>(), count);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(*count, kAll);
}

TEST_CASE(atomicSharedWithTheHost) {
  auto* message = makeManaged<cuda::atomic<int>>(0);
  answerHost<<<1, 1>>>(message);
  CHECK_OK(cudaGetLastError());
  message->wait(0);
  message->store(2);
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(barrierInABlock) {
  blockBarrier<<<kBlocks, kThreads>>>();
  barrierPhases<<<1, 1>>>();
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(barrierAcrossBlocks) {
  const DeviceArray<int> slots(kAll);
  deviceBarrier<<<kBlocks, kThreads>>>(makeManaged<cuda::barrier<kDevice>>(kAll), slots.get());
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(barrierCompletionRunsOncePerPhase) {
  int* phases = makeManaged<int>(0);
  auto* barrier = makeManaged<cuda::barrier<kDevice, CountPhase>>(kAll, CountPhase{phases});
  barrierWithCompletion<<<kBlocks, kThreads>>>(barrier, phases);
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(latch) {
  const DeviceArray<int> slots(kAll);
  meetAtLatch<<<kBlocks, kThreads>>>(makeManaged<cuda::latch<kDevice>>(kAll), slots.get());
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(semaphores) {
  auto* seats = makeManaged<Seats>(kSeats);
  int* count = makeManaged<int>(0);
  shareSeats<<<2, 40>>>(seats, makeManaged<cuda::binary_semaphore<kDevice>>(1), makeManaged<int>(0), count);
  exhaustSeats<<<1, 1>>>(seats);
  COLLECT_DEVICE_CHECKS();
  CHECK_EQ(*count, 80);
}

TEST_CASE(copiesThatABarrierAwaits) { checkCopies(copyWithBarrier); }
TEST_CASE(pipelineOfOneThread) { checkCopies(threadPipeline); }
TEST_CASE(pipelineOfABlock) { checkCopies(blockPipeline); }
TEST_CASE(pipelineWithRoles) { checkCopies(partitionedPipeline); }
