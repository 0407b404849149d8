#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "support/process.hpp"
#include "toolchain/toolkit_view.hpp"

namespace nogpu::toolchain {

// NVIDIA's own program behind one of the view's wrappers. Throws Error if there is no toolkit.
std::filesystem::path realTool(std::string_view name);

// Says how to get a host compiler, if nvcc will look for one with these arguments and find none.
void explainMissingHostCompiler(const Command& arguments);

// The first program of this name in PATH that is not one of nogpu's wrappers.
std::optional<std::filesystem::path> findInPath(std::string_view name);

// Becomes the program, or says why not and returns the status that a shell would.
int become(const Command& command);

// If `command[0]` names a tool that nogpu wraps, does that tool's work and returns its exit status.
std::optional<int> runAsTool(Command command);

}  // namespace nogpu::toolchain
