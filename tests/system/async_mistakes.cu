// Usage: PROGRAM NAME [right]. Runs the kernel with one mistake, or its correct twin, and prints the outcome.

#include <cuda.h>

#include <cstdio>
#include <map>
#include <string>

#include "../conformance/async_support.cuh"

namespace {

constexpr unsigned kWords = 32;
constexpr unsigned kBytes = 4 * kWords;

struct Job {
  CUtensorMap map;
  const unsigned* in;
  unsigned* out;
  bool right;
};

alignas(128) __shared__ unsigned tile[2 * kWords];
__shared__ Barrier barrier;

__device__ void start() {
  tile[threadIdx.x] = 0;
  barrier.init(1);
}

__device__ void finish(const Job& job) { job.out[threadIdx.x] = tile[threadIdx.x]; }

__device__ void loadOwnWord(const Job& job) {
  PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" : : "r"(
          sharedAddress(&tile[threadIdx.x])),
      "l"(&job.in[threadIdx.x]));
}

__device__ void loadTensor(const CUtensorMap* map, unsigned* to, int first) {
  if (threadIdx.x != 0) return;
  barrier.arriveExpecting(kBytes);
  PTX("cp.async.bulk.tensor.1d.shared::cluster.global" SIGNAL
      " [%0], [%1, {%2}], [%3];" : : "r"(sharedAddress(to)),
      "l"(map), "r"(first), "r"(barrier.address()));
}

#define KERNEL(name) __global__ void name(const __grid_constant__ Job job)

KERNEL(noWait) {
  start();
  loadOwnWord(job);
  if (job.right) PTX("cp.async.wait_group 0;" : :);
  __syncthreads();
  finish(job);
}

KERNEL(shortWait) {
  start();
  loadOwnWord(job);
  if (job.right) PTX("cp.async.commit_group;" : :);
  PTX("cp.async.wait_group 1;" : :);
  finish(job);
}

KERNEL(wrongParity) {
  start();
  loadTensor(&job.map, tile, 0);
  __syncthreads();
  barrier.wait(job.right ? 0 : 1);
  finish(job);
}

KERNEL(tooFewBytes) {
  start();
  if (threadIdx.x == 0) {
    barrier.arriveExpecting(job.right ? kBytes : kBytes / 2);
    loadBulk(tile, job.in, kBytes / 2, barrier);
    loadBulk(tile + (kWords / 2), job.in + (kWords / 2), kBytes / 2, barrier);
  }
  barrier.wait(0);
  finish(job);
}

KERNEL(sourceReused) {
  tile[threadIdx.x] = job.in[threadIdx.x];
  syncWithCopies();
  if (threadIdx.x == 0) storeBulk(job.out, tile, kBytes);
  PTX("cp.async.bulk.commit_group;" : :);
  if (job.right) PTX("cp.async.bulk.wait_group.read 0;" : :);
  __syncthreads();
  tile[threadIdx.x] = 0;
}

KERNEL(onlyReadAwaited) {
  tile[threadIdx.x] = job.in[threadIdx.x];
  syncWithCopies();
  if (threadIdx.x == 0) storeBulk(job.out + kWords, tile, kBytes);
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" : :);
  if (job.right) PTX("cp.async.bulk.wait_group 0;" : :);
  __syncthreads();
  job.out[threadIdx.x] = job.out[kWords + threadIdx.x];
}

__device__ void loadFrom(const unsigned* from, unsigned* to, unsigned bytes) {
  start();
  if (threadIdx.x == 0) loadBulk(to, from, bytes, barrier);
}

KERNEL(misaligned) { loadFrom(job.in + 1, tile, 16); }
KERNEL(oddSize) { loadFrom(job.in, tile, job.right ? 16 : 24); }
KERNEL(pastShared) { loadFrom(job.in, tile + (job.right ? 0 : 4096), 16); }
KERNEL(badSource) { loadFrom(job.in - (1 << 30), tile, 16); }

KERNEL(noBarrier) {
  barrier.word = 0;
  syncWithCopies();
  barrier.arrive();
}

KERNEL(extraArrival) {
  start();
  if (threadIdx.x < 2) barrier.arriveExpecting(16);
}

KERNEL(zeroCount) { barrier.init(job.right ? 1 : 0); }

KERNEL(tooManyBytes) {
  start();
  if (threadIdx.x == 0) barrier.arriveExpecting(1 << 20);
}

KERNEL(boxAlignment) {
  start();
  loadTensor(&job.map, tile + 4, 0);
}

KERNEL(boxStart) {
  start();
  loadTensor(&job.map, tile, 1);
}

KERNEL(notAMap) {
  start();
  loadTensor(reinterpret_cast<const CUtensorMap*>(job.out), tile, 0);
}

KERNEL(noSuchBlock) { PTX("st.shared::cluster.u32 [%0], 1;" : : "r"(inBlock(tile, 1))); }

KERNEL(wideMulticast) {
  start();
  PTX("cp.async.bulk.shared::cluster.global" SIGNAL
      ".multicast::cluster [%0], [%1], 16, [%2], 3;" : : "r"(sharedAddress(tile)),
      "l"(job.in), "r"(barrier.address()));
}

}  // namespace

int main(int argc, char** argv) {
#define NAMED(name) {#name, name}
  const std::map<std::string, void (*)(Job)> kernels{
      NAMED(noWait),       NAMED(shortWait),       NAMED(wrongParity),  NAMED(tooFewBytes),
      NAMED(sourceReused), NAMED(onlyReadAwaited), NAMED(misaligned),   NAMED(oddSize),
      NAMED(pastShared),   NAMED(badSource),       NAMED(noBarrier),    NAMED(extraArrival),
      NAMED(zeroCount),    NAMED(tooManyBytes),    NAMED(boxAlignment), NAMED(boxStart),
      NAMED(notAMap),      NAMED(noSuchBlock),     NAMED(wideMulticast)};
  unsigned* words = nullptr;
  cudaMallocManaged(&words, 3 * kBytes);
  for (unsigned index = 0; index < 3 * kWords; ++index) words[index] = index < kWords ? index + 1 : 0;
  Job job{.in = words, .out = words + kWords, .right = argc > 2};
  const cuuint64_t size = kWords;
  const cuuint32_t step = 1;
  cuTensorMapEncodeTiled(&job.map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 1, words, &size, &size, &kWords, &step, {},
                         {}, {}, {});
  kernels.at(argv[1])<<<1, kWords>>>(job);
  if (const cudaError_t error = cudaDeviceSynchronize(); error != cudaSuccess) {
    std::printf("error %d\n", error);
  } else {
    std::puts(std::equal(job.in, job.in + kWords, job.out) ? "right" : "stale");
  }
}
