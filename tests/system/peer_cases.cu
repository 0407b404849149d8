// Kernels and copies between all the machine's GPUs. test_links.py runs the cases.

#include <memory>

#include "../conformance/harness.cuh"

namespace {

constexpr int kThreads = 64;

// An array on each GPU, which holds its number.
std::vector<std::unique_ptr<DeviceArray<int>>> arrayOnEachGpu() {
  int count = 0;
  CHECK_OK(cudaGetDeviceCount(&count));
  std::vector<std::unique_ptr<DeviceArray<int>>> arrays;
  for (int device = 0; device < count; ++device) {
    CHECK_OK(cudaSetDevice(device));
    arrays.push_back(std::make_unique<DeviceArray<int>>(std::vector<int>(kThreads, device)));
  }
  return arrays;
}

void enable(int device, int peer) {
  CHECK_OK(cudaSetDevice(device));
  if (device != peer) CHECK_OK(cudaDeviceEnablePeerAccess(peer, 0));
}

// Every GPU adds to one counter, and waits until all have.
__global__ void meet(int* counter, int total) {
  atomicAdd_system(counter, 1);
  while (*static_cast<volatile int*>(counter) < total) __nanosleep(100);
}

__global__ void addTo(int* own, const int* theirs) { atomicAdd(&own[threadIdx.x], theirs[threadIdx.x]); }

}  // namespace

TEST_CASE(copies) {
  const auto arrays = arrayOnEachGpu();
  for (int device = 1; device < static_cast<int>(arrays.size()); ++device) {
    CHECK_OK(cudaMemcpyPeer(arrays[device]->get(), device, arrays[device - 1]->get(), device - 1,
                            arrays[0]->bytes()));
  }
  CHECK_EQ(arrays.back()->toHost(), std::vector<int>(kThreads, 0));
}

TEST_CASE(loads) {
  const auto arrays = arrayOnEachGpu();
  const int count = static_cast<int>(arrays.size());
  for (int peer = 1; peer < count; ++peer) {
    enable(0, peer);
    addTo<<<1, kThreads>>>(arrays[0]->get(), arrays[peer]->get());
  }
  CHECK_EQ(arrays[0]->toHost(), std::vector<int>(kThreads, count * (count - 1) / 2));
}

TEST_CASE(atomics) {
  const auto arrays = arrayOnEachGpu();
  const int count = static_cast<int>(arrays.size());
  for (int device = 0; device < count; ++device) enable(device, 0);
  for (int device = 0; device < count; ++device) {
    CHECK_OK(cudaSetDevice(device));
    meet<<<1, kThreads>>>(arrays[0]->get(), count * kThreads);
  }
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(arrays[0]->toHost()[0], count * kThreads);
}

// Access goes one way, and to one peer.
TEST_CASE(withoutAccess) {
  const auto arrays = arrayOnEachGpu();
  enable(0, 1);
  enable(1, 2);
  addTo<<<1, kThreads>>>(arrays[0]->get(), arrays[1]->get());
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  CHECK_OK(cudaSetDevice(0));
  CHECK_EQ(arrays[0]->toHost(), std::vector<int>(kThreads, 0));
}
