#pragma once

#include <cstddef>
#include <string_view>

#include "abi/kernel_context.hpp"

namespace nogpu::codegen {

// One object file from our compiler, made executable. LLVM's own loader would cost a warm run more time and
// memory than everything else together.
class LoadedCode {
 public:
  explicit LoadedCode(std::string_view elf);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  abi::KernelEntry entry() const { return entry_; }
  // The frames of all its functions together.
  std::size_t hostStackBytes() const { return hostStackBytes_; }

 private:
  std::byte* memory_ = nullptr;
  std::size_t size_ = 0;
  abi::KernelEntry entry_ = nullptr;
  std::size_t hostStackBytes_ = 0;
};

}  // namespace nogpu::codegen
