#pragma once

// What the families of asynchronous operations share.

#include "abi/async_operations.hpp"
#include "abi/multimem.hpp"
#include "codegen/llvm/lower/families.hpp"

namespace nogpu::codegen::lower {

// An address operand, by its position.
Location locateOperand(Emitter& e, std::size_t index);
Val sharedOperand(Emitter& e, std::size_t index);
Val genericOperand(Emitter& e, std::size_t index);
// The instruction's mask of blocks, which is its operand `index`, or abi::kNoMulticast.
Val multicastOperand(Emitter& e, std::size_t index);

Val defersCopies(Emitter& e);
// The operation, with what the instruction's modifiers say about it.
abi::AsyncDetail detailOf(const Emitter& e, abi::AsyncOperation operation);
abi::MultimemDetail multimemDetailOf(const Emitter& e);
void callAsync(Emitter& e, abi::AsyncDetail detail, llvm::ArrayRef<Val> arguments);
void callAsync(Emitter& e, abi::AsyncOperation operation, llvm::ArrayRef<Val> arguments);
// .commit_group, .wait_group or .wait_all.
void emitGroupOperation(Emitter& e, abi::CopyGroup which);

void when(Emitter& e, Val condition, llvm::function_ref<void()> emit);
// What `emit` gives where the condition holds, and `otherwise` elsewhere.
Vals when(Emitter& e, Val condition, llvm::function_ref<Vals()> emit, llvm::ArrayRef<Val> otherwise);

Vals loadWords(Emitter& e, const Location& at, unsigned width, unsigned count,
               Ordering ordering = Ordering::Weak);
void storeWords(Emitter& e, const Location& at, llvm::ArrayRef<Val> words,
                Ordering ordering = Ordering::Weak);

}  // namespace nogpu::codegen::lower
