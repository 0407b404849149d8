#pragma once

// The engines' view of the calls that ThreadOps emits.

#include <bit>
#include <optional>
#include <vector>

#include "codegen/llvm/thread_ir.hpp"

namespace nogpu::codegen {

// What single-precision arithmetic gives for any NaN.
inline constexpr std::uint32_t kGpuNan = 0x7FFFFFFF;

// The comments give `detail`, and then the operands.
enum class Op : std::uint8_t {
  Special,      // Special
  Parameter,    // offset
  Load,         // Access: address
  Store,        // Access: address, elements...
  Atomic,       // Access: address, value[, expected]
  Fence,        // whether it reaches beyond the block
  Barrier,      // BarrierOp: id, threads, predicate
  Warp,         // WarpDetail: members, value, source lane
  ActiveMask,   //
  Time,         // whether it counts cycles
  Sleep,        // : nanoseconds
  Routine,      // abi::Routine: arguments...
  WarpRoutine,  // abi::WarpRoutine: its detail, inputs...
  Signal,       //
  Await,        //
  Texture,      // abi::TextureAccess: inputs...
  Exit,         //
  Trap,         // TrapCause
  // The engines' own passes add these.
  Group,   // the group's index in its block
  Lane,    // the thread's index in its group
  Stack,   // local bytes for each thread
  Poll,    // PollDetail: iteration
  Budget,  //
  Count,   // instructions
  Watch,   // abi::WatchedEvent: condition, abi::WatchedAccess, two operands
};

struct Access {
  Space space;
  Ordering ordering;
  AtomicOp atomicOp;
  std::uint8_t count;
};

struct WarpDetail {
  abi::WarpOp op;
  ReduceOp reduction;
  std::uint16_t unused;
};

struct PollDetail {
  bool futile;    // the loop cannot end unless another thread writes
  bool contends;  // it holds an atomic, as when it takes a lock
  std::uint16_t unused;
};

class ThreadCall {
 public:
  // Empty unless `value` is such a call.
  static std::optional<ThreadCall> match(llvm::Value* value);
  static llvm::CallInst* emit(llvm::IRBuilderBase& builder, Op op, llvm::Type* result, unsigned site,
                              std::uint32_t detail, llvm::ArrayRef<llvm::Value*> operands = {});

  llvm::CallInst* instruction() const { return call_; }
  Op op() const { return static_cast<Op>(constant(0)); }
  unsigned site() const { return constant(1); }
  std::uint32_t detail() const { return constant(2); }
  unsigned operandCount() const { return call_->arg_size() - kConstantCount; }
  llvm::Value* operand(unsigned index) const { return call_->getArgOperand(kConstantCount + index); }

  bool accessesMemory() const { return op() == Op::Load || op() == Op::Store || op() == Op::Atomic; }
  bool isStrongLoadOrStore() const {
    return (op() == Op::Load || op() == Op::Store) && access().ordering == Ordering::Strong;
  }
  Access access() const { return std::bit_cast<Access>(detail()); }
  WarpDetail warp() const { return std::bit_cast<WarpDetail>(detail()); }
  PollDetail poll() const { return std::bit_cast<PollDetail>(detail()); }
  llvm::SmallVector<llvm::Value*> operandsFrom(unsigned first) const {
    return {call_->arg_begin() + kConstantCount + first, call_->arg_end()};
  }
  // Of a memory access.
  llvm::Type* elementType() const;

 private:
  static constexpr unsigned kConstantCount = 3;
  explicit ThreadCall(llvm::CallInst* call) : call_(call) {}
  std::uint32_t constant(unsigned index) const {
    return llvm::cast<llvm::ConstantInt>(call_->getArgOperand(index))->getZExtValue();
  }

  llvm::CallInst* call_;
};

// A snapshot, so the caller may change the code as it goes.
std::vector<ThreadCall> threadCalls(llvm::Function& function);
std::vector<ThreadCall> threadCalls(llvm::BasicBlock& block);

// What a load of `elements` gives: the element itself, or a struct of several.
llvm::Value* packElements(llvm::IRBuilderBase& builder, llvm::ArrayRef<llvm::Value*> elements);
llvm::Value* packStruct(llvm::IRBuilderBase& builder, llvm::ArrayRef<llvm::Value*> elements);

}  // namespace nogpu::codegen
