// Branches, calls and the ends of threads.

#include <algorithm>
#include <array>

#include "abi/device_calls.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::lower {
namespace {

struct SystemCall {
  std::string_view name;
  abi::Routine routine;
  std::size_t argumentCount;
  std::size_t resultCount;
};

constexpr auto kSystemCalls = std::to_array<SystemCall>({
    {"vprintf", abi::Routine::Printf, 2, 1},
    {"__assertfail", abi::Routine::AssertFail, 5, 0},
    {"malloc", abi::Routine::Malloc, 1, 1},
    {"__nv_aligned_device_malloc_impl", abi::Routine::Malloc, 2, 1},
    {"__nv_aligned_device_malloc", abi::Routine::Malloc, 2, 1},
    {"free", abi::Routine::Free, 1, 0},
    {"cudaGraphSetConditional", abi::Routine::SetConditional, 2, 0},
});

// A guarded bra needs no block of its own.
void emitBranch(Emitter& e) {
  llvm::BasicBlock* target = e.jumpTarget(e.operand(0).index);
  const auto guard = e.guard();
  if (!guard) {
    e.builder().CreateBr(target);
    return;
  }
  llvm::BasicBlock* next = e.newBlock();
  e.builder().CreateCondBr(guard->ir(), target, next);
  e.continueIn(next);
}

// A switch whose default case faults. The caller adds the others.
llvm::SwitchInst* switchOrTrap(Emitter& e, Val selector) {
  llvm::BasicBlock* otherwise = e.newBlock();
  llvm::SwitchInst* choice = e.builder().CreateSwitch(selector.ir(), otherwise);
  e.continueIn(otherwise);
  e.ops().trap(TrapCause::BadCallTarget, e.site());
  return choice;
}

void emitIndexedBranch(Emitter& e) {
  const Operand& targets = e.operand(1);
  llvm::SwitchInst* choice = switchOrTrap(e, e.source(0));
  for (std::uint32_t index = 0; index < targets.value; ++index) {
    choice->addCase(e.builder().getInt32(index), e.jumpTarget(targets.index + index));
  }
}

void checkDeclaration(const Emitter& e, const ptx::Function& callee, bool fits) {
  if (fits) return;
  fail(CUDA_ERROR_INVALID_PTX, "{} line {}: '{}' is declared with the wrong parameters", e.module().label,
       callee.line, callee.name);
}

Val callDeviceRuntime(Emitter& e, const ptx::Function& callee, llvm::ArrayRef<Val> arguments) {
  llvm::StringRef name = callee.name;
  // The PTX interface for launches is documented under the plain names.
  const bool isCurrent = name.consume_front("__cudaCDP2") || name.consume_front("cuda");
  const std::uint64_t flag = name.consume_back("_ptsz") ? abi::kPerThreadStreamCall : 0;
  const auto* call = std::ranges::find(abi::kDeviceCalls, std::string_view(name), &abi::DeviceCallName::name);
  if (!isCurrent || call == abi::kDeviceCalls.end())
    e.refuse(fmt::format("the call to '{}' (the device runtime)", callee.name));
  checkDeclaration(e, callee, arguments.size() == call->argumentCount && callee.results.size() == 1);
  Vals words{e.integer(64, static_cast<std::uint64_t>(call->call) | flag)};
  words.append(arguments.begin(), arguments.end());
  return e.routine(abi::Routine::DeviceRuntime, words);
}

Vals callSystem(Emitter& e, const ptx::Function& callee, llvm::ArrayRef<Val> arguments) {
  if (callee.name == "__cxa_pure_virtual") {
    e.trapIf(e.integer(1, 1), TrapCause::BadCallTarget);
    return {};
  }
  const auto* call = std::ranges::find(kSystemCalls, callee.name, &SystemCall::name);
  if (call == kSystemCalls.end()) return {callDeviceRuntime(e, callee, arguments)};
  checkDeclaration(e, callee,
                   arguments.size() == call->argumentCount && callee.results.size() == call->resultCount);
  return {e.routine(call->routine, arguments)};
}

Vals callDefined(Emitter& e, const ptx::LinkedFunction& callee, llvm::ArrayRef<Val> arguments) {
  llvm::SmallVector<llvm::Value*, 8> values{e.context(), e.stackPointer().ir()};
  for (const Val argument : arguments) values.push_back(argument.ir());
  llvm::Value* returned = e.builder().CreateCall(e.kernel().functions.at(&callee), values);
  if (returned->getType()->isVoidTy()) return {};
  if (!returned->getType()->isStructTy()) return {e.wrap(returned)};
  Vals words;
  for (unsigned index = 0; index < returned->getType()->getStructNumElements(); ++index) {
    words.push_back(e.wrap(e.builder().CreateExtractValue(returned, index)));
  }
  return words;
}

void callFunction(Emitter& e, const ptx::LinkedFunction& callee) {
  const ptx::Function& syntax = *callee.syntax;
  Vals arguments;
  for (std::size_t index = 0; index < syntax.parameters.size(); ++index) {
    arguments.append(e.readWords(e.operand(2).elements[index], wordsOf(syntax.parameters[index], syntax)));
  }
  Vals words = callee.isSystem() ? callSystem(e, syntax, arguments) : callDefined(e, callee, arguments);
  for (std::size_t index = 0; index < syntax.results.size() && !words.empty(); ++index) {
    const WordLayout layout = wordsOf(syntax.results[index], syntax);
    if (callee.isSystem()) words = regroup(words, 8 * layout.bytes);
    const std::size_t count = std::min<std::size_t>(layout.count, words.size());
    e.writeWords(e.operand(0).elements[index], llvm::ArrayRef(words).take_front(count));
    words.erase(words.begin(), words.begin() + count);
  }
}

void emitCall(Emitter& e) {
  const Operand& callee = e.operand(1);
  if (callee.is(Operand::Kind::Function)) {
    callFunction(e, *e.function().owner->functions[callee.index]);
    return;
  }
  llvm::SwitchInst* choice = switchOrTrap(e, e.source(1));
  llvm::BasicBlock* after = e.newBlock();
  const ptx::Signature& prototype = e.function().syntax->prototypes[e.operand(3).index];
  for (const ptx::LinkedFunction* target : e.kernel().plan.linked.indirectTargets(prototype)) {
    llvm::BasicBlock* block = e.newBlock();
    choice->addCase(e.builder().getInt64(target->token), block);
    e.continueIn(block);
    callFunction(e, *target);
    e.builder().CreateBr(after);
  }
  e.continueIn(after);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"bra", emitBranch},
    {"brx", emitIndexedBranch, Guarding::Branch},
    {"call", emitCall, Guarding::Branch},
    {"ret", [](Emitter& e) { e.emitReturn(); }, Guarding::Branch},
    {"exit", [](Emitter& e) { e.ops().exit(); }, Guarding::Branch},
    {"trap", [](Emitter& e) { e.ops().trap(TrapCause::Trap, e.site()); }, Guarding::Branch},
    {"brkpt", [](Emitter& e) { e.ops().trap(TrapCause::Breakpoint, e.site()); }, Guarding::Branch},
    {"nanosleep", [](Emitter& e) { e.ops().sleep(e.source(0).ir(), e.site()); }, Guarding::Branch},
    {"griddepcontrol",
     [](Emitter& e) { e.has("wait") ? e.ops().awaitPrerequisites(e.site()) : e.ops().signalDependents(); },
     Guarding::Branch},
    {"pmevent|setmaxnreg", emitNothing},
});

}  // namespace

std::span<const Handler> controlHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
