#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>

#include "codegen/llvm/thread_call.hpp"

// Byte offsets, for ContextAccess.
#define NOGPU_FIELD(member) offsetof(::nogpu::abi::KernelContext, member)
#define NOGPU_CALL(member) offsetof(::nogpu::abi::Calls, member)

namespace nogpu::codegen {

// Generated code's way to the abi::KernelContext in a function's first parameter.
class ContextAccess {
 public:
  // The entry block must have its terminator.
  ContextAccess(llvm::IRBuilderBase& builder, llvm::Function& function)
      : builder_(builder), function_(function) {}

  llvm::IRBuilderBase& builder() const { return builder_; }
  llvm::Value* pointer() const { return function_.getArg(0); }

  // A field that does not change during the call. It is loaded once, in the entry block.
  llvm::Value* constant(std::size_t offset, llvm::Type* type);
  llvm::Value* blockThreads(std::optional<Dim3> known);
  llvm::Value* load(std::size_t offset, llvm::Type* type);
  // Volatile, because a signal handler may read it.
  void store(std::size_t offset, llvm::Value* value);
  llvm::CallInst* call(std::size_t callOffset, llvm::Type* result,
                       llvm::ArrayRef<llvm::Value*> arguments = {});
  llvm::AllocaInst* allocate(llvm::Type* type);
  // Stack memory that all operations share, so it keeps nothing from one to the next.
  llvm::Value* scratch(unsigned slot, std::size_t bytes);

  // Expands the operations that mean the same for a thread and for a group. Gives the result, or null if
  // there is none.
  llvm::Value* emitCommon(ThreadCall call);
  static bool isCommon(Op op);
  llvm::Value* emitRoutine(ThreadCall call, llvm::Value* lane, llvm::ArrayRef<llvm::Value*> arguments);
  // `word` is i32, or a vector of them.
  llvm::Value* emitWarpRoutine(ThreadCall call, llvm::Value* live, llvm::Type* word,
                               llvm::ArrayRef<llvm::Value*> inputs);
  void count(ThreadCall call, llvm::Value* threads);
  llvm::Value* emitTexture(ThreadCall call, llvm::Value* lanes, llvm::Type* word,
                           llvm::ArrayRef<llvm::Value*> inputs);
  llvm::Value* isPollDue(ThreadCall poll, llvm::Value* iteration);
  void compilerBarrier();

  enum class Likelihood : std::uint8_t { Even, Rare };
  // Both leave the builder after the construct. `choose` gives the values that its branches give.
  void ifThen(llvm::Value* condition, Likelihood likelihood, llvm::function_ref<void()> body);
  using Values = llvm::SmallVector<llvm::Value*, 4>;
  Values choose(llvm::Value* condition, llvm::function_ref<Values()> usually,
                llvm::function_ref<Values()> rarely);
  // Moves what follows the insertion point to a new block, and leaves the builder at the end of the old one.
  llvm::BasicBlock* splitHere();
  llvm::BasicBlock* newBlock(const llvm::Twine& name);

 private:
  llvm::Value* special(Special which, llvm::Type* type);

  llvm::IRBuilderBase& builder_;
  llvm::Function& function_;
  llvm::DenseMap<std::size_t, llvm::Value*> constants_;
  llvm::DenseMap<unsigned, llvm::AllocaInst*> scratch_;
};

}  // namespace nogpu::codegen
