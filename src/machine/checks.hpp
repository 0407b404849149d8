#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace nogpu::machine {

enum class CheckKind : std::uint8_t { Memory, Init, Sync, Race, Stream };
inline constexpr std::array<std::string_view, 5> kCheckKindNames{"memory", "init", "sync", "race", "stream"};

inline constexpr const char* kCheckVariable = "NOGPU_CHECK";
inline constexpr const char* kCheckReportVariable = "NOGPU_CHECK_REPORT";
inline constexpr const char* kCheckSuppressionsVariable = "NOGPU_CHECK_SUPPRESSIONS";

// The kinds that --check names.
struct Checks {
  unsigned bits = 0;

  bool any() const { return bits != 0; }
  bool has(CheckKind kind) const { return ((bits >> static_cast<unsigned>(kind)) & 1) != 0; }
  bool followsOrder() const { return has(CheckKind::Race) || has(CheckKind::Stream); }
};

// Reads the environment. Throws Error for an unknown kind.
Checks readChecks();

// readChecks(), read once for the process.
Checks checks();

}  // namespace nogpu::machine
