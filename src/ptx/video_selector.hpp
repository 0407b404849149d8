#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

namespace nogpu::ptx {

// The bytes or half-words that an operand of a video instruction picks, as in a.b0 or b.h10.
struct VideoSelector {
  unsigned bits = 32;           // of each part
  std::vector<unsigned> parts;  // the last digit first
};

// 4 for vadd4, 2 for vadd2 and 1 for vadd.
unsigned videoLanes(std::string_view opcode);

// The selector in `operand`, or else the default for that position. Nothing if the selector is not valid.
std::optional<VideoSelector> videoSelector(std::string_view opcode, std::size_t position,
                                           std::string_view operand);

}  // namespace nogpu::ptx
