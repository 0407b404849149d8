// The instructions that most tests of asynchronous copies need.
#pragma once

#include <cstdint>

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define SIGNAL ".mbarrier::complete_tx::bytes"

__device__ inline unsigned sharedAddress(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline unsigned inBlock(const void* pointer, unsigned rank) {
  unsigned address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(sharedAddress(pointer)), "r"(rank));
  return address;
}

__device__ inline void syncCluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" : :); }

// Makes the block's writes to shared memory visible to its bulk copies.
__device__ inline void syncWithCopies() {
  PTX("fence.proxy.async;" : :);
  __syncthreads();
}

__device__ inline void finishStores() { PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" : :); }

struct Barrier {
  std::uint64_t word;

  __device__ unsigned address() const { return sharedAddress(this); }

  // The whole block calls it.
  __device__ void init(unsigned count) const {
    if (threadIdx.x == 0) PTX("mbarrier.init.shared.b64 [%0], %1;" : : "r"(address()), "r"(count));
    syncWithCopies();
  }

  __device__ void arrive() const { PTX("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(address())); }

  __device__ void arriveExpecting(unsigned bytes) const {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" : : "r"(address()), "r"(bytes));
  }

  __device__ bool hasCompleted(unsigned parity) const {
    unsigned done = 0;
    PTX("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p; }" : "=r"(done) : "r"(address()),
        "r"(parity));
    return done != 0;
  }

  __device__ void wait(unsigned parity) const {
    while (!hasCompleted(parity)) {
    }
  }
};

__device__ inline void loadBulk(void* to, const void* from, unsigned bytes, const Barrier& barrier) {
  PTX("cp.async.bulk.shared::cluster.global" SIGNAL " [%0], [%1], %2, [%3];" : : "r"(sharedAddress(to)),
      "l"(from), "r"(bytes), "r"(barrier.address()));
}

__device__ inline void storeBulk(void* to, const void* from, unsigned bytes) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" : : "l"(to), "r"(sharedAddress(from)),
      "r"(bytes));
}

// The whole block calls it.
template <typename T>
__device__ void copyByThreads(T* to, const T* from, unsigned count) {
  for (unsigned index = threadIdx.x; index < count; index += blockDim.x) to[index] = from[index];
}
