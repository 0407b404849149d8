#pragma once

#include <string>
#include <string_view>

namespace nogpu::cli {

// The end of a command's --help. `command` is its words, such as "nogpu cache clear".
std::string examplesOf(std::string_view command);

}  // namespace nogpu::cli
