#pragma once

#include <filesystem>
#include <string>

// What stored machine code depends on, apart from its kernel and variant.
namespace nogpu::codegen {

std::filesystem::path compilerPath();

// The same for every copy of one build, whatever its place and date. Throws Error if the compiler is missing.
std::string compilerIdentity();

// The processor that code is compiled for.
std::string targetCpu();

}  // namespace nogpu::codegen
