#pragma once

// toml++ 3.3 asserts on some bad input, such as "[=", that it would go on to refuse with a message.
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <string_view>

namespace nogpu {

// Throws toml::parse_error.
inline toml::table parseToml(std::string_view text) {
  // toml++ limits nesting by brackets, but recurses once for each part of a dotted key.
  constexpr unsigned kMostDots = 128;
  toml::source_index line = 1;
  unsigned dots = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\n') {
      ++line;
      dots = 0;
    } else if (text[index] == '.' && !text.substr(index).starts_with("..") && ++dots > kMostDots) {
      throw toml::parse_error("a line has more than 128 parts with dots between them",
                              toml::source_position{line, 1});
    }
  }
  return toml::parse(text);
}

}  // namespace nogpu
