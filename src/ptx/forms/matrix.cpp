#include "ptx/matrix.hpp"

#include <algorithm>
#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"layout",    "row|col"},
  {"tile",      "m16n16k16|m8n32k16@70/61|m32n8k16@70/61"},
  {"space",     "global|shared|shared::cta@30/78"},
  {"own",       "shared|shared::cta@30/78"},
  {"count",     "x1|x2|x4"},
  {"packing",   "b6x16_p32|b4x16_p64"},
  {"acc",       "f16|f32"},
  {"i8",        "s8|u8"},
  {"i4",        "s4|u4"},
  {"f8",        "e4m3|e5m2"},
  {"f864",      "$f8|e3m2|e2m3|e2m1"},
  {"sp",        "sp|sp::ordered_metadata@80/85"},
  {"k8",        "m64n<8:256:8>k8"},
  {"k16",       "m64n<8:256:8>k16"},
  {"k32",       "m64n<8:256:8>k32"},
  {"k64",       "m64n<8:256:8>k64"},
  {"intk32",    "m64n<8:24:8>k32|m64n<32:256:16>k32"},
  {"intk64",    "m64n<8:24:8>k64|m64n<32:256:16>k64"},
  {"k256",      "m64n<8:24:8>k256|m64n<32:256:16>k256"},
});

// `complete` gives each fragment its length and the type of its registers.
constexpr std::string_view kLoad = "=b32 [] ?u32";
constexpr std::string_view kStore = "[] b32 ?u32";
constexpr std::string_view kProduct = "=b32 b32 b32 b32 b32+$sp #u32+$sp b32+block_scale u16:2+block_scale b32+block_scale u16:2+block_scale";
constexpr std::string_view kGroupIntegers = "=b32 b32 u64 b32+sp #u32+sp pred";
constexpr std::string_view kGroupFloats = "=b32 b32 u64 b32+sp #u32+sp pred #s32 #s32";
constexpr std::string_view kGroupHalves = "=b32 b32 u64 b32+sp #u32+sp pred #s32 #s32 ?#u32 #u32";

constexpr Needs kHopper{90, 80, "90a"};
constexpr Needs kNarrowKinds{120, 87, "120f"};

constexpr auto kForms = std::to_array<Form>({
  {"wmma", "load a|b sync [aligned] $layout $tile [$space] f16|s8@72/63|u8@72/63|bf16@80/70", kLoad, {70, 60}},
  {"wmma", "load c sync [aligned] $layout $tile [$space] $acc|s32@72/63", kLoad, {70, 60}},
  {"wmma", "load a|b sync aligned $layout m16n16k8 [$space] tf32", kLoad, {80, 70}},
  {"wmma", "load c sync aligned $layout m16n16k8 [$space] f32", kLoad, {80, 70}},
  {"wmma", "load a|b|c sync aligned $layout m8n8k4 [$space] f64", kLoad, {80, 70}},
  {"wmma", "load a sync aligned row m8n8k32 [$space] $i4", kLoad, {75, 63}},
  {"wmma", "load b sync aligned col m8n8k32 [$space] $i4", kLoad, {75, 63}},
  {"wmma", "load a sync aligned row m8n8k128 [$space] b1", kLoad, {75, 63}},
  {"wmma", "load b sync aligned col m8n8k128 [$space] b1", kLoad, {75, 63}},
  {"wmma", "load c sync aligned $layout m8n8k32|m8n8k128 [$space] s32", kLoad, {75, 63}},
  {"wmma", "store d sync [aligned] $layout $tile [$space] $acc|s32@72/63", kStore, {70, 60}},
  {"wmma", "store d sync aligned $layout m16n16k8 [$space] f32", kStore, {80, 70}},
  {"wmma", "store d sync aligned $layout m8n8k4 [$space] f64", kStore, {80, 70}},
  {"wmma", "store d sync aligned $layout m8n8k32|m8n8k128 [$space] s32", kStore, {75, 63}},
  {"wmma", "mma sync [aligned] $layout $layout $tile $acc $acc", kProduct, {70, 60}},
  {"wmma", "mma sync aligned $layout $layout $tile s32 s8 s8 s32 [satfinite]", kProduct, {72, 63}},
  {"wmma", "mma sync aligned $layout $layout $tile s32 u8 u8 s32 [satfinite]", kProduct, {72, 63}},
  {"wmma", "mma sync aligned $layout $layout $tile f32 bf16 bf16 f32", kProduct, {80, 70}},
  {"wmma", "mma sync aligned $layout $layout m16n16k8 f32 tf32 tf32 f32", kProduct, {80, 70}},
  {"wmma", "mma sync aligned $layout $layout m8n8k4 [$round] f64 f64 f64 f64", kProduct, {80, 70}},
  {"wmma", "mma sync aligned row col m8n8k32 s32 s4 s4 s32 [satfinite]", kProduct, {75, 63}},
  {"wmma", "mma sync aligned row col m8n8k32 s32 u4 u4 s32 [satfinite]", kProduct, {75, 63}},
  {"wmma", "mma xor|and@80/71 popc sync aligned row col m8n8k128 s32 b1 b1 s32", kProduct, {75, 63}},

  {"mma", "sync aligned m8n8k4 $layout $layout $acc f16 f16 $acc", kProduct, {70, 64}},
  {"mma", "sync aligned m16n8k8@75/65|m16n8k16@80/70 row col $acc f16 f16 $acc", kProduct},
  {"mma", "sync aligned m16n8k8|m16n8k16 row col f32 bf16 bf16 f32", kProduct, {80, 70}},
  {"mma", "sync aligned m16n8k4|m16n8k8 row col f32 tf32 tf32 f32", kProduct, {80, 70}},
  {"mma", "sync aligned m16n8k16@89/87|m16n8k32 row col f16@89/87|f32 $f8 $f8 $acc", kProduct, {89, 84}},
  {"mma", "sync aligned m8n8k4|m16n8k4@90/78|m16n8k8@90/78|m16n8k16@90/78 row col f64 f64 f64 f64 [$round]", kProduct, {80, 70}},
  {"mma", "sync aligned m8n8k16|m16n8k16@80/70|m16n8k32@80/70 row col [satfinite] s32 $i8 $i8 s32", kProduct, {75, 65}},
  {"mma", "sync aligned m8n8k32|m16n8k32@80/70|m16n8k64@80/70 row col [satfinite] s32 $i4 $i4 s32", kProduct, {75, 65}},
  {"mma", "sync aligned m8n8k128|m16n8k128@80/70|m16n8k256@80/70 row col s32 b1 b1 s32 xor|and@80/71 popc", kProduct, {75, 70}},
  {"mma", "sync aligned m16n8k32 row col kind::f8f6f4 f16@100/87|f32 $f8 $f8 $acc", kProduct, {100, 86, kSince100f}},
  {"mma", "sync aligned m16n8k32 row col kind::f8f6f4 $acc $f864 $f864 $acc", kProduct, kNarrowKinds},
  {"mma", "sync aligned m16n8k32 row col kind::mxf8f6f4 block_scale [scale_vec::1X] f32 $f864 $f864 f32 ue8m0", kProduct, kNarrowKinds},
  {"mma", "sync aligned m16n8k64 row col kind::mxf4 block_scale [scale_vec::2X] f32 e2m1 e2m1 f32 ue8m0", kProduct, kNarrowKinds},
  {"mma", "sync aligned m16n8k64 row col kind::mxf4nvf4 block_scale scale_vec::2X|scale_vec::4X@120/91 f32 e2m1 e2m1 f32 ue8m0", kProduct, kNarrowKinds},
  {"mma", "sync aligned m16n8k64 row col kind::mxf4nvf4 block_scale scale_vec::4X f32 e2m1 e2m1 f32 ue4m3", kProduct, kNarrowKinds},

  {"mma", "$sp sync aligned m16n8k16|m16n8k32 row col $acc f16 f16 $acc", kProduct, {80, 71}},
  {"mma", "$sp sync aligned m16n8k16|m16n8k32 row col f32 bf16 bf16 f32", kProduct, {80, 71}},
  {"mma", "$sp sync aligned m16n8k8|m16n8k16 row col f32 tf32 tf32 f32", kProduct, {80, 71}},
  {"mma", "$sp sync aligned m16n8k64 row col f32 $f8 $f8 f32", kProduct, {89, 84}},
  {"mma", "$sp sync aligned m16n8k32|m16n8k64 row col [satfinite] s32 $i8 $i8 s32", kProduct, {80, 71}},
  {"mma", "$sp sync aligned m16n8k64|m16n8k128 row col [satfinite] s32 $i4 $i4 s32", kProduct, {80, 71}},
  {"mma", "sp::ordered_metadata sync aligned m16n8k64 row col kind::f8f6f4 f32 $f8 $f8 f32", kProduct, {100, 86, kSince100f}},
  {"mma", "sp::ordered_metadata sync aligned m16n8k64 row col kind::f8f6f4 $acc $f864 $f864 $acc", kProduct, kNarrowKinds},
  {"mma", "sp::ordered_metadata sync aligned m16n8k64 row col kind::mxf8f6f4 block_scale [scale_vec::1X] f32 $f864 $f864 f32 ue8m0", kProduct, kNarrowKinds},
  {"mma", "sp::ordered_metadata sync aligned m16n8k128 row col kind::mxf4 block_scale [scale_vec::2X] f32 e2m1 e2m1 f32 ue8m0", kProduct, {120, 87, "120a 121a"}},
  {"mma", "sp::ordered_metadata sync aligned m16n8k128 row col kind::mxf4nvf4 block_scale scale_vec::2X|scale_vec::4X@120/91 f32 e2m1 e2m1 f32 ue8m0", kProduct, {120, 87, "120a 121a"}},
  {"mma", "sp::ordered_metadata sync aligned m16n8k128 row col kind::mxf4nvf4 block_scale scale_vec::4X f32 e2m1 e2m1 f32 ue4m3", kProduct, {120, 87, "120a 121a"}},

  {"ldmatrix",  "sync aligned m8n8 $count [trans] [$own] b16", "=b32 []", {75, 65}},
  {"ldmatrix",  "sync aligned m16n16 x1|x2 trans [$own] b8", "=b32 []", {100, 86, kSince100f}},
  {"ldmatrix",  "sync aligned m16n16 x1|x2 trans [$own] b8x16 $packing", "=b32 []", {100, 86, kSince100f}},
  {"ldmatrix",  "sync aligned m8n16 $count [$own] b8x16 $packing", "=b32 []", {100, 86, kSince100f}},
  {"ldmatrix",  "sync aligned m8n16 $count [$own] s8 s4", "=b32 []", {90, 94, kSince90a}},
  {"stmatrix",  "sync aligned m8n8 $count [trans] [$own] b16", "[] b32", {90, 78}},
  {"stmatrix",  "sync aligned m16n8 $count trans [$own] b8", "[] b32", {100, 86, kSince100f}},
  {"movmatrix", "sync aligned m8n8 trans b16", "=b32 b32", {75, 78}},

  {"wgmma", "mma_async sync aligned $k16 $acc f16 f16", kGroupHalves, kHopper},
  {"wgmma", "mma_async sync aligned $k16 f32 bf16 bf16", kGroupHalves, kHopper},
  {"wgmma", "mma_async sync aligned $k8 f32 tf32 tf32", kGroupFloats, kHopper},
  {"wgmma", "mma_async sync aligned $k32 $acc $f8 $f8", kGroupFloats, kHopper},
  {"wgmma", "mma_async sync aligned $intk32 [satfinite] s32 $i8 $i8", kGroupIntegers, kHopper},
  {"wgmma", "mma_async sync aligned $k256 s32 b1 b1 and popc", kGroupIntegers, kHopper},
  {"wgmma", "mma_async sp@90/82 sync aligned $k32 $acc f16 f16", kGroupHalves, kHopper},
  {"wgmma", "mma_async sp@90/82 sync aligned $k32 f32 bf16 bf16", kGroupHalves, kHopper},
  {"wgmma", "mma_async sp@90/82 sync aligned $k16 f32 tf32 tf32", kGroupFloats, kHopper},
  {"wgmma", "mma_async sp@90/82 sync aligned $k64 $acc $f8 $f8", kGroupFloats, kHopper},
  {"wgmma", "mma_async sp@90/82 sync aligned $intk64 [satfinite] s32 $i8 $i8", kGroupIntegers, kHopper},
  {"wgmma", "fence|commit_group sync aligned", "", kHopper},
  {"wgmma", "wait_group sync aligned", "#u32", kHopper},
});
// clang-format on

void size(OperandRule& rule, const Fragment& fragment) {
  const bool ownRegisters =
      fragment.type == Type::F32 || fragment.type == Type::F64 || fragment.type == Type::S32;
  rule.type = ownRegisters ? fragment.type : Type::B32;
  rule.count = fragment.registers;
  rule.mayBeSink = rule.written;
}

std::string completeProduct(Spelling& spelling) {
  const MatrixProduct product = productOf(spelling);
  auto& rules = spelling.operands;
  size(rules[0], product.d);
  size(rules[1], product.a);
  if (spelling.opcode == "wgmma") {
    rules[0].mayBeSink = false;
    rules[1].otherwise = Type::U64;
    if (product.d.type == Type::S32 && product.a.type != product.b.type) spelling.needs.include({.isa = 84});
    return "";
  }
  size(rules[2], product.b);
  size(rules[3], product.c);
  const bool anyLayouts = spelling.form->modifiers.find("$layout") != std::string_view::npos;
  if (!anyLayouts && !product.aIsRowMajor) return "needs the layouts .row.col";
  if (spelling.opcode == "wmma" || product.c.type == product.d.type) return "";
  return product.quadPairs && product.d.type == Type::F32 ? "" : "needs the same type for C and D";
}

std::string complete(Spelling& spelling, Dialect dialect) {
  if (spelling.has("aligned") != (dialect.version >= 63) && spelling.opcode == "wmma") {
    return "has .aligned from PTX version 6.3 on, and not before";
  }
  if (spelling.opcode == "ldmatrix" || spelling.opcode == "stmatrix") {
    const unsigned matrices = spelling.oneOf({"x1", "x2", "x4"})[1] - '0';
    spelling.operands[spelling.opcode == "ldmatrix" ? 0 : 1].count =
        matrices * (spelling.has("m16n16") ? 2 : 1);
  } else if (spelling.has("load") || spelling.has("store")) {
    size(spelling.operands[spelling.has("load") ? 0 : 1], transferredFragment(spelling));
  } else if (spelling.operands.size() > 2) {
    return completeProduct(spelling);
  }
  return "";
}

std::string checkGroupProduct(const Instruction& instruction, std::span<const Operand> options) {
  for (std::size_t index = 0; index < options.size(); ++index) {
    const auto value = static_cast<std::int32_t>(options[index].value);
    if (index < 2 && value != 1 && value != -1) return "scales A and B by 1 or -1";
    if (index >= 2 && value != 0 && value != 1) return "takes 0 or 1 to say whether a matrix is transposed";
  }
  const bool inRegisters = instruction.operands[1].is(Operand::Kind::Vector);
  if (options.size() < 4 || options[2].is(Operand::Kind::Absent) == inRegisters) return "";
  return "says whether A is transposed if, and only if, A is in shared memory";
}

std::string check(const Instruction& instruction) {
  const Spelling& spelling = *instruction.spelling;
  if (spelling.opcode != "mma" && !spelling.has("mma_async")) return "";
  const MatrixProduct product = productOf(spelling);
  const std::span<const Operand> operands = instruction.operands;
  const bool byGroup = spelling.opcode == "wgmma";
  if (product.sparse) {
    // Each quad holds two bits for every 16-bit unit, or every byte of narrower types.
    const unsigned lanesWithMetadata = product.a.registers / (bitsOf(product.a.type) >= 16 ? 2 : 1);
    if (operands[byGroup ? 4 : 5].value >= 4 / lanesWithMetadata)
      return "has a sparsity selector that is out of range";
  }
  return byGroup ? checkGroupProduct(instruction, operands.subspan(product.sparse ? 6 : 4)) : "";
}

}  // namespace

const Family kMatrixFamily{.name = "matrix",
                           .title = "Matrix instructions",
                           .forms = kForms,
                           .groups = kGroups,
                           .complete = complete,
                           .check = check};

}  // namespace nogpu::ptx
