// Chooses the block size of a reduction for each GPU generation, with a public tuning policy.
#include <cub/device/device_reduce.cuh>
#include <cuda/execution>
#include <cuda/iterator>

#include "common.cuh"

constexpr int kItems = 100'000;
constexpr int kNarrowBlock = 96;
constexpr int kWideBlock = 192;

struct ByGeneration {
  __host__ __device__ constexpr cub::ReducePolicy operator()(cuda::compute_capability capability) const {
    const int threads = capability >= cuda::compute_capability{9, 0} ? kWideBlock : kNarrowBlock;
    const cub::ReducePassPolicy pass{threads, 8, 4, cub::BLOCK_REDUCE_WARP_REDUCTIONS, cub::LOAD_DEFAULT};
    return {pass, pass};
  }
};

// Each item is the size of the block that reads it, so the mean of the items shows the launch's shape.
struct BlockSize {
  __device__ int operator()(int) const { return blockDim.x; }
};

int main() {
  ManagedVector<int> total(1);
  check(cub::DeviceReduce::TransformReduce(cuda::counting_iterator(0), total.data(), kItems,
                                           cuda::std::plus<>{}, BlockSize{}, 0,
                                           cuda::execution::tune(ByGeneration{})));
  check(cudaDeviceSynchronize());

  // The policy follows the architecture that the code was compiled for, which may be older than the GPU.
  int compiledFor = 0;
  check(cub::PtxVersion(compiledFor));
  std::printf("Code for sm_%d ran in blocks of %d threads\n", compiledFor / 10, total[0] / kItems);
  return verdict(total[0] == kItems * (compiledFor >= 900 ? kWideBlock : kNarrowBlock));
}
