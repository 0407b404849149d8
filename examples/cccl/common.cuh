// What the CCCL examples share: error checks, and vectors that both the host and kernels can use.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

template <typename T>
struct ManagedAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard fixes this name

  T* allocate(std::size_t count) {
    T* memory = nullptr;
    check(cudaMallocManaged(&memory, count * sizeof(T)));
    return memory;
  }
  void deallocate(T* memory, std::size_t) { check(cudaFree(memory)); }
};

template <typename T>
using ManagedVector = std::vector<T, ManagedAllocator<T>>;

inline int verdict(bool right) {
  std::puts(right ? "The host agrees." : "The host disagrees.");
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
