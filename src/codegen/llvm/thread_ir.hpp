#pragma once

// Thread IR is what the lowering makes and both engines take: scalar LLVM IR for one thread.
//
// - Every function starts with the parameters (ptr context, i32 stackTop). `context` is opaque, and is
//   only passed on. `stackTop` is the local address at which the function's frame may start.
// - Values are i1, i8, i16, i32, i64, float and double, and literal structs of those as call results.
//   There are no vector, half or pointer values: addresses are integers.
// - Memory is reached only through ThreadOps. Allocas hold registers and call parameters, at constant
//   offsets.
// - Nothing traps or yields poison for any input, because the vector engine also computes inactive lanes. No
//   instruction has a fast-math, nsw, nuw or exact flag.
// - Calls are direct: to functions of the module, to ThreadOps, or to LLVM's element-wise intrinsics
//   that need no maths library beyond fma, sqrt and rounding to integers.
// - An arithmetic NaN may have any payload: the engines give it the GPU's where its bits can be seen.

#include <llvm/IR/IRBuilder.h>

#include <cstdint>

#include "abi/kernel_context.hpp"
#include "abi/routines.hpp"
#include "abi/textures.hpp"

namespace nogpu::codegen {

enum class Special : std::uint8_t {
  // i32
  TidX,
  TidY,
  TidZ,
  NtidX,
  NtidY,
  NtidZ,
  CtaidX,
  CtaidY,
  CtaidZ,
  NctaidX,
  NctaidY,
  NctaidZ,
  ClusterSizeX,
  ClusterSizeY,
  ClusterSizeZ,
  ClusterRank,
  IsExplicitCluster,
  DefersCopies,  // a constant: 1 where asynchronous copies land as late as they may
  LaneId,
  WarpId,
  SmId,
  SmCount,
  WarpsPerSm,
  DynamicSharedBytes,
  StackEnd,  // the local address just past this thread's stack
  // i64
  GridId,
  GridWorkspace,  // %envreg1 is its high half and %envreg2 its low half
  DeviceSegment,
  ManagedSegment,  // generic addresses of ptx::Segment
  SharedWindow,
  ClusterWindow,
  LocalWindow,
  ParamWindow,  // generic address of offset 0 in that space
  LocalWindowBytes,
};

// The extent of the shared window, for isspacep.
inline constexpr std::uint32_t kSharedWindowBytesBound = abi::kSharedWindowBytes;

using abi::BarrierOp;
using abi::ReduceOp;
using abi::Space;
using abi::TrapCause;

// Strong is volatile, relaxed, acquire, release, mmio, .cg or .cv: another thread's write must become
// visible.
enum class Ordering : std::uint8_t { Weak, Strong };

enum class AtomicOp : std::uint8_t {
  Add,
  Min,
  Max,
  UMin,
  UMax,
  And,
  Or,
  Xor,
  Exchange,
  Increment,
  Decrement,
  CompareExchange,
  FloatAdd,     // float or double, keeping subnormals
  FloatAddFtz,  // float
  Mbarrier,     // adds to the word of abi/mbarrier.hpp, and completes its phase if nothing is outstanding
};

// Emits the operations whose meaning depends on the engine. A `site` indexes LoweredKernel::sites.
class ThreadOps {
 public:
  explicit ThreadOps(llvm::IRBuilderBase& builder) : builder_(builder) {}

  llvm::Value* special(Special which);
  // A kernel parameter at a constant byte offset.
  llvm::Value* parameter(llvm::Type* type, std::uint32_t offset);

  // `count` adjacent elements, as in ld.v4. The address must be aligned to their total size, or the thread
  // faults.
  llvm::SmallVector<llvm::Value*, 4> load(Space space, Ordering ordering, llvm::Type* element, unsigned count,
                                          llvm::Value* address, unsigned site);
  void store(Space space, Ordering ordering, llvm::Value* address, llvm::ArrayRef<llvm::Value*> elements,
             unsigned site);
  // Sequentially consistent; gives the old value. Only CompareExchange (i16, i32, i64) takes `expected`.
  llvm::Value* atomic(Space space, AtomicOp op, llvm::Value* address, llvm::Value* value,
                      llvm::Value* expected, unsigned site);
  // The checkers ignore one that has no site.
  void fence(bool beyondBlock, unsigned site = ~0U);

  // `threads` is 0 for the whole block. Gives an i32: the count, or 0 or 1. Sync and Arrive take no
  // predicate.
  llvm::Value* barrier(BarrierOp op, llvm::Value* id, llvm::Value* threads, llvm::Value* predicate,
                       unsigned site);

  // These wait for the lanes of `members` that have not exited. All values are i32, except as noted.
  void warpSync(llvm::Value* members, unsigned site);
  // `sourceLane` is 0 to 31. A lane that takes no part supplies 0.
  llvm::Value* shuffle(llvm::Value* members, llvm::Value* value, llvm::Value* sourceLane, unsigned site);
  llvm::Value* ballot(llvm::Value* members, llvm::Value* predicate /* i1 */, unsigned site);
  // The lanes whose value equals the caller's.
  llvm::Value* match(llvm::Value* members, llvm::Value* value /* i32 or i64 */, unsigned site);
  llvm::Value* reduce(ReduceOp op, llvm::Value* members, llvm::Value* value, unsigned site);

  llvm::Value* activeMask(unsigned site);
  llvm::Value* nanoseconds();  // i64, monotonic
  llvm::Value* cycles();       // i64: the same time, at the profile's clock rate
  void sleep(llvm::Value* nanoseconds /* i32 */, unsigned site);

  void signalDependents();
  void awaitPrerequisites(unsigned site);

  // Arguments and result are i64. Missing arguments are 0.
  llvm::Value* routine(abi::Routine which, llvm::ArrayRef<llvm::Value*> arguments, unsigned site);

  // Waits for all the warp's lanes, and runs the routine once on their i32 words. `detail` is its own to
  // interpret. A warp that lacks lanes faults.
  llvm::SmallVector<llvm::Value*, 8> warpRoutine(abi::WarpRoutine which, std::uint32_t detail,
                                                 llvm::ArrayRef<llvm::Value*> inputs, unsigned outputCount,
                                                 unsigned site);

  // A texture or surface instruction. `access` is an abi::TextureAccess, and the inputs and results are i32.
  llvm::SmallVector<llvm::Value*, 4> texture(std::uint32_t access, llvm::ArrayRef<llvm::Value*> inputs,
                                             unsigned site);

  // Both end the basic block.
  void exit();
  void trap(TrapCause cause, unsigned site);

 private:
  llvm::IRBuilderBase& builder_;
};

}  // namespace nogpu::codegen
