#include <array>
#include <bit>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"narrow",    "b8|u8|s8|b16|u16|s16"},
  {"data32",    "b32|u32|s32|f32"},
  {"data64",    "b64|u64|s64|f64"},
  {"data",      "$narrow|$data32|$data64|b128@70/83"},
  {"param",     "param|param::entry@0/83|param::func@0/83"},
  {"l1",        "L1::evict_normal@70/74|L1::evict_unchanged@70/74|L1::evict_first@70/74|L1::evict_last@70/74|L1::no_allocate@70/74"},
  {"l2",        "L2::evict_normal@100/88|L2::evict_first@100/88|L2::evict_last@100/88"},
  {"fetch",     "L2::64B@75/74|L2::128B@75/74|L2::256B@80/74"},
  {"evict",     "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"},
});

constexpr auto kForms = std::to_array<Form>({
  {"ld",         "[weak@70/60] [const|global|local|$param|$shared] [ca|cg|cs|lu|cv|$l1] [$l2] [$policy] [$fetch] [$vec] $data", "=~*T []"},
  {"ld",         "volatile [global|local@0/91|$shared] [$fetch] [$vec] $data", "=~*T []"},
  {"ld",         "relaxed|acquire $scope [global|$shared] [$l1] [$l2] [$policy] [$fetch] [$vec] $data", "=~*T []", {70, 60}},
  {"ld",         "mmio relaxed|acquire@0/93 sys [global] $data", "=~T []", {70, 82}},
  {"ld",         "global nc [ca|cg|cs|$l1] [$l2] [$policy] [$fetch] [$vec] $data", "=~*T []", {32, 31}},
  {"ld",         "[global] proxy::readonly $narrow|$data32|$data64", "=~T []", {90, 94}},
  {"ldu",        "[global] [v2|v4] $data",        "=~*T []", {0, 20}},
  {"st",         "[weak@70/60] [global|local|param|param::func@0/83|$shared] [wb|cg|cs|wt|$l1] [$l2] [$policy] [$vec] $data", "[] ~*T"},
  {"st",         "volatile [global|local@0/91|$shared] [$vec] $data", "[] ~*T"},
  {"st",         "relaxed|release $scope [global|$shared] [$l1] [$l2] [$policy] [$vec] $data", "[] ~*T", {70, 60}},
  {"st",         "mmio relaxed|release@0/93 sys [global] $data", "[] ~T", {70, 82}},
  {"cvta",       "const|global|local|$shared|param@70/77|param::entry@70/83 u64", "=T &T", {20, 20}},
  {"cvta",       "to const|global|local|$shared|param@70/77|param::entry@70/83 u64", "=T T", {20, 20}},
  {"isspacep",   "const|global|local|$shared|param@70/77|param::entry@70/83", "=pred u64", {20, 20}},
  {"mapa",       "[shared::cluster] u32|u64",     "=T &T u32", {90, 78}},
  {"getctarank", "[shared::cluster] u32|u64",     "=u32 &T", {90, 78}},
  {"prefetch",   "[global|local] L1|L2",          "[]", {20, 20}},
  {"prefetch",   "[global] L2::evict_last|L2::evict_normal", "[]", {80, 74}},
  {"prefetch",   "[const|param] tensormap",       "[]", {90, 80}},
  {"prefetch",   "[global] L1::32B valid_addr",   "[]", {90, 94}},
  {"prefetchu",  "L1",                            "[]", {20, 20}},
  {"applypriority", "[global] L2::evict_normal",  "[] #u32", {80, 74}},
  {"discard",    "[global] L2",                   "[] #u32", {80, 74}},
  {"createpolicy", "fractional $evict [L2::evict_first|L2::evict_unchanged] b64", "=T ?f32", {80, 74}},
  {"createpolicy", "range [global] $evict [L2::evict_first|L2::evict_unchanged] b64", "=T [] u32 u32", {80, 74}},
  {"createpolicy", "cvt L2 b64",                  "=T T", {80, 74}},
  {"alloca",     "u32|u64",                       "=T T ?#u32", {52, 73}},
  {"stacksave",  "u32|u64",                       "=T", {52, 73}},
  {"stackrestore", "u32|u64",                     "T", {52, 73}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect /*dialect*/) {
  if (spelling.opcode != "ld" && spelling.opcode != "ldu" && spelling.opcode != "st") return "";
  const unsigned bytes = spelling.vectorLength * bytesOf(spelling.types[0]);
  const bool inGlobal = spelling.space == StateSpace::Global || spelling.space == StateSpace::Generic;
  const bool mayBeLong = inGlobal && spelling.opcode != "ldu" && spelling.types[0] != Type::B128;
  if (bytes > (mayBeLong ? 32 : 16)) return "moves too many bytes at once";
  if (spelling.vectorLength == 8 && bytes != 32) return "can have .v8 only with a 32-bit type";
  if (bytes > 16) spelling.needs.include({100, 88});
  for (const std::string_view word : spelling.modifiers) {
    if (word.starts_with("L2::evict") && bytes != 32)
      return "can have an L2 eviction priority only if it moves 32 bytes";
  }
  return completeAccess(spelling);
}

std::string check(const Instruction& instruction) {
  if (instruction.spelling->opcode != "alloca" || instruction.operands[2].is(Operand::Kind::Absent))
    return "";
  const std::uint64_t alignment = instruction.operands[2].value;
  return std::has_single_bit(alignment) && alignment <= 1 << 23
             ? ""
             : "needs an alignment that is a power of two, up to 2^23";
}

}  // namespace

std::string completeAccess(Spelling& spelling) {
  if (spelling.types[0] == Type::B128 && spelling.has("sys")) spelling.needs.include({.isa = 84});
  if (spelling.space == StateSpace::Global || spelling.space == StateSpace::Generic) return "";
  for (const std::string_view word : spelling.modifiers) {
    if (word.starts_with("L1::") || word.starts_with("L2::"))
      return "has a cache hint that applies only to global memory";
  }
  return "";
}

const Family kMemoryFamily{.name = "memory",
                           .title = "Loads, stores and addresses",
                           .forms = kForms,
                           .groups = kGroups,
                           .complete = complete,
                           .check = check};

}  // namespace nogpu::ptx
