#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/sparse_layout.hpp"
#include "support/numbers.hpp"

namespace nogpu::ptx {
namespace {

constexpr Needs kRubin{107, 94, "107a"};
constexpr unsigned kMostDenseRegisters = 128;
constexpr unsigned kMostRegisters = 253;

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"repeats", "x1|x2|x4|x8|x16|x32|x64"},
  {"ratio",   "sp::1:2|sp::1:4|sp::1:8|sp::1:16|sp::2:4|sp::2:8|sp::2:16|sp::4:8|sp::4:16"},
});

// `complete` gives each vector its length.
constexpr auto kForms = std::to_array<Form>({
  {"spcompress",   "b8|b16 b2|b4 sp::2:4 $repeats", "=b32 =b32 b32 b32", kRubin},
  {"spdecompress", "b8|b16 b2|b4 $ratio $repeats",  "=b32 b32 b32", kRubin},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect /*dialect*/) {
  const SparseLayout layout = sparseLayout(spelling);
  const unsigned denseBits = layout.groups * layout.dense * layout.elementBits;
  if (layout.kept * layout.elementBits > 32) return "keeps more of each group than one register holds";
  if (layout.dense > 1U << layout.indexBits) return "has indexes that are too narrow for its groups";
  if (denseBits < 32 || denseBits > 32 * kMostDenseRegisters)
    return "needs a dense vector of 1 to 128 registers";
  const auto registers = [&](unsigned bits) {
    return divideRoundingUp(layout.groups * layout.kept * bits, 32U);
  };
  // The dense vector comes last in spcompress, and first in spdecompress.
  const unsigned indexes = spelling.opcode == "spcompress" ? 0 : 1;
  auto& rules = spelling.operands;
  rules[indexes].count = registers(layout.indexBits);
  rules[indexes + 1].count = registers(layout.elementBits);
  rules[(indexes + 2) % 3].count = denseBits / 32;
  return rules[0].count + rules[1].count + rules[2].count > kMostRegisters ? "takes too many registers" : "";
}

}  // namespace

SparseLayout sparseLayout(const Spelling& spelling) {
  SparseLayout layout{.elementBits = bitsOf(spelling.types[0]), .indexBits = spelling.has("b2") ? 2U : 4U};
  for (const std::string_view word : spelling.modifiers) {
    const auto numberAt = [&](std::size_t position) { return std::stoi(std::string(word.substr(position))); };
    if (word.starts_with('x')) layout.groups = numberAt(1);
    if (!word.starts_with("sp::")) continue;
    layout.kept = numberAt(4);
    layout.dense = numberAt(6);
  }
  // Each of its repeats takes two registers.
  if (spelling.opcode == "spcompress") layout.groups *= 64 / (layout.dense * layout.elementBits);
  return layout;
}

const Family kSparseFamily{
    .name = "sparse", .title = "Sparse vectors", .forms = kForms, .groups = kGroups, .complete = complete};

}  // namespace nogpu::ptx
