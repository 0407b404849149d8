#include <cooperative_groups.h>

#include <cstdint>
#include <cuda/ptx>

#include "bugs.cuh"

namespace ptx = cuda::ptx;

__global__ void halfWaits(int* out, unsigned waiters) {
  if (threadIdx.x < waiters) __syncthreads();  // <-
  out[threadIdx.x] = 1;                        // <-
}
BUG(barrierInBranch, "sync/divergent-barrier") { halfWaits<<<1, 64>>>(Buffer(64), bug ? 16 : 64); }

__global__ void twoBarriers(volatile int* out, unsigned split) {
  if (threadIdx.x < split) {
    out[threadIdx.x] = 1;
    __syncthreads();  // <-
    out[threadIdx.x] = 2;
  } else {
    __syncthreads();  // <-
    atomicAdd(const_cast<int*>(out) + threadIdx.x, 1);
  }
}
BUG(barrierInEachBranch, "sync/divergent-barrier") { twoBarriers<<<1, 64>>>(Buffer(64), bug ? 32 : 64); }

__global__ void strideLoop(int* data, unsigned count) {
  int sum = 0;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    sum += data[i];
    __syncthreads();  // <-
  }
  data[threadIdx.x] = sum;
}
BUG(barrierInUnevenLoop, "sync/divergent-barrier") { strideLoop<<<1, 64>>>(Buffer(128), bug ? 100 : 128); }

__global__ void broadcast(int* out, unsigned mask) {
  out[threadIdx.x] = __shfl_sync(mask, static_cast<int>(threadIdx.x), 0);  // <-
}
BUG(widthAsMask, "sync/mask") { broadcast<<<1, 32>>>(Buffer(32), bug ? 0x1f : ~0U); }

__global__ void upperHalfVotes(unsigned* out, unsigned mask) {
  if (threadIdx.x >= 16) out[threadIdx.x] = __ballot_sync(mask, 1);  // <-
}
BUG(wrongHalfMask, "sync/mask") {
  upperHalfVotes<<<1, 32>>>(Buffer<unsigned>(32), bug ? 0xffff : 0xffff0000);
}

__global__ void arriveOnce(bool initialises) {
  __shared__ std::uint64_t barrier;
  if (initialises) ptx::mbarrier_init(&barrier, 1);
  ptx::mbarrier_arrive(&barrier);  // <-
}
BUG(mbarrierNotInitialised, "sync/mbarrier") {
  arriveOnce<<<1, 1>>>(true);
  arriveOnce<<<1, 1>>>(!bug);
}

__global__ void arriveEarly(bool bug) {
  __shared__ std::uint64_t barrier;
  if (threadIdx.x == 0) ptx::mbarrier_init(&barrier, 64);
  if (!bug) __syncthreads();
  ptx::mbarrier_arrive(&barrier);  // <-
}
BUG(mbarrierUsedBeforeBarrier, "sync/mbarrier") { arriveEarly<<<1, 64>>>(bug); }

__global__ void arriveMany(std::uint32_t count) {
  __shared__ std::uint64_t barrier;
  ptx::mbarrier_init(&barrier, 2);
  ptx::mbarrier_arrive(&barrier, count);  // <-
}
BUG(mbarrierTooManyArrivals, "sync/mbarrier") { arriveMany<<<1, 1>>>(bug ? 3 : 2); }

__global__ void overwrite(int index) {
  __shared__ std::uint64_t words[2];
  ptx::mbarrier_init(&words[0], 1);
  const_cast<volatile std::uint64_t*>(words)[index] = 0;
  ptx::mbarrier_arrive(&words[0]);  // <-
}
BUG(mbarrierOverwritten, "sync/mbarrier") { overwrite<<<1, 1>>>(bug ? 0 : 1); }

__global__ void awaitAll(std::uint32_t expected) {
  __shared__ std::uint64_t barrier;
  if (threadIdx.x == 0) ptx::mbarrier_init(&barrier, expected);
  __syncthreads();
  const std::uint64_t state = ptx::mbarrier_arrive(&barrier);
  while (!ptx::mbarrier_try_wait(&barrier, state)) continue;  // <-
}
BUG(mbarrierExpectsTooMany, "sync/deadlock") { awaitAll<<<1, 32>>>(bug ? 33 : 32); }

__global__ void crossedWaits(unsigned mask) {
  if (threadIdx.x < 16) __syncwarp(mask);  // <-
  __syncthreads();                         // <-
}
BUG(warpAndBlockWait, "sync/deadlock") { crossedWaits<<<1, 32>>>(bug ? ~0U : 0xffff); }

__global__ void awaitFlag(int* flags, int index) {
  if (blockIdx.x == 0) atomicExch(&flags[index], 1);
  while (atomicAdd(&flags[0], 0) == 0) continue;  // <-
}
BUG(flagNeverSet, "sync/deadlock") { awaitFlag<<<2, 1>>>(Buffer(2), bug ? 1 : 0); }
