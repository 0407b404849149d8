#include "toolchain/environment.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "image/bytes.hpp"
#include "image/elf_file.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/mapped_file.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;

Variables::value_type prepended(const char* name, std::vector<std::string> items, const char* fallback = "") {
  const char* current = std::getenv(name);
  for (const std::string& item : split(current != nullptr ? current : fallback, ':')) {
    if (std::ranges::find(items, item) == items.end()) items.push_back(item);
  }
  return {name, fmt::to_string(fmt::join(items, ":"))};
}

std::vector<std::string> dynamicStrings(const image::ElfFile& file, Elf64_Sxword tag) {
  std::vector<std::string> strings;
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type != SHT_DYNAMIC) continue;
    for (std::size_t offset = 0; offset < section.sh_size; offset += sizeof(Elf64_Dyn)) {
      const auto entry = image::readAt<Elf64_Dyn>(file.contents(section), offset);
      if (entry.d_tag == tag) strings.emplace_back(file.string(section.sh_link, entry.d_un.d_val));
    }
  }
  return strings;
}

std::vector<std::string> rpathFolders(const fs::path& program) {
  try {
    const MappedFile mapped(program);
    if (!image::ElfFile::isElf(mapped.bytes())) return {};
    const image::ElfFile file(mapped.bytes());
    const auto rpath = dynamicStrings(file, DT_RPATH);
    if (rpath.empty() || !dynamicStrings(file, DT_RUNPATH).empty()) return {};
    std::vector<std::string> folders = split(rpath.front(), ':');
    for (std::string& folder : folders) {
      for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
        if (folder.starts_with(origin))
          folder.replace(0, origin.size(), fs::canonical(program).parent_path());
      }
    }
    return folders;
  } catch (const Error&) {
    return {};  // the system reports a missing or damaged program when it is run
  }
}

}  // namespace

Variables takeoverVariables() {
  const fs::path view = toolkitView();
  std::vector<std::string> libraries{installRoot() / "lib", view / "lib"};
  if (!fs::exists(installRoot() / "lib/libcuda.so"))
    libraries.insert(libraries.begin() + 1, view / kPlainNamesFolder);
  return {
      prepended("PATH", {view / "bin"}, "/usr/bin:/bin"),
      prepended("LD_LIBRARY_PATH", libraries),
      prepended("PYTHONPATH", {installRoot() / "python"}),
      {"CUDA_HOME", view},
      {"CUDA_PATH", view},
      {"CUDAToolkit_ROOT", view},
      {"CUDACXX", view / "bin/nvcc"},
  };
}

Variables preloadVariables(const std::string& program) {
  const bool isPath = program.find('/') != std::string::npos;
  const auto folders = rpathFolders(isPath ? fs::path(program) : findInPath(program).value_or(""));
  std::vector<std::string> libraries;
  for (const char* name :
       {"libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libcusparse.so.12",
        "libnvjpeg.so.13", "libnccl.so.2", "libnvrtc.so.13", "libnvJitLink.so.13", "libnvidia-ml.so.1"}) {
    const fs::path own = installRoot() / "lib" / name;
    const auto holdsAnother = [&](const fs::path& folder) {
      std::error_code ignored;
      return fs::exists(folder / name, ignored) && !fs::equivalent(folder / name, own, ignored);
    };
    if (std::ranges::any_of(folders, holdsAnother)) libraries.push_back(own);
  }
  if (libraries.empty()) return {};
  if (libraries.front().find(' ') != std::string::npos) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "the DT_RPATH of {} leads to other CUDA libraries, and nogpu's cannot be preloaded from a path with "
         "a "
         "space. Link it with -Xlinker --enable-new-dtags, or move nogpu",
         program);
  }
  return {prepended("LD_PRELOAD", libraries)};
}

void setVariables(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace nogpu::toolchain
