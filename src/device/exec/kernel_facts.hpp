#pragma once

#include "abi/event_sink.hpp"
#include "codegen/kernel_object.hpp"

namespace nogpu::device {

// What the checkers are told of a kernel, and of a module's variables.
std::shared_ptr<const abi::KernelFacts> factsOf(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                                const codegen::KernelObject& object);
std::vector<abi::NamedRange> variablesOf(const ptx::Program& program, ptx::Segment segment,
                                         std::uint64_t address);

}  // namespace nogpu::device
