// Tile C++ kernels beside SIMT ones. test_tile.py runs the cases, and reads what the faulty ones report.

#include <cuda_tile.h>

#include <algorithm>
#include <cassert>
#include <numeric>

#include "../conformance/harness.cuh"

namespace ct = cuda::tiles;

constexpr int kWidth = 256;

template <typename T>
__tile__ auto tilesOf(T* elements, int count) {
  return ct::partition_view{ct::tensor_span{elements, ct::extents{count}}, ct::shape<kWidth>{}};
}

__tile_global__ void twice(int* values, int count) {
  const auto view = tilesOf(values, count);
  view.store_masked(view.load_masked(ct::bid().x) * 2, ct::bid().x);  // the line of faults
}

__global__ void addIndex(int* values) { values[threadIdx.x] += static_cast<int>(threadIdx.x); }

TEST_CASE(streamsAndGraphs) {
  constexpr int kCount = 1000;
  const DeviceArray<int> values(kCount);
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreate(&stream));
  const auto step = [&] {
    addIndex<<<1, kCount, 0, stream>>>(values.get());
    twice<<<4, 1, 0, stream>>>(values.get(), kCount);
    CHECK_OK(cudaGetLastError());
  };
  step();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  step();
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaGraphLaunch(executable, stream));
  std::vector<int> wanted(kCount);
  for (int i = 0; i < kCount; ++i) wanted[i] = (2 + 4 + 8) * i;
  CHECK_EQ(values.toHost(), wanted);
  CHECK_OK(cudaGraphExecDestroy(executable));
  CHECK_OK(cudaGraphDestroy(graph));
  CHECK_OK(cudaStreamDestroy(stream));
}

TEST_CASE(registeredHostMemory) {
  std::vector<int> values(kWidth + 1, 3);
  CHECK_OK(cudaHostRegister(values.data(), values.size() * sizeof(int), cudaHostRegisterMapped));
  int* mapped = nullptr;
  CHECK_OK(cudaHostGetDevicePointer(&mapped, values.data(), 0));
  twice<<<2, 1>>>(mapped, kWidth + 1);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(values, std::vector<int>(kWidth + 1, 6));
}

TEST_CASE(blockOfThreads) {
  twice<<<1, 32>>>(nullptr, 0);
  CHECK(cudaGetLastError() != cudaSuccess);
}

TEST_CASE(hostPointer) {
  std::vector<int> values(kWidth);
  twice<<<1, 1>>>(values.data(), kWidth);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(overrun) {
  constexpr int kFarTooMany = 1 << 28;
  const DeviceArray<int> values(kWidth);
  twice<<<kFarTooMany / kWidth, 1>>>(values.get(), kFarTooMany);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(misaligned) {
  const DeviceArray<char> bytes(4096);
  twice<<<1, 1>>>(reinterpret_cast<int*>(bytes.get() + 1), kWidth);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
}

__tile_global__ void demand(int value) {
  assert(value > 0);  // the line of the assertion
}

TEST_CASE(assertion) {
  demand<<<1, 1>>>(1);
  CHECK_OK(cudaDeviceSynchronize());
  demand<<<1, 1>>>(0);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorAssert);
}

// The cases below are for --check, and a GPU would let them pass.
TEST_CASE(smallOverrun) {
  const DeviceArray<int> values(kWidth - 1);
  twice<<<1, 1>>>(values.get(), kWidth);
  cudaDeviceSynchronize();
}

TEST_CASE(unwritten) {
  int* values = nullptr;
  CHECK_OK(cudaMalloc(&values, kWidth * sizeof(int)));
  twice<<<1, 1>>>(values, kWidth);
  cudaFree(values);
}

// Blocks that differ only in y take the same tile.
TEST_CASE(race) {
  const DeviceArray<int> values(std::vector<int>(kWidth, 1));
  twice<<<dim3(1, 2), 1>>>(values.get(), kWidth);
  cudaDeviceSynchronize();
}

#ifdef WITH_LIBRARY

template <typename T, std::size_t Count>
using Row = ct::tile<T, ct::shape<Count>>;

#define LIBRARY_FUNCTION(name)             \
  template <typename T, std::size_t Count> \
  __experimental_foreign_decl__ __experimental_foreign_name__(name)

LIBRARY_FUNCTION("nogpu_block_sum") Row<T, 1> sum(Row<T, Count>);
LIBRARY_FUNCTION("nogpu_block_min") Row<T, 1> least(Row<T, Count>);
LIBRARY_FUNCTION("nogpu_block_max") Row<T, 1> most(Row<T, Count>);
LIBRARY_FUNCTION("nogpu_block_inclusive_sum")
Row<T, Count> prefixes([[cutile::experimental_inout]] Row<T, Count>);
LIBRARY_FUNCTION("nogpu_block_sort") Row<T, Count> sorted([[cutile::experimental_inout]] Row<T, Count>);

template <typename T, std::size_t Count>
__tile_global__ void callLibrary(T* rows, T* scans, T* figures) {
  const auto places = ct::iota<Row<int, Count>>() + static_cast<int>(ct::bid().x * Count);
  const auto figure = ct::iota<Row<int, 1>>() + static_cast<int>(ct::bid().x * 3);
  const Row<T, Count> row = ct::load(rows + places);
  ct::store(rows + places, sorted<T, Count>(row));
  ct::store(scans + places, prefixes<T, Count>(row));
  ct::store(figures + figure, sum<T, Count>(row));
  ct::store(figures + (figure + 1), least<T, Count>(row));
  ct::store(figures + (figure + 2), most<T, Count>(row));
}

template <typename T, std::size_t Count>
void checkLibrary() {
  constexpr std::size_t kBlocks = 5;
  std::vector<T> rows(kBlocks * Count);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<T>(i * 7919 % 1009) - 500;
  const DeviceArray<T> sortedRows(rows);
  const DeviceArray<T> scannedRows(rows.size());
  const DeviceArray<T> rowFigures(3 * kBlocks);
  callLibrary<T, Count><<<kBlocks, 1>>>(sortedRows.get(), scannedRows.get(), rowFigures.get());
  CHECK_OK(cudaGetLastError());
  std::vector<T> scans;
  std::vector<T> figures;
  for (auto row = rows.begin(); row != rows.end(); row += Count) {
    std::partial_sum(row, row + Count, std::back_inserter(scans));
    std::sort(row, row + Count);
    figures.insert(figures.end(), {scans.back(), row[0], row[Count - 1]});
  }
  CHECK_EQ(sortedRows.toHost(), rows);
  CHECK_EQ(scannedRows.toHost(), scans);
  CHECK_EQ(rowFigures.toHost(), figures);
}

TEST_CASE(library) {
  checkLibrary<int, 1024>();
  checkLibrary<long long, 64>();
  checkLibrary<float, 256>();
  checkLibrary<double, 4>();
}

#endif
