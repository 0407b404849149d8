#pragma once

#include "codegen/llvm/context_access.hpp"

namespace nogpu::codegen {

// A load, store or atomic, apart from its operands.
struct MemoryOp {
  explicit MemoryOp(ThreadCall call);

  unsigned size() const { return element->getPrimitiveSizeInBits() / 8 * access.count; }
  // The abi::AccessTag.
  std::uint32_t tag(abi::AddressForm form, unsigned scaleLog2 = 0) const;

  Op op;
  Access access;
  llvm::Type* element;
  unsigned site;
  bool cannotFault = false;
};

// Address translation, and accesses by one thread.
//
// A bad address is not branched on. It is translated to unmapped memory, and the fault handler then reads the
// access record to learn which thread and line it was.
class ScalarMemory {
 public:
  ScalarMemory(ContextAccess& context, bool registeredHostMemory, unsigned groupSize)
      : context_(context),
        builder_(context.builder()),
        registeredHostMemory_(registeredHostMemory),
        groupSize_(groupSize) {}

  // Checks and performs `op`. `tag` and `lanes` are for the record. `operands` follow the address in the
  // call.
  ContextAccess::Values access(const MemoryOp& op, llvm::Value* tag, llvm::Value* lanes, llvm::Value* address,
                               llvm::ArrayRef<llvm::Value*> operands);
  // The same, for an address that is already translated and recorded.
  ContextAccess::Values perform(const MemoryOp& op, llvm::Value* pointer,
                                llvm::ArrayRef<llvm::Value*> operands);

  llvm::Value* translate(const MemoryOp& op, llvm::Value* address);
  // What an atomic leaves in memory.
  llvm::Value* atomicResult(AtomicOp op, llvm::Value* old, llvm::ArrayRef<llvm::Value*> operands);
  // Atomically replaces the value in global memory with update(value), and gives the old one.
  llvm::Value* exchangeLoop(llvm::Type* type, llvm::Value* pointer,
                            llvm::function_ref<llvm::Value*(llvm::Value*)> update);

  void record(llvm::Value* tag, llvm::Value* lanes, llvm::Value* base);

  // These take a scalar or a vector of addresses.
  // The distance from the window's start, or kUnifiedRangeBytes if the address is outside it or misaligned.
  llvm::Value* windowOffset(llvm::Value* address, unsigned size);
  llvm::Value* isInUnifiedRange(llvm::Value* address);
  llvm::Value* isValidOffset(Space space, llvm::Value* address, unsigned size);

  llvm::Value* window();
  llvm::Value* inWindow(llvm::Value* address, unsigned size);
  // For an address that is in a 32-bit space, or a little outside it.
  llvm::Value* inSpace(Space space, llvm::Value* address);
  // Where a 32-bit space starts if `valid`, and otherwise unmapped memory.
  llvm::Value* spaceStart(Space space, llvm::Value* valid);
  bool hasRegisteredHostMemory() const { return registeredHostMemory_; }

 private:
  llvm::Value* atomic(const MemoryOp& op, llvm::Value* pointer, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* inUnits(llvm::Value* offset, unsigned size);
  llvm::Value* like(llvm::Value* model, llvm::Value* scalar);

  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
  bool registeredHostMemory_;
  unsigned groupSize_;
};

}  // namespace nogpu::codegen
