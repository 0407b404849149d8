#include "driver/function_attributes.hpp"

#include <cuda_occupancy.h>

#include <algorithm>

#include "machine/attributes.hpp"

namespace nogpu::driver {
namespace {

int sharedBytesPerBlock(CUsharedMemoryMode mode) {
  const machine::GpuProfile& gpu = state().gpu;
  if (mode == CU_SHARED_MEMORY_MODE_REQUIRE_PORTABLE) return machine::kPortableSharedBytes;
  const bool oversized = mode >= CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY;
  return std::max(gpu.sharedBytesPerBlockOptIn, oversized ? gpu.oversizedSharedBytesPerBlock : 0);
}

CUsharedMemoryMode sharedMemoryMode(const FunctionSettings& settings) {
  return static_cast<CUsharedMemoryMode>(
      settings.attributes[CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE].value_or(0));
}

int staticSharedBytes(const Kernel& kernel) { return static_cast<int>(kernel.info().staticSharedBytes); }

int mostThreads(Kernel& kernel) {
  std::uint64_t most = mostThreadsByRegisters(kernel);
  for (const auto& bound : {kernel.info().maxThreads, kernel.info().requiredThreads}) {
    if (bound) most = std::min(most, bound->count());
  }
  return static_cast<int>(most);
}

int compiledClusterSize(const Kernel& kernel, CUfunction_attribute attribute) {
  const Dim3 cluster = kernel.info().requiredCluster.value_or(Dim3{0, 0, 0});
  const std::array sizes{cluster.x, cluster.y, cluster.z};
  return static_cast<int>(sizes.at(attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH));
}

cudaOccDeviceProp occupancyProperties(const machine::GpuProfile& gpu) {
  cudaOccDeviceProp properties;
  properties.computeMajor = gpu.sm / 10;
  properties.computeMinor = gpu.sm % 10;
  properties.maxThreadsPerBlock = machine::kMostThreadsPerBlock;
  properties.maxThreadsPerMultiprocessor = gpu.threadsPerSm;
  properties.regsPerBlock = machine::kRegistersPerSm;
  properties.regsPerMultiprocessor = machine::kRegistersPerSm;
  properties.warpSize = machine::kWarpSize;
  properties.sharedMemPerBlock = machine::kPortableSharedBytes;
  properties.sharedMemPerMultiprocessor = gpu.sharedBytesPerSm;
  properties.numSms = gpu.smCount;
  properties.sharedMemPerBlockOptin = gpu.sharedBytesPerBlockOptIn;
  properties.reservedSharedMemPerBlock = gpu.reservedSharedBytesPerBlock;
  return properties;
}

}  // namespace

int functionAttribute(Kernel& kernel, const FunctionSettings& settings, CUfunction_attribute attribute) {
  require(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX);
  const std::optional<int> chosen = settings.attributes[attribute];
  const image::Selection& code = kernel.library().selection();
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return mostThreads(kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return staticSharedBytes(kernel);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return static_cast<int>(kernel.info().constantBytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(kernel.resources().stackBytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kernel.resources().registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:  // the virtual architecture, in spite of its name
      return kernel.info().target.sm;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return code.cubin.empty() ? state().gpu.sm : code.cubinTarget.sm;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return mostDynamicSharedBytes(kernel, settings);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return chosen.value_or(CU_SHAREDMEM_CARVEOUT_DEFAULT);
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
      return kernel.info().requiredCluster || kernel.info().explicitCluster ? 1 : 0;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return chosen.value_or(compiledClusterSize(kernel, attribute));
    default:
      return chosen.value_or(0);
  }
}

void checkAttributeValue(const Kernel& kernel, const FunctionSettings& settings,
                         CUfunction_attribute attribute, int value) {
  const auto requireWithin = [value](int least, int most) { require(value >= least && value <= most); };
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      if (const int most = sharedBytesPerBlock(sharedMemoryMode(settings)) - staticSharedBytes(kernel);
          value < 0 || value > most) {
        fail(CUDA_ERROR_INVALID_VALUE,
             "kernel {} can have {} bytes of dynamic shared memory on the {}, not {}", kernel.info().name,
             most, state().gpu.name, value);
      }
      break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      requireWithin(CU_SHAREDMEM_CARVEOUT_DEFAULT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
      break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      require(!kernel.info().requiredCluster, CUDA_ERROR_NOT_PERMITTED);
      require(value >= 0);
      break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      requireWithin(0, 1);
      break;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      requireWithin(0, CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
      break;
    case CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE:
      requireWithin(0, CU_SHARED_MEMORY_MODE_PREFER_OVERSIZED_SHARED_MEMORY);
      break;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

void checkCacheConfig(CUfunc_cache config) { require(config >= 0 && config <= CU_FUNC_CACHE_PREFER_EQUAL); }

// A warp takes registers in units of 256, from one of the SM's four equal register files.
int mostThreadsByRegisters(Kernel& kernel) {
  constexpr int kRegisterFiles = 4;
  const std::uint64_t perThread = std::max(1, kernel.resources().registers);
  const auto perWarp = static_cast<int>(alignUp(perThread * machine::kWarpSize, 256));
  const int warps = machine::kRegistersPerSm / kRegisterFiles / perWarp * kRegisterFiles;
  return std::min(machine::kMostThreadsPerBlock, warps * machine::kWarpSize);
}

int mostDynamicSharedBytes(const Kernel& kernel, const FunctionSettings& settings) {
  const CUsharedMemoryMode mode = sharedMemoryMode(settings);
  if (mode != CU_SHARED_MEMORY_MODE_DEFAULT)
    return std::max(0, sharedBytesPerBlock(mode) - staticSharedBytes(kernel));
  return settings.attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES].value_or(
      std::max(0, machine::kPortableSharedBytes - staticSharedBytes(kernel)));
}

int blocksPerSm(Kernel& kernel, const FunctionSettings& settings, int threads,
                std::uint64_t dynamicSharedBytes) {
  const machine::GpuProfile& gpu = state().gpu;
  const int mostDynamic = mostDynamicSharedBytes(kernel, settings);
  if (threads > mostThreadsByRegisters(kernel) || std::cmp_greater(dynamicSharedBytes, mostDynamic)) return 0;
  // NVIDIA's calculator does not know the oversized mode, in which one block has the SM to itself.
  if (std::cmp_greater(dynamicSharedBytes + staticSharedBytes(kernel), gpu.sharedBytesPerBlockOptIn))
    return 1;

  cudaOccFuncAttributes attributes;
  attributes.maxThreadsPerBlock = machine::kMostThreadsPerBlock;
  attributes.numRegs = kernel.resources().registers;
  attributes.sharedSizeBytes = staticSharedBytes(kernel);
  attributes.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  attributes.maxDynamicSharedSizeBytes = mostDynamic;
  attributes.numBlockBarriers = 1;
  cudaOccDeviceState preferences;
  preferences.cacheConfig =
      static_cast<cudaOccCacheConfig>(settings.cacheConfig.value_or(CU_FUNC_CACHE_PREFER_NONE));
  preferences.carveoutConfig =
      functionAttribute(kernel, settings, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  const cudaOccDeviceProp properties = occupancyProperties(gpu);
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes, &preferences, threads,
                                              dynamicSharedBytes) != CUDA_OCC_SUCCESS) {
    internalError(fmt::format("the toolkit's occupancy calculator refuses the {}", gpu.name));
  }
  return std::min(result.activeBlocksPerMultiprocessor, gpu.blocksPerSm);
}

}  // namespace nogpu::driver
