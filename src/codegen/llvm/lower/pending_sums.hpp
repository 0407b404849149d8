#pragma once

// Where copies are deferred, using the result of a wgmma before waiting for it is a fault. The result itself
// cannot arrive late, because compilers move such registers about and rely on ptxas to undo that.

#include "codegen/llvm/lower/emitter.hpp"

namespace nogpu::codegen::lower {

// For FunctionPlan::sumRegisters.
std::unordered_set<std::uint32_t> findSumRegisters(const ptx::Module& module, const ptx::Function& function);

// Goes before each instruction, and before the emitter takes up its guard, which `runs` gives.
void trackPendingSums(Emitter& e, Val runs);

}  // namespace nogpu::codegen::lower
