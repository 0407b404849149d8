#include "machine/windows.hpp"

#include <algorithm>
#include <array>

namespace nogpu::machine {
namespace {

constexpr std::array<std::string_view, 3> kModeIds{"wddm", "mcdm", "tcc"};

struct Modes {
  std::string_view gpu;
  std::array<std::optional<bool>, kModeIds.size()> has;
};

// clang-format off
constexpr auto kModes = std::to_array<Modes>({
  // GPU       WDDM  MCDM  TCC
  {"t4",      {{{},   {},   true}}},
  {"a100",    {{{},   {},   true}}},
  {"rtx4090", {{true, {},   false}}},
  {"h100",    {{{},   {},   true}}},
  {"rtx5090", {{true, {},   false}}},
  {"rubin",   {{true, true, false}}},
});
// clang-format on

}  // namespace

std::span<const std::string_view> driverModeIds() { return kModeIds; }

std::optional<bool> hasDriverMode(const GpuProfile& gpu, DriverMode mode) {
  const auto* row = std::ranges::find(kModes, gpu.id, &Modes::gpu);
  return row != kModes.end() ? row->has.at(static_cast<std::size_t>(mode)) : std::nullopt;
}

std::string_view whyNotOnWindows(Feature feature) {
  switch (feature) {
    case Feature::LocalityDomains:
    case Feature::SupplementalSms:
      return "Windows always shows one locality domain";
    case Feature::MemoryLimits:
      return "Windows has no cgroups";
    case Feature::MpsContainedFaults:
    case Feature::MpsPartitions:
    case Feature::MpsR620:
    case Feature::MpsV3:
      return "Windows has no MPS";
    default:
      return "";
  }
}

}  // namespace nogpu::machine
