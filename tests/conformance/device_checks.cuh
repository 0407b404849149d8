// Checks made inside kernels, for tests in which each thread knows what it should see.
#pragma once

#include "harness.cuh"

struct DeviceChecks {
  unsigned made;
  int failedLine;
  unsigned block;
  unsigned thread;
  long long found;
  long long expected;
};

static __device__ DeviceChecks deviceChecks;

static __device__ __noinline__ void checkOnDevice(long long found, long long expected, int line) {
  atomicAdd(&deviceChecks.made, 1);
  if (found == expected || atomicCAS(&deviceChecks.failedLine, 0, line) != 0) return;
  deviceChecks.block = blockIdx.x;
  deviceChecks.thread = threadIdx.x;
  deviceChecks.found = found;
  deviceChecks.expected = expected;
}

// Waits for the kernels. They must have made at least one check, and failed none.
inline void collectDeviceChecks(const char* file, int line) {
  CHECK_OK(cudaGetLastError());
  CHECK_OK(cudaDeviceSynchronize());
  DeviceChecks seen{};
  CHECK_OK(cudaMemcpyFromSymbol(&seen, deviceChecks, sizeof seen));
  if (seen.made == 0) harness::failCase(file, line, "the kernel checked nothing");
  if (seen.failedLine != 0) {
    harness::failCase(file, seen.failedLine,
                      harness::formatted("in block %u, thread %u, ", seen.block, seen.thread) +
                          harness::describeDifference(seen.found, seen.expected));
  }
  seen = {};
  CHECK_OK(cudaMemcpyToSymbol(deviceChecks, &seen, sizeof seen));
}

#define DEVICE_CHECK_EQ(...) checkOnDevice(__VA_ARGS__, __LINE__)
#define COLLECT_DEVICE_CHECKS() collectDeviceChecks(__FILE__, __LINE__)
