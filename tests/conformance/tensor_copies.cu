// nvcc: -gencode arch=compute_90a,code=compute_90a -lcuda
// Tensor maps, and the copies that use them.

#include <cuda_fp16.h>

#include <functional>

#include "tensor_support.cuh"

namespace {

#define LOAD(rank, mode) "cp.async.bulk.tensor." rank ".shared::cluster.global" mode SIGNAL " [%0], "
TENSOR_COPY(Load1d, LOAD("1d", "") "[%1, {%3}], [%2];");
TENSOR_COPY(Load3d, LOAD("3d", ".tile") "[%1, {%3, %4, %5}], [%2];");
TENSOR_COPY(Load5d, LOAD("5d", "") "[%1, {%3, %4, %5, %6, %7}], [%2];");
TENSOR_COPY(LoadPixels, LOAD("4d", ".im2col") "[%1, {%3, %4, %5, %6}], [%2], {%8, %9};");
TENSOR_COPY(StorePixels,
            "cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group [%1, {%3, %4, %5}], [%0];");
TENSOR_COPY(Add2d, "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%1, {%3, %4}], [%0];");

const std::vector<std::pair<CUtensorMapSwizzle, std::vector<std::string>>> kSwizzles{
    {CU_TENSOR_MAP_SWIZZLE_32B, {"01234567", "10325476"}},
    {CU_TENSOR_MAP_SWIZZLE_64B, {"01234567", "10325476", "23016745", "32107654"}},
    {CU_TENSOR_MAP_SWIZZLE_128B,
     {"01234567", "10325476", "23016745", "32107654", "45670123", "54761032", "67452301", "76543210"}},
};

// Element by element, with zeros outside the tensor.
Bytes boxOf(const Tensor& tensor, unsigned elementBytes, const Bytes& data, const Start& start) {
  Bytes box;
  const std::function<void(int, std::size_t, bool)> walk = [&](int dimension, std::size_t offset,
                                                               bool inside) {
    if (dimension < 0) {
      for (unsigned byte = 0; byte < elementBytes; ++byte) box.push_back(inside ? data[offset + byte] : 0);
      return;
    }
    for (unsigned index = 0; index < tensor.box[dimension]; index += tensor.steps[dimension]) {
      const std::size_t at = start.c[dimension] + static_cast<std::int64_t>(index);
      walk(dimension - 1, offset + (at * (dimension == 0 ? elementBytes : tensor.strides[dimension - 1])),
           inside && at < tensor.sizes[dimension]);
    }
  };
  walk(static_cast<int>(tensor.sizes.size()) - 1, 0, true);
  return box;
}

template <typename Issue>
void checkLoads(const Tensor& tensor, unsigned elementBytes, const std::vector<Start>& starts) {
  const Bytes data = distinctBytes(16384);
  const DeviceArray<std::uint8_t> memory(data);
  for (const Start& start : starts) {
    const Bytes box = boxOf(tensor, elementBytes, data, start);
    CHECK_EQ(loaded<Issue>(tensor.at(memory.get()), start, box.size()), asTile(box));
  }
}

CUtensorMap pixelMap(const Tensor& tensor, void* address, std::vector<int> lower, std::vector<int> upper) {
  CUtensorMap map;
  CHECK_OK(cuTensorMapEncodeIm2col(&map, tensor.type, tensor.sizes.size(), address, tensor.sizes.data(),
                                   tensor.strides.data(), lower.data(), upper.data(), tensor.box[0],
                                   tensor.box[1], tensor.steps.data(), tensor.interleave, tensor.swizzle,
                                   CU_TENSOR_MAP_L2_PROMOTION_NONE, tensor.fill));
  return map;
}

template <typename T>
Bytes bytesOf(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return {first, first + (values.size() * sizeof(T))};
}

// Builds a map from nothing, as Triton does, and loads with it.
__global__ void loadWithOwnMap(CUtensorMap* map, const void* data, unsigned rows, std::uint8_t* out) {
  __shared__ alignas(128) unsigned draft[32];
  __shared__ alignas(128) std::uint8_t tile[128];
  __shared__ Barrier barrier;
  draft[threadIdx.x] = 0;
  barrier.init(1);
#define REPLACE(field, rest) "tensormap.replace.tile." field ".shared::cta.b1024." rest ";"
  if (threadIdx.x == 0) {
    PTX(REPLACE("global_address", "b64 [%0], %1") REPLACE("rank", "b32 [%0], 1")
            REPLACE("elemtype", "b32 [%0], 6") REPLACE("box_dim", "b32 [%0], 0, 16")
                REPLACE("box_dim", "b32 [%0], 1, 4") REPLACE("global_dim", "b32 [%0], 0, 32") REPLACE(
                    "global_dim", "b32 [%0], 1, %2") REPLACE("global_stride", "b64 [%0], 0, 64")
                    REPLACE("element_stride", "b32 [%0], 0, 1") REPLACE("element_stride", "b32 [%0], 1, 1")
                        REPLACE("interleave_layout", "b32 [%0], 0") REPLACE("swizzle_mode", "b32 [%0], 0")
                            REPLACE("fill_mode", "b32 [%0], 0") : : "r"(sharedAddress(draft)),
        "l"(data), "r"(rows));
  }
  __syncwarp();
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], "
      "128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" : : "l"(map),
      "r"(sharedAddress(draft)));
  if (threadIdx.x == 0) {
    barrier.arriveExpecting(sizeof tile);
    Load2d::run(sharedAddress(tile), map, {{8, 1}}, barrier.address());
  }
  barrier.wait(0);
  copyByThreads(out, tile, sizeof tile);
}

constexpr unsigned kM = 64;
constexpr unsigned kN = 16;
constexpr unsigned kStep = 64;
constexpr unsigned kStages = 2;

// For a K-major tile with the 128-byte swizzle, whose groups of 8 rows are 1024 bytes apart.
__device__ std::uint64_t descriptorOf(const __half* tile) {
  return ((sharedAddress(tile) & 0x3FFFF) >> 4) | (1ULL << 16) | (64ULL << 32) | (1ULL << 62);
}

// C = A * transposed B. The two blocks of a cluster share A: each loads half of it for both.
__global__ void __cluster_dims__(2)
    multiply(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
             const __grid_constant__ CUtensorMap c, unsigned steps) {
  __shared__ alignas(1024) __half tileA[kStages][kM][kStep];
  __shared__ alignas(1024) __half tileB[kStages][kN][kStep];
  __shared__ alignas(128) float tileC[kM][kN];
  __shared__ Barrier full[kStages];
  __shared__ Barrier empty[kStages];
  const unsigned t = threadIdx.x;
  const int row = blockIdx.y * kM;
  const int column = blockIdx.x * kN;
  for (unsigned stage = 0; stage < kStages; ++stage) {
    full[stage].init(1);
    empty[stage].init(2 * 128);
  }
  syncCluster();
  if (t == 128) {
    const unsigned half = __clusterRelativeBlockRank() * kM / 2;
    for (unsigned step = 0; step < steps; ++step) {
      const unsigned stage = step % kStages;
      const int k = step * kStep;
      empty[stage].wait((step / kStages % 2) ^ 1);
      full[stage].arriveExpecting(sizeof tileA[0] + sizeof tileB[0]);
      PTX(LOAD("2d",
               ".multicast::cluster") "[%1, {%3, %4}], [%2], 3;" : : "r"(sharedAddress(tileA[stage][half])),
          "l"(&a), "r"(full[stage].address()), "r"(k), "r"(row + half));
      Load2d::run(sharedAddress(tileB[stage]), &b, {{k, column}}, full[stage].address());
    }
  } else if (t < 128) {
    float d[8] = {};
    for (unsigned step = 0; step < steps; ++step) {
      const unsigned stage = step % kStages;
      full[stage].wait(step / kStages % 2);
      __syncwarp();
      for (unsigned k = 0; k < kStep; k += 16) {
        PTX("wgmma.fence.sync.aligned;"
            "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, "
            "1, 1, 0, 0;"
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]),
            "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]),
            "+f"(d[7]) : "l"(descriptorOf(&tileA[stage][0][k])), "l"(descriptorOf(&tileB[stage][0][k])));
      }
      for (unsigned rank = 0; rank < 2; ++rank)
        PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" : : "r"(
            inBlock(&empty[stage], rank)));
    }
    for (unsigned i = 0; i < 8; ++i)
      tileC[(t / 32 * 16) + (t % 32 / 4) + (i / 2 % 2 * 8)][(i / 4 * 8) + (t % 4 * 2) + (i % 2)] = d[i];
  }
  syncWithCopies();
  if (t == 0) {
    Store2d::run(sharedAddress(tileC), &c, {{column, row}}, 0);
    finishStores();
  }
  syncCluster();
}

}  // namespace

TEST_CASE(tiledLoads) {
  checkLoads<Load1d>({CU_TENSOR_MAP_DATA_TYPE_UINT8, {100}, {}, {48}}, 1,
                     {{{16}}, {{-32}}, {{80}}, {{112}}, {{-64}}});
  checkLoads<Load2d>({CU_TENSOR_MAP_DATA_TYPE_INT32, {21, 9}, {96}, {8, 5}}, 4,
                     {{{4, 2}}, {{-4, -2}}, {{16, 6}}, {{0, 9}}, {{0, INT32_MAX}}});
  checkLoads<Load2d>({CU_TENSOR_MAP_DATA_TYPE_FLOAT64, {3, 4}, {32}, {8, 7}}, 8, {{{-2, -1}}});
  checkLoads<Load3d>({CU_TENSOR_MAP_DATA_TYPE_UINT16,
                      {24, 10, 7},
                      {48, 512},
                      {16, 7, 4},
                      CU_TENSOR_MAP_SWIZZLE_NONE,
                      {1, 3, 2}},
                     2, {{{0, 0, 0}}, {{16, 5, 5}}, {{8, -2, -1}}});
  checkLoads<Load5d>({CU_TENSOR_MAP_DATA_TYPE_UINT32, {8, 3, 4, 3, 5}, {32, 128, 512, 2048}, {4, 2, 3, 2, 3}},
                     4, {{{4, 1, 0, 1, 2}}, {{0, 2, -1, 2, 3}}});
}

TEST_CASE(nanFill) {
  const DeviceArray<float> memory(std::vector<float>{1, 2, 3, 4});
  Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_FLOAT32, {3}, {}, {8}};
  tensor.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  float floats[8];
  std::memcpy(floats, loaded<Load1d>(tensor.at(memory.get()), {}, 32).data(), sizeof floats);
  for (int index = 0; index < 8; ++index)
    CHECK(index < 3 ? floats[index] == index + 1 : std::isnan(floats[index]));
  tensor.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  CHECK_EQ(loaded<Load1d>(tensor.at(memory.get()), {{8}}, 16),
           asTile(bytesOf(std::vector<std::uint16_t>(8, 0x7FF7))));
}

TEST_CASE(swizzledLoadsAndStores) {
  const Bytes data = distinctBytes(256 * 20);
  const DeviceArray<std::uint8_t> memory(data);
  for (const auto& [swizzle, pattern] : kSwizzles) {
    const unsigned width = 16 << swizzle;
    const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_UINT8, {256, 20}, {256}, {width, 16}, swizzle};
    const Bytes box = boxOf(tensor, 1, data, {{32, 6}});
    // The pattern follows the address, not the start of the box.
    for (const unsigned offset : {0, 384}) {
      Bytes shifted(offset, kUntouched);
      shifted.insert(shifted.end(), box.begin(), box.end());
      CHECK_EQ(loaded<Load2d>(tensor.at(memory.get()), {{32, 6}}, box.size(), offset),
               swizzled(asTile(shifted), pattern));
    }
    const DeviceArray<std::uint8_t> target(data.size());
    store<Store2d>(tensor.at(target.get()), {{32, 6}}, swizzled(asTile(box), pattern));
    CHECK_EQ(boxOf(tensor, 1, target.toHost(), {{32, 6}}), box);
  }
}

TEST_CASE(storesAndReductionsAreClipped) {
  const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_FLOAT32, {8, 3}, {48}, {8, 2}};
  std::vector<float> expected(48, 100);
  const DeviceArray<float> memory(expected);
  const Bytes tile = bytesOf<float>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16});
  store<Store2d>(tensor.at(memory.get()), {{4, 2}}, tile);
  store<Add2d>(tensor.at(memory.get()), {{4, 1}}, tile);
  for (int index = 0; index < 4; ++index) {
    expected[16 + index] = 101 + index;
    expected[28 + index] = 10 + (2 * index);
  }
  CHECK_EQ(memory.toHost(), expected);
}

// Row p of the matrix for filter tap (r, s) is the input pixel that the tap meets at output pixel p.
TEST_CASE(im2colLoadsMakeAConvolutionMatrix) {
  constexpr int kWidth = 7;
  constexpr int kHeight = 5;
  constexpr int kImages = 2;
  const Bytes data = distinctBytes(32 * kWidth * kHeight * kImages);
  const DeviceArray<std::uint8_t> memory(data);
  for (const int stride : {1, 2}) {
    // A filter 3 wide and 2 high, with one pixel of padding at the left and right.
    const int columns = ((kWidth + 2 - 3) / stride) + 1;
    const int rows = ((kHeight - 2) / stride) + 1;
    const auto step = static_cast<cuuint32_t>(stride);
    const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_UINT8,
                        {32, kWidth, kHeight, kImages},
                        {32, 32 * kWidth, 32 * kWidth * kHeight},
                        {16, 60},
                        CU_TENSOR_MAP_SWIZZLE_NONE,
                        {1, step, step, 1}};
    const CUtensorMap map = pixelMap(tensor, memory.get(), {-1, 0}, {-1, -1});
    for (std::uint16_t tap = 0; tap < 6; ++tap) {
      const std::uint16_t s = tap % 3;
      const std::uint16_t r = tap / 3;
      Bytes expected;
      for (int pixel = 2; pixel < 62; ++pixel) {
        const int x = (pixel % columns * stride) - 1 + s;
        const int y = (pixel / columns % rows * stride) + r;
        const int image = pixel / columns / rows;
        const bool inside = x >= 0 && x < kWidth && image < kImages;
        for (int channel = 16; channel < 32; ++channel)
          expected.push_back(inside ? data[(32 * (x + (kWidth * (y + (kHeight * image))))) + channel] : 0);
      }
      CHECK_EQ(loaded<LoadPixels>(map, {{16, (2 * stride) - 1, 0, 0}, {s, r}}, expected.size()),
               asTile(expected));
    }
  }
}

TEST_CASE(im2colStore) {
  const DeviceArray<std::uint8_t> memory(16 * 4 * 2);
  const Bytes tile = distinctBytes(16 * 4);
  const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_UINT8, {16, 4, 2}, {16, 64}, {16, 4}};
  store<StorePixels>(pixelMap(tensor, memory.get(), {1}, {-1}), {{0, 2, 0}}, tile);
  Bytes expected(memory.size());
  std::copy_n(&tile[0], 16, &expected[2 * 16]);
  std::copy_n(&tile[16], 32, &expected[5 * 16]);
  CHECK_EQ(memory.toHost(), expected);
}

TEST_CASE(mapsBuiltByAKernelOrGivenANewAddress) {
  const Bytes data = distinctBytes(64 * 8);
  const DeviceArray<std::uint8_t> memory(data);
  const DeviceArray<std::uint8_t> storage(sizeof(CUtensorMap));
  const DeviceArray<std::uint8_t> out(128);
  const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_FLOAT16, {32, 4}, {64}, {16, 4}};
  const Bytes box = boxOf(tensor, 2, data, {{8, 1}});
  loadWithOwnMap<<<1, 32>>>(reinterpret_cast<CUtensorMap*>(storage.get()), memory.get(), 4, out.get());
  CHECK_EQ(out.toHost(), box);

  CUtensorMap map = tensor.at(out.get());
  CHECK_EQ(cuTensorMapReplaceAddress(&map, memory.get() + 8), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuTensorMapReplaceAddress(&map, memory.get()));
  CHECK_EQ(loaded<Load2d>(map, {{8, 1}}, box.size()), asTile(box));
}

TEST_CASE(encodingRules) {
  const DeviceArray<std::uint8_t> memory(256);
  const Tensor good{
      CU_TENSOR_MAP_DATA_TYPE_UINT16, {64, 8, 2}, {128, 1024}, {16, 8, 1}, CU_TENSOR_MAP_SWIZZLE_32B};
  CUtensorMap map;
  CHECK_OK(good.encode(&map, memory.get()));
  CHECK_EQ(good.encode(&map, memory.get() + 8), CUDA_ERROR_INVALID_VALUE);
  for (void (*spoil)(Tensor&) : std::initializer_list<void (*)(Tensor&)>{
           [](Tensor& t) { t.sizes.resize(6, 1); },
           [](Tensor& t) { t.sizes[1] = 0; },
           [](Tensor& t) { t.sizes[1] = (1ULL << 32) + 8; },
           [](Tensor& t) { t.strides[0] = 136; },
           [](Tensor& t) { t.strides[1] = 1ULL << 40; },
           [](Tensor& t) { t.box[0] = 4; },
           [](Tensor& t) { t.box[0] = 24; },
           [](Tensor& t) { t.box[1] = 257; },
           [](Tensor& t) { t.box[2] = 0; },
           [](Tensor& t) { t.steps[1] = 0; },
           [](Tensor& t) { t.steps[1] = 257; },
           [](Tensor& t) { t.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA; },
           [](Tensor& t) {
             t.interleave = CU_TENSOR_MAP_INTERLEAVE_32B, t.swizzle = CU_TENSOR_MAP_SWIZZLE_64B;
           },
           [](Tensor& t) { t.interleave = CU_TENSOR_MAP_INTERLEAVE_16B, t.sizes.resize(2); },
       }) {
    Tensor bad = good;
    spoil(bad);
    CHECK_EQ(bad.encode(&map, memory.get()), CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_CASE(pipelinedProductInClusters) {
  constexpr unsigned kRows = 100;
  constexpr unsigned kColumns = 56;
  constexpr unsigned kDepth = 296;
  const auto valueAt = [](unsigned index) { return static_cast<float>((index * 2654435761U >> 13) % 9) - 4; };
  std::vector<__half> both((kRows + kColumns) * kDepth);
  for (unsigned index = 0; index < both.size(); ++index) both[index] = valueAt(index);
  std::vector<float> expected(kRows * kColumns);
  for (unsigned index = 0; index < expected.size(); ++index) {
    for (unsigned k = 0; k < kDepth; ++k)
      expected[index] +=
          valueAt((index / kColumns * kDepth) + k) * valueAt(((kRows + (index % kColumns)) * kDepth) + k);
  }
  const DeviceArray<__half> inputs(both);
  const DeviceArray<float> product(expected.size());
  const Tensor a{CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                 {kDepth, kRows},
                 {2 * kDepth},
                 {kStep, kM / 2},
                 CU_TENSOR_MAP_SWIZZLE_128B};
  const Tensor b{CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                 {kDepth, kColumns},
                 {2 * kDepth},
                 {kStep, kN},
                 CU_TENSOR_MAP_SWIZZLE_128B};
  const Tensor c{CU_TENSOR_MAP_DATA_TYPE_FLOAT32, {kColumns, kRows}, {4 * kColumns}, {kN, kM}};
  multiply<<<dim3(4, 2), 160>>>(a.at(inputs.get()), b.at(inputs.get() + (kRows * kDepth)),
                                c.at(product.get()), 5);
  CHECK_EQ(product.toHost(), expected);
}
