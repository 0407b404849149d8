// Which events and accesses a kernel reports, and what only the compiler can tell about them.

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/CFG.h>

#include "codegen/llvm/passes.hpp"
#include "codegen/llvm/watch/watch.hpp"

namespace nogpu::codegen {
using namespace llvm;
using abi::WatchedEvent;

namespace {

using BlockSet = SmallPtrSet<const BasicBlock*, 16>;

bool isBlockBarrier(ThreadCall call) {
  const auto op = static_cast<BarrierOp>(call.detail());
  return call.op() == Op::Barrier && op != BarrierOp::ClusterArrive && op != BarrierOp::ClusterWait;
}

// The blocks that one or more `steps` lead to from `starts`.
template <typename Steps>
BlockSet reachable(SmallVector<BasicBlock*> starts, const Steps& steps) {
  BlockSet seen;
  while (!starts.empty()) {
    for (BasicBlock* next : steps(starts.pop_back_val())) {
      if (seen.insert(next).second) starts.push_back(next);
    }
  }
  return seen;
}

class EventPlanner {
 public:
  EventPlanner(Function& function, std::span<const abi::SiteFacts> sites)
      : function_(function), sites_(sites), builder_(function.getContext()), calls_(threadCalls(function)) {}

  WatchedAccesses run(bool isKernel) && {
    for (const ThreadCall call : calls_) describe(call);
    markPolls();
    for (const ThreadCall call : calls_) {
      if (call.op() == Op::Atomic && call.access().atomicOp == AtomicOp::CompareExchange) markGuesses(call);
    }
    if (isKernel) addEpilogues();
    for (const ThreadCall call : calls_) addEvents(call);
    return std::move(accesses_);
  }

 private:
  abi::WatchedAccess about(ThreadCall call) const {
    return {call.site(), 0, 0, 0, call.site() < sites_.size() ? sites_[call.site()] : abi::SiteFacts{}};
  }

  void describe(ThreadCall call) {
    abi::WatchedAccess access = about(call);
    abi::SiteFacts& facts = access.facts;
    if (call.op() == Op::Routine && static_cast<abi::Routine>(call.detail()) == abi::Routine::Exchange128) {
      access.elementBytes = 16;
      access.elements = facts.reads = facts.writes = facts.observes = 1;
    } else if (call.accessesMemory()) {
      access.elementBytes = call.elementType()->getPrimitiveSizeInBits() / 8;
      access.elements = call.access().count;
      facts.space = call.access().space;
      facts.reads = call.op() != Op::Store;
      facts.writes = call.op() != Op::Load;
      access.stores = call.op() == Op::Store;
      facts.observes = facts.acquires;
      if (call.op() == Op::Atomic) describeAtomic(call, facts);
    } else {
      return;
    }
    accesses_[call.instruction()] = access;
  }

  static void describeAtomic(ThreadCall call, abi::SiteFacts& facts) {
    const AtomicOp op = call.access().atomicOp;
    if (call.instruction()->use_empty()) {
      facts.reads = op != AtomicOp::Exchange && op != AtomicOp::And;  // these may be a first write
      return;
    }
    const auto* step = dyn_cast<ConstantInt>(call.operand(1));
    facts.observes = facts.role == abi::SiteRole::Data;
    facts.counts = op == AtomicOp::Increment || op == AtomicOp::Decrement ||
                   (op == AtomicOp::Add && (step == nullptr || !step->isZero()));
  }

  // A volatile load in a waiting loop is a flag that is polled, and no exchange that counts on lockstep.
  void markPolls() {
    if (none_of(calls_, [](ThreadCall call) { return call.op() == Op::Poll; })) return;
    const LoopAnalyses analyses(function_);
    SmallPtrSet<const Loop*, 8> waiting;
    for (const ThreadCall call : calls_) {
      if (call.op() == Op::Poll) waiting.insert(analyses.loops().getLoopFor(call.instruction()->getParent()));
    }
    for (const ThreadCall call : calls_) {
      const Loop* loop = analyses.loops().getLoopFor(call.instruction()->getParent());
      if (call.op() != Op::Load || !call.isStrongLoadOrStore() || loop == nullptr || !waiting.contains(loop))
        continue;
      abi::SiteFacts& facts = accesses_[call.instruction()].facts;
      facts.observes = facts.strength != abi::Strength::Weak;
      if (facts.strength == abi::Strength::Volatile) facts.strength = abi::Strength::System;
    }
  }

  // The programming guide starts its compare-and-swap loops with a plain read. That value is only a guess.
  void markGuesses(ThreadCall swap) {
    const abi::Strength strength = accesses_[swap.instruction()].facts.strength;
    SmallVector<Value*> open{swap.operand(2)};
    SmallPtrSet<Value*, 8> seen;
    while (!open.empty()) {
      auto* value = dyn_cast<Instruction>(open.pop_back_val());
      if (value == nullptr || !seen.insert(value).second) continue;
      if (isa<PHINode, CastInst, FreezeInst>(value)) append_range(open, value->operands());
      const auto load = ThreadCall::match(value);
      if (!load || load->op() != Op::Load) continue;
      abi::SiteFacts& facts = accesses_[value].facts;
      if (facts.strength == abi::Strength::Weak && load->operand(0) == swap.operand(0))
        facts.strength = strength;
    }
  }

  // A thread that skips a barrier and then exits looks like one that returned early, which is allowed. It
  // gives itself away by running code that comes after the barrier.
  void addEpilogues() {
    SmallVector<BasicBlock*> barriers;
    for (const ThreadCall call : calls_) {
      if (isBlockBarrier(call)) barriers.push_back(call.instruction()->getParent());
    }
    const BlockSet after = reachable(barriers, [](BasicBlock* block) { return successors(block); });
    BlockSet excluded = reachable(barriers, [](BasicBlock* block) { return predecessors(block); });
    excluded.insert(barriers.begin(), barriers.end());
    for (const ThreadCall call : calls_) {
      const BasicBlock* block = call.instruction()->getParent();
      const bool hasEffect = call.op() == Op::Store || call.op() == Op::Atomic || call.op() == Op::Routine;
      if (!hasEffect || !after.contains(block) || !excluded.insert(block).second) continue;
      builder_.SetInsertPoint(call.instruction());
      emitEvent(builder_, WatchedEvent::Epilogue, about(call));
    }
  }

  void addEvents(ThreadCall call) {
    const auto before = [&](WatchedEvent event, ArrayRef<Value*> operands = {}) {
      builder_.SetInsertPoint(call.instruction());
      emitEvent(builder_, event, about(call), operands);
    };
    const auto after = [&](WatchedEvent event, ArrayRef<Value*> operands = {}) {
      builder_.SetInsertPoint(call.instruction()->getNextNode());
      emitEvent(builder_, event, about(call), operands);
    };
    if (const auto access = accesses_.find(call.instruction()); access != accesses_.end()) {
      if (access->second.facts.writes == 0 || access->second.facts.observes == 0) return;
      builder_.SetInsertPoint(call.instruction()->getNextNode());
      emitEvent(builder_, WatchedEvent::AfterAtomic, access->second, call.operand(0));
    } else if (call.op() == Op::Fence && call.site() < sites_.size()) {
      before(WatchedEvent::Fence);
    } else if (call.op() == Op::Routine && about(call).facts.alias != 0) {
      before(WatchedEvent::Routine);
    } else if (call.op() == Op::Await) {
      after(WatchedEvent::Await);
    } else if (isBlockBarrier(call)) {
      before(WatchedEvent::Barrier, {call.operand(0), call.operand(1)});
    } else if (call.op() == Op::Barrier) {
      const bool waits = static_cast<BarrierOp>(call.detail()) == BarrierOp::ClusterWait;
      waits ? after(WatchedEvent::ClusterWait) : before(WatchedEvent::ClusterArrive);
    } else if (call.op() == Op::Warp) {
      checkMask(call);
      // PTX promises this only for bar.warp.sync, but NVIDIA's libraries count on it for shuffles and votes.
      before(WatchedEvent::WarpArrive, call.operand(0));
      after(WatchedEvent::WarpLeave, call.operand(0));
    }
  }

  void checkMask(ThreadCall call) {
    Value* members = call.operand(0);
    if (members == builder_.getInt32(~0U)) return;
    builder_.SetInsertPoint(call.instruction());
    Value* thread = ThreadCall::emit(builder_, Op::Group, builder_.getInt32Ty(), 0, 0);
    Value* own = builder_.CreateLShr(members, builder_.CreateAnd(thread, abi::kWarpSize - 1));
    emitEvent(builder_, WatchedEvent::OutsideMask, about(call), members,
              builder_.CreateIsNull(builder_.CreateAnd(own, 1)));
  }

  Function& function_;
  std::span<const abi::SiteFacts> sites_;
  IRBuilder<> builder_;
  const std::vector<ThreadCall> calls_;
  WatchedAccesses accesses_;
};

}  // namespace

void emitEvent(IRBuilderBase& builder, WatchedEvent event, abi::WatchedAccess about,
               ArrayRef<Value*> operands, Value* condition) {
  SmallVector<Value*, 4> all{condition != nullptr ? condition : builder.getTrue(),
                             builder.getInt64(std::bit_cast<std::uint64_t>(about))};
  for (Value* operand : operands) all.push_back(builder.CreateZExt(operand, builder.getInt64Ty()));
  all.resize(4, builder.getInt64(0));
  ThreadCall::emit(builder, Op::Watch, builder.getVoidTy(), about.site, static_cast<std::uint32_t>(event),
                   all);
}

void watchFrames(const LoweredKernel& kernel) {
  for (const auto& [function, variables] : kernel.frames) {
    if (variables.empty()) continue;
    IRBuilder<> builder(function->getEntryBlock().getTerminator());
    const auto declare = [&, start = function->getArg(1)](std::uint32_t offset, std::uint32_t bytes) {
      emitEvent(builder, WatchedEvent::Frame, {},
                {builder.CreateAdd(start, builder.getInt32(offset)), builder.getInt32(bytes)});
    };
    for (const auto [offset, bytes] : variables) declare(offset, bytes);
    for (BasicBlock& block : *function) {
      if (!isa<ReturnInst>(block.getTerminator())) continue;
      builder.SetInsertPoint(block.getTerminator());
      declare(0, 0);
    }
  }
}

WatchedAccesses watchEvents(Function& function, bool isKernel, std::span<const abi::SiteFacts> sites) {
  return EventPlanner(function, sites).run(isKernel);
}

}  // namespace nogpu::codegen
