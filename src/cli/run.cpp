#include <algorithm>

#include "cli/checked_run.hpp"
#include "cli/commands.hpp"
#include "cli/examples.hpp"
#include "cli/output.hpp"
#include "cli/records/recording.hpp"
#include "machine/settings.hpp"
#include "machine/toolkit.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "toolchain/program_cache.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

// Reports a bad setting before anything is built or started.
machine::Settings choose(const toolchain::Variables& chosen) {
  toolchain::setVariables(chosen);
  machine::Settings settings = machine::readSettings();
  // The program may change its folder before it reads a relative path.
  for (const char* name : {"NOGPU_CACHE_DIR", "NOGPU_MACHINE"}) {
    if (const std::string path = environmentVariable(name); !path.empty())
      toolchain::setVariables({{name, fs::absolute(path)}});
  }
  return settings;
}

void checkOutputs(const RunOptions& options) {
  for (const fs::path& path : {options.record, options.trace}) {
    if (!path.empty()) requireWritable(path);
  }
  if (!options.record.empty() && fs::weakly_canonical(options.record) == fs::weakly_canonical(options.trace))
    fail(CUDA_ERROR_INVALID_VALUE, "--record and --trace name the same file");
  // A `nogpu run` inside this one adds to these files, and must not replace them.
  unsetenv("NOGPU_RECORD");
  unsetenv("NOGPU_TRACE");
}

Platform realPlatform(const toolchain::Variables& chosen) {
  if (!chosen.empty())
    fail(CUDA_ERROR_INVALID_VALUE,
         "--real uses this machine's own GPU and driver, so it takes no setting such as {}", chosen[0].first);
  Platform platform = probePlatform();
  if (!platform.probed->failure.empty())
    fail(platform.probed->status, "{}. Without --real, nogpu stands in for it", platform.probed->failure);
  if (platform.probed->isNogpu)
    log("--real found nogpu's own driver in the library path, so all times are CPU times");
  return platform;
}

// Builds in nogpu's environment, and leaves the machine's own with NVIDIA's runtime added.
toolchain::Compilation compileForRealGpu(const Command& arguments, machine::Settings settings,
                                         const Platform& platform) {
  const toolchain::Variables takeover = toolchain::takeoverVariables();
  toolchain::Variables before;
  for (const auto& [name, value] : takeover) {
    if (const char* old = std::getenv(name.c_str())) before.emplace_back(name, old);
  }
  toolchain::setVariables(takeover);
  settings.gpu = &platform.gpu;
  toolchain::Compilation compilation = toolchain::compileCached(arguments, settings);
  for (const auto& [name, value] : takeover) unsetenv(name.c_str());
  toolchain::setVariables(before);

  std::string folders = fs::canonical(toolchain::toolkitView() / "lib/libcudart.so").parent_path();
  if (const std::string old = environmentVariable("LD_LIBRARY_PATH"); !old.empty())
    folders = old + (':' + folders);
  toolchain::setVariables({{"LD_LIBRARY_PATH", folders}});
  return compilation;
}

// For a run with something to do afterwards.
Ending runAsParent(const Command& program, std::optional<Recording>& recording, bool checks) {
  std::optional<CheckedRun> checked;
  if (checks) checked.emplace();
  Supervision how;
  if (recording) recording->watch(how);
  Ending ending = supervise(program, how);
  if (checked) checked->judge(ending);
  try {
    if (recording) recording->save(ending);
  } catch (const std::exception& error) {
    logLine(error.what());
    if (ending.status == EXIT_SUCCESS) ending.status = kOwnFailure;
  }
  return ending;
}

}  // namespace

int run(const toolchain::Variables& chosen, const RunOptions& options, std::vector<std::string> words) {
  const machine::Settings settings = choose(chosen);
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "run needs a .cu file or a command; see `nogpu run --help`");
  checkOutputs(options);
  const bool checks = !options.real && CheckedRun::isAskedFor();
  const Platform platform = options.real ? realPlatform(chosen) : platformOf(settings);
  if (!options.real) toolchain::setVariables(toolchain::takeoverVariables());

  Command program = words;
  if (words.front().ends_with(".cu")) {
    if (!fs::exists(words.front())) fail(CUDA_ERROR_FILE_NOT_FOUND, "there is no file '{}'", words.front());
    const auto separator = std::ranges::find(words, "--");
    const Command arguments(words.begin(), separator);
    const auto compilation = options.real ? compileForRealGpu(arguments, settings, platform)
                                          : toolchain::compileCached(arguments, settings);
    if (compilation.status != EXIT_SUCCESS) return compilation.status;
    program.assign(separator == words.end() ? separator : separator + 1, words.end());
    program.insert(program.begin(), compilation.program);
  }
  if (!options.real) toolchain::setVariables(toolchain::preloadVariables(program.front()));
  const bool records = !options.record.empty() || !options.trace.empty();
  if (!records && !checks) return toolchain::become(program);
  std::optional<Recording> recording;
  if (records) recording.emplace(options, words, platform);
  const Ending ending = runAsParent(program, recording, checks);
  recording.reset();  // its files must go before a signal ends this process
  return endLike(ending);
}

int nvcc(std::vector<std::string> arguments) {
  choose({});
  toolchain::setVariables(toolchain::takeoverVariables());
  if (arguments == Command{"--help"} || arguments == Command{"-h"}) {
    if (machine::findToolkit()) runAndWait({toolchain::realTool("nvcc"), "--help"});
    fmt::print("`nogpu nvcc` takes nvcc's options. It links the shared runtime and keeps PTX.\n\n{}\n",
               examplesOf("nogpu nvcc"));
    return EXIT_SUCCESS;
  }
  arguments.insert(arguments.begin(), toolchain::realTool("nvcc"));
  toolchain::explainMissingHostCompiler(arguments);
  return toolchain::become(arguments);
}

}  // namespace nogpu::cli
