#include <algorithm>
#include <array>

#include "ptx/forms/async.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"units",     "mbarrier::complete_tx::16B"},
  {"report",    "mbarrier::report::fabric"},
  {"counted",   "counted::bytes"},
  {"hint",      "L2::cache_hint"},
});

// An address with more inside its brackets is a handle: an endpoint's id and an offset.
constexpr auto kForms = std::to_array<Form>({
  {"fabric", "try_get async shared::cta $signal $report [$hint] [relaxed] [sys] b128", "[] [,u64] u32 []", {100, 93}},
  {"fabric", "try_put async [multimem] shared::cta $units $report [$counted|cp_mask] [$hint] [relaxed] [sys] b128", "[,u64] [] u32 [] b16+cp_mask", {100, 93}},
  {"fabric", "try_red async [multimem] shared::cta $units $report [$counted] [$hint] [relaxed] [sys] $bool b32|b64", "[,u64] [] u32 []", {100, 93}},
  {"fabric", "try_red async [multimem] shared::cta $units $report [$counted] [$hint] [relaxed] [sys] min|max $long|f16|bf16", "[,u64] [] u32 []", {100, 93}},
  {"fabric", "try_red async [multimem] shared::cta $units $report [$counted] [$hint] [relaxed] [sys] add u32|u64|f16|bf16|f32|f64", "[,u64] [] u32 []", {100, 93}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] $bool b32|b64 sync", "[] [,u64] u32 [] #b32", {100, 93}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] min|max $long|f16|bf16 sync", "[] [,u64] u32 [] #b32", {100, 93}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] add u32|u64|f16|bf16|f32 sync", "[] [,u64] u32 [] #b32", {100, 93}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] min|max e4m3|e5m2 sync", "[] [,u64] u32 [] #b32", {100, 93, kSince100f}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] add acc::f16 e4m3|e5m2 sync", "[] [,u64] u32 [] #b32", {100, 93, kSince100f}},
  {"fabric", "try_pullred async multimem shared::cta $signal $report [relaxed] [sys] add acc::f32 f16|bf16 sync", "[] [,u64] u32 [] #b32", {100, 93, kSince100f}},
  {"fabric", "try_atom async shared::cta $units $report [$hint] relaxed sys $bool b32|b64", "[,u64] [] [] []", {100, 94}},
  {"fabric", "try_atom async shared::cta $units $report [$hint] relaxed sys exch|cas b32|b64|b128", "[,u64] [] [] []", {100, 94}},
  {"fabric", "try_atom async shared::cta $units $report [$hint] relaxed sys min|max u32|u64|f16x2|bf16x2", "[,u64] [] [] []", {100, 94}},
  {"fabric", "try_atom async shared::cta $units $report [$hint] relaxed sys add u32|u64|f16x2|bf16x2|f32|f64", "[,u64] [] [] []", {100, 94}},
  {"fabric", "submit [op_restrict::fetching|commit_group@0/95]", "", {100, 93}},
  {"fabric", "wait sync_restrict::reads", "", {100, 93}},
  {"fabric", "wait sync_restrict::read", "#u32", {100, 95}},
  {"fence",  "proxy generic::fabric|fabric::generic|fabric::fabric alias acquire|release|acq_rel sys", "", {100, 93}},
  {"createpolicy", "range fabric [global] L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged [L2::evict_first|L2::evict_unchanged] b64", "=T [,u64] u32 u32", {100, 94}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect /*dialect*/) {
  if (spelling.has("relaxed") && !spelling.has("sys")) return "needs the scope .sys with .relaxed";
  for (OperandRule& rule : spelling.operands) {
    if (rule.inside.empty()) continue;
    rule.space = StateSpace::Shared;  // an id has 32 bits, as an address there does
    if (spelling.has("counted::bytes")) rule.inside.push_back({.type = Type::U64});
  }
  return "";
}

bool isHandle(const Operand& operand) {
  const auto isPlainRegister = [](const Operand& part) {
    return part.is(Operand::Kind::Register) && part.value == 0;
  };
  return operand.value == 0 && std::ranges::all_of(operand.elements, isPlainRegister) &&
         bitsOf(operand.elements[0].declared) == 32;
}

std::string check(const Instruction& instruction) {
  for (const Operand& operand : instruction.operands) {
    if (operand.elements.size() > 1 && !isHandle(operand))
      return "needs a handle made of registers alone: a 32-bit endpoint id, then 64-bit offsets";
  }
  const bool lacksLanes = instruction.spelling->has("sync") &&
                          static_cast<std::uint32_t>(instruction.operands.back().value) != ~0U;
  return lacksLanes ? "needs the member mask 0xFFFFFFFF" : "";
}

}  // namespace

const Family kFabricFamily{.name = "fabric",
                           .title = "Fabric operations",
                           .forms = kForms,
                           .groups = kGroups,
                           .complete = complete,
                           .check = check};

}  // namespace nogpu::ptx
