#pragma once

#include <optional>
#include <span>
#include <string>

#include "codegen/kernel_object.hpp"

// Kernels that `nogpu prune --host` compiled ahead of time. Any release reads their header, and one that
// cannot use the code says so and compiles the kernels as usual.
namespace nogpu::codegen {

// Code for both engines and any block size. It passes over a kernel that nogpu cannot run, and says so.
std::string precompile(std::span<const ptx::Program* const> programs);

// Offers such code to findPrecompiled(), for the rest of the process.
void adoptPrecompiled(std::string_view stored);

std::optional<KernelObject> findPrecompiled(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                            const Variant& variant);

}  // namespace nogpu::codegen
