#include <array>

#include "ptx/forms/async.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"loadsem",   "weak|relaxed|acquire"},
  {"storesem",  "weak|relaxed|release"},
  {"redsem",    "relaxed|release"},
  {"reach",     "cta|cluster|gpu|sys"},
  {"bulkreach", "cta@0/93|cluster@0/93|gpu@0/93|sys@0/93"},
  {"halves",    "$half|$bfloat"},
  {"fp8",       "e5m2|e5m2x2|e5m2x4|e4m3|e4m3x2|e4m3x4"},
});

constexpr std::string_view kFp8Targets = "100f 110f 120a 121a";

constexpr auto kForms = std::to_array<Form>({
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] $bool b32|b64", "=T []", {90, 81}},
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] add $word|u64|f64", "=T []", {90, 81}},
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] min|max $long", "=T []", {90, 81}},
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] add [v2|v4] f32", "=*T []", {90, 81}},
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] add|min|max [acc::f32@0/82] [$vec] $halves", "=*T []", {90, 81}},
  {"multimem", "ld_reduce [$loadsem] [$reach] [global] add|min|max [acc::f16] [$vec] $fp8", "=*T []", {100, 86, kFp8Targets}},
  {"multimem", "st [$storesem] [$reach] [global] b32|b64|$long|f64", "[] T", {90, 81}},
  {"multimem", "st [$storesem] [$reach] [global] [$vec] $halves|f32", "[] *T", {90, 81}},
  {"multimem", "st [$storesem] [$reach] [global] [$vec] $fp8", "[] *T", {100, 86, kFp8Targets}},
  {"multimem", "red [$redsem] [$reach] [global] $bool b32|b64", "[] T", {90, 81}},
  {"multimem", "red [$redsem] [$reach] [global] add $word|u64|f64", "[] T", {90, 81}},
  {"multimem", "red [$redsem] [$reach] [global] min|max $long", "[] T", {90, 81}},
  {"multimem", "red [$redsem] [$reach] [global] add [$vec] $halves|f32", "[] *T", {90, 81}},
  {"multimem", "red [$redsem] [$reach] [global] min|max $vec $halves", "[] *T", {90, 81}},
  {"multimem", "st async release gpu|sys [global] b8|u8|s8|b16|u16|s16|b32|b64|$long|f32|f64", "[] T", {100, 93}},
  {"multimem", "red async release gpu|sys [global] add $word|u64", "[] T", {100, 93}},
  {"multimem", "cp async bulk [weak@0/93|relaxed@0/93] [$bulkreach] global shared::cta bulk_group [cp_mask@100/86] [b128]", "[] [] u32", {90, 91}},
  {"multimem", "cp reduce async bulk [relaxed@0/93] [$bulkreach] global shared::cta bulk_group add $word|u64|f32|f64", "[] [] u32", {90, 91}},
  {"multimem", "cp reduce async bulk [relaxed@0/93] [$bulkreach] global shared::cta bulk_group add noftz f16|bf16|f32@0/94", "[] [] u32", {90, 91}},
  {"multimem", "cp reduce async bulk [relaxed@0/93] [$bulkreach] global shared::cta bulk_group min|max $long|f16|bf16", "[] [] u32", {90, 91}},
  {"multimem", "cp reduce async bulk [relaxed@0/93] [$bulkreach] global shared::cta bulk_group inc|dec u32", "[] [] u32", {90, 91}},
  {"multimem", "cp reduce async bulk [relaxed@0/93] [$bulkreach] global shared::cta bulk_group $bool b32|b64", "[] [] u32", {90, 91}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect /*dialect*/) {
  const bool isStrong = !spelling.oneOf({"relaxed", "acquire", "release"}).empty();
  if (isStrong == spelling.oneOf({"cta", "cluster", "gpu", "sys"}).empty())
    return "needs an ordering and a scope together";
  if (spelling.has("cp")) {
    if (!spelling.has("reduce") && isStrong != (spelling.types[0] == Type::B128))
      return "needs .relaxed and .b128 together";
    if (spelling.has("cp_mask")) spelling.operands.push_back({.type = Type::B16});
    return completeCopySpaces(spelling);
  }
  if (!spelling.oneOf({"acc::f32", "acc::f16"}).empty() && !spelling.has("add"))
    return "can accumulate only a sum more precisely";
  const unsigned bytes = spelling.vectorLength * bytesOf(spelling.types[0]);
  return spelling.has("async") || (bytes >= 4 && bytes <= 16) ? "" : "must move 4, 8 or 16 bytes";
}

std::string check(const Instruction& instruction) {
  if (!instruction.spelling->has("cp")) return "";
  return checkConstant(instruction.operands[2], "a size", 0, ~std::uint64_t{0}, 16);
}

}  // namespace

const Family kMultimemFamily{.name = "multimem",
                             .title = "Multicast memory",
                             .forms = kForms,
                             .groups = kGroups,
                             .complete = complete,
                             .check = check};

}  // namespace nogpu::ptx
