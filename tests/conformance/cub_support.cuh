// Inputs, outputs and sizes for the tests of CUB and Thrust.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

#include "harness.cuh"

using Ints = std::vector<int>;

// No result has this value, so an element that was never written shows.
constexpr int kUnwritten = -1234567;

// Runs the body at sizes that take each path: nothing, one item, one partial tile, many tiles, and ten
// million.
inline void forEachSize(const std::function<void(int)>& body) {
  const char* engine = std::getenv("NOGPU_ENGINE");
  // Ten million items, one thread at a time, would take minutes.
  const bool isSlow = engine != nullptr && std::strcmp(engine, "exact") == 0;
  for (const int size : {0, 1, 333, 70'001, 10'000'000}) {
    if (size > 1'000'000 && (isSlow || std::getenv("SKIP_LARGE_SIZES") != nullptr)) continue;
    harness::context() = harness::formatted("with %d items", size);
    body(size);
  }
}

// Values in [lowest, highest], the same on every machine.
inline Ints randomInts(std::size_t count, int lowest, int highest, std::uint64_t seed = 1) {
  const std::uint64_t range = std::int64_t{highest} - lowest + 1;
  Ints values(count);
  for (int& value : values) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    value = static_cast<int>(lowest + static_cast<std::int64_t>((seed >> 32) * range >> 32));
  }
  return values;
}

inline Ints indexes(std::size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// Keys in runs whose mean length is four.
inline Ints keysInRuns(std::size_t count) {
  Ints keys = randomInts(count, 0, 3, 7);
  int key = 0;
  for (int& value : keys) value = key = value == 0 ? (key + 1) % 5 : key;
  return keys;
}

// Where each run of equal keys starts, and then the end of the last.
inline Ints runBounds(const Ints& keys) {
  Ints bounds{0};
  for (auto start = keys.begin(); start != keys.end();) {
    start = std::find_if(start, keys.end(), [&](int key) { return key != *start; });
    bounds.push_back(static_cast<int>(start - keys.begin()));
  }
  return bounds;
}

inline Ints gathered(const Ints& values, const Ints& positions) {
  Ints result(positions.size());
  std::transform(positions.begin(), positions.end(), result.begin(), [&](int at) { return values[at]; });
  return result;
}

// The positions of the keys in their stable order, within each segment.
inline Ints stableOrder(const Ints& keys, const Ints& bounds, bool descending = false) {
  std::vector<std::int64_t> packed(keys.size());
  for (std::size_t at = 0; at < keys.size(); ++at) {
    packed[at] = (descending ? -std::int64_t{keys[at]} : keys[at]) * (std::int64_t{1} << 31) + at;
  }
  for (std::size_t at = 1; at < bounds.size(); ++at) {
    std::sort(packed.begin() + bounds[at - 1], packed.begin() + bounds[at]);
  }
  Ints order(keys.size());
  std::transform(packed.begin(), packed.end(), order.begin(),
                 [](std::int64_t key) { return key & INT32_MAX; });
  return order;
}

template <typename T = int>
class Output : public DeviceArray<T> {
 public:
  explicit Output(std::size_t count) : DeviceArray<T>(std::vector<T>(count, static_cast<T>(kUnwritten))) {}

  // The first elements, once the others are seen to be untouched.
  std::vector<T> first(std::size_t count) const {
    std::vector<T> values = this->toHost();
    CHECK(count <= values.size());
    CHECK(std::all_of(values.begin() + count, values.end(), [](T rest) { return rest == T(kUnwritten); }));
    values.resize(count);
    return values;
  }
  T only() const { return first(1)[0]; }
};

struct IsOdd {
  __host__ __device__ bool operator()(int value) const { return (value & 1) != 0; }
};

using CubCall = std::function<cudaError_t(void* storage, std::size_t& bytes)>;

// CUB's two calls: the first asks for the size of the temporary storage, and the second does the work.
inline cudaError_t statusWithStorage(const CubCall& algorithm) {
  std::size_t bytes = 0;
  void* storage = nullptr;
  CHECK_OK(algorithm(storage, bytes));
  CHECK_OK(cudaMalloc(&storage, bytes + 1));
  const cudaError_t status = algorithm(storage, bytes);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(cudaFree(storage));
  return status;
}

inline void runWithStorage(const CubCall& algorithm) { CHECK_OK(statusWithStorage(algorithm)); }

#define CUB_CALL(algorithm, ...) \
  [&](void* storage, std::size_t& storageBytes) { return cub::algorithm(storage, storageBytes, __VA_ARGS__); }
#define RUN_CUB(...) runWithStorage(CUB_CALL(__VA_ARGS__))
