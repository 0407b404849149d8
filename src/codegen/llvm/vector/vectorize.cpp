#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/vector/vector_engine.hpp"
#include "codegen/llvm/vector/vector_memory.hpp"
#include "codegen/llvm/vector/vector_sync.hpp"
#include "support/error.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

KnownMemory knownMemory(const VectorJob& job) {
  const std::uint64_t threads = job.layout.block ? job.layout.block->count() : 1;
  return {std::uint64_t{job.kernel.dynamicSharedAddress} + job.variant.dynamicSharedBytes,
          threads * job.layout.stackBytes.value_or(0)};
}

class Vectorizer {
 public:
  Vectorizer(Function& target, BasicBlock* end, const Plan& plan, const LoopAnalyses& analyses,
             const VectorJob& job)
      : plan_(plan),
        layout_(job.layout),
        seeded_(job.variant.seeded),
        entry_(target.getEntryBlock()),
        builder_(target.getContext()),
        context_(builder_, target),
        lanes_(context_, plan, job.layout.size, job.unit),
        flow_(lanes_, plan, end),
        memory_(lanes_, analyses, job.layout, knownMemory(job), job.variant.registeredHostMemory),
        sync_(lanes_, flow_) {}

  void run() {
    builder_.SetInsertPoint(entry_.getSingleSuccessor());
    group_ = plan_.needsFibers() ? context_.constant(NOGPU_FIELD(group), builder_.getInt32Ty())
                                 : ThreadCall::emit(builder_, Op::Group, builder_.getInt32Ty(), 0, 0);
    flow_.start(lanesInBlock());
    for (const BlockPlan& block : plan_.blocks()) {
      flow_.enter(block);
      for (Instruction& instruction : *block.block) {
        if (const auto call = ThreadCall::match(&instruction)) {
          lanes_.defineResult(&instruction, emit(*call));
        } else if (!isa<PHINode>(instruction) && !instruction.isTerminator()) {
          lanes_.widenInstruction(instruction);
        }
      }
      flow_.leave();
    }
  }

 private:
  Value* lanesInBlock() {
    if (layout_.block && layout_.block->count() % layout_.size == 0) return lanes_.splat(builder_.getTrue());
    Value* left = builder_.CreateSub(context_.blockThreads(layout_.block),
                                     builder_.CreateMul(group_, builder_.getInt32(layout_.size)));
    return builder_.CreateICmpULT(lanes_.constants(builder_.getInt32Ty(), [](unsigned lane) { return lane; }),
                                  lanes_.splat(left));
  }

  Value* emit(ThreadCall call) {
    switch (call.op()) {
      case Op::Load:
      case Op::Store:
      case Op::Atomic:
        return emitAccess(call);
      case Op::Count:
        context_.count(call, builder_.CreateUnaryIntrinsic(Intrinsic::ctpop, lanes_.bits(lanes_.mask())));
        return nullptr;
      case Op::Group:
        return group_;
      case Op::Lane:
        return builder_.getInt32(0);
      case Op::Warp:
        return sync_.warpOperation(call);
      case Op::WarpRoutine:
        return sync_.warpRoutine(call);
      case Op::Texture:
        return context_.emitTexture(call, lanes_.bits(lanes_.mask()), lanes_.widen(builder_.getInt32Ty()),
                                    lanes_.vectors(call.operandsFrom(0)));
      case Op::ActiveMask:
        return sync_.converge(call);
      case Op::Poll:
        sync_.poll(call);
        return nullptr;
      case Op::Sleep:
        sync_.sleep(call);
        return nullptr;
      case Op::Routine:
        return emitRoutine(call);
      case Op::Barrier:
        if (plan_.needsFibers()) return sync_.barrier(call);
        ThreadCall::emit(builder_, Op::Barrier, builder_.getVoidTy(), 0, 0);  // for loopOverGroups
        return builder_.getInt32(0);
      case Op::Trap:
        context_.call(
            NOGPU_CALL(trap), builder_.getVoidTy(),
            {builder_.getInt32(call.site()), lanes_.bits(lanes_.mask()), builder_.getInt32(call.detail())});
        return nullptr;
      case Op::Parameter: {
        const IRBuilderBase::InsertPointGuard guard(builder_);
        builder_.SetInsertPoint(entry_.getTerminator());
        return context_.emitCommon(call);
      }
      default:
        if (!ContextAccess::isCommon(call.op())) internalError("the vector engine met an unknown operation");
        return context_.emitCommon(call);
    }
  }

  Value* emitAccess(ThreadCall call) {
    // Older code counts on a warp's volatile accesses going in step.
    if (call.isStrongLoadOrStore()) sync_.converge(call);
    if (seeded_ && call.access().ordering == Ordering::Strong) sync_.giveWay(call);
    const auto results = memory_.emit(call);
    return results.empty() ? nullptr : packElements(builder_, results);
  }

  Value* emitRoutine(ThreadCall call) {
    Value* results =
        lanes_
            .forEachLane(lanes_.vectors(call.operandsFrom(0)),
                         [&](Value* lane, ArrayRef<Value*> arguments) {
                           return ContextAccess::Values{context_.emitRoutine(call, lane, arguments)};
                         })
            .front();
    return layout_.size == 1 ? builder_.CreateExtractElement(results, std::uint64_t{0}) : results;
  }

  const Plan& plan_;
  const GroupLayout& layout_;
  bool seeded_;
  BasicBlock& entry_;
  IRBuilder<> builder_;
  ContextAccess context_;
  Lanes lanes_;
  MaskedFlow flow_;
  VectorMemory memory_;
  VectorSync sync_;
  Value* group_ = nullptr;
};

void checkForm(Function& kernel, const LoopAnalyses& analyses) {
  const auto isSimple = [](const Loop* loop) {
    return loop->isLoopSimplifyForm() && loop->getLoopLatch()->getSingleSuccessor() != nullptr;
  };
  if (analyses.hasIrreducibleLoops() || !all_of(analyses.loops().getLoopsInPreorder(), isSimple))
    throw Declined("its loops are irregular");
  for (const BasicBlock& block : kernel) {
    if (any_of(block, [](const Instruction& instruction) { return isa<AllocaInst>(instruction); }))
      throw Declined("it indexes its registers");
  }
}

}  // namespace

Function* vectorize(Function& kernel, const VectorJob& job, KernelTraits& traits) {
  Function* result = nullptr;
  {
    const LoopAnalyses analyses(kernel);
    checkForm(kernel, analyses);
    const Plan plan(kernel, analyses, job.layout.size, job.variant.seeded);
    if (job.widthIsAGuess || plan.needsFibers())
      traits.groupSize = correctWidth(kernel, plan, analyses, job.layout.size, job.unit);
    if (traits.groupSize != job.layout.size) return nullptr;
    traits.runsWholeBlock = !plan.needsFibers();
    LLVMContext& context = kernel.getContext();
    result = Function::Create(FunctionType::get(kernel.getReturnType(), kernel.getArg(0)->getType(), false),
                              GlobalValue::ExternalLinkage, "group", kernel.getParent());
    BasicBlock* entry = BasicBlock::Create(context, "entry", result);
    BranchInst::Create(BasicBlock::Create(context, "start", result), entry);
    BasicBlock* end = BasicBlock::Create(context, "end", result);
    ReturnInst::Create(context, end);
    Vectorizer(*result, end, plan, analyses, job).run();
  }
  kernel.eraseFromParent();
  return result;
}

}  // namespace nogpu::codegen
