#include "codegen/llvm/vector/vector_sync.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

// Lanes that have parted never share a fiber again, so a wait first gives other warps and blocks their
// chance. A lock's holder is likely to be a waiting lane, and a flag's writer is not.
constexpr unsigned kTripsBeforeSeparatingForLock = 4;
constexpr unsigned kTripsBeforeSeparatingForFlag = 512;

}  // namespace

Value* VectorSync::separated() {
  return flow_.current().mayBeSeparated ? context_.load(NOGPU_FIELD(separatedLanes), builder_.getInt32Ty())
                                        : word(0);
}

Value* VectorSync::ofFirstLane(Value* value) {
  if (lanes_.shape(value).isUniform()) return lanes_.first(value);
  return builder_.CreateExtractElement(lanes_.vector(value), lanes_.firstLane(running()));
}

Value* VectorSync::barrier(ThreadCall call) {
  flow_.separateIf(builder_.getTrue());
  Value* truths = lanes_.bits(builder_.CreateLogicalAnd(lanes_.mask(), lanes_.vector(call.operand(2))));
  // A warp arrives as a whole, so its first lane speaks for it.
  return context_.call(NOGPU_CALL(barrier), builder_.getInt32Ty(),
                       {word(call.site()), running(), word(call.detail()), ofFirstLane(call.operand(0)),
                        ofFirstLane(call.operand(1)), truths});
}

Value* VectorSync::warpRoutine(ThreadCall call) {
  flow_.separateIf(builder_.getTrue());
  return context_.emitWarpRoutine(call, running(), lanes_.widen(builder_.getInt32Ty()),
                                  lanes_.vectors(call.operandsFrom(1)));
}

Value* VectorSync::giveWay(ThreadCall call) {
  return context_.call(NOGPU_CALL(converge), builder_.getInt32Ty(), {word(call.site()), running()});
}

Value* VectorSync::converge(ThreadCall call) {
  using Values = ContextAccess::Values;
  return context_
      .choose(
          builder_.CreateIsNull(separated()), [&] { return Values{running()}; },
          [&] { return Values{giveWay(call)}; })
      .front();
}

void VectorSync::poll(ThreadCall call) {
  Value* iteration = lanes_.first(call.operand(0));
  const PollDetail detail = call.poll();
  context_.ifThen(context_.isPollDue(call, iteration), ContextAccess::Likelihood::Even, [&] {
    const unsigned patience = detail.contends ? kTripsBeforeSeparatingForLock : kTripsBeforeSeparatingForFlag;
    flow_.separateIf(builder_.CreateICmpUGE(iteration, word(patience)));
    // While other lanes wait behind this loop, it is not stuck: it will let them go.
    Value* live = lanes_.bits(flow_.live());
    Value* futile = detail.futile
                        ? builder_.CreateZExt(builder_.CreateICmpEQ(live, running()), builder_.getInt32Ty())
                        : word(0);
    context_.call(NOGPU_CALL(poll), builder_.getVoidTy(), {word(call.site()), live, iteration, futile});
  });
}

void VectorSync::sleep(ThreadCall call) {
  flow_.separateIf(builder_.getTrue());
  Value* longest = reduce(ReduceOp::UMax, lanes_.mask(), lanes_.vector(call.operand(0)));
  context_.call(NOGPU_CALL(sleep), builder_.getVoidTy(),
                {word(call.site()), lanes_.bits(flow_.live()), longest});
}

Value* VectorSync::warpOperation(ThreadCall call) {
  if (!flow_.current().mayBeSeparated) return amongRunningLanes(call);
  Value* members = call.operand(0);
  Value* wanted = lanes_.shape(members).isUniform()
                      ? lanes_.first(members)
                      : reduce(ReduceOp::Or, lanes_.mask(), lanes_.vector(members));
  Value* absent = builder_.CreateOr(separated(), builder_.CreateXor(lanes_.bits(flow_.live()), running()));
  return context_
      .choose(
          builder_.CreateIsNull(builder_.CreateAnd(wanted, absent)),
          [&] { return ContextAccess::Values{amongRunningLanes(call)}; },
          [&] { return ContextAccess::Values{acrossFibers(call)}; })
      .front();
}

Value* VectorSync::acrossFibers(ThreadCall call) {
  flow_.separateIf(builder_.getTrue());
  const WarpDetail detail = call.warp();
  context_.store(NOGPU_FIELD(exchange.members), lanes_.vector(call.operand(0)));
  if (detail.op != abi::WarpOp::Sync) {
    context_.store(NOGPU_FIELD(exchange.values),
                   builder_.CreateZExt(lanes_.vector(call.operand(1)), lanes_.widen(builder_.getInt64Ty())));
  }
  if (detail.op == abi::WarpOp::Shuffle)
    context_.store(NOGPU_FIELD(exchange.sources), lanes_.vector(call.operand(2)));
  context_.call(NOGPU_CALL(warpOperation), builder_.getVoidTy(),
                {word(call.site()), running(), word(static_cast<unsigned>(detail.op)),
                 word(static_cast<unsigned>(detail.reduction))});
  Value* results = context_.load(NOGPU_FIELD(exchange.results), lanes_.widen(builder_.getInt32Ty()));
  if (!lanes_.shape(call.instruction()).isUniform()) return results;
  return builder_.CreateExtractElement(results, lanes_.firstLane(running()));
}

// A scalar for uniform members, and otherwise a vector.
Value* VectorSync::participants(Value* members) {
  if (lanes_.shape(members).isUniform()) return builder_.CreateAnd(lanes_.first(members), running());
  return builder_.CreateAnd(lanes_.vector(members), lanes_.splat(running()));
}

Value* VectorSync::amongRunningLanes(ThreadCall call) {
  const bool isUniform = lanes_.shape(call.instruction()).isUniform();
  Value* members = call.operand(0);
  switch (call.warp().op) {
    case abi::WarpOp::Sync:
      return isUniform ? word(0) : lanes_.splat(word(0));
    case abi::WarpOp::Shuffle:
      return shuffle(call);
    case abi::WarpOp::Ballot: {
      Value* votes = lanes_.bits(builder_.CreateLogicalAnd(lanes_.mask(), lanes_.vector(call.operand(1))));
      return isUniform ? builder_.CreateAnd(votes, lanes_.first(members))
                       : builder_.CreateAnd(lanes_.splat(votes), lanes_.vector(members));
    }
    case abi::WarpOp::Match:
      return builder_.CreateAnd(
          forEachKey(lanes_.vector(call.operand(1)), [&](Value* alike) { return lanes_.bits(alike); }),
          lanes_.vector(members));
    case abi::WarpOp::Reduce:
      break;
  }
  Value* values = lanes_.vector(call.operand(1));
  const auto over = [&](Value* lanes) { return reduce(call.warp().reduction, lanes, values); };
  return isUniform ? over(lanes_.maskOf(participants(members))) : forEachKey(participants(members), over);
}

Value* VectorSync::shuffle(ThreadCall call) {
  Value* present = participants(call.operand(0));
  Value* values = lanes_.vector(call.operand(1));
  Value* zeros = Constant::getNullValue(values->getType());
  Value* source = call.operand(2);
  if (present->getType()->isVectorTy()) {
    Value* sources = lanes_.vector(source);
    Value* takesPart = builder_.CreateTrunc(builder_.CreateLShr(present, sources), lanes_.mask()->getType());
    return builder_.CreateSelect(takesPart, permute(values, sources), zeros);
  }
  values = builder_.CreateSelect(lanes_.maskOf(present), values, zeros);
  if (lanes_.shape(source).isUniform()) return builder_.CreateExtractElement(values, lanes_.first(source));
  return permute(values, lanes_.vector(source));
}

Value* VectorSync::permute(Value* values, Value* sources) {
  if (const auto* constant = dyn_cast<ConstantDataVector>(sources)) {
    SmallVector<int, abi::kWarpSize> order;
    for (unsigned lane = 0; lane < abi::kWarpSize; ++lane)
      order.push_back(constant->getElementAsInteger(lane) % abi::kWarpSize);
    return builder_.CreateShuffleVector(values, order);
  }
  sources = builder_.CreateAnd(builder_.CreateFreeze(sources), abi::kWarpSize - 1);
  if (lanes_.unit().hasWidePermute) return emitWidePermute(builder_, values, sources);
  Value* buffer = context_.scratch(0, abi::kWarpSize * sizeof(std::uint32_t));
  const Align alignment(sizeof(std::uint32_t));
  builder_.CreateAlignedStore(values, buffer, alignment);
  return builder_.CreateMaskedGather(values->getType(),
                                     builder_.CreateGEP(builder_.getInt32Ty(), buffer, sources), alignment);
}

Value* VectorSync::reduce(ReduceOp op, Value* lanes, Value* values) {
  struct Reduction {
    Intrinsic::ID intrinsic;
    std::uint32_t identity;
  };
  static constexpr std::array<Reduction, 8> kByOp{{
      {Intrinsic::vector_reduce_add, 0},
      {Intrinsic::vector_reduce_smin, 0x7FFFFFFF},
      {Intrinsic::vector_reduce_smax, 0x80000000},
      {Intrinsic::vector_reduce_umin, ~0U},
      {Intrinsic::vector_reduce_umax, 0},
      {Intrinsic::vector_reduce_and, ~0U},
      {Intrinsic::vector_reduce_or, 0},
      {Intrinsic::vector_reduce_xor, 0},
  }};
  const Reduction reduction = kByOp[static_cast<std::size_t>(op)];
  return builder_.CreateUnaryIntrinsic(
      reduction.intrinsic, builder_.CreateSelect(lanes, values, lanes_.splat(word(reduction.identity))));
}

Value* VectorSync::forEachKey(Value* keys, function_ref<Value*(Value*)> resultOf) {
  Value* all = running();
  BasicBlock* before = builder_.GetInsertBlock();
  BasicBlock* rest = context_.splitHere();
  BasicBlock* loop = context_.newBlock("key");
  builder_.CreateBr(loop);
  builder_.SetInsertPoint(loop);
  PHINode* left = builder_.CreatePHI(builder_.getInt32Ty(), 2);
  PHINode* earlier = builder_.CreatePHI(lanes_.widen(builder_.getInt32Ty()), 2);
  Value* key = lanes_.splat(builder_.CreateExtractElement(keys, lanes_.firstLane(left)));
  Value* alike = builder_.CreateLogicalAnd(lanes_.mask(), builder_.CreateICmpEQ(keys, key));
  Value* results = builder_.CreateSelect(alike, lanes_.splat(resultOf(alike)), earlier);
  Value* remaining = builder_.CreateXor(left, lanes_.bits(alike));
  builder_.CreateCondBr(builder_.CreateIsNull(remaining), rest, loop);
  left->addIncoming(all, before);
  left->addIncoming(remaining, loop);
  earlier->addIncoming(Constant::getNullValue(earlier->getType()), before);
  earlier->addIncoming(results, loop);
  builder_.SetInsertPoint(rest, rest->begin());
  return results;
}

}  // namespace nogpu::codegen
