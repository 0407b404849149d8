#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"fp8x4",     "e4m3x4|e5m2x4"},
  {"anyx4",     "$fp8x4|e3m2x4|e2m3x4|e2m1x4|e2m1p4x4|ue8m0x4"},
});

constexpr auto kForms = std::to_array<Form>({
  {"add|sub|mul", "[$round] [ftz] [sat] f32",     "=T T T"},
  {"add|sub|mul", "[$round] f64",                 "=T T T"},
  {"add|sub|mul", "[$round] [ftz] f32x2",         "=T T T", {100, 86}},
  {"add|sub|mul", "[rn] [ftz] [sat] $half",       "=T T T", {53, 42}},
  {"add|sub|mul", "[rn] $bfloat",                 "=T T T", {90, 78}},
  {"add|sub",    "[$round] [sat] f32 f16|bf16",   "=T U T", {100, 86}},
  {"fma",        "$round [ftz] [sat] f32",        "=T T T T", {20, 20}},
  {"mad",        "[$round] [ftz] [sat] f32",      "=T T T T"},
  {"fma|mad",    "$round f64",                    "=T T T T"},
  {"fma",        "$round [ftz] f32x2",            "=T T T T", {100, 86}},
  {"fma",        "rn [ftz] [sat|relu@80/70] $half", "=T T T T", {53, 42}},
  {"fma",        "$round [relu] $bfloat",         "=T T T T", {80, 70}},
  {"fma",        "$round [sat] f32 f16|bf16",     "=T U U T", {100, 86}},
  {"fma",        "rn oob [sat|relu] $half",       "=T T T T", {90, 81}},
  {"fma",        "rn oob [relu] $bfloat",         "=T T T T", {90, 81}},
  {"div",        "approx|full|$round [ftz] f32",  "=T T T"},
  {"div",        "$round f64",                    "=T T T"},
  {"rcp|sqrt",   "approx|$round [ftz] f32",       "=T T"},
  {"rcp|sqrt",   "$round f64",                    "=T T"},
  {"rcp",        "approx ftz f64",                "=T T", {20, 21}},
  {"rsqrt",      "approx [ftz] f32|f64",          "=T T"},
  {"abs|neg",    "[ftz] f32",                     "=T T"},
  {"abs|neg",    "f64|bf16@80/70|bf16x2@80/70",   "=T T"},
  {"abs",        "[ftz] $half",                   "=T T", {53, 65}},
  {"neg",        "[ftz] $half",                   "=T T", {53, 60}},
  {"min|max",    "[ftz] [NaN@80/70] f32",         "=T T T ?T@100/88"},
  {"min|max",    "[ftz] [NaN] abs f32",           "=T T T T", {100, 88}},
  {"min|max",    "f64",                           "=T T T"},
  {"min|max",    "[ftz] [NaN] $half",             "=T T T", {80, 70}},
  {"min|max",    "[NaN] $bfloat",                 "=T T T", {80, 70}},
  {"min|max",    "[ftz] [NaN] xorsign abs f32|$half", "=T T T", {86, 72}},
  {"min|max",    "[NaN] xorsign abs $bfloat",     "=T T T", {86, 72}},
  {"copysign",   "f32|f64",                       "=T T T", {20, 20}},
  {"testp",      "finite|infinite|number|notanumber|normal|subnormal f32|f64", "=pred T", {20, 20}},
  {"sin|cos",    "approx [ftz] f32",              "=T T"},
  {"sin|cos",    "approx 2pi ftz f32",            "=T T", {75, 95}},
  {"lg2|ex2",    "approx [ftz] f32",              "=T T"},
  {"ex2",        "approx $half",                  "=T T", {75, 70}},
  {"ex2",        "approx ftz $bfloat",            "=T T", {90, 78}},
  {"tanh",       "approx f32|$half|bf16@90/78|bf16x2@90/78", "=T T", {75, 70}},

  // Packed, with sources of other types
  {"add|sub",    "[$round] f32x2 f16x2|bf16x2 f32x2", "=T U V", {107, 94, "107f"}},
  {"fma",        "$round f32x2 f16x2|bf16x2 f32x2 f32x2", "=T U V T", {107, 94, "107f"}},
  {"add|sub|mul", "rz ftz f16x2 f32x2 f32x2",     "=T U V", {107, 94, "107f"}},
  {"add|sub|mul", "rz bf16x2 f32x2 f32x2",        "=T U V", {107, 94, "107f"}},
  {"mul",        "f16x2 f16x2 bf16x2",            "=T U V", {107, 94, "107f"}},
  {"mul",        "bf16x2 bf16x2 f16x2",           "=T U V", {107, 94, "107f"}},
  {"add|sub",    "[rn] [satfinite] $fp8x4 $anyx4", "=T U T", {100, 94, "100a 103a"}},
  {"mul",        "[rn] [satfinite] $fp8x4 $anyx4 $anyx4", "=T U V", {100, 94, "100a 103a"}},
  {"fma",        "[rn] [satfinite] $fp8x4 $anyx4 $anyx4", "=T U V T", {100, 94, "100a 103a"}},

  // Before these needed a modifier
  {"div",        "f32|f64",                       "=T T T", {.retiredIn = 14}},
  {"rcp|sqrt|rsqrt", "f32|f64",                   "=T T", {.retiredIn = 14}},
  {"sin|cos|lg2|ex2", "f32",                      "=T T", {.retiredIn = 14}},
  {"mad",        "f64",                           "=T T T T", {.retiredIn = 14}},
});
// clang-format on

std::string complete(Spelling& spelling, Dialect dialect) {
  const bool needsRounding = spelling.opcode == "mad" && dialect.target.sm >= 20 && dialect.version >= 32;
  return needsRounding && spelling.oneOf({"rn", "rz", "rm", "rp"}).empty() ? "needs a rounding modifier" : "";
}

}  // namespace

const Family kFloatingFamily{.name = "floating",
                             .title = "Floating-point arithmetic",
                             .forms = kForms,
                             .groups = kGroups,
                             .complete = complete};

}  // namespace nogpu::ptx
