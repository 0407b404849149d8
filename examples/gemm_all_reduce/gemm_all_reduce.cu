// C = A0 B0 + A1 B1 + ..., where GPU r holds Ar and Br and every GPU needs C, as in tensor parallelism.
//
//   nogpu run --gpus 4 examples/gemm_all_reduce/gemm_all_reduce.cu -lcuda [-- --tile FILE]
//
// The unfused form multiplies into a buffer, meets the other GPUs, reduces, and meets them again. The fused
// form adds each tile to every GPU's C as soon as it is computed. FILE holds the fused form as a Tile kernel.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <cuda/atomic>
#include <cuda/ptx>
#include <functional>

#include "team_buffer.cuh"

constexpr int kSize = 256;   // of C
constexpr int kDepth = 128;  // of each rank's product
constexpr int kTile = 32;
constexpr int kTiles = (kSize / kTile) * (kSize / kTile);
constexpr int kWidth = 4;  // a thread's adjacent elements
constexpr int kElements = kSize * kSize;
constexpr int kSlowMilliseconds = 50;

using Time = unsigned long long;

// When a rank's last block stopped multiplying, and when it ended.
struct Times {
  Time computed;
  Time ended;
};

struct Counter {
  unsigned* multicast;
  unsigned* own;
};

__device__ Time now() { return cuda::ptx::get_sreg_globaltimer(); }
__device__ bool leadsBlock() { return threadIdx.x == 0 && threadIdx.y == 0; }

__device__ int ownOffset() {
  return static_cast<int>((((blockIdx.y * kTile) + threadIdx.y) * kSize) + (blockIdx.x * kTile) +
                          (threadIdx.x * kWidth));
}

__device__ float4 multiply(const float* a, const float* b, Times* times) {
  const int row = ownOffset() / kSize;
  const int column = ownOffset() % kSize;
  float4 sum{};
  for (int k = 0; k < kDepth; ++k) {
    const float left = a[(row * kDepth) + k];
    const float4 right = *reinterpret_cast<const float4*>(&b[(k * kSize) + column]);
    sum = {sum.x + (left * right.x), sum.y + (left * right.y), sum.z + (left * right.z),
           sum.w + (left * right.w)};
  }
  __syncthreads();
  if (leadsBlock()) atomicMax(&times->computed, now());
  return sum;
}

// Returns when every rank has arrived, and what they wrote before is visible.
__device__ void meet(Counter counters, unsigned index, unsigned ranks, Times* times) {
  asm volatile("multimem.red.release.sys.global.add.u32 [%0], 1;"
               :
               : "l"(counters.multicast + index)
               : "memory");
  asm volatile("fence.proxy.alias;" : : : "memory");
  const cuda::atomic_ref<unsigned, cuda::thread_scope_system> arrivals(counters.own[index]);
  while (arrivals.load(cuda::memory_order_acquire) < ranks) __nanosleep(100);
  atomicMax(&times->ended, now());
}

__global__ void fused(const float* a, const float* b, float* multicastC, Counter counters, unsigned ranks,
                      Times* times) {
  const float4 sum = multiply(a, b, times);
  asm volatile("multimem.red.relaxed.sys.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(multicastC + ownOffset()), "f"(sum.x), "f"(sum.y), "f"(sum.z), "f"(sum.w)
               : "memory");
  __syncthreads();
  if (leadsBlock()) meet(counters, (blockIdx.y * gridDim.x) + blockIdx.x, ranks, times);
}

__global__ void gemm(const float* a, const float* b, float* partial, Times* times) {
  *reinterpret_cast<float4*>(partial + ownOffset()) = multiply(a, b, times);
}

__global__ void barrier(Counter counters, unsigned index, unsigned ranks, Times* times) {
  meet(counters, index, ranks, times);
}

// Each rank sums its share of the rows, and hands them to all.
__global__ void allReduce(const float* multicastPartial, float* multicastC, unsigned rank, unsigned ranks) {
  const unsigned row = (blockIdx.x * ranks) + rank;
  if (row >= kSize) return;
  const unsigned offset = (row * kSize) + (threadIdx.x * kWidth);
  float4 sum;
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(sum.x), "=f"(sum.y), "=f"(sum.z), "=f"(sum.w)
               : "l"(multicastPartial + offset)
               : "memory");
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(multicastC + offset), "f"(sum.x), "f"(sum.y), "f"(sum.z), "f"(sum.w)
               : "memory");
}

__global__ void dawdle(Time nanoseconds) {
  for (const Time end = now() + nanoseconds; now() < end;) __nanosleep(100000);
}

struct Rank {
  float* a;
  float* b;
  Times* times;
  CUfunction tileKernel;
};

struct Form {
  const char* name;
  std::size_t extraBytes;  // on each GPU, beside A, B and C
  std::function<void(int rank)> launch;
};

class Experiment {
 public:
  Experiment(int count, const char* tileFile)
      : count_(count), c_(count, kElements), partial_(count, kElements), counters_(count, kTiles) {
    for (int rank = 0; rank < count; ++rank) addRank(rank, tileFile);
  }

  ~Experiment() {
    for (const Rank& rank : ranks_) {
      for (void* memory : std::initializer_list<void*>{rank.a, rank.b, rank.times}) cudaFree(memory);
    }
  }

  std::vector<Form> forms() {
    const dim3 grid(kSize / kTile, kSize / kTile);
    const dim3 block(kTile / kWidth, kTile);
    const auto unfused = [this, grid, block](int rank) {
      const Rank& own = ranks_[rank];
      gemm<<<grid, block>>>(own.a, own.b, partial_.copies[rank], own.times);
      barrier<<<1, 1>>>(counterOf(rank), 0, count_, own.times);
      allReduce<<<(kSize + count_ - 1) / count_, kSize / kWidth>>>(partial_.multicast, c_.multicast, rank,
                                                                   count_);
      barrier<<<1, 1>>>(counterOf(rank), 1, count_, own.times);
    };
    const auto inOneKernel = [this, grid, block](int rank) {
      const Rank& own = ranks_[rank];
      fused<<<grid, block>>>(own.a, own.b, c_.multicast, counterOf(rank), count_, own.times);
    };
    std::vector<Form> all{{"unfused", (kElements * sizeof(float)) + (2 * sizeof(unsigned)), unfused},
                          {"fused", kTiles * sizeof(unsigned), inOneKernel}};
    if (ranks_[0].tileKernel != nullptr)
      all.push_back({"fused, Tile", kTiles * sizeof(unsigned), [this](int rank) { launchTile(rank); }});
    return all;
  }

  // Gives the milliseconds until every rank has C.
  double run(const Form& form, bool withSlowRank) {
    onEachRank([&](int rank) {
      MUST(cudaMemset(c_.copies[rank], 0, kElements * sizeof(float)));
      MUST(cudaMemset(counters_.copies[rank], 0, kTiles * sizeof(unsigned)));
      MUST(cudaMemset(ranks_[rank].times, 0, sizeof(Times)));
      MUST(cudaDeviceSynchronize());
    });
    const auto start = std::chrono::steady_clock::now();
    onEachRank([&](int rank) {
      if (withSlowRank && rank == count_ - 1) dawdle<<<1, 1>>>(kSlowMilliseconds * Time{1000000});
      form.launch(rank);
      MUST(cudaGetLastError());
    });
    onEachRank([](int) { MUST(cudaDeviceSynchronize()); });
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  // The mean milliseconds from a rank's last product to its end. The Tile kernel has no clock, and gives 0.
  double waiting() const {
    double total = 0;
    onEachRank([&](int rank) {
      Times times{};
      MUST(cudaMemcpy(&times, ranks_[rank].times, sizeof times, cudaMemcpyDeviceToHost));
      total += static_cast<double>(times.ended - times.computed) / 1e6;
    });
    return total / count_;
  }

  bool isRight() const {
    bool right = true;
    std::vector<float> c(kElements);
    onEachRank([&](int rank) {
      MUST(cudaMemcpy(c.data(), c_.copies[rank], kElements * sizeof(float), cudaMemcpyDeviceToHost));
      right = right && c == expected_;
    });
    return right;
  }

 private:
  void onEachRank(const std::function<void(int)>& act) const {
    for (int rank = 0; rank < count_; ++rank) {
      MUST(cudaSetDevice(rank));
      act(rank);
    }
  }

  // Small whole numbers, so that sums are exact in any order.
  std::vector<float> upload(float** device) {
    std::vector<float> values(std::size_t{kSize} * kDepth);
    for (float& value : values) {
      seed_ = (seed_ * 1664525) + 1013904223;
      value = static_cast<float>(seed_ >> 29) - 4;
    }
    MUST(cudaMalloc(device, values.size() * sizeof(float)));
    MUST(cudaMemcpy(*device, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return values;
  }

  void addRank(int rank, const char* tileFile) {
    MUST(cudaSetDevice(rank));
    Rank& own = ranks_.emplace_back();
    const std::vector<float> a = upload(&own.a);
    const std::vector<float> b = upload(&own.b);
    for (int row = 0; row < kSize; ++row) {
      for (int k = 0; k < kDepth; ++k) {
        for (int column = 0; column < kSize; ++column)
          expected_[(row * kSize) + column] += a[(row * kDepth) + k] * b[(k * kSize) + column];
      }
    }
    MUST(cudaMalloc(&own.times, sizeof(Times)));
    if (tileFile == nullptr) return;
    CUmodule module = nullptr;
    MUST(cuModuleLoad(&module, tileFile));
    MUST(cuModuleGetFunction(&own.tileKernel, module, "gemm_all_reduce"));
  }

  Counter counterOf(int rank) const { return {counters_.multicast, counters_.copies[rank]}; }

  void launchTile(int rank) {
    Rank& own = ranks_[rank];
    int size = kSize;
    int depth = kDepth;
    void* arguments[] = {&own.a, &own.b, &c_.multicast, &counters_.multicast, &counters_.copies[rank],
                         &size,  &depth, &count_};
    MUST(cuLaunchKernel(own.tileKernel, kSize / kTile, kSize / kTile, 1, 1, 1, 1, 0, nullptr, arguments,
                        nullptr));
  }

  int count_;
  TeamBuffer<float> c_;
  TeamBuffer<float> partial_;
  TeamBuffer<unsigned> counters_;
  std::vector<Rank> ranks_;
  std::vector<float> expected_ = std::vector<float>(kElements);
  unsigned seed_ = 1;
};

int main(int argc, char** argv) {
  if (argc != 1 && (argc != 3 || std::strcmp(argv[1], "--tile") != 0)) {
    std::fprintf(stderr, "usage: %s [--tile FILE]\n", argv[0]);
    return EXIT_FAILURE;
  }
  int count = 0;
  MUST(cudaGetDeviceCount(&count));
  Experiment experiment(count, argc == 3 ? argv[2] : nullptr);
  std::printf("%d GPUs; a slow rank starts %d ms late. Under nogpu, times are the CPU's.\n", count,
              kSlowMilliseconds);
  std::printf("%-12s %-10s %12s %14s %12s  %s\n", "form", "slow rank", "waiting, ms", "extra bytes",
              "done, ms", "result");
  bool allRight = true;
  for (const Form& form : experiment.forms()) {
    experiment.run(form, false);  // loads the kernels
    for (const bool withSlowRank : {false, true}) {
      const double done = experiment.run(form, withSlowRank);
      const double waiting = experiment.waiting();
      const bool right = experiment.isRight();
      std::printf("%-12s %-10s ", form.name, withSlowRank ? "one" : "none");
      waiting > 0 ? std::printf("%12.1f", waiting) : std::printf("%12s", "-");
      std::printf(" %14zu %12.1f  %s\n", form.extraBytes, done, right ? "right" : "WRONG");
      allRight = allRight && right;
    }
  }
  return allRight ? EXIT_SUCCESS : EXIT_FAILURE;
}
