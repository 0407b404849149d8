#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  cudaDeviceProp gpu{};
  if (cudaGetDeviceProperties(&gpu, 0) != cudaSuccess) return 1;
  std::puts(gpu.name);
}
