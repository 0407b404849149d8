#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

constexpr std::string_view kPackedBytes = "107f 120f";

// clang-format off
constexpr auto kForms = std::to_array<Form>({
  {"add|sub",    "$int",                          "=T T T"},
  {"add|sub",    "sat s32",                       "=T T T"},
  {"add",        "u16x2|s16x2",                   "=T T T", {90, 80}},
  {"add",        "sat u16x2|s16x2|u32",           "=T T T", {107, 92, kPackedBytes}},
  {"add|sub",    "[sat] u8x4|s8x4",               "=T T T", {107, 92, kPackedBytes}},
  {"add|sub",    "cc $long",                      "=T T T"},
  {"addc|subc",  "[cc] $long",                    "=T T T"},
  {"mul",        "lo|hi $int",                    "=T T T"},
  {"mul",        "wide u16|s16|$word",            "=W T T"},
  {"mad",        "lo|hi $int",                    "=T T T T"},
  {"mad",        "hi sat s32",                    "=T T T T"},
  {"mad",        "wide u16|s16|$word",            "=W T T W"},
  {"mad",        "lo|hi cc $long",                "=T T T T", {20, 30}},
  {"madc",       "lo|hi [cc] $long",              "=T T T T", {20, 30}},
  {"mul24",      "lo|hi $word",                   "=T T T"},
  {"mad24",      "lo|hi $word",                   "=T T T T"},
  {"mad24",      "hi sat s32",                    "=T T T T"},
  {"sad",        "$int",                          "=T T T T"},
  {"div|rem",    "$int",                          "=T T T"},
  {"abs|neg",    "$signed",                       "=T T"},
  {"min|max",    "$int|u16x2@90/80|s16x2@90/80",  "=T T T"},
  {"min|max",    "relu s32|s16x2",                "=T T T", {90, 80}},
  {"min|max",    "u8x4",                          "=T T T", {107, 92, kPackedBytes}},
  {"min|max",    "[relu] s8x4",                   "=T T T", {107, 92, kPackedBytes}},
  {"neg",        "s8x4",                          "=T T", {107, 92, kPackedBytes}},
  {"clmad",      "lo|hi u64",                     "=T T T T", {80, 93}},
  {"dp4a",       "$word $word",                   "=u32 T U u32", {61, 50}},
  {"dp2a",       "lo|hi $word $word",             "=u32 T U u32", {61, 50}},
});
// clang-format on

}  // namespace

const Family kIntegerFamily{.name = "integer", .title = "Integer arithmetic", .forms = kForms};

}  // namespace nogpu::ptx
