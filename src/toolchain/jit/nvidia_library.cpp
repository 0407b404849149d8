#include "toolchain/jit/nvidia_library.hpp"

#include <dlfcn.h>

#include "support/error.hpp"

namespace nogpu::toolchain {

// Links are resolved because NVRTC looks for its builtins in its own folder.
NvidiaLibrary::NvidiaLibrary(const std::filesystem::path& path)
    : path_(std::filesystem::weakly_canonical(path)), handle_(dlopen(path_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot load NVIDIA's library: {}", dlerror());
}

void* NvidiaLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail(CUDA_ERROR_NOT_FOUND, "{} is too old to have {}", path_.string(), name);
  return address;
}

}  // namespace nogpu::toolchain
