// nvcc: -O3 -std=c++20 -arch=sm_90 -lopenblas
// Times CUB's algorithms and a wmma product beside what the host's own libraries offer, and checks the
// results. Prints a line of JSON per case. Arguments, if any, name the cases to run.
#include <cblas.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/iterator>
#include <functional>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int kRounds = 5;
constexpr int kItems = 1 << 24;
constexpr int kSortedItems = 1 << 22;

using Action = std::function<void()>;
using Keys = std::vector<unsigned>;

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "libraries: %s\n", otherwise);
  std::exit(EXIT_FAILURE);
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <typename T>
class Buffer {
 public:
  explicit Buffer(std::size_t count) : count_(count) { check(cudaMalloc(&data_, count * sizeof(T))); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    check(cudaMemcpy(data_, values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  ~Buffer() { cudaFree(data_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  T* get() const { return data_; }
  [[maybe_unused]] std::vector<T> toHost() const {
    std::vector<T> values(count_);
    check(cudaMemcpy(values.data(), data_, count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t count_;
};

Keys randomKeys(std::size_t count) {
  Keys keys(count);
  std::generate(keys.begin(), keys.end(), std::mt19937{});
  return keys;
}

double milliseconds(const Action& action) {
  // OpenBLAS's threads spin for a while after a call, and would slow whatever came next.
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

struct Times {
  double device;
  double host;
};

// The median of each side. They take turns, so that both meet the same noise. The first round only warms up.
Times race(const Action& onDevice, const Action& onHost, const Action& prepareHost = [] {}) {
  std::vector<double> device;
  std::vector<double> host;
  for (int round = 0; round <= kRounds; ++round) {
    device.push_back(milliseconds([&] {
      onDevice();
      check(cudaDeviceSynchronize());
    }));
    prepareHost();
    host.push_back(milliseconds(onHost));
  }
  const auto median = [](std::vector<double>& times) {
    std::sort(times.begin() + 1, times.end());
    return times[1 + kRounds / 2];
  };
  return {median(device), median(host)};
}

// Allocates CUB's temporary storage outside the timed part.
Times raceCub(
    const std::function<cudaError_t(void*, std::size_t&)>& algorithm, const Action& onHost,
    const Action& prepareHost = [] {}) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes));
  const Buffer<char> storage(bytes + 1);
  return race([&] { check(algorithm(storage.get(), bytes)); }, onHost, prepareHost);
}

Times reduce() {
  const Keys values = randomKeys(kItems);
  const Buffer in(values);
  const Buffer<unsigned> out(1);
  unsigned sum = 0;
  const Times times = raceCub(
      [&](void* storage, std::size_t& bytes) {
        return cub::DeviceReduce::Sum(storage, bytes, in.get(), out.get(), kItems);
      },
      [&] { sum = std::reduce(values.begin(), values.end()); });
  require(out.toHost()[0] == sum, "the sum is wrong");
  return times;
}

Times scan() {
  const Keys values = randomKeys(kItems);
  const Buffer in(values);
  const Buffer<unsigned> out(kItems);
  Keys sums(kItems);
  const Times times = raceCub(
      [&](void* storage, std::size_t& bytes) {
        return cub::DeviceScan::InclusiveSum(storage, bytes, in.get(), out.get(), kItems);
      },
      [&] { std::inclusive_scan(values.begin(), values.end(), sums.begin()); });
  require(out.toHost() == sums, "the scan is wrong");
  return times;
}

Times radixSort() {
  const Keys keys = randomKeys(kSortedItems);
  const Buffer in(keys);
  const Buffer<unsigned> out(kSortedItems);
  Keys sorted;
  const Times times = raceCub(
      [&](void* storage, std::size_t& bytes) {
        return cub::DeviceRadixSort::SortKeys(storage, bytes, in.get(), out.get(), kSortedItems);
      },
      [&] { std::sort(sorted.begin(), sorted.end()); }, [&] { sorted = keys; });
  require(out.toHost() == sorted, "the sort is wrong");
  return times;
}

Times batchedTopK() {
  namespace execution = cuda::execution;
  constexpr int kSegments = 1024;
  constexpr int kSegmentSize = 4096;
  constexpr int kKept = 64;
  const Keys keys = randomKeys(kSegments * kSegmentSize);
  const Buffer in(keys);
  const Buffer<unsigned> out(kSegments * kKept);
  const auto rows = [](unsigned* first, int length) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(first), length);
  };
  const cuda::std::execution::env anyOrder{execution::require(execution::determinism::not_guaranteed,
                                                              execution::tie_break::unspecified,
                                                              execution::output_ordering::unsorted)};
  Keys parted;
  const Times times = raceCub(
      [&](void* storage, std::size_t& bytes) {
        return cub::DeviceBatchedTopK::MaxKeys(storage, bytes, rows(in.get(), kSegmentSize),
                                               rows(out.get(), kKept), cuda::args::constant<kSegmentSize>{},
                                               cuda::args::constant<kKept>{}, kSegments, anyOrder);
      },
      [&] {
        for (auto row = parted.begin(); row != parted.end(); row += kSegmentSize) {
          std::nth_element(row, row + kKept, row + kSegmentSize, std::greater{});
        }
      },
      [&] { parted = keys; });
  const Keys kept = out.toHost();
  for (int row = 0; row < kSegments; ++row) {
    const unsigned* first = &kept[row * kKept];
    require(std::is_permutation(first, first + kKept, &parted[row * kSegmentSize]), "the top keys are wrong");
  }
  return times;
}

constexpr int kSide = 1024;
constexpr int kTile = 16;
constexpr int kWarpsPerSide = 4;

// Each warp computes one tile of the row-major product.
__global__ void multiply(const half* a, const half* b, float* product, int side) {
  namespace wmma = nvcuda::wmma;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * kTile;
  const int column = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * kTile;
  wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  for (int inner = 0; inner < side; inner += kTile) {
    wmma::load_matrix_sync(left, a + row * side + inner, side);
    wmma::load_matrix_sync(right, b + inner * side + column, side);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(product + row * side + column, sum, side, wmma::mem_row_major);
}

Times wmmaProduct() {
  constexpr int kElements = kSide * kSide;
  // Small integers keep every sum exact, in any order.
  std::vector<float> factors;
  for (const unsigned key : randomKeys(2 * kElements)) factors.push_back(static_cast<float>(key % 17) - 8);
  const Buffer in(std::vector<half>(factors.begin(), factors.end()));
  const Buffer<float> out(kElements);
  std::vector<float> product(kElements);
  constexpr int kBlocksPerSide = kSide / (kTile * kWarpsPerSide);
  const Times times = race(
      [&] {
        multiply<<<dim3(kBlocksPerSide, kBlocksPerSide), dim3(32 * kWarpsPerSide, kWarpsPerSide)>>>(
            in.get(), in.get() + kElements, out.get(), kSide);
        check(cudaGetLastError());
      },
      [&] {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, kSide, kSide, kSide, 1, factors.data(), kSide,
                    factors.data() + kElements, kSide, 0, product.data(), kSide);
      });
  require(out.toHost() == product, "the product is wrong");
  return times;
}

struct Case {
  const char* name;
  const char* host;
  Times (*run)();
};

constexpr Case kCases[] = {
    {"cub_reduce", "std::reduce", reduce},        {"cub_scan", "std::inclusive_scan", scan},
    {"cub_radix_sort", "std::sort", radixSort},   {"cub_batched_topk", "std::nth_element", batchedTopK},
    {"wmma_gemm", "OpenBLAS sgemm", wmmaProduct},
};

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  for (const std::string_view name : chosen) {
    require(std::ranges::count(kCases, name, &Case::name) == 1, "an argument names no case");
  }
  for (const Case& item : kCases) {
    if (!chosen.empty() && std::ranges::count(chosen, item.name) == 0) continue;
    const Times times = item.run();
    std::printf("{\"name\": \"%s\", \"nogpu_ms\": %.3f, \"host_ms\": %.3f, \"host\": \"%s\"}\n", item.name,
                times.device, times.host, item.host);
    std::fflush(stdout);
  }
}
