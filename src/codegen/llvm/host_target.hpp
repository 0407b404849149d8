#pragma once

#include <llvm/ADT/StringRef.h>

#include <memory>
#include <string>

namespace llvm {
class IRBuilderBase;
class Module;
class Value;
class TargetMachine;
}  // namespace llvm

namespace nogpu::codegen {

// What the vector engine needs to know about the processor.
struct VectorUnit {
  unsigned floatLanes = 4;
  unsigned registers = 16;
  unsigned narrowestMaskedBits = ~0U;  // of the elements that a load or store can leave out
  bool hasFastMaskedStores = false;
  bool hasGathers = false;  // and scatters, under a mask
  bool hasWidePermute = false;
};

// Selects among 32 words by 32 indexes, where VectorUnit::hasWidePermute.
llvm::Value* emitWidePermute(llvm::IRBuilderBase& builder, llvm::Value* words, llvm::Value* indexes);

// The processor that code is generated for. With the loader, this is all that a port must change.
class HostTarget {
 public:
  HostTarget();
  ~HostTarget();
  HostTarget(const HostTarget&) = delete;
  HostTarget& operator=(const HostTarget&) = delete;

  VectorUnit vectorUnit() const;
  void adopt(llvm::Module& module) const;
  // `pipeline` is in the syntax of `opt -passes`.
  void runPasses(llvm::Module& module, llvm::StringRef pipeline) const;
  std::string emitObject(llvm::Module& module) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace nogpu::codegen
