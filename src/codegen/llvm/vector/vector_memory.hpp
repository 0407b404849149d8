#pragma once

#include "codegen/llvm/scalar_memory.hpp"
#include "codegen/llvm/vector/lanes.hpp"

namespace nogpu::codegen {

// The bytes of each space that every launch of this code has.
struct KnownMemory {
  std::uint64_t sharedBytes = 0;
  std::uint64_t localBytes = 0;
};

// Loads, stores and atomics for a group, in the cheapest form that the address's shape allows.
class VectorMemory {
 public:
  VectorMemory(Lanes& lanes, const LoopAnalyses& analyses, const GroupLayout& layout, KnownMemory known,
               bool registeredHostMemory)
      : lanes_(lanes),
        context_(lanes.context()),
        builder_(context_.builder()),
        scalar_(context_, registeredHostMemory, layout.size),
        analyses_(analyses),
        layout_(layout),
        known_(known) {}

  // Gives scalars if the result is uniform, and otherwise vectors.
  ContextAccess::Values emit(ThreadCall call);

 private:
  using Values = ContextAccess::Values;

  struct Request {
    MemoryOp op;
    llvm::Value* address;  // these two are thread IR
    llvm::SmallVector<llvm::Value*> operands;
    bool isHot;
    bool isUsed;
    bool isGlobal() const { return op.access.space == Space::Global; }
  };

  // base + (index << scaleLog2)
  struct Indexed {
    llvm::Value* base;
    llvm::Value* index;
    bool isSigned;
    unsigned scaleLog2;
  };

  // vector_memory.cpp
  bool isProvenValid(const MemoryOp& op, llvm::Value* address) const;
  Values atOneAddress(const Request& request);
  Values atPattern(const Request& request);
  std::optional<Values> atRows(const Request& request);
  Values atAnyAddresses(const Request& request);
  std::optional<Indexed> findIndexed(const Request& request);
  Values atIndexes(const Request& request, llvm::Value* start, llvm::Value* indexes, unsigned scale);
  Values throughRuntime(const Request& request, llvm::Value* addresses);
  void prefetchNeighbour(const Request& request, llvm::Value* start, unsigned lanes);
  llvm::Value* allValid(const Request& request, llvm::Value* addresses);
  void record(const Request& request, abi::AddressForm form, llvm::Value* base, unsigned scaleLog2 = 0);
  bool canMask(const MemoryOp& op) const;
  bool canInline(const Request& request);

  // vector_atomics.cpp
  Values laneByLane(const Request& request);
  llvm::Value* combinedAtomic(const Request& request);

  Lanes& lanes_;
  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
  ScalarMemory scalar_;
  const LoopAnalyses& analyses_;
  const GroupLayout& layout_;
  KnownMemory known_;
  unsigned coldAccessesInlined_ = 0;
};

}  // namespace nogpu::codegen
