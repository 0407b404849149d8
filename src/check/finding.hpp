#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "machine/checks.hpp"

namespace nogpu::check {

using machine::CheckKind;

// Each has a row below.
enum class Rule : std::uint8_t {
  OutOfBounds,
  Misaligned,
  UseAfterFree,
  NoAccess,
  Leak,
  Unwritten,
  DivergentBarrier,
  OutsideMask,
  Mbarrier,
  Deadlock,
  DataRace,
  NarrowScope,
  AsyncCopy,
  AliasFence,
  VolatileExchange,
  Unordered,
  DependentLaunch,
  BatchAlias,
};

struct RuleInfo {
  std::string_view id;  // its first part is what reports show
  CheckKind kind;
  std::string_view summary;

  std::string_view label() const { return id.substr(0, id.find('/')); }
};

inline constexpr auto kRules = std::to_array<RuleInfo>({
    {"memory/out-of-bounds", CheckKind::Memory, "An access outside its allocation or variable"},
    {"memory/misaligned", CheckKind::Memory, "An address that is not a multiple of the access's size"},
    {"memory/use-after-free", CheckKind::Memory, "An access to memory that has been freed"},
    {"memory/no-access", CheckKind::Memory, "An access to memory that the device may not touch"},
    {"memory/leak", CheckKind::Memory, "An allocation that is never freed"},
    {"init/unwritten", CheckKind::Init, "A use of memory that nothing wrote"},
    {"sync/divergent-barrier", CheckKind::Sync, "A barrier that only some of its threads reach"},
    {"sync/mask", CheckKind::Sync, "A lane outside its own mask"},
    {"sync/mbarrier", CheckKind::Sync, "A misused mbarrier"},
    {"sync/deadlock", CheckKind::Sync, "Threads that can never go on"},
    {"race/data", CheckKind::Race, "Two threads' accesses with nothing to order them"},
    {"race/scope", CheckKind::Race, "An atomic whose scope does not hold the other thread"},
    {"race/async-copy", CheckKind::Race, "An access that is not ordered with an asynchronous copy"},
    {"race/alias-fence", CheckKind::Race, "Multicast and unicast accesses with no alias fence between them"},
    {"hazard/volatile", CheckKind::Race, "An exchange through volatile memory that counts on lockstep"},
    {"stream/unordered", CheckKind::Stream, "Work on the same bytes with no order between its parts"},
    {"stream/dependent-launch", CheckKind::Stream, "A dependent kernel's access before its wait"},
    {"stream/batch-alias", CheckKind::Stream, "Copies of one batch that overlap"},
});

inline const RuleInfo& infoOf(Rule rule) { return kRules[static_cast<std::size_t>(rule)]; }

// One party to a finding, or the memory that it is about.
struct Side {
  std::string text;
  std::string place;  // "/src/a.cu:12", some other description, or empty
  std::string owner;  // the kernel, API function or variable
};

struct Finding {
  Rule rule{};
  std::string what;
  std::vector<Side> sides;
};

// Several lines, with no newline at the end.
std::string format(const Finding& finding);

}  // namespace nogpu::check
