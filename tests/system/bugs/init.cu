#include <array>

#include "bugs.cuh"

__global__ void accumulate(float* sums) { sums[threadIdx.x] += 1; }  // <-
BUG(neverCleared, "init/unwritten") { accumulate<<<1, 32>>>(Buffer<float>(32, bug)); }

__global__ void moveAll(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x]; }  // <-
BUG(lastElementNotSent, "init/unwritten") {
  const std::array<int, 32> host{};
  const Buffer in(32, Buffer<>::kFresh);
  cudaMemcpy(in, host.data(), (bug ? 31 : 32) * sizeof(int), cudaMemcpyHostToDevice);
  moveAll<<<1, 32>>>(in, Buffer(32));
}

__global__ void tally(int* counter) { atomicAdd(counter, 1); }  // <-
BUG(counterNotZeroed, "init/unwritten") { tally<<<2, 32>>>(Buffer(1, bug)); }

__global__ void sumTile(int* out, unsigned count, bool bug) {
  __shared__ int tile[64];
  if (threadIdx.x < count || !bug) tile[threadIdx.x] = threadIdx.x < count ? 1 : 0;
  __syncthreads();
  if (threadIdx.x < 32) out[threadIdx.x] = tile[threadIdx.x] + tile[threadIdx.x + 32];  // <-
}
BUG(partialTile, "init/unwritten") { sumTile<<<1, 64>>>(Buffer(32), 50, bug); }

__global__ void inherit(int* out, bool bug) {
  __shared__ int total[2];
  if (threadIdx.x < 2 && (blockIdx.x == 0 || !bug)) total[threadIdx.x] = 0;
  __syncthreads();
  if (total[threadIdx.x % 2] != 7) out[(blockIdx.x * 32) + threadIdx.x] = 1;  // <-
}
BUG(leftByEarlierBlock, "init/unwritten") { inherit<<<8, 32>>>(Buffer(256), bug); }

__global__ void twice(int* data) { data[threadIdx.x] *= 2; }  // <-
BUG(throughDeviceCopy, "init/unwritten") {
  const Buffer copy(32);
  cudaMemcpy(copy, Buffer(32, bug), 32 * sizeof(int), cudaMemcpyDeviceToDevice);
  twice<<<1, 32>>>(copy);
}

BUG(resultNeverComputed, "init/unwritten") {
  std::array<int, 32> host{};
  cudaMemcpy(host.data(), Buffer(32, bug), sizeof host, cudaMemcpyDeviceToHost);  // <-
}

__global__ void increment(int* data) { ++data[threadIdx.x]; }  // <-
BUG(reusedPoolMemory, "init/unwritten") {
  for (int round = 0; round < 2; ++round) {
    int* data = nullptr;
    cudaMallocAsync(&data, 128, nullptr);
    if (round == 0 || !bug) cudaMemsetAsync(data, 0, 128);
    increment<<<1, 32>>>(data);
    cudaFreeAsync(data, nullptr);
  }
}

__global__ void passOn(const int* in, int* out) {
  const int own = in[threadIdx.x];  // <-
  const int next = __shfl_down_sync(~0U, own, 1);
  if (threadIdx.x < 16) out[threadIdx.x] = next + 1;
}
BUG(throughShuffle, "init/unwritten") {
  const Buffer in(32, Buffer<>::kFresh);
  cudaMemset(in, 0, (bug ? 16 : 17) * sizeof(int));
  passOn<<<1, 32>>>(in, Buffer(16));
}

struct Padded {
  char tag;
  double value;
  int count;
};
__global__ void setMembers(Padded* out, bool bug) {
  out->tag = 1;
  out->value = 2;
  if (!bug) out->count = 3;
}
__global__ void copyWhole(const Padded* in, Padded* out, int* next) {
  *out = *in;
  *next = static_cast<const volatile Padded*>(in)->count + 1;  // <-
}
BUG(memberButNotPadding, "init/unwritten") {
  const Buffer<Padded> first(1, Buffer<>::kFresh);
  setMembers<<<1, 1>>>(first, bug);
  copyWhole<<<1, 1>>>(first, Buffer<Padded>(1), Buffer(1));
}

__global__ void addAndPass(int* out, unsigned kept) {
  __shared__ int first[32];
  __shared__ int second[32];
  if (threadIdx.x < 20) first[threadIdx.x] = 1;
  __syncthreads();
  second[31 - threadIdx.x] = first[threadIdx.x] + 1;  // <-
  __syncthreads();
  if (threadIdx.x >= 32 - kept) out[threadIdx.x] = second[threadIdx.x] * 2;
}
BUG(throughSharedMemory, "init/unwritten") { addAndPass<<<1, 32>>>(Buffer(32), bug ? 21 : 20); }
