// Launches, and the attributes and occupancy of kernels.
#include <limits>
#include <vector>

#include "driver/runtime_terms.hpp"
#include "machine/attributes.hpp"
#include "machine/features.hpp"
#include "runtime/registry.hpp"
#include "support/per_thread.hpp"

using namespace nogpu::runtime;

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t sharedBytes;
  cudaStream_t stream;
};

// A stack, because the arguments of one launch may be computed by another.
std::vector<Configuration>& configurations() { return nogpu::perThread<std::vector<Configuration>>(); }

bool fitsAnyKernel(dim3 grid, dim3 block) {
  using namespace nogpu::machine;
  const auto within = [](unsigned long long size, unsigned most) { return size >= 1 && size <= most; };
  return within(grid.x, kMostGridWidth) && within(grid.y, kMostGridHeight) &&
         within(grid.z, kMostGridHeight) && within(block.z, kMostBlockDepth) &&
         within(1ULL * block.x * block.y, kMostThreadsPerBlock) &&
         within(1ULL * block.x * block.y * block.z, kMostThreadsPerBlock);
}

CUlaunchConfig driverConfig(const cudaLaunchConfig_t& config) {
  const auto sharedBytes =
      static_cast<unsigned>(std::min<size_t>(config.dynamicSmemBytes, std::numeric_limits<unsigned>::max()));
  return {config.gridDim.x,  config.gridDim.y,  config.gridDim.z,
          config.blockDim.x, config.blockDim.y, config.blockDim.z,
          sharedBytes,       config.stream,     as<CUlaunchAttribute*>(config.attrs),
          config.numAttrs};
}

CUfunction_attribute driverAttribute(cudaFuncAttribute attribute) {
  return attribute == cudaFuncAttributeSharedMemoryMode ? CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE
                                                        : as<CUfunction_attribute>(attribute);
}

}  // namespace

// Generated host code calls these four. Their header can be included only by such code.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  return entryBeforeInit([&] { configurations().push_back({grid, block, sharedBytes, stream}); });
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes, cudaStream_t* stream) {
  return entryBeforeInit([&] {
    auto& stack = configurations();
    require(!stack.empty(), cudaErrorMissingConfiguration);
    *grid = stack.back().grid;
    *block = stack.back().block;
    *sharedBytes = stack.back().sharedBytes;
    *stream = stack.back().stream;
    stack.pop_back();
  });
}

// The caller asks only once and ignores failure. So the host function is its own handle, and each launch
// reports what is wrong with the image.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* hostFunction) {
  *kernel = as<cudaKernel_t>(hostFunction);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t sharedBytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, sharedBytes, stream);
}
}
#pragma GCC diagnostic pop

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  return entry([&] {
    const CUlaunchConfig launch = driverConfig(deref(config));
    const CUresult result = cuLaunchKernelEx(&launch, findFunction(function), arguments, nullptr);
    require(result != CUDA_ERROR_INVALID_VALUE || fitsAnyKernel(config->gridDim, config->blockDim),
            cudaErrorInvalidConfiguration);
    return result;
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t sharedBytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, sharedBytes, stream};
  return cudaLaunchKernelExC(&config, function, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                        size_t sharedBytes, cudaStream_t stream) {
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  const cudaLaunchConfig_t config{grid, block, sharedBytes, stream, &cooperative, 1};
  return cudaLaunchKernelExC(&config, function, arguments);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return entry([&] {
    require(attributes != nullptr);
    CUfunction found = findFunction(function);
    int driver = 0;
    check(cuDriverGetVersion(&driver));
    const auto read = [&](CUfunction_attribute attribute) {
      int value = 0;
      // A field that the driver does not know stays zero.
      if (nogpu::machine::firstCudaFor(attribute) <= driver)
        check(cuFuncGetAttribute(&value, attribute, found));
      return value;
    };
    *attributes = nogpu::driver::runtimeAttributes(read);
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return entry([&] { return cuFuncSetAttribute(findFunction(function), driverAttribute(attribute), value); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value,
                                            int device) {
  return forwardWithoutContext(cuKernelSetAttribute, driverAttribute(attribute), value, kernel, device);
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  return entry([&] { return call(cuFuncSetCacheConfig, findFunction(function), config); });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig config) {
  return entry([&] { return call(cuFuncSetSharedMemConfig, findFunction(function), config); });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return entry([&] { return cuFuncGetName(name, findFunction(function)); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* size) {
  return entry([&] { return cuFuncGetParamInfo(findFunction(function), index, offset, size); });
}

cudaError_t cudaFuncGetParamCount(const void* function, size_t* count) {
  return entry([&] { return cuFuncGetParamCount(findFunction(function), count); });
}

cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return entry([&] { deref(kernel) = as<cudaKernel_t>(findFunction(function)); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* result, const void* function) {
  return entry([&] { return call(cuKernelGetFunction, result, findFunction(function)); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function,
                                                                   int threads, size_t sharedBytes,
                                                                   unsigned flags) {
  return entry([&] {
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, findFunction(function), threads,
                                                                sharedBytes, flags);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                          size_t sharedBytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, sharedBytes, 0);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* function, int blocks,
                                                      int threads) {
  return entry([&] {
    return cuOccupancyAvailableDynamicSMemPerBlock(bytes, findFunction(function), blocks, threads);
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                 const cudaLaunchConfig_t* config) {
  return entry([&] {
    const CUlaunchConfig launch = driverConfig(deref(config));
    return cuOccupancyMaxPotentialClusterSize(size, findFunction(function), &launch);
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
  return entry([&] {
    const CUlaunchConfig launch = driverConfig(deref(config));
    return cuOccupancyMaxActiveClusters(clusters, findFunction(function), &launch);
  });
}
