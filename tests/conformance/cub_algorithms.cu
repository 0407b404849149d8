// nvcc: -O1
// CUB's other device-wide algorithms, against the standard library.
#include <cub/device/device_adjacent_difference.cuh>
#include <cub/device/device_copy.cuh>
#include <cub/device/device_for.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_memcpy.cuh>
#include <cub/device/device_merge.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_transform.cuh>

#include "cub_support.cuh"

#if CCCL_VERSION >= 3005000
#include <cub/device/device_find.cuh>
#include <cub/device/device_topk.cuh>
#endif

namespace {

using Less = cuda::std::less<>;
using Sides = cuda::std::dims<2, int>;

struct IsBelow {
  int limit;
  __host__ __device__ bool operator()(int value) const { return value < limit; }
};

struct Triple {
  __host__ __device__ int operator()(int value) const { return 3 * value; }
};

struct Seven {
  __device__ int operator()() const { return 7; }
};

struct TripleInPlace {
  __device__ void operator()(int& value) const { value *= 3; }
};

struct CountVisit {
  int* visits;
  __device__ void operator()(int index) const { ++visits[index]; }
};

struct StoreAtCoordinates {
  int* grid;
  int columns;
  __device__ void operator()(int index, int row, int column) const { grid[row * columns + column] = index; }
};

template <typename Function>
Ints mapped(Ints values, Function function) {
  std::transform(values.begin(), values.end(), values.begin(), function);
  return values;
}

// None is empty, because CUB's host code would divide by the side that is zero.
void forEachRectangle(const std::function<void(int, Sides)>& body) {
  forEachSize([&](int size) {
    const int rows = std::gcd(size, 3000);
    if (size != 0) body(size, Sides(rows, size / rows));
  });
}

// Some algorithms of CUB 3.5 do not expect an empty input. They ask for no blocks, which CUDA refuses.
void checkLaunchesAnEmptyGrid(const CubCall& algorithm) {
  CHECK(statusWithStorage(algorithm) != cudaSuccess);
  cudaGetLastError();
}

// For each place of a row-major rectangle, its index in column-major order.
Ints columnMajorIndexes(Sides sides) {
  const int rows = sides.extent(0);
  const int columns = sides.extent(1);
  return mapped(indexes(rows * columns), [&](int at) { return at % columns * rows + at / columns; });
}

// Counts every stride-th sample, from the first, in the bins that the levels bound.
Ints histogramOf(const Ints& samples, std::size_t first, int stride, const Ints& levels) {
  Ints counts(levels.size() - 1);
  for (std::size_t at = first; at < samples.size(); at += stride) {
    const auto above = std::upper_bound(levels.begin(), levels.end(), samples[at]);
    if (above != levels.begin() && above != levels.end()) ++counts[above - levels.begin() - 1];
  }
  return counts;
}

// Sorted, with repeats.
Ints risingInts(int count, std::uint64_t seed) {
  Ints values = randomInts(count, 0, 2, seed);
  std::inclusive_scan(values.begin(), values.end(), values.begin());
  return values;
}

}  // namespace

TEST_CASE(adjacentDifference) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, -1000, 1000);
    Ints left(size);
    Ints right(size);
    std::adjacent_difference(values.begin(), values.end(), left.begin());
    std::adjacent_difference(values.rbegin(), values.rend(), right.rbegin());
    const DeviceArray<int> first(values);
    const DeviceArray<int> second(values);
    const Output out(size);
    RUN_CUB(DeviceAdjacentDifference::SubtractLeftCopy, first.get(), out.get(), size);
    CHECK_EQ(out.toHost(), left);
    RUN_CUB(DeviceAdjacentDifference::SubtractRightCopy, first.get(), out.get(), size);
    CHECK_EQ(out.toHost(), right);
    RUN_CUB(DeviceAdjacentDifference::SubtractLeft, first.get(), size);
    CHECK_EQ(first.toHost(), left);
    RUN_CUB(DeviceAdjacentDifference::SubtractRight, second.get(), size);
    CHECK_EQ(second.toHost(), right);
  });
}

// Copies ranges of all lengths, from a thread's share to many blocks', into the reverse order.
TEST_CASE(batchedCopies) {
  forEachSize([](int size) {
    const Ints values = indexes(size);
    const DeviceArray<int> in(values);
    const Output out(size);
    Ints expected(size);
    std::vector<int*> sources;
    std::vector<int*> targets;
    Ints lengths;
    for (int start = 0, length = 0; start < size; start += length) {
      length = std::min(size - start, static_cast<int>(lengths.size() * 7919 % (3u << lengths.size() % 17)));
      std::copy_n(values.begin() + start, length, expected.end() - start - length);
      sources.push_back(in.get() + start);
      targets.push_back(out.get() + size - start - length);
      lengths.push_back(length);
    }
    const DeviceArray<int*> from(sources);
    const DeviceArray<int*> to(targets);
    const DeviceArray<int> items(lengths);
    RUN_CUB(DeviceCopy::Batched, from.get(), to.get(), items.get(), lengths.size());
    CHECK_EQ(out.toHost(), expected);

    CHECK_OK(cudaMemset(out.get(), 0, out.bytes()));
    const DeviceArray<int> bytes(mapped(lengths, [](int length) { return length * sizeof(int); }));
    RUN_CUB(DeviceMemcpy::Batched, from.get(), to.get(), bytes.get(), lengths.size());
    CHECK_EQ(out.toHost(), expected);
  });
}

TEST_CASE(forEach) {
  forEachSize([](int size) {
    const DeviceArray<int> positions(indexes(size));
    const DeviceArray<int> data(size);
    const CountVisit visit{data.get()};
    RUN_CUB(DeviceFor::Bulk, size, visit);
    RUN_CUB(DeviceFor::ForEachCopy, positions.get(), positions.get() + size, visit);
    RUN_CUB(DeviceFor::ForEachCopyN, positions.get(), size, visit);
    CHECK_EQ(data.toHost(), Ints(size, 3));
    RUN_CUB(DeviceFor::ForEach, data.get(), data.get() + size, TripleInPlace{});
    RUN_CUB(DeviceFor::ForEachN, data.get(), size, TripleInPlace{});
    CHECK_EQ(data.toHost(), Ints(size, 27));
  });
}

TEST_CASE(histograms) {
  forEachSize([](int size) {
    const Ints samples = randomInts(size, -50, 1050);
    const DeviceArray<int> in(samples);
    // CUB counts few bins in shared memory, and many in global memory.
    for (const int bins : {20, 500}) {
      const Output counts(bins);
      RUN_CUB(DeviceHistogram::HistogramEven, in.get(), counts.get(), bins + 1, 0, 1000, size);
      const Ints levels = mapped(indexes(bins + 1), [&](int bin) { return bin * 1000 / bins; });
      CHECK_EQ(counts.toHost(), histogramOf(samples, 0, 1, levels));
    }
    const Ints uneven{-7, 0, 1, 300, 999};
    const DeviceArray<int> levels(uneven);
    const Output counts(4);
    RUN_CUB(DeviceHistogram::HistogramRange, in.get(), counts.get(), 5, levels.get(), size);
    CHECK_EQ(counts.toHost(), histogramOf(samples, 0, 1, uneven));

    // Pixels of three channels, of which the first two count.
    const int pixels = size / 3;
    const Ints whole(samples.begin(), samples.begin() + 3 * pixels);
    const Output second(2);
    const cuda::std::array outputs{counts.get(), second.get()};
    const cuda::std::array levelCounts{5, 3};
    runWithStorage([&](void* storage, std::size_t& bytes) {
      return cub::DeviceHistogram::MultiHistogramEven<3, 2>(storage, bytes, in.get(), outputs, levelCounts,
                                                            cuda::std::array{0, 10},
                                                            cuda::std::array{400, 30}, pixels);
    });
    CHECK_EQ(counts.toHost(), histogramOf(whole, 0, 3, {0, 100, 200, 300, 400}));
    CHECK_EQ(second.toHost(), histogramOf(whole, 1, 3, {10, 20, 30}));
    const cuda::std::array<const int*, 2> bounds{levels.get(), levels.get() + 2};
    runWithStorage([&](void* storage, std::size_t& bytes) {
      return cub::DeviceHistogram::MultiHistogramRange<3, 2>(storage, bytes, in.get(), outputs, levelCounts,
                                                             bounds, pixels);
    });
    CHECK_EQ(counts.toHost(), histogramOf(whole, 0, 3, uneven));
    CHECK_EQ(second.toHost(), histogramOf(whole, 1, 3, {1, 300, 999}));
  });
}

TEST_CASE(merge) {
  forEachSize([](int size) {
    const int half = size / 2;
    Ints keys = risingInts(half, 1);
    const Ints others = risingInts(size - half, 2);
    keys.insert(keys.end(), others.begin(), others.end());
    Ints order = indexes(size);
    const DeviceArray<int> keysIn(keys);
    const DeviceArray<int> valuesIn(order);
    std::ranges::inplace_merge(order, order.begin() + half, {}, [&](int at) { return keys[at]; });
    const Ints merged = gathered(keys, order);
    const Output out(size);
    RUN_CUB(DeviceMerge::MergeKeys, keysIn.get(), half, keysIn.get() + half, size - half, out.get());
    CHECK_EQ(out.toHost(), merged);

    const Output keysOut(size);
    RUN_CUB(DeviceMerge::MergePairs, keysIn.get(), valuesIn.get(), half, keysIn.get() + half,
            valuesIn.get() + half, size - half, keysOut.get(), out.get());
    CHECK_EQ(keysOut.toHost(), merged);
    CHECK_EQ(out.toHost(), order);
  });
}

TEST_CASE(mergeSort) {
  forEachSize([](int size) {
    const Ints keys = randomInts(size, -1000, 1000);
    const Ints order = stableOrder(keys, {0, size});
    const Ints sorted = gathered(keys, order);
    const DeviceArray<int> deviceKeys(keys);
    const Output out(size);
    RUN_CUB(DeviceMergeSort::SortKeysCopy, deviceKeys.get(), out.get(), size, Less{});
    CHECK_EQ(out.toHost(), sorted);

    const DeviceArray<int> values(indexes(size));
    RUN_CUB(DeviceMergeSort::StableSortPairs, deviceKeys.get(), values.get(), size, Less{});
    CHECK_EQ(deviceKeys.toHost(), sorted);
    CHECK_EQ(values.toHost(), order);
  });
}

TEST_CASE(partition) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, 0, 1 << 20);
    const DeviceArray<int> in(values);
    Ints expected = values;
    // The rejected items are written from the back.
    const auto rejected = std::stable_partition(expected.begin(), expected.end(), IsOdd{});
    std::reverse(rejected, expected.end());
    const auto oddCount = rejected - expected.begin();
    {
      const Output out(size);
      const Output count(1);
      RUN_CUB(DevicePartition::If, in.get(), out.get(), count.get(), size, IsOdd{});
      CHECK_EQ(out.toHost(), expected);
      CHECK_EQ(count.only(), oddCount);
    }
    {
      const DeviceArray<int> flags(mapped(values, IsOdd{}));
      const Output out(size);
      const Output count(1);
      RUN_CUB(DevicePartition::Flagged, in.get(), flags.get(), out.get(), count.get(), size);
      CHECK_EQ(out.toHost(), expected);
      CHECK_EQ(count.only(), oddCount);
    }
    const IsBelow isSmall{1 << 18};
    std::reverse(rejected, expected.end());
    const auto rest = std::stable_partition(rejected, expected.end(), isSmall);
    const Output odd(size);
    const Output small(size);
    const Output others(size);
    const Output counts(2);
    RUN_CUB(DevicePartition::If, in.get(), odd.get(), small.get(), others.get(), counts.get(), size, IsOdd{},
            isSmall);
    const Ints found = counts.toHost();
    CHECK_EQ(odd.first(found[0]), Ints(expected.begin(), rejected));
    CHECK_EQ(small.first(found[1]), Ints(rejected, rest));
    CHECK_EQ(others.first(size - found[0] - found[1]), Ints(rest, expected.end()));
  });
}

TEST_CASE(transform) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, -1000, 1000);
    const DeviceArray<int> in(values);
    const DeviceArray<int> positions(indexes(size));
    const Output out(size);
    RUN_CUB(DeviceTransform::Transform, cuda::std::tuple{in.get(), positions.get()}, out.get(), size,
            cuda::std::minus<>{});
    CHECK_EQ(out.toHost(), mapped(indexes(size), [&](int at) { return values[at] - at; }));
    RUN_CUB(DeviceTransform::TransformStableArgumentAddresses, in.get(), out.get(), size, Triple{});
    CHECK_EQ(out.toHost(), mapped(values, Triple{}));
  });
}

#if CCCL_VERSION >= 3005000

TEST_CASE(copyBetweenLayouts) {
  forEachRectangle([](int size, Sides sides) {
    const DeviceArray<int> in(indexes(size));
    const Output out(size);
    const cuda::std::mdspan<int, Sides, cuda::std::layout_left> from(in.get(), sides);
    RUN_CUB(DeviceCopy::Copy, from, cuda::std::mdspan(out.get(), sides));
    CHECK_EQ(out.toHost(), columnMajorIndexes(sides));
  });
}

TEST_CASE(findIf) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, 0, size / 3);
    const DeviceArray<int> in(values);
    const Output out(1);
    for (const IsBelow wanted : {IsBelow{0}, IsBelow{1}}) {
      const CubCall find = CUB_CALL(DeviceFind::FindIf, in.get(), out.get(), wanted, size);
      if (size == 0) return checkLaunchesAnEmptyGrid(find);
      runWithStorage(find);
      CHECK_EQ(out.only(), std::find_if(values.begin(), values.end(), wanted) - values.begin());
    }
  });
}

TEST_CASE(findBounds) {
  forEachSize([](int size) {
    const Ints range = risingInts(size, 1);
    const int count = size / 100 + 5;
    Ints wanted = randomInts(count, -2, size + 9);
    std::sort(wanted.begin(), wanted.end());
    const Ints lower =
        mapped(wanted, [&](int key) { return std::ranges::lower_bound(range, key) - range.begin(); });
    const Ints upper =
        mapped(wanted, [&](int key) { return std::ranges::upper_bound(range, key) - range.begin(); });
    const DeviceArray<int> in(range);
    const DeviceArray<int> keys(wanted);
    const Output out(count);
    RUN_CUB(DeviceFind::LowerBound, in.get(), size, keys.get(), count, out.get(), Less{});
    CHECK_EQ(out.toHost(), lower);
    RUN_CUB(DeviceFind::UpperBound, in.get(), size, keys.get(), count, out.get(), Less{});
    CHECK_EQ(out.toHost(), upper);
    RUN_CUB(DeviceFind::LowerBoundSortedValues, in.get(), size, keys.get(), count, out.get(), Less{});
    CHECK_EQ(out.toHost(), lower);
    RUN_CUB(DeviceFind::UpperBoundSortedValues, in.get(), size, keys.get(), count, out.get(), Less{});
    CHECK_EQ(out.toHost(), upper);
  });
}

TEST_CASE(forEachPlace) {
  forEachRectangle([](int size, Sides sides) {
    const Output data(size);
    const StoreAtCoordinates store{data.get(), sides.extent(1)};
    RUN_CUB(DeviceFor::ForEachInExtents, sides, store);
    CHECK_EQ(data.toHost(), indexes(size));
    RUN_CUB(DeviceFor::ForEachInLayout, cuda::std::layout_left::mapping(sides), store);
    CHECK_EQ(data.toHost(), columnMajorIndexes(sides));
  });
}

TEST_CASE(topK) {
  forEachSize([](int size) {
    namespace execution = cuda::execution;
    const auto anyOrder =
        execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted);
    const int kept = std::min(size, 100);
    const Ints keys = randomInts(size, -size, size);
    const DeviceArray<int> in(keys);
    const Output out(size);
    Ints expected(kept);
    const CubCall largest = CUB_CALL(DeviceTopK::MaxKeys, in.get(), out.get(), size, kept, anyOrder);
    if (size == 0) return checkLaunchesAnEmptyGrid(largest);
    runWithStorage(largest);
    std::partial_sort_copy(keys.begin(), keys.end(), expected.begin(), expected.end(), std::greater{});
    CHECK(std::ranges::is_permutation(out.first(kept), expected));

    const DeviceArray<int> positions(indexes(size));
    const Output positionsOut(size);
    RUN_CUB(DeviceTopK::MinPairs, in.get(), out.get(), positions.get(), positionsOut.get(), size, kept,
            anyOrder);
    std::partial_sort_copy(keys.begin(), keys.end(), expected.begin(), expected.end());
    CHECK(std::ranges::is_permutation(out.first(kept), expected));
    CHECK_EQ(gathered(keys, positionsOut.first(kept)), out.first(kept));
  });
}

TEST_CASE(fillGenerateAndTransformIf) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, -1000, 1000);
    const DeviceArray<int> in(values);
    const Output out(size);
    RUN_CUB(DeviceTransform::Fill, out.get(), size, 5);
    CHECK_EQ(out.toHost(), Ints(size, 5));
    RUN_CUB(DeviceTransform::Generate, out.get(), size, Seven{});
    RUN_CUB(DeviceTransform::TransformIf, in.get(), out.get(), size, IsOdd{}, Triple{});
    CHECK_EQ(out.toHost(), mapped(values, [](int value) { return IsOdd{}(value) ? 3 * value : 7; }));
  });
}

#endif
