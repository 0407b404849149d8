#pragma once

// The vector engine's passes. compile.cpp gives their order.

#include <stdexcept>

#include "codegen/llvm/host_target.hpp"
#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {

// The kernel must run on the exact engine. The text is the reason, for --stats.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Leaves a kernel that calls no device function and ends only by returning.
void inlineEverything(llvm::Function& kernel);

class Plan;

GroupLayout layOutGroups(const Variant& variant, unsigned width);
unsigned guessWidth(llvm::Function& kernel, const Variant& variant, VectorUnit unit);
unsigned correctWidth(llvm::Function& kernel, const Plan& plan, const LoopAnalyses& analyses, unsigned width,
                      VectorUnit unit);

// Turns each counter that starts at a lane's own value into that value plus a counter that starts at zero.
// The lanes then share the new counter, and their addresses keep the shape that they had before the loop.
void rebaseInductions(llvm::Function& kernel);

struct VectorJob {
  GroupLayout layout;
  const Variant& variant;
  const ptx::KernelInfo& kernel;
  VectorUnit unit;
  bool widthIsAGuess;
};

// Replaces the kernel with one that runs a group. Null if the work must start again, with traits.groupSize
// lanes.
llvm::Function* vectorize(llvm::Function& kernel, const VectorJob& job, KernelTraits& traits);

// Makes a vectorised kernel run all of its block's groups, each as far as its next barrier. Needs LCSSA form.
void loopOverGroups(llvm::Function& kernel, const GroupLayout& layout);

}  // namespace nogpu::codegen
