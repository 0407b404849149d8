#include <cooperative_groups.h>
#include <cuda_pipeline_primitives.h>

#include <array>
#include <cstdint>
#include <cuda/atomic>
#include <cuda/ptx>

#include "../../../examples/gemm_all_reduce/team_buffer.cuh"
#include "bugs.cuh"

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

__global__ void reverse(int* out, bool bug) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 1;  // <-
  if (!bug) __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];  // <-
}
BUG(noBarrier, "race/data") { reverse<<<1, 64>>>(Buffer(64), bug); }

__global__ void reuseTile(int* out, int rounds, bool bug) {
  __shared__ int tile[64];
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    tile[threadIdx.x] = round;  // <-
    __syncthreads();
    sum += tile[63 - threadIdx.x];  // <-
    if (!bug) __syncthreads();
  }
  out[threadIdx.x] = sum;
}
BUG(noSecondBarrier, "race/data") { reuseTile<<<1, 64>>>(Buffer(64), 2, bug); }

__global__ void swapLanes(int* out, bool bug) {
  __shared__ int tile[32];
  tile[threadIdx.x] = 1;  // <-
  if (!bug) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];  // <-
}
BUG(betweenLanes, "race/data") { swapLanes<<<1, 32>>>(Buffer(32), bug); }

__global__ void swapInHalves(int* out, unsigned distance) {
  __shared__ int tile[32];
  tile[threadIdx.x] = 1;  // <-
  cg::tiled_partition<16>(cg::this_thread_block()).sync();
  out[threadIdx.x] = tile[threadIdx.x ^ distance];  // <-
}
BUG(outsideTheTile, "race/data") { swapInHalves<<<1, 32>>>(Buffer(32), bug ? 16 : 8); }

__global__ void swapInWarps(int* out, unsigned distance) {
  __shared__ int tile[128];
  tile[threadIdx.x] = 1;  // <-
  asm volatile("bar.sync %0, 64;" ::"r"(1 + (threadIdx.x / 64)) : "memory");
  out[threadIdx.x] = tile[threadIdx.x ^ distance];  // <-
}
BUG(outsideNamedBarrier, "race/data") { swapInWarps<<<1, 128>>>(Buffer(128), bug ? 64 : 32); }

__global__ void countPlainly(int* counter, bool bug) {
  if (bug) ++*counter;  // <-
  if (!bug) atomicAdd(counter, 1);
}
BUG(notAtomic, "race/data") { countPlainly<<<2, 1>>>(Buffer(1), bug); }

__global__ void writeFlag(unsigned* out, unsigned scale) { *out = 1 + (blockIdx.x * scale); }  // <-
BUG(differentValues, "race/data") { writeFlag<<<4, 32>>>(Buffer<unsigned>(1), bug ? 1 : 0); }

__global__ void writeBytes(char* out, unsigned perByte) {
  out[threadIdx.x / perByte] = static_cast<char>(threadIdx.x);  // <-
}
BUG(sameByte, "race/data") { writeBytes<<<1, 64>>>(Buffer<char>(64), bug ? 2 : 1); }

__global__ void smooth(const int* in, int* out) {
  const unsigned i = (blockIdx.x * 32) + threadIdx.x;
  const int next = in[i + 1];  // <-
  __syncthreads();
  out[i] = next + 1;  // <-
}
BUG(stencilInPlace, "race/data") {
  const Buffer data(1025);
  const Buffer other(1025);
  smooth<<<32, 32>>>(data, bug ? data : other);
}

__global__ void clearThenCount(int* counter, bool clears) {
  if (clears && blockIdx.x == 0) *counter = 0;  // <-
  atomicAdd(counter, 1);                        // <-
}
BUG(clearedInKernel, "race/data") { clearThenCount<<<2, 1>>>(Buffer(1), bug); }

__global__ void lastBlockSums(int* parts, unsigned* done, bool bug) {
  __shared__ bool isLast;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = 1;  // <-
    if (!bug) __threadfence();
    isLast = atomicInc(done, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (isLast) atomicAdd(&parts[gridDim.x], parts[threadIdx.x]);  // <-
}
BUG(noFenceBeforeTicket, "race/data") { lastBlockSums<<<320, 320>>>(Buffer(321), Buffer<unsigned>(1), bug); }

__global__ void handOver(int* data, int* flag, bool bug) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
  if (blockIdx.x == 0) {
    data[0] = 1;  // <-
    ready.store(1, cuda::memory_order_release);
    return;
  }
  while (ready.load(bug ? cuda::memory_order_relaxed : cuda::memory_order_acquire) == 0) continue;
  data[1] = data[0];  // <-
}
BUG(noAcquire, "race/data") { handOver<<<2, 1>>>(Buffer(2), Buffer(1), bug); }

__global__ void underLock(int* counter, int* lock, bool bug) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  ++*counter;  // <-
  bug ? __threadfence_block() : __threadfence();
  atomicExch(lock, 0);
}
BUG(fenceTooNarrow, "race/data") { underLock<<<3, 40>>>(Buffer(1), Buffer(1), bug); }

__global__ void twoPhases(int* data, int* out, bool bug) {
  const cg::grid_group grid = cg::this_grid();
  data[grid.thread_rank()] = 1;  // <-
  bug ? __syncthreads() : grid.sync();
  out[grid.thread_rank()] = data[grid.size() - 1 - grid.thread_rank()];  // <-
}
BUG(blockBarrierForGrid, "race/data") {
  Buffer data(512);
  Buffer out(512);
  std::array<void*, 3> arguments{&data.data, &out.data, &bug};
  cudaLaunchCooperativeKernel(twoPhases, 8, 64, arguments.data());
}

__global__ void __cluster_dims__(2) readNeighbour(int* out, bool bug) {
  __shared__ int value;
  const cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  value = 1;  // <-
  bug ? __syncthreads() : cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&value, cluster.block_rank() ^ 1);  // <-
  cluster.sync();
}
BUG(distributedShared, "race/data") { readNeighbour<<<4, 1>>>(Buffer(4), bug); }

__global__ void __cluster_dims__(2) leaveEarly(int* out, bool bug) {
  __shared__ int value;
  const cg::cluster_group cluster = cg::this_cluster();
  value = 1;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&value, cluster.block_rank() ^ 1);  // <-
  if (!bug) cluster.sync();
}
BUG(ownerExits, "race/data") { leaveEarly<<<4, 1>>>(Buffer(4), bug); }

template <typename Launch>
void onBothGpus(const Launch& launch) {
  const Buffer shared(2);
  launch(shared.data, 0);
  cudaSetDevice(1);
  cudaDeviceEnablePeerAccess(0, 0);
  launch(shared.data, 1);
  cudaDeviceSynchronize();
}

__global__ void storeFromGpu(int* out, int value) { *out = value; }  // <-
BUG(betweenGpus, "race/data") {
  onBothGpus([&](int* data, int gpu) { storeFromGpu<<<1, 1>>>(bug ? data : data + gpu, gpu); });
}

__global__ void countInBlockScope(int* counter) { atomicAdd_block(counter, 1); }  // <-
BUG(blockScopeAcrossBlocks, "race/scope") { countInBlockScope<<<bug ? 2 : 1, 64>>>(Buffer(1)); }

__global__ void countFromGpu(int* counter, bool bug) {
  if (bug) atomicAdd(counter, 1);  // <-
  if (!bug) atomicAdd_system(counter, 1);
}
BUG(deviceScopeAcrossGpus, "race/scope") {
  onBothGpus([&](int* data, int /*gpu*/) { countFromGpu<<<1, 32>>>(data, bug); });
}

__global__ void copyAndRead(const int* in, int* out, bool bug) {
  __shared__ int tile[32];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(int));  // <-
  __pipeline_commit();
  if (!bug) __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x];  // <-
}
BUG(copyNotAwaited, "race/async-copy") { copyAndRead<<<1, 32>>>(Buffer(32), Buffer(32), bug); }

__global__ void twoStages(const int* in, int* out, unsigned stage) {
  __shared__ int tiles[2][32];
  for (auto& tile : tiles) {
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(int));  // <-
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  out[threadIdx.x] = tiles[stage][threadIdx.x];  // <-
}
BUG(wrongStage, "race/async-copy") { twoStages<<<1, 32>>>(Buffer(32), Buffer(32), bug ? 1 : 0); }

__global__ void bulkLoad(const int* in, int* out, std::uint32_t parity) {
  __shared__ alignas(16) int tile[32];
  __shared__ std::uint64_t barrier;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&barrier, 1);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier,
                                   sizeof tile);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, sizeof tile, &barrier);  // <-
  }
  __syncthreads();
  while (!ptx::mbarrier_try_wait_parity(&barrier, parity)) continue;
  out[threadIdx.x] = tile[threadIdx.x];  // <-
}
BUG(wrongParity, "race/async-copy") { bulkLoad<<<1, 32>>>(Buffer(32), Buffer(32), bug ? 1 : 0); }

__global__ void bulkStore(int* out, bool bug) {
  __shared__ alignas(16) int tile[4];
  for (int& value : tile) value = 1;
  ptx::fence_proxy_async();
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile, sizeof tile);  // <-
  ptx::cp_async_bulk_commit_group();
  if (!bug) ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  *static_cast<volatile int*>(tile) = 2;  // <-
}
BUG(sourceReused, "race/async-copy") { bulkStore<<<1, 1>>>(Buffer(4), bug); }

__global__ void warpSum(int* out, bool bug) {
  __shared__ volatile int sums[64];
  sums[threadIdx.x] = 1;
  sums[threadIdx.x + 32] = 0;
  __syncwarp();
  for (unsigned step = 16; step > 0; step /= 2) {
    const int sum = sums[threadIdx.x] + sums[threadIdx.x + step];  // <-
    if (!bug) __syncwarp();
    sums[threadIdx.x] = sum;  // <-
    if (!bug) __syncwarp();
  }
  if (threadIdx.x == 0) *out = sums[0];
}
BUG(volatileWarpSum, "hazard/volatile") { warpSum<<<1, 32>>>(Buffer(1), bug); }

__global__ void storeThenLoad(unsigned* multicast, const unsigned* own, unsigned* out, bool bug) {
  asm volatile("multimem.st.weak.global.u32 [%0], 1;" ::"l"(multicast) : "memory");  // <-
  if (!bug) asm volatile("fence.proxy.alias;" ::: "memory");
  *out = *own;  // <-
}
BUG(noAliasFence, "race/alias-fence") {
  const TeamBuffer<unsigned> team(2, 1);
  storeThenLoad<<<1, 1>>>(team.multicast, team.copies[0], Buffer<unsigned>(1), bug);
}

__global__ void sendToAll(unsigned* multicast) {
  asm volatile("multimem.st.weak.global.u32 [%0], 1;" ::"l"(multicast) : "memory");  // <-
  asm volatile("fence.proxy.alias;" ::: "memory");
  asm volatile("multimem.red.release.sys.global.add.u32 [%0], 1;" ::"l"(multicast + 1) : "memory");
}
__global__ void receive(unsigned* own, bool bug) {
  const cuda::atomic_ref<unsigned> flag(own[1]);
  while (!bug && flag.load(cuda::memory_order_acquire) == 0) continue;
  own[2] = own[0];  // <-
}
BUG(multicastNotAwaited, "race/data") {
  const TeamBuffer<unsigned> team(2, 3);
  cudaMemset(team.copies[1], 0, 12);
  cudaDeviceSynchronize();
  sendToAll<<<1, 1>>>(team.multicast);
  cudaSetDevice(1);
  receive<<<1, 1>>>(team.copies[1], bug);
}

__global__ void allFenceOneSignals(int* parts, unsigned* done, bool bug) {
  parts[(blockIdx.x * 64) + threadIdx.x] = 1;  // <-
  __threadfence();
  if (!bug) __syncthreads();
  const bool isLast = threadIdx.x == 0 && atomicInc(done, gridDim.x) == gridDim.x - 1;
  if (__syncthreads_or(isLast) != 0)
    parts[128 + threadIdx.x] = parts[threadIdx.x] + parts[64 + threadIdx.x];  // <-
}
BUG(ticketBeforeBarrier, "race/data") {
  allFenceOneSignals<<<2, 64>>>(Buffer(192), Buffer<unsigned>(1), bug);
}

__global__ void scatter(unsigned* out, unsigned readCount) {
  __shared__ unsigned places[17];
  places[min(threadIdx.x, 16U)] = threadIdx.x;  // <-
  __syncthreads();
  if (threadIdx.x < readCount) out[threadIdx.x] = places[threadIdx.x];
}
BUG(sparePlaceIsRead, "race/data") { scatter<<<1, 32>>>(Buffer<unsigned>(32), bug ? 17 : 16); }

__global__ void manyReaders(int* out, unsigned writer) {
  __shared__ int values[2];
  if (threadIdx.x < 2) values[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = values[0];  // <-
  __syncwarp();
  if (threadIdx.x == 255) const_cast<volatile int*>(values)[writer] = 2;  // <-
}
BUG(writeAfterManyReads, "race/data") { manyReaders<<<1, 256>>>(Buffer(256), bug ? 0 : 1); }

__global__ void shiftInPlace(int* data, int* flag, bool bug) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> hasLoaded(*flag);
  if (blockIdx.x == 1) {
    while (hasLoaded.load(cuda::memory_order_relaxed) == 0) continue;
    data[threadIdx.x] = 1;  // <-
    return;
  }
  __syncthreads();
  const int value = data[threadIdx.x];  // <-
  if (!bug) __syncthreads();
  if (threadIdx.x == 0) hasLoaded.store(1, cuda::memory_order_relaxed);
  data[64 + threadIdx.x] = value;
}
BUG(flagBeforeLoadsEnd, "race/data") { shiftInPlace<<<2, 64>>>(Buffer(128), Buffer(1), bug); }

__global__ void allSetThenRead(volatile int* out, int* setting, unsigned setters) {
  if (blockIdx.x < setters) *setting = 7;  // <-
  out[(blockIdx.x * 32) + threadIdx.x] = 0;
  out[(blockIdx.x * 32) + threadIdx.x] = *setting;  // <-
}
BUG(readsWithoutOwnStore, "race/data") { allSetThenRead<<<8, 32>>>(Buffer(256), Buffer(1), bug ? 7 : 8); }

__global__ void resetCounter(unsigned* counter, unsigned resetter) {
  if (atomicAdd(counter, 1) == resetter) *counter = 0;  // <-
}
BUG(resetBeforeLastTicket, "race/data") {
  const Buffer<unsigned> counter(1);
  // The twin's resets follow all tickets, in whatever order the workers reach the checker.
  for (int round = 0; round < 500; ++round) resetCounter<<<16, 4>>>(counter, bug ? 7 : 63);
}
