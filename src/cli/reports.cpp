#include <fmt/core.h>

#include <array>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "machine/settings.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

// The cache may be a folder that holds other things, so only these are counted and cleared.
constexpr std::array kCacheSections{"kernels", "programs", "resources"};

constexpr int kKiB = 1024;
constexpr double kMiB = 1024.0 * kKiB;
constexpr double kGiB = 1024.0 * kMiB;

std::string shellQuoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

struct Usage {
  std::uintmax_t files = 0;
  std::uintmax_t bytes = 0;
};

// Running programs may add and remove files meanwhile.
Usage usageOf(const fs::path& folder) {
  Usage usage;
  std::error_code error;
  for (fs::recursive_directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code notAFile;
    const std::uintmax_t bytes = each->file_size(notAFile);
    if (!notAFile) usage = {usage.files + 1, usage.bytes + bytes};
  }
  return usage;
}

}  // namespace

void printEnvironment(const toolchain::Variables& chosen, bool json) {
  toolchain::setVariables(chosen);
  machine::readSettings();
  toolchain::Variables variables = toolchain::takeoverVariables();
  variables.insert(variables.end(), chosen.begin(), chosen.end());
  Json object;
  for (const auto& [name, value] : variables) {
    object[name] = value;
    if (!json) fmt::print("export {}={}\n", name, shellQuoted(value));
  }
  if (json) printJson(object);
}

void printGpus(bool json) {
  constexpr std::string_view kRow = "{:<9}{:<25}{:>10}{:>5}{:>12}{:>14}{:>10}\n";
  if (!json) fmt::print(kRow, "--gpu", "Name", "Capability", "SMs", "Threads/SM", "Shared/block", "Memory");
  Json list;
  for (const machine::GpuProfile& gpu : machine::gpuProfiles()) {
    const std::string capability = fmt::format("{}.{}", gpu.sm / 10, gpu.sm % 10);
    list.push_back({{"id", gpu.id},
                    {"name", gpu.name},
                    {"compute_capability", capability},
                    {"sm_count", gpu.smCount},
                    {"threads_per_sm", gpu.threadsPerSm},
                    {"shared_bytes_per_block", gpu.sharedBytesPerBlockOptIn},
                    {"memory_bytes", gpu.memoryBytes}});
    if (json) continue;
    fmt::print(kRow, gpu.id, gpu.name, capability, gpu.smCount, gpu.threadsPerSm,
               fmt::format("{} KiB", gpu.sharedBytesPerBlockOptIn / kKiB),
               fmt::format("{:.0f} GiB", static_cast<double>(gpu.memoryBytes) / kGiB));
  }
  if (json) printJson(list);
}

void printCache(bool json) {
  const fs::path cache = machine::settings().cacheDirectory;
  if (!json) fmt::print("{}\n", cache.string());
  Json report{{"directory", cache.string()}};
  for (const char* section : kCacheSections) {
    const Usage usage = usageOf(cache / section);
    report[section] = {{"files", usage.files}, {"bytes", usage.bytes}};
    if (!json)
      fmt::print("  {:<10}{:>7} files{:>9.1f} MiB\n", section, usage.files,
                 static_cast<double>(usage.bytes) / kMiB);
  }
  if (json) printJson(report);
}

void clearCache(bool json) {
  const fs::path cache = machine::settings().cacheDirectory;
  std::uintmax_t bytes = 0;
  for (const char* section : kCacheSections) {
    bytes += usageOf(cache / section).bytes;
    fs::remove_all(cache / section);
  }
  if (json) {
    printJson({{"directory", cache.string()}, {"removed_bytes", bytes}});
  } else {
    fmt::print("Removed {:.1f} MiB from {}\n", static_cast<double>(bytes) / kMiB, cache.string());
  }
}

}  // namespace nogpu::cli
