#include "toolchain/linker.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/files.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;

// Ends the expansion of a file that includes itself. The linker then reports it.
constexpr int kDeepestResponseFile = 8;

void appendExpanded(Command& words, const Command& given, int depth) {
  for (const std::string& word : given) {
    const auto text =
        word.starts_with('@') && depth < kDeepestResponseFile ? readFile(word.substr(1)) : std::nullopt;
    if (text) {
      appendExpanded(words, splitResponseFile(*text), depth + 1);
    } else if (!words.empty() && (words.back() == "-l" || words.back() == "--library")) {
      words.back() = "-l" + word;
    } else {
      words.push_back(word);
    }
  }
}

// "cudart" for -lcudart, --library=cudart, -l:libcudart.so and /path/libcudart.so.13. Empty for other words.
std::string libraryName(std::string_view word) {
  for (const std::string_view option : {"-l", "--library="}) {
    if (!word.starts_with(option)) continue;
    word.remove_prefix(option.size());
    if (!word.starts_with(':')) return std::string(word);
    word.remove_prefix(1);
  }
  const std::string file = fs::path(word).filename();
  const bool isLibrary = !word.starts_with('-') && file.starts_with("lib") &&
                         (file.ends_with(".a") || file.find(".so") != std::string::npos);
  return isLibrary ? file.substr(3, file.find('.') - 3) : "";
}

bool namesCudaLibrary(const std::string& word) {
  const std::string name = libraryName(word);
  return name == "cuda" || name == "cudart" || name == "cudart_static" || name.starts_with("cublas") ||
         name.starts_with("cusparse") || name.starts_with("nvjpeg") || name.starts_with("nccl");
}

bool hasAny(const Command& words, std::initializer_list<std::string_view> options) {
  return std::ranges::find_first_of(words, options) != words.end();
}

}  // namespace

std::optional<Command> linkSharedRuntime(const Command& link, const fs::path& libraries) {
  Command words;
  appendExpanded(words, link, 0);
  if (std::ranges::none_of(words, namesCudaLibrary)) return std::nullopt;
  // A partial link cannot take a shared library. The final link supplies the runtime.
  if (hasAny(words, {"-r", "--relocatable"})) {
    std::erase_if(words, [](const std::string& word) { return libraryName(word) == "cudart_static"; });
    return words;
  }
  if (hasAny(words, {"-static"}) && !hasAny(words, {"-dynamic-linker", "--dynamic-linker", "-shared"})) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "a fully static program cannot load nogpu's CUDA runtime. Link it without -static");
  }

  Command result;
  for (const std::string& word : words) {
    if (libraryName(word) == "cudart_static") {
      result.insert(result.end(), {"--push-state", "-Bdynamic", libraries / "libcudart.so", "--pop-state"});
    } else {
      result.push_back(word);
    }
  }
  result.insert(result.end(), {"-L" + libraries.string(), "-L" + (libraries / "stubs").string()});
  if (const fs::path driver = libraries / "stubs/libcuda.so"; fs::exists(driver)) {
    result.insert(result.end(), {"--push-state", "-Bdynamic", "--as-needed", driver, "--pop-state"});
  }
  return result;
}

int runDeviceLinker(const Command& link) {
  Command words;
  appendExpanded(words, expandOptionsFiles(link), 0);
  std::erase_if(words, [](const std::string& word) {
    return namesCudaLibrary(word) && libraryName(word).ends_with("_static");
  });
  return become(words);
}

int runLinker(const std::string& name, Command link) {
  const auto linker = findInPath(name);
  if (!linker) fail(CUDA_ERROR_FILE_NOT_FOUND, "the linker {} is not in PATH", name);
  link[0] = *linker;
  const auto changed = linkSharedRuntime(link, toolkitView() / "lib");
  if (!changed) return become(link);
  // The expanded command may be too long to pass directly.
  const TemporaryFolder folder;
  const fs::path arguments =
      folder.write("arguments", joinResponseFile({changed->begin() + 1, changed->end()}));
  return runAndWait({*linker, '@' + arguments.string()});
}

}  // namespace nogpu::toolchain
