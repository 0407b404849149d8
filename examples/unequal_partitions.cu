// Shares one job between two partitions of different sizes: first equally, then by their SM counts.
// On a GPU with locality domains (--gpu rubin) each partition is a whole domain. Elsewhere they are 3 to 1.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

constexpr int kParts = 2;
constexpr int kBlocks = 8000;
constexpr int kThreads = 128;
constexpr int kSteps = 4000;

__global__ void iterate(float* values) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  float x = 0.25f + index % 64 / 128.0f;
  for (int step = 0; step < kSteps; ++step) x = 3.9f * x * (1 - x);
  values[index] = x;
}

namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

struct Partition {
  int sms = 0;
  cudaStream_t stream = nullptr;
  cudaEvent_t done = nullptr;
};
using Partitions = std::array<Partition, kParts>;

Partitions makePartitions() {
  cudaDevResource whole{};
  check(cudaDeviceGetDevResource(0, &whole, cudaDevResourceTypeSm));
  int domains = 0;
  check(cudaDeviceGetAttribute(&domains, cudaDevAttrLocalityDomainCount, 0));
  std::array<cudaDevSmResourceGroupParams, kParts> groups{};  // a count of 0 takes all that suits
  if (domains == kParts) {
    for (int i = 0; i < kParts; ++i) {
      groups[i].flags =
          cudaDevSmResourceGroupLocalityDomainId | cudaDevSmResourceGroupLocalityDomainSupplementalSms;
      groups[i].localityDomainId = i;
    }
  } else {
    const unsigned alignment = whole.sm.smCoscheduledAlignment;
    groups[1].smCount = whole.sm.smCount / 4 / alignment * alignment;
    groups[0].smCount = 3 * groups[1].smCount;
  }
  std::array<cudaDevResource, kParts> resources{};
  check(cudaDevSmResourceSplit(resources.data(), kParts, &whole, nullptr, 0, groups.data()));

  Partitions partitions;
  for (int i = 0; i < kParts; ++i) {
    cudaDevResourceDesc_t descriptor = nullptr;
    cudaExecutionContext_t context = nullptr;
    check(cudaDevResourceGenerateDesc(&descriptor, &resources[i], 1));
    check(cudaGreenCtxCreate(&context, descriptor, 0, 0));
    check(cudaExecutionCtxStreamCreate(&partitions[i].stream, context, 0, 0));
    check(cudaEventCreate(&partitions[i].done));
    partitions[i].sms = static_cast<int>(resources[i].sm.smCount);
  }
  return partitions;
}

// Prints nothing without a title.
void run(const char* title, const Partitions& partitions, int blocksOfFirst, float* values) {
  const std::array<int, kParts> blocks{blocksOfFirst, kBlocks - blocksOfFirst};
  cudaEvent_t start = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventRecord(start, partitions[0].stream));
  for (int i = 0; i < kParts; ++i) {
    iterate<<<blocks[i], kThreads, 0, partitions[i].stream>>>(values + i * blocksOfFirst * kThreads);
    check(cudaEventRecord(partitions[i].done, partitions[i].stream));
  }
  check(cudaDeviceSynchronize());
  if (title != nullptr) {
    std::printf("%s\n", title);
    float slowest = 0;
    for (int i = 0; i < kParts; ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start, partitions[i].done));
      std::printf("  %3d SMs, %4d blocks: %6.1f ms\n", partitions[i].sms, blocks[i], milliseconds);
      slowest = std::max(slowest, milliseconds);
    }
    std::printf("  the whole job:        %6.1f ms\n", slowest);
  }
  check(cudaEventDestroy(start));
}

}  // namespace

int main() {
  const Partitions partitions = makePartitions();
  float* values = nullptr;
  check(cudaMalloc(&values, sizeof(float) * kBlocks * kThreads));
  const int byCapacity = kBlocks * partitions[0].sms / (partitions[0].sms + partitions[1].sms);
  run(nullptr, partitions, byCapacity, values);  // loads the kernel and touches the memory
  run("Split equally", partitions, kBlocks / 2, values);
  run("Split by SM count", partitions, byCapacity, values);
  check(cudaFree(values));
}
