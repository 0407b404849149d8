// The language features of device code: calls, variables, printf, assert, the heap and the maths library.

#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdint>
#include <sstream>

#include "harness.cuh"

namespace {

constexpr int kThreads = 70;

template <typename Body, typename Result>
__global__ void collect(Body body, Result* results) {
  const int thread = (blockIdx.x * blockDim.x) + threadIdx.x;
  results[thread] = body(thread);
}

// Runs the body on the host too, and expects the same of each thread.
template <typename Body>
void checkAgainstHost(Body body) {
  std::vector<decltype(body(0))> expected(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) expected[thread] = body(thread);
  const DeviceArray<decltype(body(0))> results(kThreads);
  collect<<<1, kThreads>>>(body, results.get());
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(results.toHost(), expected);
}

#define BOTH __host__ __device__ __noinline__

struct Mixed {
  char tag;
  short parts[5];
  double weight;
  bool flag;
};

BOTH Mixed bumped(Mixed mixed, int index, signed char step) {
  mixed.parts[index % 5] += step;
  mixed.weight *= mixed.tag;
  mixed.flag = !mixed.flag;
  return mixed;
}

struct PassesStructures {
  Mixed start;
  BOTH double operator()(int thread) const {
    const Mixed result = bumped(bumped(start, thread, -3), thread / 2, 100);
    return result.parts[thread % 5] + start.parts[thread % 3] + result.weight + result.flag;
  }
};

TEST_CASE(structuresPassByValue) { checkAgainstHost(PassesStructures{{3, {1, -2, 3, -4, 5}, 0.25, true}}); }

BOTH int collatzSteps(int n);
BOTH int stepsFromOdd(int n) { return n == 1 ? 0 : 1 + collatzSteps((3 * n) + 1); }
BOTH int collatzSteps(int n) {
  volatile int kept[2] = {n, 1};
  const int steps = n % 2 == 0 ? collatzSteps(n / 2) : stepsFromOdd(n) - 1;
  return kept[0] == n ? steps + kept[1] : -1000;
}

struct Recurses {
  BOTH int operator()(int thread) const { return collatzSteps(thread + 1); }
};

TEST_CASE(recursionKeepsEachFrame) {
  CHECK_OK(cudaDeviceSetLimit(cudaLimitStackSize, 32768));
  checkAgainstHost(Recurses{});
}

struct Shape {
  BOTH virtual int area() const = 0;
  BOTH int twice() const { return 2 * area(); }
};
struct Square : Shape {
  BOTH explicit Square(int length) : side(length) {}
  BOTH int area() const override { return side * side; }
  int side;
};
struct Line : Shape {
  BOTH int area() const override { return -1; }
};
BOTH int negated(int x) { return -x; }
BOTH int cubed(int x) { return x * x * x; }

struct CallsIndirectly {
  BOTH int operator()(int thread) const {
    const Square square(thread);
    const Line line;
    const Shape* volatile shape = thread % 3 == 0 ? static_cast<const Shape*>(&line) : &square;
    int (*volatile function)(int) = thread % 2 == 0 ? negated : cubed;
    int (Shape::* volatile member)() const = thread % 5 == 0 ? &Shape::area : &Shape::twice;
    return function((shape->*member)() % 100) + shape->area();
  }
};

TEST_CASE(indirectCallsDiverge) { checkAgainstHost(CallsIndirectly{}); }

struct ComputesWideAndNarrow {
  BOTH long long operator()(int thread) const {
    const __int128 wide = (static_cast<__int128>(thread - 35) << 90) + 12345;
    const auto narrow = static_cast<signed char>(thread * 7);
    switch (thread % 7) {
      case 0:
        return static_cast<long long>(wide / (thread + 3) >> 40);
      case 1:
        return static_cast<long long>(wide % 1000000007);
      case 2:
        return static_cast<long long>(static_cast<double>(wide) * 0x1p-60);
      case 3:
        return narrow / 3;
      case 4:
        return static_cast<unsigned short>(narrow) >> 3;
      case 5:
        return static_cast<long long>((wide * (thread * 1000003)) >> 64);
      default:
        return (LLONG_MIN + thread) / (thread - 80);
    }
  }
};

TEST_CASE(integersOfEveryWidth) { checkAgainstHost(ComputesWideAndNarrow{}); }

__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int counter = 40;
__device__ const int* third = &primes[2];
__device__ const char* words[] = {"no", "gpu"};
__device__ int (*chosen)(int) = cubed;
__managed__ int total = 1000;

__global__ void readVariables() {
  static int calls = 0;
  total += primes[calls++] + *third + words[1][2] + chosen(2) + counter++;
}

TEST_CASE(variablesStartInitialisedAndPersist) {
  readVariables<<<1, 1>>>();
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(total, 1000 + 2 + 5 + 'u' + 8 + 40);
  total = 0;
  const int others[] = {20, 50};
  CHECK_OK(cudaMemcpyToSymbol(primes, others, sizeof others, sizeof(int)));
  readVariables<<<1, 1>>>();
  int count = 0;
  CHECK_OK(cudaMemcpyFromSymbol(&count, counter, sizeof count));
  CHECK_EQ(count, 42);
  CHECK_EQ(total, 20 + 50 + 'u' + 8 + 41);
}

// What the work writes to that stream.
template <typename Work>
std::string captured(std::FILE* stream, const Work& work) {
  std::FILE* file = std::tmpfile();
  const int original = dup(fileno(stream));
  dup2(fileno(file), fileno(stream));
  work();
  std::fflush(stream);
  dup2(original, fileno(stream));
  std::string text(lseek(fileno(file), 0, SEEK_END), '\0');
  CHECK(pread(fileno(file), text.data(), text.size(), 0) == static_cast<ssize_t>(text.size()));
  return text;
}

#define PRINTED(thread)                                                                                    \
  "%c %ld %010d %#x %+.0e %s %% %-6.2f|%hd %llu %5s %g\n", 'a' + (thread) % 26, -5000000000L * (thread),   \
      -(thread), 255 * (thread), 1234.5 * (thread), (thread) % 2 == 0 ? "even" : "odd", 0.125F * (thread), \
      static_cast<short>(-(thread)), ~0ULL - (thread), "x", 1e-7 * (thread)

__global__ void print(int* returned) {
  const int thread = (blockIdx.x * blockDim.x) + threadIdx.x;
  returned[thread] = printf(PRINTED(thread));
}

TEST_CASE(printfFormatsAsTheHostAndKeepsCallsWhole) {
  const DeviceArray<int> returned(8 * kThreads);
  std::istringstream text(captured(stdout, [&] {
    print<<<8, kThreads>>>(returned.get());
    CHECK_OK(cudaDeviceSynchronize());
  }));
  std::vector<std::string> lines;
  std::vector<std::string> expected(8 * kThreads);
  for (std::string line; std::getline(text, line);) lines.push_back(line + '\n');
  for (int thread = 0; thread < 8 * kThreads; ++thread)
    expected[thread] = harness::formatted(PRINTED(thread));
  std::sort(lines.begin(), lines.end());
  std::sort(expected.begin(), expected.end());
  CHECK_EQ(lines, expected);
  // Device printf gives the number of its arguments.
  CHECK_EQ(returned.toHost(), std::vector<int>(8 * kThreads, 11));
}

__global__ void insist(unsigned outlier) { assert(threadIdx.x != outlier); }

TEST_CASE(aFailedAssertionIsSticky) {
  insist<<<1, kThreads>>>(kThreads);
  CHECK_OK(cudaDeviceSynchronize());
  cudaError_t status = cudaSuccess;
  const std::string report = captured(stderr, [&] {
    insist<<<1, kThreads>>>(37);
    status = cudaDeviceSynchronize();
  });
  CHECK_EQ(status, cudaErrorAssert);
  CHECK(report.find("block: [0,0,0], thread: [37,0,0] Assertion `threadIdx.x != outlier` failed.") !=
        std::string::npos);
  void* pointer = nullptr;
  CHECK_EQ(cudaMalloc(&pointer, 4), cudaErrorAssert);
}

__global__ void allocate(int** lists) {
  const int length = threadIdx.x + 1;
  lists[threadIdx.x] = new int[length];
  for (int index = 0; index < length; ++index) lists[threadIdx.x][index] = length;
}

__global__ void sumAndFree(int** lists, int* sums) {
  const int* list = lists[threadIdx.x];
  for (int index = 0; index < list[0]; ++index) sums[threadIdx.x] += list[index];
  if (reinterpret_cast<std::uintptr_t>(list) % 16 != 0) sums[threadIdx.x] = -1;
  delete[] list;
}

__global__ void countAllocations(std::size_t bytes, int* count) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    auto* memory = static_cast<volatile char*>(malloc(bytes));
    if (memory == nullptr) continue;
    memory[bytes - 1] = 1;
    *count += memory[bytes - 1];
    free(const_cast<char*>(memory));
  }
}

TEST_CASE(theHeapOutlivesAKernelAndHasALimit) {
  CHECK_OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  const DeviceArray<int*> lists(kThreads);
  const DeviceArray<int> sums(kThreads);
  allocate<<<1, kThreads>>>(lists.get());
  sumAndFree<<<1, kThreads>>>(lists.get(), sums.get());
  const std::vector<int> results = sums.toHost();
  for (int thread = 0; thread < kThreads; ++thread) CHECK_EQ(results[thread], (thread + 1) * (thread + 1));
  const DeviceArray<int> counts(2);
  countAllocations<<<1, 1>>>(10 << 20, counts.get());
  countAllocations<<<1, 1>>>(64 << 20, counts.get() + 1);
  CHECK_EQ(counts.toHost(), std::vector<int>{20, 0});
}

__global__ void truncateAll(const float* singles, const double* doubles, long long* results) {
  const int index = threadIdx.x;
  results[index] = __float2int_rz(singles[index]);
  results[4 + index] = __double2int_rz(doubles[index]);
  results[8 + index] = __float2ll_rz(singles[index]);
}

TEST_CASE(conversionsToIntegersSaturate) {
  const DeviceArray<float> singles(std::vector<float>{INFINITY, -INFINITY, NAN, 3e9F});
  const DeviceArray<double> doubles(std::vector<double>{INFINITY, -INFINITY, NAN, 3e9});
  const DeviceArray<long long> results(12);
  truncateAll<<<1, 4>>>(singles.get(), doubles.get(), results.get());
  CHECK_EQ(results.toHost(), std::vector<long long>{INT_MAX, INT_MIN, 0, INT_MAX, INT_MAX, INT_MIN, INT_MIN,
                                                    INT_MAX, LLONG_MAX, LLONG_MIN, LLONG_MIN, 3000000000});
}

struct NarrowsHalves {
  __host__ __device__ int operator()(int bits) const {
    __half_raw half;
    half.x = static_cast<unsigned short>(bits);
    const auto narrowed = [&](__nv_fp8_interpretation_t format) {
      return __nv_cvt_halfraw_to_fp8(half, __NV_SATFINITE, format);
    };
    return (narrowed(__NV_E5M2) << 8) | narrowed(__NV_E4M3);
  }
};

TEST_CASE(everyHalfNarrowsAsOnTheHost) {
  std::vector<int> expected(65536);
  for (int bits = 0; bits < 65536; ++bits) expected[bits] = NarrowsHalves{}(bits);
  const DeviceArray<int> results(expected.size());
  collect<<<256, 256>>>(NarrowsHalves{}, results.get());
  CHECK_EQ(results.toHost(), expected);
}

// Each function with its error bound from the programming guide, in ulps, for float and for double.
// clang-format off
#define MATHS_FUNCTIONS(X) \
  X(sin, 2, 2) X(cos, 2, 2) X(tan, 4, 2) X(exp, 2, 1) X(exp2, 2, 1) X(expm1, 1, 1) X(log, 1, 1) \
  X(log2, 1, 1) X(log1p, 1, 1) X(sqrt, 0, 0) X(cbrt, 1, 1) X(atan, 2, 2) X(asin, 2, 2) X(sinh, 3, 2) \
  X(tanh, 2, 1) X(erf, 2, 2) X(erfc, 4, 5) X(tgamma, 5, 10) X(round, 0, 0) X(rint, 0, 0)
// clang-format on

template <typename T>
__global__ void evaluate(const T* inputs, T* results) {
  const T x = inputs[threadIdx.x];
#define EVALUATE(name, singleUlps, doubleUlps) \
  results[threadIdx.x] = name(x);              \
  results += blockDim.x;
  MATHS_FUNCTIONS(EVALUATE)
}

template <typename T>
void checkMaths() {
  // The large ones take the slow path of the argument reduction, with carry chains and local memory.
  std::vector<T> inputs{T{1e10F}, T{-3e38F}, 0, INFINITY, -INFINITY, NAN, 0.5, -2.5, T{1e-40F}, 88, -100};
  while (inputs.size() < 512)
    inputs.push_back(static_cast<T>(std::sin(inputs.size() * 12.9898) *
                                    std::exp2(static_cast<int>(inputs.size() % 16) - 9)));
  const DeviceArray<T> in(inputs);
  const DeviceArray<T> out(32 * inputs.size());
  evaluate<<<1, inputs.size()>>>(in.get(), out.get());
  const std::vector<T> results = out.toHost();
  std::size_t next = 0;
  const auto check = [&](const char* name, long double (*function)(long double), int ulps) {
    for (const T x : inputs) {
      const T result = results[next++];
      const T exact = static_cast<T>(function(x));
      T near = result;
      for (int step = 0; step < ulps; ++step) near = std::nextafter(near, exact);
      if (near == exact || (std::isnan(result) && std::isnan(exact))) continue;
      harness::failCase(
          __FILE__, __LINE__,
          harness::formatted("%s(%a) gave %a, not %a", name, double{x}, double{result}, double{exact}));
    }
  };
#define CHECK_FUNCTION(name, singleUlps, doubleUlps) \
  check(#name, name##l, std::array{(singleUlps), (doubleUlps)}[sizeof(T) / 8]);
  MATHS_FUNCTIONS(CHECK_FUNCTION)
}

TEST_CASE(floatMathsIsWithinItsBounds) { checkMaths<float>(); }
TEST_CASE(doubleMathsIsWithinItsBounds) { checkMaths<double>(); }

}  // namespace
