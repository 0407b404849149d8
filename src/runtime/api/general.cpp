// Errors, versions, the driver's entry points and the profiler's switches.
#include <cudaProfiler.h>
#include <cuda_profiler_api.h>

#include <algorithm>
#include <array>

#include "driver/extension.hpp"
#include "driver/runtime_terms.hpp"
#include "runtime/entry.hpp"
#include "runtime/generated.hpp"

using namespace nogpu::runtime;

namespace {

// Whether the current context has failed for good with this error.
bool isSticky(cudaError_t error) {
  size_t ignored = 0;
  const bool isKernelFault = error >= cudaErrorIllegalAddress && error < cudaErrorNotPermitted;
  return isKernelFault && as<cudaError_t>(cuCtxGetLimit(&ignored, CU_LIMIT_STACK_SIZE)) == error;
}

bool defaultStreamIsPerThread() {
  const bool perThread = nogpuExchangePerThreadDefault(false);
  nogpuExchangePerThreadDefault(perThread);
  return perThread;
}

}  // namespace

cudaError_t cudaGetLastError() {
  const cudaError_t error = lastError();
  if (!isSticky(error)) lastError() = cudaSuccess;
  return error;
}

cudaError_t cudaPeekAtLastError() { return lastError(); }

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = errorName(error);
  return name != nullptr ? name : nogpu::driver::kUnknownErrorCode;
}

const char* cudaGetErrorString(cudaError_t error) {
  return nogpu::driver::runtimeErrorText(error, errorName(error));
}

cudaError_t cudaDriverGetVersion(int* version) {
  return record(as<cudaError_t>(cuDriverGetVersion(version)));
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return entryBeforeInit([&] { deref(version) = CUDART_VERSION; });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** address, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && defaultStreamIsPerThread()) flags = cudaEnablePerThreadDefaultStream;
  return forwardWithoutContext(cuGetProcAddress, symbol, address, version, flags, status);
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** address, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return entryBeforeInit([&] {
    int driver = 0;
    check(cuDriverGetVersion(&driver));
    return cudaGetDriverEntryPointByVersion(symbol, address, std::min(driver, CUDART_VERSION), flags, status);
  });
}

cudaError_t cudaProfilerStart() { return forward(cuProfilerStart); }

cudaError_t cudaProfilerStop() { return forward(cuProfilerStop); }
