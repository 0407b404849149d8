#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {
namespace {

constexpr std::string_view kFixedPoint = "100a 103a 107a 110a 120a 121a";
constexpr Needs kStochastic{100, 87, "100a 103a 107a"};

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"anyint",    "u8|s8|$int"},
  {"iround",    "rni|rzi|rmi|rpi"},
  {"fp8",       "e4m3x2|e5m2x2"},
  {"fp6or4",    "e2m3x2|e3m2x2|e2m1x2"},
  {"narrowing", "rn|rz@107f/94"},
  {"pzo",       "pzo@107f/94"},
  {"scale1",    "scaled::n1::ue8m0@107f/94"},
  {"scale2",    "scaled::n2::ue8m0"},
});

constexpr auto kForms = std::to_array<Form>({
  {"cvt",        "[sat] $anyint $anyint",         "=~T ~%U"},
  {"cvt",        "$iround [ftz] [sat] $anyint f32", "=~T ~U"},
  {"cvt",        "$iround [sat] $anyint f16|f64", "=~T ~U"},
  {"cvt",        "$iround $anyint bf16",          "=~T U", {90, 78}},
  {"cvt",        "$round [ftz] [sat] f32 $anyint|f64", "=~T ~U"},
  {"cvt",        "$round [sat] f16|f64 $anyint",  "=~T ~U"},
  {"cvt",        "$round bf16 $anyint|f64",       "=T ~U", {90, 78}},
  {"cvt",        "[$iround] [ftz] [sat] f32 f32", "=~T ~U"},
  {"cvt",        "[$iround] [sat] f64 f64",       "=~T ~U"},
  {"cvt",        "[$iround] [sat] f16 f16",       "=~T ~U"},
  {"cvt",        "[$iround] bf16 bf16",           "=T U", {90, 78}},
  {"cvt",        "[ftz] [sat] f32 f16",           "=~T ~U"},
  {"cvt",        "[ftz] [sat] f64 f32",           "=~T ~U"},
  {"cvt",        "[sat] f64 f16",                 "=~T ~U"},
  {"cvt",        "[$round] [ftz@90/78] f32 bf16", "=T U", {80, 71}},
  {"cvt",        "[$round] f64 bf16",             "=T U", {90, 78}},
  {"cvt",        "[$round] f16 bf16",             "=T U", {90, 78}},
  {"cvt",        "[$round] bf16 f16",             "=T U", {90, 78}},
  {"cvt",        "$round [ftz] [sat] f16 f32",    "=~T ~U"},
  {"cvt",        "$round [sat] f16 f64",          "=~T ~U"},
  {"cvt",        "rn|rz [relu@80/70] [satfinite@0/81] [$pzo] f16|bf16@80/70 f32", "=T U"},
  {"cvt",        "$round [ftz] [$pzo] bf16 f32",   "=T U", {80, 70}},
  {"cvt",        "rn|rz [relu] [satfinite@0/81] [$pzo] f16x2|bf16x2 f32", "=T U U", {80, 70}},
  {"cvt",        "rs [relu] [satfinite] f16x2|bf16x2 f32", "=T U U b32", kStochastic},
  {"cvt",        "rs [relu] satfinite e4m3x4|e5m2x4|e2m3x4|e3m2x4|e2m1x4 f32", "=T U:4 b32", kStochastic},
  {"cvt",        "rna [satfinite@0/81] tf32 f32", "=T U", {80, 70}},
  {"cvt",        "rn|rz [satfinite@100/86] [relu] [$pzo] tf32 f32", "=T U", {90, 78}},

  // To the 8-, 6- and 4-bit formats
  {"cvt",        "$narrowing satfinite [relu] [$pzo] [$scale1] $fp8 f32", "=T U U b8+$scale1", {89, 78}},
  {"cvt",        "$narrowing satfinite [relu] [$pzo] [$scale1] $fp8 f16x2", "=T U b8+$scale1", {89, 78}},
  {"cvt",        "$narrowing satfinite [relu] [$pzo] [$scale1] $fp6or4 f32", "=T U U b8+$scale1", {100, 86, kSince100f}},
  {"cvt",        "$narrowing satfinite [relu] [$pzo] [$scale1] $fp6or4 f16x2", "=T U b8+$scale1", {100, 91, kSince100f}},
  {"cvt",        "$narrowing satfinite [relu] [$pzo] [$scale1] $fp8|$fp6or4 bf16x2", "=T U b8+$scale1", {100, 91, kSince100f}},
  {"cvt",        "rz|rp [satfinite] ue8m0x2 f32", "=T U U", {100, 86, kSince100f}},
  {"cvt",        "rz|rp [satfinite] ue8m0x2 bf16x2", "=T U", {100, 86, kSince100f}},
  {"cvt",        "rn|rz|rp [satfinite] ue5m3x2 f32", "=T U U", {107, 94, "107f"}},
  {"cvt",        "rn|rz|rp [satfinite] ue5m3x2 f16x2|bf16x2", "=T U", {107, 94, "107f"}},
  {"cvt",        "rn|rz [satfinite] $scale1 ue5m3x2 f32", "=T U U b8", {107, 94, "107f"}},
  {"cvt",        "rn|rz [satfinite] $scale1 ue5m3x2 f16x2|bf16x2", "=T U b8", {107, 94, "107f"}},
  {"cvt",        "rn satfinite [relu] [$scale2] s2f6x2 f32", "=T U U b16+$scale2", {100, 91, kFixedPoint}},
  {"cvt",        "rn satfinite [relu] [$scale2] s2f6x2 bf16x2", "=T U b16+$scale2", {100, 91, kFixedPoint}},

  // From them
  {"cvt",        "rn [relu] f16x2 $fp8",          "=T U", {89, 78}},
  {"cvt",        "rn [relu] f16x2 $fp6or4",       "=T U", {100, 86, kSince100f}},
  {"cvt",        "rn [relu] [satfinite] [$scale2] bf16x2 $fp8|$fp6or4", "=T U b16+$scale2", {100, 92, kSince100f}},
  {"cvt",        "rn bf16x2 ue8m0x2",             "=T U", {100, 86, kSince100f}},
  {"cvt",        "rn f16x2 ue5m3x2",              "=T U", {107, 94, "107f"}},
  {"cvt",        "rn [satfinite] [$scale2] bf16x2 ue5m3x2", "=T U b16+$scale2", {107, 94, "107f"}},
  {"cvt",        "rn [relu] [satfinite] [$scale2] bf16x2 s2f6x2", "=T U b16+$scale2", {100, 91, kFixedPoint}},

  {"cvt",        "pack sat u16|s16 s32",          "=u32 U U", {72, 65}},
  {"cvt",        "pack sat u8|s8|u4@75/65|s4@75/65|u2@75/65|s2@75/65 s32 b32", "=u32 U U V", {72, 65}},
  {"mov",        "pred|$scalar|b128@70/83",       "={T !%&{T"},
  {"mov",        "v2|v4 $scalar",                 "=*T *%T"},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect dialect) {
  const Type to = spelling.types[0];
  const Type from = spelling.types[1];
  if (spelling.vectorLength * bitsOf(to) > 128) return "moves too many bytes at once";
  const auto isFp8 = [](Type type) { return type == Type::E4m3x2 || type == Type::E5m2x2; };
  if (dialect.target.sm == 89 && (isFp8(to) || isFp8(from))) spelling.needs.include({.isa = 81});
  if (!spelling.has("sat") || spelling.has("pack") || !isInteger(to) || !isInteger(from)) return "";
  const bool fits =
      isSigned(to) == isSigned(from) ? bitsOf(to) >= bitsOf(from) : isSigned(to) && bitsOf(to) > bitsOf(from);
  return fits ? "cannot have .sat, because every source value fits" : "";
}

std::string check(const Instruction& instruction) {
  const bool bothInParts =
      instruction.operands[0].is(Operand::Kind::Vector) && instruction.operands[1].is(Operand::Kind::Vector);
  return bothInParts && instruction.spelling->vectorLength == 1 ? "cannot both pack and unpack" : "";
}

}  // namespace

const Family kConvertFamily{.name = "convert",
                            .title = "Conversions and moves",
                            .forms = kForms,
                            .groups = kGroups,
                            .complete = complete,
                            .check = check};

}  // namespace nogpu::ptx
