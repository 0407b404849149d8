// A floating-point prefix sum that gives the same bits on every run.
// Rounding depends on the order of the additions, and by default that order depends on which blocks finish
// first.
#include <cmath>
#include <cub/device/device_scan.cuh>
#include <cuda/execution>

#include "common.cuh"

constexpr int kItems = 100'000;
constexpr int kRuns = 5;

int main() {
  ManagedVector<float> terms(kItems);
  double exact = 0;
  for (int at = 0; at < kItems; ++at) exact += terms[at] = 1.0f / (at + 1);

  const auto repeatable = cuda::execution::require(cuda::execution::determinism::run_to_run);
  ManagedVector<float> sums(kItems);
  std::vector<float> first;
  bool right = true;
  for (int run = 0; run < kRuns; ++run) {
    check(cub::DeviceScan::InclusiveSum(terms.data(), sums.data(), kItems, repeatable));
    check(cudaDeviceSynchronize());
    std::printf("Run %d: the last sum is %a\n", run, sums.back());
    if (run == 0) first.assign(sums.begin(), sums.end());
    right = right && std::equal(first.begin(), first.end(), sums.begin());
  }
  return verdict(right && std::abs(first.back() - exact) < 1e-4);
}
