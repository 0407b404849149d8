// Its PTX, containers, cache entries and record are the fuzzers' seeds, so it has a little of much syntax.

#include <cstdio>

__constant__ float weights[2][2] = {{0.5F, 1}, {2, 4}};
__device__ int counts[4] = {1, 2};
__device__ int* const second = &counts[1];
__managed__ double total;

__device__ __noinline__ float twice(float value) { return 2 * value; }
__device__ float (*operation)(float) = twice;

__global__ void __launch_bounds__(64) mix(float4* values, cudaTextureObject_t texture, int choice) {
  extern __shared__ float row[];
  float own[8] = {};
  own[choice % 8] = values[threadIdx.x].x * weights[choice % 2][1];
  row[threadIdx.x] = operation(own[threadIdx.x % 8]);
  __syncthreads();
  if (choice == 1) printf("%f\n", tex2D<float>(texture, row[0], row[1]));
  if (choice == 2) asm volatile("{ .reg .pred p; setp.gt.s32 p, %0, (1 << 3) - 2; @p trap; }" ::"r"(*second));
  atomicAdd(&total, __shfl_xor_sync(~0U, row[31 - threadIdx.x], 1));
}

int main() {
  float4* values = nullptr;
  cudaMallocManaged(&values, 32 * sizeof(float4));
  mix<<<1, 32, 32 * sizeof(float)>>>(values, 0, 0);
  return cudaFree(values);
}
