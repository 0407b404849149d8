#pragma once

#include "support/process.hpp"

namespace nogpu::toolchain {

// The stand-in for tileiras. It checks Tile bytecode, and writes a cubin that holds that and no machine code.
int runTileAssembler(Command command);

}  // namespace nogpu::toolchain
