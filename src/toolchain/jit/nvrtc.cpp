// libnvrtc.so.13: NVIDIA's compiler, except that a cubin carries the PTX that it was assembled from.
#include <nvrtc.h>

#include <string>

#include "image/bytes.hpp"
#include "image/cubin.hpp"
#include "image/ptx_header.hpp"
#include "toolchain/jit/forwarding.hpp"

using namespace nogpu;
using namespace nogpu::toolchain;

namespace {

nvrtcResult readOutput(nvrtcProgram program, decltype(nvrtcGetPTXSize)* getSize, decltype(nvrtcGetPTX)* get,
                       std::string& output) {
  std::size_t size = 0;
  if (const nvrtcResult result = getSize(program, &size); result != NVRTC_SUCCESS) return result;
  output.resize(size);
  return size == 0 ? NVRTC_SUCCESS : get(program, output.data());
}

// Empty where NVRTC makes no cubin, as for a virtual architecture.
nvrtcResult readCubin(nvrtcProgram program, std::string& cubin) {
  nvrtcResult result = readOutput(program, WRAPPED(nvrtcGetCUBINSize), WRAPPED(nvrtcGetCUBIN), cubin);
  if (result != NVRTC_SUCCESS || cubin.empty()) return result;
  std::string ptx;
  result = readOutput(program, WRAPPED(nvrtcGetPTXSize), WRAPPED(nvrtcGetPTX), ptx);
  if (const auto target = image::ptxTarget(ptx)) {
    cubin = image::attachSource(cubin, {{std::string(image::beforeNull(ptx))}, *target});
  }
  return result;
}

}  // namespace

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return guarded([&] {
    if (size == nullptr) return WRAPPED(nvrtcGetCUBINSize)(program, size);
    std::string cubin;
    const nvrtcResult result = readCubin(program, cubin);
    if (result == NVRTC_SUCCESS) *size = cubin.size();
    return result;
  });
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* output) {
  return guarded([&] {
    if (output == nullptr) return WRAPPED(nvrtcGetCUBIN)(program, output);
    std::string cubin;
    const nvrtcResult result = readCubin(program, cubin);
    if (result == NVRTC_SUCCESS) cubin.copy(output, cubin.size());
    return result;
  });
}

// The one function that returns no status.
const char* nvrtcGetErrorString(nvrtcResult result) {
  const char* text = "NVRTC_ERROR_INTERNAL_ERROR";
  guarded([&] {
    text = WRAPPED(nvrtcGetErrorString)(result);
    return NVRTC_SUCCESS;
  });
  return text;
}
