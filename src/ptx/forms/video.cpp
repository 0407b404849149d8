#include <array>

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"
#include "ptx/video_selector.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"second",    "add|min|max"},
});

constexpr auto kForms = std::to_array<Form>({
  {"vadd|vsub|vabsdiff|vmin|vmax", "$word $word $word [sat] [$second]", "=.T .U .V ?T", {20, 20}},
  {"vshl|vshr",  "$word $word u32 [sat] clamp|wrap [$second]", "=.T .U .V ?T", {20, 20}},
  {"vset",       "$word $word $order [$second]",  "=.u32 .T .U ?u32", {20, 20}},
  {"vmad",       "$word $word $word [po] [sat] [shr7|shr15]", "=T -.U -.V -T", {20, 20}},
  {"vadd2|vsub2|vavrg2|vabsdiff2|vmin2|vmax2", "$word $word $word [sat|add]", "=.T .U .V T", {30, 30}},
  {"vadd4|vsub4|vavrg4|vabsdiff4|vmin4|vmax4", "$word $word $word [sat|add]", "=.T .U .V T", {30, 30}},
  {"vset2|vset4", "$word $word $order [add]",     "=.u32 .T .U u32", {30, 30}},
});
// clang-format on

std::string checkNegations(const Instruction& instruction) {
  const auto& operands = instruction.operands;
  if (instruction.spelling->has("po") && (operands[1].minus || operands[2].minus || operands[3].minus)) {
    return "cannot have both .po and a negated operand";
  }
  return operands[1].minus != operands[2].minus && operands[3].minus
             ? "cannot negate both the product and the addend"
             : "";
}

std::string check(const Instruction& instruction) {
  const Spelling& spelling = *instruction.spelling;
  if (spelling.opcode == "vmad") return checkNegations(instruction);
  if (videoLanes(spelling.opcode) > 1) return "";
  const bool merges = instruction.operands[0].text.find('.') != std::string_view::npos;
  const bool combines = !spelling.oneOf({"add", "min", "max"}).empty();
  if (!(merges && combines) && (merges || combines) != instruction.operands[3].is(Operand::Kind::Absent))
    return "";
  return "takes a fourth operand for a second operation or for a merge, and not for both";
}

}  // namespace

const Family kVideoFamily{
    .name = "video", .title = "Video instructions", .forms = kForms, .groups = kGroups, .check = check};

}  // namespace nogpu::ptx
