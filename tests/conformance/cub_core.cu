// nvcc: -O1
// CUB's and Thrust's reduce, scan, select and radix sort, against the standard library.
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <climits>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "cub_support.cuh"

namespace {

struct Square {
  __host__ __device__ long long operator()(int value) const { return 1LL * value * value; }
};

// Composes maps x -> a * x + b of 16-bit numbers. It is not commutative, so the order of the operands shows.
struct Compose {
  __host__ __device__ int operator()(unsigned first, unsigned second) const {
    const unsigned scale = second >> 16;
    return static_cast<int>((scale * (first >> 16)) << 16 | ((scale * first + second) & 0xffff));
  }
};

Ints invertibleMaps(int count) {
  Ints maps = randomInts(count, INT_MIN, INT_MAX);
  for (int& map : maps) map |= 1 << 16;
  return maps;
}

template <typename Keep>
Ints keptAt(const Ints& values, Keep keep) {
  Ints kept;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (keep(at)) kept.push_back(values[at]);
  }
  return kept;
}

}  // namespace

TEST_CASE(reduce) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, -100, 100);
    const DeviceArray<int> in(values);
    const Output out(1);
    const int sum = std::reduce(values.begin(), values.end());
    RUN_CUB(DeviceReduce::Sum, in.get(), out.get(), size);
    CHECK_EQ(out.only(), sum);
    RUN_CUB(DeviceReduce::Reduce, in.get(), out.get(), size, cuda::std::plus<>{}, 5);
    CHECK_EQ(out.only(), sum + 5);
    CHECK_EQ(thrust::reduce(thrust::device, in.get(), in.get() + size, 7), sum + 7);

    const Output<long long> squares(1);
    RUN_CUB(DeviceReduce::TransformReduce, in.get(), squares.get(), size, cuda::std::plus<>{}, Square{}, 3LL);
    CHECK_EQ(squares.only(), std::transform_reduce(values.begin(), values.end(), 3LL, std::plus{}, Square{}));
  });
}

TEST_CASE(extremes) {
  forEachSize([](int size) {
    // Each extreme occurs several times, and the first one wins.
    const Ints values = randomInts(size, -size / 8, size / 8);
    const auto least = std::min_element(values.begin(), values.end());
    const auto most = std::max_element(values.begin(), values.end());
    const DeviceArray<int> in(values);
    const Output out(1);
    RUN_CUB(DeviceReduce::Min, in.get(), out.get(), size);
    CHECK_EQ(out.only(), size == 0 ? INT_MAX : *least);
    RUN_CUB(DeviceReduce::Max, in.get(), out.get(), size);
    CHECK_EQ(out.only(), size == 0 ? INT_MIN : *most);

    const Output<std::int64_t> index(1);
    RUN_CUB(DeviceReduce::ArgMin, in.get(), out.get(), index.get(), size);
    // For no items, CUB 3.5 launches no kernel and writes nothing, although its manual gives a result.
    if (size == 0) return;
    CHECK_EQ(out.only(), *least);
    CHECK_EQ(index.only(), least - values.begin());
    RUN_CUB(DeviceReduce::ArgMax, in.get(), out.get(), index.get(), size);
    CHECK_EQ(out.only(), *most);
    CHECK_EQ(index.only(), most - values.begin());
  });
}

TEST_CASE(prefixSums) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, -100, 100);
    const DeviceArray<int> in(values);
    const Output out(size);
    Ints inclusive(size);
    Ints exclusive(size);
    std::inclusive_scan(values.begin(), values.end(), inclusive.begin());
    std::exclusive_scan(values.begin(), values.end(), exclusive.begin(), 0);
    RUN_CUB(DeviceScan::InclusiveSum, in.get(), out.get(), size);
    CHECK_EQ(out.toHost(), inclusive);
    RUN_CUB(DeviceScan::ExclusiveSum, in.get(), out.get(), size);
    CHECK_EQ(out.toHost(), exclusive);
    thrust::inclusive_scan(thrust::device, in.get(), in.get() + size, in.get());
    CHECK_EQ(in.toHost(), inclusive);
  });
}

TEST_CASE(scansKeepTheOrderOfOperands) {
  forEachSize([](int size) {
    constexpr int kInitial = 0x30005;
    const Ints maps = invertibleMaps(size);
    const DeviceArray<int> in(maps);
    const Output out(size);
    Ints expected(size);
    RUN_CUB(DeviceScan::InclusiveScan, in.get(), out.get(), Compose{}, size);
    std::inclusive_scan(maps.begin(), maps.end(), expected.begin(), Compose{});
    CHECK_EQ(out.toHost(), expected);
    RUN_CUB(DeviceScan::InclusiveScanInit, in.get(), out.get(), Compose{}, kInitial, size);
    std::inclusive_scan(maps.begin(), maps.end(), expected.begin(), Compose{}, kInitial);
    CHECK_EQ(out.toHost(), expected);
    RUN_CUB(DeviceScan::ExclusiveScan, in.get(), out.get(), Compose{}, kInitial, size);
    std::exclusive_scan(maps.begin(), maps.end(), expected.begin(), kInitial, Compose{});
    CHECK_EQ(out.toHost(), expected);
  });
}

TEST_CASE(selectByValue) {
  forEachSize([](int size) {
    const Ints values = randomInts(size, 0, 1 << 30);
    Ints odd;
    std::copy_if(values.begin(), values.end(), std::back_inserter(odd), IsOdd{});
    const DeviceArray<int> in(values);
    const Output out(size);
    const Output count(1);
    RUN_CUB(DeviceSelect::If, in.get(), out.get(), count.get(), size, IsOdd{});
    CHECK_EQ(out.first(count.only()), odd);

    const Output copied(size);
    const int* end = thrust::copy_if(thrust::device, in.get(), in.get() + size, copied.get(), IsOdd{});
    CHECK_EQ(copied.first(end - copied.get()), odd);
  });
}

TEST_CASE(selectByFlag) {
  forEachSize([](int size) {
    const Ints values = indexes(size);
    const Ints flags = randomInts(size, 0, 2);
    const DeviceArray<int> in(values);
    const DeviceArray<int> deviceFlags(flags);
    const Output out(size);
    const Output count(1);
    RUN_CUB(DeviceSelect::FlaggedIf, in.get(), deviceFlags.get(), out.get(), count.get(), size, IsOdd{});
    CHECK_EQ(out.first(count.only()), keptAt(values, [&](int at) { return flags[at] == 1; }));
    RUN_CUB(DeviceSelect::Flagged, in.get(), deviceFlags.get(), out.get(), count.get(), size);
    CHECK_EQ(out.first(count.only()), keptAt(values, [&](int at) { return flags[at] != 0; }));
  });
}

TEST_CASE(unique) {
  forEachSize([](int size) {
    Ints keys = keysInRuns(size);
    const DeviceArray<int> in(keys);
    const DeviceArray<int> positions(indexes(size));
    Ints starts = runBounds(keys);
    starts.pop_back();
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    const Output out(size);
    const Output count(1);
    RUN_CUB(DeviceSelect::Unique, in.get(), out.get(), count.get(), size);
    CHECK_EQ(out.first(count.only()), keys);

    const Output keysOut(size);
    RUN_CUB(DeviceSelect::UniqueByKey, in.get(), positions.get(), keysOut.get(), out.get(), count.get(),
            size);
    CHECK_EQ(keysOut.first(count.only()), keys);
    CHECK_EQ(out.first(count.only()), starts);
  });
}

TEST_CASE(radixSortKeys) {
  forEachSize([](int size) {
    Ints keys = randomInts(size, INT_MIN, INT_MAX);
    const DeviceArray<int> in(keys);
    const Output out(size);
    std::sort(keys.begin(), keys.end());
    RUN_CUB(DeviceRadixSort::SortKeys, in.get(), out.get(), std::int64_t{size});
    CHECK_EQ(out.toHost(), keys);
    thrust::sort(thrust::device, in.get(), in.get() + size);
    CHECK_EQ(in.toHost(), keys);
  });
}

TEST_CASE(radixSortIsStableWithinItsBits) {
  forEachSize([](int size) {
    const Ints keys = randomInts(size, 0, INT_MAX);
    Ints digits = keys;
    for (int& digit : digits) digit = digit >> 3 & 0x7ff;
    const Ints order = stableOrder(digits, {0, size}, true);
    const DeviceArray<int> keysIn(keys);
    const DeviceArray<int> valuesIn(indexes(size));
    const Output keysOut(size);
    const Output valuesOut(size);
    RUN_CUB(DeviceRadixSort::SortPairsDescending, keysIn.get(), keysOut.get(), valuesIn.get(),
            valuesOut.get(), size, 3, 14);
    CHECK_EQ(valuesOut.toHost(), order);
    CHECK_EQ(keysOut.toHost(), gathered(keys, order));
  });
}
