// Usage: PROGRAM store|copy|read PENDING. Reuses the shared memory of a wgmma, or reads its result, after a
// wait that leaves PENDING groups unfinished, of which only 0 is right. Prints the outcome.

#include <algorithm>
#include <cstdio>

#include "../conformance/async_support.cuh"

namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kBytesOfA = 64 * 32;
constexpr unsigned kBytesOfB = 8 * 32;

// With no swizzle: 16 bytes of eight rows, then their next 16 bytes, then the next eight rows.
__device__ std::uint64_t descriptorOf(const void* matrix) {
  return (sharedAddress(matrix) >> 4) | (std::uint64_t{128 >> 4} << 16) | (std::uint64_t{256 >> 4} << 32);
}

template <int pending>
__global__ void multiplyTwice(const std::int8_t* twos, char use, int* out) {
  __shared__ alignas(128) std::int8_t a[kBytesOfA];
  __shared__ alignas(128) std::int8_t b[kBytesOfB];
  __shared__ Barrier barrier;
  for (unsigned index = threadIdx.x; index < kBytesOfA; index += kThreads)
    a[index] = b[index % kBytesOfB] = 1;
  barrier.init(1);
  int4 sums{};
  const auto multiply = [&] {
    PTX("wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;"
        "wgmma.commit_group.sync.aligned;" : "+r"(sums.x),
        "+r"(sums.y), "+r"(sums.z), "+r"(sums.w) : "l"(descriptorOf(a)), "l"(descriptorOf(b)));
  };
  multiply();
  PTX("wgmma.wait_group.sync.aligned %1;" : "+r"(sums.x) : "n"(pending));
  if (use == 'r') {
    out[threadIdx.x] = 3 * sums.x;
    return;
  }
  if (use == 'c') {
    if (threadIdx.x == 77) {
      barrier.arriveExpecting(kBytesOfA);
      loadBulk(a, twos, kBytesOfA, barrier);
    }
    barrier.wait(0);
  } else {
    copyByThreads(b, twos, kBytesOfB);
    syncWithCopies();
  }
  multiply();
  PTX("wgmma.wait_group.sync.aligned 0;" : "+r"(sums.x) :);
  out[threadIdx.x] = sums.x;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::int8_t* twos = nullptr;
  int* out = nullptr;
  cudaMallocManaged(&twos, kBytesOfA);
  cudaMallocManaged(&out, kThreads * sizeof(int));
  std::fill_n(twos, kBytesOfA, 2);
  (argv[2][0] == '0' ? multiplyTwice<0> : multiplyTwice<1>)<<<3, kThreads>>>(twos, argv[1][0], out);
  if (const cudaError_t error = cudaDeviceSynchronize(); error != cudaSuccess) {
    std::printf("error %d\n", error);
  } else {
    std::puts(std::count(out, out + kThreads, 32 + 64) == kThreads ? "right" : "wrong");
  }
}
