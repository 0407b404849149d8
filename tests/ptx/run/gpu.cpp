#include "gpu.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "../spellings.hpp"

namespace nogpu::ptx::testing {
namespace {

CUcontext context = nullptr;

int deviceSm() {
  useContext();
  int major = 0;
  int minor = 0;
  require(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  require(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  return (10 * major) + minor;
}

}  // namespace

void require(CUresult status) {
  if (status != CUDA_SUCCESS)
    throw std::runtime_error(fmt::format("CUDA error {}", static_cast<int>(status)));
}

void useContext() {
  if (context != nullptr) return;
  require(cuInit(0));
  require(cuCtxCreate(&context, nullptr, 0, 0));
}

void replaceContext() {
  require(cuCtxDestroy(context));
  context = nullptr;
  useContext();
}

DeviceBytes::DeviceBytes(std::size_t size, const void* contents) : size_(size) {
  useContext();
  require(cuMemAlloc(&address_, size));
  require(contents != nullptr ? cuMemcpyHtoD(address_, contents, size) : cuMemsetD8(address_, 0, size));
}

LoadedModule::LoadedModule(const std::string& text) {
  useContext();
  require(cuModuleLoadData(&module_, text.c_str()));
}

CUresult LoadedModule::tryRun(const std::string& kernel, unsigned blocks, unsigned threads,
                              std::vector<std::uint64_t> arguments) const {
  CUfunction function = nullptr;
  require(cuModuleGetFunction(&function, module_, kernel.c_str()));
  std::vector<void*> pointers;
  pointers.reserve(arguments.size());
  for (std::uint64_t& argument : arguments) pointers.push_back(&argument);
  const CUresult launched =
      cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, nullptr, pointers.data(), nullptr);
  return launched != CUDA_SUCCESS ? launched : cuCtxSynchronize();
}

bool isTestedHere(machine::Target target) {
  for (const int sm : {90, 100, 107, 120}) {
    if (machine::ptxRunsOn(target, sm)) return sm == deviceSm();
  }
  throw std::logic_error("no profile runs " + targetName(target));
}

std::string kernelText(Dialect dialect, std::string_view body, std::string_view declarations) {
  return fmt::format(R"({}{}
.visible .entry k(.param .u64 source, .param .u64 target) {{
  {}
  .reg .b64 in, out;
  .reg .b32 tid;
  ld.param.u64 in, [source];
  ld.param.u64 out, [target];
  mov.u32 r0, %ctaid.x;
  mov.u32 r1, %ntid.x;
  mov.u32 tid, %tid.x;
  mad.lo.u32 tid, r0, r1, tid;
{}
  ret;
}}
)",
                     headerFor(dialect), declarations, kRegisters, body);
}

}  // namespace nogpu::ptx::testing
