#include "codegen/llvm/context_access.hpp"

#include <llvm/IR/MDBuilder.h>

#include "support/error.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr Align kFieldAlignment = Align::Constant<4>();
// A loop that may be working rather than waiting gives way only once in this many trips.
constexpr unsigned kTripsPerPoll = 64;

std::size_t fieldOf(Special which) {
  switch (which) {
    case Special::NtidX:
      return NOGPU_FIELD(blockSize.x);
    case Special::NtidY:
      return NOGPU_FIELD(blockSize.y);
    case Special::NtidZ:
      return NOGPU_FIELD(blockSize.z);
    case Special::CtaidX:
      return NOGPU_FIELD(blockIndex.x);
    case Special::CtaidY:
      return NOGPU_FIELD(blockIndex.y);
    case Special::CtaidZ:
      return NOGPU_FIELD(blockIndex.z);
    case Special::NctaidX:
      return NOGPU_FIELD(gridSize.x);
    case Special::NctaidY:
      return NOGPU_FIELD(gridSize.y);
    case Special::NctaidZ:
      return NOGPU_FIELD(gridSize.z);
    case Special::ClusterSizeX:
      return NOGPU_FIELD(clusterSize.x);
    case Special::ClusterSizeY:
      return NOGPU_FIELD(clusterSize.y);
    case Special::ClusterSizeZ:
      return NOGPU_FIELD(clusterSize.z);
    case Special::ClusterRank:
      return NOGPU_FIELD(clusterRank);
    case Special::IsExplicitCluster:
      return NOGPU_FIELD(isExplicitCluster);
    case Special::ClusterWindow:
      return NOGPU_FIELD(clusterWindow);
    case Special::SmId:
      return NOGPU_FIELD(smId);
    case Special::SmCount:
      return NOGPU_FIELD(smCount);
    case Special::WarpsPerSm:
      return NOGPU_FIELD(warpsPerSm);
    case Special::DynamicSharedBytes:
      return NOGPU_FIELD(dynamicSharedBytes);
    case Special::GridId:
      return NOGPU_FIELD(gridId);
    case Special::GridWorkspace:
      return NOGPU_FIELD(gridWorkspace);
    case Special::DeviceSegment:
      return NOGPU_FIELD(deviceSegment);
    case Special::ManagedSegment:
      return NOGPU_FIELD(managedSegment);
    case Special::SharedWindow:
      return NOGPU_FIELD(sharedWindow);
    case Special::LocalWindow:
      return NOGPU_FIELD(localWindow);
    case Special::ParamWindow:
      return NOGPU_FIELD(paramWindow);
    default:
      internalError("a thread index was not expanded");
  }
}

Value* offsetBy(IRBuilderBase& builder, Value* pointer, std::size_t offset) {
  return builder.CreateConstGEP1_64(builder.getInt8Ty(), pointer, offset);
}

}  // namespace

Value* ContextAccess::constant(std::size_t offset, Type* type) {
  Value*& value = constants_[offset];
  if (value == nullptr) {
    IRBuilder<> entry(&*function_.getEntryBlock().getFirstInsertionPt());
    value = entry.CreateLoad(type, offsetBy(entry, pointer(), offset));
  }
  return value;
}

Value* ContextAccess::blockThreads(std::optional<Dim3> known) {
  if (known) return builder_.getInt32(known->count());
  const auto extent = [&](Special which) { return special(which, builder_.getInt32Ty()); };
  return builder_.CreateMul(extent(Special::NtidX),
                            builder_.CreateMul(extent(Special::NtidY), extent(Special::NtidZ)));
}

Value* ContextAccess::load(std::size_t offset, Type* type) {
  return builder_.CreateAlignedLoad(type, offsetBy(builder_, pointer(), offset), kFieldAlignment);
}

void ContextAccess::store(std::size_t offset, Value* value) {
  builder_.CreateAlignedStore(value, offsetBy(builder_, pointer(), offset), kFieldAlignment, true);
}

CallInst* ContextAccess::call(std::size_t callOffset, Type* result, ArrayRef<Value*> arguments) {
  SmallVector<Value*, 8> all{pointer()};
  append_range(all, arguments);
  SmallVector<Type*, 8> types;
  for (const Value* argument : all) types.push_back(argument->getType());
  Value* table = load(NOGPU_FIELD(calls), builder_.getPtrTy());
  Value* target = builder_.CreateLoad(builder_.getPtrTy(), offsetBy(builder_, table, callOffset));
  CallInst* call = builder_.CreateCall(FunctionType::get(result, types, false), target, all);
  call->setDoesNotThrow();
  return call;
}

AllocaInst* ContextAccess::allocate(Type* type) {
  return IRBuilder<>(&*function_.getEntryBlock().getFirstInsertionPt()).CreateAlloca(type);
}

Value* ContextAccess::special(Special which, Type* type) {
  if (which == Special::SmId)
    return builder_.CreateLoad(type, offsetBy(builder_, pointer(), fieldOf(which)), /*isVolatile=*/true);
  if (which != Special::LocalWindowBytes) return constant(fieldOf(which), type);
  return builder_.CreateZExt(constant(NOGPU_FIELD(localBytes), builder_.getInt32Ty()), type);
}

bool ContextAccess::isCommon(Op op) {
  return is_contained(
      {Op::Special, Op::Parameter, Op::Stack, Op::Time, Op::Fence, Op::Signal, Op::Await, Op::Budget}, op);
}

Value* ContextAccess::emitCommon(ThreadCall call) {
  Type* type = call.instruction()->getType();
  switch (call.op()) {
    case Op::Special:
      return special(static_cast<Special>(call.detail()), type);
    case Op::Stack:
      return constant(NOGPU_FIELD(stackBytes), type);
    case Op::Time:
      return this->call(NOGPU_CALL(time), type, builder_.getInt32(call.detail()));
    case Op::Parameter: {
      Value* place =
          offsetBy(builder_, constant(NOGPU_FIELD(parameters), builder_.getPtrTy()), call.detail());
      LoadInst* value = builder_.CreateAlignedLoad(type, place, Align(1));
      value->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(type->getContext(), {}));
      return value;
    }
    case Op::Signal:
      store(NOGPU_FIELD(hasSignalledDependents), builder_.getInt32(1));
      return nullptr;
    case Op::Await:
      ifThen(builder_.CreateIsNotNull(load(NOGPU_FIELD(hasPrerequisites), builder_.getInt32Ty())),
             Likelihood::Rare,
             [&] { this->call(NOGPU_CALL(awaitPrerequisites), type, builder_.getInt32(call.site())); });
      return nullptr;
    case Op::Fence:
      // A block stays on one worker, so only a wider fence concerns the processor.
      builder_.CreateFence(AtomicOrdering::SequentiallyConsistent,
                           call.detail() != 0 ? SyncScope::System : SyncScope::SingleThread);
      return nullptr;
    default: {
      Value* left =
          builder_.CreateSub(load(NOGPU_FIELD(budget), builder_.getInt32Ty()), builder_.getInt32(1));
      builder_.CreateStore(left, offsetBy(builder_, pointer(), NOGPU_FIELD(budget)));
      ifThen(builder_.CreateIsNull(left), Likelihood::Rare, [&] { this->call(NOGPU_CALL(yield), type); });
      return nullptr;
    }
  }
}

Value* ContextAccess::emitRoutine(ThreadCall call, Value* lane, ArrayRef<Value*> arguments) {
  for (std::size_t i = 0; i < std::tuple_size_v<abi::RoutineArguments>; ++i) {
    store(NOGPU_FIELD(routineArguments) + (i * sizeof(std::uint64_t)),
          i < arguments.size() ? arguments[i] : builder_.getInt64(0));
  }
  return this->call(NOGPU_CALL(routine), builder_.getInt64Ty(),
                    {builder_.getInt32(call.site()), lane, builder_.getInt32(call.detail())});
}

Value* ContextAccess::emitWarpRoutine(ThreadCall call, Value* live, Type* word, ArrayRef<Value*> inputs) {
  const unsigned outputCount = call.instruction()->getType()->getStructNumElements();
  Value* words = scratch(0, abi::kWarpRoutineWords * word->getPrimitiveSizeInBits() / 8);
  cast<AllocaInst>(words)->setAlignment(Align::Of<abi::WarpWords>());
  for (const auto& [i, input] : enumerate(inputs)) {
    builder_.CreateAlignedStore(input, builder_.CreateConstGEP1_64(word, words, i), kFieldAlignment);
  }
  this->call(NOGPU_CALL(warpRoutine), builder_.getVoidTy(),
             {builder_.getInt32(call.site()), live, builder_.getInt32(call.detail()), call.operand(0), words,
              builder_.getInt32(inputs.size()), builder_.getInt32(outputCount)});
  SmallVector<Value*> outputs;
  for (unsigned i = 0; i < outputCount; ++i) {
    Value* place = builder_.CreateConstGEP1_64(word, words, i);
    outputs.push_back(builder_.CreateAlignedLoad(word, place, kFieldAlignment));
  }
  return packStruct(builder_, outputs);
}

Value* ContextAccess::emitTexture(ThreadCall call, Value* lanes, Type* word, ArrayRef<Value*> inputs) {
  Value* words = scratch(0, (abi::kTextureResultWords + inputs.size()) * word->getPrimitiveSizeInBits() / 8);
  const auto place = [&](std::size_t index) { return builder_.CreateConstGEP1_64(word, words, index); };
  for (const auto& [i, input] : enumerate(inputs))
    builder_.CreateAlignedStore(input, place(abi::kTextureResultWords + i), kFieldAlignment);
  this->call(NOGPU_CALL(texture), builder_.getVoidTy(),
             {builder_.getInt32(call.site()), lanes, builder_.getInt32(call.detail()), words});
  SmallVector<Value*> results;
  for (unsigned i = 0; i < abi::kTextureResultWords; ++i)
    results.push_back(builder_.CreateFreeze(builder_.CreateAlignedLoad(word, place(i), kFieldAlignment)));
  return packStruct(builder_, results);
}

Value* ContextAccess::scratch(unsigned slot, std::size_t bytes) {
  constexpr Align kCacheLine = Align::Constant<64>();
  Type* type = ArrayType::get(builder_.getInt8Ty(), bytes);
  AllocaInst*& buffer = scratch_[slot];
  if (buffer == nullptr) {
    buffer = allocate(type);
    buffer->setAlignment(kCacheLine);
  }
  if (buffer->getAllocatedType()->getArrayNumElements() < bytes) buffer->setAllocatedType(type);
  return buffer;
}

void ContextAccess::count(ThreadCall call, Value* threads) {
  Value* added = builder_.CreateMul(builder_.CreateZExt(threads, builder_.getInt64Ty()),
                                    builder_.getInt64(call.detail()));
  store(NOGPU_FIELD(instructions),
        builder_.CreateAdd(load(NOGPU_FIELD(instructions), added->getType()), added));
}

Value* ContextAccess::isPollDue(ThreadCall poll, Value* iteration) {
  if (poll.poll().futile) return builder_.getTrue();
  return builder_.CreateICmpEQ(builder_.CreateAnd(iteration, kTripsPerPoll - 1),
                               builder_.getInt32(kTripsPerPoll - 1));
}

void ContextAccess::compilerBarrier() {
  builder_.CreateFence(AtomicOrdering::SequentiallyConsistent, SyncScope::SingleThread);
}

BasicBlock* ContextAccess::newBlock(const Twine& name) {
  return BasicBlock::Create(builder_.getContext(), name, &function_,
                            builder_.GetInsertBlock()->getNextNode());
}

BasicBlock* ContextAccess::splitHere() {
  BasicBlock* block = builder_.GetInsertBlock();
  if (builder_.GetInsertPoint() == block->end()) return newBlock("next");
  BasicBlock* rest = block->splitBasicBlock(builder_.GetInsertPoint(), "next");
  block->getTerminator()->eraseFromParent();
  builder_.SetInsertPoint(block);
  return rest;
}

void ContextAccess::ifThen(Value* condition, Likelihood likelihood, function_ref<void()> body) {
  BasicBlock* rest = splitHere();
  BasicBlock* then = newBlock("then");
  MDNode* weights = likelihood == Likelihood::Rare
                        ? MDBuilder(builder_.getContext()).createUnlikelyBranchWeights()
                        : nullptr;
  builder_.CreateCondBr(condition, then, rest, weights);
  builder_.SetInsertPoint(then);
  body();
  builder_.CreateBr(rest);
  builder_.SetInsertPoint(rest, rest->begin());
}

ContextAccess::Values ContextAccess::choose(Value* condition, function_ref<Values()> usually,
                                            function_ref<Values()> rarely) {
  if (const auto* known = dyn_cast<ConstantInt>(condition)) return known->isOne() ? usually() : rarely();
  BasicBlock* rest = splitHere();
  std::array<BasicBlock*, 2> arms{};
  arms[1] = newBlock("rarely");
  arms[0] = newBlock("usually");
  builder_.CreateCondBr(condition, arms[0], arms[1],
                        MDBuilder(builder_.getContext()).createLikelyBranchWeights());
  std::array<Values, 2> results;
  for (unsigned arm = 0; arm < 2; ++arm) {
    builder_.SetInsertPoint(arms[arm]);
    results[arm] = arm == 0 ? usually() : rarely();
    arms[arm] = builder_.GetInsertBlock();
    builder_.CreateBr(rest);
  }
  builder_.SetInsertPoint(rest, rest->begin());
  Values merged;
  for (unsigned i = 0; i < results[0].size(); ++i) {
    PHINode* phi = builder_.CreatePHI(results[0][i]->getType(), 2);
    for (unsigned arm = 0; arm < 2; ++arm) phi->addIncoming(results[arm][i], arms[arm]);
    merged.push_back(phi);
  }
  return merged;
}

}  // namespace nogpu::codegen
