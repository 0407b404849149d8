// Kernels whose outcome is a message, or depends on an option. The first argument names the case.
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" {

__global__ void contiguous(int* data, long long shift) { data[shift + threadIdx.x] = 1; }

__global__ void indexed(int* data, int far) { data[threadIdx.x == 37 && blockIdx.x == 1 ? far : 0] = 1; }

__global__ void oneWildLane(int* data, int* wild) { data[threadIdx.x] = *(threadIdx.x == 37 ? wild : data); }

__global__ void rowsOfATile(int* data, int pitch) { data[(threadIdx.y * pitch) + threadIdx.x] = 1; }

__global__ void pastShared(int* data, int shift) {
  __shared__ int table[64];
  table[threadIdx.x + shift] = 1;
  __syncthreads();
  *data = table[0];
}

__global__ void wildAtomic(int* data, int* wild) { atomicAdd(threadIdx.x == 37 ? wild : data, 1); }

__global__ void gridBarrier(unsigned* arrived) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {
    }
  }
  __syncthreads();
}

__global__ void mismatchedWaits() {
  if (threadIdx.x == 0) {
    __syncwarp();
  } else {
    asm volatile("barrier.sync 0;");
  }
}

__global__ void endless(unsigned* data) {
  for (unsigned value = 1; value != 0; value = (value * 3) | 1) data[threadIdx.x] = value;
}

__global__ void takeTickets(unsigned* order) {
  order[1 + atomicAdd(order, 1)] = (blockIdx.x * blockDim.x) + threadIdx.x;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recursive(int* data) { data[threadIdx.x] = fibonacci(threadIdx.x); }

__global__ void slow(unsigned* data) {
  unsigned value = blockIdx.x;
  for (int i = 0; i < 1000; ++i) value = (value * value) + threadIdx.x;
  atomicXor(data, value);
}
}

int main(int /*argc*/, char** argv) {
  const std::string name = argv[1];
  int* data = nullptr;
  cudaMalloc(&data, 4096);
  cudaMemset(data, 0, 4096);
  auto* words = reinterpret_cast<unsigned*>(data);
  auto* host = static_cast<int*>(std::calloc(1024, sizeof(int)));
  if (name == "host") contiguous<<<1, 64>>>(host, 0);
  if (name == "null") contiguous<<<1, 64>>>(nullptr, 0);
  if (name == "far") contiguous<<<1, 64>>>(data, 1LL << 45);
  if (name == "misaligned")
    contiguous<<<1, 64>>>(reinterpret_cast<int*>(reinterpret_cast<char*>(data) + 2), 0);
  if (name == "indexed") indexed<<<2, 64>>>(data, 1 << 30);
  if (name == "lane") oneWildLane<<<1, 64>>>(data, host);
  if (name == "rows") rowsOfATile<<<1, dim3(16, 2)>>>(data, 1 << 30);
  if (name == "shared") pastShared<<<1, 64>>>(data, 27);
  if (name == "atomic") wildAtomic<<<1, 64>>>(data, host);
  if (name == "stall") gridBarrier<<<1000, 1024>>>(words);
  if (name == "mismatch") mismatchedWaits<<<1, 32>>>();
  if (name == "endless") endless<<<1, 32>>>(words);
  if (name == "tickets") takeTickets<<<12, 64>>>(words);
  if (name == "recursive") recursive<<<1, 12>>>(data);
  if (name == "slow") slow<<<4000, 32>>>(words);

  const cudaError_t status = cudaDeviceSynchronize();
  for (int i = 0; i < 1024; ++i) {
    if (host[i] != 0) return 1;
  }
  cudaMemcpy(host, data, 4096, cudaMemcpyDeviceToHost);
  std::printf("%d", status);
  for (int i = 0; i <= 768; ++i) std::printf(" %u", host[i]);
  std::free(host);
}
