#include "machine/toolkit.hpp"

#include <unistd.h>

#include <sstream>
#include <vector>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::machine {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRuntime = "libcudart.so.13";

bool isReadable(const fs::path& path) { return access(path.c_str(), R_OK) == 0; }

// Under `nogpu run`, CUDA_HOME and PATH lead to a view, which is followed to its toolkit.
std::optional<fs::path> toolkitAt(fs::path root) {
  if (root.empty()) return std::nullopt;
  if (isReadable(root / kToolkitLink)) root /= kToolkitLink;
  if (!isReadable(root / "bin/nvcc") || !isReadable(root / "include/cuda_runtime.h") ||
      !isReadable(librariesOf(root) / kRuntime))
    return std::nullopt;
  return fs::canonical(root);
}

// Where pip may have put NVIDIA's packages in the environment at `prefix`.
std::optional<fs::path> toolkitFromPip(const fs::path& prefix) {
  if (prefix.empty()) return std::nullopt;
  std::vector<fs::path> folders{prefix};  // pip install --target
  for (const char* libraries : {"lib", "lib64"}) {
    std::error_code error;
    for (fs::directory_iterator each(prefix / libraries, error), end; !error && each != end;
         each.increment(error)) {
      if (each->path().filename().native().starts_with("python"))
        folders.insert(folders.end(), {each->path() / "site-packages", each->path() / "dist-packages"});
    }
  }
  for (const fs::path& folder : folders) {
    if (auto toolkit = toolkitAt(folder / "nvidia/cu13")) return toolkit;
  }
  return std::nullopt;
}

std::optional<fs::path> toolkitInPath() {
  std::istringstream folders(environmentVariable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code error;
    const fs::path nvcc = fs::canonical(fs::path(folder) / "nvcc", error);
    if (error) continue;
    if (auto toolkit = toolkitAt(fs::path(folder) / "..")) return toolkit;
    if (auto toolkit = toolkitAt(nvcc.parent_path().parent_path())) return toolkit;
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> configuredToolkit() {
  return toolkitAt(readFile(installRoot() / "lib/toolkit-path").value_or(""));
}

std::optional<fs::path> findToolkit() {
  if (const std::string chosen = environmentVariable("NOGPU_TOOLKIT"); !chosen.empty()) {
    if (auto toolkit = toolkitAt(chosen)) return toolkit;
    fail(CUDA_ERROR_FILE_NOT_FOUND,
         "NOGPU_TOOLKIT is '{}', which is not a CUDA 13 toolkit. Name the folder that holds bin/nvcc, "
         "include/cuda_runtime.h, and {} in lib or lib64",
         chosen, kRuntime);
  }
  if (auto toolkit = configuredToolkit()) return toolkit;
  // An installed nogpu is in PREFIX/lib/nogpu.
  for (const fs::path& prefix :
       {installRoot().parent_path().parent_path(), fs::path(environmentVariable("VIRTUAL_ENV"))}) {
    if (auto toolkit = toolkitFromPip(prefix)) return toolkit;
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (auto toolkit = toolkitAt(environmentVariable(name))) return toolkit;
  }
  if (auto toolkit = toolkitInPath()) return toolkit;
  if (auto toolkit = toolkitAt("/usr/local/cuda")) return toolkit;
  return toolkitAt("/usr/local/cuda-13");
}

void failWithoutToolkit() {
  fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
       "this needs NVIDIA's CUDA 13 toolkit, and none was found. Do one of these:\n"
       "  install nogpu's wheel with its extra: pip install 'WHEEL[compiler]'\n"
       "  in an active virtual environment: pip install 'nvidia-cuda-nvcc==13.5.*' 'nvidia-cuda-cccl==13.*'\n"
       "  set NOGPU_TOOLKIT to the folder that holds your toolkit's bin/nvcc");
}

fs::path librariesOf(const fs::path& toolkit) {
  return toolkit / (isReadable(toolkit / "lib64" / kRuntime) ? "lib64" : "lib");
}

fs::path toolkitLibrary(std::string_view name) {
  const auto toolkit = findToolkit();
  if (!toolkit) failWithoutToolkit();
  fs::path library = librariesOf(*toolkit) / name;
  if (!isReadable(library)) {
    fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
         "the toolkit in {} has no {}. The PyPI packages nvidia-cuda-nvrtc and nvidia-nvjitlink have "
         "NVIDIA's run-time compilers",
         toolkit->string(), name);
  }
  return library;
}

}  // namespace nogpu::machine
