// Errors, versions, the driver's entry points and the profiler's switches.
#include <cudaProfiler.h>
#include <cuda_profiler_api.h>

#include <algorithm>
#include <array>

#include "driver/extension.hpp"
#include "runtime/entry.hpp"
#include "runtime/generated.hpp"

using namespace nogpu::runtime;

namespace {

constexpr const char* kUnknownCode = "unrecognized error code";

struct Description {
  cudaError_t code;
  const char* text;
};

// The codes that the driver lacks. Programs match the commonest of these, so those keep CUDA's wording.
constexpr auto kDescriptions = std::to_array<Description>({
    {cudaErrorInvalidConfiguration, "invalid configuration argument"},
    {cudaErrorInvalidPitchValue, "invalid pitch argument"},
    {cudaErrorInvalidSymbol, "invalid device symbol"},
    {cudaErrorInvalidHostPointer, "invalid host pointer"},
    {cudaErrorInvalidDevicePointer, "invalid device pointer"},
    {cudaErrorInvalidTexture, "invalid texture reference"},
    {cudaErrorInvalidChannelDescriptor, "invalid channel descriptor"},
    {cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"},
    {cudaErrorInvalidFilterSetting, "linear filtering needs floating-point texels"},
    {cudaErrorInvalidNormSetting, "these texels cannot be read as normalized floats"},
    {cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"},
    {cudaErrorMissingConfiguration, "__global__ function call is not configured"},
    {cudaErrorLaunchMaxDepthExceeded, "launches are nested too deeply"},
    {cudaErrorLaunchPendingCountExceeded, "too many launches from the device are pending"},
    {cudaErrorInvalidDeviceFunction, "invalid device function"},
});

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
  return name != nullptr ? name : kUnknownCode;
}

const char* cudaGetErrorString(cudaError_t error) {
  const auto* own = std::ranges::find(kDescriptions, error, &Description::code);
  if (own != kDescriptions.end()) return own->text;
  const char* text = nullptr;
  const bool shared = errorName(error) != nullptr && call(cuGetErrorString, error, &text) == CUDA_SUCCESS;
  return shared ? text : cudaGetErrorName(error);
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
