#pragma once

// What the lowering must know about functions before it emits them.

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ptx/linked.hpp"

namespace nogpu::codegen::lower {

struct FunctionPlan {
  // For each of the function's variables that lives in local memory: the .local ones, and .param ones whose
  // address is taken.
  std::vector<std::optional<std::uint32_t>> frameOffsets;
  std::uint32_t scratchOffset = 0;  // of 16 bytes for 128-bit atomics
  std::uint32_t frameBytes = 0;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> frameParts;  // offsets and sizes
  bool spillsParameters = false;
  bool allocatesStack = false;
  // Registers that some instruction writes as a float or double. Keeping them so saves casts around loops.
  std::unordered_map<std::uint32_t, ptx::Type> floatRegisters;
  // Registers that are only ever given one constant. Compilers pass many literal operands this way.
  std::unordered_map<std::uint32_t, std::uint64_t> constantRegisters;
  // Registers that only instructions with .sat and a .f32 result write.
  std::unordered_set<std::uint32_t> saturatedRegisters;
  // Registers that can hold the result of an unfinished wgmma.
  std::unordered_set<std::uint32_t> sumRegisters;
  // Registers that only ever hold one offset in the kernel's parameters.
  std::unordered_map<std::uint32_t, std::uint64_t> parameterAddresses;
};

struct KernelPlan {
  const ptx::LinkedModules& linked;
  const ptx::KernelInfo& info;
  ptx::KernelLayout layout;
  std::unordered_map<const ptx::LinkedFunction*, FunctionPlan> functions;
  std::uint32_t stackBytes = 0;
  std::uint32_t stackAlignment = 16;  // every frame's size is a multiple of it
  bool unboundedStack = false;
  // If not, the kernel has no way to another block's shared address, and shared::cluster is shared::cta.
  bool reachesOtherBlocks = false;
};

KernelPlan planKernel(const ptx::Program& program, const ptx::KernelInfo& kernel);

}  // namespace nogpu::codegen::lower
