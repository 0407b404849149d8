#include "machine/settings.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "machine/cache.hpp"
#include "machine/machine_file.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace nogpu::machine {
namespace {

constexpr int kMostThreads = 4096;
constexpr std::uint64_t kUsualCacheMiB = 2048;
constexpr std::uint64_t kMostCacheMiB = 1 << 24;
constexpr double kLongestTimeoutSeconds = 1e9;

template <typename Rows, typename Name>
const auto& choose(const char* variableName, std::string_view fallback, const char* noun, const Rows& rows,
                   Name nameOf) {
  const std::string given = setting(variableName, fallback);
  for (const auto& row : rows) {
    if (nameOf(row) == given) return row;
  }
  fail(CUDA_ERROR_INVALID_VALUE, "unknown {} '{}' ({}); choose one of: {}", noun, given, variableName,
       listOf(rows, nameOf));
}

template <typename Number>
Number number(const char* name, Number fallback, Number least, Number most) {
  const std::string given = setting(name);
  if (given.empty()) return fallback;
  Number value{};
  const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
  const bool inRange = value >= least && value <= most;
  if (error != std::errc() || *end != '\0' || !inRange) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} must be a number from {} to {}, not '{}'", name, least, most, given);
  }
  return value;
}

const DriverProfile& chooseDriver() {
  const std::string given = setting("NOGPU_DRIVER");
  for (const DriverProfile& driver : driverProfiles()) {
    if (given == driver.release || given == fmt::format("r{}", driver.branch)) return driver;
  }
  return choose("NOGPU_DRIVER", "620", "driver", driverProfiles(),
                [](const auto& driver) { return std::to_string(driver.branch); });
}

int usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::max(1, CPU_COUNT(&cores)) : 1;
}

}  // namespace

std::string setting(const char* name, std::string_view fallback) {
  std::string value = normalized(environmentVariable(name));
  if (const std::string path = environmentVariable("NOGPU_MACHINE"); value.empty() && !path.empty())
    value = normalized(readMachineFile(path)[name]);
  return value.empty() ? std::string(fallback) : value;
}

void Settings::require(LinkFeature feature, CUresult code) const {
  if (const auto reason = whyLacking(feature, *gpu, link)) throw Error(code, *reason);
}

Settings readSettings() {
  static constexpr std::array<std::pair<std::string_view, EngineChoice>, 3> kEngines{
      {{"auto", EngineChoice::Auto}, {"exact", EngineChoice::Exact}, {"vector", EngineChoice::Vector}}};
  Settings result;
  result.gpu = &choose("NOGPU_GPU", "h100", "GPU", gpuProfiles(), [](const auto& gpu) { return gpu.id; });
  result.gpuCount = number("NOGPU_GPUS", 1, 1, kMostGpus);
  result.link = choose("NOGPU_LINK", profileOf(usualLink(*result.gpu)).id, "link", linkProfiles(),
                       [](const auto& link) { return link.id; })
                    .link;
  result.isLinkNamed = !setting("NOGPU_LINK").empty();
  if (const auto reason = whyNotJoinable(*result.gpu, result.gpuCount, result.link)) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} (NOGPU_LINK)", *reason);
  }
  result.driver = &chooseDriver();
  result.engine =
      choose("NOGPU_ENGINE", "auto", "engine", kEngines, [](const auto& row) { return row.first; }).second;
  result.threads = number("NOGPU_THREADS", usableCores(), 1, kMostThreads);
  result.stats = number("NOGPU_STATS", 0, 0, 1) == 1;
  result.timeoutSeconds = number("NOGPU_TIMEOUT", 0.0, 0.0, kLongestTimeoutSeconds);
  if (!setting("NOGPU_SEED").empty()) result.seed = number<std::uint64_t>("NOGPU_SEED", 0, 0, UINT64_MAX);
  result.countsInstructions = number("NOGPU_COUNT_INSTRUCTIONS", 0, 0, 1) == 1;
  result.cacheDirectory = chooseCacheFolder();
  result.cacheBytes = number<std::uint64_t>("NOGPU_CACHE_MIB", kUsualCacheMiB, 1, kMostCacheMiB) << 20;
  return result;
}

const Settings& settings() {
  static const auto* const once = new Settings(readSettings());
  return *once;
}

}  // namespace nogpu::machine
