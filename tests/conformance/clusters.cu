// nvcc: -Xptxas --disable-warnings
// Thread block clusters: their launch, their barrier and their distributed shared memory.

// For clang-tidy, whose compiler lacks these two.
#ifdef __NVCC__
#define EXPLICIT_CLUSTER __cluster_dims__()
#else
#define EXPLICIT_CLUSTER
#endif

#include <cooperative_groups.h>

#include "async_support.cuh"
#include "harness.cuh"

namespace cg = cooperative_groups;

namespace {

using Words = std::vector<unsigned>;

struct ClusterLaunch {
  ClusterLaunch(dim3 grid, unsigned threads, dim3 cluster)
      : config{grid, threads, 0, nullptr, attributes, 1} {
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[0].val.clusterDim = {cluster.x, cluster.y, cluster.z};
  }

  template <typename... Parameters, typename... Arguments>
  cudaError_t operator()(void (*kernel)(Parameters...), Arguments... arguments) const {
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t config;
};

__device__ unsigned digits(dim3 value) { return (value.x * 100) + (value.y * 10) + value.z; }

__global__ void reportPlace(unsigned* out) {
  out += 7 * (blockIdx.x + (gridDim.x * (blockIdx.y + (gridDim.y * blockIdx.z))));
  out[0] = digits(__clusterIdx());
  out[1] = digits(__clusterGridDimInClusters());
  out[2] = digits(__clusterRelativeBlockIdx());
  out[3] = digits(__clusterDim());
  out[4] = __clusterRelativeBlockRank();
  out[5] = __clusterSizeInBlocks();
  out[6] = __clusterDimIsSpecified();
}

constexpr unsigned kBinsPerBlock = 16;

__global__ void histogram(const unsigned* values, unsigned* bins, float* sums) {
  __shared__ unsigned own[kBinsPerBlock];
  __shared__ float sum;
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x < kBinsPerBlock) own[threadIdx.x] = 0;
  if (threadIdx.x == 0) sum = 0;
  cluster.sync();
  const unsigned value = values[cg::this_grid().thread_rank()];
  atomicAdd(cluster.map_shared_rank(own, value / kBinsPerBlock) + (value % kBinsPerBlock), 1);
  // In shared memory a subnormal is not flushed.
  atomicAdd(cluster.map_shared_rank(&sum, 0), 0x1p-149F);
  cluster.sync();
  if (threadIdx.x < kBinsPerBlock)
    atomicAdd(&bins[(cluster.block_rank() * kBinsPerBlock) + threadIdx.x], own[threadIdx.x]);
  if (cluster.thread_rank() == 0) sums[__clusterIdx().x] = sum;
}

// Passes values round the ring of blocks, with work between each arrival and its wait.
__global__ void __cluster_dims__(3) passRound(unsigned* out) {
  __shared__ unsigned inbox[2][48];
  const unsigned next = (__clusterRelativeBlockRank() + 1) % 3;
  unsigned value = (blockIdx.x * 100) + threadIdx.x;
  syncCluster();
  for (unsigned round = 0; round < 4; ++round) {
    PTX("st.shared::cluster.u32 [%0], %1;" : : "r"(inBlock(&inbox[round % 2][threadIdx.x], next)),
        "r"(value));
    PTX("barrier.cluster.arrive;" : :);
    __syncthreads();
    PTX("barrier.cluster.wait;" : :);
    value = inbox[round % 2][threadIdx.x] + 1000;
  }
  out[(blockIdx.x * blockDim.x) + threadIdx.x] = value;
}

__global__ void __cluster_dims__(4) queryAddresses(unsigned* out) {
  __shared__ unsigned word;
  const unsigned rank = __clusterRelativeBlockRank();
  const unsigned other = (rank + 3) % 4;
  word = 50 + rank;
  syncCluster();
  out += 9 * rank;
  auto* remote = static_cast<unsigned*>(__cluster_map_shared_rank(&word, other));
  out[0] = __cluster_query_shared_rank(remote);
  out[1] = __cluster_query_shared_rank(&word);
  PTX("getctarank.shared::cluster.u32 %0, %1;" : "=r"(out[2]) : "r"(inBlock(&word, other)));
  PTX("{ .reg .pred p; .reg .b32 a, b, c; isspacep.shared::cluster p, %1; selp.u32 a, 100, 0, p; "
      "isspacep.shared p, %1;"
      "selp.u32 b, 10, 0, p; isspacep.global p, %1; selp.u32 c, 1, 0, p; add.u32 a, a, b; add.u32 %0, a, c; "
      "}" : "=r"(out[3]) : "l"(remote));
  PTX("{ .reg .b64 a; cvta.to.shared::cluster.u64 a, %1; ld.shared::cluster.u32 %0, [a]; }" : "=r"(
      out[4]) : "l"(remote));
  PTX("{ .reg .b64 a; cvt.u64.u32 a, %1; cvta.shared::cluster.u64 a, a; ld.u32 %0, [a]; }" : "=r"(
      out[5]) : "r"(inBlock(&word, other)));
  // This is how libcu++ makes an address for shared::cluster.
  PTX("ld.shared::cluster.u32 %0, [%1];" : "=r"(out[6]) : "r"(sharedAddress(remote)));
  PTX("ld.shared::cluster.u32 %0, [%1];" : "=r"(out[7]) : "r"(sharedAddress(&word)));
  out[8] = *static_cast<unsigned*>(__cluster_map_shared_rank(remote, rank));
  syncCluster();
}

// The odd blocks leave at once, and the barrier waits only for the others.
__global__ void __cluster_dims__(4) leaveEarly(unsigned* out) {
  __shared__ unsigned word;
  if (blockIdx.x % 2 == 1) return;
  if (threadIdx.x == 0) word = blockIdx.x;
  syncCluster();
  if (threadIdx.x == 0) out[blockIdx.x] = *cg::this_cluster().map_shared_rank(&word, (blockIdx.x % 4) ^ 2);
  syncCluster();
}

__global__ void __cluster_dims__(2) exchange(unsigned* out) {
  __shared__ alignas(16) unsigned inbox[20];
  __shared__ alignas(16) unsigned outbox[4];
  __shared__ Barrier barrier;
  const unsigned rank = __clusterRelativeBlockRank();
  const unsigned own = 10 + rank;
  for (unsigned& word : inbox) word = 5;
  for (unsigned index = 0; index < 4; ++index) outbox[index] = (100 * own) + index;
  barrier.init(2);
  syncCluster();
  const unsigned to = inBlock(inbox, rank ^ 1);
  const unsigned signal = inBlock(&barrier, rank ^ 1);
  PTX("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%0], 68;" : : "r"(signal));
  PTX("st.async.shared::cluster" SIGNAL ".v4.b32 [%0], {%2, 1, 2, 3}, [%1];" : : "r"(to), "r"(signal),
      "r"(own));
  PTX("st.async" SIGNAL ".b64 [%0], %2, [%1];" : : "l"(__cluster_map_shared_rank(&inbox[4], rank ^ 1)),
      "l"(__cluster_map_shared_rank(&barrier, rank ^ 1)), "l"((7ULL << 32) + own));
  PTX("red.async.relaxed.cluster.shared::cluster" SIGNAL ".add.u32 [%0+24], %2, [%1];" : : "r"(to),
      "r"(signal), "r"(own));
  PTX("red.async.relaxed.cluster.shared::cluster" SIGNAL ".min.s32 [%0+28], -4, [%1];" : : "r"(to),
      "r"(signal));
  PTX("red.async.relaxed.cluster.shared::cluster" SIGNAL ".xor.b32 [%0+64], 6, [%1];" : : "r"(to),
      "r"(signal));
  PTX("cp.async.bulk.shared::cluster.shared::cta" SIGNAL " [%0+32], [%2], 16, [%1];" : : "r"(to), "r"(signal),
      "r"(sharedAddress(outbox)));
  PTX("cp.reduce.async.bulk.shared::cluster.shared::cta" SIGNAL
      ".add.u32 [%0+48], [%2], 16, [%1];" : : "r"(to),
      "r"(signal), "r"(sharedAddress(outbox)));
  PTX("mbarrier.arrive.release.cluster.b64 _, [%0];" : : "l"(__cluster_map_shared_rank(&barrier, rank ^ 1)));
  barrier.wait(0);
  copyByThreads(out + (20 * blockIdx.x), inbox, 20);
  syncCluster();
}

// Each block loads a quarter of the tile, for all but the block of rank 2.
__global__ void __cluster_dims__(4) multicast(const unsigned* in, unsigned* out) {
  __shared__ alignas(16) unsigned tile[32];
  __shared__ Barrier barrier;
  const unsigned rank = __clusterRelativeBlockRank();
  tile[threadIdx.x] = 0;
  barrier.init(1);
  syncCluster();
  if (threadIdx.x == 0) {
    barrier.arriveExpecting(rank == 2 ? 0 : sizeof tile);
    PTX("cp.async.bulk.shared::cluster.global" SIGNAL
        ".multicast::cluster [%0], [%1], 32, [%2], 11;" : : "r"(sharedAddress(&tile[8 * rank])),
        "l"(&in[8 * blockIdx.x]), "r"(barrier.address()));
  }
  barrier.wait(0);
  syncCluster();
  out[(32 * blockIdx.x) + threadIdx.x] = tile[threadIdx.x];
}

__device__ void reportSizes(unsigned* out) {
  if (blockIdx.x == 0 && threadIdx.x == 0)
    *out = (gridDim.x * 10000) + (blockDim.x * 100) + __clusterSizeInBlocks();
}

__global__ void anySize(unsigned* out) { reportSizes(out); }
__global__ void __cluster_dims__(2) sizeTwo(unsigned* out) { reportSizes(out); }
__global__ void EXPLICIT_CLUSTER mustHaveSize(unsigned* out) { reportSizes(out); }
__global__ void __launch_bounds__(64, 1, 4) atMostFour(unsigned* out) { reportSizes(out); }
__global__ void __block_size__((32, 1, 1), (2, 1, 1)) countsClusters(unsigned* out) { reportSizes(out); }

}  // namespace

TEST_CASE(specialRegisters) {
  const DeviceArray<unsigned> out(7 * 4 * 6 * 2);
  CHECK_OK(ClusterLaunch({4, 6, 2}, 1, {2, 3, 1})(reportPlace, out.get()));
  Words clustered;
  Words plain;
  for (unsigned index = 0; index < 4 * 6 * 2; ++index) {
    const unsigned x = index % 4;
    const unsigned y = index / 4 % 6;
    const unsigned z = index / 24;
    clustered.insert(clustered.end(), {(x / 2 * 100) + (y / 3 * 10) + z, 222, (x % 2 * 100) + (y % 3 * 10),
                                       231, (x % 2) + (y % 3 * 2), 6, 1});
    plain.insert(plain.end(), {(x * 100) + (y * 10) + z, 462, 0, 111, 0, 1, 0});
  }
  CHECK_EQ(out.toHost(), clustered);
  reportPlace<<<dim3(4, 6, 2), 1>>>(out.get());
  CHECK_EQ(out.toHost(), plain);
}

TEST_CASE(distributedHistogram) {
  for (const unsigned size : {1, 2, 8}) {
    Words values(40 * 96);
    Words expected(size * kBinsPerBlock);
    for (unsigned index = 0; index < values.size(); ++index)
      ++expected[values[index] = (index * index / 7) % expected.size()];
    const DeviceArray<unsigned> in(values);
    const DeviceArray<unsigned> bins(expected.size());
    const DeviceArray<float> sums(40 / size);
    CHECK_OK(ClusterLaunch(40, 96, size)(histogram, in.get(), bins.get(), sums.get()));
    CHECK_EQ(bins.toHost(), expected);
    CHECK_EQ(sums.toHost(), std::vector<float>(sums.size(), 0x1p-149F * 96 * size));
  }
}

TEST_CASE(splitBarrier) {
  const DeviceArray<unsigned> out(30 * 48);
  passRound<<<30, 48>>>(out.get());
  Words expected(out.size());
  for (unsigned index = 0; index < out.size(); ++index) {
    const unsigned block = index / 48;
    expected[index] = 4000 + (100 * ((block / 3 * 3) + ((block + 2) % 3))) + (index % 48);
  }
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(addressesOfOtherBlocks) {
  const DeviceArray<unsigned> out(4 * 9);
  queryAddresses<<<4, 1>>>(out.get());
  Words expected;
  for (unsigned rank = 0; rank < 4; ++rank) {
    const unsigned other = (rank + 3) % 4;
    expected.insert(expected.end(),
                    {other, rank, other, 100, 50 + other, 50 + other, 50 + other, 50 + rank, 50 + rank});
  }
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(barrierSkipsExitedBlocks) {
  const DeviceArray<unsigned> out(8);
  leaveEarly<<<8, 40>>>(out.get());
  CHECK_EQ(out.toHost(), (Words{2, 0, 0, 0, 6, 0, 4, 0}));
}

TEST_CASE(messagesBetweenBlocks) {
  const DeviceArray<unsigned> out(6 * 20);
  exchange<<<6, 1>>>(out.get());
  Words expected;
  for (unsigned block = 0; block < 6; ++block) {
    const unsigned peer = 10 + ((block % 2) ^ 1);
    const unsigned bulk = 100 * peer;
    expected.insert(expected.end(), {peer,     1,        2,        3,        peer,     7,        5 + peer,
                                     ~3U,      bulk,     bulk + 1, bulk + 2, bulk + 3, bulk + 5, bulk + 6,
                                     bulk + 7, bulk + 8, 3,        5,        5,        5});
  }
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(multicastLoads) {
  Words values(8 * 12);
  for (unsigned index = 0; index < values.size(); ++index) values[index] = index + 1;
  const DeviceArray<unsigned> in(values);
  const DeviceArray<unsigned> out(32 * 12);
  multicast<<<12, 32>>>(in.get(), out.get());
  Words expected(out.size());
  for (unsigned index = 0; index < out.size(); ++index)
    expected[index] = index / 32 % 4 == 2 ? 0 : values[(index / 128 * 32) + (index % 32)];
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(launchRules) {
  const DeviceArray<unsigned> out(1);
  const auto launch = [&](void (*kernel)(unsigned*), unsigned grid, unsigned cluster) {
    return ClusterLaunch(grid, 32, cluster)(kernel, out.get());
  };
  CHECK_EQ(launch(anySize, 6, 4), cudaErrorInvalidClusterSize);
  CHECK_EQ(launch(anySize, 16, 16), cudaErrorInvalidClusterSize);
  CHECK_EQ(launch(sizeTwo, 8, 4), cudaErrorInvalidClusterSize);
  CHECK_EQ(launch(atMostFour, 8, 8), cudaErrorInvalidClusterSize);
  mustHaveSize<<<2, 32>>>(out.get());
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidClusterSize);
  sizeTwo<<<3, 32>>>(out.get());
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidClusterSize);
  CHECK_EQ(out.toHost()[0], 0U);

  CHECK_OK(launch(sizeTwo, 8, 2));
  CHECK_EQ(out.toHost()[0], 83202U);
  CHECK_OK(launch(atMostFour, 8, 4));
  CHECK_EQ(out.toHost()[0], 83204U);
  CHECK_OK(launch(mustHaveSize, 5, 5));
  CHECK_EQ(out.toHost()[0], 53205U);
  countsClusters<<<3, 1>>>(out.get());
  CHECK_EQ(out.toHost()[0], 63202U);
  CHECK_OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  CHECK_OK(launch(anySize, 32, 16));
  CHECK_EQ(out.toHost()[0], 323216U);
  CHECK_EQ(launch(anySize, 32, 32), cudaErrorInvalidClusterSize);
}

TEST_CASE(sizeFromFunctionAttributes) {
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, sizeTwo));
  CHECK(attributes.clusterDimMustBeSet == 1 && attributes.requiredClusterWidth == 2 &&
        attributes.requiredClusterDepth == 1);
  CHECK_OK(cudaFuncGetAttributes(&attributes, mustHaveSize));
  CHECK(attributes.clusterDimMustBeSet == 1 && attributes.requiredClusterWidth == 0);
  CHECK_EQ(cudaFuncSetAttribute(sizeTwo, cudaFuncAttributeRequiredClusterWidth, 4), cudaErrorNotPermitted);

  const DeviceArray<unsigned> out(1);
  CHECK_OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterWidth, 3));
  CHECK_OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterHeight, 1));
  CHECK_OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterDepth, 1));
  anySize<<<6, 32>>>(out.get());
  CHECK_EQ(out.toHost()[0], 63203U);
}

TEST_CASE(clustersInAGraph) {
  const DeviceArray<unsigned> out(1);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ClusterLaunch launch(8, 32, 4);
  launch.config.stream = cudaStreamPerThread;
  CHECK_OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  CHECK_OK(launch(anySize, out.get()));
  CHECK_OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  CHECK_OK(cudaGraphLaunch(executable, nullptr));
  CHECK_EQ(out.toHost()[0], 83204U);
}

TEST_CASE(occupancy) {
  const ClusterLaunch launch(16, 64, 2);
  int size = 0;
  CHECK_OK(cudaOccupancyMaxPotentialClusterSize(&size, anySize, &launch.config));
  CHECK_EQ(size, 8);
  CHECK_OK(cudaOccupancyMaxPotentialClusterSize(&size, sizeTwo, &launch.config));
  CHECK_EQ(size, 2);
  CHECK_OK(cudaOccupancyMaxPotentialClusterSize(&size, atMostFour, &launch.config));
  CHECK_EQ(size, 4);

  int clusters = 0;
  int blocksPerSm = 0;
  int sms = 0;
  CHECK_OK(cudaOccupancyMaxActiveClusters(&clusters, anySize, &launch.config));
  CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocksPerSm, anySize, 64, 0));
  CHECK_OK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  CHECK(clusters >= sms / 2 && 2 * clusters <= blocksPerSm * sms);
  ClusterLaunch sizeless(16, 64, 2);
  sizeless.config.numAttrs = 0;
  CHECK(cudaOccupancyMaxActiveClusters(&clusters, anySize, &sizeless.config) != cudaSuccess);
}
