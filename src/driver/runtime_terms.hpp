#pragma once

// Answers in the Runtime API's terms, which libcudart gives to the host and the driver gives to kernels.

#include <cuda.h>
#include <driver_types.h>

#include <array>
#include <utility>

namespace nogpu::driver {

inline constexpr const char* kUnknownErrorCode = "unrecognized error code";

// The codes that the driver lacks. Programs match the commonest of these, so those keep CUDA's wording.
inline constexpr auto kRuntimeErrorTexts = std::to_array<std::pair<cudaError_t, const char*>>({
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

// `name` is null if the runtime has no such code.
inline const char* runtimeErrorText(cudaError_t error, const char* name) {
  if (name == nullptr) return kUnknownErrorCode;
  for (const auto& [code, text] : kRuntimeErrorTexts) {
    if (code == error) return text;
  }
  const char* text = nullptr;
  return cuGetErrorString(static_cast<CUresult>(error), &text) == CUDA_SUCCESS ? text : name;
}

// `read` gives the value of a CUfunction_attribute.
template <typename Read>
cudaFuncAttributes runtimeAttributes(const Read& read) {
  return {
      static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
      static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)),
      static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)),
      read(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      read(CU_FUNC_ATTRIBUTE_NUM_REGS),
      read(CU_FUNC_ATTRIBUTE_PTX_VERSION),
      read(CU_FUNC_ATTRIBUTE_BINARY_VERSION),
      read(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA),
      read(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
      read(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
      read(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET),
      read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
      read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
      read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH),
      read(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE),
      read(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED),
      read(CU_FUNC_ATTRIBUTE_DEVICE_NODE_UPDATE_SUPPORTED),
      static_cast<cudaSharedMemoryMode>(read(CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE)),
  };
}

}  // namespace nogpu::driver
