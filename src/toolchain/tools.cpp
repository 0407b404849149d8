#include "toolchain/tools.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "machine/settings.hpp"
#include "machine/toolkit.hpp"
#include "support/log.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/keep_ptx.hpp"
#include "toolchain/linker.hpp"
#include "toolchain/tileiras.hpp"

namespace nogpu::toolchain {
namespace fs = std::filesystem;

fs::path realTool(std::string_view name) {
  if (!fs::exists(toolkitView() / machine::kToolkitLink)) machine::failWithoutToolkit();
  return toolkitView() / "libexec" / name;
}

void explainMissingHostCompiler(const Command& arguments) {
  if (std::getenv("NVCC_CCBIN") != nullptr || (findInPath("gcc") && findInPath("g++"))) return;
  Command words = expandOptionsFiles(arguments);
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    if (const char* flags = std::getenv(name))
      std::ranges::move(splitResponseFile(flags), std::back_inserter(words));
  }
  for (const std::string& word : words) {
    for (const char* option :
         {"-ccbin", "--compiler-bindir", "--version", "-V", "--help", "-h", "--list-gpu"}) {
      if (word.starts_with(option)) return;
    }
  }
  log("nvcc needs a host compiler, and PATH lacks gcc or g++. Install them (`apt install g++`, `dnf install "
      "gcc-c++`), "
      "or name another with -ccbin or NVCC_CCBIN");
}

std::optional<fs::path> findInPath(std::string_view name) {
  const char* folders = std::getenv("PATH");
  for (const std::string& folder : split(folders != nullptr ? folders : "/usr/bin:/bin", ':')) {
    fs::path candidate = fs::path(folder) / name;
    if (access(candidate.c_str(), X_OK) != 0 || !fs::is_regular_file(candidate)) continue;
    // By name, so that the wrappers of two copies of nogpu never call each other.
    if (fs::canonical(candidate).filename() != "nogpu") return candidate;
  }
  return std::nullopt;
}

int become(const Command& command) {
  constexpr int kNotFound = 127;
  constexpr int kNotExecutable = 126;
  const int error = replaceProcess(command);
  log("cannot run '{}': {}", command[0], std::strerror(error));
  return error == ENOENT ? kNotFound : kNotExecutable;
}

std::optional<int> runAsTool(Command command) {
  const std::string name = fs::path(command[0]).filename();
  if (name == "ld" || name.starts_with("ld.")) return runLinker(name, std::move(command));
  if (name == "__nvcc_device_query") {
    fmt::print("{}", machine::settings().gpu->sm);
    return EXIT_SUCCESS;
  }
  if (name == "tileiras") return runTileAssembler(std::move(command));
  if (name != "nvcc" && name != "nvlink" && name != "ptxas" && name != "fatbinary") return std::nullopt;
  command[0] = realTool(name);
  if (name == "nvlink") return runDeviceLinker(command);
  if (name == "ptxas") return runAssembler(command);
  if (name == "fatbinary") return runFatbinary(command);
  explainMissingHostCompiler(command);
  return become(command);
}

}  // namespace nogpu::toolchain
