#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/block_watch.hpp"
#include "ptx/program.hpp"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace nogpu::codegen {

struct LoweredKernel {
  llvm::Function* entry = nullptr;  // void (ptr context, i32 stackTop)
  // Places for messages, such as "/src/saxpy.cu:12" or "PTX line 40", one per instruction that needs one, in
  // program order.
  std::vector<std::string> sites;
  // Local memory for one thread, along the deepest chain of calls that repeats no function.
  std::uint32_t stackBytes = 0;
  std::uint32_t stackAlignment = 16;
  // The stack can grow further, so the device adds the context's stack limit, and prologues check StackEnd.
  bool unboundedStack = false;

  // For the checkers: the facts of each site, and the offset and size of each function's local variables.
  std::vector<abi::SiteFacts> siteFacts;
  std::vector<std::pair<llvm::Function*, std::vector<std::pair<std::uint32_t, std::uint32_t>>>> frames;
};

// Adds the kernel and all that it can call to `module`, as thread IR (see thread_ir.hpp).
// Throws Error 801, naming the instruction and its line, for valid PTX that nogpu cannot run yet.
LoweredKernel lowerKernel(const ptx::Program& program, const ptx::KernelInfo& kernel, llvm::Module& module);

}  // namespace nogpu::codegen
