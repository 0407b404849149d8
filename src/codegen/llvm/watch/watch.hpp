#pragma once

// Makes thread IR report to the checkers (abi/block_watch.hpp). Only the exact engine runs the result.

#include <span>

#include "abi/block_watch.hpp"
#include "codegen/kernel_object.hpp"
#include "codegen/llvm/context_access.hpp"
#include "codegen/llvm/lower/lower.hpp"

namespace nogpu::codegen {

// The name of the metadata on a store to a Tile kernel's own memory.
inline constexpr llvm::StringLiteral kFillsTile = "nogpu.tile";

// Before anything is inlined: each function declares its local variables.
void watchFrames(const LoweredKernel& kernel);

// After insertYields(). Adds an Op::Watch for each event, and gives a description of each access.
using WatchedAccesses = llvm::DenseMap<const llvm::Instruction*, abi::WatchedAccess>;
WatchedAccesses watchEvents(llvm::Function& function, bool isKernel, std::span<const abi::SiteFacts> sites);

// Follows what each load's token says through the arithmetic, and reports where an unwritten value matters.
// Compilers and libraries load such values and then drop them. `tokens` has one for each load.
void watchUnwrittenValues(llvm::Function& function, const llvm::DenseMap<llvm::Value*, llvm::Value*>& tokens);

// Adds the calls that report `accesses`, and expands each Op::Watch.
void expandWatches(llvm::Function& function, const WatchedAccesses& accesses, Watching watching);

// With the facts and site of `about`. Operands are integers of up to 64 bits. If there is a `condition`, the
// event happens only when that holds.
void emitEvent(llvm::IRBuilderBase& builder, abi::WatchedEvent event, abi::WatchedAccess about,
               llvm::ArrayRef<llvm::Value*> operands = {}, llvm::Value* condition = nullptr);

}  // namespace nogpu::codegen
