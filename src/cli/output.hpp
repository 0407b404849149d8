#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace nogpu::cli {

using Json = nlohmann::ordered_json;

inline const std::string& textOf(const Json& string) { return string.get_ref<const std::string&>(); }

// Bytes that are not UTF-8 become U+FFFD. A negative indent gives one line.
std::string jsonText(const Json& value, int indent = 2);
void printJson(const Json& value);

// Throws Error unless a file could be written there, so that a long run does not end with nowhere to report.
void requireWritable(const std::filesystem::path& path);
// Readers see the old file or the whole new one. Throws Error.
void writeOutput(const std::filesystem::path& path, std::string_view contents, bool isProgram = false);

std::string bytesText(std::uint64_t bytes);                       // "1.5 MiB"
std::string versionText(int tenMajorPlusMinor);                   // "9.5"
std::string cudaVersionText(int version);                         // "13.5" for 13050
std::string counted(std::uint64_t count, std::string_view noun);  // "2 kernels"
// A demangled kernel's name with no namespaces, template arguments or parameters. Other text stays as it is.
std::string briefName(std::string_view kernel);

}  // namespace nogpu::cli
