#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "machine/settings.hpp"

namespace nogpu::toolchain {

struct Compilation {
  int status = 0;  // nvcc's
  std::filesystem::path program;
};

// Builds a program from nvcc's `arguments`, the first of which is a source file, unless the cache holds one
// whose sources, headers, libraries and compilers are unchanged.
Compilation compileCached(const std::vector<std::string>& arguments, const machine::Settings& settings);

}  // namespace nogpu::toolchain
