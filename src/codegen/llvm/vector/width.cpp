// How many lanes a kernel's groups have. The first guess comes from the launch, and the kernel's plan
// corrects it.

#include <llvm/Analysis/LoopInfo.h>

#include <cmath>

#include "codegen/llvm/vector/plan.hpp"
#include "codegen/llvm/vector/vector_engine.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kFewestLanes = 8;

// Rough cycles, for comparing vector code with a plain loop over threads.
constexpr double kScalarOperation = 0.25;
constexpr double kLaneAccess = 1.2;
constexpr double kScalarBarrier = 5;
constexpr double kTripsPerLoop = 8;
// Lanes leave a loop at different times, and a gather costs the same however few are left.
constexpr double kDivergencePenalty = 3;

bool seesItsWarp(ThreadCall call) {
  return is_contained({Op::Warp, Op::WarpRoutine, Op::ActiveMask}, call.op()) || call.isStrongLoadOrStore();
}

bool lanesLeaveApart(const Plan& plan, const Loop* loop) {
  SmallVector<BasicBlock*> exiting;
  if (loop != nullptr) loop->getExitingBlocks(exiting);
  return any_of(exiting, [&](const BasicBlock* block) { return plan.of(block).diverges; });
}

// Any other address that varies is likely to be contiguous in each row of the block.
bool loadsItsIndex(Value* address, unsigned depth = 0) {
  constexpr unsigned kDeepestSearch = 8;
  auto* instruction = dyn_cast<Instruction>(address);
  if (instruction == nullptr || depth == kDeepestSearch) return false;
  if (const auto call = ThreadCall::match(address)) return call->accessesMemory();
  return any_of(instruction->operand_values(),
                [&](Value* operand) { return loadsItsIndex(operand, depth + 1); });
}

bool isFasterScalar(const Plan& plan, const LoopInfo& loops, unsigned width, VectorUnit unit) {
  double scalar = 0;
  double vector = 0;
  for (const BlockPlan& block : plan.blocks()) {
    const double trips = std::pow(kTripsPerLoop, loops.getLoopDepth(block.block));
    const double waste = lanesLeaveApart(plan, loops.getLoopFor(block.block)) ? kDivergencePenalty : 1;
    for (Instruction& instruction : *block.block) {
      const auto call = ThreadCall::match(&instruction);
      const bool accesses = call && call->accessesMemory();
      const bool gathers = accesses && call->op() != Op::Atomic && plan.shape(call->operand(0)).isVarying &&
                           loadsItsIndex(call->operand(0));
      if (call && call->op() == Op::Texture) return false;  // one call serves all the lanes
      const double other = call && call->op() == Op::Barrier ? kScalarBarrier : kScalarOperation;
      scalar += trips * width * (accesses ? kLaneAccess * call->access().count : other);
      vector +=
          trips * width * (gathers ? waste * kLaneAccess * call->access().count : 1.0 / unit.floatLanes);
    }
  }
  return scalar < vector;
}

// Whether the values that some loop carries would leave no registers to work in.
bool overflowsRegisters(const Plan& plan, const LoopInfo& loops, unsigned width, VectorUnit unit) {
  return any_of(loops.getLoopsInPreorder(), [&](const Loop* loop) {
    const auto carried =
        count_if(loop->getHeader()->phis(), [&](PHINode& phi) { return plan.shape(&phi).isVarying; });
    return carried * width / unit.floatLanes > unit.registers * 3 / 4;
  });
}

}  // namespace

GroupLayout layOutGroups(const Variant& variant, unsigned width) {
  const auto& block = variant.block;
  return {width, block,
          block ? block->count() == block->x || block->x % width == 0 : variant.wholeRows || width == 1};
}

unsigned guessWidth(Function& kernel, const Variant& variant, VectorUnit unit) {
  if (any_of(threadCalls(kernel), seesItsWarp)) return abi::kWarpSize;
  // Two vectors hide each other's latency, but a group that cuts rows unevenly loses its contiguous
  // addresses.
  const unsigned preferred = std::min(abi::kWarpSize, 2 * unit.floatLanes);
  for (unsigned width = preferred; width >= kFewestLanes; width /= 2) {
    const GroupLayout layout = layOutGroups(variant, width);
    const bool halfEmpty = variant.block && variant.block->count() <= width / 2 && width > kFewestLanes;
    if ((layout.withinRow || layout.wholeRowLength() != 0) && !halfEmpty) return width;
  }
  return preferred;
}

unsigned correctWidth(Function& kernel, const Plan& plan, const LoopAnalyses& analyses, unsigned width,
                      VectorUnit unit) {
  if (plan.needsFibers() || any_of(threadCalls(kernel), seesItsWarp)) return abi::kWarpSize;
  if (isFasterScalar(plan, analyses.loops(), width, unit)) return 1;
  return width > unit.floatLanes && overflowsRegisters(plan, analyses.loops(), width, unit) ? width / 2
                                                                                            : width;
}

}  // namespace nogpu::codegen
