#include "ptx/forms/async.hpp"

#include <fmt/core.h>

namespace nogpu::ptx {

std::string completeCopySpaces(Spelling& spelling) {
  for (OperandRule& rule : spelling.operands) {
    if (rule.type == Type::B16 && spelling.has("multicast::cluster::32b")) rule.type = Type::B32;
  }
  std::vector<std::string_view> names;
  for (const std::string_view word : spelling.modifiers) {
    if (findStateSpace(word)) names.push_back(word);
  }
  if (names.size() != 2) return "";
  if ((names[0] == "global") != spelling.has("bulk_group") || names[1] == "shared::cluster")
    return "must name the destination's state space before the source's";
  std::size_t position = 0;
  for (OperandRule& rule : spelling.operands) {
    if (rule.kind != OperandRule::Kind::Address) continue;
    // A tensor map has a generic address, and an mbarrier lies with the destination.
    rule.space = rule.inside.empty() ? findStateSpace(names[position % 2]) : StateSpace::Generic;
    ++position;
  }
  return "";
}

std::string checkConstant(const Operand& operand, std::string_view role, std::uint64_t least,
                          std::uint64_t most, std::uint64_t unit) {
  if (!operand.is(Operand::Kind::Integer)) return "";
  const std::uint64_t value = operand.value;
  if (value % unit != 0) return fmt::format("needs {} that is a multiple of {}, not {}", role, unit, value);
  if (value >= least && value <= most) return "";
  if (least == most) return fmt::format("needs {} of {}, not {}", role, least, value);
  return fmt::format("needs {} from {} to {}, not {}", role, least, most, value);
}

}  // namespace nogpu::ptx
