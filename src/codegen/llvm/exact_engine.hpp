#pragma once

#include "codegen/kernel_object.hpp"

namespace llvm {
class Function;
}

namespace nogpu::codegen {

// Turns thread IR into code for one thread on its own fiber. Thread indexes and yields must be in place.
void expandForExactEngine(llvm::Function& function, bool isKernel, const Variant& variant,
                          const KernelTraits& traits);

}  // namespace nogpu::codegen
