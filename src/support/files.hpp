#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nogpu {

// Empty if the file cannot be read.
std::optional<std::string> readFile(const std::filesystem::path& path);

// Creates the folders above `path`. Readers see the old file or the whole new one. On failure, false and
// errno.
bool writeFileAtomically(const std::filesystem::path& path, std::string_view contents);

// The folder that holds nogpu's `bin` and `lib`, found from the location of the calling binary.
std::filesystem::path installRoot();

}  // namespace nogpu
