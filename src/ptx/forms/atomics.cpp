#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"atomscope", "cta@60/50|gpu@60/50|sys@60/50|cluster@90/78"},
  {"atomsem",   "relaxed@70/60|acquire@70/60|release@70/60|acq_rel@70/60"},
  {"redsem",    "relaxed@70/60|release@70/60"},
});

constexpr auto kForms = std::to_array<Form>({
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] $bool|exch [$policy] b32|b64", "=_T [] T"},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] exch [$policy] b128", "=_T [] T", {90, 83}},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] cas b16@70/63|b32|b64|b128@90/83", "=_T [] T T"},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] add [$policy] $word|u64|f32|f64@60/50", "=_T [] T"},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] inc|dec [$policy] u32", "=_T [] T"},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] min|max [$policy] $long", "=_T [] T"},
  {"atom",       "[$atomsem] [$atomscope] [global|$shared] add noftz [$policy] f16@70/63|f16x2@60/62|bf16@90/78|bf16x2@90/78|f32@90/94", "=_T [] T"},
  {"atom",       "[$atomsem] [$atomscope] [global] add [noftz@90/94] [$policy] v2|v4 f32", "=_*T [] *T", {90, 81}},
  {"atom",       "[$atomsem] [$atomscope] [global] add|min|max noftz [$policy] $vec f16|bf16", "=_*T [] *T", {90, 81}},
  {"atom",       "[$atomsem] [$atomscope] [global] add|min|max noftz [$policy] v2|v4 f16x2|bf16x2", "=_*T [] *T", {90, 81}},
  {"red",        "[$redsem] [$atomscope] [global|$shared] $bool [$policy] b32|b64", "[] T"},
  {"red",        "[$redsem] [$atomscope] [global|$shared] add [$policy] $word|u64|f32|f64@60/50", "[] T"},
  {"red",        "[$redsem] [$atomscope] [global|$shared] inc|dec [$policy] u32", "[] T"},
  {"red",        "[$redsem] [$atomscope] [global|$shared] min|max [$policy] $long", "[] T"},
  {"red",        "[$redsem] [$atomscope] [global|$shared] add noftz [$policy] f16@70/63|f16x2@60/62|bf16@90/78|bf16x2@90/78|f32@90/94", "[] T"},
  {"red",        "[$redsem] [$atomscope] [global] add [noftz@90/94] [$policy] v2|v4 f32", "[] *T", {90, 81}},
  {"red",        "[$redsem] [$atomscope] [global] add|min|max noftz [$policy] $vec f16|bf16", "[] *T", {90, 81}},
  {"red",        "[$redsem] [$atomscope] [global] add|min|max noftz [$policy] v2|v4 f16x2|bf16x2", "[] *T", {90, 81}},
  {"membar",     "cta|gl|sys",                    ""},
  {"membar",     "proxy alias",                   "", {60, 75}},
  {"fence",      "[sc|acq_rel|acquire@90/86|release@90/86] $scope", "", {70, 60}},
  {"fence",      "proxy alias",                   "", {70, 75}},
  {"fence",      "proxy alias acquire|release sys", "", {90, 94}},
  {"fence",      "alias sync_restrict::read release sys", "", {90, 95}},
  {"fence",      "proxy async::generic acquire sync_restrict::shared::cluster cluster", "", {90, 86}},
  {"fence",      "proxy async::generic release sync_restrict::shared::cta|sync_restrict::shared::cluster::read@90/94 cluster", "", {90, 86}},
  {"fence",      "proxy async [global|shared::cta|shared::cluster]", "", {90, 80}},
  {"fence",      "mbarrier_init release cluster", "", {90, 80}},
  {"fence",      "acquire sync_restrict::shared::cluster cluster", "", {90, 86}},
  {"fence",      "release sync_restrict::shared::cta cluster", "", {90, 86}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect /*dialect*/) { return completeAccess(spelling); }

}  // namespace

const Family kAtomicsFamily{.name = "atomics",
                            .title = "Atomics and fences",
                            .forms = kForms,
                            .groups = kGroups,
                            .complete = complete};

}  // namespace nogpu::ptx
