#pragma once

#include <cstdint>

#include "abi/block_watch.hpp"
#include "abi/kernel_context.hpp"
#include "abi/warp_routines.hpp"

namespace nogpu::device {

// The instruction sets that the routines are built for. All give the same bits.
enum class VectorLevel : std::uint8_t { Baseline, Avx2, Avx512 };
VectorLevel hostVectorLevel();

// Throws nothing, so it may run on a thread's own stack. A bad address faults just as in generated code: it
// fills in `context.access` and touches unmapped memory.
void runWarpRoutine(abi::WarpRoutine routine, std::uint32_t detail, unsigned site, abi::WarpWords& words,
                    abi::KernelContext& context);
void runWarpRoutine(VectorLevel level, abi::WarpRoutine routine, std::uint32_t detail, unsigned site,
                    abi::WarpWords& words, abi::KernelContext& context);

}  // namespace nogpu::device
