// nvcc: -lcuda
// Whole programs, for run.py to time: `kernel`, `sort KEYS`, or `module INSTRUCTIONS`. Each checks its
// result, and `module` prints the milliseconds from loading to that result.

#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cub/device/device_radix_sort.cuh>
#include <numeric>
#include <random>
#include <string>

namespace {

constexpr int kCount = 1000;

__global__ void number(int* values) {
  values[(blockIdx.x * blockDim.x) + threadIdx.x] = (blockIdx.x * blockDim.x) + threadIdx.x;
}

void sort(int* values, int* sorted, int count) {
  std::iota(values, values + count, 0);
  std::shuffle(values, values + count, std::mt19937());
  void* workspace = nullptr;
  std::size_t bytes = 0;
  cub::DeviceRadixSort::SortKeys(workspace, bytes, values, sorted, count);
  cudaMalloc(&workspace, bytes);
  cub::DeviceRadixSort::SortKeys(workspace, bytes, values, sorted, count);
}

std::string kernelText(const std::string& name, int filling) {
  std::string text = ".entry " + name + "(.param .u64 values) { .reg .b32 %r<3>; .reg .b64 %a;\n";
  text += "mov.u32 %r0, %tid.x; mov.u32 %r1, %r0; ld.param.u64 %a, [values];\n";
  for (int i = 0; i < filling; ++i) text += "mad.lo.u32 %r1, %r1, %r0, " + std::to_string(i) + ";\n";
  return text + "mad.wide.u32 %a, %r0, 4, %a; st.global.u32 [%a], %r1; ret; }\n";
}

void runFromLargeModule(int instructions, int* values) {
  constexpr int kPerKernel = 1000;
  std::string text = ".version 8.0\n.target sm_75\n.address_size 64\n" + kernelText("small", 0);
  for (int i = 0; i < instructions / kPerKernel; ++i)
    text += kernelText("large" + std::to_string(i), kPerKernel);
  const auto start = std::chrono::steady_clock::now();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  void* arguments[] = {&values};
  cuModuleLoadData(&module, text.c_str());
  cuModuleGetFunction(&function, module, "small");
  cuLaunchKernel(function, 1, 1, 1, kCount, 1, 1, 0, nullptr, arguments, nullptr);
  cudaDeviceSynchronize();
  std::printf("%f\n",
              std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const int count = mode == "sort" && argc > 2 ? std::stoi(argv[2]) : kCount;
  int* values = nullptr;
  cudaMallocManaged(&values, 2 * count * sizeof(int));
  if (mode == "kernel") number<<<kCount / 250, 250>>>(values);
  if (mode == "sort") sort(values + count, values, count);
  if (mode == "module" && argc > 2) runFromLargeModule(std::stoi(argv[2]), values);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  for (int i = 0; i < count; ++i) {
    if (values[i] != i) return 1;
  }
}
