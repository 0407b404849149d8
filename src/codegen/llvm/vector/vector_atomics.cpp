// The accesses that other workers must see whole, and so cannot be vector instructions.

#include "codegen/llvm/vector/vector_memory.hpp"

namespace nogpu::codegen {
using namespace llvm;

ContextAccess::Values VectorMemory::laneByLane(const Request& request) {
  MemoryOp op = request.op;
  SmallVector<Value*> operands{lanes_.vector(request.address)};
  append_range(operands, lanes_.vectors(request.operands));
  if (!request.isGlobal() && !op.cannotFault) {
    // One check for all lanes. The runtime then faults at the bad one.
    context_.ifThen(builder_.CreateNot(allValid(request, operands.front())), ContextAccess::Likelihood::Rare,
                    [&] { throughRuntime(request, operands.front()); });
    op.cannotFault = true;
  }
  const auto forLane = [&](Value* lane, ArrayRef<Value*> own) {
    Values results = scalar_.access(
        op, builder_.getInt32(op.tag(abi::AddressForm::Uniform)),
        builder_.CreateShl(builder_.getInt32(1), builder_.CreateTrunc(lane, builder_.getInt32Ty())),
        own.front(), own.drop_front());
    return request.isUsed ? results : Values{};
  };
  const auto inLoop = [&] { return lanes_.forEachLane(operands, forLane); };
  if (request.isGlobal() || !request.isHot) return inLoop();
  // An atomic on the block's own memory is so cheap that finding the next lane would cost as much.
  return context_.choose(
      lanes_.isFull(lanes_.mask()), [&] { return lanes_.forEachLane(operands, forLane, Lanes::Which::All); },
      inLoop);
}

// The lanes take their turns in a register, and memory gets one atomic for them all.
Value* VectorMemory::combinedAtomic(const Request& request) {
  const MemoryOp& op = request.op;
  Value* address = lanes_.first(request.address);
  record(request, abi::AddressForm::Uniform, address);
  Value* pointer = scalar_.translate(op, address);
  const SmallVector<Value*> operands = lanes_.vectors(request.operands);
  Value* seen = nullptr;
  const auto takeTurns = [&](Value* old) {
    Value* current = context_.allocate(op.element);
    builder_.CreateStore(old, current);
    seen = lanes_
               .forEachLane(operands,
                            [&](Value* /*lane*/, ArrayRef<Value*> own) {
                              Value* before = builder_.CreateLoad(op.element, current);
                              builder_.CreateStore(scalar_.atomicResult(op.access.atomicOp, before, own),
                                                   current);
                              return Values{before};
                            })
               .front();
    return builder_.CreateLoad(op.element, current);
  };
  if (op.access.atomicOp != AtomicOp::Add) {
    scalar_.exchangeLoop(op.element, pointer, takeTurns);
    return seen;
  }
  Value* total = takeTurns(Constant::getNullValue(op.element));
  return builder_.CreateAdd(seen, lanes_.splat(scalar_.perform(op, pointer, total).front()));
}

}  // namespace nogpu::codegen
