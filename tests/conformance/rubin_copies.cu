// nvcc: -gencode arch=compute_107f,code=compute_107f
// The asynchronous operations that compute capability 10.7 adds.

#include "async_support.cuh"
#include "harness.cuh"

namespace {

// A real GPU ignores it.
[[maybe_unused]] const int kChoiceOfGpu = setenv("NOGPU_GPU", "rubin", 1);

constexpr unsigned kWords = 4;

// The first block does everything for those in the mask, which only wait.
__global__ void __cluster_dims__(4) broadcast(const unsigned* in, unsigned mask, unsigned* out) {
  __shared__ alignas(16) unsigned tile[kWords];
  __shared__ Barrier barrier;
  barrier.init(4);
  syncCluster();
  if (blockIdx.x == 0) {
    PTX("cp.async.bulk.prefetch.L2.global.L2::evict_last [%0], 16;"
        "mbarrier.expect_tx.shared::cluster.multicast::cluster::32b.b64 [%2], 24, %3;"
        "mbarrier.arrive.shared::cluster.multicast::cluster::32b.b64 _, [%2], %3;"
        "mbarrier.arrive.shared::cluster.multicast::cluster::32b.b64 _, [%2], 2, %3;"
        "mbarrier.arrive.expect_tx.shared::cluster.multicast::cluster::32b.b64 _, [%2], 16, %3;"
        "mbarrier.complete_tx.shared::cluster.multicast::cluster::32b.b64 [%2], 24, %3;"
        "cp.async.bulk.shared::cluster.global" SIGNAL
        ".multicast::cluster::32b [%1], [%0], 16, [%2], %3;"
        "applypriority.async.bulk.global.bulk_group.L2::evict_normal [%0], 128;" : : "l"(in),
        "r"(sharedAddress(tile)), "r"(barrier.address()), "r"(mask));
    finishStores();
  }
  if ((mask >> blockIdx.x) % 2 != 0) barrier.wait(0);
  syncCluster();
  if (barrier.hasCompleted(0)) copyByThreads(out + (kWords * blockIdx.x), tile, kWords);
}

}  // namespace

TEST_CASE(wideMasksReachCopiesAndBarriers) {
  std::vector<unsigned> words{1, 2, 3, 4};
  words.resize(32);
  const DeviceArray<unsigned> in(words);
  const DeviceArray<unsigned> out(4 * kWords);
  broadcast<<<4, 1>>>(in.get(), 0b1010, out.get());
  CHECK_EQ(out.toHost(), (std::vector<unsigned>{0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0, 1, 2, 3, 4}));
}
