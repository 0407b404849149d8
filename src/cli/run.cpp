#include <algorithm>

#include "cli/commands.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"
#include "toolchain/program_cache.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::cli {
namespace {

// Reports a bad setting before anything is built or started.
machine::Settings takeOver(const toolchain::Variables& chosen) {
  toolchain::setVariables(chosen);
  machine::Settings settings = machine::readSettings();
  toolchain::setVariables(toolchain::takeoverVariables());
  // The program may change its folder before it reads a relative path.
  if (std::getenv("NOGPU_CACHE_DIR") != nullptr)
    toolchain::setVariables({{"NOGPU_CACHE_DIR", settings.cacheDirectory}});
  return settings;
}

}  // namespace

int run(const toolchain::Variables& chosen, std::vector<std::string> words) {
  const machine::Settings settings = takeOver(chosen);
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "run needs a .cu file or a command; see `nogpu run --help`");

  if (words.front().ends_with(".cu")) {
    if (!std::filesystem::exists(words.front()))
      fail(CUDA_ERROR_FILE_NOT_FOUND, "there is no file '{}'", words.front());
    const auto separator = std::ranges::find(words, "--");
    const auto compilation = toolchain::compileCached({words.begin(), separator}, settings);
    if (compilation.status != EXIT_SUCCESS) return compilation.status;
    words.erase(words.begin(), separator == words.end() ? separator : separator + 1);
    words.insert(words.begin(), compilation.program);
  }
  toolchain::setVariables(toolchain::preloadVariables(words.front()));
  return toolchain::become(words);
}

int nvcc(std::vector<std::string> arguments) {
  takeOver({});
  arguments.insert(arguments.begin(), toolchain::realTool("nvcc"));
  return toolchain::become(arguments);
}

}  // namespace nogpu::cli
