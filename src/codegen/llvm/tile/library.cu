// The SIMT functions that Tile kernels can call (tile/library.hpp), and the threads that run them.
//
// A block of such a kernel has several warps. Its first thread runs the Tile code, while the others wait at a
// barrier. A call wakes them, and all work on the tile where it lies.

#include <cstdint>

namespace {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kAllLanes = ~0U;

enum Function : std::uint64_t { Sum, Min, Max, InclusiveSum, Sort, Stop };

struct Request {
  std::uint64_t function;
  std::uint64_t scalar;
  void* tile;
  std::uint64_t count;  // a power of two
  void* result;
};

__shared__ Request request;
__shared__ std::uint64_t warpResults[kWarpSize];

// The first thread comes from another place than the others, which __syncthreads() does not allow.
__device__ void meet() { __barrier_sync(0); }

template <typename T>
__device__ T add(T a, T b) {
  return a + b;
}

// Signed integers wrap, as in Tile IR.
__device__ int add(int a, int b) { return static_cast<unsigned>(a) + b; }
__device__ long long add(long long a, long long b) { return static_cast<unsigned long long>(a) + b; }

template <typename T>
__device__ T combine(std::uint64_t function, T a, T b) {
  if (function == Sum) return add(a, b);
  return function == Min ? min(a, b) : max(a, b);
}

template <typename T>
__device__ void blockReduce(std::uint64_t function, const T* tile, unsigned count, T* result) {
  const unsigned threads = min(count, blockDim.x);
  T value = tile[threadIdx.x % count];
  for (unsigned i = threadIdx.x + threads; i < count; i += threads) value = combine(function, value, tile[i]);
  for (unsigned distance = min(threads, kWarpSize) / 2; distance > 0; distance /= 2)
    value = combine(function, value, __shfl_xor_sync(kAllLanes, value, distance));
  T* partial = reinterpret_cast<T*>(warpResults);
  if (threadIdx.x % kWarpSize == 0) partial[threadIdx.x / kWarpSize] = value;
  meet();
  if (threadIdx.x != 0) return;
  for (unsigned warp = 1; warp < threads / kWarpSize; ++warp) value = combine(function, value, partial[warp]);
  *result = value;
}

template <typename T>
__device__ void blockInclusiveSum(T* tile, unsigned count) {
  const unsigned share = max(count / blockDim.x, 1U);
  const unsigned first = min(threadIdx.x * share, count);
  const unsigned end = min(first + share, count);
  const unsigned lane = threadIdx.x % kWarpSize;
  T total = 0;
  for (unsigned i = first; i < end; ++i) total = add(total, tile[i]);
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const T lower = __shfl_up_sync(kAllLanes, total, distance);
    if (lane >= distance) total = add(lower, total);
  }
  T* partial = reinterpret_cast<T*>(warpResults);
  if (lane == kWarpSize - 1) partial[threadIdx.x / kWarpSize] = total;
  const T lower = __shfl_up_sync(kAllLanes, total, 1);
  meet();
  T before = lane == 0 ? 0 : lower;
  for (unsigned warp = 0; warp < threadIdx.x / kWarpSize; ++warp) before = add(partial[warp], before);
  for (unsigned i = first; i < end; ++i) tile[i] = before = add(before, tile[i]);
}

// Bitonic, and ascending, with NaNs last.
template <typename T>
__device__ void blockSort(T* tile, unsigned count) {
  for (unsigned length = 2; length <= count; length *= 2) {
    for (unsigned distance = length / 2; distance > 0; distance /= 2) {
      for (unsigned pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
        const unsigned low = (2 * pair) - (pair & (distance - 1));
        const T a = tile[low];
        const T b = tile[low + distance];
        const bool descends = a > b || a != a;  // NOLINT(misc-redundant-expression)
        if (descends != ((low & length) == 0)) continue;
        tile[low] = b;
        tile[low + distance] = a;
      }
      meet();
    }
  }
}

template <typename T>
__device__ void perform(const Request& call) {
  T* tile = static_cast<T*>(call.tile);
  if (call.function == InclusiveSum) return blockInclusiveSum(tile, call.count);
  if (call.function == Sort) return blockSort(tile, call.count);
  blockReduce(call.function, tile, call.count, static_cast<T*>(call.result));
}

// False once the Tile code has ended.
__device__ __noinline__ bool serve() {
  meet();
  const Request call = request;
  if (call.function == Stop) return false;
  if (call.scalar == 0) perform<int>(call);
  if (call.scalar == 1) perform<long long>(call);
  if (call.scalar == 2) perform<float>(call);
  if (call.scalar == 3) perform<double>(call);
  meet();
  return true;
}

}  // namespace

extern "C" {

// The lowering replaces its body.
__device__ __noinline__ void nogpu_tile_kernel() { asm volatile("" ::: "memory"); }

__device__ __noinline__ void nogpu_tile_call(std::uint64_t function, std::uint64_t scalar, void* tile,
                                             std::uint64_t count, void* result) {
  request = {function, scalar, tile, count, result};
  serve();
}

__global__ void nogpu_tile_threads() {
  if (threadIdx.x == 0) {
    nogpu_tile_kernel();
    nogpu_tile_call(Stop, 0, nullptr, 0, nullptr);
    return;
  }
  while (serve()) {
  }
}
}
