// One captured graph for inputs of any length: the number of elements is known only on the device.
// The graph selects the positive values of its input and sums them. Buffers and grids are sized by the
// capacity, the length is data, and an overflow is reported instead of being written past the end.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

constexpr int kInputCapacity = 4096;
constexpr int kSelectedCapacity = 1000;
constexpr int kBlock = 256;

struct Input {
  int length;
  int values[kInputCapacity];
};

struct Result {
  int wanted;  // may exceed kSelectedCapacity
  int sum;
};

__global__ void selectPositive(const Input* input, int* selected, Result* result) {
  const int i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i >= input->length || input->values[i] <= 0) return;
  const int place = atomicAdd(&result->wanted, 1);
  if (place < kSelectedCapacity) selected[place] = input->values[i];
}

// After an overflow some values are missing, so there is no sum to give.
__global__ void sumSelected(const int* selected, Result* result) {
  const int i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (result->wanted <= kSelectedCapacity && i < result->wanted) atomicAdd(&result->sum, selected[i]);
}

namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(EXIT_FAILURE);
}

constexpr int blocksFor(int capacity) { return (capacity + kBlock - 1) / kBlock; }

struct DeviceData {
  Input input;
  int selected[kSelectedCapacity];
  Result result;
};

cudaGraphExec_t captureOnce(cudaStream_t stream, const Input* hostInput, DeviceData* data,
                            Result* hostResult) {
  Input* input = &data->input;
  int* selected = data->selected;
  Result* result = &data->result;

  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(cudaMemcpyAsync(input, hostInput, sizeof(Input), cudaMemcpyHostToDevice, stream));
  check(cudaMemsetAsync(result, 0, sizeof(Result), stream));
  selectPositive<<<blocksFor(kInputCapacity), kBlock, 0, stream>>>(input, selected, result);
  sumSelected<<<blocksFor(kSelectedCapacity), kBlock, 0, stream>>>(selected, result);
  check(cudaMemcpyAsync(hostResult, result, sizeof(Result), cudaMemcpyDeviceToHost, stream));
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  return executable;
}

}  // namespace

int main() {
  Input* input = nullptr;
  Result* result = nullptr;
  DeviceData* data = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&data, sizeof(DeviceData)));
  check(cudaMallocHost(&input, sizeof(Input)));
  check(cudaMallocHost(&result, sizeof(Result)));
  check(cudaStreamCreate(&stream));
  // 1, -1, 2, -2 and so on.
  for (int i = 0; i < kInputCapacity; ++i) input->values[i] = ((i / 2) + 1) * (i % 2 == 0 ? 1 : -1);

  cudaGraphExec_t graph = captureOnce(stream, input, data, result);
  for (const int length : {10, 0, 2 * kSelectedCapacity, kInputCapacity, 1}) {
    input->length = length;
    check(cudaGraphLaunch(graph, stream));
    check(cudaStreamSynchronize(stream));
    if (result->wanted > kSelectedCapacity) {
      std::printf("length %d: overflow, %d selected and room for %d\n", length, result->wanted,
                  kSelectedCapacity);
    } else {
      std::printf("length %d: %d selected, sum %d\n", length, result->wanted, result->sum);
    }
  }
  check(cudaGraphExecDestroy(graph));
  check(cudaFree(data));
  check(cudaFreeHost(result));
  check(cudaFreeHost(input));
}
