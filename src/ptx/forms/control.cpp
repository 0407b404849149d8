#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kForms = std::to_array<Form>({
  // The parser checks the operands of `call`.
  {"bra",        "[uni]",                         "label"},
  {"brx",        "idx [uni]",                     "u32 targets", {30, 60}},
  {"call|ret",   "[uni]",                         ""},
  {"exit|trap|brkpt", "",                         ""},
  {"nanosleep",  "u32",                           "T", {70, 63}},
  {"pmevent",    "[mask@20/30]",                  "#u32"},
  {"griddepcontrol", "launch_dependents|wait",    "", {90, 78}},
  {"setmaxnreg", "inc|dec sync aligned u32",      "#T", {90, 80, kSince90a}},
});
// clang-format on

}  // namespace

const Family kControlFamily{.name = "control", .title = "Control flow", .forms = kForms};

}  // namespace nogpu::ptx
