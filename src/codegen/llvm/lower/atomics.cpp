// atom, red and fences. Every atomic is sequentially consistent, which satisfies any semantics and scope.

#include <array>

#include "codegen/llvm/lower/cluster_addresses.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"

namespace nogpu::codegen::lower {
namespace {

AtomicOp integerOperation(const Emitter& e) {
  if (e.has("min")) return isSigned(e.type()) ? AtomicOp::Min : AtomicOp::UMin;
  if (e.has("max")) return isSigned(e.type()) ? AtomicOp::Max : AtomicOp::UMax;
  static constexpr auto kOperations = std::to_array<std::pair<std::string_view, AtomicOp>>({
      {"and", AtomicOp::And},
      {"or", AtomicOp::Or},
      {"xor", AtomicOp::Xor},
      {"exch", AtomicOp::Exchange},
      {"inc", AtomicOp::Increment},
      {"dec", AtomicOp::Decrement},
  });
  for (const auto& [name, operation] : kOperations) {
    if (e.has(name)) return operation;
  }
  return AtomicOp::Add;
}

Val apply(Emitter& e, AtomicOp operation, const Location& at, Val value, llvm::Value* expected = nullptr) {
  return e.wrap(e.ops().atomic(at.space, operation, at.address.ir(), value.ir(), expected, e.site()));
}

// atom.add.f32 flushes subnormals in global memory, but not in shared memory.
Val addSingle(Emitter& e, const Location& at, Val value) {
  if (at.space == Space::Shared || e.has("noftz")) return apply(e, AtomicOp::FloatAdd, at, value);
  if (e.spelling().space == StateSpace::Global || at.space != Space::Global) {
    return apply(e, AtomicOp::FloatAddFtz, at, value);
  }
  llvm::IRBuilderBase& builder = e.builder();
  const std::array sides{std::pair(e.newBlock(), AtomicOp::FloatAdd),
                         std::pair(e.newBlock(), AtomicOp::FloatAddFtz)};
  llvm::BasicBlock* after = e.newBlock();
  llvm::PHINode* old = llvm::PHINode::Create(value.type(), 2, "", after);
  builder.CreateCondBr(isInCluster(e, at.address).ir(), sides[0].first, sides[1].first);
  for (const auto& [block, operation] : sides) {
    e.continueIn(block);
    const Val seen = apply(e, operation, at, value);
    old->addIncoming(seen.ir(), builder.GetInsertBlock());
    builder.CreateBr(after);
  }
  e.continueIn(after);
  return e.wrap(old);
}

Val combineHalves(const Emitter& e, Val old, Val value) {
  const Type element = elementOf(e.type());
  Vals halves = regroup({old}, 16);
  const Vals others = regroup({value}, 16);
  for (std::size_t index = 0; index < halves.size(); ++index) {
    const Val a = widenFormat(halves[index], element);
    const Val b = widenFormat(others[index], element);
    halves[index] = roundToFormat(e.has("add") ? a + b : floatExtreme(a, b, e.has("max")), element);
  }
  return join(halves);
}

Val updateHalves(Emitter& e, const Location& at, Val value) {
  llvm::IRBuilderBase& builder = e.builder();
  llvm::Value* guess = e.ops().load(at.space, Ordering::Weak, value.type(), 1, at.address.ir(), e.site())[0];
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* attempt = e.newBlock();
  llvm::BasicBlock* after = e.newBlock();
  e.continueIn(attempt);
  llvm::PHINode* expected = builder.CreatePHI(value.type(), 2);
  const Val seen =
      apply(e, AtomicOp::CompareExchange, at, combineHalves(e, e.wrap(expected), value), expected);
  expected->addIncoming(guess, before);
  expected->addIncoming(seen.ir(), builder.GetInsertBlock());
  builder.CreateCondBr((seen == e.wrap(expected)).ir(), after, attempt);
  e.continueIn(after);
  return seen;
}

Val update(Emitter& e, const Location& at, Val value) {
  if (e.type() == Type::F32) return addSingle(e, at, value);
  if (e.type() == Type::F64) return apply(e, AtomicOp::FloatAdd, at, value);
  return isIntegerOrBits(e.type()) ? apply(e, integerOperation(e), at, value) : updateHalves(e, at, value);
}

Vals exchange128(Emitter& e, const Location& at) {
  const Location scratch{Space::Local, e.frameAddress(e.plan().scratchOffset)};
  const Vals expected = e.readParts(e.operand(2));
  const Vals wanted = e.readParts(e.operands()[e.has("cas") ? 3 : 2]);
  e.ops().store(scratch.space, Ordering::Weak, scratch.address.ir(), {expected[0].ir(), expected[1].ir()},
                e.site());
  e.routine(abi::Routine::Exchange128, {e.genericAddress(at), e.genericAddress(scratch), wanted[0], wanted[1],
                                        e.integer(64, e.has("cas") ? 1 : 0)});
  const auto old =
      e.ops().load(scratch.space, Ordering::Weak, wanted[0].type(), 2, scratch.address.ir(), e.site());
  return {e.wrap(old[0]), e.wrap(old[1])};
}

void emitAtomic(Emitter& e) {
  const std::size_t first = e.is("atom") ? 1 : 0;
  const Location at = e.locate(e.operand(first));
  Vals old;
  if (e.type() == Type::B128) {
    old = exchange128(e, at);
  } else if (e.has("cas")) {
    old = {apply(e, AtomicOp::CompareExchange, at, e.source(3), e.source(2).ir())};
  } else {
    // Each element of a vector is atomic on its own.
    for (const Val value : e.readParts(e.operand(first + 1))) {
      const std::size_t offset = old.size() * bytesOf(e.type());
      old.push_back(update(e, {at.space, offset == 0 ? at.address : at.address + offset}, value));
    }
  }
  if (e.is("atom")) e.writeParts(e.operand(0), old);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"atom|red", emitAtomic, Guarding::Branch},
    {"membar|fence", [](Emitter& e) { e.ops().fence(!e.has("cta"), e.site()); }, Guarding::Branch},
});

}  // namespace

std::span<const Handler> atomicHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
