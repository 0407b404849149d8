#include "codegen/llvm/exact_engine.hpp"

#include "codegen/llvm/scalar_memory.hpp"
#include "support/error.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

class ExactExpander {
 public:
  ExactExpander(Function& function, const Variant& variant)
      : builder_(function.getContext()),
        context_(builder_, function),
        memory_(context_, variant.registeredHostMemory, 1),
        seeded_(variant.seeded) {}

  void expand(ThreadCall call) {
    builder_.SetInsertPoint(call.instruction());
    Value* result = ContextAccess::isCommon(call.op()) ? context_.emitCommon(call) : emit(call);
    if (!call.instruction()->use_empty()) call.instruction()->replaceAllUsesWith(result);
    call.instruction()->eraseFromParent();
  }

  // Stacks have no guard pages.
  void checkStackDepth(Function& function) {
    builder_.SetInsertPoint(function.getEntryBlock().getTerminator());
    Value* top = builder_.CreatePtrToInt(builder_.CreateStackSave(), builder_.getInt64Ty());
    Value* tooDeep =
        builder_.CreateICmpULT(top, context_.load(NOGPU_FIELD(hostStackFloor), builder_.getInt64Ty()));
    context_.ifThen(tooDeep, ContextAccess::Likelihood::Rare, [&] {
      runtime(NOGPU_CALL(trap), ~0U, {word(static_cast<unsigned>(TrapCause::StackOverflow))});
    });
  }

 private:
  Value* word(unsigned value) { return builder_.getInt32(value); }

  // For the calls that start with a site and a lane mask.
  Value* runtime(std::size_t callOffset, unsigned site, ArrayRef<Value*> rest = {}) {
    SmallVector<Value*> arguments{word(site), word(1)};
    append_range(arguments, rest);
    return context_.call(callOffset, builder_.getInt32Ty(), arguments);
  }

  Value* emit(ThreadCall call) {
    switch (call.op()) {
      case Op::Load:
      case Op::Store:
      case Op::Atomic:
        return emitAccess(call);
      case Op::Warp:
        return emitWarpOperation(call);
      case Op::Poll:
        return emitPoll(call);
      case Op::Group:
        return context_.constant(NOGPU_FIELD(group), builder_.getInt32Ty());
      case Op::ActiveMask:
        return runtime(NOGPU_CALL(converge), call.site());
      case Op::Sleep:
        return runtime(NOGPU_CALL(sleep), call.site(), call.operand(0));
      case Op::Routine:
        return context_.emitRoutine(call, word(0), call.operandsFrom(0));
      case Op::WarpRoutine:
        return context_.emitWarpRoutine(call, word(1), builder_.getInt32Ty(), call.operandsFrom(1));
      case Op::Count:
        context_.count(call, word(1));
        return nullptr;
      case Op::Texture:
        return context_.emitTexture(call, word(1), builder_.getInt32Ty(), call.operandsFrom(0));
      case Op::Exit:
        return context_.call(NOGPU_CALL(exit), builder_.getVoidTy());
      case Op::Trap:
        return runtime(NOGPU_CALL(trap), call.site(), word(call.detail()));
      case Op::Barrier:
        return runtime(NOGPU_CALL(barrier), call.site(),
                       {word(call.detail()), call.operand(0), call.operand(1),
                        builder_.CreateZExt(call.operand(2), builder_.getInt32Ty())});
      default:
        internalError("the exact engine met an unknown operation");
    }
  }

  Value* emitAccess(ThreadCall call) {
    // Older code counts on a warp's volatile accesses going in step.
    if (call.isStrongLoadOrStore() || (seeded_ && call.op() == Op::Atomic))
      runtime(NOGPU_CALL(converge), call.site());
    const MemoryOp op(call);
    const auto results = memory_.access(op, word(op.tag(abi::AddressForm::Uniform)), word(1), call.operand(0),
                                        call.operandsFrom(1));
    return results.empty() ? nullptr : packElements(builder_, results);
  }

  Value* emitWarpOperation(ThreadCall call) {
    context_.store(NOGPU_FIELD(exchange.members), call.operand(0));
    context_.store(NOGPU_FIELD(exchange.values), builder_.CreateZExt(call.operand(1), builder_.getInt64Ty()));
    context_.store(NOGPU_FIELD(exchange.sources), call.operand(2));
    runtime(
        NOGPU_CALL(warpOperation), call.site(),
        {word(static_cast<unsigned>(call.warp().op)), word(static_cast<unsigned>(call.warp().reduction))});
    return context_.load(NOGPU_FIELD(exchange.results), builder_.getInt32Ty());
  }

  Value* emitPoll(ThreadCall call) {
    context_.ifThen(context_.isPollDue(call, call.operand(0)), ContextAccess::Likelihood::Even, [&] {
      runtime(NOGPU_CALL(poll), call.site(), {call.operand(0), word(call.poll().futile ? 1 : 0)});
    });
    return nullptr;
  }

  IRBuilder<> builder_;
  ContextAccess context_;
  ScalarMemory memory_;
  bool seeded_;
};

}  // namespace

void expandForExactEngine(Function& function, bool isKernel, const Variant& variant,
                          const KernelTraits& traits) {
  // The entry block is kept for what ContextAccess puts there.
  BasicBlock& entry = function.getEntryBlock();
  entry.splitBasicBlock(entry.getFirstNonPHIOrDbgOrAlloca(), "start");
  ExactExpander expander(function, variant);
  if (traits.unboundedStack && !isKernel) expander.checkStackDepth(function);
  for (const ThreadCall call : threadCalls(function)) expander.expand(call);
}

}  // namespace nogpu::codegen
