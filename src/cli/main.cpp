#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "cli/commands.hpp"
#include "machine/machine_file.hpp"
#include "support/log.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::cli {
namespace {

// machine/settings.cpp checks the values, so that an option and its variable follow the same rules.
struct SettingOption {
  const char* name;
  const char* value;  // null for a flag
  const char* variable;
  const char* help;
};

constexpr auto kSettingOptions = std::to_array<SettingOption>({
    {"--gpu", "NAME", "NOGPU_GPU", "The GPU, from `nogpu gpus`; h100 by default"},
    {"--gpus", "N", "NOGPU_GPUS", "How many GPUs; 1 by default"},
    {"--link", "NAME", "NOGPU_LINK",
     "What joins them: pcie, nvlink or nvswitch; the GPU's usual one by default"},
    {"--driver", "BRANCH", "NOGPU_DRIVER", "The driver branch, such as 580; the newest by default"},
    {"--engine", "NAME", "NOGPU_ENGINE", "auto (the default), exact or vector"},
    {"--threads", "N", "NOGPU_THREADS", "Worker threads; one per core by default"},
    {"--stats", nullptr, "NOGPU_STATS", "Print a line per kernel, with its engine"},
    {"--seed", "N", "NOGPU_SEED", "Vary the order of blocks, warps and lanes, in a way that N replays"},
    {"--timeout", "SECONDS", "NOGPU_TIMEOUT", "End a kernel that runs longer"},
    {"--check-report", "FILE", "NOGPU_CHECK_REPORT", "Write what --check finds as SARIF"},
    {"--check-suppressions", "FILE", "NOGPU_CHECK_SUPPRESSIONS",
     "A list of findings that --check leaves out"},
});

void addMachineFile(CLI::App& command, toolchain::Variables& chosen) {
  // A later value replaces an earlier one, so the other options win over the file.
  const auto readFile = [&](const std::string& path) {
    const machine::MachineFile file = machine::readMachineFile(path);
    chosen.insert(chosen.begin(), file.begin(), file.end());
  };
  command
      .add_option_function<std::string>("--machine", readFile,
                                        "A file of the machine's options (NOGPU_MACHINE)")
      ->type_name("FILE.toml");
}

void addOptions(CLI::App& command, toolchain::Variables& chosen, std::span<const SettingOption> options) {
  for (const SettingOption& option : options) {
    const std::string help = fmt::format("{} ({})", option.help, option.variable);
    const auto choose = [&](const std::string& value) { chosen.emplace_back(option.variable, value); };
    if (option.value == nullptr) {
      command.add_flag_callback(option.name, [choose] { choose("1"); }, help);
    } else {
      command.add_option_function<std::string>(option.name, choose, help)
          ->type_name(option.value)
          ->take_last();
    }
  }
}

void addSettingOptions(CLI::App& command, toolchain::Variables& chosen) {
  addMachineFile(command, chosen);
  addOptions(command, chosen, kSettingOptions);
  command.add_flag("--check{all}")->description("Find bugs: all, or =memory,init,sync,race,stream (NOGPU_CHECK)")
      ->each([&](const std::string& kinds) { chosen.emplace_back("NOGPU_CHECK", kinds); });
}

CLI::Option* addFile(CLI::App& command, const char* name, std::filesystem::path& path, const char* help) {
  return command
      .add_option_function<std::string>(
          name, [&](const std::string& value) { path = value; }, help)
      ->type_name("FILE");
}

CLI::App* addRun(CLI::App& app, toolchain::Variables& chosen, RunOptions& options) {
  CLI::App* command = app.add_subcommand("run", "Run a command, or compile and run .cu files");
  command->footer(
      "Forms:\n  nogpu run [OPTIONS] FILE.cu... [NVCC-ARGS] [-- PROGRAM-ARGS]\n  nogpu run [OPTIONS] [--] "
      "COMMAND [ARGS]");
  addSettingOptions(*command, chosen);
  addFile(*command, "--record", options.record, "Save a record of the run, for `nogpu compare`")
      ->envname("NOGPU_RECORD");
  addFile(*command, "--trace", options.trace, "Save a timeline, for Perfetto")->envname("NOGPU_TRACE");
  command->add_flag("--real", options.real, "Use this machine's own GPU and driver")->envname("NOGPU_REAL");
  return command;
}

// Removes and returns the words that belong to the program or to nvcc, which nogpu must not interpret.
Command takeForeignWords(const CLI::App& app, Command& words) {
  if (words.size() < 2 || (words[1] != "run" && words[1] != "matrix" && words[1] != "nvcc")) return {};
  auto first = words.begin() + 2;
  while (words[1] != "nvcc" && first != words.end() && first->starts_with('-') && *first != "--") {
    const CLI::Option* option = app.get_subcommand(words[1])->get_option_no_throw(*first);
    const bool takesValue = option != nullptr && option->get_items_expected_min() > 0;
    first += takesValue && first + 1 != words.end() ? 2 : 1;
  }
  Command foreign(first, words.end());
  words.erase(first, words.end());
  return foreign;
}

int dispatch(Command words) {
  if (std::filesystem::path(words[0]).filename() == "nvidia-smi")
    return nvidiaSmi({words.begin() + 1, words.end()});
  if (const auto status = toolchain::runAsTool(words)) return *status;

  toolchain::Variables chosen;
  bool json = false;
  const auto reporting = [&](CLI::App* command) {
    command->add_flag("--json", json, "Print JSON");
    return command;
  };
  CLI::App app("Runs CUDA programs on the CPU.", "nogpu");
  app.set_version_flag("--version", "nogpu " NOGPU_VERSION);
  app.require_subcommand(0, 1);
  RunOptions runOptions;
  const CLI::App* runCommand = addRun(app, chosen, runOptions);
  const CLI::App* nvccCommand =
      app.add_subcommand("nvcc", "Run nvcc, linking the shared runtime and keeping PTX");
  CLI::App* envCommand = reporting(app.add_subcommand("env", "Print the exports that `run` sets, for eval"));
  addSettingOptions(*envCommand, chosen);
  const CLI::App* gpusCommand = reporting(app.add_subcommand("gpus", "List the GPUs"));
  CLI::App* cacheCommand =
      reporting(app.add_subcommand("cache", "Show or clear the cache"))->require_subcommand(0, 1);
  reporting(cacheCommand->add_subcommand("show", "Show where the cache is and what it holds (the default)"));
  const CLI::App* clearCommand = reporting(cacheCommand->add_subcommand("clear", "Empty the cache"));

  Command foreign = takeForeignWords(app, words);
  try {
    app.parse(Command(words.rbegin(), words.rend() - 1));
  } catch (const CLI::Success& helpOrVersion) {
    return app.exit(helpOrVersion);
  } catch (const CLI::ParseError& error) {
    log("{}; see `nogpu --help`", error.what());
    return kOwnFailure;
  }

  if (*runCommand) return run(chosen, runOptions, std::move(foreign));
  if (*nvccCommand) return nvcc(std::move(foreign));
  if (*envCommand) {
    printEnvironment(chosen, json);
  } else if (*gpusCommand) {
    printGpus(json);
  } else if (*clearCommand) {
    clearCache(json);
  } else if (*cacheCommand) {
    printCache(json);
  } else {
    fmt::print(stderr, "{}", app.help());
    return kOwnFailure;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace nogpu::cli

int main(int argc, char** argv) {
  try {
    return nogpu::cli::dispatch({argv, argv + argc});
  } catch (const std::exception& error) {
    nogpu::logLine(error.what());
    return nogpu::cli::kOwnFailure;
  }
}
