#include <array>

#include "abi/tensor_map.hpp"
#include "ptx/forms/async.hpp"

namespace nogpu::ptx {
namespace {

constexpr std::string_view kWithTensorMemory = "100f 110f";

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"rank",      "1d|2d|3d|4d|5d"},
  {"operation", "add|min|max|inc|dec|$bool"},
  {"walk",      "tile|tile::gather4@100/86|$im2col"},
  {"im2col",    "im2col|im2col::w@100/86|im2col::w::128@100/86"},
  {"columns",   "im2col_no_offs|im2col_no_offs::w@107f/94"},
  {"group",     "cta_group::1|cta_group::2"},
  {"where",     "global|shared::cta"},
});

constexpr auto kForms = std::to_array<Form>({
  {"cp",         "async bulk tensor $rank shared::cta global [$walk] $signal [$group] [$policy]", "[] [,s32] [] u16+$im2col", {90, 86}},
  {"cp",         "async bulk tensor $rank shared::cluster global [$walk] $signal [$multicast] [$group] [$policy]", "[] [,s32] [] u16+$im2col b16+$multicast", {90, 80}},
  {"cp",         "async bulk tensor $rank global shared::cta [tile|$columns|tile::scatter4] bulk_group [$policy]", "[,s32] []", {90, 80}},
  {"cp",         "reduce async bulk tensor $rank global shared::cta $operation [tile|$columns] bulk_group [$policy]", "[,s32] []", {90, 80}},
  {"cp",         "async bulk prefetch tensor $rank L2 global [$walk] [$policy|L2::evict_last@107f/94]", "[,s32] u16+$im2col", {90, 80}},
  {"applypriority", "async bulk tensor $rank [global] bulk_group [$walk] L2::evict_normal", "[,s32] u16+$im2col", {107, 94, "107f"}},
  {"tensormap",  "replace tile global_address [alloc_small@0/95|alloc_large@0/95|alloc_same@0/95] [$where] b1024 b64", "[] T", {90, 83, kSince90a}},
  {"tensormap",  "replace tile alloc_small|alloc_large [$where] b1024", "[]", {90, 95, kSince90a}},
  {"tensormap",  "replace tile rank [$where] b1024 b32", "[] T", {90, 83, kSince90a}},
  {"tensormap",  "replace tile box_dim|global_dim|element_stride [$where] b1024 b32", "[] #u32 T", {90, 83, kSince90a}},
  {"tensormap",  "replace tile global_stride [$where] b1024 b64", "[] #u32 T", {90, 83, kSince90a}},
  {"tensormap",  "replace tile elemtype|interleave_layout|swizzle_mode|fill_mode [$where] b1024 b32", "[] #T", {90, 83, kSince90a}},
  {"tensormap",  "replace tile swizzle_atomicity [$where] b1024 b32", "[] #T", {100, 86, kSince100f}},
  {"tensormap",  "query alloc_class_large [$where] b1024", "=pred []", {90, 95, kSince90a}},
  {"tensormap",  "cp_fenceproxy global shared::cta tensormap::generic release $scope sync aligned", "[] [] #u32", {90, 83}},
  {"fence",      "proxy tensormap::generic release $scope", "", {90, 83}},
  {"fence",      "proxy tensormap::generic acquire $scope", "[] #u32", {90, 83}},
});
// clang-format on

std::string completeCopy(Spelling& spelling) {
  const unsigned rank = spelling.oneOf({"1d", "2d", "3d", "4d", "5d"})[0] - '0';
  const bool byRows = !spelling.oneOf({"tile::gather4", "tile::scatter4"}).empty();
  if (byRows && rank != 2) return "moves four rows only of a 2-dimensional tensor";
  const bool alongWidth = !spelling.oneOf({"im2col::w", "im2col::w::128", "im2col_no_offs::w"}).empty();
  if (rank < 3 && (alongWidth || !spelling.oneOf({"im2col", "im2col_no_offs"}).empty()))
    return "needs 3 dimensions or more for im2col";
  const bool loadsOwn =
      !spelling.oneOf({"tile::gather4", "im2col::w"}).empty() && spelling.has("shared::cta");
  const bool namesGroup = !spelling.oneOf({"cta_group::1", "cta_group::2"}).empty();
  if (spelling.needs.only.empty() && (namesGroup || ((byRows || alongWidth) && !loadsOwn)))
    spelling.needs.include({100, 86, kWithTensorMemory});
  for (OperandRule& rule : spelling.operands) {
    if (rule.type == Type::U16) rule.count = alongWidth ? 2 : rank - 2;
    if (rule.inside.empty()) continue;
    rule.inside[0].count = byRows ? 5 : rank;
    rule.space = StateSpace::Generic;
  }
  return completeCopySpaces(spelling);
}

std::string complete(Spelling& spelling, Dialect dialect) {
  if (spelling.has("tensor")) return completeCopy(spelling);
  auto& rules = spelling.operands;
  if (spelling.has("cp_fenceproxy")) rules[0].space = StateSpace::Global;
  if (spelling.has("elemtype")) {
    const bool hasPackedTypes = dialect.target.sm >= 100 && dialect.version >= 87;
    rules[1].most =
        static_cast<unsigned>(hasPackedTypes ? abi::CopyElement::B6x16P32 : abi::CopyElement::Tf32Ftz);
  }
  if (spelling.has("swizzle_mode")) rules[1].most = dialect.target.sm == 103 ? 4 : 3;
  if (spelling.has("swizzle_atomicity")) rules[1].most = 3;
  if (spelling.has("interleave_layout")) rules[1].most = 2;
  if (spelling.has("fill_mode")) rules[1].most = 1;
  if (spelling.has("replace") && rules.size() == 3) rules[1].most = abi::kMostTensorRank - 1;
  return "";
}

std::string check(const Instruction& instruction) {
  if (!instruction.spelling->has("tensormap::generic") || instruction.operands.empty()) return "";
  return checkConstant(instruction.operands.back(), "a size", abi::kTensorMapBytes, abi::kTensorMapBytes);
}

}  // namespace

const Family kTensorsFamily{.name = "tensors",
                            .title = "Tensor copies and tensor maps",
                            .forms = kForms,
                            .groups = kGroups,
                            .complete = complete,
                            .check = check};

}  // namespace nogpu::ptx
