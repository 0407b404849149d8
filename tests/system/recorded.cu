// A run with one of each thing that a record or a trace shows. With an argument it does more, or goes wrong.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

template <typename T>
__global__ void add(T* values, T amount) {
  values[threadIdx.x] += amount;
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  int values[32] = {};
  int* device = nullptr;
  cudaStream_t stream = nullptr;
  nvtxRangePushA("all <b>");
  if (cudaMalloc(&device, 64 << 20) != cudaSuccess) return EXIT_FAILURE;
  cudaMemcpy(device, values, sizeof values, cudaMemcpyHostToDevice);
  add<<<1, 32>>>(device, mode == "wrong" ? 2 : 1);
  if (cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess) return EXIT_FAILURE;
  nvtxMarkA("half way");

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  add<<<1, 32, 0, stream>>>(device, 1);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int round = 0; round < 2; ++round) {
    cudaGraphLaunch(executable, stream);
    if (mode == "waits") cudaStreamSynchronize(stream);
  }
  cudaStreamSynchronize(stream);
  cudaMemcpy(values, device, sizeof values, cudaMemcpyDeviceToHost);
  nvtxRangePop();

  if (mode == "error") cudaFree(device + 1);
  if (mode == "fault") {
    add<<<1, 1>>>(values, 1);
    cudaDeviceSynchronize();
    std::abort();
  }
  std::puts("done");
}
