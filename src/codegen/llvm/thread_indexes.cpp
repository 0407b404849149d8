#include <llvm/IR/MDBuilder.h>

#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr std::uint64_t kMostBlocksInX = 0x7FFFFFFF;
constexpr std::uint64_t kMostBlocksInYOrZ = 0xFFFF;

Value* withRange(Value* call, std::uint64_t least, std::uint64_t most) {
  MDNode* range = MDBuilder(call->getContext()).createRange(APInt(32, least), APInt(32, most + 1));
  cast<Instruction>(call)->setMetadata(LLVMContext::MD_range, range);
  return call;
}

// The formulas keep the group's part and the lane's part apart, so that range and stride analyses see through
// them.
class IndexBuilder {
 public:
  IndexBuilder(Instruction* before, const GroupLayout& layout) : builder_(before), layout_(layout) {}

  // Null for what the engines read from the context.
  Value* expand(Special which) {
    switch (which) {
      case Special::TidX:
        return x();
      case Special::TidY:
        return isOne(1) ? builder_.getInt32(0) : builder_.CreateURem(row(), extent(1));
      case Special::TidZ:
        return isOne(2) ? builder_.getInt32(0) : builder_.CreateUDiv(row(), extent(1));
      case Special::NtidX:
        return extent(0);
      case Special::NtidY:
        return extent(1);
      case Special::NtidZ:
        return extent(2);
      case Special::LaneId:
        return builder_.CreateAdd(builder_.CreateAnd(first(), abi::kWarpSize - 1), lane());
      case Special::WarpId:
        return builder_.CreateLShr(first(), Log2_32(abi::kWarpSize));
      case Special::DefersCopies:
        return builder_.getInt32(layout_.defersCopies ? 1 : 0);
      case Special::StackEnd:
        return builder_.CreateAdd(stackStart(), stackBytes());
      default:
        return nullptr;
    }
  }

  Value* stackStart() { return builder_.CreateMul(builder_.CreateAdd(first(), lane()), stackBytes()); }

 private:
  Value* own(Op op) { return ThreadCall::emit(builder_, op, builder_.getInt32Ty(), 0, 0); }
  Value* size() { return builder_.getInt32(layout_.size); }
  Value* lane() {
    return layout_.size == 1 ? builder_.getInt32(0) : withRange(own(Op::Lane), 0, layout_.size - 1);
  }
  Value* stackBytes() { return layout_.stackBytes ? builder_.getInt32(*layout_.stackBytes) : own(Op::Stack); }
  Value* first() { return builder_.CreateMul(group(), size()); }

  Value* group() {
    const std::uint64_t groups = layout_.mostGroups();
    return groups == 1 ? builder_.getInt32(0) : withRange(own(Op::Group), 0, groups - 1);
  }

  Value* extent(unsigned axis) {
    if (const auto& block = layout_.block)
      return builder_.getInt32(std::array{block->x, block->y, block->z}[axis]);
    const auto which = std::array{Special::NtidX, Special::NtidY, Special::NtidZ}[axis];
    return withRange(ThreadOps(builder_).special(which), 1, kMostThreadsPerBlock);
  }

  bool isOne(unsigned axis) { return layout_.block && extent(axis) == builder_.getInt32(1); }

  Value* groupsPerRow() {
    return builder_.CreateUDiv(builder_.CreateAdd(extent(0), builder_.getInt32(layout_.size - 1)), size());
  }

  Value* x() {
    if (isOne(1) && isOne(2)) return builder_.CreateAdd(first(), lane());
    if (!layout_.withinRow) return builder_.CreateURem(builder_.CreateAdd(first(), lane()), extent(0));
    return builder_.CreateAdd(builder_.CreateMul(builder_.CreateURem(group(), groupsPerRow()), size()),
                              lane());
  }

  Value* row() {
    if (layout_.withinRow) return builder_.CreateUDiv(group(), groupsPerRow());
    return builder_.CreateUDiv(builder_.CreateAdd(first(), lane()), extent(0));
  }

  IRBuilder<> builder_;
  const GroupLayout& layout_;
};

}  // namespace

void expandThreadIndexes(Function& function, bool isKernel, const GroupLayout& layout) {
  for (const ThreadCall call : threadCalls(function)) {
    if (call.op() != Op::Special) continue;
    const auto which = static_cast<Special>(call.detail());
    CallInst* instruction = call.instruction();
    if (which == Special::CtaidX) withRange(instruction, 0, kMostBlocksInX - 1);
    if (which == Special::CtaidY || which == Special::CtaidZ)
      withRange(instruction, 0, kMostBlocksInYOrZ - 1);
    if (Value* expanded = IndexBuilder(instruction, layout).expand(which)) {
      instruction->replaceAllUsesWith(expanded);
      instruction->eraseFromParent();
    }
  }
  if (!isKernel) return;
  Instruction* start = &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  function.getArg(1)->replaceAllUsesWith(IndexBuilder(start, layout).stackStart());
}

}  // namespace nogpu::codegen
