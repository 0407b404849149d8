#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "support/process.hpp"

namespace nogpu::toolchain {

// The toolkit as builds see it (ToolkitView.cmake), and NVIDIA's own program behind one of its wrappers.
std::filesystem::path toolkitView();
std::filesystem::path realTool(std::string_view name);

// The first program of this name in PATH that is not one of nogpu's wrappers.
std::optional<std::filesystem::path> findInPath(std::string_view name);

// Becomes the program, or says why not and returns the status that a shell would.
int become(const Command& command);

// If `command[0]` names a tool that nogpu wraps, does that tool's work and returns its exit status.
std::optional<int> runAsTool(Command command);

}  // namespace nogpu::toolchain
