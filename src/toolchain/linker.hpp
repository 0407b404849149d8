#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "support/process.hpp"

namespace nogpu::toolchain {

// NVIDIA's static runtime cannot run on nogpu, so this swaps it for the shared one in `libraries`, and
// offers libcuda. Response files are expanded. Empty for a link that has nothing to do with CUDA.
std::optional<Command> linkSharedRuntime(const Command& link, const std::filesystem::path& libraries);

// Runs the system's linker of this name, with linkSharedRuntime() applied.
int runLinker(const std::string& name, Command link);

// Runs nvlink without the static libraries that nogpu stands in for: they are linker scripts, which it cannot
// read.
int runDeviceLinker(const Command& link);

}  // namespace nogpu::toolchain
