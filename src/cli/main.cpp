#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <span>

#include "cli/commands.hpp"
#include "cli/completion/completion.hpp"
#include "cli/examples.hpp"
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

// The first of those describe the machine.
constexpr std::size_t kMachineOptionCount = 4;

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

void addCheckFlag(CLI::App& command, toolchain::Variables& chosen) {
  command.add_flag("--check{all}")
      ->description("Find bugs: all, or =memory,init,sync,race,stream (NOGPU_CHECK)")
      ->each([&](const std::string& kinds) { chosen.emplace_back("NOGPU_CHECK", kinds); });
}

void addSettingOptions(CLI::App& command, toolchain::Variables& chosen) {
  addMachineFile(command, chosen);
  addOptions(command, chosen, kSettingOptions);
  addCheckFlag(command, chosen);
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

void addJsonFlag(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print JSON"); }

// It may be repeated, and its values may have commas between them.
void addList(CLI::App& command, const char* name, std::vector<std::string>& values, const char* help) {
  command.add_option(name, values, help)->type_name("LIST")->delimiter(',')->allow_extra_args(false);
}

void addReportOptions(CLI::App& command, ReportOptions& options) {
  addJsonFlag(command, options.json);
  addFile(command, "--junit", options.junit, "Write JUnit XML");
  addFile(command, "--html", options.html, "Write a page with plots");
}

CLI::App* addInspect(CLI::App& app, InspectOptions& options) {
  CLI::App* command =
      app.add_subcommand("inspect", "List the device code in a binary, an archive, a fatbin or a wheel");
  addFile(*command, "FILE", options.file, "")->required();
  command->add_option("--arch", options.architecture, "Only images for this architecture")
      ->type_name("sm_NN");
  CLI::Option* kernels =
      command->add_flag("--kernels", options.kernels, "Name the kernels, however large the file");
  CLI::Option* symbols =
      command->add_flag("--symbols", options.symbols, "Print the cubins' symbols")->excludes(kernels);
  CLI::Option* ptx =
      command->add_flag("--ptx", options.ptx, "Print the PTX")->excludes(kernels)->excludes(symbols);
  addFile(*command, "-o,--output", options.folder, "Write the PTX to files there instead")
      ->type_name("FOLDER")
      ->needs(ptx);
  addJsonFlag(*command, options.json);
  return command;
}

CLI::App* addPrune(CLI::App& app, PruneOptions& options) {
  CLI::App* command =
      app.add_subcommand("prune", "Keep only some architectures, or compile for them ahead of time");
  addFile(*command, "FILE", options.input, "An object, an archive, a program, a shared library or a fatbin")
      ->required();
  addFile(*command, "-o,--output-file", options.output, "The result")->required();
  addList(*command, "--arch", options.architectures,
          "What to keep: sm_90, compute_90 or lto_90 (also -arch)");
  command
      ->add_option("--generate-code", options.generatedCodes,
                   "The same, in nvcc's form; only code= counts (also -gencode)")
      ->allow_extra_args(false);
  CLI::Option* drops = command->add_flag(
      "--no-ptx", options.dropsPtx,
      "Drop the PTX and Tile bytecode that only stands for a cubin; nogpu cannot run the result");
  command->add_flag("--precompile", options.precompiles,
                    "Assemble the chosen cubins that are missing, from PTX or Tile bytecode");
  command
      ->add_flag("--host", options.compilesForHost,
                 "Add native code, so that a first run under nogpu compiles nothing")
      ->excludes(drops);
  command->add_flag("--allow-lost-kernels", options.allowsLostKernels,
                    "Go on where a kernel is left with no image");
  addJsonFlag(*command, options.json);
  return command;
}

CLI::App* addDoctor(CLI::App& app, toolchain::Variables& chosen, DoctorOptions& options) {
  static constexpr std::array<SettingOption, 2> kWindowsOptions{{
      {"--os", "NAME", "NOGPU_OS", "linux (the default) or windows"},
      {"--driver-mode", "NAME", "NOGPU_DRIVER_MODE", "Under Windows: wddm, mcdm or tcc"},
  }};
  CLI::App* command = app.add_subcommand(
      "doctor", "Say whether a platform is supported, and a program loads, has its features and gains");
  addFile(*command, "FILE", options.file, "Anything that `inspect` reads");
  addMachineFile(*command, chosen);
  addOptions(*command, chosen, std::span(kSettingOptions).first(kMachineOptionCount));
  addOptions(*command, chosen, kWindowsOptions);
  command->add_flag("--real", options.real, "Ask about this machine's own GPU and driver instead");
  addList(*command, "--feature", options.features, "Features to ask about");
  command->add_option("--records", options.records, "An old and a new run on real GPUs, to judge the gain")
      ->expected(2)
      ->allow_extra_args(false)
      ->type_name("FILE");
  addJsonFlag(*command, options.json);
  return command;
}

CLI::App* addCompare(CLI::App& app, CompareOptions& options) {
  CLI::App* command =
      app.add_subcommand("compare", "Find regressions of behaviour and of performance between two records");
  addFile(*command, "A", options.before, "The baseline, from `run --record`")->required();
  addFile(*command, "B", options.after, "The candidate")->required();
  addList(*command, "--ignore", options.ignored, "Differences that do not count, such as stdout");
  command
      ->add_option("--tolerance", options.tolerancePercent,
                   "How far times and bytes may differ; 10 by default")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 1e6).description(""));
  addReportOptions(*command, options.report);
  return command;
}

CLI::App* addMatrix(CLI::App& app, toolchain::Variables& chosen, MatrixOptions& options) {
  CLI::App* command =
      app.add_subcommand("matrix", "Run a command on each of several GPUs, drivers and links");
  command->footer("After the options comes a command or a .cu file, as for `nogpu run`.");
  addList(*command, "--gpu", options.gpus, "GPUs; all by default");
  addList(*command, "--driver", options.drivers, "Driver branches; all by default");
  addList(*command, "--link", options.links, "Links, or all; each GPU's usual one by default");
  addMachineFile(*command, chosen);
  for (const SettingOption& option : kSettingOptions) {
    if (command->get_option_no_throw(option.name) == nullptr) addOptions(*command, chosen, {&option, 1});
  }
  addCheckFlag(*command, chosen);
  command->add_option("--cell-timeout", options.timeoutSeconds, "Fail a cell that runs longer")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e9).description(""));
  addFile(*command, "--records", options.records, "Keep each cell's record there")->type_name("FOLDER");
  addReportOptions(*command, options.report);
  return command;
}

void addExamples(CLI::App& command, const std::string& words) {
  for (CLI::App* inner : command.get_subcommands({})) addExamples(*inner, words + ' ' + inner->get_name());
  const std::string notes = command.get_footer();
  command.footer((notes.empty() ? "" : notes + "\n\n") + examplesOf(words));
}

Grammar grammarOf(const CLI::App& command) {
  Grammar grammar{command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    grammar.takesFiles = grammar.takesFiles || option->get_positional();
    const std::string value = option->get_items_expected_min() > 0 ? option->get_type_name() : "";
    for (const std::string& name : option->get_lnames()) grammar.options.push_back({"--" + name, value});
    for (const std::string& name : option->get_snames()) grammar.options.push_back({"-" + name, value});
  }
  for (const CLI::App* inner : command.get_subcommands({})) grammar.commands.push_back(grammarOf(*inner));
  return grammar;
}

// nvprune's long options have one dash.
void respellPruneOptions(Command& words) {
  if (words.size() < 2 || words[1] != "prune") return;
  for (std::string& word : words) {
    for (const auto& [theirs, ours] : {std::pair<std::string_view, const char*>{"-arch", "--arch"},
                                       {"-gencode", "--generate-code"},
                                       {"-o=", "--output-file="}}) {
      if (word.starts_with(theirs)) word.replace(0, theirs.size(), ours);
    }
  }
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
    addJsonFlag(*command, json);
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
  const CLI::App* toolkitCommand =
      reporting(app.add_subcommand("toolkit", "Show which of NVIDIA's toolkits is used"));
  CLI::App* cacheCommand =
      reporting(app.add_subcommand("cache", "Show or clear the cache"))->require_subcommand(0, 1);
  reporting(cacheCommand->add_subcommand("show", "Show where the cache is and what it holds (the default)"));
  const CLI::App* clearCommand = reporting(cacheCommand->add_subcommand("clear", "Empty the cache"));

  InspectOptions inspectOptions;
  const CLI::App* inspectCommand = addInspect(app, inspectOptions);
  PruneOptions pruneOptions;
  const CLI::App* pruneCommand = addPrune(app, pruneOptions);
  DoctorOptions doctorOptions;
  const CLI::App* doctorCommand = addDoctor(app, chosen, doctorOptions);
  CompareOptions compareOptions;
  const CLI::App* compareCommand = addCompare(app, compareOptions);
  MatrixOptions matrixOptions;
  const CLI::App* matrixCommand = addMatrix(app, chosen, matrixOptions);
  std::string shell;
  CLI::App* completionCommand = app.add_subcommand("completion", "Print a shell's completion script");
  completionCommand->add_option("SHELL", shell, "bash, zsh or fish")->required();
  addExamples(app, "nogpu");

  if (words.size() > 1 && words[1] == "__complete") {
    printCompletions(grammarOf(app), std::span(words).subspan(2));
    return EXIT_SUCCESS;
  }
  respellPruneOptions(words);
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
  if (*doctorCommand) return doctor(chosen, doctorOptions);
  if (*compareCommand) return compare(compareOptions);
  if (*matrixCommand) return matrix(chosen, matrixOptions, std::move(foreign));
  if (*inspectCommand) {
    inspect(inspectOptions);
  } else if (*pruneCommand) {
    prune(pruneOptions);
  } else if (*envCommand) {
    printEnvironment(chosen, json);
  } else if (*gpusCommand) {
    printGpus(json);
  } else if (*toolkitCommand) {
    printToolkit(json);
  } else if (*completionCommand) {
    printCompletionScript(shell);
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
