#include <fmt/core.h>

#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kForms = std::to_array<Form>({
  {"bar",        "[cta@0/78] sync",               "u32 ?u32"},
  {"bar",        "[cta@0/78] arrive",             "u32 u32", {20, 20}},
  {"bar",        "[cta@0/78] red popc u32",       "=T u32 ?u32 !pred", {20, 20}},
  {"bar",        "[cta@0/78] red and|or pred",    "=T u32 ?u32 !pred", {20, 20}},
  {"bar",        "warp sync",                     "u32", {30, 60}},
  {"barrier",    "[cta@0/78] sync [aligned]",     "u32 ?u32", {30, 60}},
  {"barrier",    "[cta@0/78] arrive [aligned]",   "u32 u32", {30, 60}},
  {"barrier",    "[cta@0/78] red popc [aligned] u32", "=T u32 ?u32 !pred", {30, 60}},
  {"barrier",    "[cta@0/78] red and|or [aligned] pred", "=T u32 ?u32 !pred", {30, 60}},
  {"barrier",    "cluster arrive [release@0/80|relaxed@0/80] [aligned]", "", {90, 78}},
  {"barrier",    "cluster wait [acquire@0/80] [aligned]", "", {90, 78}},
  {"shfl",       "sync up|down|bfly|idx b32",     "=|T T T T u32", {30, 60}},
  {"shfl",       "up|down|bfly|idx b32",          "=|T T T T", {30, 30}},
  {"vote",       "sync all|any|uni pred",         "=T !pred u32", {30, 60}},
  {"vote",       "sync ballot b32",               "=T !pred u32", {30, 60}},
  {"vote",       "all|any|uni pred",              "=T !pred"},
  {"vote",       "ballot b32",                    "=T !pred", {20, 20}},
  {"match",      "any sync b32|b64",              "=u32 T u32", {70, 60}},
  {"match",      "all sync b32|b64",              "=_|u32 T u32", {70, 60}},
  {"redux",      "sync add|min|max $word",        "=T T u32", {80, 70}},
  {"redux",      "sync $bool b32",                "=T T u32", {80, 70}},
  {"redux",      "sync min|max [abs] [NaN] f32",  "=T T u32", {100, 86, "100f"}},
  {"elect",      "sync",                          "=_|u32 u32", {90, 80}},
  {"activemask", "b32",                           "=T", {30, 62}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect dialect) {
  const bool unsynchronized =
      (spelling.opcode == "shfl" || spelling.opcode == "vote") && !spelling.has("sync");
  return unsynchronized && dialect.target.sm >= 70 && dialect.version >= 64 ? "needs .sync on sm_70 and later"
                                                                            : "";
}

std::string check(const Instruction& instruction) {
  const Spelling& spelling = *instruction.spelling;
  if (!spelling.opcode.starts_with("bar") || instruction.operands.size() < 2) return "";
  const Operand& id = instruction.operands[spelling.has("red") ? 1 : 0];
  const Operand& threads = instruction.operands[spelling.has("red") ? 2 : 1];
  if (id.is(Operand::Kind::Integer) && id.value > 15) {
    return fmt::format("names barrier {}, but there are only 0 to 15", id.value);
  }
  if (threads.is(Operand::Kind::Integer) && threads.value % 32 != 0) {
    return fmt::format("waits for {} threads, which is not a multiple of the warp size", threads.value);
  }
  return "";
}

}  // namespace

const Family kCollectiveFamily{.name = "collective",
                               .title = "Block and warp operations",
                               .forms = kForms,
                               .complete = complete,
                               .check = check};

}  // namespace nogpu::ptx
