#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"
#include "ptx/texture_geometry.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"mip",       "base@20/31|level@20/31|grad@20/31"},
  {"flat",      "1d|2d|3d|a1d@0/23|a2d@0/23"},
  {"cubes",     "cube@0/30|acube@20/30"},
  {"texel",     "u32|s32|f32|f16@53/42"},
  {"plain",     "1d|2d|3d"},
  {"layers",    "a1d@20/30|a2d@20/30"},
  {"edge",      "trap|clamp@20/20|zero@20/20"},
  {"size",      "width|height|depth"},
  {"format",    "channel_data_type|channel_order|array_size@20/41"},
});

// complete() adds the operands that follow from the geometry.
constexpr auto kForms = std::to_array<Form>({
  {"tex",    "[$mip] $flat v4 $texel s32|f32",        "=|T:4 []"},
  {"tex",    "[$mip] $flat v2 f16x2 s32|f32",         "=|T:2 []", {53, 42}},
  {"tex",    "[$mip] $cubes v4 $texel f32",           "=|T:4 []"},
  {"tex",    "[$mip] $cubes v2 f16x2 f32",            "=|T:2 []", {53, 42}},
  {"tld4",   "r|g|b|a 2d|a2d@30/43|cube@30/43|acube@30/43 v4 u32|s32|f32 f32", "=|T:4 []", {20, 22}},
  {"txq",    "$size|$format|normalized_coords|num_mipmap_levels@20/41|num_samples@20/41|force_unnormalized_coords@0/31|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2 b32", "=T []", {0, 15}},
  {"txq",    "level $size b32",                       "=T [] s32", {30, 43}},
  {"suld",   "b $plain|$layers [ca|cg|cs|cv] [v2|v4] b8|b16|b32|b64 $edge", "=~*T []", {0, 15}},
  {"sust",   "b $plain|$layers [wb|cg|cs|wt] [v2|v4] b8|b16|b32|b64 $edge", "[] ~*T", {0, 15}},
  {"sust",   "p $plain [v2|v4] b32 $edge",            "[] *T", {20, 20}},
  {"sured",  "b add $plain u32|s32|u64 $edge",        "[] T", {20, 20}},
  {"sured",  "b min|max $plain u32|s32|u64@50/81|s64@50/81 $edge", "[] T", {20, 20}},
  {"sured",  "b and|or $plain b32 $edge",             "[] T", {20, 20}},
  {"sured",  "p add|min|max|and|or $plain b32 $edge", "[] T", {20, 20}},
  {"sured",  "p min|max $plain b64 $edge",            "[] T", {50, 81}},
  {"suq",    "$size|$format|memory_layout@20/42 b32", "=T []", {0, 15}},
  {"istypep", "texref|samplerref|surfref",            "=pred u64", {30, 40}},
});
// clang-format on

// At least `count` words. Any more are padding.
OperandRule tuple(unsigned count) {
  return {.type = Type::B32,
          .count = count,
          .otherwise = count == 1 ? Type::B32 : Type::None,
          .mayBePadded = true};
}

std::string complete(Spelling& spelling, Dialect /*dialect*/) {
  if (spelling.opcode.ends_with('q') || spelling.opcode == "istypep") return "";
  if (spelling.vectorLength * bytesOf(spelling.types[0]) > 16) return "moves too many bytes at once";
  const TextureGeometry geometry = textureGeometry(spelling);
  auto& operands = spelling.operands;
  const bool addressFirst = operands[0].kind == OperandRule::Kind::Address;
  operands[addressFirst ? 0 : 1].inside = {tuple(geometry.coordinates + (geometry.layered ? 1 : 0))};
  if (spelling.opcode.starts_with("su")) return "";

  if (spelling.has("level")) operands.push_back({.type = spelling.types[1]});
  if (spelling.has("grad")) operands.insert(operands.end(), 2, tuple(geometry.coordinates));
  // The offsets, then a depth to compare with. That may also come first, so both can be a single word.
  for (int count = 0; count < 2; ++count) {
    OperandRule& rule = operands.emplace_back(tuple(1));
    rule.optional = true;
    rule.needs = {30, 43};
  }
  return "";
}

std::string check(const Instruction& instruction) {
  const Spelling& spelling = *instruction.spelling;
  if (spelling.opcode != "tex" && spelling.opcode != "tld4") return "";
  const Operand& offsets = instruction.operands.end()[-2];
  if (!offsets.is(Operand::Kind::Vector)) return "";
  const TextureGeometry geometry = textureGeometry(spelling);
  if (geometry.cubemap) return "cannot have offsets";
  return offsets.elements.size() < geometry.coordinates ? "needs an offset for each coordinate" : "";
}

}  // namespace

TextureGeometry textureGeometry(const Spelling& spelling) {
  const std::string_view name = spelling.oneOf({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"});
  const bool cubemap = name.ends_with("cube");
  return {cubemap ? 3U : name.end()[-2] - '0', name.starts_with('a'), cubemap};
}

const Family kTextureFamily{.name = "texture",
                            .title = "Textures and surfaces",
                            .forms = kForms,
                            .groups = kGroups,
                            .complete = complete,
                            .check = check};

}  // namespace nogpu::ptx
