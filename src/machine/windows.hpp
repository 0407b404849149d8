#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "machine/features.hpp"

// What differs under Windows. nogpu runs only on Linux, so `doctor` alone reads these rules.
namespace nogpu::machine {

enum class DriverMode : std::uint8_t { Wddm, Mcdm, Tcc };
std::span<const std::string_view> driverModeIds();  // in the order of the enumeration

// Empty if we know of nothing published.
std::optional<bool> hasDriverMode(const GpuProfile& gpu, DriverMode mode);

// Why Windows lacks a feature; empty if it does not.
std::string_view whyNotOnWindows(Feature feature);

}  // namespace nogpu::machine
