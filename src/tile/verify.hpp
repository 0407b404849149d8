#pragma once

#include "tile/module.hpp"

namespace nogpu::tile {

// Checks the types of every operation, and so all that the lowering relies on. Throws BytecodeError 200.
void verify(const Kernel& kernel, const Module& module);

}  // namespace nogpu::tile
