// The calls through abi::WatchHooks.

#include "codegen/llvm/watch/watch.hpp"

namespace nogpu::codegen {
using namespace llvm;
using abi::WatchHooks;

namespace {

class HookCaller {
 public:
  explicit HookCaller(Function& function) : builder_(function.getContext()), context_(builder_, function) {}

  // Gives the token.
  Value* report(ThreadCall call, abi::WatchedAccess access) {
    moveTo(call);
    if (call.op() == Op::Store) {
      for (const auto& [index, element] : enumerate(call.operandsFrom(1)))
        builder_.CreateStore(element, field(offsetof(WatchHooks, stored) + (index * access.elementBytes)));
    }
    return callAccess(call, access);
  }

  void reportIfOutOfRange(ThreadCall call, abi::WatchedAccess access) {
    moveTo(call);
    if (access.facts.role != abi::SiteRole::Data) return static_cast<void>(callAccess(call, access));
    const std::size_t range =
        offsetof(WatchHooks, ranges) + (access.site % WatchHooks::kRanges * sizeof(WatchHooks::Range));
    const auto load = [&](std::size_t member) {
      return builder_.CreateLoad(builder_.getInt64Ty(), field(range + member));
    };
    Value* offset = builder_.CreateSub(addressOf(call), load(offsetof(WatchHooks::Range, address)));
    Value* outside = builder_.CreateICmpUGE(offset, load(offsetof(WatchHooks::Range, starts)));
    context_.ifThen(outside, ContextAccess::Likelihood::Rare, [&] { callAccess(call, access); });
  }

  void expandEvent(ThreadCall call) {
    builder_.SetInsertPoint(call.instruction());
    const auto emit = [&] {
      callHook(offsetof(WatchHooks, event), builder_.getVoidTy(),
               {builder_.getInt32(call.detail()), call.operand(1), call.operand(2), call.operand(3)});
    };
    if (call.operand(0) == builder_.getTrue()) {
      emit();
    } else {
      context_.ifThen(call.operand(0), ContextAccess::Likelihood::Rare, emit);
    }
    call.instruction()->eraseFromParent();
  }

 private:
  // A strong load lets other lanes catch up first, and may be the reading half of a synchronisation.
  void moveTo(ThreadCall call) {
    const bool after = call.op() == Op::Load && call.isStrongLoadOrStore();
    builder_.SetInsertPoint(after ? call.instruction()->getNextNode() : call.instruction());
  }

  Value* hooks() { return context_.constant(NOGPU_FIELD(watch), builder_.getPtrTy()); }
  Value* field(std::size_t offset) { return builder_.CreatePtrAdd(hooks(), builder_.getInt64(offset)); }
  Value* addressOf(ThreadCall call) { return builder_.CreateZExt(call.operand(0), builder_.getInt64Ty()); }

  Value* callAccess(ThreadCall call, abi::WatchedAccess access) {
    return callHook(offsetof(WatchHooks, access), builder_.getInt32Ty(),
                    {builder_.getInt64(std::bit_cast<std::uint64_t>(access)), addressOf(call)});
  }

  Value* callHook(std::size_t offset, Type* result, ArrayRef<Value*> rest) {
    SmallVector<Value*> arguments{hooks()};
    append_range(arguments, rest);
    SmallVector<Type*> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    CallInst* call = builder_.CreateCall(FunctionType::get(result, types, false),
                                         builder_.CreateLoad(builder_.getPtrTy(), field(offset)), arguments);
    call->setDoesNotThrow();
    return call;
  }

  IRBuilder<> builder_;
  ContextAccess context_;
};

}  // namespace

void expandWatches(Function& function, const WatchedAccesses& accesses, Watching watching) {
  BasicBlock& entry = function.getEntryBlock();
  entry.splitBasicBlock(entry.getFirstNonPHIOrDbgOrAlloca(), "watched");
  HookCaller caller(function);
  DenseMap<Value*, Value*> tokens;
  for (const ThreadCall call : threadCalls(function)) {
    const auto access = accesses.find(call.instruction());
    if (access == accesses.end()) continue;
    if (watching == Watching::Bounds) {
      caller.reportIfOutOfRange(call, access->second);
      continue;
    }
    Value* token = caller.report(call, access->second);
    if (call.op() == Op::Load && call.access().space != Space::Local) tokens[call.instruction()] = token;
  }
  if (watching == Watching::Values) watchUnwrittenValues(function, tokens);
  for (const ThreadCall call : threadCalls(function)) {
    if (call.op() == Op::Watch) caller.expandEvent(call);
  }
}

}  // namespace nogpu::codegen
