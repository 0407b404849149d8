#include "cli/smi/views.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

namespace nogpu::cli {
namespace {

constexpr int kInnerWidth = 89;

std::string cell(std::span<const Field> fields, std::string_view name, const Subject& subject) {
  return findField(fields, name)->value(subject).value_or("N/A");
}

std::string cudaVersion() {
  const int version = machine::settings().driver->cudaVersion;
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void printRule(char edge, char line) { fmt::print("{0}{1}{0}\n", edge, std::string(kInnerWidth, line)); }

void printColumnRule(char edge, char line) {
  fmt::print("{0}{1}+{2}+{3}{0}\n", edge, std::string(41, line), std::string(24, line),
             std::string(22, line));
}

void printWide(const std::string& text) { fmt::print("| {:<{}}|\n", text, kInnerWidth - 1); }

void printColumns(const std::string& left, const std::string& middle, const std::string& right) {
  fmt::print("| {:<39} | {:>22} | {:>20} |\n", left, middle, right);
}

// Keeps the start of a GPU's name, and the end of a program's path.
std::string cutEnd(const std::string& text, std::size_t width) {
  return text.size() <= width ? text : text.substr(0, width - 3) + "...";
}
std::string cutStart(const std::string& text, std::size_t width) {
  return text.size() <= width ? text : "..." + text.substr(text.size() - width + 3);
}

void printGpu(const Subject& gpu) {
  const auto field = [&](std::string_view name) { return cell(gpuFields(), name, gpu); };
  printColumns(fmt::format("{:>3}  {:<30} Off", field("index"), cutEnd(field("name"), 30)),
               field("pci.bus_id") + " Off", field("ecc.mode.current") == "Enabled" ? "0" : "N/A");
  printColumns("N/A   N/A   N/A            N/A  /  N/A",
               fmt::format("{}MiB / {:>6}MiB", field("memory.used"), field("memory.total")),
               fmt::format("N/A {:>12}", field("compute_mode")));
  printColumns("", "", field("mig.mode.current"));
  printColumnRule('+', '-');
}

void printProcesses(std::span<const Subject> processes) {
  constexpr const char* kColumns = "{:>4} {:>4} {:>4} {:>15} {:>6}   {:<36} {:>10}";
  printRule('+', '-');
  printWide("Processes:");
  printWide(fmt::format(kColumns, "GPU", "GI", "CI", "PID", "Type", "Process name", "GPU Memory"));
  printWide(fmt::format(kColumns, "", "ID", "ID", "", "", "", "Usage     "));
  printRule('|', '=');
  if (processes.empty()) printWide(" No running processes found");
  for (const Subject& each : processes) {
    const auto field = [&](std::string_view name) { return cell(processFields(), name, each); };
    printWide(fmt::format(kColumns, each.gpu.index(), "N/A", "N/A", field("pid"),
                          each.process.isMpsClient ? "M+C" : "C", cutStart(field("process_name"), 36),
                          field("used_memory") + "MiB"));
  }
  printRule('+', '-');
}

}  // namespace

std::vector<Subject> processesOf(std::span<const Subject> gpus) {
  std::vector<Subject> processes;
  for (const Subject& each : gpus) {
    for (auto& process : machine::processesOn(each.gpu.profile(), each.gpu.index())) {
      processes.push_back({each.gpu, std::move(process)});
    }
  }
  return processes;
}

void printCsv(std::span<const Field* const> fields, std::span<const Subject> subjects, CsvFormat format) {
  const auto printLine = [&](const auto& textOf) {
    std::vector<std::string> cells;
    for (const Field* field : fields) cells.push_back(textOf(*field));
    fmt::print("{}\n", fmt::join(cells, ", "));
  };
  if (format.header) {
    printLine([](const Field& field) {
      return field.unit.empty() ? std::string(field.name) : fmt::format("{} [{}]", field.name, field.unit);
    });
  }
  for (const Subject& subject : subjects) {
    printLine([&](const Field& field) -> std::string {
      const FieldValue value = field.value(subject);
      if (!value) return "[N/A]";
      return format.units && !field.unit.empty() ? fmt::format("{} {}", *value, field.unit) : *value;
    });
  }
}

void printList(std::span<const Subject> gpus) {
  for (const Subject& each : gpus) {
    fmt::print("GPU {}: {} (UUID: {})\n", each.gpu.index(), each.gpu.profile().name, each.gpu.uuid());
  }
}

void printTable(std::span<const Subject> gpus) {
  const std::string_view release = machine::settings().driver->release;
  fmt::print("{:%a %b %e %H:%M:%S %Y}\n", fmt::localtime(std::time(nullptr)));
  printRule('+', '-');
  printWide(
      fmt::format("NVIDIA-SMI {0:<22} Driver Version: {0:<14} CUDA Version: {1}", release, cudaVersion()));
  printColumnRule('+', '-');
  printColumns("GPU  Name                 Persistence-M", "Bus-Id          Disp.A", "Volatile Uncorr. ECC");
  printColumns("Fan  Temp   Perf          Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M.");
  printColumns("", "", "MIG M.");
  printColumnRule('|', '=');
  for (const Subject& gpu : gpus) printGpu(gpu);
  fmt::print("\n");
  printProcesses(processesOf(gpus));
  fmt::print("These GPUs are nogpu's, and run on the CPU.\n");
}

void printVersions() {
  fmt::print(
      "NVIDIA-SMI version  : {0}\nNVML version        : {0}\nDRIVER version      : {0}\nCUDA Version        "
      ": {1}\n",
      machine::settings().driver->release, cudaVersion());
}

}  // namespace nogpu::cli
