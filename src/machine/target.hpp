#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nogpu::machine {

// What code was built for: sm_90, sm_90a or sm_100f.
struct Target {
  enum class Kind : std::uint8_t { Plain, Family, Exact };
  int sm = 0;  // 10 * major + minor
  Kind kind = Kind::Plain;
  bool operator==(const Target&) const = default;
};

// Takes "sm_90a", "compute_90a" or "90a".
std::optional<Target> parseTarget(std::string_view text);
std::string targetName(Target target);  // "sm_90a"

bool ptxRunsOn(Target target, int deviceSm);
bool cubinRunsOn(Target target, int deviceSm);

}  // namespace nogpu::machine
