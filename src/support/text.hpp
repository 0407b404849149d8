#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace nogpu {

// A name as users may type it: without the spaces around it, and in lower case.
std::string normalized(std::string_view text);

// With control characters, other than those in `kept`, written as \xNN.
std::string printable(std::string_view text, std::string_view kept = "");

// "a, b, c"
template <typename Items, typename Name = std::identity>
std::string listOf(const Items& items, Name nameOf = {}) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(std::invoke(nameOf, item));
  return text;
}

}  // namespace nogpu
