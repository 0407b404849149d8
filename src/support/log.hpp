#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace nogpu {

// Writes "nogpu: TEXT" to standard error in one piece. Control characters other than newline are escaped.
void logLine(std::string_view text);

// As logLine, but a text that this process has already written is dropped.
void logLineOnce(const std::string& text);

template <typename... Args>
void log(fmt::format_string<Args...> text, Args&&... args) {
  logLine(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace nogpu
