#include <array>

#include "ptx/forms/async.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"strong",    "weak@0/93|relaxed@0/93"},
  {"near",      "cta@0/93|cluster@0/93"},
  {"far",       "$near|gpu@0/93|sys@0/93"},
  {"sent",      "b32|u32|s32|f32|b64|u64|s64|f64"},
});

constexpr auto kForms = std::to_array<Form>({
  {"cp",         "async ca|cg shared|shared::cta global [$policy] [L2::64B@0/74|L2::128B@0/74|L2::256B@0/74]", "[] [] #u32 ?!u32", {80, 70}},
  {"cp",         "async commit_group|wait_all",   "", {80, 70}},
  {"cp",         "async wait_group",              "#u32", {80, 70}},
  {"cp",         "async bulk [$strong] [$far] shared::cta global $signal [$policy] [ignore_oob@0/92] [b128]", "[] [] u32 u32+ignore_oob u32+ignore_oob []", {90, 86}},
  {"cp",         "async bulk [$strong] [$far] shared::cluster global $signal [$multicast] [$policy] [b128]", "[] [] u32 [] b16+$multicast", {90, 80}},
  {"cp",         "async bulk [$strong] [$near] shared::cluster shared::cta $signal [b128]", "[] [] u32 []", {90, 80}},
  {"cp",         "async bulk [$strong] [$far] global shared::cta bulk_group [$policy] [cp_mask@100/86] [b128]", "[] [] u32", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$near] shared::cluster shared::cta $signal add $word|u64", "[] [] u32 []", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$near] shared::cluster shared::cta $signal min|max $word", "[] [] u32 []", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$near] shared::cluster shared::cta $signal inc|dec u32", "[] [] u32 []", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$near] shared::cluster shared::cta $signal $bool b32", "[] [] u32 []", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$far] global shared::cta bulk_group [$policy] add $word|u64|f32|f64", "[] [] u32", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$far] global shared::cta bulk_group [$policy] add noftz f16|bf16|f32@0/94", "[] [] u32", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$far] global shared::cta bulk_group [$policy] min|max $long|f16|bf16", "[] [] u32", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$far] global shared::cta bulk_group [$policy] inc|dec u32", "[] [] u32", {90, 80}},
  {"cp",         "reduce async bulk [relaxed@0/93] [$far] global shared::cta bulk_group [$policy] $bool b32|b64", "[] [] u32", {90, 80}},
  {"cp",         "async bulk prefetch L2 global [$policy|L2::evict_last@107f/94]", "[] u32", {90, 80}},
  {"applypriority", "async bulk [global] bulk_group L2::evict_normal", "[] u32", {107, 94, "107f"}},
  {"cp",         "async bulk commit_group",       "", {90, 80}},
  {"cp",         "async bulk wait_group [read|sync_restrict::proxy::async@0/95]", "#u32", {90, 80}},
  {"st",         "async [weak|cluster] [shared::cluster] $signal [v2|v4] $sent|b128@0/92", "[] *T []", {90, 81}},
  {"st",         "async [mmio] release gpu|sys [global] b8|u8|s8|b16|u16|s16|$sent", "[] T", {100, 87}},
  {"st",         "bulk [weak] [shared::cta]",     "[] u64 #u64", {100, 86}},
  {"red",        "async relaxed cluster [shared::cluster] $signal add $long", "[] T []", {90, 81}},
  {"red",        "async relaxed cluster [shared::cluster] $signal min|max $word", "[] T []", {90, 81}},
  {"red",        "async relaxed cluster [shared::cluster] $signal inc|dec u32", "[] T []", {90, 81}},
  {"red",        "async relaxed cluster [shared::cluster] $signal $bool b32", "[] T []", {90, 81}},
  {"red",        "async [mmio] release gpu|sys [global] add $long", "[] T", {100, 87}},
  {"clusterlaunchcontrol", "try_cancel async [shared::cta] $signal b128", "[] []", {100, 86}},
  {"clusterlaunchcontrol", "try_cancel async [shared::cta] $signal multicast::cluster::all b128", "[] []", {100, 86, kSince100f}},
  {"clusterlaunchcontrol", "query_cancel is_canceled pred b128", "=T U", {100, 86}},
  {"clusterlaunchcontrol", "query_cancel get_first_ctaid v4 b32 b128", "=*T U", {100, 86}},
  {"clusterlaunchcontrol", "query_cancel get_first_ctaid::x|get_first_ctaid::y|get_first_ctaid::z b32 b128", "=T U", {100, 86}},
});
// clang-format on

bool isSmallCopy(const Spelling& spelling) { return !spelling.oneOf({"ca", "cg"}).empty(); }

std::string completeCopy(Spelling& spelling) {
  const bool isStrong = spelling.has("relaxed");
  if (isStrong == spelling.oneOf({"cta", "cluster", "gpu", "sys"}).empty())
    return "needs .relaxed and a scope together";
  if (!spelling.has("reduce") && isStrong != (spelling.types[0] == Type::B128))
    return "needs .relaxed and .b128 together";
  if (isStrong && spelling.has("shared::cluster") && spelling.has("global") && spelling.needs.only.empty())
    spelling.needs.include({.only = "90a 100f 110f"});
  if (isSmallCopy(spelling)) spelling.operands[3].otherwise = Type::Pred;
  if (spelling.has("cp_mask")) spelling.operands.push_back({.type = Type::B16});
  return completeCopySpaces(spelling);
}

std::string complete(Spelling& spelling, Dialect dialect) {
  if (spelling.opcode == "cp") return completeCopy(spelling);
  if (spelling.has("mmio") && !spelling.has("sys")) return "needs the scope .sys with .mmio";
  if (spelling.opcode == "st" && spelling.has("bulk") && dialect.version >= 90)
    spelling.operands[1].otherwise = Type::U32;
  return spelling.vectorLength * bytesOf(spelling.types[0]) > 16 ? "moves too many bytes at once" : "";
}

std::string checkSmallCopy(const Instruction& instruction) {
  const std::uint64_t size = instruction.operands[2].value;
  if (instruction.spelling->has("cg") && size != 16) return "copies 16 bytes";
  if (size != 4 && size != 8 && size != 16) return "copies 4, 8 or 16 bytes";
  return checkConstant(instruction.operands[3], "a source size", 0, size);
}

std::string check(const Instruction& instruction) {
  constexpr std::uint64_t kMostCleared = 1 << 24;
  const Spelling& spelling = *instruction.spelling;
  const auto& operands = instruction.operands;
  if (isSmallCopy(spelling)) return checkSmallCopy(instruction);
  if (!spelling.has("bulk") || operands.size() < 2) return "";
  if (spelling.opcode == "st") {
    return operands[2].value != 0 ? "can only store zeros"
                                  : checkConstant(operands[1], "a size", 0, kMostCleared, 8);
  }
  for (std::size_t index = 3; spelling.has("ignore_oob") && index < 5; ++index) {
    if (auto problem = checkConstant(operands[index], "a count of ignored bytes", 0, 15); !problem.empty())
      return problem;
  }
  return checkConstant(operands[spelling.has("prefetch") || spelling.opcode == "applypriority" ? 1 : 2],
                       "a size", 0, ~std::uint64_t{0}, 16);
}

}  // namespace

const Family kCopiesFamily{.name = "copies",
                           .title = "Asynchronous copies and cluster launch control",
                           .forms = kForms,
                           .groups = kGroups,
                           .complete = complete,
                           .check = check};

}  // namespace nogpu::ptx
