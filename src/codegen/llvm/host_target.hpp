#pragma once

#include <llvm/ADT/StringRef.h>

#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace nogpu::codegen {

// What the vector engine needs to know about the processor.
struct VectorUnit {
  unsigned floatLanes = 4;
  // Masked loads, stores, gathers and scatters of every element size cost about as much as plain ones.
  bool hasMaskRegisters = false;
  bool hasWidePermute = false;  // one instruction selects among 32 words
};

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
