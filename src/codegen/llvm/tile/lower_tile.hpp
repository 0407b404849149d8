#pragma once

#include "codegen/llvm/host_target.hpp"
#include "codegen/llvm/lower/lower.hpp"

namespace nogpu::codegen {

struct TileOptions {
  VectorUnit unit;
  // Every load and store of global memory is then a ThreadOp on one element, as atomics always are.
  bool accessesElementsSingly = false;
};

// Adds a kernel of a Tile program to `module`, as thread IR for the exact engine's expansion. Its one thread
// computes on vectors, and keeps its tiles in the block's local memory.
LoweredKernel lowerTileKernel(const ptx::Program& program, const ptx::KernelInfo& kernel,
                              llvm::Module& module, const TileOptions& options);

}  // namespace nogpu::codegen
