#pragma once

#include <string>

#include "image/fatbin.hpp"

// Machine code for a fatbin's PTX or Tile bytecode. Errors carry what the assembler said.
namespace nogpu::cli {

// A fatbin that holds only the cubin, made by NVIDIA's own tools.
std::string assemble(const image::FatbinEntry& source, machine::Target target, bool isRelocatable);

// The contents of an entry with native code for nogpu, on every GPU that can run the source.
std::string compileForHost(const image::FatbinEntry& source);

}  // namespace nogpu::cli
