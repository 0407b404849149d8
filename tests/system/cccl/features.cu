// What is new in CCCL 3.5. test_cccl.py builds this for three GPUs, because CUB picks other kernels on each.
#include <cmath>
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/argument>
#include <cuda/execution>
#include <cuda/iterator>
#include <string_view>

#include "../../conformance/cub_support.cuh"

namespace {

namespace execution = cuda::execution;

constexpr int kLongestSegment = 1024;
constexpr int kMostKept = 50;

// Segments of varying length, each with its own k, which may exceed the length.
class Batch {
 public:
  Batch(int size, int mostKey) : keys_(randomInts(size, -mostKey, mostKey)) {
    const Ints wanted = randomInts(size / 100 + 1, 0, kLongestSegment, 5);
    for (int start = 0; start < size || starts_.empty(); start += lengths_.back()) {
      const std::size_t at = starts_.size();
      starts_.push_back(start);
      lengths_.push_back(std::min(size - start, at == 1 ? kLongestSegment : wanted.at(at) >> 3 * (at % 3)));
    }
    counts_ = randomInts(starts_.size(), 1, kMostKept);
  }

  // Calls algorithm(storage, bytes, keysIn, keysOut, valuesIn, valuesOut, lengths, k, segments,
  // requirements).
  template <typename Algorithm>
  void select(Algorithm algorithm) {
    const DeviceArray<int> keysIn(keys_);
    const DeviceArray<int> valuesIn(indexes(keys_.size()));
    const Output keysOut(starts_.size() * kMostKept);
    const Output valuesOut(keysOut.size());
    const DeviceArray<int*> keysFrom(pointers(keysIn.get(), [&](int at) { return starts_[at]; }));
    const DeviceArray<int*> valuesFrom(pointers(valuesIn.get(), [&](int at) { return starts_[at]; }));
    const DeviceArray<int*> keysTo(pointers(keysOut.get(), [](int at) { return at * kMostKept; }));
    const DeviceArray<int*> valuesTo(pointers(valuesOut.get(), [](int at) { return at * kMostKept; }));
    const DeviceArray<int> lengths(lengths_);
    const DeviceArray<int> counts(counts_);
    const cuda::std::execution::env anyOrder{execution::require(execution::determinism::not_guaranteed,
                                                                execution::tie_break::unspecified,
                                                                execution::output_ordering::unsorted)};
    runWithStorage([&](void* storage, std::size_t& bytes) {
      return algorithm(storage, bytes, keysFrom.get(), keysTo.get(), valuesFrom.get(), valuesTo.get(),
                       cuda::args::deferred_sequence{lengths.get(), cuda::args::bounds<0, kLongestSegment>()},
                       cuda::args::deferred_sequence{counts.get(), cuda::args::bounds<1, kMostKept>()},
                       segments(), anyOrder);
    });
    keysOut_ = keysOut.toHost();
    valuesOut_ = valuesOut.toHost();
  }

  int segments() const { return static_cast<int>(starts_.size()); }
  Ints selectedKeys(int segment) const { return row(keysOut_, segment); }
  Ints selectedPositions(int segment) const { return row(valuesOut_, segment); }

  // In any order, the selected keys are those that a sort would put first.
  template <typename Before>
  void checkKeys(Before before) const {
    for (int segment = 0; segment < segments(); ++segment) {
      const auto first = keys_.begin() + starts_[segment];
      Ints expected(kept(segment));
      std::partial_sort_copy(first, first + lengths_[segment], expected.begin(), expected.end(), before);
      Ints found = selectedKeys(segment);
      std::sort(found.begin(), found.end(), before);
      CHECK_EQ(found, expected);
    }
  }

  // Each value is still beside its key, comes from the key's segment, and is selected once.
  void checkValues() const {
    for (int segment = 0; segment < segments(); ++segment) {
      Ints positions = selectedPositions(segment);
      for (const int at : positions)
        CHECK(at >= starts_[segment] && at < starts_[segment] + lengths_[segment]);
      CHECK_EQ(gathered(keys_, positions), selectedKeys(segment));
      std::sort(positions.begin(), positions.end());
      CHECK(std::adjacent_find(positions.begin(), positions.end()) == positions.end());
    }
  }

 private:
  int kept(int segment) const { return std::min(counts_[segment], lengths_[segment]); }

  Ints row(const Ints& output, int segment) const {
    const auto first = output.begin() + segment * kMostKept;
    CHECK_EQ(std::count(first + kept(segment), first + kMostKept, kUnwritten), kMostKept - kept(segment));
    return Ints(first, first + kept(segment));
  }

  std::vector<int*> pointers(int* base, const std::function<int(int)>& offsetOf) const {
    std::vector<int*> all(starts_.size());
    for (int at = 0; at < segments(); ++at) all[at] = base + offsetOf(at);
    return all;
  }

  Ints keys_;
  Ints starts_;
  Ints lengths_;
  Ints counts_;
  Ints keysOut_;
  Ints valuesOut_;
};

using TopK = cub::DeviceBatchedTopK;

constexpr auto kMaxKeys = [](void* storage, std::size_t& bytes, int** in, int** out, int**, int**,
                             auto... rest) { return TopK::MaxKeys(storage, bytes, in, out, rest...); };
constexpr auto kMinKeys = [](void* storage, std::size_t& bytes, int** in, int** out, int**, int**,
                             auto... rest) { return TopK::MinKeys(storage, bytes, in, out, rest...); };
constexpr auto kMaxPairs = [](void* storage, std::size_t& bytes, auto... rest) {
  return TopK::MaxPairs(storage, bytes, rest...);
};
constexpr auto kMinPairs = [](void* storage, std::size_t& bytes, auto... rest) {
  return TopK::MinPairs(storage, bytes, rest...);
};

// Both signs and many magnitudes, so that almost any change in the order of additions changes the sum.
std::vector<float> orderSensitiveTerms(int count) {
  std::vector<float> terms;
  for (const int bits : randomInts(count, -(1 << 24), 1 << 24))
    terms.push_back(std::ldexp(1.0f * bits, -(bits & 15)));
  return terms;
}

void printDigest(const std::vector<float>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  std::printf("digest %zx\n", std::hash<std::string_view>{}(bytes));
}

// Each sum takes its terms in the order in which the threads arrive.
__global__ void addInArrivalOrder(const float* terms, float* sums) {
  atomicAdd(&sums[threadIdx.x % 4], terms[blockIdx.x * blockDim.x + threadIdx.x]);
}

__global__ void waitForHost(const volatile int* released) {
  while (*released == 0) {
  }
}

constexpr int kReduceThreads = 96;
constexpr int kScanThreads = 160;

struct ReduceTuning {
  __host__ __device__ constexpr cub::ReducePolicy operator()(cuda::compute_capability capability) const {
    const int threads = capability >= cuda::compute_capability{9, 0} ? 2 * kReduceThreads : kReduceThreads;
    const cub::ReducePassPolicy pass{threads, 4, 1, cub::BLOCK_REDUCE_WARP_REDUCTIONS, cub::LOAD_DEFAULT};
    return {pass, pass};
  }
};

struct ScanTuning {
  __host__ __device__ constexpr cub::ScanPolicy operator()(cuda::compute_capability) const {
    return {cub::ScanAlgorithm::lookback,
            {kScanThreads,
             3,
             cub::BLOCK_LOAD_DIRECT,
             cub::LOAD_DEFAULT,
             cub::BLOCK_STORE_DIRECT,
             cub::BLOCK_SCAN_RAKING,
             {cub::LookbackDelayAlgorithm::no_delay, 0, 0}},
            {}};
  }
};

struct BlockSize {
  __device__ int operator()(int) const { return blockDim.x; }
};

}  // namespace

TEST_CASE(topKSelectsTheRightKeys) {
  forEachSize([](int size) {
    Batch batch(size, 1 << 30);
    batch.select(kMaxKeys);
    batch.checkKeys(std::greater{});
    batch.select(kMinKeys);
    batch.checkKeys(std::less{});
  });
}

TEST_CASE(topKKeepsPairsTogether) {
  Batch batch(20'001, 1 << 30);
  batch.select(kMaxPairs);
  batch.checkKeys(std::greater{});
  batch.checkValues();
  batch.select(kMinPairs);
  batch.checkKeys(std::less{});
  batch.checkValues();
}

// Any of the items that tie at the last place may be kept, but none twice.
TEST_CASE(topKWithTies) {
  for (const int mostKey : {0, 8}) {
    Batch batch(20'001, mostKey);
    batch.select(kMaxPairs);
    batch.checkKeys(std::greater{});
    batch.checkValues();
  }
}

// A program that counts on sorted output must go wrong here, as it would on a GPU.
TEST_CASE(topKOutputIsUnordered) {
  Batch batch(20'001, 1 << 30);
  batch.select(kMaxKeys);
  CHECK(std::ranges::any_of(indexes(batch.segments()), [&](int segment) {
    const Ints keys = batch.selectedKeys(segment);
    return !std::ranges::is_sorted(keys) && !std::ranges::is_sorted(keys, std::greater{});
  }));
}

TEST_CASE(scanRepeatsItsBits) {
  constexpr int kItems = 100'003;
  constexpr int kRuns = 50;
  const std::vector<float> terms = orderSensitiveTerms(kItems);
  const DeviceArray<float> in(terms);
  const auto scan = [&] {
    const Output<float> out(kItems);
    CHECK_OK(cub::DeviceScan::InclusiveSum(in.get(), out.get(), kItems,
                                           execution::require(execution::determinism::run_to_run)));
    return out.toHost();
  };
  const std::vector<float> sums = scan();
  for (int run = 1; run < kRuns; ++run) CHECK_EQ(scan(), sums);

  // One lost or repeated term of ordinary size would be far outside this bound.
  double exact = 0;
  double largest = 0;
  for (int at = 0; at < kItems; ++at) {
    exact += terms[at];
    largest = std::max(largest, std::abs(exact));
    CHECK(std::abs(sums[at] - exact) <= 1e-5 * largest);
  }
  std::vector<float> leftToRight(kItems);
  std::partial_sum(terms.begin(), terms.end(), leftToRight.begin());
  CHECK(sums != leftToRight);
  printDigest(sums);
}

TEST_CASE(sumInArrivalOrder) {
  constexpr int kBlocks = 16;
  constexpr int kThreads = 128;
  const std::vector<float> terms = orderSensitiveTerms(kBlocks * kThreads);
  const DeviceArray<float> in(terms);
  const DeviceArray<float> out(4);
  addInArrivalOrder<<<kBlocks, kThreads>>>(in.get(), out.get());
  const std::vector<float> sums = out.toHost();
  CHECK(std::abs(std::reduce(sums.begin(), sums.end(), 0.0) - std::reduce(terms.begin(), terms.end(), 0.0)) <
        1e4);
  printDigest(sums);
}

// The stream is held up until both algorithms are queued, so the host cannot have seen the count.
TEST_CASE(deferredCountNeedsNoRoundTrip) {
  constexpr int kItems = 50'001;
  constexpr std::size_t kStorageBytes = 1 << 20;
  const DeviceArray<char> storage(kStorageBytes);
  const DeviceArray<int> in(kItems);
  const Output selected(kItems);
  const Output count(1);
  const Output total(1);
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreate(&stream));
  const auto queueBoth = [&] {
    std::size_t bytes = kStorageBytes;
    CHECK_OK(cub::DeviceSelect::If(storage.get(), bytes, in.get(), selected.get(), count.get(), kItems,
                                   IsOdd{}, stream));
    CHECK_OK(cub::DeviceReduce::Sum(storage.get(), bytes, selected.get(), total.get(),
                                    cuda::args::deferred{count.get()}, stream));
  };
  const auto checkWithValuesUpTo = [&](int most, const std::function<void()>& run) {
    Ints values = randomInts(kItems, 0, most);
    CHECK_OK(cudaMemcpy(in.get(), values.data(), in.bytes(), cudaMemcpyHostToDevice));
    run();
    std::erase_if(values, std::not_fn(IsOdd{}));
    CHECK_EQ(total.only(), std::reduce(values.begin(), values.end()));
  };
  // The first launches load the kernels, which may wait for the device.
  checkWithValuesUpTo(999, queueBoth);

  volatile int* released = nullptr;
  CHECK_OK(cudaMallocHost(const_cast<int**>(&released), sizeof(int)));
  *released = 0;
  checkWithValuesUpTo(2, [&] {
    waitForHost<<<1, 1, 0, stream>>>(released);
    queueBoth();
    CHECK_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    *released = 1;
  });

  // A graph sees the new count on each replay.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  queueBoth();
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK_OK(cudaGraphInstantiate(&replay, graph));
  for (const int most : {0, 4}) checkWithValuesUpTo(most, [&] { CHECK_OK(cudaGraphLaunch(replay, stream)); });
}

// Each item is the size of the block that reads it. Each algorithm finds its own selector among the two.
TEST_CASE(tuningChoosesTheBlockSize) {
  constexpr int kItems = 10'001;
  const auto tuning = execution::tune(ReduceTuning{}, ScanTuning{});
  const cuda::transform_iterator blockSizes(cuda::counting_iterator(0), BlockSize{});
  int major = 0;
  CHECK_OK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  const Output out(kItems);
  CHECK_OK(cub::DeviceReduce::Sum(blockSizes, out.get(), kItems, tuning));
  CHECK_EQ(out.only(), kItems * kReduceThreads * (major >= 9 ? 2 : 1));

  CHECK_OK(cub::DeviceScan::ExclusiveSum(blockSizes, out.get(), kItems, tuning));
  Ints expected = indexes(kItems);
  for (int& sum : expected) sum *= kScanThreads;
  CHECK_EQ(out.toHost(), expected);
}
