#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kForms = std::to_array<Form>({
  {"and|or|xor", "pred|$bits",                    "=T !T !T"},
  {"not",        "pred|$bits",                    "=T !T"},
  {"cnot",       "$bits",                         "=T T"},
  {"lop3",       "b32",                           "=T T T T #u32", {50, 43}},
  {"lop3",       "or|and b32",                    "=_|T T T T #u32 pred", {70, 82}},
  {"shl",        "$bits",                         "=T T u32"},
  {"shr",        "$bits|$int",                    "=T T u32"},
  {"shf",        "l|r clamp|wrap b32",            "=T T T u32", {32, 31}},
  {"popc|clz",   "b32|b64",                       "=u32 T", {20, 20}},
  {"brev",       "b32|b64",                       "=T T", {20, 20}},
  {"bfind",      "[shiftamt] $long",              "=u32 T", {20, 20}},
  {"fns",        "b32",                           "=T T u32 s32", {30, 60}},
  {"bfe",        "$long",                         "=T T u32 u32", {20, 20}},
  {"bfi",        "b32|b64",                       "=T T T u32 u32", {20, 20}},
  {"szext",      "clamp|wrap $word",              "=T T u32", {70, 76}},
  {"bmsk",       "clamp|wrap b32",                "=T u32 u32", {70, 76}},
  {"prmt",       "b32 [f4e|b4e|rc8|ecl|ecr|rc16]", "=T T T T", {20, 20}},
});
// clang-format on

}  // namespace

const Family kBitsFamily{.name = "bits", .title = "Logic and bit fields", .forms = kForms};

}  // namespace nogpu::ptx
