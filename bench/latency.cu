// What the API itself costs: empty launches, graph replay and batched copies. Times are CPU times.
// Prints one "name<TAB>value<TAB>unit" line for each figure. The two sides of a ratio are timed in turn.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <vector>

__global__ void empty() {}

__global__ void count(int* total) { ++*total; }

namespace {

constexpr int kRounds = 41;

void require(bool holds, const char* what) {
  if (holds && cudaGetLastError() == cudaSuccess) return;
  std::fprintf(stderr, "latency: wrong result in %s\n", what);
  std::exit(EXIT_FAILURE);
}

// The median microseconds of each piece of work, after one round that warms it up.
std::vector<double> medians(const std::vector<std::function<void()>>& works) {
  std::vector<std::vector<double>> times(works.size());
  for (int round = 0; round <= kRounds; ++round) {
    for (std::size_t i = 0; i < works.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
      if (round > 0) times[i].push_back(elapsed.count());
    }
  }
  std::vector<double> result;
  for (auto& own : times) {
    std::sort(own.begin(), own.end());
    result.push_back(own[kRounds / 2]);
  }
  return result;
}

void print(const char* name, double value, const char* unit) {
  std::printf("%s\t%.2f\t%s\n", name, value, unit);
}

void timeLaunches(cudaStream_t stream) {
  constexpr int kLaunches = 1000;
  const auto launches = [stream](bool waitsForEach) {
    return [=] {
      for (int i = 0; i < kLaunches; ++i) {
        empty<<<1, 32, 0, stream>>>();
        if (waitsForEach) cudaStreamSynchronize(stream);
      }
      cudaStreamSynchronize(stream);
    };
  };
  const auto times = medians({launches(false), launches(true)});
  require(true, "empty launches");
  print("empty launch, batched", times[0] / kLaunches, "us");
  print("empty launch, waited for", times[1] / kLaunches, "us");
}

void timeGraph(cudaStream_t stream) {
  constexpr int kNodes = 100;
  constexpr int kRepeats = 20;
  int* total = nullptr;
  cudaMallocManaged(&total, sizeof *total);
  *total = 0;
  const auto launchAll = [&] {
    for (int i = 0; i < kNodes; ++i) count<<<1, 1, 0, stream>>>(total);
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  launchAll();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  const auto repeated = [stream](auto work) {
    return [=] {
      for (int i = 0; i < kRepeats; ++i) {
        work();
        cudaStreamSynchronize(stream);
      }
    };
  };
  const auto times = medians({repeated(launchAll), repeated([&] { cudaGraphLaunch(executable, stream); })});
  require(*total == 2 * (kRounds + 1) * kRepeats * kNodes, "the graph");
  print("100 kernels, launched", times[0] / kRepeats, "us");
  print("100 kernels, replayed as a graph", times[1] / kRepeats, "us");
  print("graph speed-up", times[0] / times[1], "x");
}

void timeCopies(cudaStream_t stream) {
  constexpr std::size_t kCopies = 1000;
  constexpr std::size_t kInts = 64;
  constexpr std::size_t kAllBytes = kCopies * kInts * sizeof(int);
  std::vector<int> values(kCopies * kInts);
  std::iota(values.begin(), values.end(), 0);
  int* from = nullptr;
  cudaMalloc(&from, kAllBytes);
  cudaMemcpy(from, values.data(), kAllBytes, cudaMemcpyDefault);
  std::vector<const void*> sources(kCopies);
  std::vector<void*> targets[2];
  for (auto& own : targets) {
    int* to = nullptr;
    cudaMalloc(&to, kAllBytes);
    for (std::size_t i = 0; i < kCopies; ++i) own.push_back(to + (i * kInts));
  }
  for (std::size_t i = 0; i < kCopies; ++i) sources[i] = from + (i * kInts);
  const std::vector<std::size_t> sizes(kCopies, kInts * sizeof(int));
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderStream};
  std::size_t first = 0;
  const auto oneByOne = [&] {
    for (std::size_t i = 0; i < kCopies; ++i)
      cudaMemcpyAsync(targets[0][i], sources[i], sizes[i], cudaMemcpyDefault, stream);
    cudaStreamSynchronize(stream);
  };
  const auto asBatch = [&] {
    cudaMemcpyBatchAsync(targets[1].data(), sources.data(), sizes.data(), kCopies, &attributes, &first, 1,
                         stream);
    cudaStreamSynchronize(stream);
  };
  const auto times = medians({oneByOne, asBatch});
  for (const auto& own : targets) {
    std::vector<int> copied(values.size());
    cudaMemcpy(copied.data(), own.front(), kAllBytes, cudaMemcpyDefault);
    require(copied == values, "the copies");
  }
  print("1000 copies of 256 bytes, one by one", times[0], "us");
  print("1000 copies of 256 bytes, as a batch", times[1], "us");
  print("batch speed-up", times[0] / times[1], "x");
}

}  // namespace

int main() {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  timeLaunches(stream);
  timeGraph(stream);
  timeCopies(stream);
}
