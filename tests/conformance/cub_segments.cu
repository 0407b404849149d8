// nvcc: -O1
// CUB's algorithms over runs of equal keys and over segments, against the standard library.
#include <climits>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_segmented_sort.cuh>

#include "cub_support.cuh"

#if CCCL_VERSION >= 3005000
#include <cub/device/device_segmented_scan.cuh>
#endif

namespace {

using Place = Ints::const_iterator;

// A value from each segment.
template <typename Reduce>
Ints reducedSegments(const Ints& values, const Ints& bounds, Reduce reduce) {
  Ints results(bounds.size() - 1);
  for (std::size_t at = 0; at < results.size(); ++at) {
    results[at] = reduce(values.begin() + bounds[at], values.begin() + bounds[at + 1]);
  }
  return results;
}

Ints segmentSums(const Ints& values, const Ints& bounds, int initial = 0) {
  return reducedSegments(values, bounds,
                         [&](Place from, Place to) { return std::reduce(from, to, initial); });
}

enum class Scan { Inclusive, Exclusive };

Ints scannedSegments(const Ints& values, const Ints& bounds, Scan kind, int initial = 0) {
  Ints sums(values.size());
  for (std::size_t at = 1; at < bounds.size(); ++at) {
    const auto from = values.begin() + bounds[at - 1];
    const auto to = values.begin() + bounds[at];
    if (kind == Scan::Inclusive) {
      std::inclusive_scan(from, to, sums.begin() + bounds[at - 1], std::plus{}, initial);
    } else {
      std::exclusive_scan(from, to, sums.begin() + bounds[at - 1], initial);
    }
  }
  return sums;
}

// CUB sorts empty, short, medium and long segments in different ways, so there are some of each.
Ints mixedBounds(int size) {
  constexpr int kShortSegments = 600;
  const Ints lengths = randomInts(size / 1000 + kShortSegments + 1, 0, 20'000);
  Ints bounds{0};
  do {
    const std::size_t at = bounds.size() - 1;
    const int divisor = at >= kShortSegments ? 1 : at % 4 == 0 ? 100 : 2000;
    bounds.push_back(std::min(size, bounds.back() + lengths.at(at) / divisor));
  } while (bounds.back() < size);
  return bounds;
}

struct Segments {
  Segments(int size, int mostValue)
      : values(randomInts(size, -mostValue, mostValue)),
        bounds(mixedBounds(size)),
        count(static_cast<int>(bounds.size() - 1)),
        in(values),
        deviceBounds(bounds) {}

  int* begins() const { return deviceBounds.get(); }
  int* ends() const { return deviceBounds.get() + 1; }

  Ints values;
  Ints bounds;
  int count;
  DeviceArray<int> in;
  DeviceArray<int> deviceBounds;
};

struct Runs {
  explicit Runs(int size)
      : keys(keysInRuns(size)),
        values(randomInts(size, -100, 100)),
        bounds(runBounds(keys)),
        starts(bounds.begin(), bounds.end() - 1),
        keysIn(keys),
        valuesIn(values) {}

  Ints keys;
  Ints values;
  Ints bounds;
  Ints starts;
  DeviceArray<int> keysIn;
  DeviceArray<int> valuesIn;
};

using Located = cub::KeyValuePair<int, int>;

template <typename Find>
void checkLocated(const Segments& segments, const std::vector<Located>& found, int ifEmpty, Find find) {
  for (int at = 0; at < segments.count; ++at) {
    const auto from = segments.values.begin() + segments.bounds[at];
    const auto to = segments.values.begin() + segments.bounds[at + 1];
    const auto best = find(from, to);
    CHECK_EQ(found[at].key, from == to ? 1 : best - from);
    CHECK_EQ(found[at].value, from == to ? ifEmpty : *best);
  }
}

}  // namespace

TEST_CASE(reduceByKey) {
  forEachSize([](int size) {
    const Runs runs(size);
    const Output keys(size);
    const Output sums(size);
    const Output count(1);
    RUN_CUB(DeviceReduce::ReduceByKey, runs.keysIn.get(), keys.get(), runs.valuesIn.get(), sums.get(),
            count.get(), cuda::std::plus<>{}, size);
    CHECK_EQ(keys.first(count.only()), gathered(runs.keys, runs.starts));
    CHECK_EQ(sums.first(count.only()), segmentSums(runs.values, runs.bounds));
  });
}

TEST_CASE(scanByKey) {
  forEachSize([](int size) {
    const Runs runs(size);
    int* keys = runs.keysIn.get();
    int* values = runs.valuesIn.get();
    const Ints inclusive = scannedSegments(runs.values, runs.bounds, Scan::Inclusive);
    const Output out(size);
    RUN_CUB(DeviceScan::InclusiveSumByKey, keys, values, out.get(), size);
    CHECK_EQ(out.toHost(), inclusive);
    RUN_CUB(DeviceScan::ExclusiveSumByKey, keys, values, out.get(), size);
    CHECK_EQ(out.toHost(), scannedSegments(runs.values, runs.bounds, Scan::Exclusive));
    RUN_CUB(DeviceScan::InclusiveScanByKey, keys, values, out.get(), cuda::std::plus<>{}, size);
    CHECK_EQ(out.toHost(), inclusive);
    RUN_CUB(DeviceScan::ExclusiveScanByKey, keys, values, out.get(), cuda::std::plus<>{}, 9, size);
    CHECK_EQ(out.toHost(), scannedSegments(runs.values, runs.bounds, Scan::Exclusive, 9));
  });
}

TEST_CASE(runLengths) {
  forEachSize([](int size) {
    const Runs runs(size);
    const Ints lengths = reducedSegments(runs.keys, runs.bounds, std::ranges::distance);
    const Output keys(size);
    const Output lengthsOut(size);
    const Output count(1);
    RUN_CUB(DeviceRunLengthEncode::Encode, runs.keysIn.get(), keys.get(), lengthsOut.get(), count.get(),
            size);
    CHECK_EQ(keys.first(count.only()), gathered(runs.keys, runs.starts));
    CHECK_EQ(lengthsOut.first(count.only()), lengths);

    Ints longRuns = indexes(lengths.size());
    std::erase_if(longRuns, [&](int run) { return lengths[run] == 1; });
    const Output starts(size);
    const Output longLengths(size);
    RUN_CUB(DeviceRunLengthEncode::NonTrivialRuns, runs.keysIn.get(), starts.get(), longLengths.get(),
            count.get(), size);
    CHECK_EQ(starts.first(count.only()), gathered(runs.starts, longRuns));
    CHECK_EQ(longLengths.first(count.only()), gathered(lengths, longRuns));
  });
}

TEST_CASE(segmentedReduce) {
  forEachSize([](int size) {
    const Segments all(size, 1000);
    const auto least = [](Place from, Place to) { return std::reduce(from, to, INT_MAX, std::ranges::min); };
    const auto most = [](Place from, Place to) { return std::reduce(from, to, INT_MIN, std::ranges::max); };
    const Output out(all.count);
    RUN_CUB(DeviceSegmentedReduce::Sum, all.in.get(), out.get(), all.count, all.begins(), all.ends());
    CHECK_EQ(out.toHost(), segmentSums(all.values, all.bounds));
    RUN_CUB(DeviceSegmentedReduce::Reduce, all.in.get(), out.get(), all.count, all.begins(), all.ends(),
            cuda::std::plus<>{}, 4);
    CHECK_EQ(out.toHost(), segmentSums(all.values, all.bounds, 4));
    RUN_CUB(DeviceSegmentedReduce::Min, all.in.get(), out.get(), all.count, all.begins(), all.ends());
    CHECK_EQ(out.toHost(), reducedSegments(all.values, all.bounds, least));
    RUN_CUB(DeviceSegmentedReduce::Max, all.in.get(), out.get(), all.count, all.begins(), all.ends());
    CHECK_EQ(out.toHost(), reducedSegments(all.values, all.bounds, most));

    const DeviceArray<Located> found(all.count);
    RUN_CUB(DeviceSegmentedReduce::ArgMin, all.in.get(), found.get(), all.count, all.begins(), all.ends());
    checkLocated(all, found.toHost(), INT_MAX, std::ranges::min_element);
    RUN_CUB(DeviceSegmentedReduce::ArgMax, all.in.get(), found.get(), all.count, all.begins(), all.ends());
    checkLocated(all, found.toHost(), INT_MIN, std::ranges::max_element);
  });
}

TEST_CASE(segmentedSorts) {
  forEachSize([](int size) {
    const Segments all(size, 2000);
    const Ints order = stableOrder(all.values, all.bounds);
    const Ints sorted = gathered(all.values, order);
    const DeviceArray<int> positions(indexes(size));
    const Output keys(size);
    const Output values(size);
    RUN_CUB(DeviceSegmentedSort::StableSortPairs, all.in.get(), keys.get(), positions.get(), values.get(),
            size, all.count, all.begins(), all.ends());
    CHECK_EQ(keys.toHost(), sorted);
    CHECK_EQ(values.toHost(), order);

    const Output radixKeys(size);
    RUN_CUB(DeviceSegmentedRadixSort::SortKeys, all.in.get(), radixKeys.get(), size, all.count, all.begins(),
            all.ends());
    CHECK_EQ(radixKeys.toHost(), sorted);
  });
}

#if CCCL_VERSION >= 3005000

TEST_CASE(segmentedScan) {
  forEachSize([](int size) {
    const Segments all(size, 1000);
    int* in = all.in.get();
    const cuda::std::plus<> plus;
    const Ints inclusive = scannedSegments(all.values, all.bounds, Scan::Inclusive);
    const Output out(size);
    RUN_CUB(DeviceSegmentedScan::InclusiveSegmentedSum, in, out.get(), all.begins(), all.ends(), all.count);
    CHECK_EQ(out.toHost(), inclusive);
    RUN_CUB(DeviceSegmentedScan::ExclusiveSegmentedSum, in, out.get(), all.begins(), all.ends(), all.count);
    CHECK_EQ(out.toHost(), scannedSegments(all.values, all.bounds, Scan::Exclusive));
    RUN_CUB(DeviceSegmentedScan::InclusiveSegmentedScan, in, out.get(), all.begins(), all.ends(), all.count,
            plus);
    CHECK_EQ(out.toHost(), inclusive);
    RUN_CUB(DeviceSegmentedScan::ExclusiveSegmentedScan, in, out.get(), all.begins(), all.ends(), all.count,
            plus, 6);
    CHECK_EQ(out.toHost(), scannedSegments(all.values, all.bounds, Scan::Exclusive, 6));
    RUN_CUB(DeviceSegmentedScan::InclusiveSegmentedScanInit, in, out.get(), all.begins(), all.ends(),
            all.count, plus, 6);
    CHECK_EQ(out.toHost(), scannedSegments(all.values, all.bounds, Scan::Inclusive, 6));
  });
}

#endif
