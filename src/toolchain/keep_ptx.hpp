#pragma once

#include "support/process.hpp"

// nogpu runs PTX, which builds for `code=sm_XY` or `-arch=native` discard. These wrappers keep it.
// Each takes the real tool's command and returns its exit status.
namespace nogpu::toolchain {

// Attaches the PTX to the cubin that ptxas writes.
int runAssembler(const Command& ptxas);

// Moves attached PTX into entries of the fatbin, and notes in its identifier which cubin each stands for.
int runFatbinary(const Command& fatbinary);

}  // namespace nogpu::toolchain
