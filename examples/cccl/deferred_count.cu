// A selection feeds a sum. The number of selected items stays on the device, so the host never waits between
// them.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/argument>

#include "common.cuh"

constexpr int kItems = 100'000;

struct IsGain {
  __host__ __device__ bool operator()(int amount) const { return amount > 0; }
};

int main() {
  ManagedVector<int> amounts(kItems);
  int expected = 0;
  for (int at = 0; at < kItems; ++at) {
    amounts[at] = at * 37 % 201 - 100;
    if (IsGain{}(amounts[at])) expected += amounts[at];
  }

  ManagedVector<int> gains(kItems);
  ManagedVector<int> count(1);
  ManagedVector<int> total(1);
  check(cub::DeviceSelect::If(amounts.data(), gains.data(), count.data(), kItems, IsGain{}));
  // The sum's kernel reads the count, in stream order.
  check(cub::DeviceReduce::Sum(gains.data(), total.data(), cuda::args::deferred{count.data()}));
  check(cudaDeviceSynchronize());

  std::printf("%d gains total %d\n", count[0], total[0]);
  return verdict(total[0] == expected);
}
