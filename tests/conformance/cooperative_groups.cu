// Cooperative launch, and every kind of cooperative group with its collectives.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <numeric>

#include "device_checks.cuh"

namespace cg = cooperative_groups;

namespace {

constexpr int kWarp = 32;
constexpr int kThreads = 256;

// The sum of first, first + 1, and so on.
__host__ __device__ int sumFrom(int first, int count) { return count * first + count * (count - 1) / 2; }

__device__ unsigned lanesBelow(int lane) { return lane == kWarp ? ~0u : (1u << lane) - 1; }

__device__ int nthLane(unsigned lanes, int rank) {
  for (; rank > 0; --rank) lanes &= lanes - 1;
  return __ffs(lanes) - 1;
}

__device__ int sumOfLanes(unsigned lanes) {
  int sum = 0;
  for (; lanes != 0; lanes &= lanes - 1) sum += __ffs(lanes) - 1;
  return sum;
}

__global__ void blockGroup() {
  __shared__ int ranks[5 * 4 * 3];
  const cg::thread_block block = cg::this_thread_block();
  const int rank = (threadIdx.z * 4 + threadIdx.y) * 5 + threadIdx.x;
  DEVICE_CHECK_EQ(block.thread_rank(), rank);
  DEVICE_CHECK_EQ(block.num_threads(), 60);
  DEVICE_CHECK_EQ(block.group_index().y, blockIdx.y);
  DEVICE_CHECK_EQ(block.thread_index().z, threadIdx.z);
  DEVICE_CHECK_EQ(block.dim_threads().y, 4);
  DEVICE_CHECK_EQ(cg::this_thread().num_threads(), 1);
  ranks[rank] = rank;
  block.sync();
  DEVICE_CHECK_EQ(ranks[59 - rank], 59 - rank);
  cg::sync(block);
  ranks[rank] = -rank;
  block.barrier_wait(block.barrier_arrive());
  DEVICE_CHECK_EQ(ranks[59 - rank], rank - 59);
  DEVICE_CHECK_EQ(cg::this_grid().is_valid(), false);
}

struct Pair {
  long long sum;
  int least;
};

// What tiles of every size offer, also those of several warps.
template <int Size, typename Tile>
__device__ void checkTile(const Tile& tile) {
  const int me = threadIdx.x;
  const int rank = me % Size;
  const int first = me - rank;
  DEVICE_CHECK_EQ(tile.thread_rank(), rank);
  DEVICE_CHECK_EQ(tile.num_threads(), Size);
  DEVICE_CHECK_EQ(tile.meta_group_rank(), me / Size);
  DEVICE_CHECK_EQ(tile.meta_group_size(), kThreads / Size);
  DEVICE_CHECK_EQ(tile.shfl(me, Size - 1), first + Size - 1);
  DEVICE_CHECK_EQ(tile.any(me == 70) != 0, first == 70 / Size * Size);
  DEVICE_CHECK_EQ(tile.all(me != 70) != 0, first != 70 / Size * Size);
  DEVICE_CHECK_EQ(cg::reduce(tile, me, cg::plus<int>()), sumFrom(first, Size));
  DEVICE_CHECK_EQ(cg::reduce(tile, 1.0f * me, cg::greater<float>()), first + Size - 1);
  DEVICE_CHECK_EQ(cg::inclusive_scan(tile, me), sumFrom(first, rank + 1));
  DEVICE_CHECK_EQ(cg::exclusive_scan(tile, me), sumFrom(first, rank));

  __shared__ int calls[kThreads];
  calls[me] = 0;
  tile.sync();
  cg::invoke_one(tile, [&] { atomicAdd(&calls[first], 1); });
  tile.sync();
  DEVICE_CHECK_EQ(calls[first], 1);
  DEVICE_CHECK_EQ(cg::invoke_one_broadcast(tile, [&] { return calls[first] + first; }), first + 1);
}

template <int Size>
__global__ void warpTile() {
  const auto tile = cg::tiled_partition<Size>(cg::this_thread_block());
  checkTile<Size>(tile);
  const int me = threadIdx.x;
  const int rank = me % Size;
  const int first = me - rank;
  DEVICE_CHECK_EQ(tile.shfl_down(me, 1), rank + 1 < Size ? me + 1 : me);
  DEVICE_CHECK_EQ(tile.shfl_up(1.0 * me, 2), rank >= 2 ? me - 2 : me);
  DEVICE_CHECK_EQ(tile.shfl_xor(me, 3), me ^ 3);
  DEVICE_CHECK_EQ(tile.ballot(me % 2), 0xaaaaaaaa & lanesBelow(Size));
  DEVICE_CHECK_EQ(tile.match_any(me / 2), 3u << (rank & ~1));
  int same = 0;
  DEVICE_CHECK_EQ(tile.match_all(first, same), lanesBelow(Size));
  DEVICE_CHECK_EQ(same != 0, true);
  DEVICE_CHECK_EQ(cg::reduce(tile, -me, cg::less<int>()), 1 - first - Size);
  DEVICE_CHECK_EQ(cg::reduce(tile, me, cg::bit_and<int>()), first);
  DEVICE_CHECK_EQ(cg::reduce(tile, me, cg::bit_or<int>()), first + Size - 1);
  DEVICE_CHECK_EQ(cg::reduce(tile, 1u << rank, cg::bit_xor<unsigned>()), lanesBelow(Size));
  const Pair both = cg::reduce(tile, Pair{me, me},
                               [](Pair a, Pair b) { return Pair{a.sum + b.sum, min(a.least, b.least)}; });
  DEVICE_CHECK_EQ(both.sum, sumFrom(first, Size));
  DEVICE_CHECK_EQ(both.least, first);

  const auto half = cg::tiled_partition<Size / 2>(tile);
  DEVICE_CHECK_EQ(half.meta_group_rank(), rank / (Size / 2));
  // The two halves run different collectives.
  if (half.meta_group_rank() == 0) {
    DEVICE_CHECK_EQ(cg::reduce(half, me, cg::plus<int>()), sumFrom(first, Size / 2));
  } else {
    DEVICE_CHECK_EQ(half.shfl(me, 0), first + Size / 2);
  }
}

template <int Size>
__global__ void wideTile() {
  __shared__ cg::block_tile_memory<kThreads> scratch;
  checkTile<Size>(cg::tiled_partition<Size>(cg::this_thread_block(scratch)));
}

__global__ void tileOfRunTimeSize(int size) {
  __shared__ int ranks[kThreads];
  const cg::thread_group tile = cg::tiled_partition(cg::this_thread_block(), size);
  DEVICE_CHECK_EQ(tile.size(), size);
  ranks[threadIdx.x] = tile.thread_rank();
  tile.sync();
  DEVICE_CHECK_EQ(ranks[threadIdx.x ^ (size - 1)], size - 1 - threadIdx.x % size);
}

__device__ __noinline__ void checkMembers(const cg::coalesced_group& group, unsigned members) {
  const int lane = threadIdx.x % kWarp;
  const int size = __popc(members);
  const int rank = __popc(members & lanesBelow(lane));
  DEVICE_CHECK_EQ(group.num_threads(), size);
  DEVICE_CHECK_EQ(group.thread_rank(), rank);
  DEVICE_CHECK_EQ(group.shfl(lane, size - 1), nthLane(members, size - 1));
  const int next = group.shfl_down(lane, 1);
  if (rank + 1 < size) DEVICE_CHECK_EQ(next, nthLane(members, rank + 1));
  const int previous = group.shfl_up(lane, 1);
  if (rank > 0) DEVICE_CHECK_EQ(previous, nthLane(members, rank - 1));
  DEVICE_CHECK_EQ(group.ballot(rank != 0), lanesBelow(size) - 1);
  DEVICE_CHECK_EQ(group.match_any(rank % 2), 0x55555555u << rank % 2 & lanesBelow(size));
  DEVICE_CHECK_EQ(group.any(rank == 1) != 0, size > 1);
  DEVICE_CHECK_EQ(group.all(rank == 0) != 0, size == 1);
  group.sync();
  DEVICE_CHECK_EQ(cg::reduce(group, lane, cg::plus<int>()), sumOfLanes(members));
  DEVICE_CHECK_EQ(cg::reduce(group, 1.0f * lane, cg::plus<float>()), sumOfLanes(members));
  DEVICE_CHECK_EQ(cg::inclusive_scan(group, lane), sumOfLanes(members & lanesBelow(lane + 1)));
  DEVICE_CHECK_EQ(cg::exclusive_scan(group, lane), sumOfLanes(members & lanesBelow(lane)));
  const int chosen = cg::invoke_one_broadcast(group, [&] { return lane; });
  DEVICE_CHECK_EQ(members >> chosen & 1, 1);
  DEVICE_CHECK_EQ(group.shfl(chosen, 0), chosen);
}

// CUDA does not promise that all the threads on a branch are together, so the members are asked who they are.
__global__ void coalesced(unsigned takers) {
  const int lane = threadIdx.x % kWarp;
  if ((takers >> lane & 1) == 0) return;
  const cg::coalesced_group group = cg::coalesced_threads();
  const unsigned members = cg::reduce(group, 1u << lane, cg::bit_or<unsigned>());
  DEVICE_CHECK_EQ(members & ~takers, 0);
  checkMembers(group, members);
}

__global__ void partitions() {
  const auto warp = cg::tiled_partition<kWarp>(cg::this_thread_block());
  const int lane = warp.thread_rank();
  const unsigned sameRemainder = 0x49249249u << lane % 3;
  const cg::coalesced_group third = cg::labeled_partition(warp, lane % 3);
  checkMembers(third, sameRemainder);
  checkMembers(cg::binary_partition(warp, lane < 5), lane < 5 ? 31u : ~31u);
  checkMembers(cg::binary_partition(third, lane < 16), sameRemainder & (lane < 16 ? 0xffffu : ~0xffffu));
  checkMembers(cg::tiled_partition(third, 4), sameRemainder & 0xfffu << lane / 12 * 12);
}

// Each tile takes a range of slots, and each thread its own part of that range.
__global__ void updateAtomics(int* total, int* next, int* owners) {
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  cuda::atomic_ref<int, cuda::thread_scope_device> sum(*total);
  cg::reduce_update_async(tile, sum, static_cast<int>(threadIdx.x), cg::plus<int>());
  cuda::atomic_ref<int, cuda::thread_scope_device> cursor(*next);
  const int start = cg::exclusive_scan_update(tile, cursor, 2);
  ++owners[start];
  ++owners[start + 1];
  DEVICE_CHECK_EQ(start - tile.shfl(start, 0), 2 * tile.thread_rank());
}

constexpr int kStage = 300;

__global__ void copyInStages(const int* source, int stages) {
  alignas(16) __shared__ int buffers[2][kStage];
  const cg::thread_block block = cg::this_thread_block();
  cg::memcpy_async(block, buffers[0], source, cuda::aligned_size_t<16>(sizeof buffers[0]));
  for (int stage = 0; stage < stages; ++stage) {
    if (stage + 1 < stages) {
      cg::memcpy_async(block, buffers[(stage + 1) % 2], source + (stage + 1) * kStage, sizeof buffers[0]);
      cg::wait_prior<1>(block);
    } else {
      cg::wait(block);
    }
    const int at = kStage - 1 - threadIdx.x;
    DEVICE_CHECK_EQ(buffers[stage % 2][at], stage * kStage + at);
    block.sync();
  }

  // A tile copies too, from an address that is not aligned for wide copies.
  const auto warp = cg::tiled_partition<kWarp>(block);
  int* own = buffers[0] + warp.meta_group_rank() * kWarp;
  cg::memcpy_async(warp, own, warp.size(), source + 1, warp.size());
  cg::wait(warp);
  DEVICE_CHECK_EQ(own[kWarp - 1 - warp.thread_rank()], kWarp - warp.thread_rank());
}

// In each round every thread reads what a thread of a distant block wrote.
__global__ void exchangeAcrossGrid(int* slots) {
  const cg::grid_group grid = cg::this_grid();
  const int blockRank = blockIdx.y * gridDim.x + blockIdx.x;
  const int me = blockRank * blockDim.x + threadIdx.x;
  const int count = gridDim.x * gridDim.y * blockDim.x;
  DEVICE_CHECK_EQ(grid.is_valid(), true);
  DEVICE_CHECK_EQ(grid.thread_rank(), me);
  DEVICE_CHECK_EQ(grid.block_rank(), blockRank);
  DEVICE_CHECK_EQ(grid.num_threads(), count);
  DEVICE_CHECK_EQ(grid.num_blocks(), gridDim.x * gridDim.y);
  for (int round = 1; round <= 3; ++round) {
    slots[me] = me + round;
    grid.sync();
    DEVICE_CHECK_EQ(slots[count - 1 - me], count - 1 - me + round);
    grid.barrier_wait(grid.barrier_arrive());
  }
}

cudaError_t launchCooperatively(dim3 grid, int threads, int* slots, cudaStream_t stream = nullptr) {
  void* arguments[] = {&slots};
  return cudaLaunchCooperativeKernel(exchangeAcrossGrid, grid, threads, arguments, 0, stream);
}

int attribute(cudaDeviceAttr name) {
  int value = 0;
  CHECK_OK(cudaDeviceGetAttribute(&value, name, 0));
  return value;
}

template <typename... Parameters, typename... Arguments>
cudaError_t launchWith(cudaLaunchAttribute option, dim3 grid, int threads, void (*kernel)(Parameters...),
                       Arguments... arguments) {
  const cudaLaunchConfig_t config{grid, dim3(threads), 0, nullptr, &option, 1};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__global__ void shareInCluster() {
#if __CUDA_ARCH__ >= 900
  __shared__ int mine;
  __shared__ int visitors;
  const cg::cluster_group cluster = cg::this_cluster();
  const int rank = blockIdx.y % 2 * 2 + blockIdx.x % 2;
  const int clusterRank = blockIdx.y / 2 * 3 + blockIdx.x / 2;
  DEVICE_CHECK_EQ(cluster.block_rank(), rank);
  DEVICE_CHECK_EQ(cluster.num_blocks(), 4);
  DEVICE_CHECK_EQ(cluster.thread_rank(), rank * blockDim.x + threadIdx.x);
  DEVICE_CHECK_EQ(cluster.num_threads(), 4 * blockDim.x);
  DEVICE_CHECK_EQ(cluster.dim_blocks().y, 2);
  DEVICE_CHECK_EQ(cluster.block_index().x, blockIdx.x % 2);
  DEVICE_CHECK_EQ(cg::this_grid().cluster_rank(), clusterRank);
  DEVICE_CHECK_EQ(cg::this_grid().num_clusters(), 6);
  if (threadIdx.x == 0) {
    mine = 10 * clusterRank + rank;
    visitors = 0;
  }
  cluster.sync();
  const int next = (rank + 1) % 4;
  int* theirs = cluster.map_shared_rank(&mine, next);
  DEVICE_CHECK_EQ(*theirs, 10 * clusterRank + next);
  DEVICE_CHECK_EQ(cluster.query_shared_rank(theirs), next);
  atomicAdd(cluster.map_shared_rank(&visitors, next), next + 1);
  cluster.barrier_wait(cluster.barrier_arrive());
  DEVICE_CHECK_EQ(visitors, (rank + 1) * blockDim.x);
#endif
}

}  // namespace

TEST_CASE(block) {
  blockGroup<<<dim3(2, 3), dim3(5, 4, 3)>>>();
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(tilesWithinAWarp) {
  warpTile<4><<<2, kThreads>>>();
  warpTile<32><<<2, kThreads>>>();
  for (const int size : {1, 8, 32}) tileOfRunTimeSize<<<2, kThreads>>>(size);
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(tilesOfSeveralWarps) {
  wideTile<64><<<3, kThreads>>>();
  wideTile<kThreads><<<3, kThreads>>>();
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(coalescedGroups) {
  for (const unsigned takers : {~0u, 1u << 9, 0x80f13005u}) coalesced<<<2, 80>>>(takers);
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(labeledAndBinaryPartitions) {
  partitions<<<2, 64>>>();
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(collectivesThatUpdateAtomics) {
  constexpr int kBlocks = 3;
  constexpr int kSlots = 2 * kBlocks * kThreads;
  const DeviceArray<int> counters(2);
  const DeviceArray<int> owners(kSlots);
  updateAtomics<<<kBlocks, kThreads>>>(counters.get(), counters.get() + 1, owners.get());
  COLLECT_DEVICE_CHECKS();
  CHECK_EQ(counters.toHost(), std::vector{kBlocks * sumFrom(0, kThreads), kSlots});
  CHECK_EQ(owners.toHost(), std::vector(kSlots, 1));
}

TEST_CASE(asynchronousCopies) {
  constexpr int kStages = 5;
  std::vector<int> values(kStages * kStage);
  std::iota(values.begin(), values.end(), 0);
  const DeviceArray<int> source(values);
  copyInStages<<<3, kThreads>>>(source.get(), kStages);
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(gridSyncInTheLargestGrid) {
  constexpr int kFewThreads = 33;
  CHECK_EQ(attribute(cudaDevAttrCooperativeLaunch), 1);
  int perSm = 0;
  CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&perSm, exchangeAcrossGrid, kFewThreads, 0));
  const int sms = attribute(cudaDevAttrMultiProcessorCount);
  const DeviceArray<int> slots(sms * perSm * kFewThreads);
  CHECK_EQ(launchCooperatively(sms * perSm + 1, kFewThreads, slots.get()),
           cudaErrorCooperativeLaunchTooLarge);
  CHECK_EQ(cudaGetLastError(), cudaErrorCooperativeLaunchTooLarge);
  CHECK_OK(launchCooperatively(dim3(sms, perSm), kFewThreads, slots.get()));
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(gridsInTwoStreamsHaveTheirOwnBarriers) {
  const DeviceArray<int> slots(2 * 7 * 64);
  for (const int which : {0, 1}) {
    cudaStream_t stream = nullptr;
    CHECK_OK(cudaStreamCreate(&stream));
    for (const int blocks : {7, 1, 4})
      CHECK_OK(launchCooperatively(blocks, 64, slots.get() + which * 7 * 64, stream));
  }
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(cooperativeLaunchByAttribute) {
  const DeviceArray<int> slots(6 * 64);
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  CHECK_OK(launchWith(cooperative, 6, 64, exchangeAcrossGrid, slots.get()));
  COLLECT_DEVICE_CHECKS();
}

TEST_CASE(gridSyncNeedsACooperativeLaunch) {
  const DeviceArray<int> slots(2 * 64);
  exchangeAcrossGrid<<<2, 64>>>(slots.get());
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

TEST_CASE(clusters) {
  cudaLaunchAttribute shape{};
  shape.id = cudaLaunchAttributeClusterDimension;
  shape.val.clusterDim = {2, 2, 1};
  const cudaError_t status = launchWith(shape, dim3(6, 4), 48, shareInCluster);
  CHECK_EQ(status == cudaSuccess, attribute(cudaDevAttrClusterLaunch) != 0);
  if (status == cudaSuccess) COLLECT_DEVICE_CHECKS();
}
