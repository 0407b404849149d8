#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace nogpu::machine {

inline constexpr int kMachineFileVersion = 1;
inline constexpr std::size_t kMostMachineFileBytes = 65536;

// Each setting of a --machine file, by the name of its variable. The settings' own rules check the values.
using MachineFile = std::map<std::string, std::string, std::less<>>;

// Both throw Error 1 with the line and the cause.
MachineFile parseMachineFile(std::string_view text);
MachineFile readMachineFile(const std::filesystem::path& path);

// One setting, normalized(): from its variable, or else from the file that NOGPU_MACHINE names.
std::string setting(const char* name, std::string_view fallback = "");

}  // namespace nogpu::machine
