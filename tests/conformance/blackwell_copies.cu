// nvcc: -gencode arch=compute_100a,code=compute_100a -lcuda
// Cluster launch control, and the other asynchronous operations of compute capability 10.0.

#include "tensor_support.cuh"

namespace {

// A real GPU ignores it.
[[maybe_unused]] const int kChoiceOfGpu = setenv("NOGPU_GPU", "b200", 1);

TENSOR_COPY(Gather, "cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4" SIGNAL
                    " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];");
TENSOR_COPY(
    Scatter,
    "cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group [%1, {%3, %4, %5, %6, %7}], [%0];");

TENSOR_COPY(AlongWidth, "cp.async.bulk.tensor.4d.shared::cta.global.im2col::w" SIGNAL
                        " [%0], [%1, {%3, %4, %5, %6}], [%2], {%8, %9};");
TENSOR_COPY(AlongWidth128, "cp.async.bulk.tensor.4d.shared::cta.global.im2col::w::128" SIGNAL
                           " [%0], [%1, {%3, %4, %5, %6}], [%2], {%8, %9};");

// Each block loads its own row, and only the first block's barrier hears of both.
__global__ void __cluster_dims__(2) loadInPair(const __grid_constant__ CUtensorMap map, std::uint8_t* out) {
  __shared__ alignas(128) std::uint8_t tile[64];
  __shared__ Barrier barrier;
  barrier.init(1);
  syncCluster();
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.cta_group::2" SIGNAL
      " [%0], [%1, {0, %2}], [%3];" : : "r"(sharedAddress(tile)),
      "l"(&map), "r"(blockIdx.x), "r"(inBlock(&barrier, 0)));
  if (blockIdx.x == 0) {
    barrier.arriveExpecting(2 * sizeof tile);
    barrier.wait(0);
  }
  syncCluster();
  copyByThreads(out + (blockIdx.x * sizeof tile), tile, sizeof tile);
}

// Each cluster does its own work, and then that of every cluster that it can cancel.
template <bool inClusters>
__global__ void steal(unsigned* visits, unsigned* started) {
  __shared__ uint4 response;
  __shared__ Barrier barrier;
  barrier.init(1);
  if (threadIdx.x == 0) atomicAdd(started, 1);
  dim3 block = blockIdx;
  // NOLINTNEXTLINE(bugprone-infinite-loop): the assembly sets `found`
  for (unsigned parity = 0, found = 1; found != 0; parity ^= 1) {
    PTX("fence.proxy.async;" : :);
    syncCluster();
    if (threadIdx.x == 0) {
      barrier.arriveExpecting(sizeof response);
      atomicAdd(&visits[block.x + (gridDim.x * (block.y + (gridDim.y * block.z)))], 1);
      if (!inClusters) {
        PTX("clusterlaunchcontrol.try_cancel.async" SIGNAL ".b128 [%0], [%1];" : : "l"(&response),
            "l"(&barrier));
      } else if (__clusterRelativeBlockRank() == 0) {
        PTX("clusterlaunchcontrol.try_cancel.async.shared::cta" SIGNAL
            ".multicast::cluster::all.b128 [%0], [%1];" : : "r"(sharedAddress(&response)),
            "r"(barrier.address()));
      }
    }
    barrier.wait(parity);
    PTX("{ .reg .b128 r; .reg .pred p; ld.shared.b128 r, [%4];"
        "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %0, 1, 0, p;"
        "@p clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%1, %2, _, _}, r;"
        "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::z.b32.b128 %3, r; }" : "=r"(found),
        "+r"(block.x), "+r"(block.y), "+r"(block.z) : "r"(sharedAddress(&response)));
    block.x += __clusterRelativeBlockIdx().x;
  }
  syncCluster();
}

void checkStealing(void (*kernel)(unsigned*, unsigned*), unsigned clusterSize) {
  // More blocks than the GPU holds at once.
  const dim3 grid(100, 20, 3);
  const DeviceArray<unsigned> visits(6000);
  const DeviceArray<unsigned> started(1);
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension,
                              .val = {.clusterDim = {clusterSize, 1, 1}}};
  const cudaLaunchConfig_t config{grid, 40, 0, nullptr, &cluster, 1};
  CHECK_OK(cudaLaunchKernelEx(&config, kernel, visits.get(), started.get()));
  CHECK_EQ(visits.toHost(), std::vector<unsigned>(visits.size(), 1));
  CHECK(started.toHost()[0] < visits.size());
}

__global__ void clearAndMask(std::uint8_t* out, unsigned* flags) {
  __shared__ alignas(16) std::uint8_t tile[32];
  for (unsigned index = 0; index < 32; ++index) tile[index] = index + 1;
  PTX("st.bulk.shared::cta [%0], 16, 0;" : : "r"(sharedAddress(tile + 8)));
  syncWithCopies();
  PTX("cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%0], [%1], 32, 0x8102;" : : "l"(out),
      "r"(sharedAddress(tile)));
  finishStores();
  PTX("st.async.release.gpu.global.u32 [%0], 7; red.async.release.gpu.global.add.u32 [%0+4], 5;" : : "l"(
      flags));
}

#if CUDA_VERSION >= 13030
__global__ void loadRagged(const std::uint8_t* in, std::uint8_t* out, unsigned* facts) {
  __shared__ alignas(16) std::uint8_t tile[32];
  __shared__ Barrier barrier;
  PTX("mbarrier.init.layout::v1.shared.b64 [%0], 1; fence.proxy.async;" : : "r"(barrier.address()));
  barrier.arriveExpecting(32);
  PTX("cp.async.bulk.shared::cta.global" SIGNAL
      ".ignore_oob [%0], [%1], 32, 3, 12, [%2];" : : "r"(sharedAddress(tile)),
      "l"(in), "r"(barrier.address()));
  PTX("{ .reg .pred p, q; again: mbarrier.try_wait.parity.phase_type::primary.shared.b64 p|q, [%3], 0; @!p "
      "bra again; selp.u32 %0, 1, 0, q;"
      "mbarrier.check_layout.layout::v0.shared::cta.b64 p, [%3]; selp.u32 %1, 1, 0, p;"
      "mbarrier.check_layout.layout::v1.shared::cta.b64 p, [%3]; selp.u32 %2, 1, 0, p; }" : "=r"(facts[0]),
      "=r"(facts[1]), "=r"(facts[2]) : "r"(barrier.address()));
  copyByThreads(out, tile + 3, 17);
}
#endif

}  // namespace

TEST_CASE(blocksStealWork) { checkStealing(steal<false>, 1); }
TEST_CASE(clustersStealWork) { checkStealing(steal<true>, 2); }

TEST_CASE(clearingMaskedAndReleasingStores) {
  const DeviceArray<std::uint8_t> out(Bytes(32, 99));
  const DeviceArray<unsigned> flags(std::vector<unsigned>{1, 1});
  clearAndMask<<<1, 1>>>(out.get(), flags.get());
  Bytes expected(32, 99);
  for (const unsigned index : {1, 24, 31}) expected[index] = index + 1;
  for (const unsigned index : {8, 15, 17}) expected[index] = 0;
  CHECK_EQ(out.toHost(), expected);
  CHECK_EQ(flags.toHost(), (std::vector<unsigned>{7, 6}));
}

#if CUDA_VERSION >= 13030
TEST_CASE(raggedLoadAndSecondLayout) {
  const Bytes data = distinctBytes(20);
  const DeviceArray<std::uint8_t> in(data);
  const DeviceArray<std::uint8_t> out(17);
  const DeviceArray<unsigned> facts(3);
  loadRagged<<<1, 1>>>(in.get(), out.get(), facts.get());
  CHECK_EQ(out.toHost(), Bytes(data.begin() + 3, data.end()));
  CHECK_EQ(facts.toHost(), (std::vector<unsigned>{0, 0, 1}));
}
#endif

TEST_CASE(fourRows) {
  const Bytes data = distinctBytes(64 * 10);
  const DeviceArray<std::uint8_t> source(data);
  const DeviceArray<std::uint8_t> target(data.size());
  const Tensor tensor{CU_TENSOR_MAP_DATA_TYPE_UINT32, {16, 10}, {64}, {8, 1}};
  const Start start{{4, 7, 0, 12, 3}};
  Bytes gathered(4 * 32);
  Bytes scattered(data.size());
  for (const int index : {0, 1, 3}) {
    const int offset = (64 * start.c[index + 1]) + 16;
    std::copy_n(&data[offset], 32, &gathered[32 * index]);
    std::copy_n(&data[offset], 32, &scattered[offset]);
  }
  CHECK_EQ(loaded<Gather>(tensor.at(source.get()), start, gathered.size()), asTile(gathered));
  store<Scatter>(tensor.at(target.get()), start, gathered);
  CHECK_EQ(target.toHost(), scattered);
}

TEST_CASE(pairOfBlocksSharesABarrier) {
  const Bytes data = distinctBytes(128);
  const DeviceArray<std::uint8_t> source(data);
  const DeviceArray<std::uint8_t> out(data.size());
  loadInPair<<<2, 1>>>(Tensor{CU_TENSOR_MAP_DATA_TYPE_UINT8, {64, 2}, {64}, {64, 1}}.at(source.get()),
                       out.get());
  CHECK_EQ(out.toHost(), data);
}

TEST_CASE(im2colAlongTheWidth) {
  constexpr int kChannels = 64;
  constexpr int kWidth = 7;
  constexpr int kHeight = 3;
  constexpr int kImages = 20;
  const Bytes data = distinctBytes(kChannels * kWidth * kHeight * kImages);
  const DeviceArray<std::uint8_t> source(data);
  const cuuint64_t sizes[]{kChannels, kWidth, kHeight, kImages};
  const cuuint64_t strides[]{kChannels, kChannels * kWidth, kChannels * kWidth * kHeight};
  const auto encode = [&](CUtensorMapIm2ColWideMode mode, cuuint32_t step) {
    const cuuint32_t steps[]{1, step, 1, 1};
    CUtensorMap map;
    CHECK_OK(cuTensorMapEncodeIm2colWide(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 4, source.get(), sizes, strides,
                                         -1, 0, kChannels, 8, steps, {}, mode, CU_TENSOR_MAP_SWIZZLE_64B, {},
                                         {}));
    return map;
  };
  // Row 1 of each image from the second on, of which the box has the pixels from -1 to 6.
  const auto expected = [&](int first, int step, int offset, int pixels) {
    Bytes tile(pixels * kChannels);
    for (int pixel = 0, x = first, image = 1; pixel < pixels; ++pixel, x += step) {
      if (x >= kWidth) x = -1, ++image;
      if (x + offset < 0 || x + offset >= kWidth) continue;
      std::copy_n(&data[(image * strides[2]) + strides[1] + ((x + offset) * kChannels)], kChannels,
                  &tile[pixel * kChannels]);
    }
    return swizzled(asTile(tile), {"01234567", "10325476", "23016745", "32107654"});
  };
  const CUtensorMap strided = encode(CU_TENSOR_MAP_IM2COL_WIDE_MODE_W, 2);
  CHECK_EQ(loaded<AlongWidth>(strided, {{0, 3, 1, 1}}, 8 * kChannels), expected(3, 2, 0, 8));
  CHECK_EQ(loaded<AlongWidth>(strided, {{0, -3, 1, 1}, {2, 1}}, 10 * kChannels), expected(-3, 2, 1, 10));
  CHECK_EQ(
      loaded<AlongWidth128>(encode(CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128, 1), {{0, 2, 1, 1}}, 128 * kChannels),
      expected(2, 1, 0, 128));
}

TEST_CASE(widerSwizzleAtoms) {
  const Bytes data = distinctBytes(128 * 8);
  const DeviceArray<std::uint8_t> memory(data);
  Tensor tensor{
      CU_TENSOR_MAP_DATA_TYPE_UINT8, {128, 8}, {128}, {128, 8}, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B};
  CHECK_EQ(loaded<Load2d>(tensor.at(memory.get()), {}, data.size()),
           swizzled(asTile(data), {"01234567", "23016745", "45670123", "67452301"}));
  tensor.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B;
  store<Store2d>(tensor.at(memory.get()), {}, data);
  CHECK_EQ(memory.toHost(), swizzled(data, {"01234567", "45670123"}));
}

TEST_CASE(packedElements) {
  const Bytes data = distinctBytes(192);
  const DeviceArray<std::uint8_t> memory(data);
  const Tensor dense{CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, {128, 2}, {64}, {64, 1}};
  CHECK_EQ(loaded<Load2d>(dense.at(memory.get()), {{32, 1}}, 32), asTile(Bytes(&data[80], &data[112])));
  for (const unsigned group : {8, 12}) {
    const Tensor padded{
        group == 8 ? CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B : CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B,
        {128, 2},
        {8 * group},
        {128, 2}};
    const Bytes tile = loaded<Load2d>(padded.at(memory.get()), {}, 16 * group);
    for (unsigned index = 0; index < 16 * group; ++index)
      CHECK_EQ(tile[(index / group * 16) + (index % group)], data[index]);
  }
  // A store takes 6-bit elements from the low bits of bytes.
  const Bytes elements = distinctBytes(256);
  store<Store2d>(Tensor{CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, {128, 2}, {96}, {128, 2}}.at(memory.get()), {},
                 elements);
  const Bytes packed = memory.toHost();
  for (unsigned bit = 0; bit < 8 * packed.size(); ++bit)
    CHECK_EQ((packed[bit / 8] >> (bit % 8)) & 1, (elements[bit / 6] >> (bit % 6)) & 1);
}

#if CUDA_VERSION >= 13050
TEST_CASE(allocationClasses) {
  const DeviceArray<std::uint8_t> memory(256);
  CUtensorMap map = Tensor{CU_TENSOR_MAP_DATA_TYPE_UINT8, {256}, {}, {16}}.at(memory.get());
  CUtensorMapAllocClass inEffect = CU_TENSOR_MAP_ALLOC_CLASS_AUTO;
  CHECK_OK(cuTensorMapSetAllocationClass(&map, CU_TENSOR_MAP_ALLOC_CLASS_LARGE, &inEffect));
  CHECK_EQ(inEffect, CU_TENSOR_MAP_ALLOC_CLASS_LARGE);
  CHECK_OK(cuTensorMapSetAllocationClass(&map, CU_TENSOR_MAP_ALLOC_CLASS_AUTO, &inEffect));
  CHECK_EQ(inEffect, CU_TENSOR_MAP_ALLOC_CLASS_SMALL);
}
#endif
