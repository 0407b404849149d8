#pragma once

#include <optional>

#include "codegen/kernel_object.hpp"

namespace nogpu::codegen {

std::optional<KernelObject> findCached(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                       const Variant& variant);

// Compiles, and stores the result on disk. Throws Error for a kernel that neither engine can run.
KernelObject compileAndCache(const ptx::Program& program, const ptx::KernelInfo& kernel,
                             const Variant& variant);

}  // namespace nogpu::codegen
