#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"

namespace nogpu::toolchain {

// Empty parts are dropped.
std::vector<std::string> split(std::string_view text, char separator);

// The words of a response file, with GNU's rules for quotes and backslashes, and the reverse.
std::vector<std::string> splitResponseFile(std::string_view text);
std::string joinResponseFile(const std::vector<std::string>& words);

// The values of an option of NVIDIA's tools, given as "NAME=VALUE" or "NAME VALUE".
std::vector<std::string> optionValues(const Command& command, std::initializer_list<std::string_view> names);
// The same, but removes the option from `command`.
std::vector<std::string> takeOption(Command& command, std::initializer_list<std::string_view> names);

// Replaces each --options-file with the words that it holds.
Command expandOptionsFiles(Command command);

}  // namespace nogpu::toolchain
