#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <thread>

#include "cli/commands.hpp"
#include "cli/smi/memory_limits.hpp"
#include "cli/smi/topology.hpp"
#include "cli/smi/views.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::cli {
namespace {

using machine::GpuStatus;

// nvidia-smi's documented exit statuses.
constexpr int kBadArgument = 2;
constexpr int kNotAvailable = 3;
constexpr int kNotFound = 6;

struct Request {
  bool list = false;
  bool version = false;
  bool helpGpu = false;
  bool helpApps = false;
  bool linkMatrix = false;
  std::string peerCapability;
  std::string ids;
  std::optional<std::string> gpuQuery;
  std::optional<std::string> appQuery;
  std::string format = "csv";
  unsigned loopSeconds = 0;
  unsigned loopMilliseconds = 0;
  LimitsRequest limits;
};

std::vector<std::string> items(std::string list) {
  std::erase(list, ' ');
  return toolchain::split(list, ',');
}

std::optional<GpuStatus> findGpu(const std::string& id) {
  for (int index = 0; index < machine::settings().gpuCount; ++index) {
    if (id == std::to_string(index)) return GpuStatus(index);
  }
  return id.starts_with("GPU-") ? machine::findGpuByUuid(id) : machine::findGpuByBusId(id);
}

// Empty if one of them does not exist.
std::vector<Subject> chosenGpus(const std::string& ids) {
  std::vector<Subject> gpus;
  for (int index = 0; ids.empty() && index < machine::settings().gpuCount; ++index)
    gpus.push_back({GpuStatus(index)});
  for (const std::string& id : items(ids)) {
    const auto gpu = findGpu(id);
    if (!gpu) return {};
    gpus.push_back({*gpu});
  }
  return gpus;
}

std::vector<const Field*> chosenFields(std::span<const Field> known, const std::string& query) {
  std::vector<const Field*> fields;
  for (const std::string& name : items(query)) {
    fields.push_back(findField(known, name));
    if (fields.back() == nullptr) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "nvidia-smi has no field '{}'; see --help-query-gpu and --help-query-compute-apps", name);
    }
  }
  if (fields.empty()) fail(CUDA_ERROR_INVALID_VALUE, "the query names no field");
  return fields;
}

CsvFormat chosenFormat(const std::string& list) {
  auto words = items(list);
  const CsvFormat format{.header = std::erase(words, "noheader") == 0,
                         .units = std::erase(words, "nounits") == 0};
  if (std::erase(words, "csv") == 0 || !words.empty()) {
    fail(CUDA_ERROR_INVALID_VALUE, "--format takes csv, and then noheader or nounits, not '{}'", list);
  }
  return format;
}

void printFields(std::span<const Field> fields) {
  for (const Field& field : fields)
    fmt::print("{}{}{}\n", field.name, field.aliases.empty() ? "" : " or ", field.aliases);
}

void report(const Request& request, const std::vector<Subject>& gpus, CsvFormat format) {
  if (request.version) {
    printVersions();
  } else if (request.helpGpu || request.helpApps) {
    printFields(request.helpGpu ? gpuFields() : processFields());
  } else if (request.linkMatrix) {
    printLinkMatrix();
  } else if (!request.peerCapability.empty()) {
    printPeerMatrix(request.peerCapability.front());
  } else if (request.list) {
    printList(gpus);
  } else if (request.gpuQuery) {
    printCsv(chosenFields(gpuFields(), *request.gpuQuery), gpus, format);
  } else if (request.appQuery) {
    printCsv(chosenFields(processFields(), *request.appQuery), processesOf(gpus), format);
  } else {
    printTable(gpus);
  }
}

int runLimits(const LimitsRequest& request, const std::vector<Subject>& gpus) {
  try {
    for (const Subject& each : gpus) setOrPrintLimits(request, each.gpu.index());
    return EXIT_SUCCESS;
  } catch (const Error& error) {
    logLine(error.what());
    if (error.code() == CUDA_ERROR_INVALID_VALUE) return kBadArgument;
    return error.code() == CUDA_ERROR_NOT_SUPPORTED ? kNotAvailable : kNotFound;
  }
}

void addLimitsOptions(CLI::App& command, Request& request) {
  CLI::Option_group* mode = command.add_option_group("mode");
  auto* set = mode->add_flag("--set", request.limits.sets, "Set the limits");
  mode->add_flag("--get")->description("Print the limits, and the memory in use");
  mode->require_option(1);
  command.add_option("-n,--namespace", request.limits.cgroup, "The cgroup's path")->required();
  command.add_option("--soft-limit", request.limits.soft, "In MiB, or max")->needs(set);
  command.add_option("--hard-limit", request.limits.hard, "In MiB, or max")->needs(set);
  command.add_option("-i,--id", request.ids, "Only these GPUs");
}

void addOptions(CLI::App& app, Request& request) {
  app.add_flag("-L,--list-gpus", request.list, "List the GPUs");
  app.add_option("-i,--id", request.ids, "Only these GPUs: indexes, UUIDs or PCI bus ids");
  auto* gpuQuery = app.add_option("--query-gpu", request.gpuQuery, "Print these fields of each GPU");
  app.add_option("--query-compute-apps", request.appQuery, "Print these fields of each process")
      ->excludes(gpuQuery);
  app.add_option("--format", request.format, "csv[,noheader][,nounits]");
  app.add_option("-l,--loop", request.loopSeconds, "Repeat, this many seconds apart")
      ->expected(0, 1)
      ->default_str("5");
  app.add_option("--loop-ms", request.loopMilliseconds, "Repeat, this many milliseconds apart (also -lms)");
  app.add_flag("--version", request.version, "Print the versions");
  app.add_flag("--help-query-gpu", request.helpGpu, "List the fields of --query-gpu");
  app.add_flag("--help-query-compute-apps", request.helpApps, "List the fields of --query-compute-apps");
  addLimitsOptions(*app.add_subcommand("memory-limits", "Limit the device memory of a cgroup"), request);
  CLI::App* topo = app.add_subcommand("topo", "Show how the GPUs are joined")->require_option(1);
  topo->add_flag("-m,--matrix", request.linkMatrix, "The link between each pair");
  topo->add_option("--p2pstatus", request.peerCapability,
                   "Whether peers have reads, writes, NVLink, atomics or PCIe access (also -p2p)")
      ->check(CLI::IsMember({"r", "w", "n", "a", "p"}));
}

}  // namespace

int nvidiaSmi(std::vector<std::string> arguments) {
  Request request;
  CLI::App app("Describes nogpu's GPUs and the processes that use them.", "nvidia-smi");
  addOptions(app, request);
  std::ranges::replace(arguments, std::string("-lms"), std::string("--loop-ms"));
  std::ranges::replace(arguments, std::string("-p2p"), std::string("--p2pstatus"));
  std::ranges::reverse(arguments);
  try {
    app.parse(std::move(arguments));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    log("{}; see `nvidia-smi --help` for what nogpu's nvidia-smi offers", error.what());
    return kBadArgument;
  }

  const std::vector<Subject> gpus = chosenGpus(request.ids);
  if (gpus.empty() || !driverKnows(*machine::settings().driver, *machine::settings().gpu)) {
    fmt::print("No devices were found\n");
    return kNotFound;
  }
  if (app.got_subcommand("memory-limits")) return runLimits(request.limits, gpus);
  const auto pause =
      std::chrono::seconds(request.loopSeconds) + std::chrono::milliseconds(request.loopMilliseconds);
  for (CsvFormat format = chosenFormat(request.format);; format.header = false) {
    report(request, gpus, format);
    if (std::fflush(stdout) != 0) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write to standard output");
    if (pause.count() == 0) return EXIT_SUCCESS;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace nogpu::cli
