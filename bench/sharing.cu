// The MPS clients of shared_gpu.py. Each waits for a line of input before its first CUDA call, and prints
// times in seconds of the system's monotonic clock.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <thread>

__global__ void iterate(float* values, int steps) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  float x = 0.25f + index % 64 / 128.0f;
  for (int step = 0; step < steps; ++step) x = 3.9f * x * (1 - x);
  values[index] = x;
}

namespace {

constexpr int kThreads = 128;
constexpr int kSteps = 500;
constexpr int kBatchBlocks = 1024;
constexpr int kRequestBlocks = 128;
constexpr std::size_t kCopyBytes = 16 << 20;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(EXIT_FAILURE);
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <typename T = float>
T* allocate(std::size_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

void launch(int blocks, int steps) {
  static float* const values = allocate(std::size_t{kBatchBlocks} * kThreads);
  iterate<<<blocks, kThreads>>>(values, steps);
}

void compute(int blocks, int steps = kSteps) {
  launch(blocks, steps);
  check(cudaDeviceSynchronize());
}

// Waits for one kernel while others are queued behind it, so that the GPU never runs out of work.
void computeAhead() {
  constexpr std::size_t kQueued = 8;
  static std::queue<cudaEvent_t> ends;
  while (ends.size() < kQueued) {
    launch(kBatchBlocks, kSteps);
    check(cudaEventCreateWithFlags(&ends.emplace(), cudaEventBlockingSync));
    check(cudaEventRecord(ends.back()));
  }
  check(cudaEventSynchronize(ends.front()));
  check(cudaEventDestroy(ends.front()));
  ends.pop();
}

void copyInAndOut() {
  static char* const device = allocate<char>(kCopyBytes);
  static std::string host(kCopyBytes, 'x');
  check(cudaMemcpy(device, host.data(), kCopyBytes, cudaMemcpyHostToDevice));
  check(cudaMemcpy(host.data(), device, kCopyBytes, cudaMemcpyDeviceToHost));
}

// Prints when each piece of work ended.
void repeatFor(double seconds, const std::function<void()>& work) {
  for (const double end = now() + seconds; now() < end;) {
    work();
    std::printf("%f\n", now());
  }
  check(cudaDeviceSynchronize());
}

// Requests arrive on time however late the answers are, and the first before the client has attached. Prints
// the start and the end of attaching, and then of each request.
void serveBurst(double seconds) {
  constexpr double kGap = 0.004;
  const double start = now();
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  std::printf("%f %f\n", start, now());
  for (int request = 0; request * kGap < seconds; ++request) {
    const double arrival = start + (request * kGap);
    std::this_thread::sleep_for(std::chrono::duration<double>(arrival - now()));
    compute(kRequestBlocks);
    std::printf("%f %f\n", arrival, now());
  }
}

// Prints the shortest time of each kind of work.
void timeEachKind(double seconds) {
  const std::function<void()> kinds[] = {
      [] { compute(kBatchBlocks); },
      [] {
        for (int round = 0; round < 1000; ++round) compute(1, 0);
      },
      copyInAndOut,
      [] {
        for (int round = 0; round < 100; ++round) check(cudaFree(allocate(1 << 20)));
      },
  };
  for (const auto& work : kinds) {
    double best = HUGE_VAL;
    for (const double end = now() + seconds; now() < end;) {
      const double start = now();
      work();
      best = std::min(best, now() - start);
    }
    std::printf("%.9f\n", best);
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, std::function<void(double)>> roles{
      {"compute", [](double seconds) { repeatFor(seconds, computeAhead); }},
      {"copy", [](double seconds) { repeatFor(seconds, copyInAndOut); }},
      {"serve", serveBurst},
      {"time", timeEachKind},
  };
  if (count != 3 || !roles.contains(arguments[1])) {
    std::fprintf(stderr, "usage: sharing compute|copy|serve|time SECONDS\n");
    return EXIT_FAILURE;
  }
  std::getchar();
  roles.at(arguments[1])(std::strtod(arguments[2], nullptr));
}
