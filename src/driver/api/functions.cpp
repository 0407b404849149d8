// Attributes and occupancy of functions and kernels.
#include <algorithm>

#include "driver/function_attributes.hpp"
#include "driver/green_context.hpp"
#include "driver/module.hpp"
#include "machine/attributes.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

std::shared_ptr<Kernel> kernelOn(CUkernel handle, CUdevice device) {
  state().device(device);
  return state().kernels.get(handle);
}

// For questions that need no context.
std::shared_ptr<Kernel> kernelOf(CUfunction handle) {
  if (const auto function = state().functions.find(handle)) return {function, &function->kernel()};
  return state().kernels.get(reinterpret_cast<CUkernel>(handle));
}

void reportParameter(const Kernel& kernel, std::size_t index, std::size_t* offset, std::size_t* size) {
  require(index < kernel.info().parameters.size());
  deref(offset) = kernel.info().parameters[index].offset;
  setIfAsked(size, kernel.info().parameters[index].size);
}

// Occupancy follows the context's cache preference where the function has none.
FunctionSettings occupancySettings(const Function& function) {
  FunctionSettings settings = function.settings();
  if (settings.cacheConfig.value_or(CU_FUNC_CACHE_PREFER_NONE) == CU_FUNC_CACHE_PREFER_NONE) {
    settings.cacheConfig = function.module().owner.context()->cacheConfig;
  }
  return settings;
}

}  // namespace

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return entry([&] {
    const auto function = resolveFunction(handle);
    deref(value) = functionAttribute(function->kernel(), function->settings(), attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return entry([&] { resolveFunction(function)->setAttribute(attribute, value); });
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
  return entry([&] { resolveFunction(function)->setCacheConfig(config); });
}

// As cuCtxSetSharedMemConfig: the bank size is fixed.
CUresult cuFuncSetSharedMemConfig(CUfunction function, CUsharedconfig config) {
  return entry([&] {
    resolveFunction(function);
    require(config <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return entry([&] { deref(module) = state().functions.get(function)->module().handle(); });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return entry([&] { deref(name) = kernelOf(function)->info().name.c_str(); });
}

CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset, std::size_t* size) {
  return entry([&] { reportParameter(*kernelOf(function), index, offset, size); });
}

CUresult cuFuncGetParamCount(CUfunction function, std::size_t* count) {
  return entry([&] { deref(count) = kernelOf(function)->info().parameters.size(); });
}

// A function that has a handle is ready to launch.
CUresult cuFuncIsLoaded(CUfunctionLoadingState* loadingState, CUfunction function) {
  return entry([&] {
    resolveFunction(function);
    deref(loadingState) = CU_FUNCTION_LOADING_STATE_LOADED;
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return entry([&] { resolveFunction(function)->kernel().code(); });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  return entry([&] {
    const auto kernel = state().kernels.get(handle);
    deref(function) =
        resolveContext()->moduleOf(kernel->library().shared_from_this())->function(*kernel)->handle();
  });
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  return entry([&] { deref(library) = state().kernels.get(kernel)->library().handle(); });
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle, CUdevice device) {
  return entry([&] {
    const auto kernel = kernelOn(handle, device);
    deref(value) = functionAttribute(*kernel, kernel->settings(device), attribute);
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  return entry([&] { kernelOn(kernel, device)->setAttribute(device, attribute, value); });
}

CUresult cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache config, CUdevice device) {
  return entry([&] { kernelOn(kernel, device)->setCacheConfig(device, config); });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return entry([&] { deref(name) = state().kernels.get(kernel)->info().name.c_str(); });
}

CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t index, std::size_t* offset, std::size_t* size) {
  return entry([&] { reportParameter(*state().kernels.get(kernel), index, offset, size); });
}

CUresult cuKernelGetParamCount(CUkernel kernel, std::size_t* count) {
  return entry([&] { deref(count) = state().kernels.get(kernel)->info().parameters.size(); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle, int threads,
                                                              std::size_t sharedBytes, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    require(threads > 0);
    const auto function = resolveFunction(handle);
    deref(blocks) = blocksPerSm(function->kernel(), occupancySettings(*function), threads, sharedBytes);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t sharedBytes) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, sharedBytes, 0);
}

// The largest block among those that keep the most threads resident.
CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* gridSize, int* blockSize, CUfunction handle,
                                                   CUoccupancyB2DSize sharedBytesFor, std::size_t sharedBytes,
                                                   int limit, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    require(limit >= 0);
    const auto function = resolveFunction(handle);
    const FunctionSettings settings = occupancySettings(*function);
    int most = functionAttribute(function->kernel(), settings, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    if (limit > 0) most = std::min(most, limit);
    int bestThreads = 0;
    int bestBlocks = 0;
    for (int threads = most; threads > 0; threads = (threads - 1) / machine::kWarpSize * machine::kWarpSize) {
      const int blocks = blocksPerSm(function->kernel(), settings, threads,
                                     sharedBytesFor != nullptr ? sharedBytesFor(threads) : sharedBytes);
      if (blocks * threads <= bestBlocks * bestThreads) continue;
      bestThreads = threads;
      bestBlocks = blocks;
    }
    const auto policy = findCurrentContext() ? policyOf() : nullptr;
    deref(gridSize) = bestBlocks * (policy ? policy->smCount : state().gpu.smCount);
    deref(blockSize) = bestThreads;
  });
}

CUresult cuOccupancyMaxPotentialBlockSize(int* gridSize, int* blockSize, CUfunction function,
                                          CUoccupancyB2DSize sharedBytesFor, std::size_t sharedBytes,
                                          int limit) {
  return cuOccupancyMaxPotentialBlockSizeWithFlags(gridSize, blockSize, function, sharedBytesFor, sharedBytes,
                                                   limit, 0);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(std::size_t* bytes, CUfunction handle, int blocks,
                                                 int threads) {
  return entry([&] {
    const auto function = resolveFunction(handle);
    const FunctionSettings settings = occupancySettings(*function);
    const auto fits = [&](int shared) {
      return blocksPerSm(function->kernel(), settings, threads, shared) >= blocks;
    };
    require(blocks > 0 && threads > 0 && fits(0));
    int fitting = 0;
    for (int tooMany = mostDynamicSharedBytes(function->kernel(), settings) + 1; tooMany - fitting > 1;) {
      const int middle = (fitting + tooMany) / 2;
      (fits(middle) ? fitting : tooMany) = middle;
    }
    deref(bytes) = fitting;
  });
}
