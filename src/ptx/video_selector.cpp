#include "ptx/video_selector.hpp"

#include <algorithm>
#include <functional>

namespace nogpu::ptx {

unsigned videoLanes(std::string_view opcode) {
  return opcode.ends_with('2') || opcode.ends_with('4') ? opcode.back() - '0' : 1;
}

std::optional<VideoSelector> videoSelector(std::string_view opcode, std::size_t position,
                                           std::string_view operand) {
  const unsigned lanes = videoLanes(opcode);
  VideoSelector selector{.bits = 32 / lanes};
  const std::size_t dot = operand.find('.');
  if (dot == std::string_view::npos) {
    // The parts of the two sources of a SIMD instruction are numbered through.
    const unsigned first = lanes > 1 && position == 2 ? lanes : 0;
    for (unsigned lane = 0; lane < lanes; ++lane) selector.parts.push_back(first + lane);
    return selector;
  }
  const std::string_view text = operand.substr(dot + 1);
  if (text.size() < 2 || (text[0] != 'b' && text[0] != 'h')) return std::nullopt;
  selector.bits = text[0] == 'b' ? 8 : 16;
  const bool picksSources = lanes > 1 && position > 0;
  for (std::size_t index = text.size() - 1; index > 0; --index) {
    selector.parts.push_back(text[index] - '0');
    if (selector.parts.back() >= (picksSources ? 64 : 32) / selector.bits) return std::nullopt;
  }
  if (lanes > 1 && selector.bits != 32 / lanes) return std::nullopt;
  const bool valid =
      lanes > 1 && position == 0
          ? std::ranges::adjacent_find(selector.parts, std::greater_equal()) == selector.parts.end()
          : selector.parts.size() == lanes;
  return valid ? std::optional(selector) : std::nullopt;
}

}  // namespace nogpu::ptx
