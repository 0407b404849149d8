#include <cstdio>

__device__ int polynomial(int value);

__global__ void total(int* sum) { atomicAdd(sum, polynomial(static_cast<int>(threadIdx.x))); }

int main() {
  int* sum = nullptr;
  if (cudaMallocManaged(&sum, sizeof *sum) != cudaSuccess) return 1;
  *sum = 0;
  total<<<1, 10>>>(sum);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::printf("sum %d\n", *sum);
  // The squares of 0 to 9 add up to 285.
  return *sum == 2 * 285 + 10 * 100 ? 0 : 1;
}
