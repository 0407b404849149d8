#include "codegen/llvm/thread_ir.hpp"

#include <llvm/IR/Module.h>
#include <llvm/Support/ModRef.h>

#include "codegen/llvm/thread_call.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr StringLiteral kPrefix = "nogpu.";

enum class Effect : std::uint8_t { None, Reads, Any };

Effect effectOf(Op op, std::uint32_t detail) {
  // A block moves when its SM is taken back.
  if (op == Op::Special && static_cast<Special>(detail) == Special::SmId) return Effect::Any;
  if (op == Op::Special || op == Op::Parameter || op == Op::Group || op == Op::Lane || op == Op::Stack) {
    return Effect::None;
  }
  const bool weakLoad = op == Op::Load && std::bit_cast<Access>(detail).ordering == Ordering::Weak;
  return weakLoad ? Effect::Reads : Effect::Any;
}

Function* declare(Module& module, FunctionType* type, Effect effect) {
  std::string name = kPrefix.str();
  raw_string_ostream(name) << static_cast<int>(effect) << ' ' << *type;
  if (Function* known = module.getFunction(name)) return known;
  Function* function = Function::Create(type, GlobalValue::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  if (effect == Effect::Any) {
    function->setConvergent();
    function->addFnAttr(Attribute::NoMerge);
    return function;
  }
  function->setWillReturn();
  function->setMemoryEffects(effect == Effect::None ? MemoryEffects::none() : MemoryEffects::readOnly());
  if (effect == Effect::None) function->setSpeculatable();
  return function;
}

std::uint32_t accessDetail(Space space, Ordering ordering, std::size_t count, AtomicOp op = AtomicOp::Add) {
  return std::bit_cast<std::uint32_t>(Access{space, ordering, op, static_cast<std::uint8_t>(count)});
}

Value* warpCall(IRBuilderBase& builder, abi::WarpOp op, unsigned site, Value* members, Value* value,
                Value* source = nullptr, ReduceOp reduction = ReduceOp::Add) {
  return ThreadCall::emit(builder, Op::Warp, builder.getInt32Ty(), site,
                          std::bit_cast<std::uint32_t>(WarpDetail{op, reduction, 0}),
                          {members, value, source != nullptr ? source : builder.getInt32(0)});
}

}  // namespace

std::optional<ThreadCall> ThreadCall::match(Value* value) {
  auto* call = dyn_cast<CallInst>(value);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  if (callee == nullptr || !callee->isDeclaration() || !callee->getName().starts_with(kPrefix))
    return std::nullopt;
  return ThreadCall(call);
}

CallInst* ThreadCall::emit(IRBuilderBase& builder, Op op, Type* result, unsigned site, std::uint32_t detail,
                           ArrayRef<Value*> operands) {
  SmallVector<Value*, 8> arguments{builder.getInt32(static_cast<unsigned>(op)), builder.getInt32(site),
                                   builder.getInt32(detail)};
  arguments.append(operands.begin(), operands.end());
  SmallVector<Type*, 8> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  Module& module = *builder.GetInsertBlock()->getModule();
  return builder.CreateCall(declare(module, FunctionType::get(result, types, false), effectOf(op, detail)),
                            arguments);
}

Type* ThreadCall::elementType() const {
  if (op() != Op::Load) return operand(1)->getType();
  Type* result = call_->getType();
  return result->isStructTy() ? result->getStructElementType(0) : result;
}

std::vector<ThreadCall> threadCalls(BasicBlock& block) {
  std::vector<ThreadCall> calls;
  for (Instruction& instruction : block) {
    if (const auto call = ThreadCall::match(&instruction)) calls.push_back(*call);
  }
  return calls;
}

std::vector<ThreadCall> threadCalls(Function& function) {
  std::vector<ThreadCall> calls;
  for (BasicBlock& block : function) append_range(calls, threadCalls(block));
  return calls;
}

Value* packElements(IRBuilderBase& builder, ArrayRef<Value*> elements) {
  return elements.size() == 1 ? elements.front() : packStruct(builder, elements);
}

Value* packStruct(IRBuilderBase& builder, ArrayRef<Value*> elements) {
  SmallVector<Type*> types;
  for (const Value* element : elements) types.push_back(element->getType());
  Value* packed = PoisonValue::get(StructType::get(builder.getContext(), types));
  for (unsigned i = 0; i < elements.size(); ++i) packed = builder.CreateInsertValue(packed, elements[i], i);
  return packed;
}

Value* ThreadOps::special(Special which) {
  Type* type = which >= Special::GridId ? builder_.getInt64Ty() : builder_.getInt32Ty();
  return ThreadCall::emit(builder_, Op::Special, type, 0, static_cast<std::uint32_t>(which));
}

Value* ThreadOps::parameter(Type* type, std::uint32_t offset) {
  return ThreadCall::emit(builder_, Op::Parameter, type, 0, offset);
}

SmallVector<Value*, 4> ThreadOps::load(Space space, Ordering ordering, Type* element, unsigned count,
                                       Value* address, unsigned site) {
  Type* result =
      count == 1 ? element : StructType::get(builder_.getContext(), SmallVector<Type*>(count, element));
  Value* loaded =
      ThreadCall::emit(builder_, Op::Load, result, site, accessDetail(space, ordering, count), address);
  if (count == 1) return {loaded};
  SmallVector<Value*, 4> elements;
  for (unsigned i = 0; i < count; ++i) elements.push_back(builder_.CreateExtractValue(loaded, i));
  return elements;
}

void ThreadOps::store(Space space, Ordering ordering, Value* address, ArrayRef<Value*> elements,
                      unsigned site) {
  SmallVector<Value*> operands{address};
  append_range(operands, elements);
  ThreadCall::emit(builder_, Op::Store, builder_.getVoidTy(), site,
                   accessDetail(space, ordering, elements.size()), operands);
}

Value* ThreadOps::atomic(Space space, AtomicOp op, Value* address, Value* value, Value* expected,
                         unsigned site) {
  SmallVector<Value*> operands{address, value};
  if (op == AtomicOp::CompareExchange) operands.push_back(expected);
  return ThreadCall::emit(builder_, Op::Atomic, value->getType(), site,
                          accessDetail(space, Ordering::Strong, 1, op), operands);
}

void ThreadOps::fence(bool beyondBlock, unsigned site) {
  ThreadCall::emit(builder_, Op::Fence, builder_.getVoidTy(), site, beyondBlock ? 1 : 0);
}

Value* ThreadOps::barrier(BarrierOp op, Value* id, Value* threads, Value* predicate, unsigned site) {
  return ThreadCall::emit(builder_, Op::Barrier, builder_.getInt32Ty(), site, static_cast<std::uint32_t>(op),
                          {id, threads, predicate != nullptr ? predicate : builder_.getFalse()});
}

void ThreadOps::warpSync(Value* members, unsigned site) {
  warpCall(builder_, abi::WarpOp::Sync, site, members, builder_.getInt32(0));
}

Value* ThreadOps::shuffle(Value* members, Value* value, Value* sourceLane, unsigned site) {
  return warpCall(builder_, abi::WarpOp::Shuffle, site, members, value, sourceLane);
}

Value* ThreadOps::ballot(Value* members, Value* predicate, unsigned site) {
  return warpCall(builder_, abi::WarpOp::Ballot, site, members, predicate);
}

Value* ThreadOps::match(Value* members, Value* value, unsigned site) {
  return warpCall(builder_, abi::WarpOp::Match, site, members, value);
}

Value* ThreadOps::reduce(ReduceOp op, Value* members, Value* value, unsigned site) {
  return warpCall(builder_, abi::WarpOp::Reduce, site, members, value, nullptr, op);
}

Value* ThreadOps::activeMask(unsigned site) {
  return ThreadCall::emit(builder_, Op::ActiveMask, builder_.getInt32Ty(), site, 0);
}

Value* ThreadOps::nanoseconds() { return ThreadCall::emit(builder_, Op::Time, builder_.getInt64Ty(), 0, 0); }

Value* ThreadOps::cycles() { return ThreadCall::emit(builder_, Op::Time, builder_.getInt64Ty(), 0, 1); }

void ThreadOps::sleep(Value* nanoseconds, unsigned site) {
  ThreadCall::emit(builder_, Op::Sleep, builder_.getVoidTy(), site, 0, nanoseconds);
}

Value* ThreadOps::routine(abi::Routine which, ArrayRef<Value*> arguments, unsigned site) {
  return ThreadCall::emit(builder_, Op::Routine, builder_.getInt64Ty(), site,
                          static_cast<std::uint32_t>(which), arguments);
}

SmallVector<Value*, 8> ThreadOps::warpRoutine(abi::WarpRoutine which, std::uint32_t detail,
                                              ArrayRef<Value*> inputs, unsigned outputCount, unsigned site) {
  SmallVector<Value*> operands{builder_.getInt32(detail)};
  append_range(operands, inputs);
  Type* result =
      StructType::get(builder_.getContext(), SmallVector<Type*>(outputCount, builder_.getInt32Ty()));
  Value* packed =
      ThreadCall::emit(builder_, Op::WarpRoutine, result, site, static_cast<std::uint32_t>(which), operands);
  SmallVector<Value*, 8> outputs;
  for (unsigned i = 0; i < outputCount; ++i) outputs.push_back(builder_.CreateExtractValue(packed, i));
  return outputs;
}

void ThreadOps::signalDependents() { ThreadCall::emit(builder_, Op::Signal, builder_.getVoidTy(), 0, 0); }

void ThreadOps::awaitPrerequisites(unsigned site) {
  ThreadCall::emit(builder_, Op::Await, builder_.getVoidTy(), site, 0);
}

SmallVector<Value*, 4> ThreadOps::texture(std::uint32_t access, ArrayRef<Value*> inputs, unsigned site) {
  Type* result = StructType::get(builder_.getContext(),
                                 SmallVector<Type*>(abi::kTextureResultWords, builder_.getInt32Ty()));
  Value* packed = ThreadCall::emit(builder_, Op::Texture, result, site, access, inputs);
  SmallVector<Value*, 4> words;
  for (unsigned i = 0; i < abi::kTextureResultWords; ++i)
    words.push_back(builder_.CreateExtractValue(packed, i));
  return words;
}

void ThreadOps::exit() {
  ThreadCall::emit(builder_, Op::Exit, builder_.getVoidTy(), 0, 0);
  builder_.CreateUnreachable();
}

void ThreadOps::trap(TrapCause cause, unsigned site) {
  ThreadCall::emit(builder_, Op::Trap, builder_.getVoidTy(), site, static_cast<std::uint32_t>(cause));
  builder_.CreateUnreachable();
}

}  // namespace nogpu::codegen
