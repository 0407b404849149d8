// An ordinary CUDA program: it draws the Mandelbrot set, with a block of threads for each character.
#include <cstdio>
#include <cstdlib>

constexpr int kColumns = 78;
constexpr int kRows = 27;
constexpr int kSamplesPerSide = 16;
constexpr int kMostSteps = 96;

__device__ int stepsToEscape(float real, float imaginary) {
  float x = 0;
  float y = 0;
  int steps = 0;
  for (; steps < kMostSteps && x * x + y * y <= 4; ++steps) {
    const float nextX = x * x - y * y + real;
    y = 2 * x * y + imaginary;
    x = nextX;
  }
  return steps;
}

// Each thread samples one point of its character, and the block averages them.
__global__ void draw(char* picture) {
  __shared__ int total;
  const bool isFirst = threadIdx.x == 0 && threadIdx.y == 0;
  if (isFirst) total = 0;
  __syncthreads();

  const float column = blockIdx.x + (threadIdx.x + 0.5f) / kSamplesPerSide;
  const float row = blockIdx.y + (threadIdx.y + 0.5f) / kSamplesPerSide;
  atomicAdd(&total, stepsToEscape(-2.2f + 3.0f * column / kColumns, -1.15f + 2.3f * row / kRows));
  __syncthreads();

  if (isFirst) {
    const float depth = static_cast<float>(total) / (kSamplesPerSide * kSamplesPerSide * kMostSteps);
    picture[blockIdx.y * kColumns + blockIdx.x] = "   .:-=+*#%@"[static_cast<int>(11 * sqrtf(depth))];
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

int main() {
  cudaDeviceProp gpu;
  check(cudaGetDeviceProperties(&gpu, 0));
  char* picture = nullptr;
  check(cudaMallocManaged(&picture, kRows * kColumns));

  draw<<<dim3(kColumns, kRows), dim3(kSamplesPerSide, kSamplesPerSide)>>>(picture);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());

  for (int row = 0; row < kRows; ++row) std::printf("%.*s\n", kColumns, &picture[row * kColumns]);
  std::printf("Drawn by %d threads on \"%s\" (compute capability %d.%d).\n",
              kRows * kColumns * kSamplesPerSide * kSamplesPerSide, gpu.name, gpu.major, gpu.minor);
  check(cudaFree(picture));
}
