#pragma once

#include <memory>
#include <string>

#include "ptx/program.hpp"

namespace nogpu::codegen {

// Reads Tile bytecode for one architecture. `isAssembled` says that it went through tileiras, which alone
// links library calls. Throws as tile::readModule() and tile::requireArchitecture() do.
std::shared_ptr<const ptx::Program> makeTileProgram(std::string bytecode, int sm, bool isAssembled);

}  // namespace nogpu::codegen
