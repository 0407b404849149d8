#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"uorder",    "$order|lo|ls|hi|hs"},
  {"forder",    "$order|equ|neu|ltu|leu|gtu|geu|num|nan"},
});

constexpr auto kForms = std::to_array<Form>({
  {"setp",       "eq|ne $bits",                   "=_|pred T T"},
  {"setp",       "$order $signed",                "=_|pred T T"},
  {"setp",       "$uorder $unsigned",             "=_|pred T T"},
  {"setp",       "$forder [ftz] f32|f16@53/42|f16x2@53/42", "=_|pred T T"},
  {"setp",       "$forder f64|bf16@90/78|bf16x2@90/78", "=_|pred T T"},
  {"setp",       "eq|ne $bool $bits",             "=_|pred T T !pred"},
  {"setp",       "$order $bool $signed",          "=_|pred T T !pred"},
  {"setp",       "$uorder $bool $unsigned",       "=_|pred T T !pred"},
  {"setp",       "$forder $bool [ftz] f32|f16@53/42|f16x2@53/42", "=_|pred T T !pred"},
  {"setp",       "$forder $bool f64|bf16@90/78|bf16x2@90/78", "=_|pred T T !pred"},
  {"set",        "eq|ne [$bool] $word|f32|f16@53/42|bf16@90/78 $bits", "=T U U !pred+$bool"},
  {"set",        "$order [$bool] $word|f32|f16@53/42|bf16@90/78 $signed", "=T U U !pred+$bool"},
  {"set",        "$uorder [$bool] $word|f32|f16@53/42|bf16@90/78 $unsigned", "=T U U !pred+$bool"},
  {"set",        "$forder [$bool] [ftz] $word|f32|f16@53/42 f32", "=T U U !pred+$bool"},
  {"set",        "$forder [$bool] $word|f32|f16@53/42 f64", "=T U U !pred+$bool"},
  {"set",        "$forder [$bool] bf16 f16|f32|f64", "=T U U !pred+$bool", {90, 78}},
  {"set",        "$forder [$bool] [ftz] f16|u16@0/65|s16@0/65|u32@0/65|s32@0/65 f16", "=T U U !pred+$bool", {53, 42}},
  {"set",        "$forder [$bool] [ftz] f16x2|u32@0/65|s32@0/65 f16x2", "=T U U !pred+$bool", {53, 42}},
  {"set",        "$forder [$bool] bf16|u16|s16|$word bf16", "=T U U !pred+$bool", {90, 78}},
  {"set",        "$forder [$bool] bf16x2|$word bf16x2", "=T U U !pred+$bool", {90, 78}},
  {"set",        "$order s8x4|s16x2",             "=T T T", {107, 94, "107f"}},
  {"set",        "$uorder u8x4|u16x2",            "=T T T", {107, 94, "107f"}},
  {"selp",       "$scalar",                       "=T T T !pred"},
  {"slct",       "$scalar s32",                   "=T T T U"},
  {"slct",       "[ftz] $scalar f32",             "=T T T U"},
});
// clang-format on

}  // namespace

const Family kCompareFamily{
    .name = "compare", .title = "Comparison and selection", .forms = kForms, .groups = kGroups};

}  // namespace nogpu::ptx
