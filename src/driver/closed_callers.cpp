#include "driver/closed_callers.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "support/log.hpp"

namespace nogpu::driver {
namespace {

Dl_info binaryHolding(const void* code) {
  Dl_info info{.dli_fname = ""};
  dladdr(code, &info);
  return info;
}

// Empty if the stack does not show it.
std::filesystem::path callingBinary() {
  std::array<void*, 16> frames{};
  const int count = backtrace(frames.data(), frames.size());
  const void* own = binaryHolding(reinterpret_cast<void*>(&callingBinary)).dli_fbase;
  bool inDriver = false;  // a sanitizer puts frames of its own first
  for (int i = 0; i < count; ++i) {
    const Dl_info binary = binaryHolding(frames.at(i));
    if (binary.dli_fbase != own && inDriver) return binary.dli_fname;
    inDriver = binary.dli_fbase == own;
  }
  return {};
}

}  // namespace

void explainExportTable() {
  // NVIDIA's compilers ask too, and work without an answer.
  constexpr std::array<std::string_view, 3> kCompilers{"libnvJitLink.so", "libnvrtc.so", "libnvvm.so"};
  const std::filesystem::path caller = callingBinary();
  const std::string name = caller.filename();
  if (std::ranges::any_of(kCompilers, [&](std::string_view compiler) { return name.starts_with(compiler); }))
    return;

  const bool isPythonModule = name.find(".cpython-") != std::string::npos || name.ends_with(".abi3.so");
  logLineOnce(fmt::format(
      "{} holds NVIDIA's static CUDA runtime, or another closed NVIDIA library, which needs the undocumented "
      "cuGetExportTable. {}",
      caller.empty() ? "this program" : caller.string(),
      isPythonModule ? "Build the package from source under `nogpu run`, as docs/python.md describes"
                     : "Rebuild it under `nogpu run`, with `nogpu nvcc`, or with `nvcc -cudart shared`"));
}

}  // namespace nogpu::driver
