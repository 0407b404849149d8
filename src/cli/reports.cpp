#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "machine/cache.hpp"
#include "machine/settings.hpp"
#include "machine/toolkit.hpp"
#include "toolchain/toolkit_view.hpp"

namespace nogpu::cli {
namespace {

constexpr int kKiB = 1024;
constexpr double kMiB = 1024.0 * kKiB;
constexpr double kGiB = 1024.0 * kMiB;

std::string shellQuoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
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

void printToolkit(bool json) {
  const auto toolkit = machine::findToolkit();
  if (!toolkit) machine::failWithoutToolkit();
  const std::string view = toolchain::toolkitView();
  if (json) {
    printJson({{"toolkit", toolkit->string()}, {"view", view}});
  } else {
    fmt::print("Toolkit: {}\nView:    {}\n", toolkit->string(), view);
  }
}

void printCache(bool json) {
  const machine::Cache cache;
  const std::uint64_t limit = machine::settings().cacheBytes;
  if (!json) fmt::print("{}\n", cache.folder().string());
  Json report{{"directory", cache.folder().string()}, {"limit_bytes", limit}};
  for (const char* section : machine::kCacheSections) {
    const machine::CacheUsage usage = cache.usage(section);
    report[section] = {{"files", usage.files}, {"bytes", usage.bytes}};
    if (!json)
      fmt::print("  {:<10}{:>7} files{:>9.1f} MiB\n", section, usage.files,
                 static_cast<double>(usage.bytes) / kMiB);
  }
  if (json) {
    printJson(report);
  } else {
    fmt::print("  {:<23}{:>9.1f} MiB\n", "limit", static_cast<double>(limit) / kMiB);
  }
}

void clearCache(bool json) {
  const machine::Cache cache;
  std::uint64_t bytes = 0;
  for (const char* section : machine::kCacheSections) bytes += cache.usage(section).bytes;
  cache.clear();
  if (json) {
    printJson({{"directory", cache.folder().string()}, {"removed_bytes", bytes}});
  } else {
    fmt::print("Removed {:.1f} MiB from {}\n", static_cast<double>(bytes) / kMiB, cache.folder().string());
  }
}

}  // namespace nogpu::cli
