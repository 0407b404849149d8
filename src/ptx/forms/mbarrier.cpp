#include "abi/mbarrier.hpp"

#include <array>

#include "ptx/forms/async.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"own",       "shared|shared::cta@0/78"},
  {"any",       "$own|shared::cluster@90/80"},
  {"near",      "cta@0/80|cluster@90/80"},
  {"arrive",    "arrive|arrive_drop"},
  {"release",   "release@0/80|relaxed@90/86"},
  {"acquire",   "acquire@0/80|relaxed@90/86"},
  {"layouts",   "layout::v0@90/93|layout::v1@90/93"},
  {"wait",      "test_wait|try_wait@90/78"},
});

constexpr auto kForms = std::to_array<Form>({
  {"mbarrier",   "init [$layouts] [$own] b64",    "[] u32", {80, 70}},
  {"mbarrier",   "inval [$own] b64",              "[]", {80, 70}},
  {"mbarrier",   "check_layout $layouts [shared::cta] b64", "=pred []", {90, 93}},
  {"mbarrier",   "expect_tx|complete_tx [relaxed] [$near] [$any] b64", "[] u32", {90, 80}},
  {"mbarrier",   "$arrive [$release] [$near] [$any] b64", "=_T [] ?u32@90/78", {80, 70}},
  {"mbarrier",   "$arrive expect_tx [$release] [$near] [$any] b64", "=_T [] u32", {90, 80}},
  {"mbarrier",   "$arrive noComplete [release@0/80] [cta@0/80] [$own] b64", "=_T [] u32", {80, 70}},
  {"mbarrier",   "expect_tx|complete_tx [relaxed] [$near] [shared::cluster] $wideMask b64", "[] u32 b32"},
  {"mbarrier",   "$arrive [$release] [$near] [shared::cluster] $wideMask b64", "=_T [] ?u32 b32"},
  {"mbarrier",   "$arrive expect_tx [$release] [$near] [shared::cluster] $wideMask b64", "=_T [] u32 b32"},
  {"mbarrier",   "pending_count [layout::v0@90/93] b64", "=u32 T", {80, 70}},
  {"mbarrier",   "$wait [parity@0/71] [$acquire] [$near] [$own] b64", "=pred [] T ?u32+try_wait", {80, 70}},
  {"mbarrier",   "$wait [parity] phase_type::primary [$acquire] [$near] [$own] b64", "=|pred =?b8 [] T ?u32+try_wait", {90, 93}},
  {"mbarrier",   "$wait parity phase_type::conditional [$acquire] [$near] [$own] b64", "=pred [] T ?u32+try_wait", {90, 93}},
  {"cp",         "async mbarrier arrive [noinc] [$own] b64", "[]", {80, 70}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect dialect) {
  if (spelling.oneOf({"release", "acquire", "relaxed"}).empty() != spelling.oneOf({"cta", "cluster"}).empty())
    return "needs a scope and a memory order together";
  auto& rules = spelling.operands;
  if (spelling.has("parity")) rules[spelling.has("phase_type::primary") ? 3 : 2].type = Type::U32;
  if (spelling.has("arrive") && dialect.version < 71) rules[0].mayBeSink = false;
  rules[0].mustBeSink =
      rules[0].written && !spelling.oneOf({"shared::cluster", "multicast::cluster::32b"}).empty();
  return "";
}

std::string check(const Instruction& instruction) {
  using abi::mbarrier::kMostCount;
  const Spelling& spelling = *instruction.spelling;
  const auto& operands = instruction.operands;
  if (spelling.has("init")) return checkConstant(operands[1], "a count", 1, kMostCount);
  if (spelling.has("parity"))
    return checkConstant(operands[spelling.has("phase_type::primary") ? 3 : 2], "a parity", 0, 1);
  const bool counts = spelling.opcode == "mbarrier" && !spelling.oneOf({"arrive", "arrive_drop"}).empty() &&
                      !spelling.has("expect_tx");
  return counts ? checkConstant(operands[2], "a count", 1, kMostCount) : "";
}

}  // namespace

const Family kMbarrierFamily{.name = "mbarrier",
                             .title = "Memory barrier objects",
                             .forms = kForms,
                             .groups = kGroups,
                             .complete = complete,
                             .check = check};

}  // namespace nogpu::ptx
