// y = a x + y, for as many elements as the first argument says.
#include <cstdio>
#include <cstdlib>

__global__ void saxpy(int count, float a, const float* x, float* y) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < count) y[i] = (a * x[i]) + y[i];
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  constexpr int kThreads = 256;
  const int count = argc > 1 ? std::atoi(argv[1]) : 1000;
  float* x = nullptr;
  float* y = nullptr;
  check(cudaMallocManaged(&x, count * sizeof(float)));
  check(cudaMallocManaged(&y, count * sizeof(float)));
  for (int i = 0; i < count; ++i) {
    x[i] = static_cast<float>(i % 100);
    y[i] = 1;
  }

  saxpy<<<(count + kThreads - 1) / kThreads, kThreads>>>(count, 2, x, y);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());

  int right = 0;
  for (int i = 0; i < count; ++i) right += y[i] == static_cast<float>((2 * (i % 100)) + 1) ? 1 : 0;
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  std::printf("%d of %d elements are right on %s\n", right, count, device.name);
  check(cudaFree(x));
  check(cudaFree(y));
  return right == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
