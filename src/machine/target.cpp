#include "machine/target.hpp"

#include <fmt/core.h>

#include <charconv>

namespace nogpu::machine {

std::optional<Target> parseTarget(std::string_view text) {
  for (const std::string_view prefix : {"sm_", "compute_"}) {
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  Target target;
  if (text.ends_with('a') || text.ends_with('f')) {
    target.kind = text.back() == 'a' ? Target::Kind::Exact : Target::Kind::Family;
    text.remove_suffix(1);
  }
  const auto [end, error] = std::from_chars(text.begin(), text.end(), target.sm);
  if (error != std::errc() || end != text.end() || target.sm < 10) return std::nullopt;
  return target;
}

std::string targetName(Target target) {
  if (target.kind == Target::Kind::Plain) return fmt::format("sm_{}", target.sm);
  return fmt::format("sm_{}{}", target.sm, target.kind == Target::Kind::Exact ? 'a' : 'f');
}

bool cubinRunsOn(Target target, int deviceSm) {
  if (target.kind == Target::Kind::Exact) return deviceSm == target.sm;
  return deviceSm / 10 == target.sm / 10 && deviceSm >= target.sm;
}

bool ptxRunsOn(Target target, int deviceSm) {
  return target.kind == Target::Kind::Plain ? deviceSm >= target.sm : cubinRunsOn(target, deviceSm);
}

}  // namespace nogpu::machine
