#include "machine/attributes.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <string_view>

#include "support/error.hpp"
#include "support/hash.hpp"

namespace nogpu::machine {
namespace {

constexpr int kKiB = 1024;
constexpr int kMiB = 1024 * kKiB;
constexpr int kNvidiaVendor = 0x10de;

// The figures that only attributes report.
struct Board {
  std::string_view id;
  bool dataCentre;
  int copyEngines;
  int singleToDoubleRatio;
  int persistingL2Bytes;
  int localityDomains;
  int smsPerDomain;  // 0 for all of them
  int pciDevice;
  int pciSubsystem;
};

// clang-format off
constexpr std::array<Board, 7> kBoards{{
  {"t4",      true,  3, 32, 0,               1, 0,   0x1eb8, 0x12a2},
  {"a100",    true,  3, 2,  25 * kMiB,       1, 0,   0x20b2, 0x1463},
  {"rtx4090", false, 2, 64, 99 * kMiB / 2,   1, 0,   0x2684, 0x165b},
  {"h100",    true,  3, 2,  125 * kMiB / 4,  1, 0,   0x2330, 0x16c1},
  {"b200",    true,  4, 2,  1265 * kMiB / 16, 2, 70,  0x2901, 0x1999},
  {"rtx5090", false, 2, 64, 60 * kMiB,       1, 0,   0x2b85, 0x2057},
  {"rubin",   true,  4, 4,  315 * kMiB / 4,  2, 100, 0,      0},
}};
// clang-format on

const Board& boardOf(const GpuProfile& gpu) {
  const auto* board = std::ranges::find(kBoards, gpu.id, &Board::id);
  if (board == kBoards.end()) internalError("a GPU profile has no board");
  return *board;
}

struct Row {
  CUdevice_attribute attribute;
  int value;
  int since = 13000;  // the first driver that knows it
};

int pciId(int device) { return static_cast<int>((static_cast<unsigned>(device) << 16) | kNvidiaVendor); }

auto attributeRows(const GpuProfile& gpu, int index, Link link) {
  const Board& board = boardOf(gpu);
  const int dataCentre = board.dataCentre ? 1 : 0;
  const int ampere = gpu.sm >= 80 ? 1 : 0;
  const int hopper = gpu.sm >= 90 ? 1 : 0;
  const auto linked = [&](LinkFeature feature) { return has(feature, gpu, link) ? 1 : 0; };
  const int decompresses = gpu.sm / 10 == 10 ? 1 : 0;
  constexpr int kAllDecompressors = CU_MEM_DECOMPRESS_ALGORITHM_DEFLATE | CU_MEM_DECOMPRESS_ALGORITHM_SNAPPY |
                                    CU_MEM_DECOMPRESS_ALGORITHM_LZ4;
#define ROW(name, ...) \
  Row { CU_DEVICE_ATTRIBUTE_##name, __VA_ARGS__ }
  return std::to_array({
      ROW(MAX_THREADS_PER_BLOCK, kMostThreadsPerBlock),
      ROW(MAX_BLOCK_DIM_X, kMostThreadsPerBlock),
      ROW(MAX_BLOCK_DIM_Y, kMostThreadsPerBlock),
      ROW(MAX_BLOCK_DIM_Z, kMostBlockDepth),
      ROW(MAX_GRID_DIM_X, kMostGridWidth),
      ROW(MAX_GRID_DIM_Y, kMostGridHeight),
      ROW(MAX_GRID_DIM_Z, kMostGridHeight),
      ROW(MAX_SHARED_MEMORY_PER_BLOCK, kPortableSharedBytes),
      ROW(TOTAL_CONSTANT_MEMORY, 64 * kKiB),
      ROW(WARP_SIZE, kWarpSize),
      ROW(MAX_PITCH, kMostPitchBytes),
      ROW(MAX_REGISTERS_PER_BLOCK, kRegistersPerSm),
      ROW(CLOCK_RATE, gpu.clockKilohertz),
      ROW(TEXTURE_ALIGNMENT, kTextureAlignment),
      ROW(GPU_OVERLAP, 1),
      ROW(MULTIPROCESSOR_COUNT, gpu.smCount),
      ROW(KERNEL_EXEC_TIMEOUT, 0),
      ROW(INTEGRATED, 0),
      ROW(CAN_MAP_HOST_MEMORY, 1),
      ROW(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT),
      ROW(MAXIMUM_TEXTURE1D_WIDTH, 131072),
      ROW(MAXIMUM_TEXTURE2D_WIDTH, 131072),
      ROW(MAXIMUM_TEXTURE2D_HEIGHT, 65536),
      ROW(MAXIMUM_TEXTURE3D_WIDTH, 16384),
      ROW(MAXIMUM_TEXTURE3D_HEIGHT, 16384),
      ROW(MAXIMUM_TEXTURE3D_DEPTH, 16384),
      ROW(MAXIMUM_TEXTURE2D_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, 32768),
      ROW(MAXIMUM_TEXTURE2D_LAYERED_LAYERS, 2048),
      ROW(SURFACE_ALIGNMENT, kTextureAlignment),
      ROW(CONCURRENT_KERNELS, 1),
      ROW(ECC_ENABLED, dataCentre),
      ROW(PCI_BUS_ID, index + 1),
      ROW(PCI_DEVICE_ID, 0),
      ROW(TCC_DRIVER, 0),
      ROW(MEMORY_CLOCK_RATE, gpu.memoryClockKilohertz),
      ROW(GLOBAL_MEMORY_BUS_WIDTH, gpu.memoryBusBits),
      ROW(L2_CACHE_SIZE, gpu.l2Bytes),
      ROW(MAX_THREADS_PER_MULTIPROCESSOR, gpu.threadsPerSm),
      ROW(ASYNC_ENGINE_COUNT, board.copyEngines),
      ROW(UNIFIED_ADDRESSING, 1),
      ROW(MAXIMUM_TEXTURE1D_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURE1D_LAYERED_LAYERS, 2048),
      ROW(CAN_TEX2D_GATHER, 1),
      ROW(MAXIMUM_TEXTURE2D_GATHER_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURE2D_GATHER_HEIGHT, 32768),
      ROW(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE, 8192),
      ROW(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE, 8192),
      ROW(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE, 32768),
      ROW(PCI_DOMAIN_ID, 0),
      ROW(TEXTURE_PITCH_ALIGNMENT, 32),
      ROW(MAXIMUM_TEXTURECUBEMAP_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS, 2046),
      ROW(MAXIMUM_SURFACE1D_WIDTH, 32768),
      ROW(MAXIMUM_SURFACE2D_WIDTH, 131072),
      ROW(MAXIMUM_SURFACE2D_HEIGHT, 65536),
      ROW(MAXIMUM_SURFACE3D_WIDTH, 16384),
      ROW(MAXIMUM_SURFACE3D_HEIGHT, 16384),
      ROW(MAXIMUM_SURFACE3D_DEPTH, 16384),
      ROW(MAXIMUM_SURFACE1D_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_SURFACE1D_LAYERED_LAYERS, 2048),
      ROW(MAXIMUM_SURFACE2D_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_SURFACE2D_LAYERED_HEIGHT, 32768),
      ROW(MAXIMUM_SURFACE2D_LAYERED_LAYERS, 2048),
      ROW(MAXIMUM_SURFACECUBEMAP_WIDTH, 32768),
      ROW(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH, 32768),
      ROW(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS, 2046),
      ROW(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 1 << 28),
      ROW(MAXIMUM_TEXTURE2D_LINEAR_WIDTH, 131072),
      ROW(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, 65000),
      ROW(MAXIMUM_TEXTURE2D_LINEAR_PITCH, 2097120),
      ROW(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, 32768),
      ROW(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT, 32768),
      ROW(COMPUTE_CAPABILITY_MAJOR, gpu.sm / 10),
      ROW(COMPUTE_CAPABILITY_MINOR, gpu.sm % 10),
      ROW(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, 32768),
      ROW(STREAM_PRIORITIES_SUPPORTED, 1),
      ROW(GLOBAL_L1_CACHE_SUPPORTED, 1),
      ROW(LOCAL_L1_CACHE_SUPPORTED, 1),
      ROW(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, gpu.sharedBytesPerSm),
      ROW(MAX_REGISTERS_PER_MULTIPROCESSOR, kRegistersPerSm),
      ROW(MANAGED_MEMORY, 1),
      ROW(MULTI_GPU_BOARD, 0),
      ROW(MULTI_GPU_BOARD_GROUP_ID, index),
      ROW(HOST_NATIVE_ATOMIC_SUPPORTED, 0),
      ROW(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, board.singleToDoubleRatio),
      ROW(PAGEABLE_MEMORY_ACCESS, 0),
      ROW(CONCURRENT_MANAGED_ACCESS, 1),
      ROW(COMPUTE_PREEMPTION_SUPPORTED, 1),
      ROW(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
      ROW(CAN_USE_STREAM_MEM_OPS_V1, 0),
      ROW(CAN_USE_64_BIT_STREAM_MEM_OPS_V1, 0),
      ROW(CAN_USE_STREAM_WAIT_VALUE_NOR_V1, 0),
      ROW(COOPERATIVE_LAUNCH, 1),
      ROW(COOPERATIVE_MULTI_DEVICE_LAUNCH, 1),
      ROW(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu.sharedBytesPerBlockOptIn),
      ROW(CAN_FLUSH_REMOTE_WRITES, 0),
      ROW(HOST_REGISTER_SUPPORTED, 1),
      ROW(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0),
      ROW(DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 0),
      ROW(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ROW(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1),
      ROW(HANDLE_TYPE_WIN32_HANDLE_SUPPORTED, 0),
      ROW(HANDLE_TYPE_WIN32_KMT_HANDLE_SUPPORTED, 0),
      ROW(MAX_BLOCKS_PER_MULTIPROCESSOR, gpu.blocksPerSm),
      ROW(GENERIC_COMPRESSION_SUPPORTED, ampere),
      ROW(MAX_PERSISTING_L2_CACHE_SIZE, board.persistingL2Bytes),
      ROW(MAX_ACCESS_POLICY_WINDOW_SIZE, ampere * ((128 * kMiB) - (4 * kKiB))),
      ROW(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, dataCentre),
      ROW(RESERVED_SHARED_MEMORY_PER_BLOCK, gpu.reservedSharedBytesPerBlock),
      ROW(SPARSE_CUDA_ARRAY_SUPPORTED, 1),
      ROW(READ_ONLY_HOST_REGISTER_SUPPORTED, 1),
      ROW(TIMELINE_SEMAPHORE_INTEROP_SUPPORTED, 1),
      ROW(MEMORY_POOLS_SUPPORTED, 1),
      ROW(GPU_DIRECT_RDMA_SUPPORTED, dataCentre),
      ROW(GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST),
      ROW(GPU_DIRECT_RDMA_WRITES_ORDERING, dataCentre * ampere * CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER),
      ROW(MEMPOOL_SUPPORTED_HANDLE_TYPES,
          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR |
              (linked(LinkFeature::FabricHandles) * CU_MEM_HANDLE_TYPE_FABRIC)),
      ROW(CLUSTER_LAUNCH, hopper),
      ROW(DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED, 1),
      ROW(CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
      ROW(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
      ROW(DMA_BUF_SUPPORTED, dataCentre),
      ROW(IPC_EVENT_SUPPORTED, 1),
      ROW(MEM_SYNC_DOMAIN_COUNT, hopper == 1 ? 4 : 1),
      ROW(TENSOR_MAP_ACCESS_SUPPORTED, hopper),
      ROW(HANDLE_TYPE_FABRIC_SUPPORTED, linked(LinkFeature::FabricHandles)),
      ROW(UNIFIED_FUNCTION_POINTERS, hopper),
      ROW(NUMA_CONFIG, CU_DEVICE_NUMA_CONFIG_NONE),
      ROW(NUMA_ID, -1),
      ROW(MULTICAST_SUPPORTED, linked(LinkFeature::Multicast)),
      ROW(MPS_ENABLED, 0),
      ROW(HOST_NUMA_ID, 0),
      ROW(D3D12_CIG_SUPPORTED, 0),
      ROW(MEM_DECOMPRESS_ALGORITHM_MASK, decompresses * kAllDecompressors),
      ROW(MEM_DECOMPRESS_MAXIMUM_LENGTH, decompresses * 4 * kMiB),
      ROW(VULKAN_CIG_SUPPORTED, 0),
      ROW(GPU_PCI_DEVICE_ID, pciId(board.pciDevice)),
      ROW(GPU_PCI_SUBSYSTEM_ID, pciId(board.pciSubsystem)),
      ROW(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ROW(HOST_NUMA_MEMORY_POOLS_SUPPORTED, 1),
      ROW(HOST_NUMA_MULTINODE_IPC_SUPPORTED, 0),
      ROW(HOST_MEMORY_POOLS_SUPPORTED, 1),
      ROW(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ROW(HOST_ALLOC_DMA_BUF_SUPPORTED, 0),
      ROW(ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED, 0),
      ROW(ATOMIC_REDUCTION_SUPPORTED, hopper, 13010),
      ROW(LOCALITY_DOMAIN_COUNT, board.localityDomains, 13040),
      ROW(MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK, gpu.oversizedSharedBytesPerBlock, 13040),
      ROW(D3D12_CIG_STREAMS_SUPPORTED, 0, 13020),
      ROW(DMA_BUF_MMAP_SUPPORTED, 0, 13030),
      ROW(LOGICAL_ENDPOINT_UNICAST_SUPPORTED, linked(LinkFeature::Endpoints), 13030),
      ROW(LOGICAL_ENDPOINT_MULTICAST_SUPPORTED, linked(LinkFeature::MulticastEndpoints), 13030),
      ROW(LOGICAL_ENDPOINT_COUNTED_OPS_SUPPORTED, linked(LinkFeature::Endpoints), 13030),
      ROW(LOGICAL_ENDPOINT_UNICAST_ACCESS_ON_OWNER_DEVICE_SUPPORTED, linked(LinkFeature::Endpoints), 13030),
      ROW(LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT, board.smsPerDomain == 0 ? gpu.smCount : board.smsPerDomain,
          13040),
      ROW(LOGICAL_ENDPOINT_SUPPORTED_HANDLE_TYPES,
          linked(LinkFeature::Endpoints) * linked(LinkFeature::FabricHandles) *
              CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_FABRIC,
          13040),
      ROW(VULKAN_CIG_STREAMS_SUPPORTED, 0, 13050),
      ROW(TENSOR_MAP_LARGE_TENSOR_MIN_SIZE, gpu.sm >= 100 ? 128 * kKiB : INT_MAX, 13050),
      ROW(GPU_DIRECT_RDMA_WITH_LOCALIZED_MEMORY_SUPPORTED, 0, 13050),
  });
#undef ROW
}

}  // namespace

std::optional<int> deviceAttribute(const GpuProfile& gpu, const DriverProfile& driver, int index,
                                   CUdevice_attribute attribute, std::optional<Link> link) {
  const auto rows = attributeRows(gpu, index, link.value_or(usualLink(gpu)));
  static_assert(std::tuple_size_v<decltype(rows)> == CU_DEVICE_ATTRIBUTE_MAX - 1, "an attribute has no row");
  const auto* row = std::ranges::find(rows, attribute, &Row::attribute);
  if (row == rows.end() || row->since > driver.cudaVersion) return std::nullopt;
  return row->value;
}

std::string deviceUuid(const GpuProfile& gpu, int index) {
  std::string digits = contentHash(fmt::format("nogpu {} {}", gpu.id, index));
  for (const int position : {20, 16, 12, 8}) digits.insert(position, "-");
  return "GPU-" + digits;
}

bool supportsPeerAccess(const GpuProfile& gpu) { return boardOf(gpu).dataCentre; }

}  // namespace nogpu::machine
